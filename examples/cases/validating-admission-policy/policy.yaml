# A Job may run only as many Pods at once as the parameter of the binding allows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: limit-parallelism
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [jobs]
  paramKind:
    apiVersion: v1
    kind: ConfigMap
  validations:
    - expression: object.spec.?parallelism.orValue(1) <= int(params.data.maxParallelism)
      messageExpression: "'parallelism may be at most ' + params.data.maxParallelism"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: limit-parallelism
spec:
  policyName: limit-parallelism
  validationActions: [Deny]
  paramRef:
    namespace: platform
    name: job-limits
    parameterNotFoundAction: Deny
