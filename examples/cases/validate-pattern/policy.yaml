# A LoadBalancer Service may be reached only from the private network. The anchor (type) makes the rest of the
# pattern apply only to Services of that type.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: limit-load-balancers
spec:
  rules:
    - name: private-sources
      match:
        any:
          - resources:
              kinds: [Service]
      validate:
        failureAction: Enforce
        message: A LoadBalancer needs source ranges within 10.0.0.0/8.
        pattern:
          spec:
            (type): LoadBalancer
            loadBalancerSourceRanges:
              - 10.*
