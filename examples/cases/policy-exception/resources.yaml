apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
spec:
  containers:
    - name: app
      image: registry.example/shop/web:2.1
---
# The exception applies, so the result is skip.
apiVersion: v1
kind: Pod
metadata:
  name: log-agent
  namespace: logging
spec:
  volumes:
    - name: logs
      hostPath:
        path: /var/log
  containers:
    - name: app
      image: registry.example/infra/log-agent:3.0
---
# The name matches the exception, but the namespace does not.
apiVersion: v1
kind: Pod
metadata:
  name: log-agent-copy
  namespace: shop
spec:
  volumes:
    - name: logs
      hostPath:
        path: /var/log
  containers:
    - name: app
      image: registry.example/infra/log-agent:3.0
