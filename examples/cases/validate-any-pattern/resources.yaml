apiVersion: v1
kind: Namespace
metadata:
  name: billing
  annotations:
    example.com/email: billing@example.com
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
  annotations:
    example.com/channel: "#search-oncall"
---
# The address is outside the company.
apiVersion: v1
kind: Namespace
metadata:
  name: trial
  annotations:
    example.com/email: someone@mail.example
---
apiVersion: v1
kind: Namespace
metadata:
  name: scratch
