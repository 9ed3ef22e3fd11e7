//! Type conversions, the unary operators, `size`, and the functions on optionals.

use lintel_object::go::duration::Duration;
use lintel_object::json;

use super::{Call, EvalResult, Function, Opaque, Val, function, ok, time};
use crate::Error;
use crate::cel::operators::as_double;

pub const ALL: &[Function] = &[
    function("!_", 1..=1, not),
    function("-_", 1..=1, negate),
    function("size", 1..=1, size),
    function(".size", 0..=0, size),
    function("dyn", 1..=1, |call| call.value(0).cloned()),
    function("type", 1..=1, |call| {
        Ok(Val::Type(call.value(0)?.type_name()))
    }),
    function("bool", 1..=1, to_bool),
    function("bytes", 1..=1, to_bytes),
    function("double", 1..=1, to_double),
    function("int", 1..=1, to_int),
    function("uint", 1..=1, to_uint),
    function("string", 1..=1, to_string),
    function("optional.none", 0..=0, |_| Ok(Val::Optional(None))),
    function("optional.of", 1..=1, |call| {
        Val::optional(call.values.first().cloned()).within_depth()
    }),
    function("optional.ofNonZeroValue", 1..=1, optional_of_non_zero),
    function("optional.unwrap", 1..=1, unwrap_optionals),
    function(".unwrapOpt", 0..=0, unwrap_optionals),
    function(".hasValue", 0..=0, has_value),
    function(".value", 0..=0, optional_value),
];

fn not<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match call.values {
        [Val::Bool(value)] => ok(!value),
        _ => Err(call.no_overload()),
    }
}

fn negate<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match *call.values {
        [Val::Int(number)] => call.require(number.checked_neg(), "integer overflow"),
        [Val::Double(number)] => ok(-number),
        _ => Err(call.no_overload()),
    }
}

fn size<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let size = match call.value(0)? {
        Val::Bytes(bytes) => bytes.len(),
        Val::List(list) => list.len(),
        Val::Map(map) => map.len(),
        _ => call.text(0)?.chars().count(),
    };
    ok(size as i64)
}

fn to_bool<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    if let Val::Bool(value) = call.value(0)? {
        return ok(*value);
    }
    match call.text(0)? {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => ok(false),
        _ => Err(call.error("the string is neither true nor false")),
    }
}

fn to_bytes<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match call.value(0)? {
        bytes @ Val::Bytes(_) => Ok(bytes.clone()),
        _ => Ok(Val::Bytes(call.text(0)?.as_bytes().into())),
    }
}

fn to_double<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    if let Some(number) = as_double(call.value(0)?) {
        return ok(number);
    }
    let parsed = call.text(0)?.parse::<f64>().ok();
    call.require(parsed, "the string is not a number")
}

fn to_int<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let number = match *call.value(0)? {
        Val::Int(number) | Val::Duration(number) => Some(number),
        Val::Uint(number) => number.try_into().ok(),
        Val::Double(number) if number.abs() < i64::MAX as f64 => Some(number as i64),
        Val::Double(_) => None,
        Val::Timestamp(timestamp) => Some(time::unix_seconds(timestamp)),
        _ => call.text(0)?.parse().ok(),
    };
    call.require(number, "the value is no integer, or is out of range")
}

fn to_uint<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let number = match *call.value(0)? {
        Val::Uint(number) => Some(number),
        Val::Int(number) => number.try_into().ok(),
        Val::Double(number) if (0.0..u64::MAX as f64).contains(&number) => Some(number as u64),
        Val::Double(_) => None,
        _ => call.text(0)?.parse().ok(),
    };
    call.require(
        number.map(Val::Uint),
        "the value is no unsigned integer, or is out of range",
    )
}

fn to_string<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match call.value(0)? {
        text @ Val::Text(_) => Ok(text.clone()),
        other => ok(scalar_to_string(other, call)?),
    }
}

/// Formats a scalar as `string()` does.
pub fn scalar_to_string(value: &Val, call: &Call) -> Result<String, Error> {
    Ok(match value {
        Val::Text(text) => {
            call.meter().spend_on_text(text.len())?;
            text.to_string()
        }
        Val::Bool(value) => value.to_string(),
        Val::Int(number) => number.to_string(),
        Val::Uint(number) => number.to_string(),
        Val::Double(number) => double_to_string(*number),
        Val::Bytes(bytes) => {
            call.meter().spend_on_text(bytes.len())?;
            String::from_utf8(bytes.to_vec()).map_err(|_| call.error("the bytes are not UTF-8"))?
        }
        Val::Duration(nanoseconds) => format!("{}s", Duration(*nanoseconds).seconds()),
        Val::Timestamp(timestamp) => format!("{timestamp}Z"),
        Val::Opaque(opaque) => match &**opaque {
            Opaque::Ip(address) => address.to_string(),
            Opaque::Cidr(network) => network.to_string(),
            _ => return Err(call.no_overload()),
        },
        _ => return Err(call.no_overload()),
    })
}

/// Formats like Go's `%g`.
fn double_to_string(number: f64) -> String {
    if number == f64::INFINITY {
        "+Inf".into()
    } else if number == f64::NEG_INFINITY {
        "-Inf".into()
    } else if number.abs() >= 1e6 || (number.abs() < 1e-4 && number != 0.0) {
        json::scientific(number)
    } else {
        number.to_string()
    }
}

fn optional_of_non_zero<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let value = call.values.first().filter(|value| !is_zero_value(value));
    Val::optional(value.cloned()).within_depth()
}

fn is_zero_value(value: &Val) -> bool {
    match value {
        Val::Null | Val::Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Duration(0) => true,
        Val::Double(number) => *number == 0.0,
        Val::Text(text) => text.is_empty(),
        Val::Bytes(bytes) => bytes.is_empty(),
        Val::List(list) => list.is_empty(),
        Val::Map(map) => map.is_empty(),
        _ => false,
    }
}

/// Returns the values in a list of optionals, and skips each `optional.none()`.
fn unwrap_optionals<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let mut values = Vec::new();
    for item in call.list(0)?.iter() {
        match item {
            Val::Optional(Some(value)) => values.push(Val::clone(&value)),
            Val::Optional(None) => {}
            _ => return Err(call.no_overload()),
        }
    }
    Ok(Val::list(values))
}

fn has_value<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match call.values {
        [Val::Optional(content)] => ok(content.is_some()),
        _ => Err(call.no_overload()),
    }
}

fn optional_value<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match call.values {
        [Val::Optional(Some(value))] => Ok(Val::clone(value)),
        [Val::Optional(None)] => Err(call.error("optional.none() dereference")),
        _ => Err(call.no_overload()),
    }
}
