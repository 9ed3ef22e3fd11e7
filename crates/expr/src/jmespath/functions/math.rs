//! Arithmetic on numbers, quantities and durations.

use lintel_object::go::duration::Duration;
use lintel_object::json;
use lintel_object::quantity::Quantity;
use serde_json::Value;

use super::{Call, Function, Returned, function, made};
use crate::Error;
use crate::jmespath::Val;

pub const ALL: &[Function] = &[
    function("abs(number) number", "Without its sign.", |call| {
        made(json::number(call.number(0)?.abs()))
    }),
    function(
        "add(any, any) any",
        "The sum of two numbers, quantities or durations.",
        |call| binary(&call, add),
    ),
    function("avg(array) number", "The mean.", average),
    function("ceil(number) number", "Rounded up.", |call| {
        made(json::number(call.number(0)?.ceil()))
    }),
    function(
        "divide(any, any) any",
        "The quotient. Like divided by like is a number.",
        |call| binary(&call, divide),
    ),
    function("floor(number) number", "Rounded down.", |call| {
        made(json::number(call.number(0)?.floor()))
    }),
    function(
        "modulo(any, any) any",
        "The remainder of two whole amounts of one kind.",
        |call| binary(&call, modulo),
    ),
    function(
        "multiply(any, any) any",
        "The product. One factor must be a number.",
        |call| binary(&call, multiply),
    ),
    function(
        "round(number, number) number",
        "Rounded to so many places, half away from zero.",
        round,
    ),
    function(
        "subtract(any, any) any",
        "The difference of two numbers, quantities or durations.",
        |call| binary(&call, subtract),
    ),
    function(
        "sum(array) any",
        "The sum of numbers, quantities or durations.",
        sum,
    ),
];

#[derive(Clone, Copy)]
enum Amount {
    Number(f64),
    Quantity(Quantity),
    Duration(Duration),
}

type Computed = Result<Amount, &'static str>;

const MIXED: &str = "types mismatch: use two numbers, two quantities or two durations";
const TOO_LARGE: &str = "the result is too large";
const BY_ZERO: &str = "Zero divisor passed";

impl Amount {
    /// A string is a quantity first, so `'30m'` is thirty thousandths.
    fn of(value: &Val) -> Computed {
        let amount = value.json().and_then(|value| match value {
            Value::String(text) => Quantity::parse(text)
                .map(Self::Quantity)
                .or_else(|| Duration::parse(text).map(Self::Duration)),
            _ => value.as_f64().map(Self::Number),
        });
        amount.ok_or("an operand is not a number, a quantity or a duration")
    }

    fn is_zero(self) -> bool {
        match self {
            Self::Number(number) => number == 0.0,
            Self::Quantity(quantity) => quantity == Quantity::ZERO,
            Self::Duration(duration) => duration.0 == 0,
        }
    }
}

fn returned<'a>(computed: Computed) -> Returned<'a> {
    match computed.map_err(Error::invalid)? {
        Amount::Number(number) if number.is_finite() => made(json::number(number)),
        Amount::Number(_) => Err(Error::invalid(TOO_LARGE)),
        Amount::Quantity(quantity) => made(quantity.to_string()),
        Amount::Duration(duration) => made(duration.to_string()),
    }
}

fn binary<'a>(call: &Call<'_, 'a>, operation: fn(Amount, Amount) -> Computed) -> Returned<'a> {
    let operand = |at| Amount::of(call.values.get(at).unwrap_or(&Val::NULL));
    returned(operand(0).and_then(|left| operation(left, operand(1)?)))
}

fn quantity(result: Option<Quantity>) -> Computed {
    result.map(Amount::Quantity).ok_or(TOO_LARGE)
}

fn duration(nanoseconds: Option<i64>) -> Computed {
    nanoseconds
        .map(|total| Amount::Duration(Duration(total)))
        .ok_or(TOO_LARGE)
}

