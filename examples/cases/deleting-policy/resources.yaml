apiVersion: v1
kind: Pod
metadata:
  name: evicted
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web:2.1
status:
  phase: Failed
  reason: Evicted
---
apiVersion: v1
kind: Pod
metadata:
  name: running
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web:2.1
status:
  phase: Running
