//! The Pod Security Standards, with Kyverno's exclusions.
//!
//! `checks.rs` runs the checks of a level over the view of a Pod in `pod.rs`. This file removes the
//! violations that a policy excludes, and formats the rest for messages and reports.

mod checks;
mod pod;
#[cfg(test)]
mod tests;

use lintel_object::image::Image;
use lintel_object::{FieldPath, Step, glob, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::pod::Pod;
use crate::{Difference, Expected};

/// A Pod Security level. The variants are ordered from least to most strict.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Privileged,
    Baseline,
    Restricted,
}

/// A control of the Pod Security Standards, as named in an exclusion's `controlName`.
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

/// Where the fields are that a control restricts.
#[derive(Clone, Copy, PartialEq)]
pub enum ControlScope {
    Pod,
    Containers,
    Both,
}

impl Control {
    pub fn scope(self) -> ControlScope {
        match self {
            Self::HostNamespaces | Self::HostPathVolumes | Self::Sysctls | Self::VolumeTypes => {
                ControlScope::Pod
            }
            Self::Capabilities
            | Self::PrivilegedContainers
            | Self::HostPorts
            | Self::ProcMountType
            | Self::PrivilegeEscalation => ControlScope::Containers,
            _ => ControlScope::Both,
        }
    }
}

/// An entry of `podSecurity.exclude`, which allows some violations of one control.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Exclusion {
    pub control_name: Control,
    /// If set, the exclusion applies to containers with these images. If empty, it applies to the
    /// Pod-level fields.
    #[serde(default)]
    pub images: Vec<String>,
    #[serde(default)]
    pub restricted_field: String,
    #[serde(default)]
    pub values: Vec<String>,
}

/// A check that a Pod fails, with the fields that violate it.
#[derive(Debug)]
pub struct FailedCheck<'a> {
    id: &'static str,
    /// The images of the violating containers, before any exclusion is applied.
    images: Vec<&'a str>,
    control: Option<Control>,
    reason: &'static str,
    violations: Vec<Violation<'a>>,
}

/// One field that violates a check.
#[derive(Debug)]
struct Violation<'a> {
    path: FieldPath,
    /// The allowed values, in words.
    expected: &'static str,
    actual: Actual,
    /// The image of the container, or `None` for a Pod-level field.
    image: Option<&'a str>,
}

/// The state of a violating field.
#[derive(Debug, PartialEq)]
enum Actual {
    /// A required field is missing.
    Missing,
    /// A required field is missing from a `securityContext` that exists. Kyverno reports this as
    /// the value `nil`.
    Nil,
    /// The field must not exist, whatever its value.
    ForbiddenField,
    Value(Value),
}

/// Returns the checks of `level` that a Pod or Pod template fails, using the standards of
/// Kubernetes 1.`minor_version`.
pub fn failed_checks(pod: &Value, level: Level, minor_version: u32) -> Vec<FailedCheck<'_>> {
    checks::run_all(&Pod::new(pod, minor_version), level)
}

/// Removes the violations that `exclusions` allow, and then the checks that have none left.
pub fn apply_exclusions(failed: &mut Vec<FailedCheck>, exclusions: &[Exclusion]) {
    for check in failed.iter_mut() {
        for exclusion in exclusions {
            if check.control == Some(exclusion.control_name) {
                exclusion.apply(&mut check.violations);
            }
        }
    }
    failed.retain(|check| !check.violations.is_empty());
}

/// Returns the `properties` that Kyverno adds to a report result for these checks. `label` is
/// `level:version`.
pub fn report_properties(
    failed: &[FailedCheck],
    label: &str,
    default_registry: Option<&str>,
) -> Vec<(&'static str, String)> {
    let (standard, version) = label.split_once(':').unwrap_or((label, ""));
    let ids: Vec<_> = failed.iter().map(|check| check.id).collect();
    let controls: Vec<_> = failed
        .iter()
        .map(|check| check.to_report_json(default_registry))
        .collect();
    vec![
        ("standard", standard.into()),
        ("version", version.into()),
        ("controls", ids.join(",")),
        ("controlsJSON", format!("[{}]", controls.join(","))),
    ]
}

