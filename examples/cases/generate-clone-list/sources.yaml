apiVersion: v1
kind: ConfigMap
metadata:
  name: proxy
  namespace: platform
  labels:
    shared: "true"
data:
  httpsProxy: http://proxy.example:3128
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tracing
  namespace: platform
  labels:
    shared: "true"
data:
  endpoint: collector.example:4317
---
# It lacks the label, so it is not copied.
apiVersion: v1
kind: ConfigMap
metadata:
  name: budget
  namespace: platform
data:
  monthly: "9000"
