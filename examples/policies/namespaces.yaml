# Gives each new team Namespace its settings, and a copy of a shared Secret.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: furnish-namespaces
spec:
  rules:
    - name: settings
      match: &team-namespaces
        any:
          - resources:
              kinds: [Namespace]
              names: [team-*]
      generate:
        apiVersion: v1
        kind: ConfigMap
        name: settings
        namespace: "{{ request.object.metadata.name }}"
        data:
          metadata:
            labels:
              role: settings
          data:
            owner: "{{ trim_prefix(request.object.metadata.name, 'team-') }}"
            logLevel: info
    - name: pull-secret
      match: *team-namespaces
      generate:
        apiVersion: v1
        kind: Secret
        name: pull-secret
        namespace: "{{ request.object.metadata.name }}"
        clone:
          namespace: default
          name: pull-secret
