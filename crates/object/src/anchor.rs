//! The brackets around a key that change what it asks for.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Anchor {
    /// `(key)`: the rest applies only if this matches.
    Condition,
    /// `<(key)`: the whole rule applies only if this matches.
    Global,
    /// `=(key)`: must match if it is there.
    Equality,
    /// `X(key)`: must not be there.
    Negation,
    /// `^(key)`: some item must match.
    Existence,
    /// `+(key)`: set it unless it is there.
    AddIfAbsent,
}

impl Anchor {
    /// The anchor of a written key, and the bare key.
    pub fn split(written: &str) -> (Option<Self>, &str) {
        let Some((sign, key)) = written
            .trim()
            .strip_suffix(')')
            .and_then(|open| open.split_once('('))
        else {
            return (None, written);
        };
        let anchor = match sign {
            _ if key.is_empty() => return (None, written),
            "" => Self::Condition,
            "<" => Self::Global,
            "=" => Self::Equality,
            "X" => Self::Negation,
            "^" => Self::Existence,
            "+" => Self::AddIfAbsent,
            _ => return (None, written),
        };
        (Some(anchor), key)
    }

    /// Whether any key at any depth of `value` has one of `anchors`.
    pub fn occurs(anchors: &[Self], value: &Value) -> bool {
        match value {
            Value::Object(map) => map.iter().any(|(key, value)| {
                Self::split(key)
                    .0
                    .is_some_and(|anchor| anchors.contains(&anchor))
                    || Self::occurs(anchors, value)
            }),
            Value::Array(items) => items.iter().any(|item| Self::occurs(anchors, item)),
            _ => false,
        }
    }
}
