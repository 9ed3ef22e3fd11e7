//! RFC 6902 as Kyverno bends it: `add` makes missing parents, `remove` of nothing is fine, and a
//! negative index counts from the end.

use lintel_object::{FieldPath, MAX_DEPTH, json};
use serde::Deserialize;
use serde_json::{Map, Value};

/// How many nulls an `add` may pad a list with, so that an index from a request cannot exhaust
/// memory.
const MAX_PADDING: usize = 1_000;

#[derive(Clone, Debug, Deserialize)]
pub struct Operation {
    pub op: Verb,
    pub path: String,
    #[serde(default)]
    pub from: String,
    #[serde(default)]
    pub value: Value,
}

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
    /// As kustomize bends the RFC: nothing missing is made or forgiven, but `replace` may add a
    /// field to a map.
    pub fn apply_strictly(mut self, object: &mut Value) -> Result<(), String> {
        let path = tokens(&self.path)?;
        let (last, parents) = path.split_last().ok_or("the path is empty")?;
        if self.op == Verb::Remove {
            return take(object, &path)
                .map(drop)
                .ok_or_else(|| format!("{} does not exist", self.path));
        }
        match find(object, parents) {
            Some(Value::Object(_)) if self.op == Verb::Replace => self.op = Verb::Add,
            // `-1` is the end too, and there an item may repeat another.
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

    /// Where in `object` it has put a value.
    pub fn destination(&self, object: &Value) -> Option<FieldPath> {
        let mut here = object;
        tokens(&self.path)
            .ok()?
            .iter()
            .try_fold(FieldPath::ROOT, |path, token| match here {
                Value::Array(items) => {
                    let index = position(if token == "-" { "-1" } else { token }, items.len())?;
                    here = items.get(index)?;
                    Some(path.item(index, here))
                }
                _ => {
                    here = here.get(token)?;
                    Some(path.key(token))
                }
            })
    }

    pub fn apply(self, object: &mut Value) -> Result<(), String> {
        let path = tokens(&self.path)?;
        let missing = |pointer: &str| format!("{pointer} does not exist");
        let value = match self.op {
            Verb::Remove => {
                take(object, &path);
                return Ok(());
            }
            Verb::Test
                if json::equal(find(object, &path).unwrap_or(&mut Value::Null), &self.value) =>
            {
                return Ok(());
            }
            Verb::Test => return Err(format!("testing value {} failed", self.path)),
            Verb::Add | Verb::Replace => self.value,
            Verb::Move => take(object, &tokens(&self.from)?).ok_or_else(|| missing(&self.from))?,
            Verb::Copy => find(object, &tokens(&self.from)?)
                .ok_or_else(|| missing(&self.from))?
                .clone(),
        };
        if path.len() + json::depth(&value) > MAX_DEPTH {
            return Err(format!(
                "the result would be nested more than {MAX_DEPTH} levels deep"
            ));
        }
        if self.op == Verb::Replace {
            *find(object, &path)
                .ok_or_else(|| missing(&self.path) + "; use `add` to create it")? = value;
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

fn tokens(pointer: &str) -> Result<Vec<String>, String> {
    let rest = pointer
        .strip_prefix('/')
        .ok_or_else(|| format!("the path {pointer:?} must start with `/`"))?;
    Ok(rest
        .split('/')
        .map(|token| token.replace("~1", "/").replace("~0", "~"))
        .collect())
}

/// The index that `token` names among `places`.
fn position(token: &str, places: usize) -> Option<usize> {
    let index: isize = token.parse().ok()?;
    usize::try_from(index)
        .ok()
        .or_else(|| places.checked_add_signed(index))
        .filter(|index| *index < places)
}

fn find<'a>(root: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(root, |here, token| match here {
        Value::Array(items) => position(token, items.len()).and_then(|index| items.get_mut(index)),
        _ => here.get_mut(token),
    })
}

fn take(root: &mut Value, path: &[String]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    match find(root, parents)? {
        Value::Array(items) => position(last, items.len()).map(|index| items.remove(index)),
        other => other.as_object_mut()?.remove(last),
    }
}

fn add(here: &mut Value, path: &[String], value: Value) -> Option<()> {
    let (token, rest) = path.split_first()?;
    if here.is_null() {
        *here = match token.parse::<isize>() {
            Ok(index) => {
                vec![Value::Null; usize::try_from(index).unwrap_or(0).min(MAX_PADDING)].into()
            }
            Err(_) if token == "-" => Value::Array(Vec::new()),
            Err(_) => Value::Object(Map::new()),
        };
    }
    match here {
        Value::Object(map) if rest.is_empty() => drop(map.insert(token.clone(), value)),
        Value::Object(map) => add(map.entry(token).or_insert(Value::Null), rest, value)?,
        // The API server may call a webhook again with its own output, and a second equal
        // toleration or container is never what was meant.
        Value::Array(items)
            if rest.is_empty() && token == "-" && value.is_object() && items.contains(&value) => {}
        Value::Array(items) if rest.is_empty() && token == "-" => items.push(value),
        Value::Array(items) if rest.is_empty() => {
            items.insert(position(token, items.len() + 1)?, value)
        }
        Value::Array(items) => {
            let beyond = || token.parse().ok().filter(|at| *at <= MAX_PADDING);
            let index = position(token, items.len().max(1)).or_else(beyond)?;
            items.resize(items.len().max(index + 1), Value::Null);
            add(items.get_mut(index)?, rest, value)?;
        }
        _ => return None,
    }
    Some(())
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
    fn kyvernos_extensions() {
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
        for (operation, wanted) in cases {
            assert_eq!(
                patched(operation),
                Ok(parse(wanted).unwrap()),
                "{operation}"
            );
        }
    }

    #[test]
    fn what_cannot_be_applied_is_an_error() {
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
