//! The checks of Pod Security Admission, with the same order and wording as its messages.

use std::collections::BTreeSet;

use lintel_object::Fields;
use serde_json::Value;

use super::pod::{Pod, Section};
use super::{Actual, Control, FailedCheck, Level, Violation};

const CONTEXT: &str = "securityContext";
const SECCOMP_TYPE: [&str; 3] = [CONTEXT, "seccompProfile", "type"];
/// The allowed types of seccomp and AppArmor profile, as messages describe them.
const CONFINED: &str = "RuntimeDefault or Localhost";

const DEFAULT_CAPABILITIES: [&str; 13] = [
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
];
const SAFE_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];
/// The allowed sysctls, each with the minor version of Kubernetes that first allowed it.
const SAFE_SYSCTLS: [(&str, u32); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
];

/// One check of Pod Security Admission.
struct Check {
    /// The upstream ID, which appears in reports.
    id: &'static str,
    /// The lowest level that includes the check.
    level: Level,
    /// The name by which a policy excludes the check, if it can be excluded.
    control: Option<Control>,
    /// The upstream "forbidden reason", which appears in messages.
    reason: &'static str,
    run: for<'a> fn(&Pod<'a>) -> Vec<Violation<'a>>,
}

const CHECKS: [Check; 20] = [
    Check {
        id: "allowPrivilegeEscalation",
        level: Level::Restricted,
        control: Some(Control::PrivilegeEscalation),
        reason: "allowPrivilegeEscalation != false",
        run: privilege_escalation,
    },
    Check {
        id: "appArmorProfile",
        level: Level::Baseline,
        control: Some(Control::AppArmor),
        reason: "forbidden AppArmor profile",
        run: app_armor,
    },
    Check {
        id: "capabilities_baseline",
        level: Level::Baseline,
        control: Some(Control::Capabilities),
        reason: "non-default capabilities",
        run: baseline_capabilities,
    },
    Check {
        id: "capabilities_restricted",
        level: Level::Restricted,
        control: Some(Control::Capabilities),
        reason: "unrestricted capabilities",
        run: restricted_capabilities,
    },
    Check {
        id: "cgroupOptions",
        level: Level::Restricted,
        control: None,
        reason: "cgroupOptions",
        run: writable_cgroups,
    },
    Check {
        id: "hostNamespaces",
        level: Level::Baseline,
        control: Some(Control::HostNamespaces),
        reason: "host namespaces",
        run: host_namespaces,
    },
    Check {
        id: "hostPathVolumes",
        level: Level::Baseline,
        control: Some(Control::HostPathVolumes),
        reason: "hostPath volumes",
        run: host_paths,
    },
    Check {
        id: "hostPorts",
        level: Level::Baseline,
        control: Some(Control::HostPorts),
        reason: "hostPort",
        run: host_ports,
    },
    Check {
        id: "hostProbesAndHostLifecycle",
        level: Level::Baseline,
        control: None,
        reason: "probe or lifecycle host",
        run: probe_hosts,
    },
    Check {
        id: "privileged",
        level: Level::Baseline,
        control: Some(Control::PrivilegedContainers),
        reason: "privileged",
        run: privileged,
    },
    Check {
        id: "procMount",
        level: Level::Baseline,
        control: Some(Control::ProcMountType),
        reason: "procMount",
        run: baseline_proc_mount,
    },
    Check {
        id: "procMount_restricted",
        level: Level::Restricted,
        control: Some(Control::ProcMountType),
        reason: "procMount",
        run: restricted_proc_mount,
    },
    Check {
        id: "restrictedVolumes",
        level: Level::Restricted,
        control: Some(Control::VolumeTypes),
        reason: "restricted volume types",
        run: volume_types,
    },
    Check {
        id: "runAsNonRoot",
        level: Level::Restricted,
        control: Some(Control::RunningAsNonRoot),
        reason: "runAsNonRoot != true",
        run: run_as_non_root,
    },
    Check {
        id: "runAsUser",
        level: Level::Restricted,
        control: Some(Control::RunningAsNonRootUser),
        reason: "runAsUser=0",
        run: run_as_user,
    },
    Check {
        id: "seLinuxOptions",
        level: Level::Baseline,
        control: Some(Control::SeLinux),
        reason: "seLinuxOptions",
        run: se_linux,
    },
    Check {
        id: "seccompProfile_baseline",
        level: Level::Baseline,
        control: Some(Control::Seccomp),
        reason: "seccompProfile",
        run: baseline_seccomp,
    },
    Check {
        id: "seccompProfile_restricted",
        level: Level::Restricted,
        control: Some(Control::Seccomp),
        reason: "seccompProfile",
        run: restricted_seccomp,
    },
    Check {
        id: "sysctls",
        level: Level::Baseline,
        control: Some(Control::Sysctls),
        reason: "forbidden sysctls",
        run: sysctls,
    },
    Check {
        id: "windowsHostProcess",
        level: Level::Baseline,
        control: Some(Control::HostProcess),
        reason: "hostProcess",
        run: host_process,
    },
];

