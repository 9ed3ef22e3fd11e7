# Has Kubernetes delete a Job one day after it finishes.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: expire-jobs
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [jobs]
  reinvocationPolicy: Never
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/spec/ttlSecondsAfterFinished', value: 86400}]"
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: expire-jobs
spec:
  policyName: expire-jobs
  matchResources:
    objectSelector:
      matchExpressions:
        - key: keep
          operator: DoesNotExist
