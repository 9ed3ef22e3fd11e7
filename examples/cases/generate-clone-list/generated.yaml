apiVersion: v1
kind: ConfigMap
metadata:
  name: proxy
  namespace: team-search
  labels:
    shared: "true"
data:
  httpsProxy: http://proxy.example:3128
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tracing
  namespace: team-search
  labels:
    shared: "true"
data:
  endpoint: collector.example:4317
