//! Label selectors. As in Kyverno, `matchLabels` may hold wildcards.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{FieldError, FieldPath, Fields, glob};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn check(&self, at: &FieldPath) -> Result<(), FieldError> {
        for (index, Requirement { operator, values, .. }) in self.match_expressions.iter().enumerate() {
            let takes_values = matches!(operator, Operator::In | Operator::NotIn);
            if takes_values == values.is_empty() {
                let rule = if takes_values { "needs at least one value" } else { "takes no values" };
                return Err(FieldError::new(&at.key("matchExpressions").index(index), format!("{operator:?} {rule}")));
            }
        }
        Ok(())
    }

    pub fn matches(&self, labels: &Value) -> bool {
        has_all(&self.match_labels, labels) && self.match_expressions.iter().all(|rule| rule.holds(labels))
    }
}

impl Requirement {
    fn holds(&self, labels: &Value) -> bool {
        let label = labels.get(&self.key);
        let listed = || label.is_some_and(|label| self.values.iter().any(|value| label == value));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
        }
    }
}

/// Whether each pair of wildcards matches some entry of a label or annotation map.
pub fn has_all(wanted: &BTreeMap<String, String>, found: &Value) -> bool {
    wanted.iter().all(|(key, value)| {
        found.entries(&[]).any(|found| glob::matches(key, found.0) && glob::matches(value, found.1.text(&[])))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn labels_and_expressions_must_all_hold() {
        let selector: Selector = serde_json::from_value(json!({
            "matchLabels": {"team*": "pay-?"},
            "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["db"]}, {"key": "old", "operator": "DoesNotExist"}],
        }))
        .unwrap();
        assert!(selector.matches(&json!({"team-a": "pay-1"})));
        assert!(!selector.matches(&json!({"team-a": "pay-1", "tier": "db"})));
        assert!(!selector.matches(&json!({"team-a": "pay-1", "old": ""})));
        assert!(!selector.matches(&Value::Null));
    }
}
