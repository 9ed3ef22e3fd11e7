//! Kubernetes kinds: how policies select them, and which ones are built in.

use std::fmt;
use std::sync::LazyLock;

use serde_json::Value;

use crate::{Fields, glob};

/// A group, version and kind. The core group is the empty string.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gvk<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
}

impl<'a> Gvk<'a> {
    pub fn new(api_version: &'a str, kind: &'a str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            group,
            version,
            kind,
        }
    }

    pub fn from_object(object: &'a Value) -> Self {
        Self::new(object.api_version(), object.kind())
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.into()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    pub fn is_built_in(&self) -> bool {
        built_in().any(|known| known.kind == self.kind && known.group == self.group)
    }
}

/// An entry in a policy's `kinds`, such as `apps/v1/Deployment` or `Pod/exec`. Each part may
/// contain wildcards.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindSelector {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub subresource: String,
}

impl KindSelector {
    /// Parses `[[group/]version/]kind[/subresource]`. A `.` may also separate the subresource. An
    /// omitted group or version becomes `*`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts: Vec<&str> = text.split('/').collect();
        let last = parts.pop()?;
        parts.extend(last.split('.'));
        let [group, version, kind, subresource] = match *parts.as_slice() {
            [kind] => ["*", "*", kind, ""],
            ["*", "*"] => ["*"; 4],
            ["*", subresource] if subresource == subresource.to_lowercase() => {
                ["*", "*", "*", subresource]
            }
            [version, kind] if is_version(version) => ["*", version, kind, ""],
            [kind, subresource] => ["*", "*", kind, subresource],
            [version, kind, subresource] if is_version(version) => {
                ["*", version, kind, subresource]
            }
            [group, version, kind] => [group, version, kind, ""],
            [group, version, kind, subresource] => [group, version, kind, subresource],
            _ => return None,
        }
        .map(str::to_owned);
        (!kind.is_empty()).then_some(Self {
            group,
            version,
            kind,
            subresource,
        })
    }

    /// Returns a selector that matches only `gvk`, and none of its subresources.
    pub fn from_gvk(gvk: Gvk) -> Self {
        Self {
            group: gvk.group.into(),
            version: gvk.version.into(),
            kind: gvk.kind.into(),
            subresource: String::new(),
        }
    }

    /// Whether the group, version and kind match `gvk`. The subresource is ignored.
    pub fn matches_kind(&self, gvk: Gvk) -> bool {
        glob::matches(&self.kind, gvk.kind)
            && glob::matches(&self.group, gvk.group)
            && glob::matches(&self.version, gvk.version)
    }

    /// If this selector names the kind of a subresource's request body, such as `PodExecOptions`,
    /// returns the selector to use instead, such as `Pod/exec`. Rules never match by the body's
    /// kind.
    pub fn subresource_selector(&self) -> Option<&'static str> {
        let (api_version, replacement) = match self.kind.as_str() {
            "Eviction" => ("policy/v1", "Pod/eviction"),
            "NodeProxyOptions" => ("v1", "Node/proxy"),
            "PodAttachOptions" => ("v1", "Pod/attach"),
            "PodExecOptions" => ("v1", "Pod/exec"),
            "PodPortForwardOptions" => ("v1", "Pod/portforward"),
            "PodProxyOptions" => ("v1", "Pod/proxy"),
            "Scale" => ("autoscaling/v1", "*/scale"),
            "ServiceProxyOptions" => ("v1", "Service/proxy"),
            "TokenRequest" => ("authentication.k8s.io/v1", "ServiceAccount/token"),
            _ => return None,
        };
        self.matches_kind(Gvk::new(api_version, &self.kind))
            .then_some(replacement)
    }

    /// Whether a request for `gvk` and `subresource` matches. A selector for Pods also matches
    /// `ephemeralcontainers`, so that `kubectl debug` cannot bypass a rule.
    pub fn matches(&self, gvk: Gvk, subresource: &str) -> bool {
        let is_ephemeral_container = || {
            subresource == "ephemeralcontainers"
                && self.subresource.is_empty()
                && gvk == Gvk::new("v1", "Pod")
        };
        self.matches_kind(gvk)
            && (glob::matches(&self.subresource, subresource) || is_ephemeral_container())
    }
}

