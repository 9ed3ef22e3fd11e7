apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: generate-foreach
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: allow-peers
    rule: one-per-peer
    kind: Namespace
    resources: [shop]
    result: pass
    generatedResource: generated.yaml
  - policy: allow-peers
    rule: one-per-peer
    kind: Namespace
    resources: [vault]
    result: skip
