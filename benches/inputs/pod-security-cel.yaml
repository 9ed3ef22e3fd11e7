# The checks of pod-security.yaml in CEL. They use only what a ValidatingAdmissionPolicy has too.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-capabilities
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: Containers may add only the capabilities that a runtime grants by default.
      expression: |-
        variables.containers.all(c,
          c.?securityContext.?capabilities.?add.orValue([]).all(added, added in
          ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD',
           'NET_BIND_SERVICE', 'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-node-namespaces
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - message: A Pod may not share the node's network, processes or IPC.
      expression: |-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
        !object.spec.?hostIPC.orValue(false)
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-node-folders
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - message: A Pod may not mount a folder of its node.
      expression: |-
        !object.spec.?volumes.orValue([]).exists(v, has(v.hostPath))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-node-ports
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: Containers may not listen on a port of the node.
      expression: |-
        variables.containers.all(c,
          !c.?ports.orValue([]).exists(p, has(p.hostPort) && p.hostPort != 0))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-node-processes
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: Windows containers may not run as processes of the node.
      expression: |-
        !object.spec.?securityContext.?windowsOptions.?hostProcess.orValue(false) &&
        variables.containers.all(c,
          !c.?securityContext.?windowsOptions.?hostProcess.orValue(false))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-privileged
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: Containers may not be privileged.
      expression: |-
        variables.containers.all(c,
          !c.?securityContext.?privileged.orValue(false))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-proc
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: Containers must keep the default masks on /proc.
      expression: |-
        variables.containers.all(c,
          c.?securityContext.?procMount.orValue('Default') == 'Default')
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-selinux
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: The SELinux type must be one of those for containers.
      expression: |-
        object.spec.?securityContext.?seLinuxOptions.?type.orValue('container_t') in
          ['container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t'] &&
        variables.containers.all(c,
          c.?securityContext.?seLinuxOptions.?type.orValue('container_t') in
          ['container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t'])
    - message: A Pod may not choose its SELinux user or role.
      expression: |-
        !object.spec.?securityContext.?seLinuxOptions.?user.hasValue() &&
          !object.spec.?securityContext.?seLinuxOptions.?role.hasValue() &&
        variables.containers.all(c,
          !c.?securityContext.?seLinuxOptions.?user.hasValue() &&
          !c.?securityContext.?seLinuxOptions.?role.hasValue())
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-apparmor
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: An AppArmor profile must be the runtime's default or one from the node.
      expression: |-
        object.metadata.?annotations.orValue({}).all(key,
          !key.startsWith('container.apparmor.security.beta.kubernetes.io/') ||
          object.metadata.annotations[key] == 'runtime/default' ||
          object.metadata.annotations[key].startsWith('localhost/')) &&
        object.spec.?securityContext.?appArmorProfile.?type.orValue('Localhost') in ['RuntimeDefault', 'Localhost'] &&
        variables.containers.all(c,
          c.?securityContext.?appArmorProfile.?type.orValue('Localhost') in ['RuntimeDefault', 'Localhost'])
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-seccomp
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: A Pod may not turn seccomp off.
      expression: |-
        object.spec.?securityContext.?seccompProfile.?type.orValue('Localhost') in ['RuntimeDefault', 'Localhost'] &&
        variables.containers.all(c,
          c.?securityContext.?seccompProfile.?type.orValue('Localhost') in ['RuntimeDefault', 'Localhost'])
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: baseline-sysctls
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - message: A Pod may set only the sysctls that cannot affect its neighbours.
      expression: |-
        object.spec.?securityContext.?sysctls.orValue([]).all(s, s.name in
         ['kernel.shm_rmid_forced', 'net.ipv4.ip_local_port_range', 'net.ipv4.ip_local_reserved_ports',
          'net.ipv4.ip_unprivileged_port_start', 'net.ipv4.ping_group_range', 'net.ipv4.tcp_syncookies'])
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: restricted-capabilities
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: Every container must drop ALL capabilities.
      expression: |-
        variables.containers.all(c,
          'ALL' in c.?securityContext.?capabilities.?drop.orValue([]))
    - message: NET_BIND_SERVICE is the only capability that a container may add back.
      expression: |-
        variables.containers.all(c,
          c.?securityContext.?capabilities.?add.orValue([]).all(added, added == 'NET_BIND_SERVICE'))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: restricted-escalation
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: Every container must set allowPrivilegeEscalation to false.
      expression: |-
        variables.containers.all(c,
          !c.?securityContext.?allowPrivilegeEscalation.orValue(true))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: restricted-user
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: Neither a Pod nor a container may ask for user 0.
      expression: |-
        object.spec.?securityContext.?runAsUser.orValue(1) > 0 &&
        variables.containers.all(c,
          c.?securityContext.?runAsUser.orValue(1) > 0)
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: restricted-non-root
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: Set runAsNonRoot to true, on the Pod or on each of its containers.
      expression: |-
        object.spec.?securityContext.?runAsNonRoot.orValue(true) &&
        variables.containers.all(c,
          c.?securityContext.?runAsNonRoot.orValue(object.spec.?securityContext.?runAsNonRoot.orValue(false)))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: restricted-seccomp
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  validations:
    - message: Choose a seccomp profile, on the Pod or on each of its containers.
      expression: |-
        variables.containers.all(c,
          c.?securityContext.?seccompProfile.?type.orValue(
            object.spec.?securityContext.?seccompProfile.?type.orValue('')) in ['RuntimeDefault', 'Localhost'])
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: restricted-volumes
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - message: A Pod may use only volumes that Kubernetes or a CSI driver provides.
      expression: |-
        object.spec.?volumes.orValue([]).all(v,
          has(v.configMap) || has(v.csi) || has(v.downwardAPI) || has(v.emptyDir) || has(v.ephemeral) ||
          has(v.image) || has(v.persistentVolumeClaim) || has(v.projected) || has(v.secret))
