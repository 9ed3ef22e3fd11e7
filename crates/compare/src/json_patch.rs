//! Applies JSON Patch (RFC 6902) operations, with Kyverno's extensions: `add` creates missing
//! parents, `remove` ignores a missing path, and a negative index counts from the end of the list.

use lintel_object::{FieldPath, MAX_DEPTH, NULL, json};
use serde::Deserialize;
use serde_json::{Map, Value};

/// An `add` pads a list with at most this many nulls, so that an index taken from a request cannot
/// exhaust memory.
const MAX_PADDING_ITEMS: usize = 1_000;

/// One operation of a JSON Patch.
#[derive(Clone, Debug, Deserialize)]
pub struct Operation {
    pub op: Verb,
    pub path: String,
    #[serde(default)]
    pub from: String,
    #[serde(default)]
    pub value: Value,
}

/// The `op` field of an [`Operation`].
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Add,
    Remove,
    Replace,
    Move,
    Copy,
    Test,
}

impl Operation {
    /// Applies the operation as kustomize does. A missing parent is an error, and so is removing a
    /// missing path, but `replace` may add a field to a map.
    pub fn apply_like_kustomize(mut self, object: &mut Value) -> Result<(), String> {
        let path = parse_pointer(&self.path)?;
        let (last, parents) = path.split_last().ok_or("the path is empty")?;
        if self.op == Verb::Remove {
            remove(object, &path).ok_or_else(|| does_not_exist(&self.path))?;
            return Ok(());
        }
        match get_mut(object, parents) {
            Some(Value::Object(_)) if self.op == Verb::Replace => self.op = Verb::Add,
            // Turn `-` into `-1`. Both append, but only `-` skips a duplicate item.
            Some(Value::Array(_)) if last == "-" && self.op != Verb::Replace => self.path += "1",
            Some(Value::Object(_) | Value::Array(_)) => {}
            _ => {
                return Err(format!(
                    "the map or list above {} does not exist; add it first",
                    self.path
                ));
            }
        }
        self.apply(object)
    }

    /// Returns the path that the operation wrote to, with `-` and negative indexes resolved.
    /// `object` is the result of applying the operation.
    pub fn destination(&self, object: &Value) -> Option<FieldPath> {
        let mut path = FieldPath::ROOT;
        let mut current = object;
        for token in &parse_pointer(&self.path).ok()? {
            if let Value::Array(items) = current {
                let token = if token == "-" { "-1" } else { token };
                let index = resolve_index(token, items.len())?;
                current = items.get(index)?;
                path = path.item(index, current);
            } else {
                current = current.get(token)?;
                path = path.key(token);
            }
        }
        Some(path)
    }

    /// Applies the operation as Kyverno does.
    pub fn apply(self, object: &mut Value) -> Result<(), String> {
        let path = parse_pointer(&self.path)?;
        let value = match self.op {
            Verb::Remove => {
                remove(object, &path);
                return Ok(());
            }
            Verb::Test => {
                let actual = get_mut(object, &path).map_or(&NULL, |value| value);
                if !json::equal(actual, &self.value) {
                    return Err(format!("testing value {} failed", self.path));
                }
                return Ok(());
            }
            Verb::Add | Verb::Replace => self.value,
            Verb::Move => remove(object, &parse_pointer(&self.from)?)
                .ok_or_else(|| does_not_exist(&self.from))?,
            Verb::Copy => get_mut(object, &parse_pointer(&self.from)?)
                .ok_or_else(|| does_not_exist(&self.from))?
                .clone(),
        };

        if path.len() + json::depth(&value) > MAX_DEPTH {
            return Err(format!(
                "the result would be nested more than {MAX_DEPTH} levels deep"
            ));
        }
        if self.op == Verb::Replace {
            let target = get_mut(object, &path)
                .ok_or_else(|| does_not_exist(&self.path) + "; use `add` to create it")?;
            *target = value;
            return Ok(());
        }
        add(object, &path, value).ok_or_else(|| {
            format!(
                "{} is not a place in a map or list of the object",
                self.path
            )
        })
    }
}

fn does_not_exist(pointer: &str) -> String {
    format!("{pointer} does not exist")
}

/// Splits a JSON Pointer into its unescaped tokens.
pub(crate) fn parse_pointer(pointer: &str) -> Result<Vec<String>, String> {
    let rest = pointer
        .strip_prefix('/')
        .ok_or_else(|| format!("the path {pointer:?} must start with `/`"))?;
    Ok(rest
        .split('/')
        .map(|token| token.replace("~1", "/").replace("~0", "~"))
        .collect())
}

