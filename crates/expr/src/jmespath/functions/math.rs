//! Arithmetic on numbers, quantities and durations.

use lintel_object::go::duration::Duration;
use lintel_object::json;
use lintel_object::quantity::Quantity;
use serde_json::Value;

use super::{Call, EvalResult, Function, function, ok};
use crate::Error;
use crate::jmespath::Val;

pub const ALL: &[Function] = &[
    function("abs(number) number", "Without its sign.", |call| {
        ok(json::number(call.number(0)?.abs()))
    }),
    function(
        "add(any, any) any",
        "The sum of two numbers, quantities or durations.",
        |call| apply_binary(&call, add),
    ),
    function("avg(array) number", "The mean.", average),
    function("ceil(number) number", "Rounded up.", |call| {
        ok(json::number(call.number(0)?.ceil()))
    }),
    function(
        "divide(any, any) any",
        "The quotient. Like divided by like is a number.",
        |call| apply_binary(&call, divide),
    ),
    function("floor(number) number", "Rounded down.", |call| {
        ok(json::number(call.number(0)?.floor()))
    }),
    function(
        "modulo(any, any) any",
        "The remainder of two whole amounts of one kind.",
        |call| apply_binary(&call, modulo),
    ),
    function(
        "multiply(any, any) any",
        "The product. One factor must be a number.",
        |call| apply_binary(&call, multiply),
    ),
    function(
        "round(number, number) number",
        "Rounded to so many places, half away from zero.",
        round,
    ),
    function(
        "subtract(any, any) any",
        "The difference of two numbers, quantities or durations.",
        |call| apply_binary(&call, subtract),
    ),
    function(
        "sum(array) any",
        "The sum of numbers, quantities or durations.",
        sum,
    ),
];

/// An operand or result of arithmetic.
#[derive(Clone, Copy)]
enum Amount {
    Number(f64),
    Quantity(Quantity),
    Duration(Duration),
}

type AmountResult = Result<Amount, &'static str>;

const TYPE_MISMATCH: &str = "types mismatch: use two numbers, two quantities or two durations";
const TOO_LARGE: &str = "the result is too large";
const ZERO_DIVISOR: &str = "Zero divisor passed";
const NOT_INTEGERS: &str = "Non-integer argument(s) passed for modulo";

impl Amount {
    /// A string is tried as a quantity first, so `'30m'` is 0.03 and not 30 minutes.
    fn parse(value: &Val) -> AmountResult {
        let amount = match value.json() {
            Some(Value::String(text)) => Quantity::parse(text)
                .map(Self::Quantity)
                .or_else(|| Duration::parse(text).map(Self::Duration)),
            Some(Value::Number(number)) => number.as_f64().map(Self::Number),
            _ => None,
        };
        amount.ok_or("an operand is not a number, a quantity or a duration")
    }

    fn is_zero(self) -> bool {
        match self {
            Self::Number(number) => number == 0.0,
            Self::Quantity(quantity) => quantity == Quantity::ZERO,
            Self::Duration(duration) => duration.0 == 0,
        }
    }

    fn into_val<'a>(self) -> EvalResult<'a> {
        match self {
            Self::Number(number) if number.is_finite() => ok(json::number(number)),
            Self::Number(_) => Err(Error::invalid(TOO_LARGE)),
            Self::Quantity(quantity) => ok(quantity.to_string()),
            Self::Duration(duration) => ok(duration.to_string()),
        }
    }
}

fn apply_binary<'a>(
    call: &Call<'_, 'a>,
    operation: fn(Amount, Amount) -> AmountResult,
) -> EvalResult<'a> {
    let operand = |index| {
        let value = call.values.get(index).unwrap_or(&Val::NULL);
        Amount::parse(value).map_err(Error::invalid)
    };
    let result = operation(operand(0)?, operand(1)?);
    result.map_err(Error::invalid)?.into_val()
}

/// Wraps the result of a checked operation, in which `None` means overflow.
fn checked_quantity(result: Option<Quantity>) -> AmountResult {
    result.map(Amount::Quantity).ok_or(TOO_LARGE)
}

fn checked_duration(nanoseconds: Option<i64>) -> AmountResult {
    let nanoseconds = nanoseconds.ok_or(TOO_LARGE)?;
    Ok(Amount::Duration(Duration(nanoseconds)))
}

