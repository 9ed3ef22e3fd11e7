# A Namespace lists in an annotation the namespaces that may connect to it. Each of them gets a NetworkPolicy.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: allow-peers
spec:
  rules:
    - name: one-per-peer
      match:
        any:
          - resources:
              kinds: [Namespace]
              annotations:
                peers: "?*"
      generate:
        synchronize: true
        foreach:
          - list: split(request.object.metadata.annotations.peers, ',')
            apiVersion: networking.k8s.io/v1
            kind: NetworkPolicy
            namespace: "{{ request.object.metadata.name }}"
            name: from-{{ element }}
            data:
              spec:
                podSelector: {}
                ingress:
                  - from:
                      - namespaceSelector:
                          matchLabels:
                            kubernetes.io/metadata.name: "{{ element }}"
