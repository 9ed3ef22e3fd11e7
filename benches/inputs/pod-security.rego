# The checks of pod-security.yaml for OPA, which answers a POST to / with data.system.main.
package system

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": verdict}

verdict := {"uid": input.request.uid, "allowed": false, "status": {"message": concat("; ", violations)}} if {
	count(violations) > 0
} else := {"uid": input.request.uid, "allowed": true}

subject := input.request.object if input.request.kind.kind == "Pod"

spec := subject.spec

containers := array.concat(
	spec.containers,
	array.concat(object.get(spec, "initContainers", []), object.get(spec, "ephemeralContainers", [])),
)

# The Pod's own and those of its containers, for the fields that both have.
contexts := [holder.securityContext | some holder in array.concat([spec], containers)]

default_capabilities := {
	"AUDIT_WRITE",
	"CHOWN",
	"DAC_OVERRIDE",
	"FOWNER",
	"FSETID",
	"KILL",
	"MKNOD",
	"NET_BIND_SERVICE",
	"SETFCAP",
	"SETGID",
	"SETPCAP",
	"SETUID",
	"SYS_CHROOT",
}

safe_sysctls := {
	"kernel.shm_rmid_forced",
	"net.ipv4.ip_local_port_range",
	"net.ipv4.ip_local_reserved_ports",
	"net.ipv4.ip_unprivileged_port_start",
	"net.ipv4.ping_group_range",
	"net.ipv4.tcp_syncookies",
}

volume_fields := {
	"name",
	"configMap",
	"csi",
	"downwardAPI",
	"emptyDir",
	"ephemeral",
	"image",
	"persistentVolumeClaim",
	"projected",
	"secret",
}

selinux_types := {"container_t", "container_init_t", "container_kvm_t", "container_engine_t"}

profiles := {"RuntimeDefault", "Localhost"}

violations contains "baseline-capabilities: Containers may add only the capabilities that a runtime grants by default." if {
	some context in contexts
	some added in context.capabilities.add
	not added in default_capabilities
}

violations contains "baseline-node-namespaces: A Pod may not share the node's network, processes or IPC." if {
	some field in ["hostNetwork", "hostPID", "hostIPC"]
	spec[field]
}

violations contains "baseline-node-folders: A Pod may not mount a folder of its node." if {
	some volume in spec.volumes
	volume.hostPath
}

violations contains "baseline-node-ports: Containers may not listen on a port of the node." if {
	some container in containers
	some port in container.ports
	port.hostPort != 0
}

violations contains "baseline-node-processes: Windows containers may not run as processes of the node." if {
	some context in contexts
	context.windowsOptions.hostProcess
}

violations contains "baseline-privileged: Containers may not be privileged." if {
	some context in contexts
	context.privileged
}

violations contains "baseline-proc: Containers must keep the default masks on /proc." if {
	some context in contexts
	context.procMount != "Default"
}

violations contains "baseline-selinux: The SELinux type must be one of those for containers." if {
	some context in contexts
	type := context.seLinuxOptions.type
	not type in selinux_types
}

violations contains "baseline-selinux: A Pod may not choose its SELinux user or role." if {
	some context in contexts
	some field, _ in context.seLinuxOptions
	field in {"user", "role"}
}

violations contains "baseline-apparmor: An AppArmor profile must be the runtime's default or one from the node." if {
	escapes_apparmor
}

violations contains "baseline-seccomp: A Pod may not turn seccomp off." if {
	some context in contexts
	type := context.seccompProfile.type
	not type in profiles
}

violations contains "baseline-sysctls: A Pod may set only the sysctls that cannot affect its neighbours." if {
	some sysctl in spec.securityContext.sysctls
	not sysctl.name in safe_sysctls
}

violations contains "restricted-capabilities: Every container must drop ALL capabilities." if {
	some container in containers
	not "ALL" in object.get(container, ["securityContext", "capabilities", "drop"], [])
}

violations contains "restricted-capabilities: NET_BIND_SERVICE is the only capability that a container may add back." if {
	some context in contexts
	some added in context.capabilities.add
	added != "NET_BIND_SERVICE"
}

violations contains "restricted-escalation: Every container must set allowPrivilegeEscalation to false." if {
	some container in containers
	not container.securityContext.allowPrivilegeEscalation == false
}

violations contains "restricted-user: Neither a Pod nor a container may ask for user 0." if {
	some context in contexts
	context.runAsUser == 0
}

violations contains "restricted-non-root: Set runAsNonRoot to true, on the Pod or on each of its containers." if {
	may_be_root
}

violations contains "restricted-seccomp: Choose a seccomp profile, on the Pod or on each of its containers." if {
	inherited := object.get(spec, ["securityContext", "seccompProfile", "type"], "")
	some container in containers
	not object.get(container, ["securityContext", "seccompProfile", "type"], inherited) in profiles
}

violations contains "restricted-volumes: A Pod may use only volumes that Kubernetes or a CSI driver provides." if {
	some volume in spec.volumes
	some field, _ in volume
	not field in volume_fields
}

escapes_apparmor if {
	some key, profile in subject.metadata.annotations
	startswith(key, "container.apparmor.security.beta.kubernetes.io/")
	profile != "runtime/default"
	not startswith(profile, "localhost/")
}

escapes_apparmor if {
	some context in contexts
	type := context.appArmorProfile.type
	not type in profiles
}

may_be_root if {
	some context in contexts
	context.runAsNonRoot == false
}

may_be_root if {
	not spec.securityContext.runAsNonRoot
	some container in containers
	not container.securityContext.runAsNonRoot
}
