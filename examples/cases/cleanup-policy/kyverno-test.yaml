apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: cleanup-policy
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: remove-idle-previews
    kind: Deployment
    resources: [idle-preview]
    result: pass
  - policy: remove-idle-previews
    kind: Deployment
    resources: [running-preview]
    result: fail
