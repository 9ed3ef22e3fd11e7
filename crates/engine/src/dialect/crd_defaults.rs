//! The defaults of a CRD. A newer CRD fills in fields that lintel does not know and that nobody
//! wrote, and such a field must not break a policy. With any other value, the same field stays an
//! error.

use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields, Step};
use serde_json::{Value, json};

use super::classic::{check_global_entry, cleanup};
use super::{compile_exception, compile_kyverno_policy, ocm};

/// An OpenAPI schema, cut down to the parts that lead to a default.
#[derive(Default)]
pub struct Defaults(Value);

impl Defaults {
    pub fn of(schema: &Value) -> Self {
        Self(only_defaults(schema).unwrap_or_default())
    }

    /// What Kyverno 1.19 fills into MutatingPolicies and GeneratingPolicies, for files that were
    /// read from a cluster.
    pub fn of_evaluation() -> Self {
        let evaluation = json!({"properties": {"skipBackgroundRequests": {"default": true}}});
        Self(json!({"properties": {"spec": {"properties": {"evaluation": evaluation}}}}))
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

    /// Removes the field from every item of the lists on its path, so that a policy is not compiled
    /// once for each of its rules. `None` if it holds its default nowhere.
    pub fn without(&self, document: &Value, field: &FieldPath) -> Option<Value> {
        let mut document = document.clone();
        remove(&mut document, &self.0, field.steps()).then_some(document)
    }
}

/// The field that keeps a stored policy or exception from compiling, if lintel does not know it.
pub fn unknown_field(document: &Value) -> Option<FieldPath> {
    let compiled = match document.kind() {
        "PolicyException" => compile_exception(document).map(drop),
        "GlobalContextEntry" => check_global_entry(document),
        "ConfigurationPolicy" => ocm::compile_stored(document).map(drop),
        "CleanupPolicy" | "ClusterCleanupPolicy" => cleanup::compile(document).map(drop),
        kind if super::is_unsupported(Gvk::from_object(document).group, kind) => Ok(()),
        _ => compile_kyverno_policy(document).map(drop),
    };
    compiled
        .err()
        .filter(is_unknown_field)
        .map(|fault| fault.path)
}

pub fn is_unknown_field(fault: &FieldError) -> bool {
    match fault.path.steps().last() {
        Some(Step::Key(field)) => {
            fault.message == FieldError::unknown(&fault.path, "field", field, &[]).message
        }
        _ => false,
    }
}

/// Whether it removed anything.
fn remove(value: &mut Value, schema: &Value, path: &[Step]) -> bool {
    match (path, value) {
        ([Step::Key(field)], Value::Object(map)) => {
            let schema = schema_of_field(schema, field);
            let default = schema
                .get("default")
                .map(|default| filled(default.clone(), schema));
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

/// The API server also fills in the defaults within a default.
fn filled(value: Value, schema: &Value) -> Value {
    match value {
        Value::Array(items) => items
            .into_iter()
            .map(|item| filled(item, schema.at(&["items"])))
            .collect(),
        Value::Object(mut map) => {
            for (field, schema) in schema.entries(&["properties"]) {
                if let Some(default) = schema.get("default") {
                    map.entry(field).or_insert_with(|| default.clone());
                }
            }
            let fill = |(field, inner): (String, Value)| {
                let inner = filled(inner, schema_of_field(schema, &field));
                (field, inner)
            };
            map.into_iter().map(fill).collect()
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

    use super::*;

    fn cleaned(spec_schema: &str, document: &str) -> Value {
        let schema = yaml::parse(&format!(
            "{{properties: {{spec: {{properties: {spec_schema}}}}}}}"
        ))
        .unwrap();
        let document = yaml::parse(document).unwrap();
        let first = unknown_field(&document).unwrap();
        Defaults::of(&schema)
            .remove_unknown(&document, first)
            .unwrap_or(document)
    }

    #[test]
    fn an_unknown_field_goes_only_if_it_holds_the_default() {
        let schema = "{background: {default: false}, audit: {default: {}, properties: {level: {default: 1}}},
            rules: {items: {properties: {retries: {default: 3}}}}}";
        let policy = |retries: u8| {
            let rule = "match: {resources: {kinds: [Secret]}}, validate: {deny: {}}";
            format!(
                "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{background: false,
                audit: {{level: 1}}, rules: [{{name: a, retries: 3, {rule}}}, {{name: b, retries: {retries}, {rule}}}]}}}}"
            )
        };
        // A field that lintel knows stays, as lintel's default may be another.
        assert!(
            !compile_kyverno_policy(&cleaned(schema, &policy(3)))
                .unwrap()
                .background
        );
        let fault = compile_kyverno_policy(&cleaned(schema, &policy(4))).unwrap_err();
        assert_eq!(fault.path.to_string(), "spec.rules[1].retries");
    }

    #[test]
    fn every_stored_kind_is_covered() {
        for (api_version, kind) in [
            ("kyverno.io/v2", "PolicyException"),
            ("kyverno.io/v2", "ClusterCleanupPolicy"),
            ("kyverno.io/v2", "GlobalContextEntry"),
            ("policies.kyverno.io/v1", "PolicyException"),
            ("policies.kyverno.io/v1", "NamespacedValidatingPolicy"),
            ("policies.kyverno.io/v1", "DeletingPolicy"),
            (
                "policy.open-cluster-management.io/v1",
                "ConfigurationPolicy",
            ),
        ] {
            let document = format!(
                "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: p}}, spec: {{newer: true}}}}"
            );
            assert_eq!(
                cleaned("{newer: {default: true}}", &document)["spec"],
                json!({}),
                "{kind}"
            );
        }
    }

    #[test]
    fn the_default_of_kyverno_1_19_loads_without_a_cluster() {
        for (kind, body) in [
            (
                "MutatingPolicy",
                "mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[]'}}]",
            ),
            (
                "NamespacedGeneratingPolicy",
                "generate: [{expression: 'true'}]",
            ),
        ] {
            let compiled = |skips: bool| {
                let document = format!(
                    "{{apiVersion: policies.kyverno.io/v1, kind: {kind}, metadata: {{name: p}}, spec: {{{body},
                    evaluation: {{skipBackgroundRequests: {skips}}}, matchConstraints: {{resourceRules:
                    [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}}]}}}}}}"
                );
                compile_kyverno_policy(&yaml::parse(&document).unwrap())
            };
            compiled(true).unwrap();
            assert_eq!(
                compiled(false).unwrap_err().path.to_string(),
                "spec.evaluation.skipBackgroundRequests"
            );
        }
    }
}
