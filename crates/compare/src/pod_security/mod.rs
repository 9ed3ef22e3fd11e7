//! The Pod Security Standards, with Kyverno's exclusions.

mod checks;

use lintel_object::image::Image;
use lintel_object::{FieldPath, Step, glob, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Difference, Wanted};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Privileged,
    Baseline,
    Restricted,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Control {
    HostProcess,
    #[serde(rename = "Host Namespaces")]
    HostNamespaces,
    #[serde(rename = "Privileged Containers")]
    PrivilegedContainers,
    Capabilities,
    #[serde(rename = "HostPath Volumes")]
    HostPathVolumes,
    #[serde(rename = "Host Ports")]
    HostPorts,
    AppArmor,
    #[serde(rename = "SELinux")]
    SeLinux,
    #[serde(rename = "/proc Mount Type")]
    ProcMountType,
    Seccomp,
    Sysctls,
    #[serde(rename = "Volume Types")]
    VolumeTypes,
    #[serde(rename = "Privilege Escalation")]
    PrivilegeEscalation,
    #[serde(rename = "Running as Non-root")]
    RunningAsNonRoot,
    #[serde(rename = "Running as Non-root user")]
    RunningAsNonRootUser,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Exclusion {
    pub control_name: Control,
    /// With images it lifts what their containers do; without, what the Pod does as a whole.
    #[serde(default)]
    pub images: Vec<String>,
    #[serde(default)]
    pub restricted_field: String,
    #[serde(default)]
    pub values: Vec<String>,
}

/// One check that a Pod fails.
#[derive(Debug)]
pub struct Breach<'a> {
    id: &'static str,
    /// Of the containers at fault, lifted or not.
    images: Vec<&'a str>,
    control: Option<Control>,
    reason: &'static str,
    faults: Vec<Fault<'a>>,
}

#[derive(Debug)]
struct Fault<'a> {
    path: FieldPath,
    wanted: &'static str,
    found: Found,
    /// The image of the container at fault, if it is not the Pod.
    image: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
enum Found {
    Nothing,
    /// Nothing, in a security context that is there. Kyverno words it as the value `nil`.
    Unset,
    /// The field must not be there at all.
    Field,
    Value(Value),
}

/// The checks of `level`, in their form of Kubernetes 1.`minor`, that a Pod or Pod template fails.
pub fn breaches(pod: &Value, level: Level, minor: u32) -> Vec<Breach<'_>> {
    checks::run(pod, level, minor)
}

pub fn lift(breaches: &mut Vec<Breach>, exclusions: &[Exclusion]) {
    breaches.retain_mut(
        |Breach {
             control, faults, ..
         }| {
            for exclusion in exclusions
                .iter()
                .filter(|exclusion| Some(exclusion.control_name) == *control)
            {
                // Kyverno tries a Pod-level exclusion on a Pod with one blank container, and so
                // also excuses one container that has not set the field itself. Policies for
                // single-container Pods rely on that.
                let is_blank = |fault: &Fault| {
                    fault.found == Found::Nothing
                        && fault.path.pointer().starts_with("/spec/containers/")
                };
                let blank = faults.iter().position(|fault| {
                    exclusion.images.is_empty() && is_blank(fault) && exclusion.excuses(fault)
                });
                if let Some(at) = blank {
                    faults.remove(at);
                }
                faults.retain(|fault| !(exclusion.reaches(fault) && exclusion.excuses(fault)));
            }
            !faults.is_empty()
        },
    );
}

