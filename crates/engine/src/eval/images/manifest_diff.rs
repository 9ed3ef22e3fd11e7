//! Compares an object with its signed manifest, except in the fields that Kubernetes and the
//! signing tool add.

use std::collections::BTreeSet;

use lintel_compare::{Difference, Expected};
use lintel_object::kinds::{Gvk, pod_template_path};
use lintel_object::{FieldPath, Fields, glob, json};
use serde_json::Value;

use crate::model::images::{ManifestVerification, ObjectPattern};

const MAX_DIFFERENCES: usize = 20;

/// The annotations that hold a signature. A second signature's have a suffix.
const SIGNATURE_ANNOTATIONS: [&str; 5] = [
    "message",
    "signature*",
    "certificate*",
    "bundle*",
    "resourceBundleRef",
];

/// The API server writes these as `{}` where a manifest has nothing. Elsewhere `{}` can have a
/// meaning, as in a selector that matches everything.
const MEANINGLESS_IF_EMPTY: [&str; 8] = [
    "annotations",
    "labels",
    "metadata",
    "resources",
    "securityContext",
    "spec",
    "strategy",
    "updateStrategy",
];

/// The fields that Kyverno ignores in a kind, and that signed manifests therefore leave out.
fn default_fields(kind: &str) -> impl Iterator<Item = &'static str> {
    let of_every_kind = [
        "metadata.annotations.control-plane.alpha.kubernetes.io/leader",
        "metadata.annotations.deployment.kubernetes.io/revision",
        "metadata.annotations.deprecated.daemonset.template.generation",
        "metadata.annotations.kubectl.kubernetes.io/last-applied-configuration",
        "metadata.annotations.namespace",
        "metadata.creationTimestamp",
        "metadata.finalizers",
        "metadata.generation",
        "metadata.labels.app.kubernetes.io/instance",
        "metadata.managedFields",
        "metadata.namespace",
        "metadata.resourceVersion",
        "metadata.selfLink",
        "metadata.uid",
        "spec.containers.*.imagePullPolicy",
        "spec.containers.*.terminationMessagePath",
        "spec.containers.*.terminationMessagePolicy",
        "spec.dnsPolicy",
        "spec.restartPolicy",
        "spec.schedulerName",
        "spec.terminationGracePeriodSeconds",
        "status",
    ];
    let of_this_kind: &[_] = match kind {
        "ClusterPolicy" | "Policy" => &[
            "metadata.annotations.pod-policies.kyverno.io/autogen-controllers",
            "spec.background",
            "spec.failurePolicy",
            "spec.validationFailureAction",
        ],
        "CustomResourceDefinition" => &["spec.conversion.strategy", "spec.names.listKind"],
        "Deployment" => &[
            "spec.containers.*.ports.*.protocol",
            "spec.containers.*.resources",
            "spec.progressDeadlineSeconds",
            "spec.revisionHistoryLimit",
            "spec.securityContext",
            "spec.strategy",
        ],
        "Pod" => &[
            "spec.containers.*.volumeMounts",
            "spec.enableServiceLinks",
            "spec.preemptionPolicy",
            "spec.priority",
            "spec.serviceAccount",
            "spec.tolerations",
            "spec.volumes.*.configMap.defaultMode",
            "spec.volumes.*.name",
            "spec.volumes.*.projected",
        ],
        "Service" => &[
            "spec.clusterIP",
            "spec.clusterIPs.0",
            "spec.internalTrafficPolicy",
            "spec.ipFamilies",
            "spec.ipFamilyPolicy",
            "spec.ports.*.nodePort",
            "spec.sessionAffinity",
            "spec.type",
        ],
        "ServiceAccount" => &["imagePullSecrets.*.name", "secrets.*.name"],
        _ => &[],
    };
    of_every_kind
        .into_iter()
        .chain(of_this_kind.iter().copied())
}

/// One object, with the fields in which it may differ from its manifest.
pub struct Comparison<'a> {
    object: &'a Value,
    /// Dotted paths with wildcards.
    ignored: Vec<String>,
    /// The dotted path of the object's Pod template, in which the patterns apply too.
    template_prefix: String,
}

