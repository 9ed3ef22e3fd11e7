//! The operators of Kyverno's conditions, each of which compares a `key` with a `value`.
//!
//! Operands of the wrong type are never an error. They make an ordering or a set test false.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashSet;

use lintel_object::go::duration::Duration;
use lintel_object::quantity::Quantity;
use lintel_object::{glob, json};
use serde::Deserialize;
use serde_json::Value;

use crate::scalar::Term;

/// A list is put in a hash set only if it has this many items, and is searched this many times.
const MIN_INDEXED_ITEMS: usize = 16;

/// The `operator` of a condition in preconditions or a deny rule.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Operator {
    #[serde(alias = "Equal")]
    Equals,
    #[serde(alias = "NotEqual")]
    NotEquals,
    In,
    NotIn,
    AnyIn,
    AllIn,
    AnyNotIn,
    AllNotIn,
    GreaterThan,
    GreaterThanOrEquals,
    LessThan,
    LessThanOrEquals,
    DurationGreaterThan,
    DurationGreaterThanOrEquals,
    DurationLessThan,
    DurationLessThanOrEquals,
}

impl Operator {
    /// Evaluates the condition. A null key makes every operator false.
    pub fn evaluate(self, key: &Value, value: &Value) -> bool {
        if key.is_null() {
            return false;
        }
        let membership = || self.count_members(key, value);
        let order = || compare(key, value);
        let duration_order = || Some(to_duration(key)?.cmp(&to_duration(value)?));
        match self {
            Self::Equals => equals(key, value),
            Self::NotEquals => !equals(key, value),
            Self::In => legacy_in(key, value) == Some(true),
            Self::NotIn => legacy_in(key, value) == Some(false),
            Self::AnyIn => membership().is_some_and(|count| count.inside > 0),
            Self::AllIn => membership().is_some_and(|count| count.outside == 0),
            Self::AnyNotIn => membership().is_some_and(|count| count.outside > 0),
            Self::AllNotIn => membership().is_some_and(|count| count.inside == 0),
            Self::GreaterThan => order().is_some_and(Ordering::is_gt),
            Self::GreaterThanOrEquals => order().is_some_and(Ordering::is_ge),
            Self::LessThan => order().is_some_and(Ordering::is_lt),
            Self::LessThanOrEquals => order().is_some_and(Ordering::is_le),
            Self::DurationGreaterThan => duration_order().is_some_and(Ordering::is_gt),
            Self::DurationGreaterThanOrEquals => duration_order().is_some_and(Ordering::is_ge),
            Self::DurationLessThan => duration_order().is_some_and(Ordering::is_lt),
            Self::DurationLessThanOrEquals => duration_order().is_some_and(Ordering::is_le),
        }
    }

    /// Returns the words that go between the key and the value in a message about a true condition.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Equals => "matches",
            Self::NotEquals => "does not match",
            Self::In | Self::AnyIn | Self::AllIn => "is in",
            Self::NotIn | Self::AnyNotIn | Self::AllNotIn => "is not in",
            Self::GreaterThan | Self::DurationGreaterThan => "is more than",
            Self::GreaterThanOrEquals | Self::DurationGreaterThanOrEquals => "is at least",
            Self::LessThan | Self::DurationLessThan => "is less than",
            Self::LessThanOrEquals | Self::DurationLessThanOrEquals => "is at most",
        }
    }

    /// Estimates how many comparisons evaluating a condition takes. Plain strings are looked up in
    /// a hash set, but a wildcard must be compared with every item of the other list.
    pub fn cost(key: &Value, value: &Value) -> usize {
        let (Value::Array(keys), Value::Array(values)) = (key, value) else {
            return 1;
        };
        let count_wildcards = |items: &[Value]| {
            items
                .iter()
                .filter(|item| item.as_str().is_none_or(glob::has_wildcard))
                .count()
        };
        keys.len()
            + values.len()
            + count_wildcards(keys) * values.len()
            + count_wildcards(values) * keys.len()
    }

    /// For `AnyIn` and `AnyNotIn` with a list as the key, returns the items that make the condition
    /// true. Otherwise returns the whole key.
    pub fn matching_items(self, key: &Value, value: &Value) -> Value {
        if matches!(self, Self::AnyIn | Self::AnyNotIn)
            && let Value::Array(items) = key
            && let Some(set) = self.value_set(key, value)
        {
            let keeps_members = self == Self::AnyIn;
            return items
                .iter()
                .filter(|item| set.contains(&json::format_like_go(item)) == keeps_members)
                .cloned()
                .collect();
        }
        key.clone()
    }

    /// Returns `None` if the key or the value has a type that set operators do not accept.
    fn count_members(self, key: &Value, value: &Value) -> Option<MemberCount> {
        let items = match key {
            Value::Array(items) => items.as_slice(),
            Value::Object(_) => return None,
            scalar => std::slice::from_ref(scalar),
        };
        let set = self.value_set(key, value)?;
        let inside = items
            .iter()
            .filter(|item| set.contains(&json::format_like_go(item)))
            .count();
        Some(MemberCount {
            inside,
            outside: items.len() - inside,
        })
    }

    /// Interprets `value` as a set. As in Kyverno, the interpretation depends on whether `key` is a
    /// list.
    fn value_set<'a>(self, key: &Value, value: &'a Value) -> Option<ValueSet<'a>> {
        let items = match value {
            Value::Array(items) => items.iter().map(json::format_like_go).collect(),
            Value::String(text) => {
                if let Some(range @ Term::Within(..)) = Term::parse_range(text) {
                    return Some(ValueSet::Range { text, range });
                }
                let listed = parse_string_list(text);
                if !key.is_array() {
                    return Some(ValueSet::Text {
                        glob: text,
                        listed: listed.unwrap_or_default(),
                    });
                }
                match listed {
                    Some(listed) => listed.into_iter().map(Cow::Owned).collect(),
                    None => vec![text.into()],
                }
            }
            Value::Number(_) | Value::Bool(_)
                if key.is_array() && matches!(self, Self::AnyIn | Self::AnyNotIn) =>
            {
                vec![json::format_like_go(value)]
            }
            _ => return None,
        };
        let lookups = key.as_array().map_or(1, Vec::len);
        Some(ValueSet::from_items(items, lookups))
    }
}

