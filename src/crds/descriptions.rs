//! Completes a schema for `kubectl explain`: with the fields of `untyped.yaml`, and with a text
//! from `descriptions.yaml` for every field.

use std::collections::BTreeSet;

use lintel_engine::model::{PolicyKind, Scope};
use lintel_object::{Fields, json, yaml};
use serde_json::{Value, json};

use super::definition::any_object;

pub struct Descriptions {
    texts: Value,
    untyped: Value,
    used_keys: BTreeSet<String>,
    /// The paths of the fields that have no text.
    pub undescribed: BTreeSet<String>,
}

impl Descriptions {
    pub fn new() -> Self {
        let parse = |text| {
            yaml::first_document(text)
                .parse(yaml::DuplicateKeys::Reject)
                .unwrap()
        };
        Self {
            texts: parse(include_str!("descriptions.yaml")),
            untyped: parse(include_str!("untyped.yaml")),
            used_keys: BTreeSet::new(),
            undescribed: BTreeSet::new(),
        }
    }

    pub fn complete(&mut self, kind: &str, schema: &mut Value) {
        let family = match PolicyKind::from_name(kind) {
            Some(kind) => kind.with_scope(Scope::Cluster).name(),
            None if kind.ends_with("Report") => "PolicyReport",
            None => kind,
        };
        for (field, shape) in self.untyped.entries(&[family]) {
            json::overlay(&mut schema["properties"][field], &schema_of_shape(shape));
        }
        schema["description"] = self.text_for(kind);
        self.describe_fields(family, schema);
    }

    pub fn unused_keys(&self) -> Vec<&String> {
        let keys = self.texts.entries(&[]).map(|(key, _)| key);
        keys.filter(|key| !self.used_keys.contains(*key)).collect()
    }

    fn describe_fields(&mut self, path: &str, schema: &mut Value) {
        for container in ["items", "additionalProperties"] {
            if let Some(item) = schema.get_mut(container) {
                self.describe_fields(path, item);
            }
        }
        let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
        for (name, field) in fields.into_iter().flatten() {
            let path = format!("{path}.{name}");
            field["description"] = self.text_for(&path);
            self.describe_fields(&path, field);
        }
    }

    fn text_for(&mut self, path: &str) -> Value {
        let mut endings = std::iter::successors(Some(path), |rest| Some(rest.split_once('.')?.1));
        let Some(key) = endings.find(|key| self.texts.get(key).is_some()) else {
            self.undescribed.insert(path.into());
            return Value::Null;
        };
        self.used_keys.insert(key.into());
        self.texts[key].clone()
    }
}

fn schema_of_shape(shape: &Value) -> Value {
    match shape {
        Value::Array(items) => json!({"type": "array", "items": schema_of_shape(&items[0])}),
        Value::Object(fields) => {
            let mut schema = any_object();
            schema["properties"] = fields
                .iter()
                .map(|(name, shape)| (name, schema_of_shape(shape)))
                .collect();
            schema
        }
        scalar_type => json!({"type": scalar_type}),
    }
}
