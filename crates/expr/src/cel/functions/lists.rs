//! Functions on lists, and the `sets` library.
//!
//! `indexOf`, `lastIndexOf` and `reverse` are also methods of strings, and dispatch here.

use std::cmp::Ordering;

use super::strings::{self, Direction};
use super::{Call, EvalResult, Function, Val, function, index_or_minus_one, ok};
use crate::Error;
use crate::cel::operators::{self, Operator, position, sort_by_key};
use crate::cel::value::List;

pub const ALL: &[Function] = &[
    function(".indexOf", 1..=2, index_of),
    function(".lastIndexOf", 1..=2, last_index_of),
    function(".reverse", 0..=0, reverse),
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
    function(".sort", 0..=0, sort),
    function(".distinct", 0..=0, distinct),
    function(".slice", 2..=2, slice),
    function(".flatten", 0..=1, flatten),
    function("lists.range", 1..=1, range),
    function("sets.contains", 2..=2, |call| {
        ok(contains_all(call.list(0)?, call.list(1)?, call)?)
    }),
    function("sets.equivalent", 2..=2, sets_equivalent),
    function("sets.intersects", 2..=2, sets_intersect),
];

fn index_of<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let [Val::List(list), needle] = call.values else {
        return strings::search(call, Direction::Forward);
    };
    index_or_minus_one(position(list.iter(), needle, call.meter())?)
}

fn last_index_of<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let [Val::List(list), needle] = call.values else {
        return strings::search(call, Direction::Backward);
    };
    let from_end = position(list.iter().rev(), needle, call.meter())?;
    index_or_minus_one(from_end.map(|offset| list.len() - 1 - offset))
}

fn reverse<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match call.values {
        [Val::List(_)] => Ok(Val::list(call.list(0)?.iter().rev())),
        _ => ok(call.text(0)?.chars().rev().collect::<String>()),
    }
}

/// Whether the comparison `left OPERATOR right` is true.
fn compares<'a>(
    left: &Val<'a>,
    operator: Operator,
    right: &Val<'a>,
    call: &Call,
) -> Result<bool, Error> {
    let result = operators::apply(operator, left, right, call.meter())?;
    Ok(matches!(result, Val::Bool(true)))
}

/// Returns the least or the greatest item, depending on `direction`.
pub fn extreme<'a>(
    mut items: impl Iterator<Item = Val<'a>>,
    direction: Ordering,
    call: &Call,
) -> EvalResult<'a> {
    let operator = if direction.is_lt() {
        Operator::Less
    } else {
        Operator::Greater
    };

    let mut best = items
        .next()
        .ok_or_else(|| call.error("the list is empty"))?;
    for item in items {
        if compares(&item, operator, &best, call)? {
            best = item;
        }
    }
    Ok(best)
}

fn sum<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let mut items = call.list(0)?.iter();
    let mut total = items.next().unwrap_or(Val::Int(0));
    if !matches!(
        total,
        Val::Int(_) | Val::Uint(_) | Val::Double(_) | Val::Duration(_)
    ) {
        return Err(call.error("the items must be numbers or durations"));
    }

    for item in items {
        total = operators::apply(Operator::Add, &total, &item, call.meter())?;
    }
    Ok(total)
}

fn is_sorted<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let list = call.list(0)?;
    for (earlier, later) in list.iter().zip(list.iter().skip(1)) {
        if compares(&earlier, Operator::Greater, &later, call)? {
            return ok(false);
        }
    }
    ok(true)
}

fn sort<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let pairs = call.list(0)?.iter().map(|item| (item.clone(), item));
    sort_by_key(pairs.collect(), call.meter())
}

fn distinct<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let mut unique = Vec::new();
    for item in call.list(0)?.iter() {
        if position(unique.iter().cloned(), &item, call.meter())?.is_none() {
            unique.push(item);
        }
    }
    Ok(Val::list(unique))
}

fn slice<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let list = call.list(0)?;
    let start = call.int(1)?;
    let end = call.int(2)?;
    let length = list.len();
    if start < 0 || start > end || end > length as i64 {
        return Err(call.error(format_args!(
            "{start} to {end} is no part of a list of {length}"
        )));
    }
    Ok(Val::list(
        list.iter().take(end as usize).skip(start as usize),
    ))
}

fn flatten<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let levels = call.optional(1, Call::int)?.unwrap_or(1);
    let levels = u64::try_from(levels).map_err(|_| call.error("the depth must not be negative"))?;

    let mut items = Vec::new();
    flatten_into(&mut items, call.list(0)?, levels, call)?;
    Ok(Val::list(items))
}

fn flatten_into<'a>(
    out: &mut Vec<Val<'a>>,
    list: &List<'a>,
    levels: u64,
    call: &Call,
) -> Result<(), Error> {
    call.meter().spend(list.len())?;
    for item in list.iter() {
        match item {
            Val::List(inner) if levels > 0 => flatten_into(out, &inner, levels - 1, call)?,
            item => out.push(item),
        }
    }
    Ok(())
}

fn range<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let count = call.int(0)?;
    call.meter().spend(count.try_into().unwrap_or(0))?;
    Ok(Val::list((0..count).map(Val::Int)))
}

fn contains_all(set: &List, items: &List, call: &Call) -> Result<bool, Error> {
    for item in items.iter() {
        if position(set.iter(), &item, call.meter())?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn sets_equivalent<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    // The lists are read again for the second pass, so that each pass is charged for.
    if !contains_all(call.list(0)?, call.list(1)?, call)? {
        return ok(false);
    }
    ok(contains_all(call.list(1)?, call.list(0)?, call)?)
}

fn sets_intersect<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let set = call.list(0)?;
    for item in call.list(1)?.iter() {
        if position(set.iter(), &item, call.meter())?.is_some() {
            return ok(true);
        }
    }
    ok(false)
}
