//! Functions on dictionaries. `set`, `unset` and the merges modify their first argument in place.

use std::collections::HashSet;
use std::rc::Rc;

use lintel_object::MAX_DEPTH;

use super::{Call, CallResult, Data, Entries, Function, fail, function, ok};
use crate::gotemplate::data::descend;
use crate::{Error, Runtime};

pub const ALL: &[Function] = &[
    function("dict", "shared...", dict),
    function("get", "map string", |call| {
        ok(call.map(0).get(call.text(1)).unwrap_or_else(|| "".into()))
    }),
    function("hasKey", "map string", |call| {
        ok(call.map(0).get(call.text(1)).is_some())
    }),
    function("set", "map string shared", set),
    function("unset", "map string", unset),
    function("keys", "map...", keys),
    function("values", "map", values),
    function("pluck", "string map...", pluck),
    function("pick", "map string...", pick),
    function("omit", "map string...", omit),
    function("dig", "any shared shared shared...", dig),
    function("merge mustMerge", "map map...", |call| {
        merge_all(call, OnConflict::Keep)
    }),
    function("mergeOverwrite mustMergeOverwrite", "map map...", |call| {
        merge_all(call, OnConflict::Overwrite)
    }),
    function("deepCopy mustDeepCopy", "any", deep_copy),
];

/// `dict KEY VALUE...`. A last key without a value gets an empty string.
fn dict(call: &Call) -> CallResult {
    call.runtime.spend(16)?;

    let mut entries = Vec::new();
    for index in (0..call.arguments.len()).step_by(2) {
        let key = call.to_text(index)?.to_string();
        let value = call.arguments.get(index + 1).cloned();
        entries.push((key, value.unwrap_or_else(|| "".into())));
    }
    Ok(Data::map(entries))
}

fn set(call: &Call) -> CallResult {
    let map = call.map(0);
    insert(&map, call.text(1).into(), call.value(2), call.runtime)?;
    Ok(Data::Map(map))
}

fn unset(call: &Call) -> CallResult {
    call.map(0).0.borrow_mut().remove(call.text(1));
    Ok(call.value(0))
}

fn keys(call: &Call) -> CallResult {
    let mut keys = Vec::new();
    for index in 0..call.arguments.len() {
        keys.extend(call.map(index).snapshot(call.runtime)?.into_keys());
    }
    Ok(Data::list(keys))
}

fn values(call: &Call) -> CallResult {
    let entries = call.map(0).snapshot(call.runtime)?;
    Ok(Data::list(entries.into_values()))
}

/// `pluck KEY MAP...` returns the key's value from each map that has it.
fn pluck(call: &Call) -> CallResult {
    let key = call.text(0);
    let values = (1..call.arguments.len()).filter_map(|index| call.map(index).get(key));
    Ok(Data::list(values))
}

fn pick(call: &Call) -> CallResult {
    let map = call.map(0);
    let entries = call
        .texts_from(1)
        .filter_map(|key| Some((key, map.get(key)?)));
    Ok(Data::map(entries))
}

fn omit(call: &Call) -> CallResult {
    let omitted: HashSet<_> = call.texts_from(1).collect();
    let mut entries = call.map(0).snapshot(call.runtime)?;
    entries.retain(|key, _| !omitted.contains(key.as_str()));
    Ok(Data::map(entries))
}

/// `dig KEY... DEFAULT MAP` follows the keys into nested maps.
fn dig(call: &Call) -> CallResult {
    let key_count = call.arguments.len() - 2;
    let default = call.value(key_count);
    let mut current = call.value(key_count + 1);

    for key in call.texts_from(0).take(key_count) {
        let Data::Map(map) = &current else {
            return fail(format!(
                "interface conversion: interface {{}} is {}, not a map",
                current.type_name()
            ));
        };
        match map.get(key) {
            Some(child) => current = child,
            None => return Ok(default),
        }
    }
    Ok(current)
}

fn deep_copy(call: &Call) -> CallResult {
    match call.value(0) {
        collection @ (Data::List(_) | Data::Map(_)) => ok(&collection.to_json(call.runtime)?),
        other => Ok(other),
    }
}

/// Inserts an entry, unless `value` contains `map`. A cycle could be neither printed nor freed.
fn insert(map: &Rc<Entries>, key: String, value: Data, runtime: &Runtime) -> Result<(), Error> {
    runtime.spend(4)?;

    let mut unvisited = vec![value.clone()];
    while let Some(data) = unvisited.pop() {
        let count_before = unvisited.len();
        match data {
            Data::Map(inner) if Rc::ptr_eq(&inner, map) => {
                return fail("a map cannot hold itself");
            }
            Data::Map(inner) => unvisited.extend(inner.0.borrow().values().cloned()),
            Data::List(items) => unvisited.extend(items.0.iter().cloned()),
            Data::Record(fields) => unvisited.extend(fields.iter().map(|(_, data)| data.clone())),
            _ => {}
        }
        runtime.spend(unvisited.len() - count_before)?;
    }

    map.0.borrow_mut().insert(key, value);
    Ok(())
}

/// What a merge does with a key for which the target already has a non-empty value.
#[derive(Clone, Copy, PartialEq)]
enum OnConflict {
    Keep,
    Overwrite,
}

fn merge_all(call: &Call, on_conflict: OnConflict) -> CallResult {
    let target = call.map(0);
    for index in 1..call.arguments.len() {
        merge(
            &target,
            &call.map(index),
            on_conflict,
            MAX_DEPTH,
            call.runtime,
        )?;
    }
    Ok(Data::Map(target))
}

fn merge(
    target: &Rc<Entries>,
    source: &Entries,
    on_conflict: OnConflict,
    levels_left: usize,
    runtime: &Runtime,
) -> Result<(), Error> {
    for (key, value) in source.snapshot(runtime)? {
        match (target.get(&key), &value) {
            (Some(Data::Map(target)), Data::Map(source)) => {
                merge(&target, source, on_conflict, descend(levels_left)?, runtime)?;
            }
            (Some(existing), _) if existing.is_true() && on_conflict == OnConflict::Keep => {}
            _ => insert(target, key, value, runtime)?,
        }
    }
    Ok(())
}
