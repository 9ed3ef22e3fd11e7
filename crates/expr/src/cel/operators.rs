//! The binary operators: equality, ordering, arithmetic and indexing.

use std::cmp::Ordering;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::Val;
use super::eval::EvalResult;
use super::meter::Meter;
use crate::Error;

/// The most bytes of a missing key that an error quotes.
const MAX_QUOTED_KEY_BYTES: usize = 320;

/// A binary operator that always evaluates both operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    /// The function names that the parser gives to the operators.
    const PARSER_NAMES: [(&str, Self); 12] = [
        ("_==_", Self::Equal),
        ("_!=_", Self::NotEqual),
        ("_<_", Self::Less),
        ("_<=_", Self::LessOrEqual),
        ("_>_", Self::Greater),
        ("_>=_", Self::GreaterOrEqual),
        ("@in", Self::In),
        ("_+_", Self::Add),
        ("_-_", Self::Subtract),
        ("_*_", Self::Multiply),
        ("_/_", Self::Divide),
        ("_%_", Self::Remainder),
    ];

    pub fn from_parser_name(name: &str) -> Option<Self> {
        Self::PARSER_NAMES
            .into_iter()
            .find(|(parser_name, _)| *parser_name == name)
            .map(|(_, operator)| operator)
    }

    fn no_overload(self, left: &Val, right: &Val) -> Error {
        let symbol = Self::PARSER_NAMES
            .into_iter()
            .find(|(_, operator)| *operator == self)
            .map_or("", |(name, _)| name.trim_matches(['_', '@']));
        no_overload(symbol, &[left.clone(), right.clone()])
    }
}

/// The error for operands of the wrong types. It never quotes a value, which may be a Secret's.
pub fn no_overload(name: &str, operands: &[Val]) -> Error {
    let types: Vec<_> = operands.iter().map(Val::type_name).collect();
    Error::invalid(format!("no such overload: {name}({})", types.join(", ")))
}

pub fn apply<'a>(
    operator: Operator,
    left: &Val<'a>,
    right: &Val<'a>,
    meter: &Meter,
) -> EvalResult<'a> {
    let compare = |holds: fn(Ordering) -> bool| {
        meter.spend(1 + scan_steps(left))?;
        match order(left, right) {
            Some(ordering) => Ok(holds(ordering)),
            // Two numbers have no order only if one is NaN.
            None if as_double(left).is_some() && as_double(right).is_some() => Ok(false),
            None => Err(operator.no_overload(left, right)),
        }
    };

    Ok(Val::Bool(match (operator, right) {
        (Operator::Equal, _) => equal(left, right, meter)?,
        (Operator::NotEqual, _) => !equal(left, right, meter)?,
        (Operator::Less, _) => compare(Ordering::is_lt)?,
        (Operator::LessOrEqual, _) => compare(Ordering::is_le)?,
        (Operator::Greater, _) => compare(Ordering::is_gt)?,
        (Operator::GreaterOrEqual, _) => compare(Ordering::is_ge)?,
        (Operator::In, Val::List(list)) => position(list.iter(), left, meter)?.is_some(),
        (Operator::In, Val::Map(map)) => {
            meter.spend(1 + scan_steps(left))?;
            map.get(left).is_some()
        }
        _ => return arithmetic(operator, left, right, meter),
    }))
}

/// The steps that one pass over a string or bytes costs. Other values cost nothing extra.
fn scan_steps(value: &Val) -> usize {
    match value {
        Val::Text(text) => text.len() / 16,
        Val::Bytes(bytes) => bytes.len() / 16,
        _ => 0,
    }
}

