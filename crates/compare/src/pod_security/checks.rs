//! The checks of Pod Security Admission, in the order and the words of its messages.

use std::collections::BTreeSet;

use lintel_object::kinds::CONTAINER_LISTS;
use lintel_object::{FieldPath, Fields};
use serde_json::Value;

use super::{Breach, Control, Fault, Found, Level};

const CONTEXT: &str = "securityContext";
const SECCOMP_TYPE: [&str; 3] = [CONTEXT, "seccompProfile", "type"];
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
/// Each with the minor version that first allowed it.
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

type Check = for<'a> fn(&Pod<'a>) -> Vec<Fault<'a>>;

#[rustfmt::skip]
const CHECKS: [(&str, Level, Option<Control>, &str, Check); 20] = [
    ("allowPrivilegeEscalation", Level::Restricted, Some(Control::PrivilegeEscalation), "allowPrivilegeEscalation != false", privilege_escalation),
    ("appArmorProfile", Level::Baseline, Some(Control::AppArmor), "forbidden AppArmor profile", app_armor),
    ("capabilities_baseline", Level::Baseline, Some(Control::Capabilities), "non-default capabilities", default_capabilities),
    ("capabilities_restricted", Level::Restricted, Some(Control::Capabilities), "unrestricted capabilities", no_capabilities),
    ("cgroupOptions", Level::Restricted, None, "cgroupOptions", writable_cgroups),
    ("hostNamespaces", Level::Baseline, Some(Control::HostNamespaces), "host namespaces", host_namespaces),
    ("hostPathVolumes", Level::Baseline, Some(Control::HostPathVolumes), "hostPath volumes", host_paths),
    ("hostPorts", Level::Baseline, Some(Control::HostPorts), "hostPort", host_ports),
    ("hostProbesAndHostLifecycle", Level::Baseline, None, "probe or lifecycle host", probe_hosts),
    ("privileged", Level::Baseline, Some(Control::PrivilegedContainers), "privileged", privileged),
    ("procMount", Level::Baseline, Some(Control::ProcMountType), "procMount", proc_mount),
    ("procMount_restricted", Level::Restricted, Some(Control::ProcMountType), "procMount", proc_mount_in_user_namespace),
    ("restrictedVolumes", Level::Restricted, Some(Control::VolumeTypes), "restricted volume types", volume_types),
    ("runAsNonRoot", Level::Restricted, Some(Control::RunningAsNonRoot), "runAsNonRoot != true", non_root),
    ("runAsUser", Level::Restricted, Some(Control::RunningAsNonRootUser), "runAsUser=0", non_root_user),
    ("seLinuxOptions", Level::Baseline, Some(Control::SeLinux), "seLinuxOptions", se_linux),
    ("seccompProfile_baseline", Level::Baseline, Some(Control::Seccomp), "seccompProfile", seccomp_not_unconfined),
    ("seccompProfile_restricted", Level::Restricted, Some(Control::Seccomp), "seccompProfile", seccomp_set),
    ("sysctls", Level::Baseline, Some(Control::Sysctls), "forbidden sysctls", sysctls),
    ("windowsHostProcess", Level::Baseline, Some(Control::HostProcess), "hostProcess", host_process),
];

pub fn run(object: &Value, level: Level, minor: u32) -> Vec<Breach<'_>> {
    let pod = Pod::new(object, minor);
    let breach = |(id, _, control, reason, check): (
        &'static str,
        Level,
        Option<Control>,
        &'static str,
        Check,
    )| {
        let faults = check(&pod);
        let is_plural = control == Some(Control::AppArmor)
            && faults
                .iter()
                .any(|fault| Some(&fault.found) != faults.first().map(|first| &first.found));
        let reason = if is_plural {
            "forbidden AppArmor profiles"
        } else {
            reason
        };
        let images = faults.iter().filter_map(|fault| fault.image).collect();
        (!faults.is_empty()).then_some(Breach {
            id,
            control,
            reason,
            images,
            faults,
        })
    };
    CHECKS
        .into_iter()
        .filter(|(_, least, ..)| *least <= level)
        .filter_map(breach)
        .collect()
}

