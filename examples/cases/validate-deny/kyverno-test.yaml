apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: validate-deny
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: limit-fast-storage
    rule: max-size
    kind: PersistentVolumeClaim
    resources: [cache, archive]
    result: pass
  - policy: limit-fast-storage
    rule: max-size
    kind: PersistentVolumeClaim
    resources: [warehouse]
    result: fail
