apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: pinned-images
spec:
  rules:
    - name: no-latest
      match:
        any:
          - resources:
              kinds: [Pod]
      exclude:
        any:
          - resources:
              namespaces: [sandbox-*]
      validate:
        failureAction: Audit
        message: Images need a tag other than latest.
        pattern:
          spec:
            containers:
              - image: "*:* & !*:latest"
