# Pods may not mount the node's filesystem. The anchor =(volumes) allows a Pod without volumes, and X(hostPath)
# forbids that key.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: no-host-paths
spec:
  rules:
    - name: volumes
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Enforce
        message: hostPath volumes are not allowed.
        pattern:
          spec:
            =(volumes):
              - X(hostPath): "null"
