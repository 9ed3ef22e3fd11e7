//! Label selectors. As in Kyverno, `matchLabels` may hold wildcards.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::{FieldError, FieldPath, Fields, glob};

/// The label that the API server gives each Namespace, with its name as the value.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A Kubernetes label selector. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Requirement>,
}

/// One entry of `matchExpressions`.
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
    /// Parses the syntax of `kubectl -l`, as in `app=web,tier notin (db,cache),!old`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut selector = Self::default();
        if text.trim().is_empty() {
            return Ok(selector);
        }

        let mut in_parentheses = false;
        let terms = text.split(|c| {
            in_parentheses = c == '(' || in_parentheses && c != ')';
            c == ',' && !in_parentheses
        });
        for term in terms {
            let requirement = Requirement::parse(term.trim()).ok_or_else(|| {
                format!(
                    "cannot read `{term}`; write KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY or !KEY"
                )
            })?;
            selector.match_expressions.push(requirement);
        }
        Ok(selector)
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Checks that `In` and `NotIn` have values, and that the other operators have none.
    pub fn validate(&self, at: &FieldPath) -> Result<(), FieldError> {
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            let operator = requirement.operator;
            let problem = match (operator, requirement.values.as_slice()) {
                (Operator::In | Operator::NotIn, []) => "needs at least one value",
                (Operator::Exists | Operator::DoesNotExist, [_, ..]) => "takes no values",
                _ => continue,
            };
            let path = at.key("matchExpressions").index(index);
            return Err(FieldError::new(&path, format!("{operator:?} {problem}")));
        }
        Ok(())
    }

    pub fn matches(&self, labels: &Value) -> bool {
        matches_all(&self.match_labels, labels)
            && self
                .match_expressions
                .iter()
                .all(|requirement| requirement.matches(labels))
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let is_negated = term.starts_with('!');
        let term = term.strip_prefix('!').map_or(term, str::trim_start);
        let key_end = term.find(|c| !is_label_char(c)).unwrap_or(term.len());
        let (key, rest) = term.split_at(key_end);
        if key.is_empty() {
            return None;
        }

        let (operator, values) = match (is_negated, rest.trim_start()) {
            (true, "") => (Operator::DoesNotExist, Vec::new()),
            (true, _) => return None,
            (false, "") => (Operator::Exists, Vec::new()),
            (false, comparison) => {
                let (operator, list) = split_comparison(comparison)?;
                (
                    operator,
                    list.split(',')
                        .map(|value| value.trim().to_owned())
                        .collect(),
                )
            }
        };
        if !values.iter().all(|value| value.chars().all(is_label_char)) {
            return None;
        }
        Some(Self {
            key: key.into(),
            operator,
            values,
        })
    }

    fn matches(&self, labels: &Value) -> bool {
        let label = labels.get(&self.key);
        let is_listed =
            || label.is_some_and(|label| self.values.iter().any(|value| label == value));
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
        }
    }
}

fn is_label_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_./".contains(c)
}

/// Splits the text after a key, such as `!=a` or `in (a,b)`, into its operator and its
/// comma-separated values.
fn split_comparison(text: &str) -> Option<(Operator, &str)> {
    let list_after = |keyword: &str| {
        text.strip_prefix(keyword)?
            .trim_start()
            .strip_prefix('(')?
            .strip_suffix(')')
    };
    if let Some(values) = text.strip_prefix("!=").or_else(|| list_after("notin")) {
        return Some((Operator::NotIn, values));
    }
    let values = text
        .strip_prefix("==")
        .or_else(|| text.strip_prefix('='))
        .or_else(|| list_after("in"))?;
    Some((Operator::In, values))
}

/// Prints in the syntax that [`Selector::parse`] accepts.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self
            .match_labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(Requirement::to_string);
        f.write_str(&labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match self.operator {
            Operator::In => write!(f, "{key} in ({})", self.values.join(",")),
            Operator::NotIn => write!(f, "{key} notin ({})", self.values.join(",")),
            Operator::Exists => f.write_str(key),
            Operator::DoesNotExist => write!(f, "!{key}"),
        }
    }
}

/// Whether every entry of `patterns` matches some entry of `actual`, a map of labels or
/// annotations. Both keys and values may contain wildcards.
pub fn matches_all(patterns: &BTreeMap<String, String>, actual: &Value) -> bool {
    patterns.iter().all(|(key_glob, value_glob)| {
        actual.entries(&[]).any(|(key, value)| {
            glob::matches(key_glob, key) && glob::matches(value_glob, value.text(&[]))
        })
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
            "matchExpressions": [
                {"key": "tier", "operator": "NotIn", "values": ["db"]},
                {"key": "old", "operator": "DoesNotExist"},
            ],
        }))
        .unwrap();
        assert!(selector.matches(&json!({"team-a": "pay-1"})));
        assert!(!selector.matches(&json!({"team-a": "pay-1", "tier": "db"})));
        assert!(!selector.matches(&json!({"team-a": "pay-1", "old": ""})));
        assert!(!selector.matches(&Value::Null));
    }

    #[test]
    fn parses_and_prints_kubectl_syntax() {
        let selector =
            Selector::parse("a=1, b == 2,c!=3,d in (4, 5),e notin(6),x.io/f, !g").unwrap();
        assert_eq!(
            selector.to_string(),
            "a in (1),b in (2),c notin (3),d in (4,5),e notin (6),x.io/f,!g"
        );
        assert!(Selector::parse(" ").unwrap().is_empty());
        for text in ["a,", "=b", "a=b c", "!a=b", "a in b", "a>1"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
