apiVersion: v1
kind: ConfigMap
metadata:
  name: proxy
  namespace: team-search
data:
  httpsProxy: http://proxy.example:3128
