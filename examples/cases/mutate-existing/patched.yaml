apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
  annotations:
    example.com/release: v2.1
spec:
  ports:
    - port: 80