struct Pod<'a> {
    whole: Part<'a>,
    spec: Part<'a>,
    containers: Vec<Part<'a>>,
    minor: u32,
}

/// A map of the Pod, with its place.
struct Part<'a> {
    value: &'a Value,
    path: FieldPath,
    image: Option<&'a str>,
}

impl<'a> Pod<'a> {
    fn new(object: &'a Value, minor: u32) -> Self {
        let spec = Part {
            value: object.at(&["spec"]),
            path: FieldPath::of(&["spec"]),
            image: None,
        };
        let containers = CONTAINER_LISTS.iter().flat_map(|list| spec.items(&[list]));
        let containers = containers
            .map(|part| Part {
                image: Some(part.value.text(&["image"])),
                ..part
            })
            .collect();
        Self {
            whole: Part {
                value: object,
                path: FieldPath::ROOT,
                image: None,
            },
            spec,
            containers,
            minor,
        }
    }

    /// Everything that has a security context.
    fn contexts(&self) -> impl Iterator<Item = &Part<'a>> {
        [&self.spec].into_iter().chain(&self.containers)
    }

    /// The containers that the Linux-only checks apply to.
    fn linux_containers(&self) -> &[Part<'a>] {
        if self.is_windows() {
            &[]
        } else {
            &self.containers
        }
    }

    fn is_windows(&self) -> bool {
        self.minor >= 25 && self.spec.value.text(&["os", "name"]) == "windows"
    }

    /// Root in a user namespace is not root on the node, and since 1.35 the standards allow for
    /// that.
    fn has_user_namespace(&self) -> bool {
        self.minor >= 35 && self.spec.value.at(&["hostUsers"]) == false
    }

    /// A setting that each container must have, itself or through the Pod.
    fn inherited(
        &self,
        keys: &[&str],
        wanted: &'static str,
        is_good: fn(&Value) -> bool,
    ) -> (Vec<Fault<'a>>, Vec<Fault<'a>>) {
        let wrong = self
            .contexts()
            .filter_map(|part| part.forbid(keys, wanted, |value| !is_good(value)))
            .collect();
        let unset = self
            .containers
            .iter()
            .filter(|part| part.value.at(keys).is_null() && !is_good(self.spec.value.at(keys)));
        (
            wrong,
            unset
                .map(|part| part.fault(keys, wanted, Found::Nothing))
                .collect(),
        )
    }
}

impl<'a> Part<'a> {
    fn items(&self, keys: &[&str]) -> Vec<Self> {
        let part = |(index, value)| Self {
            value,
            path: self.path.join(&FieldPath::of(keys)).item(index, value),
            ..*self
        };
        self.value.list(keys).iter().enumerate().map(part).collect()
    }

    fn fault(&self, keys: &[&str], wanted: &'static str, found: Found) -> Fault<'a> {
        Fault {
            path: self.path.join(&FieldPath::of(keys)),
            wanted,
            found,
            image: self.image,
        }
    }

    /// A fault if the field is set to a bad value.
    fn forbid(
        &self,
        keys: &[&str],
        wanted: &'static str,
        is_bad: impl Fn(&Value) -> bool,
    ) -> Option<Fault<'a>> {
        let value = self.value.at(keys);
        (!value.is_null() && is_bad(value))
            .then(|| self.fault(keys, wanted, Found::Value(value.clone())))
    }

    fn forbid_true(&self, keys: &[&str]) -> Option<Fault<'a>> {
        self.forbid(keys, "false or nothing", |value| value == true)
    }

    fn added_capabilities(&self, allowed: &[&str], wanted: &'static str) -> Option<Fault<'a>> {
        let keys = [CONTEXT, "capabilities", "add"];
        let added = self.value.list(&keys).iter().map(|name| name.text(&[]));
        let excess: BTreeSet<_> = added.filter(|name| !allowed.contains(name)).collect();
        (!excess.is_empty())
            .then(|| self.fault(&keys, wanted, Found::Value(excess.into_iter().collect())))
    }
}