/// What Kyverno's reports say of some breaches. `label` is `level:version`.
pub fn properties(
    breaches: &[Breach],
    label: &str,
    default_registry: Option<&str>,
) -> Vec<(&'static str, String)> {
    let control = |Breach {
                       id,
                       images,
                       control,
                       ..
                   }: &Breach| {
        let whole = |image: &&str| {
            Image::parse(image, default_registry).map_or(image.to_string(), |it| it.reference())
        };
        let images = serde_json::json!(
            (!images.is_empty()).then(|| Vec::from_iter(images.iter().map(whole)))
        );
        let name = control.map_or("".into(), |control| serde_json::json!(control));
        format!(r#"{{"ID":"{id}","Name":{name},"Images":{images}}}"#)
    };
    let (standard, version) = label.split_once(':').unwrap_or((label, ""));
    vec![
        ("standard", standard.into()),
        ("version", version.into()),
        (
            "controls",
            Vec::from_iter(breaches.iter().map(|breach| breach.id)).join(","),
        ),
        (
            "controlsJSON",
            format!(
                "[{}]",
                Vec::from_iter(breaches.iter().map(control)).join(",")
            ),
        ),
    ]
}

impl Exclusion {
    fn reaches(&self, fault: &Fault) -> bool {
        fault.image.map_or(self.images.is_empty(), |image| {
            glob::any_matches(&self.images, image)
        })
    }

    fn excuses(&self, fault: &Fault) -> bool {
        let is_field =
            self.restricted_field.is_empty() || self.restricted_field == starred(&fault.field(&[]));
        let is_excused = |value: &Value| {
            self.values.is_empty() || glob::any_matches(&self.values, &json::printed(value))
        };
        is_field
            && match &fault.found {
                Found::Value(Value::Array(values)) => values.iter().all(is_excused),
                Found::Value(value) => is_excused(value),
                Found::Unset => is_excused(&"nil".into()),
                Found::Nothing | Found::Field => true,
            }
    }
}

/// Each run of digits as `*`.
fn starred(field: &str) -> String {
    let mut starred: Vec<char> = field
        .chars()
        .map(|c| if c.is_ascii_digit() { '*' } else { c })
        .collect();
    starred.dedup_by(|next, previous| *next == '*' && *previous == '*');
    starred.into_iter().collect()
}

impl Fault<'_> {
    /// The path as Kubernetes writes it, for a Pod template at `template`.
    fn field(&self, template: &[&str]) -> String {
        let mut field = template.join(".");
        for step in self.path.steps() {
            field += &match step {
                Step::Item { index, .. } => format!("[{index}]"),
                Step::Key(key) if key.contains('/') => format!("[{key}]"),
                Step::Key(key) if field.is_empty() => key.clone(),
                Step::Key(key) => format!(".{key}"),
            };
        }
        field
    }
}

