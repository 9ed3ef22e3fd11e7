apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: generate-clone
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: share-proxy-settings
    rule: copy
    kind: Namespace
    resources: [team-search]
    result: pass
    cloneSourceResource: sources.yaml
    generatedResource: generated.yaml
  - policy: share-proxy-settings
    rule: copy
    kind: Namespace
    resources: [monitoring]
    result: skip
