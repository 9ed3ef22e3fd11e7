//! Merges a partial object into a complete one, matching list items by key.
//!
//! - A strategic merge patch from Kyverno has its anchors resolved by `anchors.rs`, and is then
//!   merged by this file with the list keys in `keys.rs`. A patch from kustomize has no anchors.
//! - A CEL `ApplyConfiguration` is merged by `apply.rs`, with the list keys in `schema.rs`.

mod anchors;
mod apply;
mod keys;
mod schema;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, json};
use serde_json::{Map, Value};

pub use self::apply::{Atomics, apply_configuration};
use self::keys::ListKey;
pub use self::schema::{Schema, reduce_crd, reduce_openapi};
use crate::Difference;

const DIRECTIVE: &str = "$patch";

/// Applies a Kyverno `patchStrategicMerge`. If a conditional anchor outside a list, or a global
/// anchor, does not match, the object is left unchanged.
pub fn strategic_merge(object: &mut Value, patch: &Value) -> Result<(), String> {
    let Some(patch) = anchors::resolve(patch, object) else {
        return Ok(());
    };
    if !patch.is_object() {
        return Err(format!(
            "the patch is {}, not a map",
            json::type_name(&patch)
        ));
    }
    let merged =
        Merger::new(object, Flavor::Kyverno).merge_value(object.take(), patch, "", None)?;
    *object = merged.unwrap_or_else(|| Map::new().into());
    Ok(())
}

/// Applies a strategic merge patch as kustomize does. The object becomes null if the patch deletes
/// it.
pub fn kustomize_merge(object: &mut Value, patch: Value) -> Result<(), String> {
    let merged =
        Merger::new(object, Flavor::Kustomize).merge_value(object.take(), patch, "", None)?;
    *object = merged.unwrap_or_default();
    Ok(())
}

/// Returns the anchors that prevent parts of `patch` from applying to `object`.
pub fn unmet_anchors(object: &Value, patch: &Value) -> Vec<Difference> {
    anchors::find_unmet(patch, object)
}

/// The tool whose behaviour a merge reproduces.
#[derive(Clone, Copy, PartialEq)]
enum Flavor {
    Kyverno,
    Kustomize,
}

/// Merges a patch without anchors. A merge returns `None` if the patch deletes the value.
struct Merger {
    flavor: Flavor,
    /// The merge keys of a custom kind are unknown, so all of its lists are replaced.
    is_built_in: bool,
}

impl Merger {
    fn new(object: &Value, flavor: Flavor) -> Self {
        Self {
            flavor,
            is_built_in: Gvk::from_object(object).is_built_in(),
        }
    }

    /// Merges the value of `field`. If that is a list, its items are matched by `list_key`.
    fn merge_value(
        &self,
        current: Value,
        patch: Value,
        field: &str,
        list_key: Option<ListKey>,
    ) -> Result<Option<Value>, String> {
        Ok(match patch {
            Value::Null => None,
            Value::Object(patch) => self.merge_map(current, patch, field)?,
            Value::Array(patch) => self
                .merge_list(current, patch, field, list_key)?
                .map(Value::Array),
            scalar => Some(scalar),
        })
    }

    /// Merges one item of the list `field`.
    fn merge_item(
        &self,
        current: Value,
        patch: Value,
        field: &str,
    ) -> Result<Option<Value>, String> {
        self.merge_value(current, patch, field, self.list_key("", field))
    }

    fn merge_map(
        &self,
        current: Value,
        mut patch: Map<String, Value>,
        field: &str,
    ) -> Result<Option<Value>, String> {
        let directive = patch.remove(DIRECTIVE);
        let directive = directive.as_ref().map(json::text);
        let mut merged = match (directive.as_deref(), current) {
            (Some("delete"), _) => return Ok(None),
            (None | Some("merge"), Value::Object(current)) => current,
            (None | Some("merge" | "replace"), _) => Map::new(),
            (Some(other), _) => {
                return Err(format!(
                    "unknown `$patch: {other}`; use delete, replace or merge"
                ));
            }
        };
        for (key, patch) in patch {
            let current = merged.remove(&key).unwrap_or_default();
            let list_key = self.list_key(field, &key);
            if let Some(value) = self.merge_value(current, patch, &key, list_key)? {
                merged.insert(key, value);
            }
        }
        Ok(Some(merged.into()))
    }

    fn merge_list(
        &self,
        current: Value,
        mut patch: Vec<Value>,
        field: &str,
        list_key: Option<ListKey>,
    ) -> Result<Option<Vec<Value>>, String> {
        let directive = take_list_directive(&mut patch);
        let current = match (directive.as_str(), current) {
            (Some("delete"), _) => match self.flavor {
                Flavor::Kyverno => return Ok(Some(Vec::new())),
                Flavor::Kustomize => return Ok(None),
            },
            (None | Some("merge"), Value::Array(current)) => current,
            _ => Vec::new(),
        };
        let merged = match (list_key, self.flavor) {
            (None, _) => patch,
            (Some(key), Flavor::Kyverno) => self.merge_kyverno_list(current, patch, key, field)?,
            (Some(key), Flavor::Kustomize) => {
                self.merge_kustomize_list(current, patch, key, field)?
            }
        };
        Ok(Some(merged))
    }

