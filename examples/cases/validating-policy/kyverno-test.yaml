apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: validating-policy
policies: [policy.yaml]
resources: [resources.yaml]
exceptions: [exception.yaml]
results:
  - policy: no-public-bindings
    isValidatingPolicy: true
    kind: RoleBinding
    resources: [developers]
    result: pass
  - policy: no-public-bindings
    isValidatingPolicy: true
    kind: RoleBinding
    resources: [everyone]
    result: fail
  - policy: no-public-bindings
    isValidatingPolicy: true
    kind: RoleBinding
    resources: [status-page]
    result: skip
