# An autoscaler keeps a spare replica, and has room to grow. A key in parentheses is a JMESPath expression, and
# its value is the expected result.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: room-to-scale
spec:
  rules:
    - name: replica-range
      match:
        any:
          - resources:
              kinds: [HorizontalPodAutoscaler]
      validate:
        failureAction: Enforce
        message: minReplicas must be at least 2, and less than maxReplicas.
        assert:
          object:
            spec:
              (minReplicas >= `2`): true
              (maxReplicas > minReplicas): true
