//! Functions on lists and maps.

use std::cmp::Ordering;

use lintel_object::json;
use serde_json::{Map, Value};

use super::{Call, EvalResult, Function, function, ok};
use crate::Error;
use crate::jmespath::Val;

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
    function("keys(object) array", "The keys, sorted.", keys),
    function(
        "label_match(object, object) boolean",
        "Whether the second has every pair of the first.",
        label_match,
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
        map,
    ),
    function("max(array) any", "The greatest number or string.", max),
    function(
        "max_by(array, &expression) any",
        "The first item with the greatest key.",
        |call| first_extreme(call, Ordering::Greater),
    ),
    function(
        "merge(object...) object",
        "The keys of all, later ones winning.",
        merge,
    ),
    function("min(array) any", "The least number or string.", |call| {
        first_extreme(call, Ordering::Less)
    }),
    function(
        "min_by(array, &expression) any",
        "The first item with the least key.",
        |call| first_extreme(call, Ordering::Less),
    ),
    function(
        "not_null(any...) any",
        "The first argument that is not null.",
        not_null,
    ),
    function(
        "object_from_lists(array, array) object",
        "An object from keys and values.",
        object_from_lists,
    ),
    function(
        "reverse(string|array) string|array",
        "The other way round.",
        reverse,
    ),
    function("sort(array) array", "Numbers or strings in order.", sort),
    function(
        "sort_by(array, &expression) array",
        "Items in the order of their keys.",
        sort,
    ),
    function(
        "to_array(any) array",
        "A list as it is, anything else in one.",
        to_array,
    ),
    function("type(any) string", "The name of the JSON type.", type_name),
    function(
        "values(object) array",
        "The values, in the order of their keys.",
        values,
    ),
];

fn contains<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    let runtime = call.runtime();
    let needle = call.take(1).into_json(runtime)?;
    if call.json(0).is_some_and(Value::is_string) {
        let text = call.text(0)?;
        return ok(needle.as_str().is_some_and(|part| text.contains(part)));
    }

    for item in call.list(0)? {
        let item = item.into_json(runtime)?;
        if json::equal(&item, &needle) {
            return ok(true);
        }
    }
    ok(false)
}

fn items<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    let runtime = call.runtime();
    let key_name = call.text(1)?.to_owned();
    let value_name = call.text(2)?.to_owned();
    let entry = |key: Value, value: Value| {
        let mut entry = Map::new();
        entry.insert(key_name.clone(), key);
        entry.insert(value_name.clone(), value);
        Value::Object(entry)
    };

    // The error is built first, because it describes the argument that is about to be taken.
    let type_error = call.argument_error(0, "a map or a list");
    let entries: Value = match call.take(0).into_owned(runtime)? {
        Value::Object(map) => map
            .into_iter()
            .map(|(key, value)| entry(key.into(), value))
            .collect(),
        Value::Array(items) => items
            .into_iter()
            .enumerate()
            .map(|(index, item)| entry(index.into(), item))
            .collect(),
        _ => return Err(type_error),
    };
    ok(entries)
}

fn keys<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    ok(call.map(0)?.keys().cloned().collect::<Value>())
}

fn label_match<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let expected = call.map(0)?;
    let actual = call.map(1)?;
    ok(expected
        .iter()
        .all(|(key, value)| actual.get(key) == Some(value)))
}

fn length<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    if let Some(Val::List(items)) = call.values.first() {
        return ok(items.len());
    }
    match call.json(0) {
        Some(Value::Array(items)) => ok(items.len()),
        Some(Value::Object(map)) => ok(map.len()),
        Some(Value::String(_)) => ok(call.text(0)?.chars().count()),
        _ => Err(call.argument_error(0, "a string, a list or a map")),
    }
}

fn lookup<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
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
        return Err(call.argument_error(1, "an integer"));
    }
    if index < 0.0 {
        return Ok(Val::NULL);
    }
    Ok(items.into_iter().nth(index as usize).unwrap_or(Val::NULL))
}

fn map<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    let items = call.list(1)?;
    call.eval_for_each(0, &items).map(Val::List)
}

