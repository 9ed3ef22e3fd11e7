//! Resolves the anchors in a patch against one object, which gives a plain strategic merge patch.

use lintel_object::Anchor::{AddIfAbsent, Condition, Global};
use lintel_object::{Anchor, Trail};
use serde_json::{Map, Value};

use crate::pattern::{Outcome, Pattern};
use crate::{Difference, Expected};

/// The scope of a condition that does not match.
enum Unmet {
    /// A `()` anchor. It skips the current list item or, outside a list, the whole patch.
    Local,
    /// A `<()` anchor. It skips the whole patch.
    Global,
}

/// A part of the patch without its anchors, or `None` if nothing remains of that part.
type Resolved = Result<Option<Value>, Unmet>;

/// Returns the patch without anchors, or `None` if a condition skips it or nothing remains of it.
pub fn resolve(patch: &Value, object: &Value) -> Option<Value> {
    let mut resolver = Resolver { unmet: None };
    resolver
        .resolve_value(patch, Some(object), &Trail::Root)
        .ok()?
}

/// Returns the anchors that do not match `object`.
pub fn find_unmet(patch: &Value, object: &Value) -> Vec<Difference> {
    let mut resolver = Resolver {
        unmet: Some(Vec::new()),
    };
    // Only the anchors that are recorded along the way are needed, not the resolved patch.
    let _ = resolver.resolve_value(patch, Some(object), &Trail::Root);
    resolver.unmet.unwrap_or_default()
}

struct Resolver {
    /// Unmet anchors are collected only if this starts as `Some`.
    unmet: Option<Vec<Difference>>,
}

impl Resolver {
    fn record_unmet(
        &mut self,
        at: &Trail,
        actual: Option<&Value>,
        expected: impl FnOnce() -> Expected,
    ) {
        if let Some(unmet) = &mut self.unmet {
            unmet.push(Difference::new(at.path(), expected(), actual));
        }
    }

    fn resolve_value(&mut self, patch: &Value, actual: Option<&Value>, at: &Trail) -> Resolved {
        match patch {
            Value::Object(patch) if !patch.is_empty() => self.resolve_map(patch, actual, at),
            Value::Array(entries) if !entries.is_empty() => self.resolve_list(entries, actual, at),
            _ => Ok(Some(patch.clone())),
        }
    }

    fn resolve_map(
        &mut self,
        patch: &Map<String, Value>,
        actual: Option<&Value>,
        at: &Trail,
    ) -> Resolved {
        if !self.conditions_match(Global, patch, actual, at) {
            return Err(Unmet::Global);
        }
        if !self.conditions_match(Condition, patch, actual, at) {
            return Err(Unmet::Local);
        }

        let field = |key: &str| actual.and_then(|actual| actual.get(key));
        let mut resolved = Map::new();
        for (raw_key, patch) in patch {
            let key = match Anchor::split(raw_key) {
                (Some(Condition | Global), key) if has_add_anchor(patch) => key,
                (Some(Condition | Global), _) => continue,
                (Some(AddIfAbsent), key) if field(key).is_some() => {
                    self.record_unmet(&at.key(key), field(key), || Expected::Absent);
                    continue;
                }
                (Some(AddIfAbsent), key) => key,
                _ => raw_key,
            };
            if let Some(value) = self.resolve_value(patch, field(key), &at.key(key))? {
                resolved.insert(key.to_owned(), value);
            }
        }
        Ok((!resolved.is_empty()).then(|| resolved.into()))
    }

    /// Whether all keys of `patch` that have the given anchor match. Records the first that does
    /// not.
    fn conditions_match(
        &mut self,
        anchor: Anchor,
        patch: &Map<String, Value>,
        actual: Option<&Value>,
        at: &Trail,
    ) -> bool {
        for (raw_key, condition) in patch {
            let (key_anchor, key) = Anchor::split(raw_key);
            if key_anchor != Some(anchor) {
                continue;
            }
            let field = actual.and_then(|actual| actual.get(key));
            if !field.is_some_and(|field| condition_matches(condition, field)) {
                self.record_unmet(&at.key(key), field, || Expected::Value(condition.clone()));
                return false;
            }
        }
        true
    }

    /// Entries without anchors are kept as they are. An entry with anchors becomes one entry for
    /// each existing item that it matches, identified by that item's `name`.
    fn resolve_list(&mut self, entries: &[Value], actual: Option<&Value>, at: &Trail) -> Resolved {
        let items = actual
            .and_then(Value::as_array)
            .map_or(&[][..], Vec::as_slice);
        let (anchored, plain): (Vec<_>, Vec<_>) = entries
            .iter()
            .partition(|entry| Anchor::any_in(&[Condition, Global, AddIfAbsent], entry));

        let mut resolved: Vec<Value> = plain.into_iter().cloned().collect();
        for entry in anchored {
            if Anchor::any_in(&[Global], entry) {
                self.check_global_entry(entry, actual.map(|_| items), at)?;
                continue;
            }
            let entry_name = entry.get("name");
            for (index, item) in items.iter().enumerate() {
                if entry_name.is_some() && item.get("name") != entry_name {
                    continue;
                }
                let patch = self.resolve_value(entry, Some(item), &at.item(index, item));
                if let Ok(Some(Value::Object(mut patch))) = patch
                    && let Some(name) = item.get("name")
                {
                    patch.insert("name".into(), name.clone());
                    resolved.push(patch.into());
                }
            }
        }
        Ok((!resolved.is_empty()).then(|| resolved.into()))
    }

    /// Checks a list entry that contains `<()`. Such an entry patches nothing. It skips the whole
    /// patch if some item fails the global anchor and no item matches the entry. `items` is `None`
    /// if the list is missing.
    fn check_global_entry(
        &mut self,
        entry: &Value,
        items: Option<&[Value]>,
        at: &Trail,
    ) -> Result<(), Unmet> {
        let outcomes: Vec<_> = match items {
            Some(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| self.resolve_value(entry, Some(item), &at.item(index, item)))
                .collect(),
            None => vec![self.resolve_value(entry, None, at)],
        };
        let any_failed = outcomes
            .iter()
            .any(|outcome| matches!(outcome, Err(Unmet::Global)));
        if any_failed && !outcomes.iter().any(Result::is_ok) {
            return Err(Unmet::Global);
        }
        Ok(())
    }
}

fn condition_matches(condition: &Value, actual: &Value) -> bool {
    has_add_anchor(condition) || Pattern::compile(condition).check(actual) == Outcome::Pass
}

/// Whether a condition has a `+()` key directly inside it. Such a condition only requires its field
/// to exist, and is then applied to that field as a patch.
fn has_add_anchor(condition: &Value) -> bool {
    condition.as_object().is_some_and(|map| {
        map.keys()
            .any(|key| Anchor::split(key).0 == Some(AddIfAbsent))
    })
}
