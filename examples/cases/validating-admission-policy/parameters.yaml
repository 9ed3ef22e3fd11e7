apiVersion: v1
kind: ConfigMap
metadata:
  name: job-limits
  namespace: platform
data:
  maxParallelism: "10"
