//! Words for the value that would have passed a check.

use lintel_object::json::abbreviate;
use serde_json::Value;

use crate::cel::operators::Operator;

/// The value that would have passed a check, as far as the check's own text tells.
#[derive(Debug, PartialEq)]
pub enum Wanted {
    Unknown,
    Present,
    Absent,
    Described(String),
}

/// The value for which `value OPERATOR literal` is `wanted`.
pub fn comparison(operator: Operator, literal: &Value, wanted: bool) -> Option<Wanted> {
    let words = match (operator, wanted) {
        (Operator::Equal, true) | (Operator::NotEqual, false) => {
            return Some(Wanted::Described(abbreviate(literal)));
        }
        (Operator::Equal, false) | (Operator::NotEqual, true) => "anything but",
        (Operator::Less, true) | (Operator::GreaterOrEqual, false) => "less than",
        (Operator::LessOrEqual, true) | (Operator::Greater, false) => "at most",
        (Operator::Greater, true) | (Operator::LessOrEqual, false) => "more than",
        (Operator::GreaterOrEqual, true) | (Operator::Less, false) => "at least",
        (Operator::In, true) => "one of",
        (Operator::In, false) => "none of",
        _ => return None,
    };
    Some(Wanted::Described(format!(
        "{words} {}",
        abbreviate(literal)
    )))
}

/// The value for which `value.METHOD(literal)` is `wanted`.
pub fn text_test(method: &str, literal: &Value, wanted: bool) -> Option<Wanted> {
    let words = match (method, wanted) {
        (".startsWith", true) => "starts with",
        (".startsWith", false) => "does not start with",
        (".endsWith", true) => "ends with",
        (".endsWith", false) => "does not end with",
        (".contains", true) => "contains",
        (".contains", false) => "does not contain",
        (".matches", true) => "matches",
        (".matches", false) => "does not match",
        _ => return None,
    };
    Some(Wanted::Described(format!(
        "a value that {words} {}",
        abbreviate(literal)
    )))
}
