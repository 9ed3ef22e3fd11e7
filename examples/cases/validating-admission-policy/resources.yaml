apiVersion: batch/v1
kind: Job
metadata:
  name: thumbnails
  namespace: shop
spec:
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: registry.example/shop/tasks:1.8
---
apiVersion: batch/v1
kind: Job
metadata:
  name: reindex
  namespace: shop
spec:
  parallelism: 50
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: registry.example/shop/tasks:1.8
