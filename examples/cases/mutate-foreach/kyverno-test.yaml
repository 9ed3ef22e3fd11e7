apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: mutate-foreach
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: use-mirror
    rule: rewrite-images
    kind: Pod
    resources: [mixed]
    result: pass
    patchedResources: patched.yaml
  - policy: use-mirror
    rule: rewrite-images
    kind: Pod
    resources: [in-house]
    result: skip
