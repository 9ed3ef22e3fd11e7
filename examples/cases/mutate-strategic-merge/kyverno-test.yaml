apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: mutate-strategic-merge
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: default-requests
    rule: cpu
    kind: Pod
    resources: [web]
    result: pass
    patchedResources: patched.yaml
  - policy: default-requests
    rule: cpu
    kind: Pod
    resources: [sized]
    result: skip
