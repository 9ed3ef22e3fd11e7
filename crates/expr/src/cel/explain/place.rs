//! Where in the object a value of an expression lies.

use lintel_object::FieldPath;
use serde_json::Value;

/// A field of the object, which may be missing.
#[derive(Clone)]
pub struct Place<'a> {
    pub path: FieldPath,
    pub value: Option<&'a Value>,
    /// Whether the expression reads the field's value, and not its key or something inside it.
    pub is_exact: bool,
}

impl<'a> Place<'a> {
    pub fn field(&self, key: &str) -> Self {
        Self {
            path: self.path.key(key),
            value: self.value.and_then(|value| value.get(key)),
            is_exact: true,
        }
    }

    pub fn item(&self, index: usize) -> Self {
        let value = self.value.and_then(|value| value.get(index));
        let path = match value {
            Some(item) => self.path.item(index, item),
            None => self.path.index(index),
        };
        Self {
            path,
            value,
            is_exact: true,
        }
    }

    pub fn inexact(self) -> Self {
        Self {
            is_exact: false,
            ..self
        }
    }
}
