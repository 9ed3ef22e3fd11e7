# This rule matches only Pods. lintel derives the rules autogen-read-only and autogen-cronjob-read-only from it,
# which check the Pod templates of controllers.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: read-only-root
spec:
  rules:
    - name: read-only
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Enforce
        message: Containers need a read-only root filesystem.
        pattern:
          spec:
            containers:
              - securityContext:
                  readOnlyRootFilesystem: true
