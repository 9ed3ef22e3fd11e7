//! Go's predefined functions, and sprig's functions for defaults and types.

use std::cmp::Ordering;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Call, CallResult, Data, Function, denied_error, fail, function, ok, printf};
use crate::Error;

pub const ALL: &[Function] = &[
    // The executor short-circuits these itself. They only get here without written arguments.
    function("and or", "shared", |call| ok(call.value(0))),
    function("not empty", "shared", |call| ok(!call.value(0).is_true())),
    function("eq", "any any any...", equals_any),
    function("ne", "any any", |call| {
        ok(!equal(&call.value(0), &call.value(1))?)
    }),
    function("lt", "any any", |call| ok(compare_arguments(call)?.is_lt())),
    function("le", "any any", |call| ok(compare_arguments(call)?.is_le())),
    function("gt", "any any", |call| ok(compare_arguments(call)?.is_gt())),
    function("ge", "any any", |call| ok(compare_arguments(call)?.is_ge())),
    function("len", "shared", len),
    function("index", "shared any...", index),
    // No value in these templates is a function.
    function("call", "any any...", |call| {
        fail(format!(
            "non-function of type {}",
            call.value(0).type_name()
        ))
    }),
    function("print", "any...", |call| ok(print(call)?)),
    function("println", "any...", println),
    function("printf", "string any...", printf::printf),
    function("html", "any...", escape_html),
    function("js", "any...", escape_javascript),
    function("urlquery", "any...", escape_url_query),
    function("default", "shared shared...", default),
    function("coalesce", "shared...", coalesce),
    function("all", "shared...", |call| {
        ok(call.arguments.iter().all(Data::is_true))
    }),
    function("any", "shared...", |call| {
        ok(call.arguments.iter().any(Data::is_true))
    }),
    function("ternary", "shared shared bool", ternary),
    function("fail", "string", |call| fail(call.text(0))),
    function("env expandenv", "any...", |call| {
        Err(denied_error(call, "is considered a security risk"))
    }),
    function("typeOf", "shared", |call| ok(call.value(0).type_name())),
    function("typeIs typeIsLike", "string shared", |call| {
        ok(is_same_type(call.text(0), &call.value(1).type_name()))
    }),
    function("kindOf", "shared", |call| ok(kind_name(&call.value(0)))),
    function("kindIs", "string shared", |call| {
        ok(is_same_type(call.text(0), &kind_name(&call.value(1))))
    }),
    function("deepEqual", "any any", deep_equal),
];

/// `eq a b c` is `a == b || a == c`.
fn equals_any(call: &Call) -> CallResult {
    let first = call.value(0);
    for other in call.arguments_from(1) {
        if equal(&first, other)? {
            return ok(true);
        }
    }
    ok(false)
}

fn equal(left: &Data, right: &Data) -> Result<bool, Error> {
    match (left, right) {
        (Data::Nil, other) | (other, Data::Nil) => Ok(matches!(other, Data::Nil)),
        (Data::Bool(left), Data::Bool(right)) => Ok(left == right),
        (Data::Time(left), Data::Time(right)) => Ok(left == right),
        _ => compare(left, right).map(Ordering::is_eq),
    }
}

fn compare_arguments(call: &Call) -> Result<Ordering, Error> {
    compare(&call.value(0), &call.value(1))
}

fn compare(left: &Data, right: &Data) -> Result<Ordering, Error> {
    let is_basic = |data: &Data| {
        matches!(
            data,
            Data::Bool(_) | Data::Int(_) | Data::Float(_) | Data::Text(_)
        )
    };
    match (left, right) {
        (Data::Int(_) | Data::Duration(_), Data::Int(_) | Data::Duration(_)) => {
            Ok(left.to_int().cmp(&right.to_int()))
        }
        (Data::Float(left), Data::Float(right)) => {
            Ok(left.partial_cmp(right).unwrap_or(Ordering::Greater))
        }
        (Data::Text(left), Data::Text(right)) => Ok(left.cmp(right)),
        _ if is_basic(left) && is_basic(right) => fail("incompatible types for comparison"),
        _ => fail("invalid type for comparison"),
    }
}

fn deep_equal(call: &Call) -> CallResult {
    let left = call.value(0).to_json(call.runtime)?;
    let right = call.value(1).to_json(call.runtime)?;
    ok(left == right)
}

