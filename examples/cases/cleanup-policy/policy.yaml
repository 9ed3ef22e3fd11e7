# Deletes Deployments that are marked as previews and are scaled to zero, every night. In a test, pass means that
# the object would be deleted, and fail that it would be kept.
apiVersion: kyverno.io/v2
kind: ClusterCleanupPolicy
metadata:
  name: remove-idle-previews
spec:
  schedule: 0 2 * * *
  match:
    any:
      - resources:
          kinds: [Deployment]
          selector:
            matchLabels:
              purpose: preview
  conditions:
    all:
      - key: "{{ target.spec.replicas }}"
        operator: Equals
        value: 0
