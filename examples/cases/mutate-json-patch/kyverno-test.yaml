apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: mutate-json-patch
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: batch-on-spot
    rule: tolerate-spot
    kind: Pod
    resources: [training]
    result: pass
    patchedResources: patched.yaml
  - policy: batch-on-spot
    rule: tolerate-spot
    kind: Pod
    resources: [web]
    result: skip
