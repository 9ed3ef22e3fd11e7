apiVersion: v1
kind: Service
metadata:
  name: private
  namespace: shop
spec:
  type: LoadBalancer
  loadBalancerSourceRanges: [10.20.0.0/16]
  ports:
    - port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: public
  namespace: shop
spec:
  type: LoadBalancer
  loadBalancerSourceRanges: [0.0.0.0/0]
  ports:
    - port: 80
---
# A field that the pattern names must be present.
apiVersion: v1
kind: Service
metadata:
  name: unrestricted
  namespace: shop
spec:
  type: LoadBalancer
  ports:
    - port: 80
---
# The anchor does not hold, so the rule is skipped.
apiVersion: v1
kind: Service
metadata:
  name: internal
  namespace: shop
spec:
  type: ClusterIP
  ports:
    - port: 80