    fn list_key(&self, parent: &str, field: &str) -> Option<ListKey> {
        let is_unknown_to_kustomize =
            self.flavor == Flavor::Kustomize && keys::NEWER_THAN_KUSTOMIZE.contains(&field);
        if !self.is_built_in || is_unknown_to_kustomize {
            return None;
        }
        ListKey::for_list(parent, field)
    }

    /// Returns the patch's items, followed by the existing items that it does not mention.
    ///
    /// kustomize behaves differently if any item has a second key, such as a port's `protocol`.
    /// Existing items then keep their order, and a patch entry is dropped if it shares its first
    /// key with an existing item and only one of the two has the second key. An entry
    /// without the second key also cannot delete an item.
    fn merge_kustomize_list(
        &self,
        mut items: Vec<Value>,
        patch: Vec<Value>,
        key: ListKey,
        field: &str,
    ) -> Result<Vec<Value>, String> {
        let keeps_order = items
            .iter()
            .chain(&patch)
            .any(|item| key.identities(item).len() > 1);
        // In reverse, so that the first of several items with the same identity wins.
        let indexes: HashMap<_, _> = items
            .iter()
            .enumerate()
            .rev()
            .map(|(index, item)| (key.identities(item), index))
            .collect();
        let first_keys: HashSet<_> = indexes
            .keys()
            .filter_map(|identities| identities.first())
            .collect();

        let mut merged = Vec::new();
        let mut seen = HashSet::new();
        for entry in patch {
            let identities = key.identities(&entry);
            let is_partial_match = match identities.as_slice() {
                [] => return Err(key.missing_key_error(field)),
                [first] => first_keys.contains(first),
                [first, ..] => indexes.contains_key(std::slice::from_ref(first)),
            };
            let existing = indexes
                .get(&identities)
                .and_then(|index| items.get_mut(*index));
            let is_lost_deletion =
                keeps_order && identities.len() == 1 && entry.text(&[DIRECTIVE]) == "delete";
            if !seen.insert(identities) || is_lost_deletion {
                continue;
            }
            match existing {
                Some(item) if keeps_order => {
                    *item = self
                        .merge_item(item.take(), entry, field)?
                        .unwrap_or_default();
                }
                Some(item) => merged.extend(self.merge_item(item.take(), entry, field)?),
                None if is_partial_match => {}
                None => merged.extend(self.merge_item(Value::Null, entry, field)?),
            }
        }
        // Items that were moved or deleted have been replaced with null.
        merged.extend(items.into_iter().filter(|item| !item.is_null()));
        Ok(merged)
    }

    /// Existing items keep their order. A new item goes after the entries that precede it in the
    /// patch, or first if there are none.
    fn merge_kyverno_list(
        &self,
        existing: Vec<Value>,
        patch: Vec<Value>,
        key: ListKey,
        field: &str,
    ) -> Result<Vec<Value>, String> {
        // In reverse, so that the first of several items with the same identity wins.
        let mut indexes = HashMap::new();
        for (index, item) in existing.iter().enumerate().rev() {
            for identity in key.identities(item) {
                indexes.insert(identity, index);
            }
        }
        let mut items: Vec<_> = (1..)
            .zip(existing)
            .map(|(rank, value)| RankedItem { rank, value })
            .collect();

        let mut rank = 0;
        for entry in patch {
            let identity = key
                .identities(&entry)
                .pop()
                .ok_or_else(|| key.missing_key_error(field))?;
            let index = *indexes.entry(identity).or_insert_with(|| {
                items.push(RankedItem {
                    rank,
                    value: Value::Null,
                });
                items.len() - 1
            });
            if let Some(item) = items.get_mut(index) {
                rank = rank.max(item.rank);
                item.value = self
                    .merge_item(item.value.take(), entry, field)?
                    .unwrap_or_default();
            }
        }

        // Deleted items are null. The sort is stable, so new items stay in the order of the patch.
        items.retain(|item| !item.value.is_null());
        items.sort_by_key(|item| item.rank);
        Ok(items.into_iter().map(|item| item.value).collect())
    }
}

/// A list item with its position in the merged list.
struct RankedItem {
    /// For an existing item, its position counting from 1. For a new item, the rank of the existing
    /// item that it follows, or 0.
    rank: usize,
    value: Value,
}

/// Removes the first list entry whose only key is `$patch`, and returns its value or null.
fn take_list_directive(patch: &mut Vec<Value>) -> Value {
    let is_directive = |entry: &Value| {
        entry
            .as_object()
            .is_some_and(|map| map.len() == 1 && map.contains_key(DIRECTIVE))
    };
    let Some(index) = patch.iter().position(is_directive) else {
        return Value::Null;
    };
    patch
        .remove(index)
        .remove_at(&[], DIRECTIVE)
        .unwrap_or_default()
}
