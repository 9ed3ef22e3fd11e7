# Deletes evicted Pods every night. In a test, pass means that the object would be deleted, and fail that it
# would be kept.
apiVersion: policies.kyverno.io/v1
kind: DeletingPolicy
metadata:
  name: remove-evicted-pods
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
  schedule: 0 2 * * *
  conditions:
    - name: is-evicted
      expression: object.status.?reason.orValue('') == 'Evicted'