/// Returns the index of the first item that equals `needle`.
pub fn position<'a>(
    items: impl Iterator<Item = Val<'a>>,
    needle: &Val,
    meter: &Meter,
) -> Result<Option<usize>, Error> {
    for (index, item) in items.enumerate() {
        if equal(&item, needle, meter)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Numbers are compared by value, whatever their types. Other values of different types are
/// unequal, which is not an error.
pub fn equal(left: &Val, right: &Val, meter: &Meter) -> Result<bool, Error> {
    meter.spend(1 + scan_steps(left).min(scan_steps(right)))?;

    Ok(match (left, right) {
        (Val::Text(left), Val::Text(right)) => **left == **right,
        (Val::Null, Val::Null) | (Val::Optional(None), Val::Optional(None)) => true,
        (Val::Optional(Some(left)), Val::Optional(Some(right))) => equal(left, right, meter)?,
        (Val::Type(left), Val::Type(right)) => left == right,
        (Val::Opaque(left), Val::Opaque(right)) => left == right,
        (Val::List(left), Val::List(right)) if left.len() == right.len() => {
            for (left, right) in left.iter().zip(right.iter()) {
                if !equal(&left, &right, meter)? {
                    return Ok(false);
                }
            }
            true
        }
        (Val::Map(left), Val::Map(right)) if left.len() == right.len() => {
            for (key, left) in left.iter() {
                let Some(right) = right.get(&key) else {
                    return Ok(false);
                };
                if !equal(&left, &right, meter)? {
                    return Ok(false);
                }
            }
            true
        }
        _ => order(left, right) == Some(Ordering::Equal),
    })
}

/// Converts a number of any type. Returns `None` for other values.
pub fn as_double(value: &Val) -> Option<f64> {
    match *value {
        Val::Int(number) => Some(number as f64),
        Val::Uint(number) => Some(number as f64),
        Val::Double(number) => Some(number),
        _ => None,
    }
}

/// Returns `None` if the types cannot be ordered, or if a number is NaN.
pub fn order(left: &Val, right: &Val) -> Option<Ordering> {
    Some(match (left, right) {
        (Val::Bool(left), Val::Bool(right)) => left.cmp(right),
        (Val::Int(left), Val::Int(right)) => left.cmp(right),
        (Val::Uint(left), Val::Uint(right)) => left.cmp(right),
        (Val::Int(left), Val::Uint(right)) => i128::from(*left).cmp(&i128::from(*right)),
        (Val::Uint(left), Val::Int(right)) => i128::from(*left).cmp(&i128::from(*right)),
        (Val::Text(left), Val::Text(right)) => (**left).cmp(right),
        (Val::Bytes(left), Val::Bytes(right)) => left.cmp(right),
        (Val::Duration(left), Val::Duration(right)) => left.cmp(right),
        (Val::Timestamp(left), Val::Timestamp(right)) => left.cmp(right),
        _ => as_double(left)?.partial_cmp(&as_double(right)?)?,
    })
}

/// Sorts pairs of key and value, and returns the values. All keys must have the same ordered type.
pub fn sort_by_key<'a>(mut pairs: Vec<(Val<'a>, Val<'a>)>, meter: &Meter) -> EvalResult<'a> {
    // Sorting compares each key about log2(n) times.
    let comparisons_per_key = 1 + pairs.len().max(1).ilog2() as usize;
    let steps = pairs
        .iter()
        .map(|(key, _)| comparisons_per_key * (1 + scan_steps(key)))
        .sum();
    meter.spend(steps)?;

    let key_type = pairs.first().map(|(key, _)| key.type_name());
    let is_sortable = |key: &Val| Some(key.type_name()) == key_type && order(key, key).is_some();
    if !pairs.iter().all(|(key, _)| is_sortable(key)) {
        return Err(Error::invalid(
            "list elements must be comparable, and have the same type",
        ));
    }

    pairs.sort_by(|(left, _), (right, _)| order(left, right).unwrap_or(Ordering::Equal));
    Ok(Val::list(pairs.into_iter().map(|(_, value)| value)))
}

fn arithmetic<'a>(
    operator: Operator,
    left: &Val<'a>,
    right: &Val<'a>,
    meter: &Meter,
) -> EvalResult<'a> {
    use Operator::{Add, Divide, In, Multiply, Subtract};

    meter.spend(1 + scan_steps(left) + scan_steps(right))?;

    Ok(match (left, operator, right) {
        (_, In, _) => return Err(operator.no_overload(left, right)),
        (&Val::Int(left), _, &Val::Int(right)) => {
            Val::Int(integer_arithmetic(operator, left, right)?)
        }
        (&Val::Uint(left), _, &Val::Uint(right)) => {
            Val::Uint(integer_arithmetic(operator, left, right)?)
        }
        (Val::Double(left), Add, Val::Double(right)) => Val::Double(left + right),
        (Val::Double(left), Subtract, Val::Double(right)) => Val::Double(left - right),
        (Val::Double(left), Multiply, Val::Double(right)) => Val::Double(left * right),
        (Val::Double(left), Divide, Val::Double(right)) => Val::Double(left / right),

        (Val::Text(left), Add, Val::Text(right)) => [&**left, &**right].concat().into(),
        (Val::Bytes(left), Add, Val::Bytes(right)) => {
            Val::Bytes([&**left, &**right].concat().into())
        }
        (Val::List(_), Add, Val::List(other)) if other.is_empty() => left.clone(),
        (Val::List(other), Add, Val::List(_)) if other.is_empty() => right.clone(),
        (Val::List(left), Add, Val::List(right)) => {
            meter.spend(left.len() + right.len())?;
            Val::list(left.iter().chain(right.iter()))
        }

        (&Val::Duration(left), Add | Subtract, &Val::Duration(right)) => {
            Val::Duration(integer_arithmetic(operator, left, right)?)
        }
        (&Val::Timestamp(time), Add, &Val::Duration(nanos))
        | (&Val::Duration(nanos), Add, &Val::Timestamp(time)) => {
            checked_timestamp(time.checked_add(SignedDuration::from_nanos(nanos)).ok())?
        }
        (&Val::Timestamp(time), Subtract, &Val::Duration(nanos)) => {
            checked_timestamp(time.checked_sub(SignedDuration::from_nanos(nanos)).ok())?
        }
        (&Val::Timestamp(end), Subtract, &Val::Timestamp(start)) => {
            let nanos = end.duration_since(start).as_nanos();
            Val::Duration(nanos.try_into().map_err(|_| integer_overflow())?)
        }
        _ => return Err(operator.no_overload(left, right)),
    })
}

