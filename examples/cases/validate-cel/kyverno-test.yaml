apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: validate-cel
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: critical-replicas
    rule: three-replicas
    kind: Deployment
    resources: [checkout]
    result: pass
  - policy: critical-replicas
    rule: three-replicas
    kind: Deployment
    resources: [payments]
    result: fail
  - policy: critical-replicas
    rule: three-replicas
    kind: Deployment
    resources: [blog]
    result: skip
