# Fast storage is expensive. A claim is denied if all the conditions hold.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: limit-fast-storage
spec:
  rules:
    - name: max-size
      match:
        any:
          - resources:
              kinds: [PersistentVolumeClaim]
      validate:
        failureAction: Enforce
        message: A claim on fast storage may be at most 100Gi.
        deny:
          conditions:
            all:
              - key: "{{ request.object.spec.storageClassName }}"
                operator: AnyIn
                value: [ssd, nvme]
              - key: "{{ request.object.spec.resources.requests.storage }}"
                operator: GreaterThan
                value: 100Gi
