# Pods meet the baseline Pod Security Standard. Only the VPN image may add the capability NET_ADMIN.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline
spec:
  rules:
    - name: baseline
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Enforce
        podSecurity:
          level: baseline
          version: latest
          exclude:
            - controlName: Capabilities
              images: [registry.example/infra/vpn:*]
              restrictedField: spec.containers[*].securityContext.capabilities.add
              values: [NET_ADMIN]
