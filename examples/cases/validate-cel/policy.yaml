# A Deployment with the label tier: critical runs at least three replicas.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: critical-replicas
spec:
  rules:
    - name: three-replicas
      match:
        any:
          - resources:
              kinds: [Deployment]
      celPreconditions:
        - name: is-critical
          expression: object.metadata.?labels.tier.orValue('') == 'critical'
      validate:
        failureAction: Enforce
        cel:
          variables:
            - name: replicas
              expression: object.spec.?replicas.orValue(1)
          expressions:
            - expression: variables.replicas >= 3
              messageExpression: "'3 replicas are required, not ' + string(variables.replicas)"
