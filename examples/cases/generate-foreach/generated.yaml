apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-billing
  namespace: shop
spec:
  podSelector: {}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: billing
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-search
  namespace: shop
spec:
  podSelector: {}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: search
