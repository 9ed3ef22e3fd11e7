//! Lists, and lists taken as sets.

use std::cmp::Ordering;

use super::{Call, Evaluated, Function, Val, function, made, place, strings};
use crate::Error;
use crate::cel::operators;
use crate::cel::operators::{Operator, position, sorted};
use crate::cel::value::List;

pub const ALL: &[Function] = &[
    function(".indexOf", 1..=2, |call| match call.values {
        [Val::List(list), wanted] => place(position(list.iter(), wanted, call.meter())?),
        _ => strings::search(call, false),
    }),
    function(".lastIndexOf", 1..=2, |call| match call.values {
        [Val::List(list), wanted] => {
            place(position(list.iter().rev(), wanted, call.meter())?.map(|at| list.len() - 1 - at))
        }
        _ => strings::search(call, true),
    }),
    function(".reverse", 0..=0, |call| match call.values {
        [Val::List(_)] => Ok(Val::list(call.list(0)?.iter().rev())),
        _ => made(call.text(0)?.chars().rev().collect::<String>()),
    }),
    function(".first", 0..=0, |call| {
        Val::optional(call.list(0)?.iter().next()).within_depth()
    }),
    function(".last", 0..=0, |call| {
        Val::optional(call.list(0)?.iter().next_back()).within_depth()
    }),
    function(".min", 0..=0, |call| {
        extreme(call.list(0)?.iter(), Ordering::Less, call)
    }),
    function(".max", 0..=0, |call| {
        extreme(call.list(0)?.iter(), Ordering::Greater, call)
    }),
    function(".sum", 0..=0, sum),
    function(".isSorted", 0..=0, is_sorted),
    function(".sort", 0..=0, |call| {
        sorted(
            call.list(0)?.iter().map(|it| (it.clone(), it)).collect(),
            call.meter(),
        )
    }),
    function(".distinct", 0..=0, distinct),
    function(".slice", 2..=2, slice),
    function(".flatten", 0..=1, |call| {
        let levels = call.given(1, Call::int)?.unwrap_or(1);
        let mut items = Vec::new();
        let levels = levels
            .try_into()
            .map_err(|_| call.failed("the depth must not be negative"))?;
        flatten(call.list(0)?, levels, &mut items, call).map(|()| Val::list(items))
    }),
    function("lists.range", 1..=1, |call| {
        let count = call.int(0)?;
        call.meter()
            .spend(count.try_into().unwrap_or(0))
            .map(|()| Val::list((0..count).map(Val::Int)))
    }),
    function("sets.contains", 2..=2, |call| {
        made(!has_one(call, [0, 1], false)?)
    }),
    function("sets.equivalent", 2..=2, |call| {
        made(!has_one(call, [0, 1], false)? && !has_one(call, [1, 0], false)?)
    }),
    function("sets.intersects", 2..=2, |call| {
        made(has_one(call, [0, 1], true)?)
    }),
];

/// The item that is the furthest to one `side`.
pub fn extreme<'a>(
    mut items: impl Iterator<Item = Val<'a>>,
    side: Ordering,
    call: &Call,
) -> Evaluated<'a> {
    let first = items.next();
    let beyond = if side.is_lt() {
        Operator::Less
    } else {
        Operator::Greater
    };
    items.try_fold(
        first.ok_or_else(|| call.failed("the list is empty"))?,
        |best, item| {
            Ok(
                if matches!(
                    operators::apply(beyond, &item, &best, call.meter())?,
                    Val::Bool(true)
                ) {
                    item
                } else {
                    best
                },
            )
        },
    )
}

fn sum<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let mut items = call.list(0)?.iter();
    match items.next().unwrap_or(Val::Int(0)) {
        first @ (Val::Int(_) | Val::Uint(_) | Val::Double(_) | Val::Duration(_)) => items
            .try_fold(first, |total, item| {
                operators::apply(Operator::Add, &total, &item, call.meter())
            }),
        _ => Err(call.failed("the items must be numbers or durations")),
    }
}

fn is_sorted<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let list = call.list(0)?;
    for (earlier, later) in list.iter().zip(list.iter().skip(1)) {
        if let Val::Bool(true) =
            operators::apply(Operator::Greater, &earlier, &later, call.meter())?
        {
            return made(false);
        }
    }
    made(true)
}

fn distinct<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let mut kept = Vec::new();
    for item in call.list(0)?.iter() {
        if position(kept.iter().cloned(), &item, call.meter())?.is_none() {
            kept.push(item);
        }
    }
    Ok(Val::list(kept))
}

fn slice<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let list = call.list(0)?;
    let start = call.int(1)?;
    let end = call.int(2)?;
    if start < 0 || start > end || end > list.len() as i64 {
        return Err(call.failed(format_args!(
            "{start} to {end} is no part of a list of {}",
            list.len()
        )));
    }
    Ok(Val::list(
        list.iter().take(end as usize).skip(start as usize),
    ))
}

fn flatten<'a>(
    list: &List<'a>,
    levels: u64,
    items: &mut Vec<Val<'a>>,
    call: &Call,
) -> Result<(), Error> {
    call.meter().spend(list.len())?;
    for item in list.iter() {
        match item {
            Val::List(inner) if levels > 0 => flatten(&inner, levels - 1, items, call)?,
            item => items.push(item),
        }
    }
    Ok(())
}

/// Whether some item of the argument `items` is, or else is not, in the argument `set`.
fn has_one(call: &Call, [set, items]: [usize; 2], is_inside: bool) -> Result<bool, Error> {
    let set = call.list(set)?;
    for item in call.list(items)?.iter() {
        if position(set.iter(), &item, call.meter())?.is_some() == is_inside {
            return Ok(true);
        }
    }
    Ok(false)
}
