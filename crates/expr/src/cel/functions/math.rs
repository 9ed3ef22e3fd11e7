//! cel-go's `math` library.

use std::cmp::Ordering;

use super::{Call, EvalResult, Function, Val, function, lists, ok};
use crate::cel::operators::as_double;

pub const ALL: &[Function] = &[
    function("math.greatest", 1..=usize::MAX, |call| {
        extreme(call, Ordering::Greater)
    }),
    function("math.least", 1..=usize::MAX, |call| {
        extreme(call, Ordering::Less)
    }),
    function("math.ceil", 1..=1, |call| ok(call.double(0)?.ceil())),
    function("math.floor", 1..=1, |call| ok(call.double(0)?.floor())),
    function("math.trunc", 1..=1, |call| ok(call.double(0)?.trunc())),
    function("math.round", 1..=2, round),
    function("math.isNaN", 1..=1, |call| ok(call.double(0)?.is_nan())),
    function("math.isInf", 1..=1, |call| {
        ok(call.double(0)?.is_infinite())
    }),
    function("math.isFinite", 1..=1, |call| {
        ok(call.double(0)?.is_finite())
    }),
    function("math.sqrt", 1..=1, sqrt),
    function("math.abs", 1..=1, abs),
    function("math.sign", 1..=1, sign),
    function("math.bitAnd", 2..=2, |call| {
        combine_bits(call, |left, right| left & right)
    }),
    function("math.bitOr", 2..=2, |call| {
        combine_bits(call, |left, right| left | right)
    }),
    function("math.bitXor", 2..=2, |call| {
        combine_bits(call, |left, right| left ^ right)
    }),
    function("math.bitNot", 1..=1, |call| map_bits(call, |bits| !bits)),
    function("math.bitShiftLeft", 2..=2, |call| {
        shift_bits(call, u64::unbounded_shl)
    }),
    function("math.bitShiftRight", 2..=2, |call| {
        shift_bits(call, u64::unbounded_shr)
    }),
];

/// The numbers are either the arguments themselves, or one list argument.
fn extreme<'a>(call: &Call<'_, 'a>, direction: Ordering) -> EvalResult<'a> {
    let numbers = match call.values {
        [Val::List(_)] => call.list(0)?.iter().collect(),
        arguments => arguments.to_vec(),
    };
    if numbers.iter().any(|number| as_double(number).is_none()) {
        return Err(call.no_overload());
    }
    lists::extreme(numbers.into_iter(), direction, call)
}

fn round<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let places = call.optional(1, Call::int)?.unwrap_or(0);
    // The clamp keeps the scale within the range of a double.
    let scale = 10_f64.powi(places.clamp(-300, 300) as i32);
    ok((call.double(0)? * scale).round() / scale)
}

fn sqrt<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match as_double(call.value(0)?) {
        Some(number) => ok(number.sqrt()),
        None => Err(call.no_overload()),
    }
}

fn abs<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match *call.value(0)? {
        Val::Int(number) => call.require(number.checked_abs(), "integer overflow"),
        Val::Uint(number) => Ok(Val::Uint(number)),
        _ => ok(call.double(0)?.abs()),
    }
}

fn sign<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match *call.value(0)? {
        Val::Int(number) => ok(number.signum()),
        Val::Uint(number) => Ok(Val::Uint(number.min(1))),
        Val::Double(0.0) => ok(0.0),
        _ => ok(call.double(0)?.signum()),
    }
}

/// Applies `operation` to the bits of the first argument. The result has that argument's type.
fn map_bits<'a>(call: &Call<'_, 'a>, operation: impl Fn(u64) -> u64) -> EvalResult<'a> {
    match *call.value(0)? {
        Val::Int(number) => ok(operation(number.cast_unsigned()).cast_signed()),
        Val::Uint(number) => Ok(Val::Uint(operation(number))),
        _ => Err(call.no_overload()),
    }
}

fn combine_bits<'a>(call: &Call<'_, 'a>, combine: fn(u64, u64) -> u64) -> EvalResult<'a> {
    let right = match *call.values {
        [Val::Int(_), Val::Int(right)] => right.cast_unsigned(),
        [Val::Uint(_), Val::Uint(right)] => right,
        _ => return Err(call.no_overload()),
    };
    map_bits(call, |left| combine(left, right))
}

fn shift_bits<'a>(call: &Call<'_, 'a>, shift: fn(u64, u32) -> u64) -> EvalResult<'a> {
    let offset = call.int(1)?.min(64);
    let offset = u32::try_from(offset).map_err(|_| call.error("the offset is negative"))?;
    map_bits(call, |bits| shift(bits, offset))
}
