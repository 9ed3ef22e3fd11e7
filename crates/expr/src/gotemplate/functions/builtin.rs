//! Go's own functions, and sprig's for defaults and types.

use std::cmp::Ordering;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Call, Data, Function, Returned, denied, failed, function, made, printf};
use crate::Error;

pub const ALL: &[Function] = &[
    // With more than a piped argument, these are the evaluator's, as they skip what does not count.
    function("and or", "shared", |call| made(call.any(0))),
    function("not empty", "shared", |call| made(!call.any(0).is_true())),
    function("eq", "any any any...", |call| {
        let is_equal = |other| equal(&call.any(0), other);
        made(call.from(1).iter().try_fold(false, |found, other| {
            Ok::<_, Error>(found || is_equal(other)?)
        })?)
    }),
    function("ne", "any any", |call| {
        made(!equal(&call.any(0), &call.any(1))?)
    }),
    function("lt", "any any", |call| made(order(call)?.is_lt())),
    function("le", "any any", |call| made(order(call)?.is_le())),
    function("gt", "any any", |call| made(order(call)?.is_gt())),
    function("ge", "any any", |call| made(order(call)?.is_ge())),
    function("len", "shared", |call| match call.any(0).length() {
        Some(length) => made(length as i64),
        None => failed(format!("len of type {}", call.any(0).type_name())),
    }),
    function("index", "shared any...", |call| {
        call.from(1).iter().try_fold(call.any(0), index)
    }),
    function("call", "any any...", |call| {
        failed(format!("non-function of type {}", call.any(0).type_name()))
    }),
    function("print", "any...", |call| made(print(call)?)),
    function("println", "any...", |call| {
        let words: Result<Vec<_>, _> = (0..call.arguments.len())
            .map(|index| call.printed(index))
            .collect();
        made(words?.join(" ") + "\n")
    }),
    function("printf", "string any...", printf::printf),
    function("html", "any...", |call| {
        let pairs = [
            ("&", "&amp;"),
            ("<", "&lt;"),
            (">", "&gt;"),
            ("\"", "&#34;"),
            ("'", "&#39;"),
            ("\0", "\u{FFFD}"),
        ];
        made(pairs.iter().fold(print(call)?, |text, (sign, entity)| {
            text.replace(sign, entity)
        }))
    }),
    function("js", "any...", |call| {
        made(print(call)?.chars().map(for_javascript).collect::<String>())
    }),
    function("urlquery", "any...", |call| {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
            .remove(b'-')
            .remove(b'_')
            .remove(b'.')
            .remove(b'~');
        made(
            utf8_percent_encode(&print(call)?, ESCAPED)
                .to_string()
                .replace("%20", "+"),
        )
    }),
    function("default", "shared shared...", |call| {
        made(call.any(usize::from(call.any(1).is_true())))
    }),
    function("coalesce", "shared...", |call| {
        made(
            call.from(0)
                .iter()
                .find(|it| it.is_true())
                .unwrap_or(&Data::Nil),
        )
    }),
    function("all", "shared...", |call| {
        made(call.from(0).iter().all(Data::is_true))
    }),
    function("any", "shared...", |call| {
        made(call.from(0).iter().any(Data::is_true))
    }),
    function("ternary", "shared shared bool", |call| {
        made(call.any(usize::from(!call.any(2).is_true())))
    }),
    function("fail", "string", |call| failed(call.text(0))),
    function("env expandenv", "any...", |call| {
        Err(denied(call, "is considered a security risk"))
    }),
    function("typeOf", "shared", |call| made(call.any(0).type_name())),
    function("typeIs typeIsLike", "string shared", |call| {
        made(is_named(call, &call.any(1).type_name()))
    }),
    function("kindOf", "shared", |call| made(kind(&call.any(0)))),
    function("kindIs", "string shared", |call| {
        made(is_named(call, &kind(&call.any(1))))
    }),
    function("deepEqual", "any any", |call| {
        made(call.any(0).to_json(call.runtime)? == call.any(1).to_json(call.runtime)?)
    }),
];

/// There is one type of integer here, where Go has `int` for a literal and `int64` for a field.
fn is_named(call: &Call, name: &str) -> bool {
    call.text(0) == name || (call.text(0), name) == ("int64", "int")
}

fn kind(data: &Data) -> String {
    match data {
        Data::Nil => "invalid".into(),
        Data::List(_) => "slice".into(),
        Data::Map(_) => "map".into(),
        Data::Record(_) | Data::Time(_) => "struct".into(),
        Data::Version(_) => "ptr".into(),
        _ => data.type_name(),
    }
}

fn equal(left: &Data, right: &Data) -> Result<bool, Error> {
    match (left, right) {
        (Data::Nil, other) | (other, Data::Nil) => Ok(matches!(other, Data::Nil)),
        (Data::Bool(left), Data::Bool(right)) => Ok(left == right),
        (Data::Time(left), Data::Time(right)) => Ok(left == right),
        _ => compare(left, right).map(Ordering::is_eq),
    }
}

fn order(call: &Call) -> Result<Ordering, Error> {
    compare(&call.any(0), &call.any(1))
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
        _ if is_basic(left) && is_basic(right) => failed("incompatible types for comparison"),
        _ => failed("invalid type for comparison"),
    }
}

fn index(subject: Data, key: &Data) -> Returned {
    let out_of_range = || Error::invalid(format!("index out of range: {}", key.to_int()));
    let position = usize::try_from(key.to_int()).unwrap_or(usize::MAX);
    match (&subject, key) {
        (Data::Nil, _) => failed("index of untyped nil"),
        (Data::Map(map), Data::Text(key)) => made(map.0.borrow().get(&**key).unwrap_or(&Data::Nil)),
        (Data::Map(_), _) => failed(format!(
            "value has type {}; should be string",
            key.type_name()
        )),
        (Data::List(items), Data::Int(_)) => made(items.0.get(position).ok_or_else(out_of_range)?),
        (Data::Text(text), Data::Int(_)) => made(i64::from(
            *text.as_bytes().get(position).ok_or_else(out_of_range)?,
        )),
        (Data::List(_) | Data::Text(_), _) => failed(format!(
            "cannot index slice/array with type {}",
            key.type_name()
        )),
        _ => failed(format!("can't index item of type {}", subject.type_name())),
    }
}

/// A space goes between two operands if neither is a string.
fn print(call: &Call) -> Result<String, Error> {
    let mut out = String::new();
    let mut after_text = true;
    for data in &call.arguments {
        let is_text = matches!(data, Data::Text(_));
        out.extend([
            if is_text || after_text { "" } else { " " },
            &data.printed(call.runtime)?,
        ]);
        after_text = is_text;
    }
    Ok(out)
}

fn for_javascript(c: char) -> String {
    match c {
        '\\' | '\'' | '"' => format!("\\{c}"),
        _ if c.is_control() || "<>&=\u{2028}\u{2029}".contains(c) => {
            format!("\\u{:04X}", u32::from(c))
        }
        _ => c.into(),
    }
}