impl<'a> Comparison<'a> {
    pub fn new(verification: &ManifestVerification, object: &'a Value) -> Self {
        let domain = &verification.annotation_domain;
        let mut ignored: Vec<_> = default_fields(object.kind()).map(str::to_owned).collect();
        for name in SIGNATURE_ANNOTATIONS {
            ignored.push(format!("metadata.annotations.{domain}/{name}"));
        }
        for entry in &verification.ignored_fields {
            let mut patterns = entry.objects.iter();
            if entry.objects.is_empty() || patterns.any(|pattern| names(pattern, object)) {
                ignored.extend(entry.fields.iter().cloned());
            }
        }
        let template_path = pod_template_path(object.kind()).unwrap_or_default();
        Self {
            object,
            ignored,
            template_prefix: template_path.iter().map(|key| format!("{key}.")).collect(),
        }
    }

    pub fn differences(&self, manifest: &Value) -> Vec<Difference> {
        let mut differences = Vec::new();
        self.visit(
            manifest,
            self.object,
            &FieldPath::ROOT,
            "",
            &mut differences,
        );
        differences
    }

    /// `dotted` is the text of `path`, followed by a dot unless it is the root.
    fn visit(
        &self,
        signed: &Value,
        actual: &Value,
        path: &FieldPath,
        dotted: &str,
        differences: &mut Vec<Difference>,
    ) {
        let field = dotted.trim_end_matches('.');
        if differences.len() >= MAX_DIFFERENCES
            || json::equal(signed, actual)
            || self.is_ignored(field)
            || is_default(field, signed, actual)
        {
            return;
        }

        let (has_entries, has_items) = (has_entries(signed, actual), has_items(signed, actual));
        if has_entries {
            let entries = signed.entries(&[]).chain(actual.entries(&[]));
            for key in entries.map(|(key, _)| key).collect::<BTreeSet<_>>() {
                let dotted = format!("{dotted}{key}.");
                let (signed, actual) = (signed.at(&[key]), actual.at(&[key]));
                self.visit(signed, actual, &path.key(key), &dotted, differences);
            }
        } else if has_items {
            for index in 0..signed.list(&[]).len().max(actual.list(&[]).len()) {
                let dotted = format!("{dotted}{index}.");
                let [signed, actual] =
                    [signed, actual].map(|list| list.get(index).unwrap_or(&Value::Null));
                self.visit(
                    signed,
                    actual,
                    &path.item(index, actual),
                    &dotted,
                    differences,
                );
            }
        } else {
            let expected = match signed {
                Value::Null => Expected::Absent,
                _ => Expected::Described("the signed value".into()),
            };
            let actual = Some(actual).filter(|value| !value.is_null());
            differences.push(Difference::new(path.clone(), expected, actual));
        }
    }

    fn is_ignored(&self, field: &str) -> bool {
        let in_template = field.strip_prefix(&self.template_prefix).unwrap_or(field);
        !field.is_empty()
            && (glob::any_matches(&self.ignored, field)
                || glob::any_matches(&self.ignored, in_template))
    }
}

/// Whether each value is a map or absent, and there is an entry to compare.
fn has_entries(signed: &Value, actual: &Value) -> bool {
    let both = [signed, actual];
    both.iter().all(|side| side.is_object() || side.is_null())
        && both.iter().any(|side| side.entries(&[]).next().is_some())
}

/// Whether each value is a list or absent. The API server drops an empty list.
fn has_items(signed: &Value, actual: &Value) -> bool {
    [signed, actual]
        .iter()
        .all(|side| side.is_array() || side.is_null())
}

/// Whether the two values differ only by a default that changes nothing.
fn is_default(field: &str, signed: &Value, actual: &Value) -> bool {
    let is_empty =
        |side: &Value| side.is_null() || side.as_object().is_some_and(|map| map.is_empty());
    let key = field.rsplit('.').next().unwrap_or_default();
    if is_empty(signed) && is_empty(actual) {
        return MEANINGLESS_IF_EMPTY.contains(&key);
    }
    field == "spec.serviceAccountName" && signed.is_null() && actual == "default"
}

fn names(pattern: &ObjectPattern, object: &Value) -> bool {
    let gvk = Gvk::from_object(object);
    [
        (&pattern.group, gvk.group),
        (&pattern.version, gvk.version),
        (&pattern.kind, gvk.kind),
        (&pattern.namespace, object.namespace()),
        (&pattern.name, object.name()),
    ]
    .into_iter()
    .all(|(pattern, text)| pattern.is_empty() || glob::matches(pattern, text))
}
