apiVersion: kyverno.io/v2
kind: PolicyException
metadata:
  name: vendor-report
  namespace: shop
spec:
  exceptions:
    - policyName: pinned-images
      ruleNames: ["*no-latest"]
  match:
    any:
      - resources:
          names: [report*]
          namespaces: [shop]
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata:
  name: web-migration
  namespace: shop
spec:
  exceptions:
    - policyName: pinned-images
      ruleNames: ["*no-latest"]
  match:
    any:
      - resources:
          names: [web*]
          namespaces: [shop]
