# Turns off the mounting of a ServiceAccount's token, unless its author has made a choice.
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata:
  name: no-automount
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [serviceaccounts]
  matchConditions:
    - name: is-unset
      expression: "!has(object.automountServiceAccountToken)"
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{automountServiceAccountToken: false}"
