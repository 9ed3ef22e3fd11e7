//! Turns a patch with anchors into the plain patch that it means for one object.

use lintel_object::Anchor::{AddIfAbsent, Condition, Global};
use lintel_object::{Anchor, Trail};
use serde_json::{Map, Value};

use crate::pattern::{Outcome, Pattern};
use crate::{Difference, Wanted};

/// A condition that does not hold.
enum Unmet {
    /// Rules out one list item, or outside a list the whole patch.
    Local,
    Global,
}

/// `None` if a condition fails or nothing is left to change.
pub fn resolve(patch: &Value, object: &Value) -> Option<Value> {
    Resolver { unmet: None }
        .value(patch, Some(object), &Trail::Root)
        .ok()
        .flatten()
}

pub fn unmet(patch: &Value, object: &Value) -> Vec<Difference> {
    let mut resolver = Resolver {
        unmet: Some(Vec::new()),
    };
    let _only_the_way_there_counts = resolver.value(patch, Some(object), &Trail::Root);
    resolver.unmet.unwrap_or_default()
}

struct Resolver {
    /// `None` when only the patch is asked for.
    unmet: Option<Vec<Difference>>,
}

impl Resolver {
    fn note(&mut self, at: &Trail, found: Option<&Value>, wanted: impl FnOnce() -> Wanted) {
        if let Some(unmet) = &mut self.unmet {
            unmet.push(Difference::new(at.path(), wanted(), found));
        }
    }

    fn value(
        &mut self,
        patch: &Value,
        found: Option<&Value>,
        at: &Trail,
    ) -> Result<Option<Value>, Unmet> {
        match patch {
            Value::Object(patch) if !patch.is_empty() => self.map(patch, found, at),
            Value::Array(entries) if !entries.is_empty() => self.list(entries, found, at),
            _ => Ok(Some(patch.clone())),
        }
    }

    fn map(
        &mut self,
        patch: &Map<String, Value>,
        found: Option<&Value>,
        at: &Trail,
    ) -> Result<Option<Value>, Unmet> {
        let field = |key: &str| found.and_then(|found| found.get(key));
        for (kind, unmet) in [(Global, Unmet::Global), (Condition, Unmet::Local)] {
            let mut conditions = patch
                .iter()
                .map(|(key, wanted)| (Anchor::split(key), wanted));
            let failed = conditions.find(|((anchor, key), wanted)| {
                *anchor == Some(kind) && !holds(wanted, field(key))
            });
            if let Some(((_, key), wanted)) = failed {
                self.note(&at.key(key), field(key), || Wanted::Value(wanted.clone()));
                return Err(unmet);
            }
        }
        let mut plain = Map::new();
        for (written, patch) in patch {
            let key = match Anchor::split(written) {
                (Some(Condition | Global), key) if only_adds(patch) => key,
                (Some(Condition | Global), _) => continue,
                (Some(AddIfAbsent), key) if field(key).is_some() => {
                    self.note(&at.key(key), field(key), || Wanted::Absent);
                    continue;
                }
                (Some(AddIfAbsent), key) => key,
                _ => written,
            };
            plain.extend(
                self.value(patch, field(key), &at.key(key))?
                    .map(|value| (key.to_owned(), value)),
            );
        }
        Ok((!plain.is_empty()).then(|| plain.into()))
    }

    fn list(
        &mut self,
        entries: &[Value],
        found: Option<&Value>,
        at: &Trail,
    ) -> Result<Option<Value>, Unmet> {
        let items = found
            .and_then(Value::as_array)
            .map_or(&[][..], Vec::as_slice);
        let (anchored, plain): (Vec<_>, Vec<_>) = entries
            .iter()
            .partition(|entry| Anchor::occurs(&[Condition, Global, AddIfAbsent], entry));
        let mut resolved: Vec<Value> = plain.into_iter().cloned().collect();
        for entry in anchored {
            if Anchor::occurs(&[Global], entry) {
                self.require_one_match(entry, found.map(|_| items), at)?;
                continue;
            }
            let is_named = |item: &Value| {
                entry
                    .get("name")
                    .is_none_or(|name| item.get("name") == Some(name))
            };
            for (index, item) in items.iter().enumerate().filter(|(_, item)| is_named(item)) {
                let patch = self.value(entry, Some(item), &at.item(index, item));
                if let (Ok(Some(Value::Object(mut patch))), Some(name)) = (patch, item.get("name"))
                {
                    patch.insert("name".into(), name.clone());
                    resolved.push(patch.into());
                }
            }
        }
        Ok((!resolved.is_empty()).then(|| resolved.into()))
    }

    /// An entry with `<()` patches nothing: it makes the whole patch depend on some item.
    fn require_one_match(
        &mut self,
        entry: &Value,
        items: Option<&[Value]>,
        at: &Trail,
    ) -> Result<(), Unmet> {
        let outcomes: Vec<_> = match items {
            Some(items) => items
                .iter()
                .enumerate()
                .map(|(index, it)| self.value(entry, Some(it), &at.item(index, it)))
                .collect(),
            None => vec![self.value(entry, None, at)],
        };
        let is_refused = outcomes
            .iter()
            .any(|outcome| matches!(outcome, Err(Unmet::Global)));
        if is_refused && !outcomes.iter().any(Result::is_ok) {
            Err(Unmet::Global)
        } else {
            Ok(())
        }
    }
}

fn holds(wanted: &Value, found: Option<&Value>) -> bool {
    found.is_some_and(|found| {
        only_adds(wanted) || Pattern::compile(wanted).check(found) == Outcome::Pass
    })
}

/// A condition with `+()` directly inside only asks that its key exists, and then patches it.
fn only_adds(condition: &Value) -> bool {
    condition.as_object().is_some_and(|map| {
        map.keys()
            .any(|key| Anchor::split(key).0 == Some(AddIfAbsent))
    })
}