/// Computes in 128 bits, and fails if the result does not fit in `T`.
fn integer_arithmetic<T>(operator: Operator, left: T, right: T) -> Result<T, Error>
where
    T: Into<i128> + TryFrom<i128>,
{
    use Operator::{Add, Divide, Multiply, Remainder, Subtract};

    let left: i128 = left.into();
    let right: i128 = right.into();
    let result = match operator {
        Divide if right == 0 => return Err(Error::invalid("division by zero")),
        Remainder if right == 0 => return Err(Error::invalid("modulus by zero")),
        Remainder if left == i128::from(i64::MIN) && right == -1 => return Err(integer_overflow()),
        Add => left + right,
        Subtract => left - right,
        Multiply => left.checked_mul(right).ok_or_else(integer_overflow)?,
        Divide => left / right,
        _ => left % right,
    };
    T::try_from(result).map_err(|_| integer_overflow())
}

fn integer_overflow() -> Error {
    Error::invalid("integer overflow")
}

/// Wraps the result of a checked operation. A CEL timestamp must be in the years 1 to 9999.
pub fn checked_timestamp<'a>(time: Option<DateTime>) -> EvalResult<'a> {
    match time {
        Some(time) if time.year() >= 1 => Ok(Val::Timestamp(time)),
        _ => Err(Error::invalid("timestamp overflow")),
    }
}

/// Evaluates `container[key]`. A missing key gives `None` if `is_optional` is set, and an error
/// otherwise.
pub fn index<'a>(
    container: &Val<'a>,
    key: &Val,
    is_optional: bool,
    meter: &Meter,
) -> Result<Option<Val<'a>>, Error> {
    meter.spend(scan_steps(key))?;

    let found = match (container, as_double(key)) {
        (Val::Map(map), _) => map.get(key),
        (Val::List(list), Some(index)) if index.fract() == 0.0 => {
            if index >= 0.0 {
                list.get(index as usize)
            } else {
                None
            }
        }
        (Val::List(_), _) => return Err(no_overload("[]", &[container.clone(), key.clone()])),
        _ => None,
    };
    if found.is_none() && !is_optional {
        return Err(missing_key(container, key));
    }
    Ok(found)
}

fn missing_key(container: &Val, key: &Val) -> Error {
    Error::invalid(match (container, key, as_double(key)) {
        (Val::List(_), _, Some(index)) => format!("index out of bounds: {index}"),
        (_, Val::Text(name), _) => {
            let name = &name[..name.floor_char_boundary(MAX_QUOTED_KEY_BYTES)];
            format!("no such key: {name}")
        }
        (_, _, Some(number)) => format!("no such key: {number}"),
        _ => format!("no such key of type {}", key.type_name()),
    })
}
