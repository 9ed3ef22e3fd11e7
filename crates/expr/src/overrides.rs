//! Values that a test gives in place of what a cluster would answer.

use std::collections::HashMap;

use lintel_object::{Fields, json};
use serde_json::Value;

/// Each value is a map from variable names to their values.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub all_rules: Value,
    pub by_rule: HashMap<String, Value>,
}

impl Overrides {
    /// Null if there are none. A copy for Pod controllers has those of its original.
    pub fn for_rule(&self, rule: &str) -> Value {
        let mut values = self.all_rules.clone();
        let names = [
            Some(rule),
            rule.strip_prefix("autogen-cronjob-"),
            rule.strip_prefix("autogen-"),
        ];
        if let Some(own) = names.into_iter().find_map(|name| self.by_rule.get(name?)) {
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
    let place = keys.fold(root, |here, key| {
        here.map_mut(&[])
            .entry(key.trim_matches('"'))
            .or_insert(Value::Null)
    });
    json::overlay(place, value);
}
