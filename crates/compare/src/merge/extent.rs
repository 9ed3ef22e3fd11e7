//! The parts of an object that a patch can test or change.
//!
//! An object and its patched copy are equal everywhere else. So comparing the two, or making them
//! equal again, takes time for the patch's parts only, however large the object is.

use std::collections::BTreeMap;

use lintel_object::kinds::Gvk;
use lintel_object::{Anchor, Fields, UNKNOWN, json};
use serde_json::Value;

use super::DIRECTIVE;
use super::keys::ListKey;
use crate::json_patch::parse_pointer;

/// Nothing else limits the depth of the extent of a JSON pointer.
const MAX_POINTER_KEYS: usize = 16;

/// Some parts of a value. It is built from the [outline](UNKNOWN) of a patch, and in doubt includes
/// a part.
#[derive(Debug, Default, PartialEq)]
pub enum Extent {
    #[default]
    Whole,
    /// Parts of these fields of a map.
    Fields(BTreeMap<String, Extent>),
    /// Which items a list that is merged by name has, and these parts of each.
    NamedItems(Box<Extent>),
}

/// Receives a part of the old object and of the new one, or `None` where it is missing.
type VisitPair<'a> = &'a mut dyn FnMut(Option<&Value>, Option<&Value>);

impl Extent {
    pub const NOTHING: Self = Self::Fields(BTreeMap::new());

    /// The extent of a strategic merge patch, or of a pattern.
    pub fn of_partial_object(outline: &Value) -> Self {
        Self::of_map(outline, "")
    }

    /// `name` is the map's key, or that of the list that it is in.
    fn of_map(outline: &Value, name: &str) -> Self {
        let Value::Object(fields) = outline else {
            return Self::Whole;
        };
        let extents = fields.iter().map(|(raw_key, child)| {
            let (anchor, key) = Anchor::split(raw_key);
            let inner = match child {
                _ if key == DIRECTIVE || key.contains(UNKNOWN) => return Self::Whole,
                _ if anchor == Some(Anchor::Negation) => Self::Whole,
                Value::Array(entries)
                    if ListKey::for_list(name, key) == Some(ListKey::Field("name")) =>
                {
                    let items = entries.iter().map(|entry| Self::of_map(entry, key));
                    Self::NamedItems(Self::union_of(items).into())
                }
                _ => Self::of_map(child, key),
            };
            let field = Self::field(key, inner);
            match anchor {
                // A patch has no such anchors, and writes their keys as they are.
                Some(Anchor::Equality | Anchor::Negation | Anchor::Existence) => {
                    field.union(Self::field(raw_key, Self::Whole))
                }
                _ => field,
            }
        });
        Self::union_of(extents)
    }

    pub fn of_json_patch(outline: &Value) -> Self {
        let Value::Array(operations) = outline else {
            return Self::Whole;
        };
        Self::union_of(operations.iter().map(Self::of_operation))
    }

    fn of_operation(outline: &Value) -> Self {
        let Value::Object(fields) = outline else {
            return Self::Whole;
        };
        Self::union_of(fields.iter().map(|(key, value)| match key.as_str() {
            "op" | "value" => Self::NOTHING,
            "path" | "from" => Self::of_pointer(value.text(&[])),
            _ => Self::Whole,
        }))
    }

    /// The extent ends at a list, whose items may move, and at a variable, which may hold slashes.
    fn of_pointer(pointer: &str) -> Self {
        let mut keys = parse_pointer(pointer).unwrap_or_default();
        let is_key =
            |key: &&String| *key != "-" && key.parse::<isize>().is_err() && !key.contains(UNKNOWN);
        keys.truncate(keys.iter().take_while(is_key).count().min(MAX_POINTER_KEYS));
        let from_the_inside = keys.iter().rev();
        from_the_inside.fold(Self::Whole, |inner, key| Self::field(key, inner))
    }

