//! Kinds: how policies name them, and the ones that every cluster serves.

use std::fmt;

use serde_json::Value;

use crate::{Fields, glob};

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

    pub fn of(object: &'a Value) -> Self {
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
        built_in().any(|known| known.group == self.group && known.kind == self.kind)
    }
}

/// An entry of a policy's `kinds`, such as `apps/v1/Deployment` or `Pod/exec`. Each part is a
/// wildcard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindSelector {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub subresource: String,
}

impl KindSelector {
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

    pub fn exactly(gvk: Gvk) -> Self {
        Self {
            group: gvk.group.into(),
            version: gvk.version.into(),
            kind: gvk.kind.into(),
            subresource: String::new(),
        }
    }

    pub fn names_kind(&self, gvk: Gvk) -> bool {
        let fits = |part: &str, found| part == "*" || glob::matches(part, found);
        fits(&self.kind, gvk.kind)
            && fits(&self.group, gvk.group)
            && fits(&self.version, gvk.version)
    }

    /// How to write this selector, if it names the object that is sent to a subresource. No rule
    /// matches by that kind.
    pub fn as_subresource(&self) -> Option<&'static str> {
        let (api_version, written) = match self.kind.as_str() {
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
        self.names_kind(Gvk::new(api_version, &self.kind))
            .then_some(written)
    }

    /// A rule for Pods also sees ephemeral containers, or `kubectl debug` would get around it.
    pub fn matches(&self, gvk: Gvk, subresource: &str) -> bool {
        let debugging = || {
            subresource == "ephemeralcontainers"
                && self.subresource.is_empty()
                && gvk == Gvk::new("v1", "Pod")
        };
        self.names_kind(gvk) && (glob::matches(&self.subresource, subresource) || debugging())
    }
}

impl fmt::Display for KindSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let narrowing = [&self.group, &self.version]
            .into_iter()
            .filter(|part| !matches!(part.as_str(), "" | "*"));
        let parts = narrowing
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

/// The kinds of Kubernetes 1.34 by group. A `!` marks the cluster-scoped ones.
const BUILT_IN: [(&str, &str); 24] = [
    (
        "",
        "Binding !ComponentStatus ConfigMap Endpoints Event LimitRange !Namespace !Node !PersistentVolume \
         PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
    ),
    (
        "admissionregistration.k8s.io",
        "!MutatingAdmissionPolicy !MutatingAdmissionPolicyBinding !MutatingWebhookConfiguration \
         !ValidatingAdmissionPolicy !ValidatingAdmissionPolicyBinding !ValidatingWebhookConfiguration",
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
        "LocalSubjectAccessReview !SelfSubjectAccessReview !SelfSubjectRulesReview !SubjectAccessReview",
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
        "!DeviceClass !DeviceTaintRule ResourceClaim ResourceClaimTemplate !ResourcePoolStatusRequest !ResourceSlice",
    ),
    (
        "scheduling.k8s.io",
        "CompositePodGroup PodGroup !PriorityClass Workload",
    ),
    (
        "storage.k8s.io",
        "!CSIDriver !CSINode CSIStorageCapacity !StorageClass !VolumeAttachment !VolumeAttributesClass",
    ),
    ("storagemigration.k8s.io", "!StorageVersionMigration"),
];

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

/// Right for every built-in kind, and the usual choice for a custom one.
pub fn plural_of(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular
        .strip_suffix('y')
        .filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u']))
    {
        Some(stem) => format!("{stem}ies"),
        None if singular == "endpoints" => singular,
        None if ["s", "x", "ch", "sh"]
            .iter()
            .any(|end| singular.ends_with(end)) =>
        {
            singular + "es"
        }
        None => singular + "s",
    }
}

pub fn by_plural(group: &str, plural: &str) -> Option<BuiltIn> {
    built_in().find(|known| known.group == group && known.plural() == plural)
}

pub fn built_in() -> impl Iterator<Item = BuiltIn> {
    BUILT_IN.iter().flat_map(|(group, kinds)| {
        kinds.split(' ').map(|kind| BuiltIn {
            group,
            kind: kind.trim_start_matches('!'),
            namespaced: !kind.starts_with('!'),
        })
    })
}

/// Whether `selector` can only mean built-in kinds that live outside namespaces.
pub fn is_cluster_scoped(selector: &KindSelector) -> bool {
    built_in().any(|known| {
        !known.namespaced
            && known.kind == selector.kind
            && glob::matches(&selector.group, known.group)
    })
}

/// The built-in kind that a word which can be no kind stands for, such as `Pod` for `pod` or
/// `pods`.
pub fn meant_kind(word: &str) -> Option<&'static str> {
    if built_in().any(|known| known.kind == word) {
        return None;
    }
    let lower = word.to_lowercase();
    built_in()
        .find(|known| known.kind.to_lowercase() == lower || known.plural() == word)
        .map(|known| known.kind)
}

/// The kinds that hold a Pod template, with the keys that lead to it.
pub fn pod_template(kind: &str) -> Option<&'static [&'static str]> {
    match kind {
        "Pod" => Some(&[]),
        "CronJob" => Some(&["spec", "jobTemplate", "spec", "template"]),
        _ if POD_CONTROLLERS.contains(&kind) => Some(&["spec", "template"]),
        _ => None,
    }
}

pub const POD_CONTROLLERS: [&str; 7] = [
    "DaemonSet",
    "Deployment",
    "Job",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "CronJob",
];

pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_kind() {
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
    fn pod_rules_see_ephemeral_containers_and_no_other_subresource() {
        let pods = KindSelector::parse("Pod").unwrap();
        let pod = Gvk::new("v1", "Pod");
        assert!(pods.matches(pod, "") && pods.matches(pod, "ephemeralcontainers"));
        assert!(!pods.matches(pod, "status"));
    }

    #[test]
    fn wrong_case_and_plurals_are_recognised() {
        assert_eq!(meant_kind("Configmap"), Some("ConfigMap"));
        assert_eq!(meant_kind("networkpolicies"), Some("NetworkPolicy"));
        assert_eq!(meant_kind("Pod"), None);
        assert_eq!(meant_kind("Widget"), None);
    }
}
