//! The operators of conditions. A mismatch of types is false, never an error.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashSet;

use lintel_object::go::duration::Duration;
use lintel_object::quantity::Quantity;
use lintel_object::{glob, json};
use serde::Deserialize;
use serde_json::Value;

use crate::scalar::Term;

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
    pub fn holds(self, key: &Value, value: &Value) -> bool {
        let by_duration = || Some(any_duration(key)?.cmp(&any_duration(value)?));
        match self {
            _ if key.is_null() => false,
            Self::Equals => equals(key, value),
            Self::NotEquals => !equals(key, value),
            Self::In => all_listed(key, value) == Some(true),
            Self::NotIn => all_listed(key, value) == Some(false),
            Self::AnyIn => self
                .membership(key, value)
                .is_some_and(|(inside, _)| inside > 0),
            Self::AllIn => self
                .membership(key, value)
                .is_some_and(|(_, outside)| outside == 0),
            Self::AnyNotIn => self
                .membership(key, value)
                .is_some_and(|(_, outside)| outside > 0),
            Self::AllNotIn => self
                .membership(key, value)
                .is_some_and(|(inside, _)| inside == 0),
            Self::GreaterThan => order(key, value).is_some_and(Ordering::is_gt),
            Self::GreaterThanOrEquals => order(key, value).is_some_and(Ordering::is_ge),
            Self::LessThan => order(key, value).is_some_and(Ordering::is_lt),
            Self::LessThanOrEquals => order(key, value).is_some_and(Ordering::is_le),
            Self::DurationGreaterThan => by_duration().is_some_and(Ordering::is_gt),
            Self::DurationGreaterThanOrEquals => by_duration().is_some_and(Ordering::is_ge),
            Self::DurationLessThan => by_duration().is_some_and(Ordering::is_lt),
            Self::DurationLessThanOrEquals => by_duration().is_some_and(Ordering::is_le),
        }
    }

    /// The words between key and value when it holds.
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

    /// How many comparisons [`Self::holds`] may make. Only wildcards must be tried against every
    /// item.
    pub fn cost(key: &Value, value: &Value) -> usize {
        let (Value::Array(keys), Value::Array(values)) = (key, value) else {
            return 1;
        };
        let wild = |items: &[Value]| {
            items
                .iter()
                .filter(|item| item.as_str().is_none_or(glob::has_wildcard))
                .count()
        };
        keys.len() + values.len() + wild(keys) * values.len() + wild(values) * keys.len()
    }

    /// The items of a list key that make an `Any…` condition true.
    pub fn culprits(self, key: &Value, value: &Value) -> Value {
        match (self, key) {
            (Self::AnyIn | Self::AnyNotIn, Value::Array(items)) => match self.members(key, value) {
                Some(set) => {
                    let counts =
                        |item: &&Value| set.contains(&json::printed(item)) == (self == Self::AnyIn);
                    items.iter().filter(counts).cloned().collect()
                }
                None => key.clone(),
            },
            _ => key.clone(),
        }
    }

    /// How many of the key's items are in the value, and how many are not.
    fn membership(self, key: &Value, value: &Value) -> Option<(usize, usize)> {
        let items = match key {
            Value::Array(items) => items.as_slice(),
            Value::Object(_) => return None,
            scalar => std::slice::from_ref(scalar),
        };
        let set = self.members(key, value)?;
        let inside = items
            .iter()
            .filter(|item| set.contains(&json::printed(item)))
            .count();
        Some((inside, items.len() - inside))
    }

    fn members<'a>(self, key: &Value, value: &'a Value) -> Option<Members<'a>> {
        let keys = key.as_array().map(Vec::len);
        let among = |items: Vec<Cow<'a, str>>| Members::among(items, keys.unwrap_or(1));
        Some(match value {
            Value::Array(items) => among(items.iter().map(json::printed).collect()),
            Value::String(text) => match (Term::range(text), string_list(text)) {
                (Some(range @ Term::Within(..)), _) => Members::Range(text, range),
                (_, listed) if keys.is_none() => Members::Text(text, listed.unwrap_or_default()),
                (_, Some(listed)) => among(listed.into_iter().map(Cow::Owned).collect()),
                (_, None) => among(vec![text.into()]),
            },
            Value::Number(_) | Value::Bool(_)
                if keys.is_some() && matches!(self, Self::AnyIn | Self::AnyNotIn) =>
            {
                among(vec![json::printed(value)])
            }
            _ => return None,
        })
    }
}

