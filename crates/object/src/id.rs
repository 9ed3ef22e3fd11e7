//! Identifiers of an object and of its stored versions.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Fields;

/// One stored version of an object. It serializes as the `preconditions` of a delete request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub uid: String,
    pub resource_version: String,
}

impl Revision {
    pub fn from_object(object: &Value) -> Self {
        Self {
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
        }
    }
}

/// The identity of an object. `namespace` is empty for a cluster-scoped object.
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

    /// An id without a name. It stands for all objects of a kind in `namespace`, or in the whole
    /// cluster if that is empty.
    pub fn collection(api_version: &str, kind: &str, namespace: &str) -> Self {
        Self::new(api_version, kind, namespace, "")
    }

    pub fn from_object(object: &Value) -> Self {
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