/// How many items of the key are in the value, and how many are not.
struct MemberCount {
    inside: usize,
    outside: usize,
}

/// The `value` of a set operator such as `AnyIn`.
enum ValueSet<'a> {
    /// A list. An item matches a key if either one matches the other as a wildcard.
    List(Vec<Cow<'a, str>>),
    /// The same as `List`, but indexed because comparing every pair would be slow.
    Indexed {
        plain: HashSet<Cow<'a, str>>,
        wildcards: Vec<Cow<'a, str>>,
    },
    /// A range such as `1-10`.
    Range { text: &'a str, range: Term },
    /// A string that is compared with a scalar key. It is used as a wildcard, and also as a list if
    /// it is a JSON array of strings.
    Text { glob: &'a str, listed: Vec<String> },
}

impl<'a> ValueSet<'a> {
    /// `lookups` is the number of times that the set will be searched.
    fn from_items(items: Vec<Cow<'a, str>>, lookups: usize) -> Self {
        if items.len().min(lookups) < MIN_INDEXED_ITEMS {
            return Self::List(items);
        }
        let (wildcards, plain): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|item| glob::has_wildcard(item));
        Self::Indexed {
            plain: plain.into_iter().collect(),
            wildcards,
        }
    }

    fn contains(&self, key: &str) -> bool {
        let matches_key = |item: &Cow<str>| glob::matches(item, key) || glob::matches(key, item);
        match self {
            Self::List(items) => items.iter().any(matches_key),
            Self::Indexed { plain, wildcards } => {
                plain.contains(key)
                    || wildcards.iter().any(matches_key)
                    || glob::has_wildcard(key) && plain.iter().any(matches_key)
            }
            Self::Range { text, range } => *text == key || range.matches(&key.into()),
            Self::Text { glob, listed } => {
                glob::matches(glob, key) || listed.iter().any(|item| item == key)
            }
        }
    }
}

/// Parses a JSON array of strings.
fn parse_string_list(text: &str) -> Option<Vec<String>> {
    if !text.trim_start().starts_with('[') {
        return None;
    }
    serde_json::from_str(text).ok()
}

/// Evaluates the older `In` operator, of which `NotIn` is the negation. Returns `None` for operand
/// types that make both operators false.
fn legacy_in(key: &Value, value: &Value) -> Option<bool> {
    let listed: Vec<Cow<str>> = match value {
        Value::Array(items) => items.iter().map(json::format_like_go).collect(),
        Value::String(text) => match key {
            Value::Array(items) if *items == [text.as_str()] => return Some(true),
            Value::String(_) | Value::Number(_) | Value::Bool(_)
                if glob::matches(text, &json::format_like_go(key)) =>
            {
                return Some(true);
            }
            _ => parse_string_list(text)?
                .into_iter()
                .map(Cow::Owned)
                .collect(),
        },
        _ => return None,
    };
    match key {
        Value::Object(_) => None,
        Value::Array(items) => {
            let listed: HashSet<_> = listed.into_iter().collect();
            Some(
                items
                    .iter()
                    .all(|item| listed.contains(&json::format_like_go(item))),
            )
        }
        // Items are wildcards only for a scalar key and a real list.
        _ if value.is_array() => Some(ValueSet::List(listed).contains(&json::format_like_go(key))),
        _ => Some(listed.contains(&json::format_like_go(key))),
    }
}

/// A string key is compared as a duration, else as a quantity, else with `value` as a wildcard.
fn equals(key: &Value, value: &Value) -> bool {
    match (key, value) {
        (Value::Number(key), Value::String(text)) => text.parse().ok() == key.as_f64(),
        (Value::String(text), _) => {
            match compare_durations(key, value).or_else(|| compare_quantities(key, value)) {
                Some(order) => order.is_eq(),
                None => value
                    .as_str()
                    .is_some_and(|value| glob::matches(value, text)),
            }
        }
        _ => json::equal(key, value),
    }
}

/// Orders two operands as the first type that fits both: durations, quantities, numbers or semantic
/// versions.
fn compare(key: &Value, value: &Value) -> Option<Ordering> {
    let number = |operand: &Value| operand.as_f64().or_else(|| operand.as_str()?.parse().ok());
    let version = |operand: &Value| semver::Version::parse(operand.as_str()?).ok();
    compare_durations(key, value)
        .or_else(|| compare_quantities(key, value))
        // A numeric string as the key counts as seconds if the value is a duration.
        .or_else(|| compare_durations(&number(key)?.into(), value))
        .or_else(|| number(key)?.partial_cmp(&number(value)?))
        .or_else(|| Some(version(key)?.cmp_precedence(&version(value)?)))
}

/// At least one operand must be a duration string with a unit. The other may be a number of
/// seconds.
fn compare_durations(key: &Value, value: &Value) -> Option<Ordering> {
    let parse = |operand: &Value| Duration::parse(operand.as_str().filter(|text| *text != "0")?);
    match (parse(key), parse(value)) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        (Some(left), None) => Some(left.cmp(&Duration::from_seconds(value.as_f64()?))),
        (None, Some(right)) => Some(Duration::from_seconds(key.as_f64()?).cmp(&right)),
        (None, None) => None,
    }
}

