apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: validate-any-pattern
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: require-contact
    rule: contact
    kind: Namespace
    resources: [billing, search]
    result: pass
  - policy: require-contact
    rule: contact
    kind: Namespace
    resources: [trial, scratch]
    result: fail
