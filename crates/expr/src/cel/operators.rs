//! Equality, order, arithmetic and indexing.

use std::cmp::Ordering;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::Val;
use super::activation::Meter;
use super::eval::Evaluated;
use crate::Error;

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
    /// By the parser's names.
    const ALL: [(&str, Self); 12] = [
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

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|(known, _)| *known == name)
            .map(|(_, operator)| operator)
    }

    fn misapplied(self, left: &Val, right: &Val) -> Error {
        let name = Self::ALL
            .into_iter()
            .find(|(_, known)| *known == self)
            .map_or("", |(name, _)| name);
        no_overload(
            name.trim_matches(['_', '@']),
            &[left.clone(), right.clone()],
        )
    }
}

/// It names types and never values, which may be a Secret's.
pub fn no_overload(name: &str, operands: &[Val]) -> Error {
    let types: Vec<_> = operands.iter().map(Val::type_name).collect();
    Error::invalid(format!("no such overload: {name}({})", types.join(", ")))
}

pub fn apply<'a>(
    operator: Operator,
    left: &Val<'a>,
    right: &Val<'a>,
    meter: &Meter,
) -> Evaluated<'a> {
    let compare = |holds: fn(Ordering) -> bool| {
        meter.spend(1 + weight(left))?;
        match order(left, right) {
            Some(ordering) => Ok(holds(ordering)),
            None if as_double(left).and(as_double(right)).is_some() => Ok(false),
            None => Err(operator.misapplied(left, right)),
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
        (Operator::In, Val::Map(map)) => meter
            .spend(1 + weight(left))
            .map(|()| map.get(left).is_some())?,
        _ => return arithmetic(operator, left, right, meter),
    }))
}

/// The steps that reading through a scalar takes.
fn weight(value: &Val) -> usize {
    match value {
        Val::Text(text) => text.len() / 16,
        Val::Bytes(bytes) => bytes.len() / 16,
        _ => 0,
    }
}

pub fn position<'a>(
    items: impl Iterator<Item = Val<'a>>,
    wanted: &Val,
    meter: &Meter,
) -> Result<Option<usize>, Error> {
    for (index, item) in items.enumerate() {
        if equal(&item, wanted, meter)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Numbers compare by value. Other values of unlike types are simply unequal.
pub fn equal(left: &Val, right: &Val, meter: &Meter) -> Result<bool, Error> {
    meter.spend(1 + weight(left).min(weight(right)))?;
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
                if !right
                    .get(&key)
                    .map_or(Ok(false), |right| equal(&left, &right, meter))?
                {
                    return Ok(false);
                }
            }
            true
        }
        _ => order(left, right) == Some(Ordering::Equal),
    })
}

pub fn as_double(number: &Val) -> Option<f64> {
    match *number {
        Val::Int(number) => Some(number as f64),
        Val::Uint(number) => Some(number as f64),
        Val::Double(number) => Some(number),
        _ => None,
    }
}

pub fn order(left: &Val, right: &Val) -> Option<Ordering> {
    Some(match (left, right) {
        (Val::Bool(left), Val::Bool(right)) => left.cmp(right),
        (Val::Int(left), Val::Int(right)) | (Val::Duration(left), Val::Duration(right)) => {
            left.cmp(right)
        }
        (Val::Uint(left), Val::Uint(right)) => left.cmp(right),
        (Val::Int(left), Val::Uint(right)) => i128::from(*left).cmp(&i128::from(*right)),
        (Val::Uint(left), Val::Int(right)) => i128::from(*left).cmp(&i128::from(*right)),
        (Val::Text(left), Val::Text(right)) => (**left).cmp(right),
        (Val::Bytes(left), Val::Bytes(right)) => left.cmp(right),
        (Val::Timestamp(left), Val::Timestamp(right)) => left.cmp(right),
        _ => as_double(left)?.partial_cmp(&as_double(right)?)?,
    })
}

/// The values in the order of their keys, which must all be of one type that has an order.
pub fn sorted<'a>(mut keyed: Vec<(Val<'a>, Val<'a>)>, meter: &Meter) -> Evaluated<'a> {
    let rounds = 1 + keyed.len().max(1).ilog2() as usize;
    meter.spend(
        keyed
            .iter()
            .map(|(key, _)| rounds * (1 + weight(key)))
            .sum(),
    )?;
    let first = keyed.first().map(|(key, _)| key.type_name());
    if !keyed
        .iter()
        .all(|(key, _)| Some(key.type_name()) == first && order(key, key).is_some())
    {
        return Err(Error::invalid(
            "list elements must be comparable, and have the same type",
        ));
    }
    keyed.sort_by(|left, right| order(&left.0, &right.0).unwrap_or(Ordering::Equal));
    Ok(Val::list(keyed.into_iter().map(|(_, value)| value)))
}

