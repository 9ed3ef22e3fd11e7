# Everyone may read the status page.
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata:
  name: status-page
  namespace: shop
spec:
  policyRefs:
    - kind: ValidatingPolicy
      name: no-public-bindings
  matchConditions:
    - name: is-status-page
      expression: object.metadata.name == 'status-page'
