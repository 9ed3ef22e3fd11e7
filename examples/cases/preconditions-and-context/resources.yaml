apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: shop
spec:
  priorityClassName: batch
  containers:
    - name: app
      image: registry.example/shop/web:2.1
---
apiVersion: v1
kind: Pod
metadata:
  name: pushy
  namespace: shop
spec:
  priorityClassName: system-cluster-critical
  containers:
    - name: app
      image: registry.example/shop/web:2.1
---
# It asks for no class, so the precondition does not hold.
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web:2.1
