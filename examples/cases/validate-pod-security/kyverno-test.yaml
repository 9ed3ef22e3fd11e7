apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: validate-pod-security
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: baseline
    rule: baseline
    kind: Pod
    resources: [web, vpn]
    result: pass
  - policy: baseline
    rule: baseline
    kind: Pod
    resources: [sniffer, host-network]
    result: fail
