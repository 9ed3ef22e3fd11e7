# An Ingress may claim only hosts below the domain of its namespace. The pattern is checked against each element
# of the list.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: own-domain
spec:
  rules:
    - name: hosts
      match:
        any:
          - resources:
              kinds: [Ingress]
      validate:
        failureAction: Enforce
        message: Hosts must end in .{{ request.namespace }}.example.com.
        foreach:
          - list: request.object.spec.rules
            pattern:
              host: "*.{{ request.namespace }}.example.com"
