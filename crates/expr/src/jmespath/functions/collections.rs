//! Lists and maps.

use std::cmp::Ordering;

use lintel_object::json;
use serde_json::{Map, Value};

use super::{Call, Function, Returned, function, made};
use crate::Error;
use crate::jmespath::{Val, eval};

pub const ALL: &[Function] = &[
    function(
        "contains(array|string, any) boolean",
        "Whether a list holds a value, or a string another.",
        contains,
    ),
    function(
        "items(object|array, string, string) array",
        "Entries as objects with the two given field names.",
        items,
    ),
    function("keys(object) array", "The keys, sorted.", |call| {
        made(call.map(0)?.keys().cloned().collect::<Value>())
    }),
    function(
        "label_match(object, object) boolean",
        "Whether the second has every pair of the first.",
        |call| {
            let wanted = call.map(0)?;
            let found = call.map(1)?;
            made(
                wanted
                    .iter()
                    .all(|(key, value)| found.get(key) == Some(value)),
            )
        },
    ),
    function(
        "length(string|array|object) number",
        "How many characters, items or keys.",
        length,
    ),
    function(
        "lookup(object|array, string|number) any",
        "The value at a key or index, or null.",
        lookup,
    ),
    function(
        "map(&expression, array) array",
        "The expression for each item, nulls included.",
        |mut call| {
            let items = call.list(1)?;
            call.each(0, &items).map(Val::List)
        },
    ),
    function("max(array) any", "The greatest number or string.", |call| {
        Ok(sorted(call)?.pop().unwrap_or(Val::NULL))
    }),
    function(
        "max_by(array, &expression) any",
        "The first item with the greatest key.",
        |call| first_by(call, Ordering::Greater),
    ),
    function(
        "merge(object...) object",
        "The keys of all, later ones winning.",
        merge,
    ),
    function("min(array) any", "The least number or string.", |call| {
        first_by(call, Ordering::Less)
    }),
    function(
        "min_by(array, &expression) any",
        "The first item with the least key.",
        |call| first_by(call, Ordering::Less),
    ),
    function(
        "not_null(any...) any",
        "The first argument that is not null.",
        |call| {
            Ok(call
                .values
                .into_iter()
                .find(|value| !value.is_null())
                .unwrap_or(Val::NULL))
        },
    ),
    function(
        "object_from_lists(array, array) object",
        "An object from keys and values.",
        object_from_lists,
    ),
    function(
        "reverse(string|array) string|array",
        "The other way round.",
        |mut call| match call.text(0) {
            Ok(text) => made(text.chars().rev().collect::<String>()),
            Err(_) => Ok(Val::List(call.list(0)?.into_iter().rev().collect())),
        },
    ),
    function(
        "sort(array) array",
        "Numbers or strings in order.",
        |call| sorted(call).map(Val::List),
    ),
    function(
        "sort_by(array, &expression) array",
        "Items in the order of their keys.",
        |call| sorted(call).map(Val::List),
    ),
    function(
        "to_array(any) array",
        "A list as it is, anything else in one.",
        |mut call| {
            Ok(Val::List(
                call.take(0)
                    .into_items()
                    .unwrap_or_else(|single| vec![single]),
            ))
        },
    ),
    function("type(any) string", "The name of the JSON type.", |call| {
        made(match call.json(0) {
            Some(Value::Null) => "null",
            Some(Value::Bool(_)) => "boolean",
            Some(Value::Number(_)) => "number",
            Some(Value::String(_)) => "string",
            Some(Value::Object(_)) => "object",
            _ => "array",
        })
    }),
    function(
        "values(object) array",
        "The values, in the order of their keys.",
        |mut call| {
            call.runtime().spend(call.map(0)?.len())?;
            Ok(eval::values(call.take(0)))
        },
    ),
];

fn contains<'a>(mut call: Call<'_, 'a>) -> Returned<'a> {
    let runtime = call.runtime();
    let wanted = call.take(1).into_json(runtime)?;
    if call.json(0).is_some_and(Value::is_string) {
        let text = call.text(0)?;
        return made(wanted.as_str().is_some_and(|part| text.contains(part)));
    }
    for item in call.list(0)? {
        if json::equal(&*item.into_json(runtime)?, &wanted) {
            return made(true);
        }
    }
    made(false)
}

