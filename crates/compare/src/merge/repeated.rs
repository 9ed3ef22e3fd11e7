//! Applies many strategic merge patches to one object, as a `foreach` over its containers does.
//!
//! Each of those patches names one item of a list. Searching the list every time would take
//! quadratic time, so the list is indexed once, and each patch is merged into a list that has only
//! the item that it names.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use lintel_object::Anchor;
use lintel_object::kinds::Gvk;
use serde_json::Value;

use super::keys::ListKey;
use super::{DIRECTIVE, strategic_merge};
use crate::scalar::Scalar;

/// A shorter list is searched faster than it is indexed.
const MIN_INDEXED_ITEMS: usize = 6;

/// An object that is being patched.
pub struct RepeatedMerge<'a> {
    object: &'a mut Value,
    /// The lists that the last patch left in order.
    indexes: Vec<ListIndex>,
}

/// The position of each item of a list, by its name.
struct ListIndex {
    /// The map keys that lead to the list.
    path: Vec<String>,
    positions: HashMap<String, usize>,
}

/// A list in which a patch has one entry, and the name of the item that the entry is for.
struct Selection<'p> {
    path: Vec<&'p str>,
    name: &'p str,
}

/// A list that has been taken out of the object, which keeps only the selected item.
struct NarrowedList<'p> {
    index: ListIndex,
    items: Vec<Value>,
    name: &'p str,
}

impl<'a> RepeatedMerge<'a> {
    pub fn new(object: &'a mut Value) -> Self {
        let indexes = Vec::new();
        Self { object, indexes }
    }

    pub fn object(&self) -> &Value {
        self.object
    }

    /// Gives the object for a change of another sort.
    pub fn object_mut(&mut self) -> &mut Value {
        self.indexes.clear();
        self.object
    }

    /// Has the same result as [`strategic_merge`].
    pub fn merge(&mut self, patch: &Value) -> Result<(), String> {
        let mut selections = Vec::new();
        find_selections(patch, self.object, &mut Vec::new(), &mut selections);
        // The lists of a custom kind are replaced, not merged.
        selections.retain(|_| Gvk::from_object(self.object).is_built_in());

        let mut known = std::mem::take(&mut self.indexes);
        let narrowed: Vec<_> = selections
            .into_iter()
            .filter_map(|selection| narrow(self.object, selection, &mut known))
            .collect();
        strategic_merge(self.object, patch)?;
        for list in narrowed {
            let place = list_at(self.object, &list.index.path)
                .ok_or("the patch has removed a list that it merges into")?;
            self.indexes.extend(list.restore(place));
        }
        Ok(())
    }
}

/// Finds the long lists of `object` in which `patch` can only affect the item with one name.
fn find_selections<'p>(
    patch: &'p Value,
    object: &Value,
    path: &mut Vec<&'p str>,
    selections: &mut Vec<Selection<'p>>,
) {
    // A directive replaces the whole map, and an anchor may test a whole list.
    let is_plain = |key: &String| key != DIRECTIVE && Anchor::split(key).0.is_none();
    let Some(fields) = patch.as_object().filter(|map| map.keys().all(is_plain)) else {
        return;
    };
    let parent = path.last().copied().unwrap_or_default();
    for (key, child) in fields {
        path.push(key);
        match (child, object.get(key)) {
            (Value::Object(_), Some(inner)) => find_selections(child, inner, path, selections),
            (Value::Array(entries), Some(Value::Array(items))) => {
                if items.len() >= MIN_INDEXED_ITEMS
                    && ListKey::for_list(parent, key) == Some(ListKey::Field("name"))
                    && let [entry] = entries.as_slice()
                    && let Some(name) = selected_name(entry)
                {
                    let path = path.clone();
                    selections.push(Selection { path, name });
                }
            }
            _ => {}
        }
        path.pop();
    }
}

/// The name of the only item that a list entry can affect or depend on.
fn selected_name(entry: &Value) -> Option<&str> {
    if Anchor::any_in(&[Anchor::Global], entry) {
        return None;
    }
    if let Some(name) = entry.get("name") {
        return name.as_str();
    }
    let condition = entry.get("(name)")?;
    let name = condition.as_str()?;
    Scalar::compile(condition).is_exact_text().then_some(name)
}

/// Returns `None`, and changes nothing, unless every item has a name of its own.
fn narrow<'p>(
    object: &mut Value,
    Selection { path, name }: Selection<'p>,
    known: &mut Vec<ListIndex>,
) -> Option<NarrowedList<'p>> {
    let place = list_at(object, &path)?;
    let index = match known.iter().position(|index| index.path == path) {
        Some(position) => known.swap_remove(position),
        None => ListIndex::new(&path, place)?,
    };
    let mut items = std::mem::take(place);
    let selected = index.positions.get(name).and_then(|at| items.get_mut(*at));
    place.extend(selected.map(Value::take));
    Some(NarrowedList { index, items, name })
}

