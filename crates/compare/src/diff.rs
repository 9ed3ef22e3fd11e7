//! Computes the edits that turn one JSON value into another, and converts them to a JSON Patch.

use std::borrow::Cow;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation};
use lintel_object::{FieldPath, Step, Trail, json};
use serde_json::{Map, Value};
use similar::Algorithm;

use crate::{Difference, Expected};

/// Aligning two lists can take time proportional to the product of their lengths, so longer lists
/// are compared by position.
const MAX_ALIGNED_ITEMS: usize = 2_000;

/// Returns the edits that turn `actual` into `desired`. They must be applied in order, because each
/// list index assumes that the earlier edits have been made.
pub fn diff(actual: &Value, desired: &Value) -> Vec<Difference> {
    let mut differences = Vec::new();
    diff_values(Some(actual), Some(desired), &Trail::Root, &mut differences);
    differences
}

/// Converts the result of [`diff`] to a JSON Patch (RFC 6902).
pub fn to_json_patch(differences: &[Difference]) -> Patch {
    Patch(differences.iter().map(to_operation).collect())
}

fn to_operation(difference: &Difference) -> PatchOperation {
    let path = to_pointer(&difference.path);
    let Expected::Value(value) = &difference.expected else {
        return PatchOperation::Remove(RemoveOperation { path });
    };
    let value = value.clone();
    if difference.actual.is_some() {
        PatchOperation::Replace(ReplaceOperation { path, value })
    } else {
        PatchOperation::Add(AddOperation { path, value })
    }
}

fn to_pointer(path: &FieldPath) -> PointerBuf {
    let mut pointer = PointerBuf::new();
    for step in path.steps() {
        match step {
            Step::Key(key) => pointer.push_back(key),
            Step::Item { index, .. } => pointer.push_back(*index),
        }
    }
    pointer
}

fn diff_values(
    actual: Option<&Value>,
    desired: Option<&Value>,
    at: &Trail,
    out: &mut Vec<Difference>,
) {
    match (actual, desired) {
        (Some(Value::Object(actual)), Some(Value::Object(desired))) => {
            diff_maps(actual, desired, at, out)
        }
        (Some(Value::Array(actual)), Some(Value::Array(desired))) => {
            diff_lists(actual, desired, at, out)
        }
        (Some(actual), Some(desired)) if json::equal(actual, desired) => {}
        _ => {
            let expected = desired.cloned().map_or(Expected::Absent, Expected::Value);
            out.push(Difference::new(at.path(), expected, actual));
        }
    }
}

/// Walks both maps in their sorted order. Added keys come last.
fn diff_maps(
    actual: &Map<String, Value>,
    desired: &Map<String, Value>,
    at: &Trail,
    out: &mut Vec<Difference>,
) {
    let mut desired = desired.iter().peekable();
    let mut added = Vec::new();
    for (key, old) in actual {
        while let Some(entry) = desired.next_if(|(other, _)| *other < key) {
            added.push(entry);
        }
        let new = desired.next_if(|(other, _)| *other == key);
        diff_values(Some(old), new.map(|(_, new)| new), &at.key(key), out);
    }
    for (key, new) in added.into_iter().chain(desired) {
        diff_values(None, Some(new), &at.key(key), out);
    }
}

fn diff_lists(actual: &[Value], desired: &[Value], at: &Trail, out: &mut Vec<Difference>) {
    if actual == desired {
        return;
    }
    let mut actual_items = actual.iter();
    let mut desired_items = desired.iter();
    // The index in the list after the edits so far.
    let mut index = 0;
    for run in align(actual, desired) {
        let mut old_items = actual_items.by_ref().take(run.old_len);
        let mut new_items = desired_items.by_ref().take(run.new_len);
        loop {
            let old = old_items.next();
            let new = new_items.next();
            let Some(item) = new.or(old) else { break };
            diff_values(old, new, &at.item(index, item), out);
            if new.is_some() {
                index += 1;
            }
        }
    }
}

/// Consecutive items of the old list that correspond to consecutive items of the new list.
struct Run {
    old_len: usize,
    new_len: usize,
}

/// Splits two lists into corresponding runs, so that an insertion or a removal is one edit.
fn align(old: &[Value], new: &[Value]) -> Vec<Run> {
    let by_position = Run {
        old_len: old.len(),
        new_len: new.len(),
    };
    if old.len().max(new.len()) > MAX_ALIGNED_ITEMS {
        return vec![by_position];
    }
    let old_keys: Vec<_> = old.iter().map(alignment_key).collect();
    let new_keys: Vec<_> = new.iter().map(alignment_key).collect();
    if old_keys == new_keys {
        return vec![by_position];
    }
    similar::capture_diff_slices(Algorithm::Myers, &old_keys, &new_keys)
        .iter()
        .map(|op| Run {
            old_len: op.old_range().len(),
            new_len: op.new_range().len(),
        })
        .collect()
}

/// Returns an item's `name`, or else its JSON text. Two items with the same name are treated as one
/// item that was edited.
fn alignment_key(item: &Value) -> Cow<'_, str> {
    match item.get("name").and_then(Value::as_str) {
        Some(name) => Cow::Borrowed(name),
        None => Cow::Owned(item.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{KEYS, json_map, seeded};

    #[test]
    fn an_insertion_at_the_front_is_one_operation() {
        let actual = json!({"containers": [{"name": "app", "image": "a"}, {"name": "log"}]});
        let desired = json!({
            "containers": [{"name": "proxy"}, {"name": "app", "image": "b"}, {"name": "log"}],
        });
        let patch = json!([
            {"op": "add", "path": "/containers/0", "value": {"name": "proxy"}},
            {"op": "replace", "path": "/containers/1/image", "value": "b"},
        ]);
        assert_eq!(json!(to_json_patch(&diff(&actual, &desired))), patch);
    }

    #[test]
    fn a_patch_serializes_with_sorted_keys_and_escaped_paths() {
        let patch = to_json_patch(&diff(&json!({"a/b~": 1}), &json!({"c": null})));
        assert_eq!(
            serde_json::to_string(&patch).unwrap(),
            r#"[{"op":"remove","path":"/a~1b~0"},{"op":"add","path":"/c","value":null}]"#
        );
    }

    proptest! {
        #![proptest_config(seeded(1_000))]

        #[test]
        fn applying_the_patch_gives_the_desired_value(
            mut object in json_map(KEYS, 3),
            desired in json_map(KEYS, 3),
        ) {
            let patch = to_json_patch(&diff(&object, &desired));
            json_patch::patch(&mut object, &patch).unwrap();
            prop_assert_eq!(&object, &desired);
            prop_assert_eq!(diff(&object, &desired), []);
        }
    }
}