impl fmt::Display for KindSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let qualifiers = [&self.group, &self.version]
            .into_iter()
            .filter(|part| !matches!(part.as_str(), "" | "*"));
        let parts = qualifiers
            .chain([&self.kind, &self.subresource])
            .filter(|part| !part.is_empty());
        f.write_str(&parts.cloned().collect::<Vec<_>>().join("/"))
    }
}

fn is_version(part: &str) -> bool {
    part == "*"
        || part.strip_prefix('v').is_some_and(|rest| {
            rest.starts_with(|c: char| c.is_ascii_digit()) && !rest.contains('.')
        })
}

/// Each API group of Kubernetes 1.34 with its kinds, separated by spaces. A `!` marks a
/// cluster-scoped kind.
const BUILT_IN: [(&str, &str); 24] = [
    (
        "",
        "Binding !ComponentStatus ConfigMap Endpoints Event LimitRange !Namespace !Node \
         !PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
    ),
    (
        "admissionregistration.k8s.io",
        "!MutatingAdmissionPolicy !MutatingAdmissionPolicyBinding !MutatingWebhookConfiguration \
         !ValidatingAdmissionPolicy !ValidatingAdmissionPolicyBinding \
         !ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "!CustomResourceDefinition"),
    ("apiregistration.k8s.io", "!APIService"),
    (
        "apps",
        "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    ),
    ("authentication.k8s.io", "!SelfSubjectReview !TokenReview"),
    (
        "authorization.k8s.io",
        "LocalSubjectAccessReview !SelfSubjectAccessReview !SelfSubjectRulesReview \
         !SubjectAccessReview",
    ),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("batch", "CronJob Job"),
    (
        "certificates.k8s.io",
        "!CertificateSigningRequest !ClusterTrustBundle PodCertificateRequest",
    ),
    ("coordination.k8s.io", "Lease LeaseCandidate"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("events.k8s.io", "Event"),
    (
        "flowcontrol.apiserver.k8s.io",
        "!FlowSchema !PriorityLevelConfiguration",
    ),
    ("internal.apiserver.k8s.io", "!StorageVersion"),
    ("lifecycle.k8s.io", "EvictionRequest"),
    (
        "networking.k8s.io",
        "!IPAddress Ingress !IngressClass NetworkPolicy !ServiceCIDR",
    ),
    ("node.k8s.io", "!RuntimeClass"),
    ("policy", "PodDisruptionBudget"),
    (
        "rbac.authorization.k8s.io",
        "!ClusterRole !ClusterRoleBinding Role RoleBinding",
    ),
    (
        "resource.k8s.io",
        "!DeviceClass !DeviceTaintRule ResourceClaim ResourceClaimTemplate \
         !ResourcePoolStatusRequest !ResourceSlice",
    ),
    (
        "scheduling.k8s.io",
        "CompositePodGroup PodGroup !PriorityClass Workload",
    ),
    (
        "storage.k8s.io",
        "!CSIDriver !CSINode CSIStorageCapacity !StorageClass !VolumeAttachment \
         !VolumeAttributesClass",
    ),
    ("storagemigration.k8s.io", "!StorageVersionMigration"),
];

/// A kind that is built into Kubernetes.
#[derive(Clone, Copy)]
pub struct BuiltIn {
    pub group: &'static str,
    pub kind: &'static str,
    pub namespaced: bool,
}

impl BuiltIn {
    pub fn plural(&self) -> String {
        plural_of(self.kind)
    }
}

/// Guesses the resource name of a kind. The guess is right for every built-in kind, and is the
/// usual choice for a custom kind.
pub fn plural_of(kind: &str) -> String {
    let singular = kind.to_lowercase();
    if let Some(stem) = singular.strip_suffix('y')
        && !stem.ends_with(['a', 'e', 'o', 'u'])
    {
        format!("{stem}ies")
    } else if singular == "endpoints" {
        singular
    } else if ["s", "x", "ch", "sh"]
        .iter()
        .any(|ending| singular.ends_with(ending))
    {
        singular + "es"
    } else {
        singular + "s"
    }
}

/// Finds a built-in kind by its group and resource name.
pub fn by_plural(group: &str, plural: &str) -> Option<BuiltIn> {
    built_in().find(|known| known.group == group && known.plural() == plural)
}

pub fn built_in() -> impl Iterator<Item = BuiltIn> {
    static ALL: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
        let all = BUILT_IN.iter().flat_map(|(group, kinds)| {
            kinds.split(' ').map(|kind| BuiltIn {
                group,
                kind: kind.trim_start_matches('!'),
                namespaced: !kind.starts_with('!'),
            })
        });
        all.collect()
    });
    ALL.iter().copied()
}

/// Whether `selector` names a cluster-scoped built-in kind. A wildcard kind does not count.
pub fn is_cluster_scoped(selector: &KindSelector) -> bool {
    built_in().any(|known| {
        !known.namespaced
            && known.kind == selector.kind
            && glob::matches(&selector.group, known.group)
    })
}

/// Suggests the built-in kind for a word that has the wrong case or is a plural, such as `Pod` for
/// `pod` or `pods`.
pub fn suggest_kind(word: &str) -> Option<&'static str> {
    if built_in().any(|known| known.kind == word) {
        return None;
    }
    let lower = word.to_lowercase();
    built_in()
        .find(|known| known.kind.to_lowercase() == lower || known.plural() == word)
        .map(|known| known.kind)
}

