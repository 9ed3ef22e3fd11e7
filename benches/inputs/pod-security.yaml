# The restricted Pod Security Standard. Keep pod-security.rego and pod-security-cel.yaml in step with it.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-capabilities
spec:
  validationFailureAction: Enforce
  rules:
    - name: default-set-only
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: Containers may add only the capabilities that a runtime grants by default.
        deny:
          conditions:
            any:
              - key: "{{ request.object.spec.[containers, initContainers, ephemeralContainers][].securityContext.capabilities.add[] }}"
                operator: AnyNotIn
                value: [AUDIT_WRITE, CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, MKNOD,
                        NET_BIND_SERVICE, SETFCAP, SETGID, SETPCAP, SETUID, SYS_CHROOT]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-node-namespaces
spec:
  validationFailureAction: Enforce
  rules:
    - name: not-shared
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: A Pod may not share the node's network, processes or IPC.
        pattern:
          spec:
            =(hostNetwork): "false"
            =(hostPID): "false"
            =(hostIPC): "false"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-node-folders
spec:
  validationFailureAction: Enforce
  rules:
    - name: not-mounted
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: A Pod may not mount a folder of its node.
        pattern:
          spec:
            =(volumes):
              - X(hostPath): "null"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-node-ports
spec:
  validationFailureAction: Enforce
  rules:
    - name: not-bound
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Containers may not listen on a port of the node.
        pattern:
          spec:
            containers:
              - =(ports):
                  - =(hostPort): 0
            =(initContainers):
              - =(ports):
                  - =(hostPort): 0
            =(ephemeralContainers):
              - =(ports):
                  - =(hostPort): 0
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-node-processes
spec:
  validationFailureAction: Enforce
  rules:
    - name: not-on-windows
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Windows containers may not run as processes of the node.
        pattern:
          spec:
            =(securityContext):
              =(windowsOptions):
                =(hostProcess): "false"
            containers:
              - =(securityContext):
                  =(windowsOptions):
                    =(hostProcess): "false"
            =(initContainers):
              - =(securityContext):
                  =(windowsOptions):
                    =(hostProcess): "false"
            =(ephemeralContainers):
              - =(securityContext):
                  =(windowsOptions):
                    =(hostProcess): "false"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-privileged
spec:
  validationFailureAction: Enforce
  rules:
    - name: unprivileged
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Containers may not be privileged.
        pattern:
          spec:
            containers:
              - =(securityContext):
                  =(privileged): "false"
            =(initContainers):
              - =(securityContext):
                  =(privileged): "false"
            =(ephemeralContainers):
              - =(securityContext):
                  =(privileged): "false"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-proc
spec:
  validationFailureAction: Enforce
  rules:
    - name: masked
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Containers must keep the default masks on /proc.
        pattern:
          spec:
            containers:
              - =(securityContext):
                  =(procMount): Default
            =(initContainers):
              - =(securityContext):
                  =(procMount): Default
            =(ephemeralContainers):
              - =(securityContext):
                  =(procMount): Default
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-selinux
spec:
  validationFailureAction: Enforce
  rules:
    - name: container-types
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: The SELinux type must be one of those for containers.
        pattern:
          spec:
            =(securityContext):
              =(seLinuxOptions):
                =(type): container_t | container_init_t | container_kvm_t | container_engine_t
            containers:
              - =(securityContext):
                  =(seLinuxOptions):
                    =(type): container_t | container_init_t | container_kvm_t | container_engine_t
            =(initContainers):
              - =(securityContext):
                  =(seLinuxOptions):
                    =(type): container_t | container_init_t | container_kvm_t | container_engine_t
            =(ephemeralContainers):
              - =(securityContext):
                  =(seLinuxOptions):
                    =(type): container_t | container_init_t | container_kvm_t | container_engine_t
    - name: no-user-or-role
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: A Pod may not choose its SELinux user or role.
        pattern:
          spec:
            =(securityContext):
              =(seLinuxOptions):
                X(user): "null"
                X(role): "null"
            containers:
              - =(securityContext):
                  =(seLinuxOptions):
                    X(user): "null"
                    X(role): "null"
            =(initContainers):
              - =(securityContext):
                  =(seLinuxOptions):
                    X(user): "null"
                    X(role): "null"
            =(ephemeralContainers):
              - =(securityContext):
                  =(seLinuxOptions):
                    X(user): "null"
                    X(role): "null"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-apparmor
