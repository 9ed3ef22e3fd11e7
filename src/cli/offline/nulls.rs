//! Handles keys without a value, such as the empty `annotations:` that a Helm chart may render.
//!
//! They are dropped before any webhook sees the object, so rules must not see them either.

use lintel_object::Fields;
use serde_json::{Map, Value};

/// Removes the null fields that a webhook would not see.
pub fn remove(manifest: &mut Value) {
    // The API server writes `rules: null` for a role without rules, and policies test for that.
    let is_rbac = manifest
        .api_version()
        .starts_with("rbac.authorization.k8s.io/");
    let has_null_rules = is_rbac && manifest.get("rules") == Some(&Value::Null);
    remove_recursively(manifest);
    if has_null_rules {
        manifest.map_mut(&[]).insert("rules".into(), Value::Null);
    }
}

fn remove_recursively(value: &mut Value) {
    match value {
        Value::Object(map) => {
            // The API server always writes the `metadata` of a template.
            if let Some(metadata @ Value::Null) = map.get_mut("metadata") {
                *metadata = Map::new().into();
            }
            map.retain(|_, field| !field.is_null());
            for field in map.values_mut() {
                remove_recursively(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                remove_recursively(item);
            }
        }
        _ => {}
    }
}

/// Puts the null fields of `manifest` back into `evaluated`, unless a rule has set them. The output
/// needs them, because a null tells `kubectl apply` to delete the field.
pub fn restore(manifest: &Value, evaluated: &mut Value) {
    match (manifest, evaluated) {
        (Value::Object(original), Value::Object(map)) => {
            for (key, field) in original {
                if field.is_null() {
                    map.entry(key).or_insert(Value::Null);
                } else if let Some(evaluated) = map.get_mut(key) {
                    restore(field, evaluated);
                }
            }
        }
        // If a rule has added or removed an item, the items cannot be paired by position.
        (Value::Array(original), Value::Array(items)) if original.len() == items.len() => {
            for (item, evaluated) in original.iter().zip(items) {
                restore(item, evaluated);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nulls_are_hidden_from_rules_and_kept_in_the_output() {
        let manifest = json!({
            "metadata": {"annotations": null, "labels": null},
            "spec": {"ports": [{"name": null}]},
        });
        let mut evaluated = manifest.clone();
        remove(&mut evaluated);
        assert_eq!(evaluated, json!({"metadata": {}, "spec": {"ports": [{}]}}));

        evaluated["metadata"]["labels"]["team"] = "a".into();
        restore(&manifest, &mut evaluated);
        let expected = json!({
            "metadata": {"annotations": null, "labels": {"team": "a"}},
            "spec": {"ports": [{"name": null}]},
        });
        assert_eq!(evaluated, expected);
    }

    #[test]
    fn fields_that_the_api_server_always_writes_are_kept() {
        let api_version = "rbac.authorization.k8s.io/v1";
        let mut role = json!({"apiVersion": api_version, "metadata": null, "rules": null});
        remove(&mut role);
        assert_eq!(
            role,
            json!({"apiVersion": api_version, "metadata": {}, "rules": null})
        );
    }
}
