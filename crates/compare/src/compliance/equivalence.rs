//! When a merged value counts as the live one. The quirks are upstream's: policies in the field
//! rely on them.

use std::borrow::Cow;

use lintel_object::quantity::Quantity;
use lintel_object::{NULL, json};
use serde_json::{Map, Value};

pub struct Equivalence {
    /// Lets an empty map, and at the top level any zero value, stand for an absent one.
    lenient: bool,
    /// Set when a key is passed over for being absent.
    pub absent_key: bool,
}

impl Equivalence {
    pub fn strict() -> Self {
        Self {
            lenient: false,
            absent_key: false,
        }
    }

    pub fn lenient() -> Self {
        Self {
            lenient: true,
            absent_key: false,
        }
    }

    pub fn top_level(&mut self, merged: &Value, live: &Value) -> bool {
        match (merged, live) {
            (Value::Object(merged), Value::Object(live)) => self.maps(merged, live),
            // Upstream has the two sides the other way round here.
            (Value::Array(merged), Value::Array(live)) => self.lists(live, merged),
            (Value::Array(merged), Value::Null) => merged.is_empty(),
            (Value::Object(_) | Value::Array(_), _) => false,
            (other, Value::Null) | (Value::Null, other)
                if self.lenient && (is_zero(other) || other == "") =>
            {
                true
            }
            _ => json::printed(merged) == json::printed(live),
        }
    }

    pub fn maps(&mut self, merged: &Map<String, Value>, live: &Map<String, Value>) -> bool {
        merged.len() >= live.len()
            && merged
                .iter()
                .all(|(key, merged)| self.field(merged, live.get(key).unwrap_or(&NULL)))
    }

    pub fn field(&mut self, merged: &Value, live: &Value) -> bool {
        match (merged, live) {
            (Value::Object(merged), Value::Object(live)) => self.maps(merged, live),
            (Value::Object(merged), _) => self.lenient && merged.is_empty(),
            (Value::Array(merged), Value::Array(live)) => self.lists(merged, live),
            (Value::Array(merged), _) => merged.is_empty(),
            (Value::String(text), _) => match Quantity::parse(text) {
                Some(quantity) => live.as_str().and_then(Quantity::parse) == Some(quantity),
                None => *text == json::printed(live),
            },
            (_, Value::Null) if is_zero(merged) => {
                self.absent_key = true;
                true
            }
            _ => json::printed(merged) == json::printed(live),
        }
    }

    /// Order does not count, and maps inside a list are always compared leniently.
    pub fn lists(&mut self, merged: &[Value], live: &[Value]) -> bool {
        if merged.len() != live.len() {
            return false;
        }
        let mut inner = Self::lenient();
        let same = sorted(merged)
            .into_iter()
            .zip(sorted(live))
            .all(|pair| match pair {
                (Value::Object(merged), Value::Object(live)) => inner.maps(merged, live),
                (merged, live) => json::printed(merged) == json::printed(live),
            });
        self.absent_key |= inner.absent_key;
        same
    }
}

fn is_zero(value: &Value) -> bool {
    value == false || value.as_f64() == Some(0.0)
}

fn sorted(items: &[Value]) -> Vec<&Value> {
    let mut sorted: Vec<_> = items.iter().collect();
    sorted.sort_by_cached_key(|item| sort_key(item));
    sorted
}

/// The printed form, with nested lists sorted too.
fn sort_key(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Array(items) => {
            let mut keys: Vec<_> = items.iter().map(sort_key).collect();
            keys.sort();
            format!("[{}]", keys.join(" ")).into()
        }
        Value::Object(map) => {
            let entries: Vec<_> = map
                .iter()
                .map(|(key, value)| format!("{key}:{}", sort_key(value)))
                .collect();
            format!("map[{}]", entries.join(" ")).into()
        }
        scalar => json::printed(scalar),
    }
}
