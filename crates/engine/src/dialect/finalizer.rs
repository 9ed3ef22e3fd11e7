//! FinalizerPolicy, which removes a finalizer once the owner that the finalizer names is gone.

use lintel_object::{FieldError, FieldPath, Fields, ObjectId};
use serde::Deserialize;
use serde_json::Value;

use super::{refuse_if, spec_of};

pub const API_VERSION: &str = "lintel.dev/v1alpha1";
pub const KIND: &str = "FinalizerPolicy";

/// The `spec` of a FinalizerPolicy.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FinalizerPolicy {
    #[serde(default)]
    remediation_action: Remediation,
    resource: Kind,
    finalizer_prefix: String,
    owner: Owner,
    pub mark_annotation: Option<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Remediation {
    #[default]
    #[serde(alias = "Inform")]
    Inform,
    #[serde(alias = "Enforce")]
    Enforce,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Kind {
    api_version: String,
    kind: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Owner {
    api_version: String,
    kind: String,
    /// The separator before the owner's name. Without one, the name directly follows the prefix.
    #[serde(default)]
    name_after: String,
}

impl FinalizerPolicy {
    pub fn compile(document: &Value) -> Result<Self, FieldError> {
        let spec: Self = spec_of(document)?;
        let at = FieldPath::from_keys(&["spec"]);
        refuse_if(
            spec.finalizer_prefix.is_empty(),
            &at.key("finalizerPrefix"),
            "an empty prefix would fit every finalizer",
        )?;
        for (kind, field) in [(spec.resource(), "resource"), (spec.owner(), "owner")] {
            let is_invalid =
                kind.api_version.is_empty() || kind.kind.is_empty() || kind.kind.contains('/');
            refuse_if(
                is_invalid,
                &at.key(field),
                "`apiVersion` and `kind` must name one kind",
            )?;
        }
        let is_key = |key: &str| {
            let name = match key.split_once('/') {
                Some((prefix, _)) if !is_name(prefix) => return false,
                Some((_, name)) => name,
                None => key,
            };
            is_name(name) && name.len() <= 63
        };
        let is_invalid = spec
            .mark_annotation
            .as_deref()
            .is_some_and(|key| !is_key(key));
        refuse_if(
            is_invalid,
            &at.key("markAnnotation"),
            "this cannot be the key of an annotation",
        )?;
        Ok(spec)
    }

    pub fn enforces(&self) -> bool {
        self.remediation_action == Remediation::Enforce
    }

    /// The kind whose finalizers it removes, as an id with no namespace and no name.
    pub fn resource(&self) -> ObjectId {
        ObjectId::collection(&self.resource.api_version, &self.resource.kind, "")
    }

    pub fn owner(&self) -> ObjectId {
        ObjectId::collection(&self.owner.api_version, &self.owner.kind, "")
    }

    /// The owners that a finalizer may name. There are several if `nameAfter` occurs more than
    /// once, and the finalizer is then kept while any of them exists.
    pub fn owners_named<'a>(&self, finalizer: &'a str) -> Vec<&'a str> {
        let rest = finalizer
            .strip_prefix(&self.finalizer_prefix)
            .unwrap_or_default();
        let after = &self.owner.name_after;
        let names = if after.is_empty() {
            vec![rest]
        } else {
            rest.match_indices(after)
                .filter_map(|(at, _)| rest.get(at + after.len()..))
                .collect()
        };
        names.into_iter().filter(|name| is_name(name)).collect()
    }

    pub fn is_marked(&self, object: &Value) -> bool {
        self.mark_annotation
            .as_ref()
            .is_some_and(|key| object.text(&["metadata", "annotations", key]) == "true")
    }

    /// Whether the object has a finalizer whose owner must be looked up, or still needs the mark.
    pub fn concerns(&self, object: &Value) -> bool {
        let mut finalizers = object.list(&["metadata", "finalizers"]).iter();
        !self.is_marked(object)
            && (self.mark_annotation.is_some() && self.enforces()
                || finalizers.any(|finalizer| !self.owners_named(finalizer.text(&[])).is_empty()))
    }
}

fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml;

    use super::*;

    #[test]
    fn a_finalizer_names_what_follows_the_separator() {
        let example = include_str!("../../../../examples/cluster/rancher-finalizers.yaml");
        let policy = FinalizerPolicy::compile(&yaml::parse(example).unwrap()).unwrap();
        let named = |rest: &str| {
            policy
                .owners_named(&format!("clusterscoped.controller.cattle.io/{rest}"))
                .join(" ")
        };
        assert_eq!(named("grb-sync_c-x7k2p"), "c-x7k2p");
        assert_eq!(named("grb_sync_c-1"), "sync_c-1 c-1");
        assert_eq!(
            [named("grb-sync"), named("grb-sync_"), named("a_..")],
            ["", "", ""]
        );
        assert!(policy.owners_named("example.com/grb-sync_c-1").is_empty());

        let refusal = |from, to| {
            FinalizerPolicy::compile(&yaml::parse(&example.replace(from, to)).unwrap()).unwrap_err()
        };
        assert_eq!(
            refusal("clusterscoped.controller.cattle.io/", "''")
                .path
                .to_string(),
            "spec.finalizerPrefix"
        );
        assert_eq!(
            refusal("field.cattle.io/grbUpgrade", "a/b/c")
                .path
                .to_string(),
            "spec.markAnnotation"
        );
        assert!(
            refusal("nameAfter", "namedAfter")
                .to_string()
                .contains("did you mean `nameAfter`")
        );
    }
}
