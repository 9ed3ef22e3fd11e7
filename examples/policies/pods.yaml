# Refuses Pods whose images can change under them or that have no memory limit, and labels the rest.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: tidy-pods
spec:
  rules:
    - name: default-team
      match:
        any:
          - resources:
              kinds: [Pod]
      mutate:
        patchStrategicMerge:
          metadata:
            labels:
              +(team): unassigned
    - name: pinned-images
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Enforce
        message: Images need a tag other than latest.
        pattern:
          spec:
            containers:
              - image: "*:* & !*:latest"
    - name: memory-limits
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Enforce
        message: Containers need a memory limit of at most 4Gi.
        pattern:
          spec:
            containers:
              - resources:
                  limits:
                    memory: ">0 & <=4Gi"