fn add(left: Amount, right: Amount) -> Computed {
    match (left, right) {
        (Amount::Number(left), Amount::Number(right)) => Ok(Amount::Number(left + right)),
        (Amount::Quantity(left), Amount::Quantity(right)) => quantity(left.add(right)),
        (Amount::Duration(left), Amount::Duration(right)) => duration(left.0.checked_add(right.0)),
        _ => Err(MIXED),
    }
}

fn subtract(left: Amount, right: Amount) -> Computed {
    match right {
        Amount::Number(right) => add(left, Amount::Number(-right)),
        Amount::Quantity(right) => add(left, quantity(Quantity::ZERO.subtract(right))?),
        Amount::Duration(right) => add(left, duration(right.0.checked_neg())?),
    }
}

fn multiply(left: Amount, right: Amount) -> Computed {
    match (left, right) {
        (Amount::Number(left), Amount::Number(right)) => Ok(Amount::Number(left * right)),
        (Amount::Quantity(amount), Amount::Number(factor))
        | (Amount::Number(factor), Amount::Quantity(amount)) => {
            quantity(Quantity::from_f64(factor).and_then(|factor| amount.multiply(factor)))
        }
        (Amount::Duration(amount), Amount::Number(factor))
        | (Amount::Number(factor), Amount::Duration(amount)) => Ok(Amount::Duration(
            Duration::from_seconds(amount.seconds() * factor),
        )),
        _ => Err("types mismatch: one factor must be a number"),
    }
}

fn divide(left: Amount, right: Amount) -> Computed {
    match (left, right) {
        _ if right.is_zero() => Err(BY_ZERO),
        (Amount::Number(left), Amount::Number(right)) => Ok(Amount::Number(left / right)),
        (Amount::Quantity(left), Amount::Quantity(right)) => {
            Ok(Amount::Number(left.to_f64() / right.to_f64()))
        }
        (Amount::Duration(left), Amount::Duration(right)) => {
            Ok(Amount::Number(left.seconds() / right.seconds()))
        }
        (Amount::Quantity(left), Amount::Number(right)) => {
            quantity(Quantity::from_f64(right).and_then(|right| left.divide(right)))
        }
        (Amount::Duration(left), Amount::Number(right)) => Ok(Amount::Duration(
            Duration::from_seconds(left.seconds() / right),
        )),
        _ => Err("types mismatch: divide by a number, or by an amount of the same kind"),
    }
}

fn modulo(left: Amount, right: Amount) -> Computed {
    const FRACTIONAL: &str = "Non-integer argument(s) passed for modulo";
    match (left, right) {
        _ if right.is_zero() => Err(BY_ZERO),
        (Amount::Number(left), Amount::Number(right))
            if left.fract() != 0.0 || right.fract() != 0.0 =>
        {
            Err(FRACTIONAL)
        }
        (Amount::Number(left), Amount::Number(right)) => Ok(Amount::Number(left % right)),
        (Amount::Quantity(left), Amount::Quantity(right)) => left
            .remainder(right)
            .map(Amount::Quantity)
            .ok_or(FRACTIONAL),
        (Amount::Duration(left), Amount::Duration(right)) => duration(left.0.checked_rem(right.0)),
        _ => Err(MIXED),
    }
}

fn sum<'a>(mut call: Call<'_, 'a>) -> Returned<'a> {
    let total = call
        .list(0)?
        .iter()
        .map(Amount::of)
        .reduce(|sum, next| add(sum?, next?));
    returned(total.unwrap_or(Err("at least one element in the array is required")))
}

fn average<'a>(mut call: Call<'_, 'a>) -> Returned<'a> {
    let items = call.list(0)?;
    let total: Option<f64> = items.iter().map(|item| item.json()?.as_f64()).sum();
    let total = total
        .filter(|_| !items.is_empty())
        .ok_or_else(|| Error::invalid("the list must hold numbers, and at least one"))?;
    made(json::number(total / items.len() as f64))
}

fn round<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    let number = call.number(0)?;
    let places = call.number(1)?;
    if places < 0.0 || places.fract() != 0.0 {
        return Err(call.wrong(1, "a whole number that is not negative"));
    }
    let shift = 10_f64.powf(places);
    returned(Ok(Amount::Number((number * shift).round() / shift)))
}
