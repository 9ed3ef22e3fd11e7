# Copies the proxy settings into each team Namespace, and keeps the copies up to date.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: share-proxy-settings
spec:
  rules:
    - name: copy
      match:
        any:
          - resources:
              kinds: [Namespace]
              names: [team-*]
      generate:
        apiVersion: v1
        kind: ConfigMap
        namespace: "{{ request.object.metadata.name }}"
        name: proxy
        synchronize: true
        clone:
          namespace: platform
          name: proxy