fn is_confined(profile: &Value) -> bool {
    profile == "RuntimeDefault" || profile == "Localhost"
}

fn privilege_escalation<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let keys = [CONTEXT, "allowPrivilegeEscalation"];
    let fault = |part: &Part<'a>| match part.value.at(&keys) {
        Value::Null if part.value.at(&[CONTEXT]).is_null() => {
            Some(part.fault(&keys, "false", Found::Nothing))
        }
        Value::Null => Some(part.fault(&keys, "false", Found::Unset)),
        _ => part.forbid(&keys, "false", |value| value != false),
    };
    pod.linux_containers().iter().filter_map(fault).collect()
}

fn app_armor<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let fields = pod.contexts().filter_map(|part| {
        part.forbid(&[CONTEXT, "appArmorProfile", "type"], CONFINED, |v| {
            !is_confined(v)
        })
    });
    let is_bad = |profile: &Value| {
        !(profile == ""
            || profile == "runtime/default"
            || profile.text(&[]).starts_with("localhost/"))
    };
    let annotations = (pod.whole.value.entries(&["metadata", "annotations"]))
        .filter(|(key, _)| key.starts_with("container.apparmor.security.beta.kubernetes.io/"))
        .filter_map(|(key, _)| {
            pod.whole.forbid(
                &["metadata", "annotations", key],
                "runtime/default or localhost/*",
                is_bad,
            )
        });
    fields.chain(annotations).collect()
}

fn default_capabilities<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    pod.containers
        .iter()
        .filter_map(|part| {
            part.added_capabilities(&DEFAULT_CAPABILITIES, "default capabilities only")
        })
        .collect()
}

fn no_capabilities<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let keys = [CONTEXT, "capabilities", "drop"];
    let keeping = pod
        .linux_containers()
        .iter()
        .filter(|part| !part.value.list(&keys).iter().any(|name| name == "ALL"));
    let kept = keeping.map(|part| match part.value.list(&keys) {
        [] => part.fault(&keys, "ALL", Found::Nothing),
        dropped => {
            let names: BTreeSet<_> = dropped.iter().map(|name| name.text(&[])).collect();
            part.fault(&keys, "ALL", Found::Value(names.into_iter().collect()))
        }
    });
    let added = pod
        .linux_containers()
        .iter()
        .filter_map(|part| part.added_capabilities(&["NET_BIND_SERVICE"], "NET_BIND_SERVICE only"));
    kept.chain(added).collect()
}

fn host_namespaces<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let shared = ["hostNetwork", "hostPID", "hostIPC"]
        .iter()
        .filter_map(|key| pod.spec.forbid_true(&[key]));
    shared
        .chain(
            pod.containers
                .iter()
                .filter_map(|part| part.forbid_true(&["hostCgroupNamespace"])),
        )
        .collect()
}

fn writable_cgroups<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let keys = [CONTEXT, "cgroupOptions", "mountMode"];
    pod.containers
        .iter()
        .filter_map(|part| part.forbid(&keys, "ReadOnly or nothing", |mode| mode != "ReadOnly"))
        .collect()
}

fn host_paths<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let volumes = pod
        .spec
        .items(&["volumes"])
        .into_iter()
        .filter(|volume| volume.value.at(&["hostPath"]).is_object());
    volumes
        .map(|volume| {
            volume.fault(
                &["hostPath"],
                "nothing",
                Found::Value(volume.value.text(&["hostPath", "path"]).into()),
            )
        })
        .collect()
}

fn host_ports<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let ports = pod
        .containers
        .iter()
        .flat_map(|part| part.items(&["ports"]));
    ports
        .filter_map(|port| port.forbid(&["hostPort"], "0 or nothing", |number| number != 0))
        .collect()
}

