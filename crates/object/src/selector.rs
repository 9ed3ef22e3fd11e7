//! Label selectors. As in Kyverno, `matchLabels` may hold wildcards.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::{FieldError, FieldPath, Fields, glob};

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
    /// Reads the form that `kubectl -l` takes, as in `app=web,tier notin (db,cache),!old`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut is_in_list = false;
        let terms = text.split(|c| {
            is_in_list = c == '(' || is_in_list && c != ')';
            c == ',' && !is_in_list
        });
        let requirement = |term: &str| {
            Requirement::parse(term.trim()).ok_or_else(|| {
                format!(
                    "cannot read `{term}`; write KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY or !KEY"
                )
            })
        };
        let match_expressions = terms
            .filter(|_| !text.trim().is_empty())
            .map(requirement)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            match_expressions,
            ..Self::default()
        })
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn check(&self, at: &FieldPath) -> Result<(), FieldError> {
        for (
            index,
            Requirement {
                operator, values, ..
            },
        ) in self.match_expressions.iter().enumerate()
        {
            let takes_values = matches!(operator, Operator::In | Operator::NotIn);
            if takes_values == values.is_empty() {
                let rule = if takes_values {
                    "needs at least one value"
                } else {
                    "takes no values"
                };
                return Err(FieldError::new(
                    &at.key("matchExpressions").index(index),
                    format!("{operator:?} {rule}"),
                ));
            }
        }
        Ok(())
    }

    pub fn matches(&self, labels: &Value) -> bool {
        has_all(&self.match_labels, labels)
            && self.match_expressions.iter().all(|rule| rule.holds(labels))
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let is_word = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        let bare = term.strip_prefix('!').map(str::trim_start);
        let written = bare.unwrap_or(term);
        let (key, rest) = written.split_at(written.find(|c| !is_word(c)).unwrap_or(written.len()));
        let rest = rest.trim_start();
        let listed = |word: &str| {
            rest.strip_prefix(word)?
                .trim_start()
                .strip_prefix('(')?
                .strip_suffix(')')
        };
        let (operator, values) = match (bare, rest) {
            (Some(_), "") => (Operator::DoesNotExist, None),
            (Some(_), _) => return None,
            (None, "") => (Operator::Exists, None),
            (None, _) => match rest.strip_prefix("!=").or_else(|| listed("notin")) {
                Some(values) => (Operator::NotIn, Some(values)),
                None => (
                    Operator::In,
                    Some(
                        rest.strip_prefix("==")
                            .or(rest.strip_prefix('='))
                            .or(listed("in"))?,
                    ),
                ),
            },
        };
        let values: Vec<String> = values
            .iter()
            .flat_map(|list| list.split(','))
            .map(|it| it.trim().into())
            .collect();
        let is_sound = !key.is_empty() && values.iter().all(|value| value.chars().all(is_word));
        is_sound.then(|| Self {
            key: key.into(),
            operator,
            values,
        })
    }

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

/// Prints in the form that [`Selector::parse`] reads.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self
            .match_labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(
            |Requirement {
                 key,
                 operator,
                 values,
             }| match operator {
                Operator::In => format!("{key} in ({})", values.join(",")),
                Operator::NotIn => format!("{key} notin ({})", values.join(",")),
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
            },
        );
        f.write_str(&labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

/// Whether each pair of wildcards matches some entry of a label or annotation map.
pub fn has_all(wanted: &BTreeMap<String, String>, found: &Value) -> bool {
    wanted.iter().all(|(key, value)| {
        found
            .entries(&[])
            .any(|found| glob::matches(key, found.0) && glob::matches(value, found.1.text(&[])))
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

    #[test]
    fn the_text_form() {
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
