apiVersion: v1
kind: ResourceQuota
metadata:
  name: sandbox
  namespace: ada
spec:
  hard:
    requests.memory: 4Gi
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sandbox
  namespace: grace
spec:
  hard:
    requests.memory: 16Gi
