//! Kubernetes objects as plain JSON, and the small formats that appear inside them.

mod anchor;
pub mod decode;
mod error;
pub mod glob;
pub mod go;
pub mod image;
pub mod json;
pub mod kinds;
mod path;
pub mod quantity;
pub mod selector;
pub mod ttl;
pub mod yaml;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::iter::Flatten;
use std::{fmt, option};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::anchor::Anchor;
pub use self::error::{FieldError, closest};
pub use self::path::{FieldPath, Step, Trail};

/// The deepest nesting of a request, file or expression. Every recursive walk relies on it.
pub const MAX_DEPTH: usize = 512;

/// The stack size that every recursive walk needs at [`MAX_DEPTH`], even in a debug build. Only the
/// pages that are used take memory.
pub const STACK_SIZE: usize = 32 << 20;

/// What a missing field reads as.
pub static NULL: Value = Value::Null;

/// Reads and writes of nested fields. They never fail: what is missing reads as null or empty.
pub trait Fields {
    fn at(&self, keys: &[&str]) -> &Value;

    /// The map at `keys`, replacing whatever else stands in its way.
    fn map_mut(&mut self, keys: &[&str]) -> &mut Map<String, Value>;

    /// Removes a field of the map at `keys`, if there is one.
    fn remove_at(&mut self, keys: &[&str], field: &str) -> Option<Value>;

    fn text(&self, keys: &[&str]) -> &str {
        self.at(keys).as_str().unwrap_or_default()
    }

    fn list(&self, keys: &[&str]) -> &[Value] {
        self.at(keys).as_array().map_or(&[], Vec::as_slice)
    }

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

/// One stored version of one object, in the form of the API server's `preconditions`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub uid: String,
    pub resource_version: String,
}

impl Revision {
    pub fn of(object: &Value) -> Self {
        Self {
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
        }
    }
}

/// What names one object. The namespace of a cluster-scoped object is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectId {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of(object: &Value) -> Self {
        Self::new(
            object.api_version(),
            object.kind(),
            object.namespace(),
            object.name(),
        )
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// Tells two values apart within one process.
pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// A name for any text, the same in every release.
pub fn short_hash(text: &str) -> String {
    format!(
        "{:.24}",
        hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
    )
}

/// Removes `.` and `..` segments and doubled slashes, as Go's `path.Clean` does.
pub fn clean_path(path: &str) -> String {
    let rooted = path.starts_with('/');
    let mut kept = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." if kept.last().is_some_and(|last| *last != "..") => drop(kept.pop()),
            ".." if rooted => {}
            _ => kept.push(segment),
        }
    }
    match (rooted, kept.join("/")) {
        (true, joined) => format!("/{joined}"),
        (false, joined) if joined.is_empty() => ".".into(),
        (false, joined) => joined,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn writes_make_their_own_way() {
        let mut object = json!({"metadata": "text"});
        object
            .map_mut(&["metadata", "labels"])
            .insert("a".into(), json!("b"));
        assert_eq!(object, json!({"metadata": {"labels": {"a": "b"}}}));
        assert_eq!(object.text(&["metadata", "labels", "a", "deeper"]), "");
    }

    #[test]
    fn paths_are_cleaned_lexically() {
        for (path, clean) in [
            ("/a/../../b//c/.", "/b/c"),
            ("a/../../b", "../b"),
            ("", "."),
            ("a/..", "."),
            ("/", "/"),
        ] {
            assert_eq!(clean_path(path), clean);
        }
    }
}
