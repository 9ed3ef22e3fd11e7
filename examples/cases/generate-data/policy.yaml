# Gives each sandbox Namespace a ResourceQuota. Its size comes from an annotation, with a default.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: sandbox-quota
spec:
  rules:
    - name: quota
      match:
        any:
          - resources:
              kinds: [Namespace]
              selector:
                matchLabels:
                  purpose: sandbox
      generate:
        apiVersion: v1
        kind: ResourceQuota
        namespace: "{{ request.object.metadata.name }}"
        name: sandbox
        synchronize: true
        data:
          spec:
            hard:
              requests.memory: "{{ request.object.metadata.annotations.memory || '4Gi' }}"
