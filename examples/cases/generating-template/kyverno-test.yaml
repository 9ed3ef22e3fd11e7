apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: generating-template
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: pod-quotas
    kind: Namespace
    resources: [shop]
    result: pass
    generatedResources: [generated.yaml]
