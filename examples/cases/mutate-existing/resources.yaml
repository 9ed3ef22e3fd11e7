apiVersion: v1
kind: ConfigMap
metadata:
  name: release
  namespace: shop
data:
  version: v2.1
---
# The name does not match, so this is not a trigger.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: shop
data:
  logLevel: info
