apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: preconditions-and-context
policies: [policy.yaml]
resources: [resources.yaml]
variables: values.yaml
results:
  - policy: allowed-priorities
    rule: priority-class
    kind: Pod
    resources: [report]
    result: pass
  - policy: allowed-priorities
    rule: priority-class
    kind: Pod
    resources: [pushy]
    result: fail
  - policy: allowed-priorities
    rule: priority-class
    kind: Pod
    resources: [web]
    result: skip
