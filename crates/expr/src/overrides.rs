//! Values that a test gives in place of what a cluster would answer.

use std::collections::HashMap;

use lintel_object::{Fields, json};
use serde_json::Value;

/// The variables from a Values file. Each value is a map from variable names to their values.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub all_rules: Value,
    pub by_rule: HashMap<String, Value>,
}

impl Overrides {
    /// The variables of one rule, or null if there are none. An autogen rule inherits those that
    /// the file gives under its original's name.
    pub fn for_rule(&self, rule: &str) -> Value {
        let named = |name: &str| self.by_rule.get(name);
        let own = named(rule)
            .or_else(|| named(rule.strip_prefix("autogen-cronjob-")?))
            .or_else(|| named(rule.strip_prefix("autogen-")?));

        let mut values = self.all_rules.clone();
        if let Some(own) = own {
            json::overlay(&mut values, own);
        }
        values
    }
}

/// Merges `value` in at a path such as `request.object.metadata.labels."example.com/team"`.
pub fn set_dotted(root: &mut Value, path: &str, value: &Value) {
    let mut quoted = false;
    let keys = path.split(|c| {
        quoted ^= c == '"';
        c == '.' && !quoted
    });
    let mut place = root;
    for key in keys {
        let entry = place.map_mut(&[]).entry(key.trim_matches('"'));
        place = entry.or_insert(Value::Null);
    }
    json::overlay(place, value);
}
