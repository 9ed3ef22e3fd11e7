# House rules for workloads. A policy only audits unless it says Enforce, and the compliant Pod fails some that audit.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: naming
spec:
  rules:
    - name: application
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Label the Pod with its application and component.
        pattern:
          metadata:
            labels: {app.kubernetes.io/name: "?*", app.kubernetes.io/component: "?*"}
    - name: version
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Label the Pod with its version.
        pattern:
          metadata:
            labels: {app.kubernetes.io/version: "?*"}
    - name: short-names
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: A container's name must fit in 30 characters.
        foreach:
          - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
            deny:
              conditions:
                any:
                  - key: "{{ length(element.name) }}"
                    operator: GreaterThan
                    value: 30
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: ownership
spec:
  rules:
    - name: owner
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Name the team that owns the Pod.
        pattern:
          metadata:
            labels: {example.com/owner: "?*"}
    - name: runbook
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Link to a runbook.
        pattern:
          metadata:
            annotations: {example.com/runbook: "https://*"}
    - name: controller
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Run Pods through a controller, so that they come back.
        deny:
          conditions:
            any:
              - key: "{{ length(request.object.metadata.ownerReferences || `[]`) }}"
                operator: Equals
                value: 0
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: stable-owner
spec:
  background: false
  rules:
    - name: unchanged
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation }}"
            operator: Equals
            value: UPDATE
      validate:
        message: The owner of a Pod cannot change.
        deny:
          conditions:
            any:
              - key: "{{ request.object.metadata.labels.\"example.com/owner\" || '' }}"
                operator: NotEquals
                value: "{{ request.oldObject.metadata.labels.\"example.com/owner\" || '' }}"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: reserved-metadata
