apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations:
    peers: billing,search
---
# It has no annotation, so the rule does not match.
apiVersion: v1
kind: Namespace
metadata:
  name: vault