fn probe_hosts<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let handlers: [&[&str]; 5] = [
        &["livenessProbe"],
        &["readinessProbe"],
        &["startupProbe"],
        &["lifecycle", "postStart"],
        &["lifecycle", "preStop"],
    ];
    let fields = handlers.map(|handler| {
        ["httpGet", "tcpSocket"].map(|action| [handler, &[action, "host"]].concat())
    });
    let places = pod
        .containers
        .iter()
        .flat_map(|part| fields.iter().flatten().map(move |keys| (part, keys)));
    places
        .filter_map(|(part, keys)| part.forbid(keys, "nothing", |host| host != ""))
        .collect()
}

fn privileged<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    pod.containers
        .iter()
        .filter_map(|part| part.forbid_true(&[CONTEXT, "privileged"]))
        .collect()
}

fn proc_mount<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    if pod.has_user_namespace() {
        Vec::new()
    } else {
        unmasked_proc(pod)
    }
}

/// What the baseline level lets through, and the restricted level does not.
fn proc_mount_in_user_namespace<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    if pod.has_user_namespace() {
        unmasked_proc(pod)
    } else {
        Vec::new()
    }
}

fn unmasked_proc<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    pod.containers
        .iter()
        .filter_map(|part| {
            part.forbid(&[CONTEXT, "procMount"], "Default", |kind| kind != "Default")
        })
        .collect()
}

fn volume_types<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let fault = |volume: Part<'a>| {
        let mut sources = volume
            .value
            .entries(&[])
            .filter(|(_, source)| source.is_object())
            .map(|(key, _)| key.as_str());
        let source = sources.next().unwrap_or("unknown");
        (!SAFE_VOLUMES.contains(&source))
            .then(|| volume.fault(&[source], "a restricted volume type", Found::Field))
    };
    pod.spec
        .items(&["volumes"])
        .into_iter()
        .filter_map(fault)
        .collect()
}

fn non_root<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    if pod.has_user_namespace() {
        return Vec::new();
    }
    let (wrong, unset) = pod.inherited(&[CONTEXT, "runAsNonRoot"], "true", |value| value == true);
    wrong.into_iter().chain(unset).collect()
}

fn non_root_user<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    if pod.has_user_namespace() {
        return Vec::new();
    }
    pod.contexts()
        .filter_map(|part| part.forbid(&[CONTEXT, "runAsUser"], "any user but 0", |user| user == 0))
        .collect()
}

fn se_linux<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let is_container_type = |name: &Value| match name.text(&[]) {
        "container_engine_t" => pod.minor >= 31,
        name => ["", "container_t", "container_init_t", "container_kvm_t"].contains(&name),
    };
    let faults = |part: &Part<'a>| {
        let [user, role] = ["user", "role"]
            .map(|key| part.forbid(&[CONTEXT, "seLinuxOptions", key], "nothing", |v| v != ""));
        [
            part.forbid(
                &[CONTEXT, "seLinuxOptions", "type"],
                "a container type",
                |name| !is_container_type(name),
            ),
            user,
            role,
        ]
    };
    pod.contexts().flat_map(faults).flatten().collect()
}

fn seccomp_not_unconfined<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    pod.inherited(&SECCOMP_TYPE, CONFINED, is_confined).0
}

fn seccomp_set<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    match pod.inherited(&SECCOMP_TYPE, CONFINED, is_confined) {
        _ if pod.is_windows() => Vec::new(),
        (wrong, unset) if wrong.is_empty() => unset,
        (wrong, _) => wrong,
    }
}

fn sysctls<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    let is_safe = |name: &Value| {
        SAFE_SYSCTLS
            .iter()
            .any(|(safe, since)| name == safe && pod.minor >= *since)
    };
    let settings = pod.spec.items(&[CONTEXT, "sysctls"]);
    settings
        .iter()
        .filter_map(|setting| setting.forbid(&["name"], "a safe sysctl", |name| !is_safe(name)))
        .collect()
}

fn host_process<'a>(pod: &Pod<'a>) -> Vec<Fault<'a>> {
    pod.contexts()
        .filter_map(|part| part.forbid_true(&[CONTEXT, "windowsOptions", "hostProcess"]))
        .collect()
}
