//! Keys without a value, such as the `annotations:` that a chart renders when it has none.
//!
//! They are dropped before any webhook sees the object, so rules must not see them either.

use lintel_object::Fields;
use serde_json::{Map, Value};

pub fn remove(manifest: &mut Value) {
    // An API server writes `rules: null` for a role that has none, and policies test for that.
    let is_role = manifest
        .api_version()
        .starts_with("rbac.authorization.k8s.io/");
    let has_null_rules = is_role && manifest.get("rules") == Some(&Value::Null);
    remove_below(manifest);
    if has_null_rules {
        manifest.map_mut(&[]).insert("rules".into(), Value::Null);
    }
}

fn remove_below(value: &mut Value) {
    match value {
        Value::Object(map) => {
            // An API server always writes the `metadata` of a template.
            if let Some(metadata @ Value::Null) = map.get_mut("metadata") {
                *metadata = Map::new().into();
            }
            map.retain(|_, field| !field.is_null());
            map.values_mut().for_each(remove_below);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_below),
        _ => {}
    }
}

/// Puts back the nulls of `manifest` that no rule has filled, because `kubectl apply` deletes the
/// fields that they name.
pub fn restore(manifest: &Value, evaluated: &mut Value) {
    match (manifest, evaluated) {
        (Value::Object(written), Value::Object(map)) => {
            for (key, field) in written {
                if field.is_null() {
                    map.entry(key).or_insert(Value::Null);
                } else if let Some(evaluated) = map.get_mut(key) {
                    restore(field, evaluated);
                }
            }
        }
        // Once a rule has added or removed an item, positions no longer tell which is which.
        (Value::Array(written), Value::Array(items)) if written.len() == items.len() => {
            for (item, evaluated) in written.iter().zip(items) {
                restore(item, evaluated);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml::parse;

    use super::*;

    #[test]
    fn nulls_are_hidden_from_rules_and_kept_in_the_output() {
        let manifest =
            parse("{metadata: {annotations: ~, labels: ~}, spec: {ports: [{name: ~}]}}").unwrap();
        let mut evaluated = manifest.clone();
        remove(&mut evaluated);
        assert_eq!(
            evaluated,
            parse("{metadata: {}, spec: {ports: [{}]}}").unwrap()
        );

        evaluated["metadata"]["labels"]["team"] = "a".into();
        restore(&manifest, &mut evaluated);
        let wanted = "{metadata: {annotations: ~, labels: {team: a}}, spec: {ports: [{name: ~}]}}";
        assert_eq!(evaluated, parse(wanted).unwrap());
    }

    #[test]
    fn what_an_api_server_always_writes_stays() {
        let mut role =
            parse("{apiVersion: rbac.authorization.k8s.io/v1, metadata: ~, rules: ~}").unwrap();
        remove(&mut role);
        assert_eq!(
            role,
            parse("{apiVersion: rbac.authorization.k8s.io/v1, metadata: {}, rules: ~}").unwrap()
        );
    }
}