fn add(left: Amount, right: Amount) -> AmountResult {
    match (left, right) {
        (Amount::Number(left), Amount::Number(right)) => Ok(Amount::Number(left + right)),
        (Amount::Quantity(left), Amount::Quantity(right)) => checked_quantity(left.add(right)),
        (Amount::Duration(left), Amount::Duration(right)) => {
            checked_duration(left.0.checked_add(right.0))
        }
        _ => Err(TYPE_MISMATCH),
    }
}

fn subtract(left: Amount, right: Amount) -> AmountResult {
    let negated = match right {
        Amount::Number(right) => Amount::Number(-right),
        Amount::Quantity(right) => checked_quantity(Quantity::ZERO.subtract(right))?,
        Amount::Duration(right) => checked_duration(right.0.checked_neg())?,
    };
    add(left, negated)
}

fn multiply(left: Amount, right: Amount) -> AmountResult {
    match (left, right) {
        (Amount::Number(left), Amount::Number(right)) => Ok(Amount::Number(left * right)),
        (Amount::Quantity(quantity), Amount::Number(factor))
        | (Amount::Number(factor), Amount::Quantity(quantity)) => {
            let factor = Quantity::from_f64(factor).ok_or(TOO_LARGE)?;
            checked_quantity(quantity.multiply(factor))
        }
        (Amount::Duration(duration), Amount::Number(factor))
        | (Amount::Number(factor), Amount::Duration(duration)) => {
            let seconds = duration.seconds() * factor;
            Ok(Amount::Duration(Duration::from_seconds(seconds)))
        }
        _ => Err("types mismatch: one factor must be a number"),
    }
}

fn divide(left: Amount, right: Amount) -> AmountResult {
    if right.is_zero() {
        return Err(ZERO_DIVISOR);
    }
    match (left, right) {
        (Amount::Number(left), Amount::Number(right)) => Ok(Amount::Number(left / right)),
        (Amount::Quantity(left), Amount::Quantity(right)) => {
            Ok(Amount::Number(left.to_f64() / right.to_f64()))
        }
        (Amount::Duration(left), Amount::Duration(right)) => {
            Ok(Amount::Number(left.seconds() / right.seconds()))
        }
        (Amount::Quantity(left), Amount::Number(right)) => {
            let divisor = Quantity::from_f64(right).ok_or(TOO_LARGE)?;
            checked_quantity(left.divide(divisor))
        }
        (Amount::Duration(left), Amount::Number(right)) => {
            let seconds = left.seconds() / right;
            Ok(Amount::Duration(Duration::from_seconds(seconds)))
        }
        _ => Err("types mismatch: divide by a number, or by an amount of the same kind"),
    }
}

fn modulo(left: Amount, right: Amount) -> AmountResult {
    if right.is_zero() {
        return Err(ZERO_DIVISOR);
    }
    match (left, right) {
        (Amount::Number(left), Amount::Number(right)) => {
            if left.fract() != 0.0 || right.fract() != 0.0 {
                return Err(NOT_INTEGERS);
            }
            Ok(Amount::Number(left % right))
        }
        (Amount::Quantity(left), Amount::Quantity(right)) => {
            let remainder = left.remainder(right).ok_or(NOT_INTEGERS)?;
            Ok(Amount::Quantity(remainder))
        }
        (Amount::Duration(left), Amount::Duration(right)) => {
            checked_duration(left.0.checked_rem(right.0))
        }
        _ => Err(TYPE_MISMATCH),
    }
}

fn sum<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    add_all(&call.list(0)?).map_err(Error::invalid)?.into_val()
}

fn add_all(items: &[Val]) -> AmountResult {
    let Some((first, rest)) = items.split_first() else {
        return Err("at least one element in the array is required");
    };
    let mut total = Amount::parse(first)?;
    for item in rest {
        total = add(total, Amount::parse(item)?)?;
    }
    Ok(total)
}

fn average<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    let items = call.list(0)?;
    let total: Option<f64> = items.iter().map(|item| item.json()?.as_f64()).sum();
    match total {
        Some(total) if !items.is_empty() => ok(json::number(total / items.len() as f64)),
        _ => Err(Error::invalid(
            "the list must hold numbers, and at least one",
        )),
    }
}

fn round<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let number = call.number(0)?;
    let places = call.number(1)?;
    if places < 0.0 || places.fract() != 0.0 {
        return Err(call.argument_error(1, "a whole number that is not negative"));
    }

    let scale = 10_f64.powf(places);
    Amount::Number((number * scale).round() / scale).into_val()
}