/// Returns the path of the Pod template in an object of this kind. The path is empty for a Pod.
pub fn pod_template_path(kind: &str) -> Option<&'static [&'static str]> {
    match kind {
        "Pod" => Some(&[]),
        "CronJob" => Some(&["spec", "jobTemplate", "spec", "template"]),
        _ if POD_CONTROLLERS.contains(&kind) => Some(&["spec", "template"]),
        _ => None,
    }
}

/// The built-in workload kinds that create Pods from a template.
pub const POD_CONTROLLERS: [&str; 7] = [
    "DaemonSet",
    "Deployment",
    "Job",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "CronJob",
];

/// The fields of a Pod spec that hold containers.
pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_every_form_of_selector() {
        let cases = [
            ("Pod", "* * Pod "),
            ("*", "* * * "),
            ("*/*", "* * * *"),
            ("*/status", "* * * status"),
            ("*/Pod", "* * Pod "),
            ("v1beta1/Ingress", "* v1beta1 Ingress "),
            ("Pod/exec", "* * Pod exec"),
            ("Pod.status", "* * Pod status"),
            ("v1/Pod/exec", "* v1 Pod exec"),
            ("velero.io/v1/Backup", "velero.io v1 Backup "),
            ("apps/v1/Deployment/scale", "apps v1 Deployment scale"),
        ];
        for (text, parts) in cases {
            let KindSelector {
                group,
                version,
                kind,
                subresource,
            } = KindSelector::parse(text).unwrap();
            assert_eq!(format!("{group} {version} {kind} {subresource}"), parts);
        }
        assert_eq!(KindSelector::parse("a/b/c/d/e"), None);
    }

    #[test]
    fn pod_selector_matches_ephemeral_containers_and_no_other_subresource() {
        let pods = KindSelector::parse("Pod").unwrap();
        let pod = Gvk::new("v1", "Pod");
        assert!(pods.matches(pod, "") && pods.matches(pod, "ephemeralcontainers"));
        assert!(!pods.matches(pod, "status"));
    }

    #[test]
    fn wrong_case_and_plurals_are_recognised() {
        assert_eq!(suggest_kind("Configmap"), Some("ConfigMap"));
        assert_eq!(suggest_kind("networkpolicies"), Some("NetworkPolicy"));
        assert_eq!(suggest_kind("Pod"), None);
        assert_eq!(suggest_kind("Widget"), None);
    }
}
