# Gives each container a CPU request. (name) selects every container, and +(cpu) adds the field only where it is
# missing.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: default-requests
spec:
  rules:
    - name: cpu
      match:
        any:
          - resources:
              kinds: [Pod]
      mutate:
        patchStrategicMerge:
          spec:
            containers:
              - (name): "*"
                resources:
                  requests:
                    +(cpu): 100m
