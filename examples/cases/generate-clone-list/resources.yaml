apiVersion: v1
kind: Namespace
metadata:
  name: team-search
---
# The name does not match.
apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
