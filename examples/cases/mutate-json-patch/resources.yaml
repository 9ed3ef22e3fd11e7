apiVersion: v1
kind: Pod
metadata:
  name: training
  namespace: shop
  labels:
    workload: batch
spec:
  tolerations:
    - key: example.com/gpu
      operator: Exists
  containers:
    - name: app
      image: registry.example/shop/web:2.1
---
# The selector does not match.
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web:2.1
