//! Removes the fields that a newer CRD filled in as defaults.
//!
//! An unknown field is normally an error. But if Kyverno's CRDs are newer than lintel, the API
//! server adds fields that the author never wrote, and those must not break the policy. An unknown
//! field with any other value than its default stays an error.

use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields, Step};
use serde_json::Value;

use super::classic::{check_global_entry, cleanup};
use super::{EXCEPTION_KIND, GLOBAL_ENTRY_KIND, compile_exception, compile_kyverno_policy, ocm};
use crate::model::PolicyKind;

/// An OpenAPI schema, reduced to its defaults and the paths that lead to them.
#[derive(Default)]
pub struct Defaults(Value);

impl Defaults {
    pub fn from_schema(schema: &Value) -> Self {
        Self(only_defaults(schema).unwrap_or_default())
    }

    /// Removes `first` and each further unknown field, for as long as they hold their defaults.
    /// `None` if `first` does not.
    pub fn remove_unknown(&self, document: &Value, first: FieldPath) -> Option<Value> {
        let mut document = self.without(document, &first)?;
        while let Some(next) =
            unknown_field(&document).and_then(|field| self.without(&document, &field))
        {
            document = next;
        }
        Some(document)
    }

    /// Removes `field` wherever it has its default value, or returns `None` if it never has. All
    /// items of the lists on its path are covered, so that a policy is not recompiled for each
    /// rule.
    fn without(&self, document: &Value, field: &FieldPath) -> Option<Value> {
        let mut document = document.clone();
        remove(&mut document, &self.0, field.steps()).then_some(document)
    }
}

/// The unknown field that keeps a stored document from compiling, if that is its first error.
pub fn unknown_field(document: &Value) -> Option<FieldPath> {
    let gvk = Gvk::from_object(document);
    let compiled = match (gvk.kind, PolicyKind::from_name(gvk.kind)) {
        (EXCEPTION_KIND, _) => compile_exception(document).map(drop),
        (GLOBAL_ENTRY_KIND, _) => check_global_entry(document),
        (_, Some(PolicyKind::Configuration(_))) => ocm::compile_stored(document).map(drop),
        (_, Some(PolicyKind::Cleanup(_))) => cleanup::compile(document).map(drop),
        _ if super::is_unsupported(gvk.group, gvk.kind) => Ok(()),
        _ => compile_kyverno_policy(document).map(drop),
    };
    compiled
        .err()
        .filter(is_unknown_field)
        .map(|error| error.path)
}

pub fn is_unknown_field(error: &FieldError) -> bool {
    match error.path.steps().last() {
        Some(Step::Key(field)) => {
            error.message == FieldError::unknown(&error.path, "field", field, &[]).message
        }
        _ => false,
    }
}

/// Removes the field at `path` if it equals its default, and returns whether anything was removed.
fn remove(value: &mut Value, schema: &Value, path: &[Step]) -> bool {
    match (path, value) {
        ([Step::Key(field)], Value::Object(map)) => {
            let schema = schema_of_field(schema, field);
            let default = schema
                .get("default")
                .map(|default| with_nested_defaults(default.clone(), schema));
            default.is_some() && map.get(field) == default.as_ref() && map.remove(field).is_some()
        }
        ([Step::Key(field), rest @ ..], Value::Object(map)) => map
            .get_mut(field)
            .is_some_and(|inner| remove(inner, schema_of_field(schema, field), rest)),
        ([_, rest @ ..], Value::Array(items)) => {
            let mut has_removed = false;
            for item in items {
                has_removed |= remove(item, schema.at(&["items"]), rest);
            }
            has_removed
        }
        _ => false,
    }
}

fn schema_of_field<'a>(schema: &'a Value, field: &str) -> &'a Value {
    schema
        .at(&["properties"])
        .get(field)
        .unwrap_or(schema.at(&["additionalProperties"]))
}