/// Runs every check of `level`, and returns the ones that fail.
pub fn run_all<'a>(pod: &Pod<'a>, level: Level) -> Vec<FailedCheck<'a>> {
    let mut failed = Vec::new();
    for check in CHECKS.iter().filter(|check| check.level <= level) {
        let violations = (check.run)(pod);
        let Some(first) = violations.first() else {
            continue;
        };
        let has_several_profiles = check.control == Some(Control::AppArmor)
            && violations.iter().any(|other| other.actual != first.actual);
        let reason = if has_several_profiles {
            "forbidden AppArmor profiles"
        } else {
            check.reason
        };
        failed.push(FailedCheck {
            id: check.id,
            control: check.control,
            reason,
            images: violations
                .iter()
                .filter_map(|violation| violation.image)
                .collect(),
            violations,
        });
    }
    failed
}

fn is_confined(profile: &Value) -> bool {
    profile == "RuntimeDefault" || profile == "Localhost"
}

fn privilege_escalation<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    let keys = [CONTEXT, "allowPrivilegeEscalation"];
    let mut violations = Vec::new();
    for container in pod.linux_containers() {
        let actual = match container.value.at(&keys) {
            Value::Bool(false) => continue,
            Value::Null if container.value.at(&[CONTEXT]).is_null() => Actual::Missing,
            Value::Null => Actual::Nil,
            value => Actual::Value(value.clone()),
        };
        violations.push(container.violation(&keys, "false", actual));
    }
    violations
}

fn app_armor<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    const ANNOTATION_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
    let is_forbidden = |profile: &Value| {
        !(profile == ""
            || profile == "runtime/default"
            || profile.text(&[]).starts_with("localhost/"))
    };

    let mut violations =
        pod.disallowed_values(&[CONTEXT, "appArmorProfile", "type"], CONFINED, is_confined);
    for (key, _) in pod.root.value.entries(&["metadata", "annotations"]) {
        if key.starts_with(ANNOTATION_PREFIX) {
            let keys = ["metadata", "annotations", key];
            violations.extend(pod.root.forbid(
                &keys,
                "runtime/default or localhost/*",
                is_forbidden,
            ));
        }
    }
    violations
}

fn baseline_capabilities<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    pod.containers
        .iter()
        .filter_map(|container| {
            added_capabilities(
                container,
                &DEFAULT_CAPABILITIES,
                "default capabilities only",
            )
        })
        .collect()
}

fn restricted_capabilities<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    let keys = [CONTEXT, "capabilities", "drop"];
    let mut violations = Vec::new();
    for container in pod.linux_containers() {
        let dropped = container.value.list(&keys);
        if dropped.is_empty() {
            violations.push(container.violation(&keys, "ALL", Actual::Missing));
        } else if !dropped.iter().any(|name| name == "ALL") {
            let names: BTreeSet<_> = dropped.iter().map(|name| name.text(&[])).collect();
            let actual = Actual::Value(names.into_iter().collect());
            violations.push(container.violation(&keys, "ALL", actual));
        }
    }
    for container in pod.linux_containers() {
        violations.extend(added_capabilities(
            container,
            &["NET_BIND_SERVICE"],
            "NET_BIND_SERVICE only",
        ));
    }
    violations
}

/// Returns one violation that lists the capabilities that a container adds beyond `allowed`.
fn added_capabilities<'a>(
    container: &Section<'a>,
    allowed: &[&str],
    expected: &'static str,
) -> Option<Violation<'a>> {
    let keys = [CONTEXT, "capabilities", "add"];
    let added = container
        .value
        .list(&keys)
        .iter()
        .map(|name| name.text(&[]));
    let forbidden: BTreeSet<_> = added.filter(|name| !allowed.contains(name)).collect();
    if forbidden.is_empty() {
        return None;
    }
    let actual = Actual::Value(forbidden.into_iter().collect());
    Some(container.violation(&keys, expected, actual))
}

fn host_namespaces<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    let in_spec = ["hostNetwork", "hostPID", "hostIPC"]
        .iter()
        .filter_map(|key| pod.spec.forbid_true(&[key]));
    let in_containers = pod
        .containers
        .iter()
        .filter_map(|container| container.forbid_true(&["hostCgroupNamespace"]));
    in_spec.chain(in_containers).collect()
}

fn writable_cgroups<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    let keys = [CONTEXT, "cgroupOptions", "mountMode"];
    pod.containers
        .iter()
        .filter_map(|container| {
            container.forbid(&keys, "ReadOnly or nothing", |mode| mode != "ReadOnly")
        })
        .collect()
}

fn host_paths<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    let mut violations = Vec::new();
    for volume in pod.spec.items(&["volumes"]) {
        if volume.value.at(&["hostPath"]).is_object() {
            let path = volume.value.text(&["hostPath", "path"]);
            violations.push(volume.violation(&["hostPath"], "nothing", Actual::Value(path.into())));
        }
    }
    violations
}

