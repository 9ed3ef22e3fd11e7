//! Builds a downstream resource, with the labels that Kyverno uses to link it to its policy, its
//! trigger and its clone source.

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use crate::eval::scope::Scope;

const LINK_LABEL_PREFIXES: [&str; 3] = [
    "generate.kyverno.io/policy-",
    "generate.kyverno.io/trigger-",
    "generate.kyverno.io/source-",
];

/// The `metadata` fields that the API server sets, which a clone must not inherit.
const SERVER_SET_FIELDS: [&str; 8] = [
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "generation",
    "managedFields",
    "selfLink",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

/// Gives `object` the identity `id`, and labels it with its policy, rule and trigger.
pub fn from_data(mut object: Value, id: &ObjectId, scope: &Scope) -> Value {
    set_identity(&mut object, id);

    // Link labels that were copied from a trigger or a source would let their author link this
    // object to any other.
    let labels = object.map_mut(&["metadata", "labels"]);
    labels.retain(|name, _| {
        !LINK_LABEL_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
    });
    labels.insert("app.kubernetes.io/managed-by".into(), "kyverno".into());

    let policy = scope.policy();
    let policy_namespace = policy.namespace.as_deref().unwrap_or_default();
    set_label(&mut object, "policy-name", policy.id.name());
    set_label(&mut object, "policy-namespace", policy_namespace);
    set_label(&mut object, "rule-name", &scope.rule().name);
    set_link_labels(&mut object, "trigger", scope.request.subject());
    object
}

/// Like [`from_data`], for a clone of a stored object. The clone is also labelled with its source.
pub fn from_source(source: &Value, id: &ObjectId, scope: &Scope) -> Value {
    let mut clone = source.clone();
    let metadata = clone.map_mut(&["metadata"]);
    metadata.retain(|field, _| !SERVER_SET_FIELDS.contains(&field.as_str()));
    // The garbage collector treats an owner in another namespace as absent, and would delete the
    // clone.
    if source.namespace() != id.namespace {
        metadata.remove("ownerReferences");
    }

    let mut clone = from_data(clone, id, scope);
    set_link_labels(&mut clone, "source", source);
    clone
}

/// Sets the label `generate.kyverno.io/<name>`.
pub fn set_label(object: &mut Value, name: &str, value: &str) {
    let labels = object.map_mut(&["metadata", "labels"]);
    labels.insert(format!("generate.kyverno.io/{name}"), value.into());
}

fn set_identity(object: &mut Value, id: &ObjectId) {
    let fields = object.map_mut(&[]);
    fields.insert("apiVersion".into(), id.api_version.as_str().into());
    fields.insert("kind".into(), id.kind.as_str().into());

    let metadata = object.map_mut(&["metadata"]);
    metadata.insert("name".into(), id.name.as_str().into());
    if id.namespace.is_empty() {
        metadata.remove("namespace");
    } else {
        metadata.insert("namespace".into(), id.namespace.as_str().into());
    }
}

/// Sets the labels that identify `linked`. `role` is `trigger` or `source`.
fn set_link_labels(object: &mut Value, role: &str, linked: &Value) {
    let gvk = Gvk::from_object(linked);
    for (part, value) in [
        ("group", gvk.group),
        ("version", gvk.version),
        ("kind", gvk.kind),
        ("namespace", linked.namespace()),
        ("uid", linked.uid()),
    ] {
        set_label(object, &format!("{role}-{part}"), value);
    }
}
