//! The parts of a CustomResourceDefinition, and their rendering as JSON.

use lintel_engine::model::{PolicyKind, Scope};
use serde_json::{Value, json};

/// The group, names and scope of a kind.
pub struct Names {
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub short_name: Option<&'static str>,
    pub scope: Scope,
}

impl From<PolicyKind> for Names {
    fn from(kind: PolicyKind) -> Self {
        Self {
            group: kind.group(),
            kind: kind.name(),
            plural: kind.plural(),
            short_name: kind.short_name(),
            scope: kind.scope(),
        }
    }
}

/// A column in the output of `kubectl get`.
#[derive(Clone, Copy)]
pub struct Column {
    name: &'static str,
    value_type: &'static str,
    json_path: &'static str,
    priority: Option<u8>,
}

impl Column {
    const fn new(name: &'static str, value_type: &'static str, json_path: &'static str) -> Self {
        Self {
            name,
            value_type,
            json_path,
            priority: None,
        }
    }

    pub const fn string(name: &'static str, json_path: &'static str) -> Self {
        Self::new(name, "string", json_path)
    }

    pub const fn integer(name: &'static str, json_path: &'static str) -> Self {
        Self::new(name, "integer", json_path)
    }

    pub const fn boolean(name: &'static str, json_path: &'static str) -> Self {
        Self::new(name, "boolean", json_path)
    }

    pub const fn date(name: &'static str, json_path: &'static str) -> Self {
        Self::new(name, "date", json_path)
    }

    /// Shows the column only with `-o wide`.
    pub const fn wide(mut self) -> Self {
        self.priority = Some(1);
        self
    }

    fn to_json(self) -> Value {
        json!({
            "name": self.name,
            "type": self.value_type,
            "jsonPath": self.json_path,
            "priority": self.priority,
        })
    }
}

/// Returns the schema of an object with any fields.
pub fn any_object() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Returns the schema of an object with this `spec`, and any `status`.
pub fn with_spec(spec: Value) -> Value {
    json!({
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": spec, "status": any_object()},
    })
}

/// A CustomResourceDefinition whose versions all have the same schema.
pub struct Crd {
    pub names: Names,
    /// The first one is the storage version.
    versions: Vec<&'static str>,
    pub schema: Value,
    has_status_subresource: bool,
    columns: Vec<Column>,
}

impl Crd {
    pub fn new(names: Names, versions: &[&'static str], schema: Value) -> Self {
        Self {
            names,
            versions: versions.to_vec(),
            schema,
            has_status_subresource: false,
            columns: Vec::new(),
        }
    }

    pub fn with_columns(mut self, columns: &[Column]) -> Self {
        self.columns = columns.to_vec();
        self
    }

    /// Adds the `status` subresource, and these columns.
    pub fn with_status(mut self, columns: &[Column]) -> Self {
        self.has_status_subresource = true;
        self.with_columns(columns)
    }

    pub fn to_json(&self) -> Value {
        let Names {
            group,
            kind,
            plural,
            short_name,
            scope,
        } = self.names;
        let scope = match scope {
            Scope::Cluster => "Cluster",
            Scope::Namespaced => "Namespaced",
        };
        let categories = group.ends_with("kyverno.io").then_some(["kyverno"]);
        let versions: Vec<_> = self
            .versions
            .iter()
            .map(|name| self.version(name))
            .collect();

        let mut crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{plural}.{group}"),
                "annotations": {"argocd.argoproj.io/sync-options": "Delete=false,Prune=false"},
            },
            "spec": {
                "group": group,
                "scope": scope,
                "names": {
                    "kind": kind,
                    "plural": plural,
                    "singular": kind.to_lowercase(),
                    "shortNames": short_name.as_slice(),
                    "categories": categories,
                },
                "versions": versions,
            },
        });
        remove_empty_fields(&mut crd);
        crd
    }

    fn version(&self, name: &str) -> Value {
        let subresources = self.has_status_subresource.then(|| json!({"status": {}}));
        let columns: Vec<_> = self.columns.iter().map(|column| column.to_json()).collect();
        json!({
            "name": name,
            "served": true,
            "storage": name == self.versions[0],
            "schema": {"openAPIV3Schema": self.schema},
            "subresources": subresources,
            "additionalPrinterColumns": columns,
        })
    }
}

/// Removes nulls, empty lists and empty `properties`. The API server drops them, and a GitOps tool
/// would show that as drift.
fn remove_empty_fields(node: &mut Value) {
    match node {
        Value::Array(items) => {
            for item in items {
                remove_empty_fields(item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|key, value| !is_empty_field(key, value));
            for value in fields.values_mut() {
                remove_empty_fields(value);
            }
        }
        _ => {}
    }
}

fn is_empty_field(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => key == "properties" && fields.is_empty(),
        _ => false,
    }
}