spec:
  rules:
    - name: annotations
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Only the platform sets these annotations.
        pattern:
          metadata:
            =(annotations):
              X(platform.example.com/*): "null"
    - name: mesh
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: A Pod may not leave the mesh.
        pattern:
          metadata:
            =(labels):
              =(mesh.example.com/join): "!never"
    - name: log-format
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: The log shipper reads JSON and logfmt.
        pattern:
          metadata:
            =(annotations):
              =(logs.example.com/format): json | logfmt
    - name: few-labels
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Each label becomes a dimension of metrics, so use at most 20.
        deny:
          conditions:
            any:
              - key: "{{ length(keys(request.object.metadata.labels || `{}`)) }}"
                operator: GreaterThan
                value: 20
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: image-sources
spec:
  validationFailureAction: Enforce
  rules:
    - name: company-registries
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Pull images from the company's registries.
        pattern:
          spec:
            containers:
              - image: registry.example.com/* | mirror.example.com/*
            =(initContainers):
              - image: registry.example.com/* | mirror.example.com/*
            =(ephemeralContainers):
              - image: registry.example.com/* | mirror.example.com/*
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: image-versions
spec:
  rules:
    - name: tagged
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Give each image a tag.
        foreach:
          - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
            pattern:
              image: "*:*"
    - name: fixed-tag
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: These tags move.
        deny:
          conditions:
            any:
              - key: "{{ images.containers.*.tag }}"
                operator: AnyIn
                value: [latest, main, nightly]
    - name: digest
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Pin each image by digest.
        pattern:
          spec:
            containers:
              - image: "*@sha256:*"
            =(initContainers):
              - image: "*@sha256:*"
            =(ephemeralContainers):
              - image: "*@sha256:*"
    - name: pulled
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: No node comes with images.
        pattern:
          spec:
            containers:
              - =(imagePullPolicy): "!Never"
    - name: withdrawn
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: This image has been withdrawn.
        pattern:
          spec:
            containers:
              - image: "!*/legacy/* & !*:*-debug"
            =(initContainers):
              - image: "!*/legacy/* & !*:*-debug"
            =(ephemeralContainers):
              - image: "!*/legacy/* & !*:*-debug"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: resources
spec:
  rules:
    - name: requests
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Request CPU and memory.
        pattern:
          spec:
            containers:
              - resources:
                  requests: {cpu: "?*", memory: "?*"}
    - name: memory-limit
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Limit memory to 8Gi or less.
        pattern:
          spec:
            containers:
              - resources:
                  limits: {memory: "<=8Gi"}
    - name: disk-limit
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Limit ephemeral storage.
        pattern:
          spec:
            containers:
              - resources:
                  limits: {ephemeral-storage: "?*"}
    - name: fits-a-node
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: No node has more than 16 cores to give.
        pattern:
          spec:
            containers:
              - =(resources):
                  =(requests): {=(cpu): "<=16"}
    - name: overcommit
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: A memory limit may be at most three times the request.
        foreach:
          - list: request.object.spec.containers
            deny:
              conditions:
                any:
                  - key: "{{ divide(element.resources.limits.memory || '1Mi', element.resources.requests.memory || '1Mi') }}"
                    operator: GreaterThan
                    value: 3
    - name: few-containers
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: Split a Pod of more than six containers.
        deny:
          conditions:
            any:
              - key: "{{ length(request.object.spec.containers) }}"
                operator: GreaterThan
                value: 6
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: probes
spec:
  rules:
    - name: readiness
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: Give each container a readiness probe.
        foreach:
          - list: request.object.spec.containers
            deny:
              conditions:
                any:
                  - key: "{{ keys(element) }}"
                    operator: AllNotIn
                    value: [readinessProbe, startupProbe]
    - name: distinct
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: A container that is busy is not dead, so probe two different paths.
        foreach:
          - list: request.object.spec.containers
            deny:
              conditions:
                any:
                  - key: "{{ element.livenessProbe.httpGet.path || 'none' }}"
                    operator: Equals
                    value: "{{ element.readinessProbe.httpGet.path || 'other' }}"
    - name: patient
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Let a liveness probe fail three times.
        pattern:
          spec:
            containers:
              - =(livenessProbe): {failureThreshold: ">=3", periodSeconds: ">=5"}
    - name: no-commands
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Probe over the network.
        pattern:
          spec:
            containers:
              - =(livenessProbe): {X(exec): "null"}
                =(readinessProbe): {X(exec): "null"}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: ports
spec:
  rules:
    - name: named
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Name each port.
        pattern:
          spec:
            containers:
              - =(ports):
                  - name: "?*"
    - name: unprivileged
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Listen above port 1023.
        pattern:
          spec:
            containers:
              - =(ports):
                  - containerPort: 1024-65535
    - name: no-debuggers
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: These are the ports of debuggers.
        deny:
          conditions:
            any:
              - key: "{{ request.object.spec.containers[].ports[].containerPort }}"
                operator: AnyIn
                value: [2345, 5005, 9229]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: environment
spec:
  rules:
    - name: secrets-as-files
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Mount Secrets as files.
        pattern:
          spec:
            containers:
              - =(env):
                  - =(valueFrom): {X(secretKeyRef): "null"}
    - name: no-whole-secrets
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Do not load a whole Secret into the environment.
        pattern:
          spec:
            containers:
              - =(envFrom): [X(secretRef): "null"]
            =(initContainers):
              - =(envFrom): [X(secretRef): "null"]
            =(ephemeralContainers):
              - =(envFrom): [X(secretRef): "null"]
    - name: no-literal-passwords
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: Keep passwords out of the manifest.
        foreach:
          - list: request.object.spec.containers[].env[]
            deny:
              conditions:
                all:
                  - key: "{{ regex_match('(PASSWORD|TOKEN|SECRET)$', element.name) }}"
                    operator: Equals
                    value: true
                  - key: "{{ element.value || '' }}"
                    operator: NotEquals
                    value: ""
    - name: no-preloading
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Do not preload libraries.
        pattern:
          spec:
            containers:
              - =(env):
                  - name: "!LD_PRELOAD"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: storage
spec:
  rules:
    - name: bounded-scratch
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Give each emptyDir a sizeLimit.
        pattern:
          spec:
            =(volumes):
              - =(emptyDir): {sizeLimit: "?*"}
    - name: read-only-root
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Make the root file system read-only.
        pattern:
          spec:
            containers:
              - securityContext: {readOnlyRootFilesystem: true}
    - name: system-folders
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: Do not mount over the system's folders.
        foreach:
          - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
            deny:
              conditions:
                any:
                  - key: "{{ element.volumeMounts[].mountPath || `[]` }}"
                    operator: AnyIn
                    value: ["/proc*", "/sys*", "/bin*", "/usr/bin*"]
    - name: no-propagation
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Mounts may not reach the node.
        pattern:
          spec:
            containers:
              - =(volumeMounts): [=(mountPropagation): "!Bidirectional"]
            =(initContainers):
              - =(volumeMounts): [=(mountPropagation): "!Bidirectional"]
            =(ephemeralContainers):
              - =(volumeMounts): [=(mountPropagation): "!Bidirectional"]
    - name: node-logs-only
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ length(request.object.spec.volumes[?hostPath] || `[]`) }}"
            operator: GreaterThan
            value: 0
      validate:
        message: Of the node's folders, only its logs may be mounted.
        foreach:
          - list: request.object.spec.volumes[?hostPath]
            deny:
              conditions:
                any:
                  - key: "{{ starts_with(element.hostPath.path, '/var/log/') }}"
                    operator: Equals
                    value: false
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: identity
spec:
  rules:
    - name: own-account
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Give the Pod a ServiceAccount of its own.
        pattern:
          spec:
            serviceAccountName: "!default"
    - name: no-token
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.object.metadata.labels.\"example.com/calls-api\" || 'no' }}"
            operator: NotEquals
            value: "yes"
      validate:
        message: Mount a token only where it is used.
        pattern:
          spec:
            automountServiceAccountToken: false
    - name: high-user
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Run as a user that no node has.
        anyPattern:
          - spec:
              securityContext: {runAsUser: ">=10000"}
              containers:
                - =(securityContext): {=(runAsUser): ">=10000"}
          - spec:
              containers:
                - securityContext: {runAsUser: ">=10000"}
    - name: high-group
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Run in a group that no node has.
        anyPattern:
          - spec:
              securityContext: {runAsGroup: ">=10000"}
              containers:
                - =(securityContext): {=(runAsGroup): ">=10000"}
          - spec:
              containers:
                - securityContext: {runAsGroup: ">=10000"}
    - name: volume-groups
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Files may not belong to the root group.
        pattern:
          spec:
            =(securityContext): {=(fsGroup): ">0", =(supplementalGroups): [">0"]}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: placement
spec:
  rules:
    - name: scheduled
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: Equals
            value: CREATE
      validate:
        message: Leave the choice of a node to the scheduler.
        pattern:
          spec:
            X(nodeName): "null"
    - name: off-control-plane
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Stay off the control plane.
        pattern:
          spec:
            =(tolerations):
              - =(key): "!node-role.kubernetes.io/*"
    - name: no-system-priority
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: The system's priorities are not for applications.
        pattern:
          spec:
            =(priorityClassName): "!system-*"
    - name: spread
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.object.metadata.labels.\"app.kubernetes.io/component\" || '' }}"
            operator: AnyIn
            value: [api, gateway]
      validate:
        message: Spread the replicas of an API.
        anyPattern:
          - spec:
              topologySpreadConstraints:
                - topologyKey: "?*"
          - spec:
              affinity:
                podAntiAffinity: {}
    - name: accelerators
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ length(request.object.spec.containers[?resources.limits.\"example.com/gpu\"]) }}"
            operator: GreaterThan
            value: 0
      validate:
        message: A Pod with a GPU belongs in the GPU pool.
        pattern:
          spec:
            nodeSelector: {example.com/pool: gpu}
    - name: sandbox
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.object.metadata.labels.\"example.com/trust\" || '' }}"
            operator: Equals
            value: none
      validate:
        message: Untrusted code needs the sandbox.
        pattern:
          spec:
            runtimeClassName: sandbox
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: name-resolution
spec:
  rules:
    - name: cluster-dns
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Use the cluster's DNS.
        pattern:
          spec:
            =(dnsPolicy): ClusterFirst*
            =(dnsConfig): {X(nameservers): "null"}
    - name: no-aliases
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Put names in DNS.
        pattern:
          spec:
            X(hostAliases): "null"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: shutdown
spec:
  rules:
    - name: grace
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Allow between 5 seconds and 10 minutes to stop.
        pattern:
          spec:
            =(terminationGracePeriodSeconds): 5-600
    - name: no-downloads
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: A hook may not download anything.
        foreach:
          - list: request.object.spec.containers
            deny:
              conditions:
                any:
                  - key: "{{ join(' ', element.lifecycle.*.exec.command[] || `[]`) }}"
                    operator: AnyIn
                    value: ["*curl *", "*wget *"]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: direct-creation
spec:
  background: false
  rules:
    - name: people-use-controllers
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation }}"
            operator: Equals
            value: CREATE
      validate:
        message: Create a Deployment or a Job, and let its controller create the Pod.
        deny:
          conditions:
            any:
              - key: "{{ request.userInfo.groups || `[]` }}"
                operator: AllNotIn
                value: ["system:serviceaccounts", "system:masters"]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: isolation
spec:
  validationFailureAction: Enforce
  rules:
    - name: node-namespaces
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Keep out of the node's namespaces.
        pattern:
          spec:
            =(hostNetwork): false
            =(hostPID): false
            =(hostIPC): false
    - name: unprivileged
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Run without privileges.
        pattern:
          spec:
            containers:
              - =(securityContext): {=(privileged): false}
            =(initContainers):
              - =(securityContext): {=(privileged): false}
            =(ephemeralContainers):
              - =(securityContext): {=(privileged): false}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: hardening
spec:
  rules:
    - name: own-processes
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Containers may not see each other's processes.
        pattern:
          spec:
            =(shareProcessNamespace): false
    - name: no-terminals
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: A workload needs no terminal.
        pattern:
          spec:
            containers:
              - =(tty): false
                =(stdin): false
    - name: no-escalation
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Turn privilege escalation off.
        pattern:
          spec:
            containers:
              - securityContext: {allowPrivilegeEscalation: false}
            =(initContainers):
              - securityContext: {allowPrivilegeEscalation: false}
            =(ephemeralContainers):
              - securityContext: {allowPrivilegeEscalation: false}
    - name: no-raw-sockets
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: Give up raw sockets.
        foreach:
          - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
            deny:
              conditions:
                any:
                  - key: "{{ element.securityContext.capabilities.drop || `[]` }}"
                    operator: AllNotIn
                    value: [ALL, NET_RAW]
    - name: no-admin
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: These capabilities are as good as root.
        deny:
          conditions:
            any:
              - key: "{{ request.object.spec.[containers, initContainers, ephemeralContainers][].securityContext.capabilities.add[] }}"
                operator: AnyIn
                value: [SYS_ADMIN, SYS_MODULE, NET_ADMIN, BPF]
    - name: no-devices
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Do not attach block devices.
        pattern:
          spec:
            containers:
              - X(volumeDevices): "null"
            =(initContainers):
              - X(volumeDevices): "null"
            =(ephemeralContainers):
              - X(volumeDevices): "null"
    - name: no-node-ports
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Reach containers through a Service.
        pattern:
          spec:
            containers:
              - =(ports): [X(hostPort): "null"]
            =(initContainers):
              - =(ports): [X(hostPort): "null"]
            =(ephemeralContainers):
              - =(ports): [X(hostPort): "null"]
    - name: no-kernel-settings
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Leave the kernel's settings alone.
        pattern:
          spec:
            =(securityContext):
              =(sysctls):
                - name: "!kernel.* & !vm.*"
    - name: own-profiles
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: A local seccomp profile must be one of the platform's.
        pattern:
          spec:
            containers:
              - =(securityContext): {=(seccompProfile): {=(localhostProfile): platform/*}}
            =(initContainers):
              - =(securityContext): {=(seccompProfile): {=(localhostProfile): platform/*}}
            =(ephemeralContainers):
              - =(securityContext): {=(seccompProfile): {=(localhostProfile): platform/*}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: standards
spec:
  rules:
    - name: baseline
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        podSecurity: {level: baseline, version: latest}
    - name: restricted
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        podSecurity: {level: restricted, version: latest}
    - name: restricted-but-for-agents
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        podSecurity:
          level: restricted
          version: latest
          exclude:
            - {controlName: Capabilities, images: ["registry.example.com/agents/*"]}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: rollouts
spec:
  rules:
    - name: history
      match: {any: [resources: {kinds: [Deployment]}]}
      validate:
        message: Keep at most ten old ReplicaSets.
        pattern:
          spec:
            =(revisionHistoryLimit): "<=10"
    - name: gradual
      match: {any: [resources: {kinds: [Deployment]}]}
      validate:
        message: Replace Pods gradually.
        pattern:
          spec:
            =(strategy): {type: RollingUpdate}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: services
spec:
  rules:
    - name: internal
      match: {any: [resources: {kinds: [Service]}]}
      validate:
        message: Expose a Service through an Ingress.
        pattern:
          spec:
            =(type): ClusterIP
            X(externalIPs): "null"
    - name: named-ports
      match: {any: [resources: {kinds: [Service]}]}
      validate:
        message: Name each port.
        pattern:
          spec:
            =(ports):
              - name: "?*"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: ingresses
spec:
  rules:
    - name: company-hosts
      match: {any: [resources: {kinds: [Ingress]}]}
      validate:
        message: Use a host under example.com.
        foreach:
          - list: request.object.spec.rules
            pattern:
              host: "*.example.com"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: roles
spec:
  rules:
    - name: no-wildcards
      match: {any: [resources: {kinds: [Role]}]}
      validate:
        message: List the verbs.
        deny:
          conditions:
            any:
              - key: "{{ contains(request.object.rules[].verbs[] || `[]`, '*') }}"
                operator: Equals
                value: true
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: claims
spec:
  rules:
    - name: bounded
      match: {any: [resources: {kinds: [PersistentVolumeClaim]}]}
      validate:
        message: Ask the platform team for more than 500Gi.
        pattern:
          spec:
            resources:
              requests: {storage: "<=500Gi"}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: settings
spec:
  rules:
    - name: no-keys
      match: {any: [resources: {kinds: [ConfigMap]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: Private keys belong in a Secret.
        deny:
          conditions:
            any:
              - key: "{{ keys(request.object.data || `{}`) }}"
                operator: AnyIn
                value: ["*.key", "*.p12"]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: tenants
spec:
  rules:
    - name: budget
      match: {any: [resources: {kinds: [Namespace]}]}
      validate:
        message: Label the Namespace with its budget.
        pattern:
          metadata:
            labels: {example.com/budget: "?*"}
