//! JSON as Kubernetes' Go code sees it: one kind of number, and Go's ways of printing.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Number, Value};

use crate::MAX_DEPTH;

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
}

/// Parses JSON nested up to [`MAX_DEPTH`].
pub fn parse(bytes: &[u8]) -> Result<Value, ParseError> {
    // serde_json stops at 128 levels, which nearly all input stays under. Only the rest pays for
    // being measured. One check of the encoding costs far less than one for each string.
    if let Ok(Ok(value)) = str::from_utf8(bytes).map(serde_json::from_str) {
        return Ok(value);
    } else if nesting(bytes) > MAX_DEPTH {
        return Err(ParseError::TooDeep);
    }
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    parser.disable_recursion_limit();
    let value = Value::deserialize(&mut parser)?;
    parser.end()?;
    Ok(value)
}

/// The bytes outside of strings.
fn structure(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    bytes.iter().copied().filter(move |byte| {
        is_quoted ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        !is_quoted
    })
}

fn nesting(bytes: &[u8]) -> usize {
    let step = |depth: &mut usize, byte| {
        *depth = (*depth + usize::from(matches!(byte, b'{' | b'[')))
            .saturating_sub(matches!(byte, b'}' | b']').into());
        Some(*depth)
    };
    structure(bytes).scan(0, step).max().unwrap_or(0)
}

/// About how much memory the parsed value will take, which can be a hundred times the text.
pub fn weight(bytes: &[u8]) -> usize {
    let mut previous = 0;
    let weigh = |byte| {
        let is_empty = matches!(std::mem::replace(&mut previous, byte), b'{' | b'[');
        match byte {
            // An empty map or list allocates nothing.
            b'}' | b']' if is_empty => 0,
            b'}' => 640,
            b']' => 128,
            b',' | b':' => 56,
            _ => 0,
        }
    };
    bytes.len() + structure(bytes).map(weigh).sum::<usize>()
}

pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A number that is an integer whenever it is whole, as it would be after a trip through Go.
pub fn number(float: f64) -> Value {
    const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;
    if float.fract() == 0.0 && float.abs() <= EXACT_INTEGERS {
        Value::from(float as i64)
    } else {
        Value::from(float)
    }
}

pub fn same_number(left: &Number, right: &Number) -> bool {
    if left.is_f64() || right.is_f64() {
        left.as_f64() == right.as_f64()
    } else {
        left == right
    }
}

/// Deep equality in which `1` equals `1.0`.
pub fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => same_number(left, right),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right)
                    .all(|(left, right)| equal(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right)
                    .all(|(l, r)| l.0 == r.0 && equal(l.1, r.1))
        }
        _ => left == right,
    }
}

/// Merges maps at every depth. Anything else in `over` replaces what is there.
pub fn overlay(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over.iter() {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, _) => *base = over.clone(),
    }
}

/// The name of a value's shape, for errors that must not show the value.
pub fn shape(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

/// A string as it is, and anything else as Go writes compact JSON.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        _ => value
            .to_string()
            .replace('<', "\\u003c")
            .replace('>', "\\u003e")
            .replace('&', "\\u0026")
            .into(),
    }
}

/// Go's `%v`, by which both dialects compare unlike values.
pub fn printed(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "<nil>".into(),
        Value::Bool(true) => "true".into(),
        Value::Bool(false) => "false".into(),
        Value::String(text) => text.into(),
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) if float != 0.0 && !(1e-4..1e21).contains(&float.abs()) => {
                scientific(float).into()
            }
            Some(float) => float.to_string().into(),
            None => number.to_string().into(),
        },
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(printed).collect::<Vec<_>>().join(" ")
        )
        .into(),
        Value::Object(map) => {
            let entries: Vec<_> = map
                .iter()
                .map(|(key, value)| format!("{key}:{}", printed(value)))
                .collect();
            format!("map[{}]", entries.join(" ")).into()
        }
    }
}

/// Go's `%e` with the fewest digits: `1.5e+00`.
pub fn scientific(float: f64) -> String {
    let text = format!("{float:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// Compact JSON that fits a line.
pub fn abridged(value: &Value) -> String {
    const LONGEST: usize = 200;
    let mut text = value.to_string();
    if text.len() > LONGEST {
        text.truncate(text.floor_char_boundary(LONGEST));
        text.push('…');
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn nested(levels: usize) -> Vec<u8> {
        format!("{}\"[\\\"[\"{}", "[".repeat(levels), "]".repeat(levels)).into_bytes()
    }

    #[test]
    fn nesting_is_allowed_up_to_the_limit() {
        assert_eq!(depth(&parse(&nested(MAX_DEPTH)).unwrap()), MAX_DEPTH);
        assert!(matches!(
            parse(&nested(MAX_DEPTH + 1)),
            Err(ParseError::TooDeep)
        ));
        assert!(matches!(
            parse(&nested(1_000_000)),
            Err(ParseError::TooDeep)
        ));
        assert!(matches!(parse(b"{} x"), Err(ParseError::Malformed(_))));
        assert!(matches!(
            parse(b"[\"\xff\"]"),
            Err(ParseError::Malformed(_))
        ));
    }

    #[test]
    fn numbers_compare_by_value_without_losing_large_integers() {
        assert!(equal(&json!({"a": [1]}), &json!({"a": [1.0]})));
        assert!(!equal(
            &json!(9_007_199_254_740_993_u64),
            &json!(9_007_199_254_740_992_u64)
        ));
    }

    #[test]
    fn values_print_as_in_go() {
        assert_eq!(
            printed(&json!({"b": [1, 0.5, null], "a": 1e21})),
            "map[a:1e+21 b:[1 0.5 <nil>]]"
        );
        assert_eq!(text(&json!(["a<b"])), r#"["a\u003cb"]"#);
    }
}
