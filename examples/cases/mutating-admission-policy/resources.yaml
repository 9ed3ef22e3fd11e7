apiVersion: batch/v1
kind: Job
metadata:
  name: thumbnails
  namespace: shop
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: registry.example/shop/tasks:1.8
---
# The binding does not select it.
apiVersion: batch/v1
kind: Job
metadata:
  name: migration
  namespace: shop
  labels:
    keep: "true"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: registry.example/shop/tasks:1.8