fn merge<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let mut merged = Map::new();
    for index in 0..call.values.len() {
        merged.extend(call.map(index)?.clone());
    }
    ok(merged)
}

fn not_null<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let first = call.values.into_iter().find(|value| !value.is_null());
    Ok(first.unwrap_or(Val::NULL))
}

fn object_from_lists<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    let keys = call.list(0)?;
    let mut values = call.list(1)?.into_iter();

    let mut object = Map::new();
    for key in keys {
        let Some(key @ (Value::String(_) | Value::Number(_) | Value::Bool(_))) = key.json() else {
            return Err(Error::invalid("the keys must be strings"));
        };
        let value = values.next().unwrap_or(Val::NULL);
        object.insert(
            json::format_like_go(key).into_owned(),
            value.into_owned(call.runtime())?,
        );
    }
    ok(object)
}

fn reverse<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    match call.text(0) {
        Ok(text) => ok(text.chars().rev().collect::<String>()),
        Err(_) => Ok(Val::List(call.list(0)?.into_iter().rev().collect())),
    }
}

fn to_array<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    match call.take(0).into_items() {
        Ok(items) => Ok(Val::List(items)),
        Err(single) => Ok(Val::List(vec![single])),
    }
}

fn type_name<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    ok(match call.json(0) {
        Some(Value::Null) => "null",
        Some(Value::Bool(_)) => "boolean",
        Some(Value::Number(_)) => "number",
        Some(Value::String(_)) => "string",
        Some(Value::Object(_)) => "object",
        Some(Value::Array(_)) | None => "array",
    })
}

fn values<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    call.runtime().spend(call.map(0)?.len())?;
    Ok(call.take(0).into_values())
}

fn sort<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    sorted_items(call).map(Val::List)
}

fn max<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    Ok(sorted_items(call)?.pop().unwrap_or(Val::NULL))
}

/// An item of a list, with the key that it is ordered by.
struct Keyed<'a> {
    key: Val<'a>,
    item: Val<'a>,
}

impl Keyed<'_> {
    fn compare(&self, other: &Self) -> Ordering {
        let left = self.key.json();
        let right = other.key.json();
        let number = |key: Option<&Value>| key.and_then(Value::as_f64).unwrap_or(0.0);

        // The keys are all numbers or all strings, so only one of these comparisons can differ.
        number(left).total_cmp(&number(right)).then_with(|| {
            left.and_then(Value::as_str)
                .cmp(&right.and_then(Value::as_str))
        })
    }
}

/// Pairs each item of the first argument with its key: the result of the `&expression` if the
/// function takes one, or else the item itself.
fn keyed_items<'a>(mut call: Call<'_, 'a>) -> Result<Vec<Keyed<'a>>, Error> {
    let items = call.list(0)?;
    let keys = if call.values.len() > 1 {
        call.eval_for_each(1, &items)?
    } else {
        items.clone()
    };

    let all_keys =
        |is_type: fn(&Value) -> bool| keys.iter().all(|key| key.json().is_some_and(is_type));
    if !all_keys(Value::is_number) && !all_keys(Value::is_string) {
        return Err(Error::invalid(
            "only numbers, or only strings, can be put in order",
        ));
    }
    Ok(keys
        .into_iter()
        .zip(items)
        .map(|(key, item)| Keyed { key, item })
        .collect())
}

fn sorted_items<'a>(call: Call<'_, 'a>) -> Result<Vec<Val<'a>>, Error> {
    let mut entries = keyed_items(call)?;
    entries.sort_by(Keyed::compare);
    Ok(entries.into_iter().map(|entry| entry.item).collect())
}

/// Returns the first item with the least or the greatest key, depending on `direction`.
fn first_extreme<'a>(call: Call<'_, 'a>, direction: Ordering) -> EvalResult<'a> {
    let mut entries = keyed_items(call)?.into_iter();
    let Some(mut best) = entries.next() else {
        return Ok(Val::NULL);
    };
    for entry in entries {
        if entry.compare(&best) == direction {
            best = entry;
        }
    }
    Ok(best.item)
}
