apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: validate-pattern
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: limit-load-balancers
    rule: private-sources
    kind: Service
    resources: [private]
    result: pass
  - policy: limit-load-balancers
    rule: private-sources
    kind: Service
    resources: [public, unrestricted]
    result: fail
  - policy: limit-load-balancers
    rule: private-sources
    kind: Service
    resources: [internal]
    result: skip
