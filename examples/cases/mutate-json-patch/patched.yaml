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
    - key: example.com/spot
      operator: Exists
      effect: NoSchedule
  containers:
    - name: app
      image: registry.example/shop/web:2.1
