apiVersion: v1
kind: ResourceQuota
metadata:
  name: shop-pods
  namespace: shop
spec:
  hard:
    pods: "50"