fn length<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    made(match (call.values.first(), call.json(0)) {
        (Some(Val::List(items)), _) => items.len(),
        (_, Some(Value::Array(items))) => items.len(),
        (_, Some(Value::Object(map))) => map.len(),
        (_, Some(Value::String(_))) => call.text(0)?.chars().count(),
        _ => return Err(call.wrong(0, "a string, a list or a map")),
    })
}

fn items<'a>(mut call: Call<'_, 'a>) -> Returned<'a> {
    let runtime = call.runtime();
    let names = [call.text(1)?.to_owned(), call.text(2)?.to_owned()];
    let entry = |key: Value, value: Value| {
        names
            .clone()
            .into_iter()
            .zip([key, value])
            .collect::<Value>()
    };
    let wrong = call.wrong(0, "a map or a list");
    match call.take(0).into_owned(runtime)? {
        Value::Object(map) => made(
            map.into_iter()
                .map(|(key, value)| entry(key.into(), value))
                .collect::<Value>(),
        ),
        Value::Array(items) => made(
            items
                .into_iter()
                .enumerate()
                .map(|(at, item)| entry(at.into(), item))
                .collect::<Value>(),
        ),
        _ => Err(wrong),
    }
}

fn lookup<'a>(mut call: Call<'_, 'a>) -> Returned<'a> {
    if call.map(0).is_ok() {
        let key = call.text(1)?.to_owned();
        return Ok(match call.take(0) {
            Val::Ref(object) => object.get(key).map_or(Val::NULL, Val::Ref),
            Val::Own(Value::Object(mut map)) => map.remove(&key).map_or(Val::NULL, Val::Own),
            _ => Val::NULL,
        });
    }
    let items = call.list(0)?;
    let index = call.number(1)?;
    if index.fract() != 0.0 {
        return Err(call.wrong(1, "an integer"));
    }
    Ok(items
        .into_iter()
        .nth(index as usize)
        .filter(|_| index >= 0.0)
        .unwrap_or(Val::NULL))
}

fn merge<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    let mut merged = Map::new();
    for at in 0..call.values.len() {
        merged.extend(call.map(at)?.clone());
    }
    made(merged)
}

fn object_from_lists<'a>(mut call: Call<'_, 'a>) -> Returned<'a> {
    let keys = call.list(0)?;
    let mut values = call.list(1)?.into_iter();
    let entry = |key: Val| match key.json() {
        Some(key @ (Value::String(_) | Value::Number(_) | Value::Bool(_))) => Ok((
            json::format_like_go(key).into_owned(),
            values
                .next()
                .unwrap_or(Val::NULL)
                .into_owned(call.runtime())?,
        )),
        _ => Err(Error::invalid("the keys must be strings")),
    };
    made(keys.into_iter().map(entry).collect::<Result<Value, _>>()?)
}

/// The items of the first argument, each with the key that orders it: itself, or what the
/// `&expression` gives.
fn keyed<'a>(mut call: Call<'_, 'a>) -> Result<Vec<(Val<'a>, Val<'a>)>, Error> {
    let items = call.list(0)?;
    let keys = if call.values.len() > 1 {
        call.each(1, &items)?
    } else {
        items.clone()
    };
    let all = |is_type: fn(&Value) -> bool| keys.iter().all(|key| key.json().is_some_and(is_type));
    if !all(Value::is_number) && !all(Value::is_string) {
        return Err(Error::invalid(
            "only numbers, or only strings, can be put in order",
        ));
    }
    Ok(keys.into_iter().zip(items).collect())
}

fn order(left: &Val, right: &Val) -> Ordering {
    let number = |key: &Val| key.json().and_then(Value::as_f64).unwrap_or(0.0);
    number(left).total_cmp(&number(right)).then_with(|| {
        left.json()
            .and_then(Value::as_str)
            .cmp(&right.json().and_then(Value::as_str))
    })
}

fn sorted<'a>(call: Call<'_, 'a>) -> Result<Vec<Val<'a>>, Error> {
    let mut entries = keyed(call)?;
    entries.sort_by(|left, right| order(&left.0, &right.0));
    Ok(entries.into_iter().map(|(_, item)| item).collect())
}

fn first_by<'a>(call: Call<'_, 'a>, better: Ordering) -> Returned<'a> {
    let best = keyed(call)?.into_iter().reduce(|best, next| {
        if order(&next.0, &best.0) == better {
            next
        } else {
            best
        }
    });
    Ok(best.map_or(Val::NULL, |(_, item)| item))
}
