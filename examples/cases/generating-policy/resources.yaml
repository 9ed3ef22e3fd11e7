apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 3
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: app
          image: registry.example/shop/web:2.1
---
# The match condition does not hold, so nothing is generated. As in Kyverno, the result is still pass.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blog
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels:
      app: blog
  template:
    metadata:
      labels:
        app: blog
    spec:
      containers:
        - name: app
          image: registry.example/shop/web:2.1
---
# The policy does not match this kind.
apiVersion: v1
kind: Service
metadata:
  name: storefront
  namespace: shop
spec:
  ports:
    - port: 80
