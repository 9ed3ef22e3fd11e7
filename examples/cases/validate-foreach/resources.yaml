apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: storefront
  namespace: shop
spec:
  defaultBackend:
    service:
      name: web
      port:
        number: 80
  rules:
    - host: www.shop.example.com
    - host: api.shop.example.com
---
# One bad element fails the rule.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: checkout
  namespace: shop
spec:
  defaultBackend:
    service:
      name: web
      port:
        number: 80
  rules:
    - host: pay.shop.example.com
    - host: pay.billing.example.com
---
# There are no elements to check, so the rule gives no result, which a test counts as skip.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: fallback
  namespace: shop
spec:
  defaultBackend:
    service:
      name: web
      port:
        number: 80
