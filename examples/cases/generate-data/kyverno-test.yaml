apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: generate-data
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: sandbox-quota
    rule: quota
    kind: Namespace
    resources: [ada, grace]
    result: pass
    generatedResource: generated.yaml
  - policy: sandbox-quota
    rule: quota
    kind: Namespace
    resources: [shop]
    result: skip