enum Members<'a> {
    /// Items compare as wildcards in both directions.
    Few(Vec<Cow<'a, str>>),
    /// The same, indexed, where trying every pair would be slow.
    Many {
        plain: HashSet<Cow<'a, str>>,
        wild: Vec<Cow<'a, str>>,
    },
    Range(&'a str, Term),
    /// A wildcard, and the strings that it lists if it is a JSON array.
    Text(&'a str, Vec<String>),
}

impl<'a> Members<'a> {
    fn among(items: Vec<Cow<'a, str>>, lookups: usize) -> Self {
        if items.len().min(lookups) < 16 {
            return Self::Few(items);
        }
        let (wild, plain): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|item| glob::has_wildcard(item));
        Self::Many {
            plain: plain.into_iter().collect(),
            wild,
        }
    }

    fn contains(&self, key: &str) -> bool {
        let fits = |item: &Cow<str>| glob::matches(item, key) || glob::matches(key, item);
        match self {
            Self::Few(items) => items.iter().any(fits),
            Self::Many { plain, wild } => {
                plain.contains(key)
                    || wild.iter().any(fits)
                    || glob::has_wildcard(key) && plain.iter().any(fits)
            }
            Self::Range(text, range) => *text == key || range.holds(&key.into()),
            Self::Text(text, listed) => {
                glob::matches(text, key) || listed.iter().any(|item| item == key)
            }
        }
    }
}

fn string_list(text: &str) -> Option<Vec<String>> {
    text.trim_start()
        .starts_with('[')
        .then(|| serde_json::from_str(text).ok())?
}

/// The older `In` and `NotIn`. `None` makes both false.
fn all_listed(key: &Value, value: &Value) -> Option<bool> {
    let listed: Vec<Cow<str>> = match value {
        Value::Array(items) => items.iter().map(json::printed).collect(),
        Value::String(text) => match key {
            Value::Array(items) if *items == [text.as_str()] => return Some(true),
            Value::String(_) | Value::Number(_) | Value::Bool(_)
                if glob::matches(text, &json::printed(key)) =>
            {
                return Some(true);
            }
            _ => string_list(text)?.into_iter().map(Cow::Owned).collect(),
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
                    .all(|item| listed.contains(&json::printed(item))),
            )
        }
        _ if value.is_array() => Some(Members::Few(listed).contains(&json::printed(key))),
        _ => Some(listed.contains(&json::printed(key))),
    }
}

fn equals(key: &Value, value: &Value) -> bool {
    match (key, value) {
        (Value::Number(key), Value::String(text)) => text.parse().ok() == key.as_f64(),
        (Value::String(text), _) => {
            match durations(key, value).or_else(|| quantities(key, value)) {
                Some(order) => order.is_eq(),
                None => value
                    .as_str()
                    .is_some_and(|value| glob::matches(value, text)),
            }
        }
        _ => json::equal(key, value),
    }
}

fn order(key: &Value, value: &Value) -> Option<Ordering> {
    let number = |side: &Value| side.as_f64().or_else(|| side.as_str()?.parse().ok());
    let version = |side: &Value| semver::Version::parse(side.as_str()?).ok();
    (durations(key, value).or_else(|| quantities(key, value)))
        .or_else(|| durations(&number(key)?.into(), value))
        .or_else(|| number(key)?.partial_cmp(&number(value)?))
        .or_else(|| Some(version(key)?.cmp_precedence(&version(value)?)))
}

/// One side must be written as a duration. The other may then be a number of seconds.
fn durations(key: &Value, value: &Value) -> Option<Ordering> {
    let written = |side: &Value| Duration::parse(side.as_str().filter(|text| *text != "0")?);
    let seconds = |side: &Value| side.as_f64().map(Duration::from_seconds);
    match (written(key), written(value)) {
        (None, None) => None,
        (left, right) => Some(
            left.or_else(|| seconds(key))?
                .cmp(&right.or_else(|| seconds(value))?),
        ),
    }
}

fn quantities(key: &Value, value: &Value) -> Option<Ordering> {
    Some(Quantity::parse(key.as_str()?)?.cmp(&Quantity::parse(value.as_str()?)?))
}

fn any_duration(side: &Value) -> Option<Duration> {
    side.as_f64()
        .map(Duration::from_seconds)
        .or_else(|| Duration::parse(side.as_str()?))
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml::parse;
    use serde_json::json;

    use super::*;

    #[test]
    fn every_operator() {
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
        for (key, operator, value, holds) in
            Vec::<(Value, Operator, Value, bool)>::deserialize(parse(cases).unwrap()).unwrap()
        {
            assert_eq!(
                operator.holds(&key, &value),
                holds,
                "{key} {operator:?} {value}"
            );
        }
    }

    #[test]
    fn long_lists_give_the_same_answers() {
        let numbered = |prefix: &str| (0..50).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>();
        let allowed = json!([numbered("a"), vec!["b*".into()]].concat());
        let key = json!([numbered("a"), numbered("b"), vec!["a4?".into(), "c".into()]].concat());
        assert_eq!(Operator::AnyNotIn.culprits(&key, &allowed), json!(["c"]));
    }
}
