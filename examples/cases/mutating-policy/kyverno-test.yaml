apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: mutating-policy
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: no-automount
    isMutatingPolicy: true
    kind: ServiceAccount
    resources: [web]
    result: pass
    patchedResources: patched.yaml
  - policy: no-automount
    isMutatingPolicy: true
    kind: ServiceAccount
    resources: [operator]
    result: skip
