apiVersion: apps/v1
kind: Deployment
metadata:
  name: idle-preview
  namespace: shop
  labels:
    purpose: preview
spec:
  replicas: 0
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: running-preview
  namespace: shop
  labels:
    purpose: preview
spec:
  replicas: 1
