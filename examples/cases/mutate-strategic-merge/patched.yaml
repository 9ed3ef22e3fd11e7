apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web:2.1
      resources:
        requests:
          cpu: 100m
    - name: cache
      image: registry.example/shop/cache:7.2
      resources:
        requests:
          cpu: 500m
