//! The scalar values of a validation pattern, such as `8080`, `"!*:latest"`, `">=1Gi & <4Gi"` and
//! `"1-10 | 80"`.

use std::borrow::Cow;
use std::cmp::Ordering;

use lintel_object::go::duration::Duration;
use lintel_object::quantity::Quantity;
use lintel_object::{glob, json};
use serde_json::Value;

type OrderTest = fn(Ordering) -> bool;

/// A compiled scalar from a pattern.
#[derive(Debug)]
pub struct Scalar {
    /// The value as it appears in the policy.
    pub raw: Value,
    /// For a string, the alternatives separated by `|`. Each is a list of terms separated by `&`.
    alternatives: Vec<Vec<Term>>,
}

/// One comparison in a string pattern.
#[derive(Debug)]
pub enum Term {
    Equal(Operand),
    /// `!A`
    NotEqual(Operand),
    /// `>A`, `>=A`, `<A` or `<=A`
    Ordered(OrderTest, Operand),
    /// `A-B`, which includes both bounds.
    Within(Operand, Operand),
    /// `A!-B`
    Outside(Operand, Operand),
}

/// The value that a [`Term`] compares with, parsed in advance as each type that it could be.
#[derive(Debug)]
pub struct Operand {
    text: String,
    duration: Option<Duration>,
    quantity: Option<Quantity>,
}

impl Scalar {
    pub fn compile(raw: &Value) -> Self {
        let alternatives = match raw.as_str() {
            Some(text) => text
                .split('|')
                .map(|terms| terms.split('&').map(Term::parse).collect())
                .collect(),
            None => Vec::new(),
        };
        Self {
            raw: raw.clone(),
            alternatives,
        }
    }

    /// Whether it is a string that matches no other string.
    pub fn is_exact_text(&self) -> bool {
        let [terms] = self.alternatives.as_slice() else {
            return false;
        };
        matches!(terms.as_slice(), [Term::Equal(operand)]
            if self.raw == operand.text
                && operand.duration.is_none()
                && operand.quantity.is_none()
                && !glob::has_wildcard(&operand.text))
    }

    pub fn matches(&self, actual: &Value) -> bool {
        match (&self.raw, actual) {
            (Value::String(_), _) => {
                let all_match = |terms: &Vec<Term>| terms.iter().all(|term| term.matches(actual));
                self.raw == *actual || self.alternatives.iter().any(all_match)
            }
            (Value::Number(expected), Value::Number(actual)) => json::same_number(expected, actual),
            (Value::Number(expected), Value::String(actual)) => {
                actual.parse().ok() == expected.as_f64()
            }
            // Null matches the zero value of every scalar type.
            (Value::Null, _) => {
                actual.is_null() || actual == "" || actual == false || actual.as_f64() == Some(0.0)
            }
            (expected, _) => expected == actual,
        }
    }
}

impl Term {
    fn parse(text: &str) -> Self {
        const ORDER_OPERATORS: [(&str, OrderTest); 4] = [
            (">=", Ordering::is_ge),
            ("<=", Ordering::is_le),
            (">", Ordering::is_gt),
            ("<", Ordering::is_lt),
        ];
        let text = text.trim_matches(' ');

        // A single `!`, `<` or `>` is a literal character, not an operator.
        if text.len() > 1 {
            for (operator, test) in ORDER_OPERATORS {
                if let Some(operand) = text.strip_prefix(operator) {
                    return Self::Ordered(test, Operand::new(operand));
                }
            }
            if let Some(operand) = text.strip_prefix('!') {
                return Self::NotEqual(Operand::new(operand));
            }
        }
        Self::parse_range(text).unwrap_or_else(|| Self::Equal(Operand::new(text)))
    }

    /// Parses `A-B` or `A!-B`, where both bounds are numbers with an optional unit.
    pub fn parse_range(text: &str) -> Option<Self> {
        let rest = strip_bound(text)?;
        let low = text.strip_suffix(rest)?;
        let high = rest.strip_prefix("!-").or_else(|| rest.strip_prefix('-'))?;
        if !strip_bound(high)?.is_empty() {
            return None;
        }
        if rest.starts_with('!') {
            Some(Self::Outside(Operand::new(low), Operand::new(high)))
        } else {
            Some(Self::Within(Operand::new(low), Operand::new(high)))
        }
    }

