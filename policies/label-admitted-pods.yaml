# Labels each new Pod, to show a mutation that changes nothing about how the Pod runs.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: label-admitted-pods
  annotations:
    pod-policies.kyverno.io/autogen-controllers: none
spec:
  rules:
    - name: add-label
      match:
        any:
          - resources:
              kinds: [Pod]
              operations: [CREATE]
      mutate:
        patchStrategicMerge:
          metadata:
            labels:
              +(lintel.dev/admitted): "true"
