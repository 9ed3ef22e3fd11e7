apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: mutate-existing
policies: [policy.yaml]
resources: [resources.yaml]
targetResources: [targets.yaml]
results:
  - policy: note-release
    rule: annotate-service
    kind: Service
    resources: [web]
    result: pass
    patchedResources: patched.yaml
  - policy: note-release
    rule: annotate-service
    kind: ConfigMap
    resources: [settings]
    result: skip
