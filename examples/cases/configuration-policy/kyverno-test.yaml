apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: configuration-policy
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: no-debug-in-production
    rule: object-template-0
    kind: ConfigMap
    resources: [prod-eu/features]
    result: pass
  - policy: no-debug-in-production
    rule: object-template-0
    kind: ConfigMap
    resources: [prod-us/features]
    result: fail
  - policy: no-debug-in-production
    rule: object-template-0
    kind: ConfigMap
    resources: [staging/features]
    result: skip
