apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: validating-admission-policy
policies: [policy.yaml]
resources: [resources.yaml]
paramResources: [parameters.yaml]
results:
  - policy: limit-parallelism
    isValidatingAdmissionPolicy: true
    kind: Job
    resources: [thumbnails]
    result: pass
  - policy: limit-parallelism
    isValidatingAdmissionPolicy: true
    kind: Job
    resources: [reindex]
    result: fail
