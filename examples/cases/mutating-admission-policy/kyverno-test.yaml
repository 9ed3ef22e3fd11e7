apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: mutating-admission-policy
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: expire-jobs
    isMutatingAdmissionPolicy: true
    kind: Job
    resources: [thumbnails]
    result: pass
    patchedResources: patched.yaml
  - policy: expire-jobs
    isMutatingAdmissionPolicy: true
    kind: Job
    resources: [migration]
    result: skip