impl Exclusion {
    /// Removes the violations that this exclusion allows.
    fn apply(&self, violations: &mut Vec<Violation>) {
        // Kyverno evaluates a Pod-level exclusion on a Pod with one empty container. As a result,
        // it also allows one container that does not set the field itself. Policies for
        // single-container Pods rely on that.
        if self.images.is_empty()
            && let Some(index) = violations
                .iter()
                .position(|violation| violation.is_missing_in_container() && self.allows(violation))
        {
            violations.remove(index);
        }
        violations.retain(|violation| !(self.matches_image(violation) && self.allows(violation)));
    }

    fn matches_image(&self, violation: &Violation) -> bool {
        match violation.image {
            Some(image) => glob::any_matches(&self.images, image),
            None => self.images.is_empty(),
        }
    }

    /// Whether `restrictedField` and `values` match the violation. Each matches everything if it is
    /// empty.
    fn allows(&self, violation: &Violation) -> bool {
        if !self.restricted_field.is_empty()
            && self.restricted_field != digits_to_stars(&violation.field(&[]))
        {
            return false;
        }
        let is_allowed = |value: &Value| {
            self.values.is_empty() || glob::any_matches(&self.values, &json::format_like_go(value))
        };
        match &violation.actual {
            Actual::Value(Value::Array(values)) => values.iter().all(is_allowed),
            Actual::Value(value) => is_allowed(value),
            Actual::Nil => is_allowed(&"nil".into()),
            Actual::Missing | Actual::ForbiddenField => true,
        }
    }
}

/// Replaces each run of digits with one `*`, so that `containers[10]` becomes `containers[*]`.
fn digits_to_stars(field: &str) -> String {
    let mut chars: Vec<char> = field
        .chars()
        .map(|c| if c.is_ascii_digit() { '*' } else { c })
        .collect();
    chars.dedup_by(|next, previous| *next == '*' && *previous == '*');
    chars.into_iter().collect()
}

impl Violation<'_> {
    fn is_missing_in_container(&self) -> bool {
        self.actual == Actual::Missing && self.path.pointer().starts_with("/spec/containers/")
    }

    /// Formats the path as Kubernetes does, prefixed with the path of the Pod template.
    fn field(&self, template_path: &[&str]) -> String {
        let mut field = template_path.join(".");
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

    fn message(&self, template_path: &[&str]) -> String {
        let field = self.field(template_path);
        match &self.actual {
            Actual::Missing => format!("{field}: Required value"),
            Actual::Nil => format!("{field} is forbidden, forbidden values found: nil"),
            Actual::ForbiddenField => format!("{field}: Forbidden"),
            Actual::Value(value) => {
                let value = json::format_like_go(value);
                format!("{field} is forbidden, forbidden values found: {value}")
            }
        }
    }
}

impl FailedCheck<'_> {
    /// Formats the check as Kyverno does. `template_path` is the path of the Pod template in the
    /// object, and is empty for a Pod.
    pub fn message(&self, template_path: &[&str]) -> String {
        let errors: Vec<_> = self
            .violations
            .iter()
            .map(|violation| violation.message(template_path))
            .collect();
        format!(
            "(Forbidden reason: {}, field error list: [{}])",
            self.reason,
            errors.join(", ")
        )
    }

    /// Returns a difference for each violation. `pod` is the Pod or Pod template that was checked,
    /// and `template_path` is its path in the object.
    pub fn differences(
        &self,
        pod: &Value,
        template_path: &[&str],
    ) -> impl Iterator<Item = Difference> {
        self.violations.iter().map(move |violation| {
            let actual = match &violation.actual {
                Actual::Missing | Actual::Nil => None,
                Actual::ForbiddenField => pod.pointer(&violation.path.pointer()),
                Actual::Value(value) => Some(value),
            };
            let path = FieldPath::from_keys(template_path).join(&violation.path);
            Difference::new(path, Expected::Described(violation.expected.into()), actual)
        })
    }

    /// Formats one entry of `controlsJSON`. It is written by hand to keep Kyverno's order of keys.
    fn to_report_json(&self, default_registry: Option<&str>) -> String {
        let full_reference = |image: &&str| match Image::parse(image, default_registry) {
            Some(parsed) => parsed.reference(),
            None => image.to_string(),
        };
        let images = if self.images.is_empty() {
            Value::Null
        } else {
            self.images.iter().map(full_reference).collect()
        };
        let name = self
            .control
            .map_or("".into(), |control| serde_json::json!(control));
        let id = self.id;
        format!(r#"{{"ID":"{id}","Name":{name},"Images":{images}}}"#)
    }
}