fn list_at<'o>(object: &'o mut Value, path: &[impl AsRef<str>]) -> Option<&'o mut Vec<Value>> {
    let mut keys = path.iter().map(AsRef::as_ref);
    keys.try_fold(object, |value, key| value.get_mut(key))?
        .as_array_mut()
}

impl ListIndex {
    fn new(path: &[&str], items: &[Value]) -> Option<Self> {
        let mut positions = HashMap::with_capacity(items.len());
        for (position, item) in items.iter().enumerate() {
            match positions.entry(item.get("name")?.as_str()?.to_owned()) {
                Entry::Vacant(entry) => entry.insert(position),
                Entry::Occupied(_) => return None,
            };
        }
        let path = path.iter().copied().map(str::to_owned).collect();
        Some(Self { path, positions })
    }
}

impl NarrowedList<'_> {
    /// Puts the other items back around what the merge has left in `place`. Returns the index if
    /// it is still right.
    fn restore(self, place: &mut Vec<Value>) -> Option<ListIndex> {
        let merged = std::mem::replace(place, self.items);
        // A merge puts a new item first.
        let position = self.index.positions.get(self.name);
        let range = position.map_or(0..0, |at| *at..*at + 1);
        let has_name = |item: &Value| item.get("name").is_some_and(|name| name == self.name);
        let is_in_order = merged.len() == range.len() && merged.iter().all(has_name);
        place.splice(range, merged);
        is_in_order.then_some(self.index)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use serde_json::json;

    use super::*;
    use crate::testing::{KEYS, json_map, seeded};

    /// `1` and `1000m` are equal in a condition.
    const NAMES: &[&str] = &["a", "b", "c", "d", "e", "f", "1", "1000m", "*", "a | b"];
    const PATCH_KEYS: &[&str] = &["x", "y", "+(x)", "(y)", "<(x)", "+(name)"];

    fn objects() -> impl Strategy<Value = Value> {
        let items = prop::collection::vec(json_map(KEYS, 0), 7);
        let kinds = select(&["Pod", "Pod", "Pod", "Widget"][..]);
        (items, kinds, 6..20_usize).prop_map(|(mut items, kind, last)| {
            let last = NAMES[last % NAMES.len()];
            for (item, name) in items.iter_mut().zip(["a", "b", "c", "d", "e", "1", last]) {
                item["name"] = name.into();
            }
            json!({"apiVersion": "v1", "kind": kind, "spec": {"containers": items, "x": 1}})
        })
    }

    fn patches() -> impl Strategy<Value = Value> {
        let name_keys = select(&["name", "(name)", "(name)"][..]);
        let parts = (json_map(PATCH_KEYS, 0), name_keys, select(NAMES), 0..16_u8);
        parts.prop_map(|(mut entry, name_key, name, oddity)| {
            entry[name_key] = name.into();
            match oddity {
                0 => entry[DIRECTIVE] = "delete".into(),
                1 => entry[DIRECTIVE] = "replace".into(),
                _ => {}
            }
            let mut spec = json!({"containers": [entry]});
            match oddity {
                2 => spec[DIRECTIVE] = "replace".into(),
                3 => spec["(containers)"] = json!([{"name": "a"}]),
                4 => {
                    spec["containers"] = json!([{"name": "f"}, {"name": "a", DIRECTIVE: "delete"}])
                }
                5 => spec["y"] = json!({"(x)": 1}),
                _ => {}
            }
            json!({"spec": spec})
        })
    }

    proptest! {
        #![proptest_config(seeded(2_000))]

        #[test]
        fn the_result_is_that_of_merging_each_patch_on_its_own(
            mut object in objects(),
            patches in prop::collection::vec(patches(), 1..6),
        ) {
            let mut expected = object.clone();
            let mut merge = RepeatedMerge::new(&mut object);
            for patch in &patches {
                prop_assert_eq!(merge.merge(patch), strategic_merge(&mut expected, patch));
                prop_assert_eq!(merge.object(), &expected);
            }
        }
    }

    #[test]
    fn a_list_stays_indexed_until_its_items_may_have_moved() {
        let items: Vec<_> = NAMES.iter().map(|name| json!({"name": name})).collect();
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": items}});
        let mut merge = RepeatedMerge::new(&mut pod);
        for (entry, stays_indexed) in [
            (json!({"(name)": "b", "env": [{"name": "A"}]}), true),
            (json!({"(name)": "absent", "image": "i"}), true),
            (json!({"name": "new"}), false),
        ] {
            let patch = json!({"spec": {"containers": [entry]}});
            merge.merge(&patch).unwrap();
            assert_eq!(merge.indexes.len(), usize::from(stays_indexed), "{patch}");
        }
    }
}