    fn field(key: &str, inner: Self) -> Self {
        Self::Fields([(key.to_owned(), inner)].into())
    }

    pub fn union_of(extents: impl Iterator<Item = Self>) -> Self {
        extents.fold(Self::NOTHING, Self::union)
    }

    fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fields(mut fields), Self::Fields(more)) => {
                for (key, extent) in more {
                    let extent = match fields.remove(&key) {
                        Some(earlier) => earlier.union(extent),
                        None => extent,
                    };
                    fields.insert(key, extent);
                }
                Self::Fields(fields)
            }
            (Self::NamedItems(left), Self::NamedItems(right)) => {
                Self::NamedItems(left.union(*right).into())
            }
            _ => Self::Whole,
        }
    }

    /// Whether it includes any part of the value at `path`.
    pub fn reaches(&self, path: &[&str]) -> bool {
        let (Self::Fields(fields), [first, rest @ ..]) = (self, path) else {
            return true;
        };
        fields.get(*first).is_some_and(|inner| inner.reaches(rest))
    }

    /// Calls `visit` for each of its parts that differs between an object and its patched copy.
    pub fn visit_changes(&self, old: &Value, new: &Value, visit: VisitPair) {
        Lists::of(old, new).visit_changes(self, Some(old), Some(new), visit);
    }

    /// Makes its parts of `target` a copy of those of `source`.
    pub fn copy(&self, target: &mut Value, source: &Value) {
        Lists::of(target, source).copy(self, target, source);
    }
}

/// What a patch does to the lists of an object.
#[derive(Clone, Copy, PartialEq)]
enum Lists {
    MergesByKey,
    /// The keys of a custom kind are unknown.
    Replaces,
}

impl Lists {
    fn of(left: &Value, right: &Value) -> Self {
        let kind = Gvk::from_object(left);
        if kind.is_built_in() && kind == Gvk::from_object(right) {
            Self::MergesByKey
        } else {
            Self::Replaces
        }
    }

    fn have_same_items(self, left: &[Value], right: &[Value]) -> bool {
        let is_same = |(left, right): (&Value, &Value)| left.get("name") == right.get("name");
        self == Self::MergesByKey
            && left.len() == right.len()
            && left.iter().zip(right).all(is_same)
    }

    fn visit_changes(
        self,
        extent: &Extent,
        old: Option<&Value>,
        new: Option<&Value>,
        visit: VisitPair,
    ) {
        match (extent, old, new) {
            (Extent::Fields(fields), Some(Value::Object(old)), Some(Value::Object(new))) => {
                for (key, inner) in fields {
                    self.visit_changes(inner, old.get(key), new.get(key), visit);
                }
            }
            (Extent::NamedItems(inner), Some(Value::Array(old)), Some(Value::Array(new)))
                if self.have_same_items(old, new) =>
            {
                for (old, new) in old.iter().zip(new) {
                    self.visit_changes(inner, Some(old), Some(new), visit);
                }
            }
            (_, None, None) => {}
            (_, Some(old), Some(new)) if json::equal(old, new) => {}
            _ => visit(old, new),
        }
    }