/// Applies the defaults inside a default value, as the API server does.
fn with_nested_defaults(value: Value, schema: &Value) -> Value {
    match value {
        Value::Array(items) => items
            .into_iter()
            .map(|item| with_nested_defaults(item, schema.at(&["items"])))
            .collect(),
        Value::Object(mut map) => {
            for (field, schema) in schema.entries(&["properties"]) {
                if let Some(default) = schema.get("default") {
                    map.entry(field).or_insert_with(|| default.clone());
                }
            }
            for (field, inner) in &mut map {
                *inner = with_nested_defaults(inner.take(), schema_of_field(schema, field));
            }
            map.into()
        }
        scalar => scalar,
    }
}

fn only_defaults(schema: &Value) -> Option<Value> {
    let mut kept = Value::Null;
    if let Some(default) = schema.get("default") {
        kept.map_mut(&[]).insert("default".into(), default.clone());
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get(keyword).and_then(only_defaults) {
            kept.map_mut(&[]).insert(keyword.into(), inner);
        }
    }
    for (field, inner) in schema.entries(&["properties"]) {
        if let Some(inner) = only_defaults(inner) {
            kept.map_mut(&["properties"]).insert(field.clone(), inner);
        }
    }
    (!kept.is_null()).then_some(kept)
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml;
    use serde_json::json;

    use super::*;

    /// The schema of a CRD in which all fields but `background` are newer than lintel.
    const NEWER_SCHEMA: &str = "
        properties:
          spec:
            properties:
              background:
                default: false
              newer:
                default: true
              audit:
                default: {}
                properties:
                  level:
                    default: 1
              rules:
                items:
                  properties:
                    retries:
                      default: 3
    ";

    fn without_newer_defaults(document: &Value) -> Value {
        let defaults = Defaults::from_schema(&yaml::parse(NEWER_SCHEMA).unwrap());
        let first = unknown_field(document).unwrap();
        defaults.remove_unknown(document, first).unwrap()
    }

    #[test]
    fn an_unknown_field_is_removed_only_if_it_has_its_default_value() {
        let policy = "
            apiVersion: kyverno.io/v1
            kind: ClusterPolicy
            metadata:
              name: p
            spec:
              background: false
              audit:
                level: 1
              rules:
                - name: a
                  retries: 3
                  match:
                    resources:
                      kinds: [Secret]
                  validate:
                    deny: {}
                - name: b
                  retries: 3
                  match:
                    resources:
                      kinds: [Secret]
                  validate:
                    deny: {}
        ";
        let mut document = yaml::parse(policy).unwrap();
        let compiled = compile_kyverno_policy(&without_newer_defaults(&document)).unwrap();
        // A known field is kept, because lintel's default may differ from the CRD's.
        assert!(!compiled.background);

        document["spec"]["rules"][1]["retries"] = json!(4);
        let error = compile_kyverno_policy(&without_newer_defaults(&document)).unwrap_err();
        assert_eq!(error.path.to_string(), "spec.rules[1].retries");
    }

    #[test]
    fn defaults_are_removed_from_every_stored_kind() {
        let kinds = [
            ("kyverno.io/v2", "PolicyException"),
            ("kyverno.io/v2", "ClusterCleanupPolicy"),
            ("kyverno.io/v2", "GlobalContextEntry"),
            ("policies.kyverno.io/v1", "PolicyException"),
            ("policies.kyverno.io/v1", "NamespacedValidatingPolicy"),
            ("policies.kyverno.io/v1", "DeletingPolicy"),
            (ocm::API_VERSION, "ConfigurationPolicy"),
        ];
        for (api_version, kind) in kinds {
            let document = json!({
                "apiVersion": api_version,
                "kind": kind,
                "metadata": {"name": "p"},
                "spec": {"newer": true},
            });
            let cleaned = without_newer_defaults(&document);
            assert_eq!(cleaned["spec"], json!({}), "{kind}");
        }
    }
}
