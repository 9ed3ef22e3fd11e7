apiVersion: v1
kind: Pod
metadata:
  name: good
spec:
  containers:
    - name: app
      image: shop/app:2.1
      resources:
        limits:
          memory: 512Mi
