apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: generate-clone-list
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: share-settings
    rule: copy-all
    kind: Namespace
    resources: [team-search]
    result: pass
    cloneSourceResource: sources.yaml
    generatedResource: generated.yaml
  - policy: share-settings
    rule: copy-all
    kind: Namespace
    resources: [monitoring]
    result: skip
