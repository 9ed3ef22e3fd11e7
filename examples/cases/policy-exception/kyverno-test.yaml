apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: policy-exception
policies: [policy.yaml]
resources: [resources.yaml]
exceptions: [exception.yaml]
results:
  - policy: no-host-paths
    rule: volumes
    kind: Pod
    resources: [web]
    result: pass
  - policy: no-host-paths
    rule: volumes
    kind: Pod
    resources: [log-agent]
    result: skip
  - policy: no-host-paths
    rule: volumes
    kind: Pod
    resources: [log-agent-copy]
    result: fail
