# What a platform team might add to the objects of its tenants.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: scratch-space
spec:
  rules:
    - name: request-and-limit
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        foreach:
          - list: request.object.spec.containers
            patchStrategicMerge:
              spec:
                containers:
                  - (name): "{{ element.name }}"
                    resources:
                      requests:
                        +(ephemeral-storage): 64Mi
                      limits:
                        +(ephemeral-storage): 1Gi
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: pull-through-mirror
spec:
  rules:
    - name: rewrite-images
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        foreach:
          - list: request.object.spec.containers
            patchStrategicMerge:
              spec:
                containers:
                  - (name): "{{ element.name }}"
                    image: "{{ regex_replace_all_literal('^[^/]+/', element.image, 'mirror.example.com/') }}"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: memory-ceiling
spec:
  rules:
    - name: limit-from-request
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.object.metadata.labels.\"example.com/owner\" || '' }}"
            operator: NotEquals
            value: platform
      mutate:
        foreach:
          - list: request.object.spec.containers
            patchStrategicMerge:
              spec:
                containers:
                  - (name): "{{ element.name }}"
                    resources:
                      limits:
                        +(memory): "{{ multiply(element.resources.requests.memory || '128Mi', `2`) }}"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: telemetry-name
spec:
  rules:
    - name: name-each-container
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        foreach:
          - list: request.object.spec.containers
            patchesJson6902: |-
              - op: add
                path: /spec/containers/{{ elementIndex }}/env/-
                value: {name: OTEL_SERVICE_NAME, value: "{{ element.name }}"}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: telemetry-collector
spec:
  rules:
    - name: point-at-collector
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        patchStrategicMerge:
          spec:
            containers:
              - (name): "?*"
                env:
                  - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "https://traces.example.com:4317"}
                  - {name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: crash-messages
spec:
  rules:
    - name: fall-back-to-logs
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        patchStrategicMerge:
          spec:
            containers:
              - (image): "?*"
                terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: mirror-login
spec:
  rules:
    - name: add-pull-secret
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        patchStrategicMerge:
          spec:
            containers:
              - <(image): "*.example.com/*"
            imagePullSecrets:
              - name: mirror-login
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: release-label
spec:
  rules:
    - name: from-first-tag
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ images.containers.*.registry }}"
            operator: AnyIn
            value: ["*.example.com"]
      mutate:
        patchStrategicMerge:
          metadata:
            labels:
              +(example.com/release): "{{ images.containers.*.tag | sort(@) | [-1] }}"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: billing
spec:
  rules:
    - name: default-labels
      match: {any: [resources: {kinds: [Pod, Service, PersistentVolumeClaim]}]}
      mutate:
        patchStrategicMerge:
          metadata:
            labels:
              +(example.com/budget): shared
              +(example.com/tier): standard
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: log-shipping
spec:
  rules:
    - name: default-format
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        patchStrategicMerge:
          metadata:
            annotations:
              +(logs.example.com/format): json
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: node-pool
spec:
  rules:
    - name: general-pool
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        patchStrategicMerge:
          spec:
            nodeSelector:
              +(example.com/pool): general
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: zone-spread
spec:
  rules:
    - name: prefer-other-zones
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        patchStrategicMerge:
          spec:
            +(topologySpreadConstraints):
              - maxSkew: 2
                topologyKey: topology.kubernetes.io/zone
                whenUnsatisfiable: ScheduleAnyway
                labelSelector:
                  matchExpressions:
                    - {key: app.kubernetes.io/name, operator: Exists}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: cheap-nodes
spec:
  rules:
    - name: tolerate-preemption
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.object.spec.tolerations[].key || `[]` }}"
            operator: AllNotIn
            value: [example.com/preemptible]
      mutate:
        patchesJson6902: |-
          - op: add
            path: /spec/tolerations/-
            value: {key: example.com/preemptible, operator: Exists, effect: NoSchedule}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: volume-ownership
spec:
  rules:
    - name: change-only-on-mismatch
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        patchStrategicMerge:
          spec:
            securityContext:
              +(fsGroupChangePolicy): OnRootMismatch
              +(runAsNonRoot): true
              +(seccompProfile): {type: RuntimeDefault}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: company-roots
spec:
  rules:
    - name: mount-bundle
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        patchStrategicMerge:
          spec:
            containers:
              - (name): "?*"
                volumeMounts:
                  - {name: company-roots, mountPath: /etc/company-roots, readOnly: true}
            volumes:
              - name: company-roots
                configMap: {name: company-roots, optional: true}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: draining
spec:
  rules:
    - name: evict-despite-scratch
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        patchStrategicMerge:
          metadata:
            annotations:
              +(nodes.example.com/evictable): "yes"
          spec:
            volumes:
              - <(emptyDir): {}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: resolver
spec:
  rules:
    - name: retry-sooner
      match: {any: [resources: {kinds: [Pod]}]}
      mutate:
        patchStrategicMerge:
          spec:
            (dnsPolicy): ClusterFirst
            +(dnsConfig):
              options:
                - {name: timeout, value: "1"}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: slow-shutdowns
spec:
  rules:
    - name: cap-at-ten-minutes
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.object.spec.terminationGracePeriodSeconds || `30` }}"
            operator: GreaterThan
            value: 600
      mutate:
        patchStrategicMerge:
          spec:
            terminationGracePeriodSeconds: 600
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: job-deadline
spec:
  rules:
    - name: one-day
      match: {any: [resources: {kinds: [Job]}]}
      mutate:
        patchStrategicMerge:
          spec:
            +(activeDeadlineSeconds): 86400
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: namespace-tier
spec:
  rules:
    - name: default-label
      match: {any: [resources: {kinds: [Namespace]}]}
      mutate:
        patchStrategicMerge:
          metadata:
            labels:
              +(example.com/tier): standard
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: ingress-class
spec:
  rules:
    - name: default-to-internal
      match: {any: [resources: {kinds: [Ingress]}]}
      mutate:
        patchStrategicMerge:
          spec:
            +(ingressClassName): internal
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: claim-class
spec:
  rules:
    - name: default-to-encrypted
      match: {any: [resources: {kinds: [PersistentVolumeClaim]}]}
      mutate:
        patchStrategicMerge:
          spec:
            +(storageClassName): encrypted
