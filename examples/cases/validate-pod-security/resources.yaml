apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web:2.1
---
apiVersion: v1
kind: Pod
metadata:
  name: vpn
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/infra/vpn:1.4
      securityContext:
        capabilities:
          add: [NET_ADMIN]
---
# The exclusion does not cover this image.
apiVersion: v1
kind: Pod
metadata:
  name: sniffer
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/sniffer:1.0
      securityContext:
        capabilities:
          add: [NET_ADMIN]
---
apiVersion: v1
kind: Pod
metadata:
  name: host-network
  namespace: shop
spec:
  hostNetwork: true
  containers:
    - name: app
      image: registry.example/shop/web:2.1
