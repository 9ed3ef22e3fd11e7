# When the ConfigMap `release` is written, this copies its version to the Service `web` in the same namespace.
# The trigger itself is not changed.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: note-release
spec:
  rules:
    - name: annotate-service
      match:
        any:
          - resources:
              kinds: [ConfigMap]
              names: [release]
      mutate:
        targets:
          - apiVersion: v1
            kind: Service
            namespace: "{{ request.namespace }}"
            name: web
        patchStrategicMerge:
          metadata:
            annotations:
              example.com/release: "{{ request.object.data.version }}"
