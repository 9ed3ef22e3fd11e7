apiVersion: v1
kind: Namespace
metadata:
  name: ada
  labels:
    purpose: sandbox
---
apiVersion: v1
kind: Namespace
metadata:
  name: grace
  labels:
    purpose: sandbox
  annotations:
    memory: 16Gi
---
# The selector does not match.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
