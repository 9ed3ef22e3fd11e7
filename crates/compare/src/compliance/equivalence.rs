//! Decides whether a merged value is equivalent to the live value, so that no update is needed.
//!
//! The irregular rules are deliberate. They match the upstream controller, and existing policies
//! depend on them.

use std::borrow::Cow;

use lintel_object::quantity::Quantity;
use lintel_object::{NULL, json};
use serde_json::{Map, Value};

/// The state of one comparison between a merged value and a live value.
pub struct Equivalence {
    /// Whether an empty map counts as absent, and so does a zero value in [`Self::values_match`].
    lenient: bool,
    /// Set when the comparison meets a key that the live value lacks.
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

    /// Compares the values of a top-level field, or two list items that might be paired.
    pub fn values_match(&mut self, merged: &Value, live: &Value) -> bool {
        match (merged, live) {
            (Value::Object(merged), Value::Object(live)) => self.maps_match(merged, live),
            // Upstream swaps the two arguments here.
            (Value::Array(merged), Value::Array(live)) => self.lists_match(live, merged),
            (Value::Array(merged), Value::Null) => merged.is_empty(),
            (Value::Object(_) | Value::Array(_), _) => false,
            (other, Value::Null) | (Value::Null, other)
                if self.lenient && (is_zero(other) || other == "") =>
            {
                true
            }
            _ => json::format_like_go(merged) == json::format_like_go(live),
        }
    }

    pub fn maps_match(&mut self, merged: &Map<String, Value>, live: &Map<String, Value>) -> bool {
        merged.len() >= live.len()
            && merged
                .iter()
                .all(|(key, merged)| self.fields_match(merged, live.get(key).unwrap_or(&NULL)))
    }

    /// Compares the values of one key of a map. Strings that are quantities are compared as
    /// quantities, and `0` or `false` matches an absent key.
    pub fn fields_match(&mut self, merged: &Value, live: &Value) -> bool {
        match (merged, live) {
            (Value::Object(merged), Value::Object(live)) => self.maps_match(merged, live),
            (Value::Object(merged), _) => self.lenient && merged.is_empty(),
            (Value::Array(merged), Value::Array(live)) => self.lists_match(merged, live),
            (Value::Array(merged), _) => merged.is_empty(),
            (Value::String(text), _) => match Quantity::parse(text) {
                Some(quantity) => live.as_str().and_then(Quantity::parse) == Some(quantity),
                None => *text == json::format_like_go(live),
            },
            (_, Value::Null) if is_zero(merged) => {
                self.absent_key = true;
                true
            }
            _ => json::format_like_go(merged) == json::format_like_go(live),
        }
    }

    /// Compares two lists in any order. Maps inside a list are always compared leniently.
    pub fn lists_match(&mut self, merged: &[Value], live: &[Value]) -> bool {
        if merged.len() != live.len() {
            return false;
        }
        let mut item_rules = Self::lenient();
        let is_same = sorted(merged)
            .into_iter()
            .zip(sorted(live))
            .all(|pair| match pair {
                (Value::Object(merged), Value::Object(live)) => item_rules.maps_match(merged, live),
                (merged, live) => json::format_like_go(merged) == json::format_like_go(live),
            });
        self.absent_key |= item_rules.absent_key;
        is_same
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

/// Formats a value like Go's `%v`, but with nested lists sorted.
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
        scalar => json::format_like_go(scalar),
    }
}
