//! Conversions, the unary operators, and optionals.

use lintel_object::go::duration::Duration;
use lintel_object::json;

use super::{Call, Evaluated, Function, Val, function, made, time};
use crate::cel::value::Opaque;

pub const ALL: &[Function] = &[
    function("!_", 1..=1, |call| match call.values {
        [Val::Bool(truth)] => made(!truth),
        _ => Err(call.misapplied()),
    }),
    function("-_", 1..=1, |call| match *call.values {
        [Val::Int(number)] => made(
            number
                .checked_neg()
                .ok_or_else(|| call.failed("integer overflow"))?,
        ),
        [Val::Double(number)] => made(-number),
        _ => Err(call.misapplied()),
    }),
    function("size", 1..=1, size),
    function(".size", 0..=0, size),
    function("dyn", 1..=1, |call| call.value(0).cloned()),
    function("type", 1..=1, |call| {
        Ok(Val::Type(call.value(0)?.type_name()))
    }),
    function("bool", 1..=1, |call| match call.value(0)? {
        Val::Bool(truth) => made(*truth),
        _ => match call.text(0)? {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => made(true),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => made(false),
            _ => Err(call.failed("the string is neither true nor false")),
        },
    }),
    function("bytes", 1..=1, |call| match call.value(0)? {
        bytes @ Val::Bytes(_) => Ok(bytes.clone()),
        _ => Ok(Val::Bytes(call.text(0)?.as_bytes().into())),
    }),
    function(
        "double",
        1..=1,
        |call| match crate::cel::operators::as_double(call.value(0)?) {
            Some(number) => made(number),
            None => made(
                call.text(0)?
                    .parse::<f64>()
                    .map_err(|_| call.failed("the string is not a number"))?,
            ),
        },
    ),
    function("int", 1..=1, int),
    function("uint", 1..=1, uint),
    function("string", 1..=1, |call| match call.value(0)? {
        text @ Val::Text(_) => Ok(text.clone()),
        other => made(text_of(other, call)?),
    }),
    function("optional.none", 0..=0, |_| Ok(Val::Optional(None))),
    function("optional.of", 1..=1, |call| {
        Val::optional(call.values.first().cloned()).within_depth()
    }),
    function("optional.ofNonZeroValue", 1..=1, |call| {
        Val::optional(call.values.first().filter(|value| !is_zero(value)).cloned()).within_depth()
    }),
    function("optional.unwrap", 1..=1, unwrap_all),
    function(".unwrapOpt", 0..=0, unwrap_all),
    function(".hasValue", 0..=0, |call| match call.values {
        [Val::Optional(inner)] => made(inner.is_some()),
        _ => Err(call.misapplied()),
    }),
    function(".value", 0..=0, |call| match call.values {
        [Val::Optional(inner)] => inner
            .as_deref()
            .cloned()
            .ok_or_else(|| call.failed("optional.none() dereference")),
        _ => Err(call.misapplied()),
    }),
];

fn size<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    made(match call.value(0)? {
        Val::Bytes(bytes) => bytes.len(),
        Val::List(list) => list.len(),
        Val::Map(map) => map.len(),
        _ => call.text(0)?.chars().count(),
    } as i64)
}

fn int<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let number = match *call.value(0)? {
        Val::Int(number) | Val::Duration(number) => Some(number),
        Val::Uint(number) => number.try_into().ok(),
        Val::Double(number) => (number.abs() < i64::MAX as f64).then_some(number as i64),
        Val::Timestamp(moment) => Some(time::unix_seconds(moment)),
        _ => call.text(0)?.parse().ok(),
    };
    number
        .map(Val::Int)
        .ok_or_else(|| call.failed("the value is no integer, or is out of range"))
}

fn uint<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let number = match *call.value(0)? {
        Val::Uint(number) => Some(number),
        Val::Int(number) => number.try_into().ok(),
        Val::Double(number) => (0.0..u64::MAX as f64)
            .contains(&number)
            .then_some(number as u64),
        _ => call.text(0)?.parse().ok(),
    };
    number
        .map(Val::Uint)
        .ok_or_else(|| call.failed("the value is no unsigned integer, or is out of range"))
}

/// What `string()` makes of a scalar.
pub fn text_of(value: &Val, call: &Call) -> Result<String, crate::Error> {
    Ok(match value {
        Val::Text(text) => call
            .meter()
            .spend_on_text(text.len())
            .map(|()| text.to_string())?,
        Val::Bool(truth) => truth.to_string(),
        Val::Int(number) => number.to_string(),
        Val::Uint(number) => number.to_string(),
        // Go's `%g`.
        Val::Double(number) if number.is_infinite() => {
            if *number > 0.0 { "+Inf" } else { "-Inf" }.into()
        }
        Val::Double(number) if number.abs() >= 1e6 || number.abs() < 1e-4 && *number != 0.0 => {
            json::scientific(*number)
        }
        Val::Double(number) => number.to_string(),
        Val::Bytes(bytes) => {
            call.meter().spend_on_text(bytes.len())?;
            String::from_utf8(bytes.to_vec()).map_err(|_| call.failed("the bytes are not UTF-8"))?
        }
        Val::Duration(nanoseconds) => format!("{}s", Duration(*nanoseconds).seconds()),
        Val::Timestamp(moment) => format!("{moment}Z"),
        Val::Opaque(opaque) => match &**opaque {
            Opaque::Ip(address) => address.to_string(),
            Opaque::Cidr(network) => network.to_string(),
            _ => return Err(call.misapplied()),
        },
        _ => return Err(call.misapplied()),
    })
}

fn is_zero(value: &Val) -> bool {
    match value {
        Val::Null | Val::Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Duration(0) => true,
        Val::Double(number) => *number == 0.0,
        Val::Text(text) => text.is_empty(),
        Val::Bytes(bytes) => bytes.is_empty(),
        Val::List(list) => list.len() == 0,
        Val::Map(map) => map.len() == 0,
        _ => false,
    }
}

fn unwrap_all<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let inner = |item| match item {
        Val::Optional(inner) => inner.as_deref().cloned().map(Ok),
        _ => Some(Err(call.misapplied())),
    };
    Ok(Val::list(
        call.list(0)?
            .iter()
            .filter_map(inner)
            .collect::<Result<Vec<_>, _>>()?,
    ))
}
