//! Fixtures for the unit tests of this folder.

use lintel_engine::dialect;
use lintel_engine::model::Policy;
use lintel_object::yaml;
use serde_json::{Value, json};

use super::labels::PREFIX;
use crate::k8s;
use crate::k8s::watch::metadata::WatchEvent;

/// A generate rule, named `r`, that is triggered by Namespaces.
pub const NAMESPACE_RULE: &str = r"
name: r
match:
  resources:
    kinds: [Namespace]
generate:
  apiVersion: v1
  kind: ConfigMap
  namespace: a
  name: made
  synchronize: true
  data: {}
";

/// Compiles a ClusterPolicy, named `p`, that has this one rule.
pub fn policy_with_rule(rule: &str) -> Policy {
    let document = json!({
        "apiVersion": "kyverno.io/v1",
        "kind": "ClusterPolicy",
        "metadata": {"name": "p"},
        "spec": {"background": false, "rules": [yaml::parse(rule).unwrap()]},
    });
    dialect::compile_kyverno_policy(&document).unwrap()
}

/// Returns the ConfigMap `a/made` with these labels, whose names get Kyverno's prefix.
pub fn labelled(labels: &[(&str, &str)]) -> Value {
    let labels: Value = labels
        .iter()
        .map(|(name, value)| (format!("{PREFIX}{name}"), *value))
        .collect();
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "namespace": "a",
            "name": "made",
            "uid": "downstream-uid",
            "resourceVersion": "10",
            "labels": labels,
        },
    })
}

const DOWNSTREAM_LABELS: [(&str, &str); 5] = [
    ("policy-name", "p"),
    ("rule-name", "r"),
    ("trigger-version", "v1"),
    ("trigger-kind", "Namespace"),
    ("trigger-uid", "trigger-uid"),
];

/// Returns a resource that rule `r` of policy `p` generated from `data`.
pub fn downstream() -> Value {
    labelled(&DOWNSTREAM_LABELS)
}

/// Returns a resource that rule `r` of policy `p` cloned.
pub fn cloned_downstream() -> Value {
    let source = [("source-kind", "ConfigMap"), ("source-uid", "source-uid")];
    labelled(&[&DOWNSTREAM_LABELS[..], &source].concat())
}

/// Returns a [`downstream`] resource with one label changed.
pub fn downstream_with_label(name: &str, value: &str) -> Value {
    labelled(&[&DOWNSTREAM_LABELS[..], &[(name, value)]].concat())
}

pub fn applied(object: &Value) -> WatchEvent {
    WatchEvent {
        object: object.clone(),
        is_deleted: false,
        is_initial: false,
    }
}

pub fn deleted(object: &Value) -> WatchEvent {
    WatchEvent {
        is_deleted: true,
        ..applied(object)
    }
}

/// Returns the error for a response from the API server.
pub fn api_error(code: u16, message: &str) -> k8s::Error {
    let status = kube::core::Status {
        code,
        message: message.into(),
        ..Default::default()
    };
    k8s::Error::Api(status.boxed())
}
