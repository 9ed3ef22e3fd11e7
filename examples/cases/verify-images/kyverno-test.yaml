apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: verify-images
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: require-digests
    rule: digest
    kind: Pod
    resources: [pinned]
    result: pass
  - policy: require-digests
    rule: digest
    kind: Pod
    resources: [tagged]
    result: fail
