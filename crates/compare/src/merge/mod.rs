//! Merges a partial object into a complete one, matching list items by key.
//!
//! - A strategic merge patch from Kyverno has its anchors resolved by `anchors.rs`, and is then
//!   merged by this file with the list keys in `keys.rs`. A patch from kustomize has no anchors.
//! - `repeated.rs` applies the many patches of a `foreach`, without searching a list for each.
//! - `extent.rs` works out which parts of an object a patch can change.
//! - A CEL `ApplyConfiguration` is merged by `apply.rs`, with the list keys in `schema.rs`.

mod anchors;
mod apply;
mod extent;
mod keys;
mod repeated;
mod schema;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, json};
use serde_json::map::Entry;
use serde_json::{Map, Value};

pub use self::apply::{Atomics, apply_configuration};
pub use self::extent::Extent;
use self::keys::ListKey;
pub use self::repeated::RepeatedMerge;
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
        let list_key = patch.as_array().and_then(|_| self.list_key("", field));
        self.merge_value(current, patch, field, list_key)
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
            let list_key = patch.as_array().and_then(|_| self.list_key(field, &key));
            match merged.entry(key) {
                Entry::Vacant(entry) => {
                    let value = self.merge_value(Value::Null, patch, entry.key(), list_key)?;
                    if let Some(value) = value {
                        entry.insert(value);
                    }
                }
                Entry::Occupied(mut entry) => {
                    let current = entry.get_mut().take();
                    match self.merge_value(current, patch, entry.key(), list_key)? {
                        Some(value) => entry.insert(value),
                        None => entry.remove(),
                    };
                }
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
        let indexes = find_items(&existing, &patch, key);
        let mut items: Vec<_> = (1..)
            .zip(existing)
            .map(|(rank, value)| RankedItem { rank, value })
            .collect();

        let mut rank = 0;
        for (entry, index) in patch.into_iter().zip(indexes) {
            let index = index.ok_or_else(|| key.missing_key_error(field))?;
            if index == items.len() {
                let value = Value::Null;
                items.push(RankedItem { rank, value });
            }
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

/// For each entry of a patch, the index of the item that it merges into, or `None` if it lacks its
/// key. New items take the indexes after the existing ones.
fn find_items(existing: &[Value], patch: &[Value], key: ListKey) -> Vec<Option<usize>> {
    // In reverse, so that the first of several items with the same identity wins.
    let mut indexes = HashMap::with_capacity(existing.len() + patch.len());
    for (index, item) in existing.iter().enumerate().rev() {
        if let Some((first, second)) = key.identity(item) {
            indexes.insert((first, None), index);
            if second.is_some() {
                indexes.insert((first, second), index);
            }
        }
    }

    let mut item_count = existing.len();
    let find = |entry| {
        let index = *indexes.entry(key.identity(entry)?).or_insert(item_count);
        item_count = item_count.max(index + 1);
        Some(index)
    };
    patch.iter().map(find).collect()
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