spec:
  validationFailureAction: Enforce
  rules:
    - name: confined
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: An AppArmor profile must be the runtime's default or one from the node.
        pattern:
          metadata:
            =(annotations):
              =(container.apparmor.security.beta.kubernetes.io/*): runtime/default | localhost/*
          spec:
            =(securityContext):
              =(appArmorProfile):
                type: RuntimeDefault | Localhost
            containers:
              - =(securityContext):
                  =(appArmorProfile):
                    type: RuntimeDefault | Localhost
            =(initContainers):
              - =(securityContext):
                  =(appArmorProfile):
                    type: RuntimeDefault | Localhost
            =(ephemeralContainers):
              - =(securityContext):
                  =(appArmorProfile):
                    type: RuntimeDefault | Localhost
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-seccomp
spec:
  validationFailureAction: Enforce
  rules:
    - name: not-unconfined
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: A Pod may not turn seccomp off.
        pattern:
          spec:
            =(securityContext):
              =(seccompProfile):
                =(type): RuntimeDefault | Localhost
            containers:
              - =(securityContext):
                  =(seccompProfile):
                    =(type): RuntimeDefault | Localhost
            =(initContainers):
              - =(securityContext):
                  =(seccompProfile):
                    =(type): RuntimeDefault | Localhost
            =(ephemeralContainers):
              - =(securityContext):
                  =(seccompProfile):
                    =(type): RuntimeDefault | Localhost
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-sysctls
spec:
  validationFailureAction: Enforce
  rules:
    - name: safe-set-only
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: A Pod may set only the sysctls that cannot affect its neighbours.
        pattern:
          spec:
            =(securityContext):
              =(sysctls):
                - name: >-
                    kernel.shm_rmid_forced | net.ipv4.ip_local_port_range | net.ipv4.ip_local_reserved_ports |
                    net.ipv4.ip_unprivileged_port_start | net.ipv4.ping_group_range | net.ipv4.tcp_syncookies
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-capabilities
spec:
  validationFailureAction: Enforce
  rules:
    - name: all-dropped
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: Every container must drop ALL capabilities.
        foreach:
          - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
            deny:
              conditions:
                any:
                  - key: "{{ contains(element.securityContext.capabilities.drop || `[]`, 'ALL') }}"
                    operator: Equals
                    value: false
    - name: low-ports-only
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: NET_BIND_SERVICE is the only capability that a container may add back.
        foreach:
          - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
            deny:
              conditions:
                any:
                  - key: "{{ element.securityContext.capabilities.add || `[]` }}"
                    operator: AnyNotIn
                    value: [NET_BIND_SERVICE]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-escalation
spec:
  validationFailureAction: Enforce
  rules:
    - name: turned-off
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Every container must set allowPrivilegeEscalation to false.
        pattern:
          spec:
            containers:
              - securityContext:
                  allowPrivilegeEscalation: "false"
            =(initContainers):
              - securityContext:
                  allowPrivilegeEscalation: "false"
            =(ephemeralContainers):
              - securityContext:
                  allowPrivilegeEscalation: "false"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-user
spec:
  validationFailureAction: Enforce
  rules:
    - name: not-zero
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Neither a Pod nor a container may ask for user 0.
        pattern:
          spec:
            =(securityContext):
              =(runAsUser): ">0"
            containers:
              - =(securityContext):
                  =(runAsUser): ">0"
            =(initContainers):
              - =(securityContext):
                  =(runAsUser): ">0"
            =(ephemeralContainers):
              - =(securityContext):
                  =(runAsUser): ">0"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-non-root
spec:
  validationFailureAction: Enforce
  rules:
    - name: declared
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Set runAsNonRoot to true, on the Pod or on each of its containers.
        anyPattern:
          - spec:
              securityContext:
                runAsNonRoot: true
              containers:
                - =(securityContext):
                    =(runAsNonRoot): true
              =(initContainers):
                - =(securityContext):
                    =(runAsNonRoot): true
              =(ephemeralContainers):
                - =(securityContext):
                    =(runAsNonRoot): true
          - spec:
              =(securityContext):
                =(runAsNonRoot): true
              containers:
                - securityContext:
                    runAsNonRoot: true
              =(initContainers):
                - securityContext:
                    runAsNonRoot: true
              =(ephemeralContainers):
                - securityContext:
                    runAsNonRoot: true
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-seccomp
spec:
  validationFailureAction: Enforce
  rules:
    - name: declared
      match: {any: [resources: {kinds: [Pod]}]}
      validate:
        message: Choose a seccomp profile, on the Pod or on each of its containers.
        anyPattern:
          - spec:
              securityContext:
                seccompProfile:
                  type: RuntimeDefault | Localhost
              containers:
                - =(securityContext):
                    =(seccompProfile):
                      type: RuntimeDefault | Localhost
              =(initContainers):
                - =(securityContext):
                    =(seccompProfile):
                      type: RuntimeDefault | Localhost
              =(ephemeralContainers):
                - =(securityContext):
                    =(seccompProfile):
                      type: RuntimeDefault | Localhost
          - spec:
              containers:
                - securityContext:
                    seccompProfile:
                      type: RuntimeDefault | Localhost
              =(initContainers):
                - securityContext:
                    seccompProfile:
                      type: RuntimeDefault | Localhost
              =(ephemeralContainers):
                - securityContext:
                    seccompProfile:
                      type: RuntimeDefault | Localhost
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-volumes
spec:
  validationFailureAction: Enforce
  rules:
    - name: known-sources
      match: {any: [resources: {kinds: [Pod]}]}
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: A Pod may use only volumes that Kubernetes or a CSI driver provides.
        deny:
          conditions:
            any:
              - key: "{{ request.object.spec.volumes[].keys(@)[] || `[]` }}"
                operator: AnyNotIn
                value: [name, configMap, csi, downwardAPI, emptyDir, ephemeral, image,
                        persistentVolumeClaim, projected, secret]
