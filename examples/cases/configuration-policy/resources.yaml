# musthave allows further keys.
apiVersion: v1
kind: ConfigMap
metadata:
  name: features
  namespace: prod-eu
data:
  debugEndpoints: "off"
  newCheckout: "on"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: features
  namespace: prod-us
data:
  debugEndpoints: "on"
---
# The namespace is not selected.
apiVersion: v1
kind: ConfigMap
metadata:
  name: features
  namespace: staging
data:
  debugEndpoints: "on"