fn host_ports<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    pod.containers
        .iter()
        .flat_map(|container| container.items(&["ports"]))
        .filter_map(|port| port.forbid(&["hostPort"], "0 or nothing", |number| number != 0))
        .collect()
}

fn probe_hosts<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    const HOST_FIELDS: [&[&str]; 10] = [
        &["livenessProbe", "httpGet", "host"],
        &["livenessProbe", "tcpSocket", "host"],
        &["readinessProbe", "httpGet", "host"],
        &["readinessProbe", "tcpSocket", "host"],
        &["startupProbe", "httpGet", "host"],
        &["startupProbe", "tcpSocket", "host"],
        &["lifecycle", "postStart", "httpGet", "host"],
        &["lifecycle", "postStart", "tcpSocket", "host"],
        &["lifecycle", "preStop", "httpGet", "host"],
        &["lifecycle", "preStop", "tcpSocket", "host"],
    ];
    let mut violations = Vec::new();
    for container in &pod.containers {
        for keys in HOST_FIELDS {
            violations.extend(container.forbid(keys, "nothing", |host| host != ""));
        }
    }
    violations
}

fn privileged<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    pod.containers
        .iter()
        .filter_map(|container| container.forbid_true(&[CONTEXT, "privileged"]))
        .collect()
}

fn baseline_proc_mount<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    if pod.has_user_namespace() {
        return Vec::new();
    }
    non_default_proc_mounts(pod)
}

/// Covers the Pods that the baseline check exempts, so that no violation is reported twice.
fn restricted_proc_mount<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    if !pod.has_user_namespace() {
        return Vec::new();
    }
    non_default_proc_mounts(pod)
}

fn non_default_proc_mounts<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    let keys = [CONTEXT, "procMount"];
    pod.containers
        .iter()
        .filter_map(|container| container.forbid(&keys, "Default", |mount| mount != "Default"))
        .collect()
}

fn volume_types<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    let mut violations = Vec::new();
    for volume in pod.spec.items(&["volumes"]) {
        // The type of a volume is the name of its one field that is a map.
        let source = volume
            .value
            .entries(&[])
            .find(|(_, value)| value.is_object());
        let volume_type = source.map_or("unknown", |(key, _)| key);
        if !SAFE_VOLUMES.contains(&volume_type) {
            violations.push(volume.violation(
                &[volume_type],
                "a restricted volume type",
                Actual::ForbiddenField,
            ));
        }
    }
    violations
}

fn run_as_non_root<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    if pod.has_user_namespace() {
        return Vec::new();
    }
    let keys = [CONTEXT, "runAsNonRoot"];
    let is_true = |value: &Value| value == true;
    let mut violations = pod.disallowed_values(&keys, "true", is_true);
    violations.extend(pod.missing_values(&keys, "true", is_true));
    violations
}

fn run_as_user<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    if pod.has_user_namespace() {
        return Vec::new();
    }
    pod.disallowed_values(&[CONTEXT, "runAsUser"], "any user but 0", |user| user != 0)
}

fn se_linux<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    let is_forbidden_type = |name: &Value| match name.text(&[]) {
        "" | "container_t" | "container_init_t" | "container_kvm_t" => false,
        "container_engine_t" => pod.minor_version < 31,
        _ => true,
    };

    let mut violations = Vec::new();
    for section in pod.spec_and_containers() {
        let keys = [CONTEXT, "seLinuxOptions", "type"];
        violations.extend(section.forbid(&keys, "a container type", is_forbidden_type));
        for field in ["user", "role"] {
            let keys = [CONTEXT, "seLinuxOptions", field];
            violations.extend(section.forbid(&keys, "nothing", |value| value != ""));
        }
    }
    violations
}

fn baseline_seccomp<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    pod.disallowed_values(&SECCOMP_TYPE, CONFINED, is_confined)
}

/// Missing profiles are reported only if no profile is set to a forbidden value.
fn restricted_seccomp<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    if pod.is_windows() {
        return Vec::new();
    }
    let disallowed = pod.disallowed_values(&SECCOMP_TYPE, CONFINED, is_confined);
    if !disallowed.is_empty() {
        return disallowed;
    }
    pod.missing_values(&SECCOMP_TYPE, CONFINED, is_confined)
}

fn sysctls<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    let is_safe = |name: &Value| {
        SAFE_SYSCTLS
            .iter()
            .any(|(safe, since)| name == safe && pod.minor_version >= *since)
    };
    pod.spec
        .items(&[CONTEXT, "sysctls"])
        .iter()
        .filter_map(|sysctl| sysctl.forbid(&["name"], "a safe sysctl", |name| !is_safe(name)))
        .collect()
}

fn host_process<'a>(pod: &Pod<'a>) -> Vec<Violation<'a>> {
    pod.spec_and_containers()
        .filter_map(|section| section.forbid_true(&[CONTEXT, "windowsOptions", "hostProcess"]))
        .collect()
}
