apiVersion: v1
kind: Pod
metadata:
  name: mixed
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web:2.1
    - name: cache
      image: public.example/library/cache:7.2
---
# No element meets the precondition.
apiVersion: v1
kind: Pod
metadata:
  name: in-house
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web:2.1