/// Parses a list index, which may be negative. Returns `None` unless it is within `0..len`.
fn resolve_index(token: &str, len: usize) -> Option<usize> {
    let index: isize = token.parse().ok()?;
    usize::try_from(index)
        .ok()
        .or_else(|| len.checked_add_signed(index))
        .filter(|index| *index < len)
}

fn get_mut<'a>(root: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(root, |current, token| match current {
        Value::Array(items) => {
            resolve_index(token, items.len()).and_then(|index| items.get_mut(index))
        }
        _ => current.get_mut(token),
    })
}

fn remove(root: &mut Value, path: &[String]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    match get_mut(root, parents)? {
        Value::Array(items) => resolve_index(last, items.len()).map(|index| items.remove(index)),
        other => other.as_object_mut()?.remove(last),
    }
}

/// Inserts `value` at `path`, creating missing parents. Returns `None` if the path goes through a
/// scalar or has an invalid index.
fn add(current: &mut Value, path: &[String], value: Value) -> Option<()> {
    let (token, rest) = path.split_first()?;
    if current.is_null() {
        *current = new_parent_for(token);
    }
    match current {
        Value::Object(map) if rest.is_empty() => {
            map.insert(token.clone(), value);
        }
        Value::Object(map) => add(map.entry(token).or_insert(Value::Null), rest, value)?,
        Value::Array(items) if rest.is_empty() && token == "-" => {
            // The API server may reinvoke a webhook on its own output. Skipping duplicate maps
            // keeps that from adding the same toleration or container twice.
            if !(value.is_object() && items.contains(&value)) {
                items.push(value);
            }
        }
        Value::Array(items) if rest.is_empty() => {
            items.insert(resolve_index(token, items.len() + 1)?, value);
        }
        Value::Array(items) => {
            let index_past_end = || {
                token
                    .parse()
                    .ok()
                    .filter(|index| *index <= MAX_PADDING_ITEMS)
            };
            let index = resolve_index(token, items.len().max(1)).or_else(index_past_end)?;
            items.resize(items.len().max(index + 1), Value::Null);
            add(items.get_mut(index)?, rest, value)?;
        }
        _ => return None,
    }
    Some(())
}

/// Creates a missing parent: a list padded with nulls if `token` is an index, and otherwise a map.
fn new_parent_for(token: &str) -> Value {
    match token.parse::<isize>() {
        Ok(index) => {
            let padding = usize::try_from(index).unwrap_or(0).min(MAX_PADDING_ITEMS);
            Value::Array(vec![Value::Null; padding])
        }
        Err(_) if token == "-" => Value::Array(Vec::new()),
        Err(_) => Value::Object(Map::new()),
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml::parse;

    use super::*;

    fn patched(operation: &str) -> Result<Value, String> {
        let mut object = parse("{l: [a, b]}").unwrap();
        Operation::deserialize(parse(operation).unwrap())
            .unwrap()
            .apply(&mut object)
            .map(|()| object)
    }

    #[test]
    fn supports_kyvernos_extensions() {
        let cases = [
            (
                "{op: add, path: /m/a~1b, value: 1}",
                "{l: [a, b], m: {a/b: 1}}",
            ),
            ("{op: add, path: /m/-, value: 1}", "{l: [a, b], m: [1]}"),
            (
                "{op: add, path: /m/1/k, value: 1}",
                "{l: [a, b], m: [null, {k: 1}]}",
            ),
            (
                "{op: add, path: /m/-1/k/-1, value: 1}",
                "{l: [a, b], m: [{k: [1]}]}",
            ),
            ("{op: add, path: /l/-1, value: c}", "{l: [a, b, c]}"),
            ("{op: replace, path: /l/-1, value: c}", "{l: [a, c]}"),
            ("{op: remove, path: /l/7}", "{l: [a, b]}"),
            ("{op: move, from: /l/0, path: /l/1}", "{l: [b, a]}"),
            ("{op: copy, from: /l/0, path: /k}", "{l: [a, b], k: a}"),
        ];
        for (operation, expected) in cases {
            assert_eq!(
                patched(operation),
                Ok(parse(expected).unwrap()),
                "{operation}"
            );
        }
    }

    #[test]
    fn an_operation_that_cannot_be_applied_is_an_error() {
        for operation in [
            "{op: replace, path: /k, value: 1}",
            "{op: add, path: /l/3, value: 1}",
            "{op: add, path: /m/99999999999/k, value: 1}",
            "{op: test, path: /l/0, value: b}",
            "{op: add, path: k, value: 1}",
        ] {
            assert!(patched(operation).is_err(), "{operation}");
        }
    }
}
