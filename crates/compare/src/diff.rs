//! The fewest edits that turn one JSON value into another.

use std::borrow::Cow;

use lintel_object::{Trail, json};
use serde_json::{Value, json};
use similar::{Algorithm, DiffTag};

use crate::{Difference, Wanted};

/// Aligning two lists can take the product of their lengths. Longer ones are compared by position.
const MAX_ALIGNED: usize = 2_000;

/// The differences in the order in which to apply them: each index counts the edits before it.
pub fn diff(found: &Value, wanted: &Value) -> Vec<Difference> {
    let mut differences = Vec::new();
    walk(Some(found), Some(wanted), &Trail::Root, &mut differences);
    differences
}

/// The RFC 6902 patch for the result of [`diff`].
pub fn to_patch(differences: &[Difference]) -> Value {
    let operation = |Difference {
                         path,
                         wanted,
                         found,
                     }: &Difference| match wanted {
        Wanted::Value(value) if found.is_some() => {
            json!({"op": "replace", "path": path.pointer(), "value": value})
        }
        Wanted::Value(value) => json!({"op": "add", "path": path.pointer(), "value": value}),
        _ => json!({"op": "remove", "path": path.pointer()}),
    };
    differences.iter().map(operation).collect()
}

fn walk(found: Option<&Value>, wanted: Option<&Value>, at: &Trail, out: &mut Vec<Difference>) {
    match (found, wanted) {
        (Some(Value::Object(found)), Some(Value::Object(wanted))) => {
            for key in found
                .keys()
                .chain(wanted.keys().filter(|key| !found.contains_key(*key)))
            {
                walk(found.get(key), wanted.get(key), &at.key(key), out);
            }
        }
        (Some(Value::Array(found)), Some(Value::Array(wanted))) => lists(found, wanted, at, out),
        (Some(found), Some(wanted)) if json::equal(found, wanted) => {}
        _ => out.push(Difference::new(
            at.path(),
            wanted.cloned().map_or(Wanted::Absent, Wanted::Value),
            found,
        )),
    }
}

fn lists(found: &[Value], wanted: &[Value], at: &Trail, out: &mut Vec<Difference>) {
    if found == wanted {
        return;
    }
    let runs = if found.len().max(wanted.len()) > MAX_ALIGNED {
        vec![(DiffTag::Replace, 0..found.len(), 0..wanted.len())]
    } else {
        let [old, new] =
            [found, wanted].map(|items| items.iter().map(identity).collect::<Vec<_>>());
        similar::capture_diff_slices(Algorithm::Myers, &old, &new)
            .iter()
            .map(|run| run.as_tag_tuple())
            .collect()
    };
    let mut found = found.iter();
    let mut wanted = wanted.iter();
    let mut index = 0;
    for (_, old, new) in runs {
        for offset in 0..old.len().max(new.len()) {
            let before = if offset < old.len() {
                found.next()
            } else {
                None
            };
            let after = if offset < new.len() {
                wanted.next()
            } else {
                None
            };
            if let Some(item) = after.or(before) {
                walk(before, after, &at.item(index, item), out);
            }
            index += usize::from(after.is_some());
        }
    }
}

/// Two items with one name are the same item, edited.
fn identity(item: &Value) -> Cow<'_, str> {
    item.get("name")
        .and_then(Value::as_str)
        .map_or_else(|| item.to_string().into(), Cow::Borrowed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples;

    #[test]
    fn an_insertion_at_the_front_is_one_operation() {
        let found = json!({"containers": [{"name": "app", "image": "a"}, {"name": "log"}]});
        let wanted = json!({"containers": [{"name": "proxy"}, {"name": "app", "image": "b"}, {"name": "log"}]});
        let patch = json!([
            {"op": "add", "path": "/containers/0", "value": {"name": "proxy"}},
            {"op": "replace", "path": "/containers/1/image", "value": "b"},
        ]);
        assert_eq!(to_patch(&diff(&found, &wanted)), patch);
    }

    #[test]
    fn the_patch_gives_the_wanted_value() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5_000 {
            let mut found = samples::map(&mut random, 3);
            let wanted = samples::map(&mut random, 3);
            let patch: ::json_patch::Patch =
                serde_json::from_value(to_patch(&diff(&found, &wanted))).unwrap();
            ::json_patch::patch(&mut found, &patch).unwrap();
            assert_eq!(found, wanted);
            assert_eq!(diff(&found, &wanted), []);
        }
    }
}
