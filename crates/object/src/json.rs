//! JSON helpers that match Kubernetes' Go code: integers and floats are one number type, and values
//! print as they do in Go.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Number, Value};

use crate::MAX_DEPTH;

/// The reason why [`parse`] rejected its input.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
}

/// Parses JSON nested up to [`MAX_DEPTH`].
pub fn parse(bytes: &[u8]) -> Result<Value, ParseError> {
    // Fast path: nearly all input is within serde_json's own limit of 128 levels, so it need not be
    // scanned for its depth. Validating UTF-8 once is much cheaper than validating each string.
    if let Ok(text) = str::from_utf8(bytes)
        && let Ok(value) = serde_json::from_str(text)
    {
        return Ok(value);
    }

    if nesting_depth(bytes) > MAX_DEPTH {
        return Err(ParseError::TooDeep);
    }
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    parser.disable_recursion_limit();
    let value = Value::deserialize(&mut parser)?;
    parser.end()?;
    Ok(value)
}

fn bytes_outside_strings(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    bytes.iter().copied().filter(move |byte| {
        is_quoted ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        !is_quoted
    })
}

/// Measures how deeply JSON text is nested, without parsing it.
fn nesting_depth(bytes: &[u8]) -> usize {
    let mut depth = 0_usize;
    let mut max_depth = 0;
    for byte in bytes_outside_strings(bytes) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        max_depth = max_depth.max(depth);
    }
    max_depth
}

/// Estimates how many bytes of memory the JSON text will take once it is parsed. That can be a
/// hundred times the size of the text.
pub fn estimate_parsed_bytes(bytes: &[u8]) -> usize {
    const MAP_BYTES: usize = 640;
    const LIST_BYTES: usize = 128;
    const ELEMENT_BYTES: usize = 56;

    let mut total = bytes.len();
    let mut previous = 0;
    for byte in bytes_outside_strings(bytes) {
        total += match byte {
            // An empty map or list allocates nothing.
            b'}' | b']' if matches!(previous, b'{' | b'[') => 0,
            b'}' => MAP_BYTES,
            b']' => LIST_BYTES,
            b',' | b':' => ELEMENT_BYTES,
            _ => 0,
        };
        previous = byte;
    }
    total
}

/// Returns the number of nested lists and maps in `value`, which is 0 for a scalar.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Converts a float to JSON. A whole number becomes an integer, as it does when Go encodes it.
pub fn number(float: f64) -> Value {
    const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;
    if float.fract() == 0.0 && float.abs() <= MAX_EXACT_INTEGER {
        Value::from(float as i64)
    } else {
        Value::from(float)
    }
}

/// Compares two numbers by value. Two integers are compared exactly, not as floats.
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
        // Maps are sorted by key, so equal maps iterate in the same order.
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right)
                    .all(|((left_key, left), (right_key, right))| {
                        left_key == right_key && equal(left, right)
                    })
        }
        _ => left == right,
    }
}

/// Makes `target` a copy of `source`. It keeps the maps and strings that it can, so this is several
/// times faster than a new copy if the two are alike.
pub fn assign(target: &mut Value, source: &Value) {
    match (&mut *target, source) {
        (Value::Object(fields), Value::Object(wanted)) => {
            if !fields.keys().eq(wanted.keys()) {
                fields.retain(|key, _| wanted.contains_key(key));
                for key in wanted.keys() {
                    fields.entry(key).or_insert(Value::Null);
                }
            }
            for (field, wanted) in fields.values_mut().zip(wanted.values()) {
                assign(field, wanted);
            }
        }
        (Value::Array(items), Value::Array(wanted)) if items.len() == wanted.len() => {
            for (item, wanted) in items.iter_mut().zip(wanted) {
                assign(item, wanted);
            }
        }
        (Value::String(text), Value::String(wanted)) => text.clone_from(wanted),
        _ => *target = source.clone(),
    }
}

/// Merges `overrides` into `base`. Maps are merged recursively, and any other value replaces the
/// one in `base`.
pub fn overlay(base: &mut Value, overrides: &Value) {
    match (base, overrides) {
        (Value::Object(base), Value::Object(overrides)) => {
            for (key, value) in overrides.iter() {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, _) => *base = overrides.clone(),
    }
}

/// Names the type of a value, such as "a list", for errors that must not show the value itself.
pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

/// Returns a string unchanged, and any other value as compact JSON with Go's HTML escapes.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        _ => escape_like_go(&value.to_string()).into(),
    }
}

/// Adds the escapes that Go's encoder puts in JSON text, so that it is safe inside HTML.
pub fn escape_like_go(json: &str) -> String {
    json.replace('<', "\\u003c")
        .replace('>', "\\u003e")
        .replace('&', "\\u0026")
        .replace('\u{2028}', "\\u2028")
        .replace('\u{2029}', "\\u2029")
}

/// Formats a value like Go's `%v`. Kyverno and OCM both compare values of different types in this
/// form.
pub fn format_like_go(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "<nil>".into(),
        Value::Bool(true) => "true".into(),
        Value::Bool(false) => "false".into(),
        Value::String(text) => text.into(),
        Value::Number(number) => format_number(number).into(),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(format_like_go).collect();
            format!("[{}]", items.join(" ")).into()
        }
        Value::Object(map) => {
            let entries: Vec<_> = map
                .iter()
                .map(|(key, value)| format!("{key}:{}", format_like_go(value)))
                .collect();
            format!("map[{}]", entries.join(" ")).into()
        }
    }
}

fn format_number(number: &Number) -> String {
    match number.as_f64() {
        Some(float) if number.is_f64() => {
            let needs_exponent = float != 0.0 && !(1e-4..1e21).contains(&float.abs());
            if needs_exponent {
                scientific(float)
            } else {
                float.to_string()
            }
        }
        _ => number.to_string(),
    }
}

/// Formats a float like Go's `%e` with the fewest digits, as in `1.5e+00`.
pub fn scientific(float: f64) -> String {
    let text = format!("{float:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// Formats a value as compact JSON, truncated to fit in a one-line message.
pub fn abbreviate(value: &Value) -> String {
    const MAX_BYTES: usize = 200;
    let mut text = value.to_string();
    if text.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES));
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
            format_like_go(&json!({"b": [1, 0.5, null], "a": 1e21})),
            "map[a:1e+21 b:[1 0.5 <nil>]]"
        );
        assert_eq!(text(&json!(["a<b"])), r#"["a\u003cb"]"#);
    }
}
