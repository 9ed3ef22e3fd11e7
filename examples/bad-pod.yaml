apiVersion: v1
kind: Pod
metadata:
  name: bad
spec:
  containers:
    - name: app
      image: shop/app:latest
      resources:
        limits:
          memory: 8Gi
    - name: proxy
      image: shop/proxy
      resources:
        limits:
          memory: 64Mi
