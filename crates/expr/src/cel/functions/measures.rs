//! Quantities and versions, which share their comparisons.

use std::cmp::Ordering;

use lintel_object::quantity::Quantity;
use semver::{BuildMetadata, Version};

use super::{Call, Evaluated, Function, Opaque, Val, function, made};
use crate::Error;

pub const ALL: &[Function] = &[
    function("quantity", 1..=1, |call| {
        let parsed = Quantity::parse(call.text(0)?);
        made(Opaque::Quantity(parsed.ok_or_else(|| {
            call.failed("the string is not a quantity such as 500m or 1Gi")
        })?))
    }),
    function("isQuantity", 1..=1, |call| {
        made(Quantity::parse(call.text(0)?).is_some())
    }),
    function("sign", 1..=1, |call| {
        made(quantity(call, 0)?.cmp(&Quantity::ZERO) as i64)
    }),
    function(".add", 1..=1, |call| combined(call, Quantity::add)),
    function(".sub", 1..=1, |call| combined(call, Quantity::subtract)),
    function(".isInteger", 0..=0, |call| made(integer(call)?.is_some())),
    function(".asInteger", 0..=0, |call| {
        made(integer(call)?.ok_or_else(|| call.failed("it is no integer"))?)
    }),
    function(".asApproximateFloat", 0..=0, |call| {
        made(quantity(call, 0)?.to_f64())
    }),
    function("semver", 1..=2, |call| {
        made(Opaque::Version(
            parsed_version(call)?.ok_or_else(|| call.failed("the string is not a version"))?,
        ))
    }),
    function("isSemver", 1..=2, |call| {
        made(parsed_version(call)?.is_some())
    }),
    function(".major", 0..=0, |call| {
        number(call, |version| version.major)
    }),
    function(".minor", 0..=0, |call| {
        number(call, |version| version.minor)
    }),
    function(".patch", 0..=0, |call| {
        number(call, |version| version.patch)
    }),
    function(".compareTo", 1..=1, |call| made(compared(call)? as i64)),
    function(".isLessThan", 1..=1, |call| made(compared(call)?.is_lt())),
    function(".isGreaterThan", 1..=1, |call| {
        made(compared(call)?.is_gt())
    }),
];

fn quantity(call: &Call, at: usize) -> Result<Quantity, Error> {
    if let Opaque::Quantity(quantity) = call.opaque(at)? {
        Ok(*quantity)
    } else {
        Err(call.misapplied())
    }
}

fn integer(call: &Call) -> Result<Option<i64>, Error> {
    Ok(quantity(call, 0)?
        .to_integer()
        .and_then(|whole| whole.try_into().ok()))
}

fn combined<'a>(
    call: &Call<'_, 'a>,
    combine: fn(Quantity, Quantity) -> Option<Quantity>,
) -> Evaluated<'a> {
    let other = match call.value(1)? {
        Val::Int(number) => Quantity::parse(&number.to_string()),
        _ => Some(quantity(call, 1)?),
    };
    let own = quantity(call, 0)?;
    made(Opaque::Quantity(
        other
            .and_then(|other| combine(own, other))
            .ok_or_else(|| call.failed("overflow"))?,
    ))
}

/// Normalizing allows a leading `v`, leading zeros, and missing numbers.
fn parsed_version(call: &Call) -> Result<Option<Version>, Error> {
    let text = match call.values {
        [_] | [_, Val::Bool(false)] => call.text(0)?.to_owned(),
        [_, Val::Bool(true)] => {
            let text = call.text(0)?;
            let text = text.strip_prefix('v').unwrap_or(text);
            let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
            let bare = |number: &str| {
                number
                    .parse::<u64>()
                    .map_or_else(|_| number.into(), |it| it.to_string())
            };
            let mut numbers: Vec<String> = numbers.split('.').map(bare).collect();
            numbers.resize(
                numbers.len().max(if suffix.is_empty() { 3 } else { 0 }),
                "0".into(),
            );
            numbers.join(".") + suffix
        }
        _ => return Err(call.misapplied()),
    };
    Ok(Version::parse(&text).ok().map(|version| Version {
        build: BuildMetadata::EMPTY,
        ..version
    }))
}

fn number<'a>(call: &Call<'_, 'a>, read: fn(&Version) -> u64) -> Evaluated<'a> {
    let Opaque::Version(version) = call.opaque(0)? else {
        return Err(call.misapplied());
    };
    made(i64::try_from(read(version)).map_err(|_| call.failed("integer overflow"))?)
}

fn compared(call: &Call) -> Result<Ordering, Error> {
    match (call.opaque(0)?, call.opaque(1)?) {
        (Opaque::Quantity(left), Opaque::Quantity(right)) => Ok(left.cmp(right)),
        (Opaque::Version(left), Opaque::Version(right)) => Ok(left.cmp(right)),
        _ => Err(call.misapplied()),
    }
}
