//! Turns a patch with anchors into the plain patch that it means for one object.

use serde_json::{Map, Value};

use crate::compare::Anchor::{self, AddIfAbsent, Condition, Global};
use crate::compare::pattern::{Outcome, Pattern};

/// A condition that does not hold.
enum Unmet {
    /// Rules out one list item, or outside a list the whole patch.
    Local,
    Global,
}

/// `None` if a condition fails or nothing is left to change.
pub fn resolve(patch: &Value, object: &Value) -> Option<Value> {
    value(patch, Some(object)).ok().flatten()
}

fn value(patch: &Value, found: Option<&Value>) -> Result<Option<Value>, Unmet> {
    match patch {
        Value::Object(patch) if !patch.is_empty() => map(patch, found),
        Value::Array(entries) if !entries.is_empty() => list(entries, found),
        _ => Ok(Some(patch.clone())),
    }
}

fn map(patch: &Map<String, Value>, found: Option<&Value>) -> Result<Option<Value>, Unmet> {
    let field = |key: &str| found.and_then(|found| found.get(key));
    for (kind, unmet) in [(Global, Unmet::Global), (Condition, Unmet::Local)] {
        let mut conditions = patch.iter().map(|(key, wanted)| (Anchor::split(key), wanted));
        if conditions.any(|((anchor, key), wanted)| anchor == Some(kind) && !holds(wanted, field(key))) {
            return Err(unmet);
        }
    }
    let mut plain = Map::new();
    for (written, patch) in patch {
        let key = match Anchor::split(written) {
            (Some(Condition | Global), key) if only_adds(patch) => key,
            (Some(Condition | Global), _) => continue,
            (Some(AddIfAbsent), key) if field(key).is_some() => continue,
            (Some(AddIfAbsent), key) => key,
            _ => written,
        };
        plain.extend(value(patch, field(key))?.map(|value| (key.to_owned(), value)));
    }
    Ok((!plain.is_empty()).then(|| plain.into()))
}

fn holds(wanted: &Value, found: Option<&Value>) -> bool {
    found.is_some_and(|found| only_adds(wanted) || Pattern::compile(wanted).check(found) == Outcome::Pass)
}

/// A condition with `+()` directly inside only asks that its key exists, and then patches it.
fn only_adds(condition: &Value) -> bool {
    condition.as_object().is_some_and(|map| map.keys().any(|key| Anchor::split(key).0 == Some(AddIfAbsent)))
}

fn list(entries: &[Value], found: Option<&Value>) -> Result<Option<Value>, Unmet> {
    let items = found.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let (anchored, plain): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| Anchor::occurs(&[Condition, Global, AddIfAbsent], entry));
    let mut resolved: Vec<Value> = plain.into_iter().cloned().collect();
    for entry in anchored {
        if Anchor::occurs(&[Global], entry) {
            require_one_match(entry, found.map(|_| items))?;
            continue;
        }
        let is_named = |item: &&Value| entry.get("name").is_none_or(|name| item.get("name") == Some(name));
        for item in items.iter().filter(is_named) {
            if let (Ok(Some(Value::Object(mut patch))), Some(name)) = (value(entry, Some(item)), item.get("name")) {
                patch.insert("name".into(), name.clone());
                resolved.push(patch.into());
            }
        }
    }
    Ok((!resolved.is_empty()).then(|| resolved.into()))
}

/// An entry with `<()` patches nothing: it makes the whole patch depend on some item.
fn require_one_match(entry: &Value, items: Option<&[Value]>) -> Result<(), Unmet> {
    let outcomes: Vec<_> = match items {
        Some(items) => items.iter().map(|item| value(entry, Some(item))).collect(),
        None => vec![value(entry, None)],
    };
    let is_refused = outcomes.iter().any(|outcome| matches!(outcome, Err(Unmet::Global)));
    if is_refused && !outcomes.iter().any(Result::is_ok) { Err(Unmet::Global) } else { Ok(()) }
}