    fn copy(self, extent: &Extent, target: &mut Value, source: &Value) {
        match (extent, &mut *target, source) {
            (Extent::Fields(fields), Value::Object(target), Value::Object(source)) => {
                for (key, inner) in fields {
                    match (target.get_mut(key), source.get(key)) {
                        (Some(target), Some(source)) => self.copy(inner, target, source),
                        (None, Some(source)) => drop(target.insert(key.clone(), source.clone())),
                        (Some(_), None) => drop(target.remove(key)),
                        (None, None) => {}
                    }
                }
            }
            (Extent::NamedItems(inner), Value::Array(target), Value::Array(source))
                if self.have_same_items(target, source) =>
            {
                for (target, source) in target.iter_mut().zip(source) {
                    self.copy(inner, target, source);
                }
            }
            _ => json::assign(target, source),
        }
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::FieldPath;
    use lintel_object::decode::decode;
    use proptest::prelude::*;
    use proptest::sample::select;
    use serde_json::json;

    use super::*;
    use crate::json_patch::Operation;
    use crate::merge::strategic_merge;
    use crate::testing::{json_map, seeded};

    const OBJECT_KEYS: &[&str] = &["x", "y", "env"];
    const PATCH_KEYS: &[&str] = &["x", "y", "env", "+(x)", "(y)", "=(x)", "X(y)", "+(env)"];
    const POINTERS: &[&str] = &[
        "/x",
        "/x/y",
        "/y/0",
        "/y/-",
        "/env/0",
        "/env/-1/x",
        "/a~1b/x",
    ];

    /// A map with a list that is merged by name.
    fn with_named_items(keys: &'static [&'static str]) -> impl Strategy<Value = Value> {
        let extra = select(
            &[
                ("z", "a"),
                ("z", "b"),
                (DIRECTIVE, "delete"),
                (DIRECTIVE, "replace"),
            ][..],
        );
        let item = (json_map(keys, 1), select(&["a", "b"][..]), extra);
        let item = item.prop_map(move |(mut item, name, (key, value))| {
            item["name"] = name.into();
            if keys == PATCH_KEYS {
                item[key] = value.into();
            }
            item
        });
        (json_map(keys, 2), prop::collection::vec(item, 0..3)).prop_map(|(mut map, items)| {
            map["env"] = items.into();
            map
        })
    }

    fn objects() -> impl Strategy<Value = Value> {
        let kinds = select(&["Pod", "Widget"][..]);
        (with_named_items(OBJECT_KEYS), kinds).prop_map(|(mut object, kind)| {
            json::overlay(&mut object, &json!({"apiVersion": "v1", "kind": kind}));
            object
        })
    }

    fn assert_covers(extent: &Extent, old: &Value, new: &Value) {
        let mut has_changes = false;
        extent.visit_changes(old, new, &mut |_, _| has_changes = true);
        assert_eq!(has_changes, old != new);
        for (target, source) in [(old, new), (new, old)] {
            let mut target = target.clone();
            extent.copy(&mut target, source);
            assert_eq!(target, *source);
        }
    }

    proptest! {
        #![proptest_config(seeded(3_000))]

        #[test]
        fn a_merge_changes_nothing_outside_its_extent(
            old in objects(),
            patch in with_named_items(PATCH_KEYS),
        ) {
            let mut new = old.clone();
            if strategic_merge(&mut new, &patch).is_ok() {
                assert_covers(&Extent::of_partial_object(&patch), &old, &new);
            }
        }

        #[test]
        fn a_json_patch_changes_nothing_outside_its_extent(
            old in objects(),
            op in select(&["add", "remove", "replace", "move", "copy"][..]),
            path in select(POINTERS),
            from in select(POINTERS),
        ) {
            let operation = json!({"op": op, "path": path, "from": from, "value": {"name": "a"}});
            let mut new = old.clone();
            let decoded: Operation = decode(&operation, &FieldPath::ROOT).unwrap();
            if decoded.apply(&mut new).is_ok() {
                assert_covers(&Extent::of_json_patch(&json!([operation])), &old, &new);
            }
        }
    }

    #[test]
    fn a_variable_hides_only_what_is_below_it() {
        let path = format!("/spec/containers/{UNKNOWN}/env/-");
        for extent in [
            Extent::of_json_patch(&json!([{"op": "add", "path": path, "value": 1}])),
            Extent::of_partial_object(&json!({"spec": {"containers": UNKNOWN}})),
        ] {
            assert!(extent.reaches(&["spec", "containers", "image"]));
            assert!(!extent.reaches(&["spec", "volumes"]));
            assert!(!extent.reaches(&["metadata"]));
        }
    }
}
