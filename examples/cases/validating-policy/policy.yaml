# A RoleBinding may not grant anything to the groups that contain everyone.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: no-public-bindings
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [rolebindings]
  validationActions: [Deny]
  variables:
    - name: everyone
      expression: "['system:authenticated', 'system:unauthenticated']"
  validations:
    - expression: object.?subjects.orValue([]).all(subject, !(subject.name in variables.everyone))
      message: Bind the role to a team, not to everyone.
