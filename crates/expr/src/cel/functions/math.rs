//! cel-go's `math` library.

use std::cmp::Ordering;

use super::{Call, Evaluated, Function, Val, function, lists, made};
use crate::cel::operators::as_double;

pub const ALL: &[Function] = &[
    function("math.greatest", 1..=usize::MAX, |call| {
        extreme(call, Ordering::Greater)
    }),
    function("math.least", 1..=usize::MAX, |call| {
        extreme(call, Ordering::Less)
    }),
    function("math.ceil", 1..=1, |call| made(call.double(0)?.ceil())),
    function("math.floor", 1..=1, |call| made(call.double(0)?.floor())),
    function("math.trunc", 1..=1, |call| made(call.double(0)?.trunc())),
    function("math.round", 1..=2, |call| {
        let scale = 10_f64.powi(call.given(1, Call::int)?.unwrap_or(0).clamp(-300, 300) as i32);
        made((call.double(0)? * scale).round() / scale)
    }),
    function("math.isNaN", 1..=1, |call| made(call.double(0)?.is_nan())),
    function("math.isInf", 1..=1, |call| {
        made(call.double(0)?.is_infinite())
    }),
    function("math.isFinite", 1..=1, |call| {
        made(call.double(0)?.is_finite())
    }),
    function("math.sqrt", 1..=1, |call| {
        made(
            as_double(call.value(0)?)
                .ok_or_else(|| call.misapplied())?
                .sqrt(),
        )
    }),
    function("math.abs", 1..=1, |call| match *call.value(0)? {
        Val::Int(number) => made(
            number
                .checked_abs()
                .ok_or_else(|| call.failed("integer overflow"))?,
        ),
        Val::Uint(number) => Ok(Val::Uint(number)),
        _ => made(call.double(0)?.abs()),
    }),
    function("math.sign", 1..=1, |call| match *call.value(0)? {
        Val::Int(number) => made(number.signum()),
        Val::Uint(number) => Ok(Val::Uint(number.min(1))),
        Val::Double(0.0) => made(0.0),
        _ => made(call.double(0)?.signum()),
    }),
    function("math.bitAnd", 2..=2, |call| {
        bitwise(call, |left, right| left & right)
    }),
    function("math.bitOr", 2..=2, |call| {
        bitwise(call, |left, right| left | right)
    }),
    function("math.bitXor", 2..=2, |call| {
        bitwise(call, |left, right| left ^ right)
    }),
    function("math.bitNot", 1..=1, |call| with_bits(call, |bits| !bits)),
    function("math.bitShiftLeft", 2..=2, |call| {
        shifted(call, u64::unbounded_shl)
    }),
    function("math.bitShiftRight", 2..=2, |call| {
        shifted(call, u64::unbounded_shr)
    }),
];

fn extreme<'a>(call: &Call<'_, 'a>, side: Ordering) -> Evaluated<'a> {
    let numbers = if let [Val::List(_)] = call.values {
        call.list(0)?.iter().collect()
    } else {
        call.values.to_vec()
    };
    if numbers.iter().any(|number| as_double(number).is_none()) {
        return Err(call.misapplied());
    }
    lists::extreme(numbers.into_iter(), side, call)
}

/// The result has the type of the first argument.
fn with_bits<'a>(call: &Call<'_, 'a>, change: impl Fn(u64) -> u64) -> Evaluated<'a> {
    match *call.value(0)? {
        Val::Int(number) => made(change(number.cast_unsigned()).cast_signed()),
        Val::Uint(number) => Ok(Val::Uint(change(number))),
        _ => Err(call.misapplied()),
    }
}

fn bitwise<'a>(call: &Call<'_, 'a>, combine: fn(u64, u64) -> u64) -> Evaluated<'a> {
    match *call.values {
        [Val::Int(_), Val::Int(right)] => {
            with_bits(call, |left| combine(left, right.cast_unsigned()))
        }
        [Val::Uint(_), Val::Uint(right)] => with_bits(call, |left| combine(left, right)),
        _ => Err(call.misapplied()),
    }
}

fn shifted<'a>(call: &Call<'_, 'a>, shift: fn(u64, u32) -> u64) -> Evaluated<'a> {
    let places = call
        .int(1)?
        .min(64)
        .try_into()
        .map_err(|_| call.failed("the offset is negative"))?;
    with_bits(call, |bits| shift(bits, places))
}
