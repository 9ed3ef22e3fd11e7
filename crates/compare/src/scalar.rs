//! The leaves of a pattern: `8080`, `"!*:latest"`, `">=1Gi & <4Gi"`, `"1-10 | 80"`.

use std::borrow::Cow;
use std::cmp::Ordering;

use lintel_object::go::duration::Duration;
use lintel_object::quantity::Quantity;
use lintel_object::{glob, json};
use serde_json::Value;

type OrderTest = fn(Ordering) -> bool;

#[derive(Debug)]
pub struct Scalar {
    pub written: Value,
    /// For a string: alternatives, each a list of terms that must all hold.
    alternatives: Vec<Vec<Term>>,
}

#[derive(Debug)]
pub enum Term {
    Equal(Operand),
    NotEqual(Operand),
    Ordered(OrderTest, Operand),
    Within(Operand, Operand),
    Outside(Operand, Operand),
}

#[derive(Debug)]
pub struct Operand {
    text: String,
    duration: Option<Duration>,
    quantity: Option<Quantity>,
}

impl Scalar {
    pub fn compile(written: &Value) -> Self {
        let alternatives = written
            .as_str()
            .into_iter()
            .flat_map(|text| text.split('|'));
        Self {
            alternatives: alternatives
                .map(|terms| terms.split('&').map(Term::parse).collect())
                .collect(),
            written: written.clone(),
        }
    }

    pub fn accepts(&self, found: &Value) -> bool {
        match (&self.written, found) {
            (Value::String(_), _) => {
                self.written == *found
                    || self
                        .alternatives
                        .iter()
                        .any(|terms| terms.iter().all(|term| term.holds(found)))
            }
            (Value::Number(wanted), Value::Number(found)) => json::same_number(wanted, found),
            (Value::Number(wanted), Value::String(found)) => found.parse().ok() == wanted.as_f64(),
            (Value::Null, _) => {
                found.is_null() || found == "" || found == false || found.as_f64() == Some(0.0)
            }
            (wanted, _) => wanted == found,
        }
    }
}

impl Term {
    fn parse(text: &str) -> Self {
        let text = text.trim_matches(' ');
        let orderings: [(_, OrderTest); 4] = [
            (">=", Ordering::is_ge),
            ("<=", Ordering::is_le),
            (">", Ordering::is_gt),
            ("<", Ordering::is_lt),
        ];
        // A lone `!` or `<` is that character.
        let after = |sign: &str| {
            text.strip_prefix(sign)
                .filter(|_| text.len() > 1)
                .map(Operand::new)
        };
        (orderings
            .iter()
            .find_map(|(sign, test)| Some(Self::Ordered(*test, after(sign)?))))
        .or_else(|| after("!").map(Self::NotEqual))
        .or_else(|| Self::range(text))
        .unwrap_or_else(|| Self::Equal(Operand::new(text)))
    }

    /// `A-B` or `A!-B`.
    pub fn range(text: &str) -> Option<Self> {
        let rest = after_bound(text)?;
        let low = Operand::new(text.strip_suffix(rest)?);
        let high = rest
            .strip_prefix("!-")
            .or_else(|| rest.strip_prefix('-'))
            .filter(|high| after_bound(high) == Some(""));
        let high = Operand::new(high?);
        Some(if rest.starts_with('!') {
            Self::Outside(low, high)
        } else {
            Self::Within(low, high)
        })
    }

    pub fn holds(&self, found: &Value) -> bool {
        let is = |test: OrderTest, operand: &Operand| operand.order_of(found).is_some_and(test);
        match self {
            Self::Equal(operand) => operand.equals(found) == Some(true),
            Self::NotEqual(operand) => operand.equals(found) == Some(false),
            Self::Ordered(test, operand) => is(*test, operand),
            Self::Within(low, high) => is(Ordering::is_ge, low) && is(Ordering::is_le, high),
            Self::Outside(low, high) => is(Ordering::is_lt, low) || is(Ordering::is_gt, high),
        }
    }
}

/// What follows a signed number and its unit.
fn after_bound(text: &str) -> Option<&str> {
    fn after_digits(text: &str) -> Option<&str> {
        Some(text.trim_start_matches(|c: char| c.is_ascii_digit()))
            .filter(|rest| rest.len() < text.len())
    }
    let rest = after_digits(text.strip_prefix(['-', '+']).unwrap_or(text))?;
    let rest = rest.strip_prefix('.').map_or(Some(rest), after_digits)?;
    Some(rest.trim_start_matches(|c: char| c.is_ascii_alphabetic()))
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

    /// How `found` stands to this, if both are durations or both are quantities.
    fn order_of(&self, found: &Value) -> Option<Ordering> {
        if self.duration.is_none() && self.quantity.is_none() {
            return None;
        }
        let text: Cow<str> = match found {
            // As in Kyverno, so a missing field passes "<5".
            Value::Null => "0".into(),
            Value::String(_) | Value::Number(_) => json::text(found),
            _ => return None,
        };
        let as_duration = self
            .duration
            .and_then(|wanted| Some(Duration::parse(&text)?.cmp(&wanted)));
        as_duration.or_else(|| Some(Quantity::parse(&text)?.cmp(&self.quantity?)))
    }

    /// `None` for null and maps, which are neither equal nor unequal to anything.
    fn equals(&self, found: &Value) -> Option<bool> {
        if let Some(order) = self.order_of(found) {
            return Some(order.is_eq());
        }
        let text: Cow<str> = match found {
            Value::Number(number) if number.is_f64() => {
                json::scientific(number.as_f64()?).to_uppercase().into()
            }
            Value::Bool(_) | Value::Number(_) | Value::String(_) => json::printed(found),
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
    fn every_operator() {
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
        for (pattern, accepted, refused) in cases {
            let scalar = Scalar::compile(&pattern);
            for (values, wanted) in [(accepted, true), (refused, false)] {
                for value in values.as_array().unwrap() {
                    assert_eq!(scalar.accepts(value), wanted, "{pattern} on {value}");
                }
            }
        }
    }
}
