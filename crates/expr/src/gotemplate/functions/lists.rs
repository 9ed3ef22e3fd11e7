//! Functions on lists. Lists are immutable, so each function builds a new one.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::text::byte_slice;
use super::{Call, CallResult, Data, Function, fail, function, ok};
use crate::Error;

pub const ALL: &[Function] = &[
    function("list tuple", "shared...", |call| {
        Ok(Data::list(&call.arguments))
    }),
    function("append push mustAppend mustPush", "list shared", |call| {
        Ok(Data::list(
            call.list(0).iter().chain(call.arguments_from(1)),
        ))
    }),
    function("prepend mustPrepend", "list shared", |call| {
        Ok(Data::list(
            call.arguments_from(1).iter().chain(call.list(0)),
        ))
    }),
    function("concat", "list...", concat),
    function("first mustFirst", "list", |call| {
        ok(call.list(0).first().unwrap_or(&Data::Nil))
    }),
    function("last mustLast", "list", |call| {
        ok(call.list(0).last().unwrap_or(&Data::Nil))
    }),
    function("rest mustRest", "list", |call| {
        Ok(Data::list(call.list(0).iter().skip(1)))
    }),
    function("initial mustInitial", "list", all_but_last),
    function("reverse mustReverse", "list", |call| {
        Ok(Data::list(call.list(0).iter().rev()))
    }),
    function("compact mustCompact", "list", compact),
    function("uniq mustUniq", "list", uniq),
    function("without mustWithout", "list any...", without),
    function("has mustHas", "any any", has),
    function("slice mustSlice", "any any...", slice),
    function("chunk mustChunk", "int list", chunk),
    function("toStrings", "any", |call| {
        Ok(Data::list(to_strings(call, 0)?))
    }),
    function("sortAlpha", "any", sort_alpha),
    function("join", "string any", join),
];

fn concat(call: &Call) -> CallResult {
    let items = (0..call.arguments.len()).flat_map(|index| call.list(index));
    Ok(Data::list(items))
}

fn all_but_last(call: &Call) -> CallResult {
    let items = call.list(0);
    Ok(Data::list(items.iter().take(items.len().saturating_sub(1))))
}

fn compact(call: &Call) -> CallResult {
    let items = call.list(0).iter().filter(|item| item.is_true());
    Ok(Data::list(items))
}

fn uniq(call: &Call) -> CallResult {
    let mut seen = HashSet::new();
    filter_by_json(call, |item| seen.insert(item))
}

fn without(call: &Call) -> CallResult {
    let excluded = json_set(call, call.arguments_from(1))?;
    filter_by_json(call, |item| !excluded.contains(&item))
}

/// `has NEEDLE LIST`.
fn has(call: &Call) -> CallResult {
    let list = call.value(1);
    if !matches!(list, Data::Nil | Data::List(_)) {
        return fail(format!("Cannot find has on type {}", list.type_name()));
    }
    let items = json_set(call, call.list(1))?;
    ok(items.contains(&call.value(0).to_json(call.runtime)?))
}

/// Items are compared by their JSON form.
fn json_set(call: &Call, items: &[Data]) -> Result<HashSet<Value>, Error> {
    items
        .iter()
        .map(|item| item.to_json(call.runtime))
        .collect()
}

/// Keeps the items of the first argument whose JSON form satisfies `predicate`.
fn filter_by_json(call: &Call, mut predicate: impl FnMut(Value) -> bool) -> CallResult {
    let mut kept = Vec::new();
    for item in call.list(0) {
        if predicate(item.to_json(call.runtime)?) {
            kept.push(item);
        }
    }
    Ok(Data::list(kept))
}

fn slice(call: &Call) -> CallResult {
    let value = call.value(0);
    let start = call.int(1);
    let end = match call.arguments.get(2) {
        Some(end) => end.to_int(),
        None => value.length().unwrap_or(0) as i64,
    };

    match &value {
        Data::Text(text) => ok(byte_slice(text, start, end)?),
        Data::List(items) if items.0.is_empty() => Ok(Data::Nil),
        Data::List(items) => match items.0.get(start as usize..end as usize) {
            Some(part) => Ok(Data::list(part)),
            None => fail(format!("slice bounds out of range [{start}:{end}]")),
        },
        other => fail(format!(
            "list should be type of slice or array but {}",
            other.type_name()
        )),
    }
}

fn chunk(call: &Call) -> CallResult {
    match call.count(0)? {
        0 => fail("the size of a chunk must be above 0"),
        size => Ok(Data::list(call.list(1).chunks(size).map(Data::list))),
    }
}

/// Formats the items of an argument as text. A value that is not a list counts as a list of one.
fn to_strings(call: &Call, index: usize) -> Result<Vec<Arc<str>>, Error> {
    match call.value(index) {
        Data::List(items) => call.non_nil_to_text(&items.0),
        other => call.non_nil_to_text(&[other]),
    }
}

fn sort_alpha(call: &Call) -> CallResult {
    let mut strings = to_strings(call, 0)?;
    strings.sort();
    Ok(Data::list(strings))
}

fn join(call: &Call) -> CallResult {
    let separator = call.text(0);
    call.spend_on_copies(call.list(1).len(), separator.len())?;
    ok(to_strings(call, 1)?.join(separator))
}
