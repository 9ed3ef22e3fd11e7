apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: validate-assert
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: room-to-scale
    rule: replica-range
    kind: HorizontalPodAutoscaler
    resources: [web]
    result: pass
  - policy: room-to-scale
    rule: replica-range
    kind: HorizontalPodAutoscaler
    resources: [single, pinned]
    result: fail
