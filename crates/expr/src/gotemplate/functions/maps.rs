//! Dictionaries. `set`, `unset` and the merges change their first argument.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use lintel_object::MAX_DEPTH;

use super::{Call, Data, Entries, Function, Returned, failed, function, made};
use crate::gotemplate::data::one_less;
use crate::{Error, Runtime};

pub const ALL: &[Function] = &[
    function("dict", "shared...", |call| {
        call.runtime.spend(16)?;
        let entry = |index| {
            Ok((
                call.printed(index)?.to_string(),
                call.from(index + 1).first().cloned(),
            ))
        };
        let entries = (0..call.arguments.len())
            .step_by(2)
            .map(entry)
            .collect::<Result<Vec<_>, Error>>()?;
        Ok(Data::map(entries.into_iter().map(|(key, value)| {
            (key, value.unwrap_or_else(|| "".into()))
        })))
    }),
    function("get", "map string", |call| {
        made(entry(&call.map(0), call.text(1)).unwrap_or_else(|| "".into()))
    }),
    function("hasKey", "map string", |call| {
        made(entry(&call.map(0), call.text(1)).is_some())
    }),
    function("set", "map string shared", |call| {
        let map = call.map(0);
        insert(&map, call.text(1).into(), call.any(2), call.runtime).map(|()| Data::Map(map))
    }),
    function("unset", "map string", |call| {
        call.map(0).0.borrow_mut().remove(call.text(1));
        made(call.any(0))
    }),
    function("keys", "map...", |call| {
        let maps: Result<Vec<_>, _> = (0..call.arguments.len())
            .map(|at| copy(&call.map(at), call.runtime))
            .collect();
        Ok(Data::list(maps?.into_iter().flat_map(BTreeMap::into_keys)))
    }),
    function("values", "map", |call| {
        Ok(Data::list(copy(&call.map(0), call.runtime)?.into_values()))
    }),
    function("pluck", "string map...", |call| {
        Ok(Data::list(
            (1..call.arguments.len()).filter_map(|index| entry(&call.map(index), call.text(0))),
        ))
    }),
    function("pick", "map string...", |call| {
        Ok(Data::map(
            call.texts_from(1)
                .filter_map(|key| Some((key, entry(&call.map(0), key)?))),
        ))
    }),
    function("omit", "map string...", |call| {
        let unwanted: HashSet<_> = call.texts_from(1).collect();
        Ok(Data::map(
            copy(&call.map(0), call.runtime)?
                .into_iter()
                .filter(|(key, _)| !unwanted.contains(&**key)),
        ))
    }),
    function("dig", "any shared shared shared...", dig),
    function("merge mustMerge", "map map...", |call| {
        merge_all(call, false)
    }),
    function("mergeOverwrite mustMergeOverwrite", "map map...", |call| {
        merge_all(call, true)
    }),
    function("deepCopy mustDeepCopy", "any", |call| match call.any(0) {
        nested @ (Data::List(_) | Data::Map(_)) => made(&nested.to_json(call.runtime)?),
        other => made(other),
    }),
];

fn entry(map: &Entries, key: &str) -> Option<Data> {
    map.0.borrow().get(key).cloned()
}

/// The entries, paid for. Their values are shared.
pub fn copy(map: &Entries, runtime: &Runtime) -> Result<BTreeMap<String, Data>, Error> {
    let map = map.0.borrow();
    runtime
        .spend(map.keys().map(|key| 4 + key.len() / 16).sum())
        .map(|()| map.clone())
}

/// A map that held itself could be neither printed nor freed.
fn insert(map: &Rc<Entries>, key: String, value: Data, runtime: &Runtime) -> Result<(), Error> {
    let mut unseen = vec![value.clone()];
    runtime.spend(4)?;
    while let Some(data) = unseen.pop() {
        let before = unseen.len();
        match data {
            Data::Map(inner) if Rc::ptr_eq(&inner, map) => {
                return failed("a map cannot hold itself");
            }
            Data::Map(inner) => unseen.extend(inner.0.borrow().values().cloned()),
            Data::List(items) => unseen.extend(items.0.iter().cloned()),
            Data::Record(fields) => unseen.extend(fields.iter().map(|(_, data)| data.clone())),
            _ => {}
        }
        runtime.spend(unseen.len() - before)?;
    }
    map.0.borrow_mut().insert(key, value);
    Ok(())
}

/// `dig KEY... DEFAULT MAP`.
fn dig(call: &Call) -> Returned {
    let keys = call.arguments.len() - 2;
    let mut here = call.any(keys + 1);
    for key in call.texts_from(0).take(keys) {
        let Data::Map(map) = &here else {
            return failed(format!(
                "interface conversion: interface {{}} is {}, not a map",
                here.type_name()
            ));
        };
        let Some(inner) = entry(map, key) else {
            return made(call.any(keys));
        };
        here = inner;
    }
    made(here)
}

fn merge_all(call: &Call, overwrites: bool) -> Returned {
    let target = call.map(0);
    (1..call.arguments.len())
        .try_for_each(|at| merge(&target, &call.map(at), overwrites, MAX_DEPTH, call.runtime))?;
    Ok(Data::Map(target))
}

fn merge(
    target: &Rc<Entries>,
    source: &Entries,
    overwrites: bool,
    levels: usize,
    runtime: &Runtime,
) -> Result<(), Error> {
    for (key, value) in copy(source, runtime)? {
        match (entry(target, &key), &value) {
            (Some(Data::Map(inner)), Data::Map(more)) => {
                merge(&inner, more, overwrites, one_less(levels)?, runtime)?
            }
            (Some(kept), _) if kept.is_true() && !overwrites => {}
            _ => insert(target, key, value, runtime)?,
        }
    }
    Ok(())
}
