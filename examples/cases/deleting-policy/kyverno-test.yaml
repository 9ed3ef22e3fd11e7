apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: deleting-policy
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: remove-evicted-pods
    isDeletingPolicy: true
    kind: Pod
    resources: [evicted]
    result: pass
  - policy: remove-evicted-pods
    isDeletingPolicy: true
    kind: Pod
    resources: [running]
    result: fail
