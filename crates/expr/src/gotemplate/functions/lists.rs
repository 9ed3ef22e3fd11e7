//! Lists. None is ever changed: each function makes a new one.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Call, Data, Function, Returned, failed, function, made, text};
use crate::Error;

pub const ALL: &[Function] = &[
    function("list tuple", "shared...", |call| {
        Ok(Data::list(call.from(0)))
    }),
    function("append push mustAppend mustPush", "list shared", |call| {
        Ok(Data::list(call.list(0).iter().chain(call.from(1))))
    }),
    function("prepend mustPrepend", "list shared", |call| {
        Ok(Data::list(call.from(1).iter().chain(call.list(0))))
    }),
    function("concat", "list...", |call| {
        Ok(Data::list(
            (0..call.arguments.len()).flat_map(|index| call.list(index)),
        ))
    }),
    function("first mustFirst", "list", |call| {
        made(call.list(0).first().unwrap_or(&Data::Nil))
    }),
    function("last mustLast", "list", |call| {
        made(call.list(0).last().unwrap_or(&Data::Nil))
    }),
    function("rest mustRest", "list", |call| {
        Ok(Data::list(call.list(0).iter().skip(1)))
    }),
    function("initial mustInitial", "list", |call| {
        Ok(Data::list(call.list(0).iter().rev().skip(1).rev()))
    }),
    function("reverse mustReverse", "list", |call| {
        Ok(Data::list(call.list(0).iter().rev()))
    }),
    function("compact mustCompact", "list", |call| {
        Ok(Data::list(
            call.list(0).iter().filter(|item| item.is_true()),
        ))
    }),
    function("uniq mustUniq", "list", |call| {
        let mut seen = HashSet::new();
        keep(call, |item| seen.insert(item))
    }),
    function("without mustWithout", "list any...", |call| {
        let unwanted = values(call, call.from(1))?;
        keep(call, |item| !unwanted.contains(&item))
    }),
    function("has mustHas", "any any", |call| match call.any(1) {
        Data::Nil | Data::List(_) => {
            made(values(call, call.list(1))?.contains(&call.any(0).to_json(call.runtime)?))
        }
        other => failed(format!("Cannot find has on type {}", other.type_name())),
    }),
    function("slice mustSlice", "any any...", slice),
    function("chunk mustChunk", "int list", |call| {
        match call.count(0)? {
            0 => failed("the size of a chunk must be above 0"),
            size => Ok(Data::list(call.list(1).chunks(size).map(Data::list))),
        }
    }),
    function("toStrings", "any", |call| Ok(Data::list(strings(call, 0)?))),
    function("sortAlpha", "any", |call| {
        let mut sorted = strings(call, 0)?;
        sorted.sort();
        Ok(Data::list(sorted))
    }),
    function("join", "string any", |call| {
        call.afford(call.list(1).len(), call.text(0).len())?;
        made(strings(call, 1)?.join(call.text(0)))
    }),
];

fn values(call: &Call, items: &[Data]) -> Result<HashSet<Value>, Error> {
    items
        .iter()
        .map(|item| item.to_json(call.runtime))
        .collect()
}

fn keep(call: &Call, mut is_wanted: impl FnMut(Value) -> bool) -> Returned {
    let mut kept = Vec::new();
    for item in call.list(0) {
        kept.extend(is_wanted(item.to_json(call.runtime)?).then_some(item));
    }
    Ok(Data::list(kept))
}

/// What is no list counts as a list of one.
fn strings(call: &Call, index: usize) -> Result<Vec<Arc<str>>, Error> {
    match call.any(index) {
        Data::List(items) => call.each_printed(&items.0),
        other => call.each_printed(&[other]),
    }
}

fn slice(call: &Call) -> Returned {
    let subject = call.any(0);
    let start = call.int(1);
    let end = call
        .from(2)
        .first()
        .map_or(subject.length().unwrap_or(0) as i64, Data::to_int);
    match &subject {
        Data::Text(text) => made(text::bytes(text, start, end)?),
        Data::List(items) if items.0.is_empty() => made(Data::Nil),
        Data::List(items) => match items.0.get(start as usize..end as usize) {
            Some(part) => Ok(Data::list(part)),
            None => failed(format!("slice bounds out of range [{start}:{end}]")),
        },
        other => failed(format!(
            "list should be type of slice or array but {}",
            other.type_name()
        )),
    }
}