impl Breach<'_> {
    /// Kyverno's words.
    pub fn message(&self, template: &[&str]) -> String {
        let describe = |fault: &Fault| match &fault.found {
            Found::Nothing => format!("{}: Required value", fault.field(template)),
            Found::Unset => format!(
                "{} is forbidden, forbidden values found: nil",
                fault.field(template)
            ),
            Found::Field => format!("{}: Forbidden", fault.field(template)),
            Found::Value(value) => {
                format!(
                    "{} is forbidden, forbidden values found: {}",
                    fault.field(template),
                    json::printed(value)
                )
            }
        };
        let faults: Vec<_> = self.faults.iter().map(describe).collect();
        format!(
            "(Forbidden reason: {}, field error list: [{}])",
            self.reason,
            faults.join(", ")
        )
    }

    pub fn differences(&self, pod: &Value, template: &[&str]) -> impl Iterator<Item = Difference> {
        self.faults.iter().map(move |fault| {
            let found = match &fault.found {
                Found::Nothing | Found::Unset => None,
                Found::Field => pod.pointer(&fault.path.pointer()),
                Found::Value(value) => Some(value),
            };
            Difference::new(
                FieldPath::of(template).join(&fault.path),
                Wanted::Described(fault.wanted.into()),
                found,
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml::parse;

    use super::*;

    const LATEST: u32 = u32::MAX;

    fn reasons(spec: &str, level: Level, minor: u32, exclusions: &str) -> Vec<&'static str> {
        let pod = parse(&format!("{{spec: {spec}}}")).unwrap();
        let mut found = breaches(&pod, level, minor);
        lift(
            &mut found,
            &Vec::deserialize(parse(exclusions).unwrap()).unwrap(),
        );
        found.iter().map(|breach| breach.reason).collect()
    }

    #[test]
    fn each_baseline_check() {
        let cases = [
            ("{hostIPC: true}", "host namespaces"),
            (
                "{initContainers: [{hostCgroupNamespace: true}]}",
                "host namespaces",
            ),
            ("{volumes: [{hostPath: {path: /}}]}", "hostPath volumes"),
            (
                "{securityContext: {sysctls: [{name: kernel.msgmax}]}}",
                "forbidden sysctls",
            ),
            (
                "{securityContext: {seLinuxOptions: {role: r}}}",
                "seLinuxOptions",
            ),
            (
                "{securityContext: {appArmorProfile: {type: Unconfined}}}",
                "forbidden AppArmor profile",
            ),
            (
                "{securityContext: {seccompProfile: {type: Unconfined}}}",
                "seccompProfile",
            ),
            (
                "{securityContext: {windowsOptions: {hostProcess: true}}}",
                "hostProcess",
            ),
            ("{initContainers: [{ports: [{hostPort: 1}]}]}", "hostPort"),
            (
                "{containers: [{livenessProbe: {tcpSocket: {host: h}}}]}",
                "probe or lifecycle host",
            ),
            (
                "{containers: [{securityContext: {procMount: Unmasked}}]}",
                "procMount",
            ),
            (
                "{containers: [{securityContext: {capabilities: {add: [CHOWN, BPF]}}}]}",
                "non-default capabilities",
            ),
            (
                "{ephemeralContainers: [{securityContext: {privileged: true}}]}",
                "privileged",
            ),
        ];
        for (spec, reason) in cases {
            assert_eq!(reasons(spec, Level::Baseline, LATEST, "[]"), [reason]);
            assert!(reasons(spec, Level::Privileged, LATEST, "[]").is_empty());
        }
    }

    #[test]
    fn versions_choose_the_form_of_a_check() {
        let sysctl = "{securityContext: {sysctls: [{name: net.ipv4.tcp_fin_timeout}]}}";
        assert_eq!(
            reasons(sysctl, Level::Baseline, 28, "[]"),
            ["forbidden sysctls"]
        );
        assert!(reasons(sysctl, Level::Baseline, 29, "[]").is_empty());
        let windows = "{os: {name: windows}, containers: [{}]}";
        assert_eq!(
            reasons(windows, Level::Restricted, 25, "[]"),
            ["runAsNonRoot != true"]
        );
        assert_eq!(reasons(windows, Level::Restricted, 24, "[]").len(), 4);
    }

    #[test]
    fn a_pod_level_exclusion_excuses_one_container_that_sets_nothing() {
        let lifts = |containers: &str| {
            let found = reasons(
                &format!("{{containers: {containers}}}"),
                Level::Restricted,
                LATEST,
                "[{controlName: Seccomp}]",
            );
            !found.contains(&"seccompProfile")
        };
        assert!(lifts("[{}]"));
        assert!(
            !lifts("[{}, {}]")
                && !lifts("[{securityContext: {seccompProfile: {type: Unconfined}}}]")
        );
    }

    #[test]
    fn an_exclusion_lifts_only_what_it_names() {
        let spec = "{containers: [{image: 'net:1', securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}}]}";
        let field = "restrictedField: 'spec.containers[*].securityContext.capabilities.add'";
        for (exclusion, lifted) in [
            ("images: ['net:*']".to_owned(), true),
            ("images: [other]".to_owned(), false),
            (format!("images: ['*'], {field}, values: ['NET_*']"), true),
            (format!("images: ['*'], {field}, values: [NET_RAW]"), false),
        ] {
            let exclusions = format!("[{{controlName: Capabilities, {exclusion}}}]");
            assert_eq!(
                reasons(spec, Level::Baseline, LATEST, &exclusions).is_empty(),
                lifted,
                "{exclusion}"
            );
        }
    }

    #[test]
    fn a_user_namespace_allows_root_since_1_35() {
        let pod = "{hostUsers: false, containers: [{securityContext: {runAsUser: 0, procMount: Unmasked}}]}";
        let relaxed = ["procMount", "runAsNonRoot != true", "runAsUser=0"];
        let among_relaxed = |pod: &str, level, minor| {
            reasons(pod, level, minor, "[]")
                .into_iter()
                .filter(|it| relaxed.contains(it))
                .collect::<Vec<_>>()
        };
        assert_eq!(among_relaxed(pod, Level::Restricted, 34), relaxed);
        assert_eq!(
            among_relaxed(&pod.replace("false", "true"), Level::Restricted, LATEST),
            relaxed
        );
        assert_eq!(among_relaxed(pod, Level::Restricted, 35), ["procMount"]);
        assert!(among_relaxed(pod, Level::Baseline, 35).is_empty());
    }

    #[test]
    fn the_sysctls_of_1_37_and_writable_cgroups() {
        let sysctl = "{securityContext: {sysctls: [{name: net.ipv4.tcp_slow_start_after_idle}]}}";
        assert_eq!(
            reasons(sysctl, Level::Baseline, 36, "[]"),
            ["forbidden sysctls"]
        );
        assert!(reasons(sysctl, Level::Baseline, 37, "[]").is_empty());
        for (mode, level, fails) in [
            ("ReadWrite", Level::Restricted, true),
            ("ReadOnly", Level::Restricted, false),
            ("ReadWrite", Level::Baseline, false),
        ] {
            let pod = format!(
                "{{containers: [{{securityContext: {{cgroupOptions: {{mountMode: {mode}}}}}}}]}}"
            );
            assert_eq!(
                reasons(&pod, level, LATEST, "[]").contains(&"cgroupOptions"),
                fails,
                "{mode}"
            );
        }
    }
}
