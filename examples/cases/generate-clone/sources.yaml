apiVersion: v1
kind: ConfigMap
metadata:
  name: proxy
  namespace: platform
data:
  httpsProxy: http://proxy.example:3128
