apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: validate-foreach
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: own-domain
    rule: hosts
    kind: Ingress
    resources: [storefront]
    result: pass
  - policy: own-domain
    rule: hosts
    kind: Ingress
    resources: [checkout]
    result: fail
  - policy: own-domain
    rule: hosts
    kind: Ingress
    resources: [fallback]
    result: skip