fn compare_quantities(key: &Value, value: &Value) -> Option<Ordering> {
    Some(Quantity::parse(key.as_str()?)?.cmp(&Quantity::parse(value.as_str()?)?))
}

/// Converts a number of seconds or a duration string.
fn to_duration(operand: &Value) -> Option<Duration> {
    operand
        .as_f64()
        .map(Duration::from_seconds)
        .or_else(|| Duration::parse(operand.as_str()?))
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml::parse;
    use serde_json::json;

    use super::*;

    #[test]
    fn each_operator_gives_the_expected_result() {
        let cases = "
            - [1, Equals, '1', true]
            - ['1', Equals, 1, false]
            - ['true', Equals, true, false]
            - ['1.10', Equals, '1.1', true]
            - [1h, Equals, 3600, true]
            - [nginx, Equal, 'ng*', true]
            - [[1, 2], Equals, [1.0, 2], true]
            - ['1', NotEquals, x, true]
            - [null, NotEquals, x, false]
            - [2Gi, GreaterThan, 1024Mi, true]
            - [1Gi, GreaterThan, 5, false]
            - [100m, LessThan, 1, false]
            - ['10', GreaterThanOrEquals, 9, true]
            - ['30', LessThan, 1h, true]
            - [1.10.0, LessThanOrEquals, 1.9.0, false]
            - [90, DurationGreaterThan, 1m, true]
            - ['*', AnyIn, [a], true]
            - [[a, b], AnyIn, 'b*', true]
            - [[12345678], AllIn, [12345678.0], true]
            - [[], AllIn, [a], true]
            - [[], AnyNotIn, [a], false]
            - [[5, 11], AnyNotIn, 1-10, true]
            - [[5, 11], AllNotIn, 1-10, false]
            - [b, AnyIn, '[\"a\", \"b\"]', true]
            - [b, AnyNotIn, '2', true]
            - [b, AnyNotIn, null, false]
            - [{a: b}, AnyNotIn, [a], false]
            - [[1], AnyIn, 1, true]
            - [b, NotIn, a, false]
            - [b, NotIn, [a], true]
            - [[a, b], In, [a, 'b*'], false]
            - [[a, b], NotIn, [a], true]";
        let cases: Vec<(Value, Operator, Value, bool)> =
            serde_json::from_value(parse(cases).unwrap()).unwrap();
        for (key, operator, value, holds) in cases {
            assert_eq!(
                operator.evaluate(&key, &value),
                holds,
                "{key} {operator:?} {value}"
            );
        }
    }

    #[test]
    fn indexed_lists_still_match_wildcards() {
        let numbered = |prefix: &str| (0..50).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>();
        let allowed = json!([numbered("a"), vec!["b*".into()]].concat());
        let key = json!([numbered("a"), numbered("b"), vec!["a4?".into(), "c".into()]].concat());
        assert_eq!(
            Operator::AnyNotIn.matching_items(&key, &allowed),
            json!(["c"])
        );
    }
}