fn len(call: &Call) -> CallResult {
    let value = call.value(0);
    match value.length() {
        Some(length) => ok(length as i64),
        None => fail(format!("len of type {}", value.type_name())),
    }
}

/// `index x a b` is `x[a][b]`.
fn index(call: &Call) -> CallResult {
    let mut value = call.value(0);
    for key in call.arguments_from(1) {
        value = index_once(&value, key)?;
    }
    Ok(value)
}

fn index_once(collection: &Data, key: &Data) -> CallResult {
    let out_of_range = || Error::invalid(format!("index out of range: {}", key.to_int()));
    let position = usize::try_from(key.to_int()).unwrap_or(usize::MAX);

    match (collection, key) {
        (Data::Nil, _) => fail("index of untyped nil"),
        (Data::Map(map), Data::Text(key)) => Ok(map.get(key).unwrap_or_default()),
        (Data::Map(_), _) => fail(format!(
            "value has type {}; should be string",
            key.type_name()
        )),
        (Data::List(items), Data::Int(_)) => ok(items.0.get(position).ok_or_else(out_of_range)?),
        (Data::Text(text), Data::Int(_)) => {
            let byte = text.as_bytes().get(position).ok_or_else(out_of_range)?;
            ok(i64::from(*byte))
        }
        (Data::List(_) | Data::Text(_), _) => fail(format!(
            "cannot index slice/array with type {}",
            key.type_name()
        )),
        _ => fail(format!(
            "can't index item of type {}",
            collection.type_name()
        )),
    }
}

/// Go's `Sprint`, which puts a space between two arguments if neither is a string.
fn print(call: &Call) -> Result<String, Error> {
    let mut out = String::new();
    let mut needs_space = false;
    for value in &call.arguments {
        let is_text = matches!(value, Data::Text(_));
        if needs_space && !is_text {
            out.push(' ');
        }
        out += &value.to_text(call.runtime)?;
        needs_space = !is_text;
    }
    Ok(out)
}

fn println(call: &Call) -> CallResult {
    let mut words = Vec::new();
    for value in &call.arguments {
        words.push(value.to_text(call.runtime)?);
    }
    ok(words.join(" ") + "\n")
}

fn escape_html(call: &Call) -> CallResult {
    let escaped = print(call)?
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&#34;")
        .replace('\'', "&#39;")
        .replace('\0', "\u{FFFD}");
    ok(escaped)
}

fn escape_javascript(call: &Call) -> CallResult {
    let mut out = String::new();
    for character in print(call)?.chars() {
        if matches!(character, '\\' | '\'' | '"') {
            out.push('\\');
            out.push(character);
        } else if character.is_control() || "<>&=\u{2028}\u{2029}".contains(character) {
            out += &format!("\\u{:04X}", u32::from(character));
        } else {
            out.push(character);
        }
    }
    ok(out)
}

fn escape_url_query(call: &Call) -> CallResult {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'~');
    let encoded = utf8_percent_encode(&print(call)?, ESCAPED).to_string();
    ok(encoded.replace("%20", "+"))
}

/// `default FALLBACK VALUE`.
fn default(call: &Call) -> CallResult {
    let value = call.value(1);
    Ok(if value.is_true() {
        value
    } else {
        call.value(0)
    })
}

fn coalesce(call: &Call) -> CallResult {
    let first = call.arguments.iter().find(|value| value.is_true());
    Ok(first.cloned().unwrap_or_default())
}

/// `ternary IF_TRUE IF_FALSE CONDITION`.
fn ternary(call: &Call) -> CallResult {
    Ok(if call.value(2).is_true() {
        call.value(0)
    } else {
        call.value(1)
    })
}

/// `int64` matches `int` too. Go has `int` for a literal and `int64` for a field of an object, but
/// [`Data`] has only one integer type.
fn is_same_type(expected: &str, actual: &str) -> bool {
    expected == actual || (expected == "int64" && actual == "int")
}

/// The name of the value's `reflect.Kind` in Go.
fn kind_name(data: &Data) -> String {
    match data {
        Data::Nil => "invalid".into(),
        Data::List(_) => "slice".into(),
        Data::Map(_) => "map".into(),
        Data::Record(_) | Data::Time(_) => "struct".into(),
        Data::Version(_) => "ptr".into(),
        _ => data.type_name(),
    }
}
