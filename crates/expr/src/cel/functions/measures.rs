//! Kubernetes' quantity and semver libraries. They are in one file because they share the methods
//! `compareTo`, `isLessThan` and `isGreaterThan`.

use std::cmp::Ordering;

use lintel_object::quantity::Quantity;
use semver::{BuildMetadata, Version};

use super::{Call, EvalResult, Function, Opaque, Val, function, ok};
use crate::Error;

pub const ALL: &[Function] = &[
    function("quantity", 1..=1, new_quantity),
    function("isQuantity", 1..=1, |call| {
        ok(Quantity::parse(call.text(0)?).is_some())
    }),
    function("sign", 1..=1, |call| {
        ok(quantity_arg(call, 0)?.cmp(&Quantity::ZERO) as i64)
    }),
    function(".add", 1..=1, |call| combine(call, Quantity::add)),
    function(".sub", 1..=1, |call| combine(call, Quantity::subtract)),
    function(".isInteger", 0..=0, |call| ok(as_integer(call)?.is_some())),
    function(".asInteger", 0..=0, |call| {
        call.require(as_integer(call)?, "it is no integer")
    }),
    function(".asApproximateFloat", 0..=0, |call| {
        ok(quantity_arg(call, 0)?.to_f64())
    }),
    function("semver", 1..=2, new_version),
    function("isSemver", 1..=2, |call| ok(parse_version(call)?.is_some())),
    function(".major", 0..=0, |call| {
        version_number(call, |version| version.major)
    }),
    function(".minor", 0..=0, |call| {
        version_number(call, |version| version.minor)
    }),
    function(".patch", 0..=0, |call| {
        version_number(call, |version| version.patch)
    }),
    function(".compareTo", 1..=1, |call| ok(compare(call)? as i64)),
    function(".isLessThan", 1..=1, |call| ok(compare(call)?.is_lt())),
    function(".isGreaterThan", 1..=1, |call| ok(compare(call)?.is_gt())),
];

fn new_quantity<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let quantity = Quantity::parse(call.text(0)?).map(Opaque::Quantity);
    call.require(quantity, "the string is not a quantity such as 500m or 1Gi")
}

fn quantity_arg(call: &Call, index: usize) -> Result<Quantity, Error> {
    match call.opaque(index)? {
        Opaque::Quantity(quantity) => Ok(*quantity),
        _ => Err(call.no_overload()),
    }
}

/// Returns the receiver as an integer, or `None` if it has a fraction or is out of range.
fn as_integer(call: &Call) -> Result<Option<i64>, Error> {
    let whole = quantity_arg(call, 0)?.to_integer();
    Ok(whole.and_then(|number| number.try_into().ok()))
}

/// Applies a checked operation to the receiver and an argument that is a quantity or an integer.
fn combine<'a>(
    call: &Call<'_, 'a>,
    operation: fn(Quantity, Quantity) -> Option<Quantity>,
) -> EvalResult<'a> {
    let right = match call.value(1)? {
        Val::Int(number) => Quantity::parse(&number.to_string()),
        _ => Some(quantity_arg(call, 1)?),
    };
    let left = quantity_arg(call, 0)?;

    let result = right.and_then(|right| operation(left, right));
    call.require(result.map(Opaque::Quantity), "overflow")
}

fn new_version<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let version = parse_version(call)?.map(Opaque::Version);
    call.require(version, "the string is not a version")
}

/// Parses the first argument, after normalizing it if the second is true. Drops build metadata.
fn parse_version(call: &Call) -> Result<Option<Version>, Error> {
    let parsed = match call.values {
        [_] | [_, Val::Bool(false)] => Version::parse(call.text(0)?),
        [_, Val::Bool(true)] => Version::parse(&normalize_version(call.text(0)?)),
        _ => return Err(call.no_overload()),
    };
    Ok(parsed.ok().map(|version| Version {
        build: BuildMetadata::EMPTY,
        ..version
    }))
}

/// Removes a leading `v` and leading zeros. Fills in missing numbers, unless there is a suffix.
fn normalize_version(text: &str) -> String {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));

    let mut numbers: Vec<String> = numbers
        .split('.')
        .map(|part| match part.parse::<u64>() {
            Ok(number) => number.to_string(),
            Err(_) => part.into(),
        })
        .collect();
    if suffix.is_empty() && numbers.len() < 3 {
        numbers.resize(3, "0".into());
    }
    numbers.join(".") + suffix
}

fn version_number<'a>(call: &Call<'_, 'a>, select: fn(&Version) -> u64) -> EvalResult<'a> {
    let Opaque::Version(version) = call.opaque(0)? else {
        return Err(call.no_overload());
    };
    call.require(i64::try_from(select(version)).ok(), "integer overflow")
}

fn compare(call: &Call) -> Result<Ordering, Error> {
    match (call.opaque(0)?, call.opaque(1)?) {
        (Opaque::Quantity(left), Opaque::Quantity(right)) => Ok(left.cmp(right)),
        (Opaque::Version(left), Opaque::Version(right)) => Ok(left.cmp(right)),
        _ => Err(call.no_overload()),
    }
}
