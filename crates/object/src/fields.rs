//! Access to the nested fields of a JSON object.

use std::iter::Flatten;
use std::option;

use serde_json::{Map, Value};

/// A null that can be borrowed in place of a missing field.
pub static NULL: Value = Value::Null;

/// Accessors for nested fields. They never fail: a field that is missing or has another type reads
/// as null or empty.
pub trait Fields {
    /// Returns the value at the path `keys`, or null.
    fn at(&self, keys: &[&str]) -> &Value;

    /// Returns the map at `keys`, creating it and its parents if necessary. Any value on the path
    /// that is not a map is overwritten.
    fn map_mut(&mut self, keys: &[&str]) -> &mut Map<String, Value>;

    /// Removes `field` from the map at `keys` and returns its value, if it exists.
    fn remove_at(&mut self, keys: &[&str], field: &str) -> Option<Value>;

    /// Returns the string at `keys`, or `""`.
    fn text(&self, keys: &[&str]) -> &str {
        self.at(keys).as_str().unwrap_or_default()
    }

    /// Returns the items of the list at `keys`, or an empty slice.
    fn list(&self, keys: &[&str]) -> &[Value] {
        self.at(keys).as_array().map_or(&[], Vec::as_slice)
    }

    /// Iterates over the entries of the map at `keys`, if there is one.
    fn entries(&self, keys: &[&str]) -> Flatten<option::IntoIter<&Map<String, Value>>> {
        self.at(keys).as_object().into_iter().flatten()
    }

    fn api_version(&self) -> &str {
        self.text(&["apiVersion"])
    }

    fn kind(&self) -> &str {
        self.text(&["kind"])
    }

    fn name(&self) -> &str {
        self.text(&["metadata", "name"])
    }

    fn namespace(&self) -> &str {
        self.text(&["metadata", "namespace"])
    }

    fn uid(&self) -> &str {
        self.text(&["metadata", "uid"])
    }

    fn resource_version(&self) -> &str {
        self.text(&["metadata", "resourceVersion"])
    }

    fn labels(&self) -> &Value {
        self.at(&["metadata", "labels"])
    }

    fn is_secret(&self) -> bool {
        self.kind() == "Secret" && self.api_version() == "v1"
    }
}

impl Fields for Value {
    fn at(&self, keys: &[&str]) -> &Value {
        keys.iter()
            .try_fold(self, |value, key| value.get(key))
            .unwrap_or(&NULL)
    }

    fn map_mut(&mut self, keys: &[&str]) -> &mut Map<String, Value> {
        match (self, keys) {
            (Value::Object(map), []) => map,
            (Value::Object(map), [key, rest @ ..]) => {
                map.entry(*key).or_insert(Value::Null).map_mut(rest)
            }
            (other, _) => {
                *other = Value::Object(Map::new());
                other.map_mut(keys)
            }
        }
    }

    fn remove_at(&mut self, keys: &[&str], field: &str) -> Option<Value> {
        keys.iter()
            .try_fold(self, |value, key| value.get_mut(key))?
            .as_object_mut()?
            .remove(field)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn map_mut_creates_missing_maps() {
        let mut object = json!({"metadata": "text"});
        object
            .map_mut(&["metadata", "labels"])
            .insert("a".into(), json!("b"));
        assert_eq!(object, json!({"metadata": {"labels": {"a": "b"}}}));
        assert_eq!(object.text(&["metadata", "labels", "a", "deeper"]), "");
    }
}