fn arithmetic<'a>(
    operator: Operator,
    left: &Val<'a>,
    right: &Val<'a>,
    meter: &Meter,
) -> Evaluated<'a> {
    use Operator::{Add, Divide, Multiply, Remainder, Subtract};
    meter.spend(1 + weight(left) + weight(right))?;
    let overflow = || Error::invalid("integer overflow");
    let whole = |left: i128, right: i128| match operator {
        Divide if right == 0 => Err(Error::invalid("division by zero")),
        Remainder if right == 0 => Err(Error::invalid("modulus by zero")),
        Remainder if left == i64::MIN.into() && right == -1 => Err(overflow()),
        Add => Ok(left + right),
        Subtract => Ok(left - right),
        Multiply => left.checked_mul(right).ok_or_else(overflow),
        Divide => Ok(left / right),
        _ => Ok(left % right),
    };
    let signed = |left: i64, right: i64| {
        whole(left.into(), right.into())?
            .try_into()
            .map_err(|_| overflow())
    };
    Ok(match (left, operator, right) {
        (_, Operator::In, _) => return Err(operator.misapplied(left, right)),
        (&Val::Int(left), _, &Val::Int(right)) => Val::Int(signed(left, right)?),
        (&Val::Uint(left), _, &Val::Uint(right)) => Val::Uint(
            whole(left.into(), right.into())?
                .try_into()
                .map_err(|_| overflow())?,
        ),
        (Val::Double(left), Add, Val::Double(right)) => Val::Double(left + right),
        (Val::Double(left), Subtract, Val::Double(right)) => Val::Double(left - right),
        (Val::Double(left), Multiply, Val::Double(right)) => Val::Double(left * right),
        (Val::Double(left), Divide, Val::Double(right)) => Val::Double(left / right),
        (Val::Text(left), Add, Val::Text(right)) => [&**left, &**right].concat().into(),
        (Val::Bytes(left), Add, Val::Bytes(right)) => {
            Val::Bytes([&**left, &**right].concat().into())
        }
        (Val::List(_), Add, Val::List(none)) if none.len() == 0 => left.clone(),
        (Val::List(none), Add, Val::List(_)) if none.len() == 0 => right.clone(),
        (Val::List(left), Add, Val::List(right)) => {
            meter.spend(left.len() + right.len())?;
            Val::list(left.iter().chain(right.iter()))
        }
        (&Val::Duration(left), Add | Subtract, &Val::Duration(right)) => {
            Val::Duration(signed(left, right)?)
        }
        (&Val::Timestamp(moment), Add, &Val::Duration(span))
        | (&Val::Duration(span), Add, &Val::Timestamp(moment)) => {
            return timestamp(moment.checked_add(SignedDuration::from_nanos(span)).ok());
        }
        (&Val::Timestamp(moment), Subtract, &Val::Duration(span)) => {
            return timestamp(moment.checked_sub(SignedDuration::from_nanos(span)).ok());
        }
        (&Val::Timestamp(later), Subtract, &Val::Timestamp(earlier)) => Val::Duration(
            later
                .duration_since(earlier)
                .as_nanos()
                .try_into()
                .map_err(|_| overflow())?,
        ),
        _ => return Err(operator.misapplied(left, right)),
    })
}

/// A timestamp lies in the years 1 to 9999.
pub fn timestamp<'a>(moment: Option<DateTime>) -> Evaluated<'a> {
    moment
        .filter(|it| it.year() >= 1)
        .map(Val::Timestamp)
        .ok_or_else(|| Error::invalid("timestamp overflow"))
}

/// `container[key]`. Only if it `is_lenient` is what is absent no error.
pub fn index<'a>(
    container: &Val<'a>,
    key: &Val,
    is_lenient: bool,
    meter: &Meter,
) -> Result<Option<Val<'a>>, Error> {
    meter.spend(weight(key))?;
    let found = match (container, as_double(key)) {
        (Val::Map(map), _) => map.get(key),
        (Val::List(list), Some(index)) if index.fract() == 0.0 => {
            list.get(index as usize).filter(|_| index >= 0.0)
        }
        (Val::List(_), _) => return Err(no_overload("[]", &[container.clone(), key.clone()])),
        _ => None,
    };
    if found.is_some() || is_lenient {
        return Ok(found);
    }
    Err(Error::invalid(match (container, key, as_double(key)) {
        (Val::List(_), _, Some(index)) => format!("index out of bounds: {index}"),
        (_, Val::Text(name), _) => {
            format!("no such key: {}", &name[..name.floor_char_boundary(320)])
        }
        (_, _, Some(number)) => format!("no such key: {number}"),
        _ => format!("no such key of type {}", key.type_name()),
    }))
}
