apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
  namespace: shop
---
# The match condition does not hold.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
  namespace: shop
automountServiceAccountToken: true
