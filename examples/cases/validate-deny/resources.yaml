apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: cache
  namespace: shop
spec:
  storageClassName: ssd
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: archive
  namespace: shop
spec:
  storageClassName: hdd
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 4Ti
---
# Sizes are compared as quantities, so 1Ti is greater than 100Gi.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: warehouse
  namespace: shop
spec:
  storageClassName: nvme
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Ti
