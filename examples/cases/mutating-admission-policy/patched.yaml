apiVersion: batch/v1
kind: Job
metadata:
  name: thumbnails
  namespace: shop
spec:
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: registry.example/shop/tasks:1.8
