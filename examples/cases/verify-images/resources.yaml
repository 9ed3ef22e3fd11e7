apiVersion: v1
kind: Pod
metadata:
  name: pinned
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
---
apiVersion: v1
kind: Pod
metadata:
  name: tagged
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web:2.1
