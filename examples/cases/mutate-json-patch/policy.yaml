# Lets batch Pods run on spot nodes. The path ends in "-", which appends to the list.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: batch-on-spot
spec:
  rules:
    - name: tolerate-spot
      match:
        any:
          - resources:
              kinds: [Pod]
              selector:
                matchLabels:
                  workload: batch
      mutate:
        patchesJson6902: |-
          - op: add
            path: /spec/tolerations/-
            value:
              key: example.com/spot
              operator: Exists
              effect: NoSchedule
