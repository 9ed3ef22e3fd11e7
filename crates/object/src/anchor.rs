//! Kyverno's anchors: parentheses around a key in a pattern or patch, such as `=(key)`.

use serde_json::Value;

/// A marker on a key that changes how the key is matched or patched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Anchor {
    /// `(key)`: the sibling fields apply only if this field matches.
    Condition,
    /// `<(key)`: the whole rule applies only if this field matches.
    Global,
    /// `=(key)`: the field must match if it exists.
    Equality,
    /// `X(key)`: the field must not exist.
    Negation,
    /// `^(key)`: at least one item of the list must match.
    Existence,
    /// `+(key)`: sets the field unless it exists.
    AddIfAbsent,
}

impl Anchor {
    /// Splits a key as it appears in a policy into its anchor, if any, and the field name.
    pub fn split(raw_key: &str) -> (Option<Self>, &str) {
        match Self::parse(raw_key) {
            Some((anchor, key)) => (Some(anchor), key),
            None => (None, raw_key),
        }
    }

    fn parse(raw_key: &str) -> Option<(Self, &str)> {
        // Nearly every key ends here, before the slower trimming.
        if raw_key.ends_with(|c: char| c.is_ascii_alphanumeric()) {
            return None;
        }
        let (prefix, key) = raw_key.trim().strip_suffix(')')?.split_once('(')?;
        if key.is_empty() {
            return None;
        }
        let anchor = match prefix {
            "" => Self::Condition,
            "<" => Self::Global,
            "=" => Self::Equality,
            "X" => Self::Negation,
            "^" => Self::Existence,
            "+" => Self::AddIfAbsent,
            _ => return None,
        };
        Some((anchor, key))
    }

    /// Whether any key at any depth of `value` has one of `anchors`.
    pub fn any_in(anchors: &[Self], value: &Value) -> bool {
        match value {
            Value::Object(map) => map.iter().any(|(key, value)| {
                Self::parse(key).is_some_and(|(anchor, _)| anchors.contains(&anchor))
                    || Self::any_in(anchors, value)
            }),
            Value::Array(items) => items.iter().any(|item| Self::any_in(anchors, item)),
            _ => false,
        }
    }
}
