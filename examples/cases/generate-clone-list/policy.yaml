# Copies every ConfigMap with the label shared: "true" from the namespace platform into each team Namespace.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: share-settings
spec:
  rules:
    - name: copy-all
      match:
        any:
          - resources:
              kinds: [Namespace]
              names: [team-*]
      generate:
        namespace: "{{ request.object.metadata.name }}"
        synchronize: true
        cloneList:
          namespace: platform
          kinds: [v1/ConfigMap]
          selector:
            matchLabels:
              shared: "true"