    pub fn matches(&self, actual: &Value) -> bool {
        let is = |test: OrderTest, operand: &Operand| operand.compare(actual).is_some_and(test);
        match self {
            Self::Equal(operand) => operand.equals(actual) == Some(true),
            Self::NotEqual(operand) => operand.equals(actual) == Some(false),
            Self::Ordered(test, operand) => is(*test, operand),
            Self::Within(low, high) => is(Ordering::is_ge, low) && is(Ordering::is_le, high),
            Self::Outside(low, high) => is(Ordering::is_lt, low) || is(Ordering::is_gt, high),
        }
    }
}

/// Strips a leading signed number and its unit, such as `-1.5Gi`.
fn strip_bound(text: &str) -> Option<&str> {
    let mut rest = strip_digits(text.strip_prefix(['-', '+']).unwrap_or(text))?;
    if let Some(fraction) = rest.strip_prefix('.') {
        rest = strip_digits(fraction)?;
    }
    Some(rest.trim_start_matches(|c: char| c.is_ascii_alphabetic()))
}

/// Strips one or more leading digits.
fn strip_digits(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    (rest.len() < text.len()).then_some(rest)
}

impl Operand {
    fn new(text: &str) -> Self {
        let text = text.trim();
        Self {
            text: text.into(),
            duration: Duration::parse(text),
            quantity: Quantity::parse(text),
        }
    }

    /// Returns the order of `actual` relative to this operand, if both are durations or both are
    /// quantities.
    fn compare(&self, actual: &Value) -> Option<Ordering> {
        if self.duration.is_none() && self.quantity.is_none() {
            return None;
        }
        let text: Cow<str> = match actual {
            // Kyverno treats a missing field as zero, so it matches "<5".
            Value::Null => "0".into(),
            Value::String(_) | Value::Number(_) => json::text(actual),
            _ => return None,
        };
        if let Some(expected) = self.duration
            && let Some(duration) = Duration::parse(&text)
        {
            return Some(duration.cmp(&expected));
        }
        Some(Quantity::parse(&text)?.cmp(&self.quantity?))
    }

    /// Compares as durations or quantities if possible, and otherwise as a wildcard. Returns `None`
    /// for null, lists and maps, which are neither equal nor unequal to anything.
    fn equals(&self, actual: &Value) -> Option<bool> {
        if let Some(order) = self.compare(actual) {
            return Some(order.is_eq());
        }
        let text: Cow<str> = match actual {
            Value::Number(number) if number.is_f64() => {
                json::scientific(number.as_f64()?).to_uppercase().into()
            }
            Value::Bool(_) | Value::Number(_) | Value::String(_) => json::format_like_go(actual),
            _ => return None,
        };
        Some(glob::matches(&self.text, &text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_operator_accepts_and_rejects_the_right_values() {
        let cases = [
            (json!("false"), json!([false, "false"]), json!([true, null])),
            (
                json!(80),
                json!([80, 80.0, "80"]),
                json!([81, "eighty", true]),
            ),
            (
                json!(null),
                json!([null, "", 0, false]),
                json!(["x", 1, {}]),
            ),
            (
                json!("!*:latest"),
                json!(["app:1"]),
                json!(["app:latest", null, {}]),
            ),
            (
                json!(">=1Gi & <4Gi"),
                json!(["1024Mi", "3G"]),
                json!(["4Gi", "1G", "big", null]),
            ),
            (json!("<5"), json!([4, "4.5", null]), json!([5, true])),
            (json!("<=1h"), json!(["60m", "3599s"]), json!(["61m0s", 5])),
            (json!("1-10 | 80"), json!([1, 10, "80"]), json!([0, 11])),
            (json!("-5--1"), json!([-3]), json!([0])),
            (
                json!("128Mi!-256Mi"),
                json!(["64Mi", "1Gi"]),
                json!(["200Mi", "text"]),
            ),
            (json!("1.0"), json!(["1", 1]), json!(["1.01"])),
            (json!("a|b"), json!(["a", "a|b"]), json!(["c"])),
        ];
        for (pattern, accepted, rejected) in cases {
            let scalar = Scalar::compile(&pattern);
            for (values, expected) in [(accepted, true), (rejected, false)] {
                for value in values.as_array().unwrap() {
                    assert_eq!(scalar.matches(value), expected, "{pattern} on {value}");
                }
            }
        }
    }
}
