//! Strategic merge: a partial object laid over a whole one, with lists merged by key.

mod anchors;
mod apply;
mod keys;
mod schema;

use std::collections::{HashMap, HashSet};

use lintel_object::json;
use lintel_object::kinds::Gvk;
use serde_json::{Map, Value};

pub use self::apply::apply_configuration;
use self::keys::ListKey;
pub use self::schema::{Schema, reduce_definition, reduce_openapi};
use crate::Difference;

const DIRECTIVE: &str = "$patch";

/// Applies a patch that may hold anchors. If one of its conditions fails, the object stays as it
/// is.
pub fn strategic_merge(object: &mut Value, patch: &Value) -> Result<(), String> {
    let Some(patch) = anchors::resolve(patch, object) else {
        return Ok(());
    };
    if !patch.is_object() {
        return Err(format!("the patch is {}, not a map", json::shape(&patch)));
    }
    // A custom kind's schema is unknown, so all its lists are replaced.
    let merger = Merger {
        has_schema: Gvk::of(object).is_built_in(),
        is_kustomize: false,
    };
    *object = merger
        .value(object.take(), patch, "", "")?
        .unwrap_or_else(|| Map::new().into());
    Ok(())
}

/// Applies a patch of a kustomization, which has no anchors. The object is null if the patch
/// deletes it.
pub fn kustomize_merge(object: &mut Value, patch: Value) -> Result<(), String> {
    let merger = Merger {
        has_schema: Gvk::of(object).is_built_in(),
        is_kustomize: true,
    };
    *object = merger
        .value(object.take(), patch, "", "")?
        .unwrap_or_default();
    Ok(())
}

/// The anchors that keep parts of `patch` from applying to `object`, with what each found.
pub fn unmet_anchors(object: &Value, patch: &Value) -> Vec<Difference> {
    anchors::unmet(patch, object)
}

struct Merger {
    has_schema: bool,
    is_kustomize: bool,
}

impl Merger {
    /// The merged value of `parent.field`, or `None` if the patch deletes it.
    fn value(
        &self,
        found: Value,
        patch: Value,
        parent: &str,
        field: &str,
    ) -> Result<Option<Value>, String> {
        Ok(match patch {
            Value::Null => None,
            Value::Object(patch) => self.map(found, patch, field)?,
            Value::Array(patch) => self.list(found, patch, parent, field)?.map(Value::Array),
            scalar => Some(scalar),
        })
    }

    fn map(
        &self,
        found: Value,
        mut patch: Map<String, Value>,
        field: &str,
    ) -> Result<Option<Value>, String> {
        let mut merged = match (
            patch.remove(DIRECTIVE).as_ref().map(json::text).as_deref(),
            found,
        ) {
            (Some("delete"), _) => return Ok(None),
            (None | Some("merge"), Value::Object(found)) => found,
            (None | Some("merge" | "replace"), _) => Map::new(),
            (Some(other), _) => {
                return Err(format!(
                    "unknown `$patch: {other}`; use delete, replace or merge"
                ));
            }
        };
        for (key, patch) in patch {
            if let Some(value) =
                self.value(merged.remove(&key).unwrap_or_default(), patch, field, &key)?
            {
                merged.insert(key, value);
            }
        }
        Ok(Some(merged.into()))
    }

    fn list(
        &self,
        found: Value,
        mut patch: Vec<Value>,
        parent: &str,
        field: &str,
    ) -> Result<Option<Vec<Value>>, String> {
        let is_directive = |entry: &Value| {
            entry
                .as_object()
                .is_some_and(|map| map.len() == 1 && map.contains_key(DIRECTIVE))
        };
        let directive = patch
            .iter()
            .position(is_directive)
            .map(|at| patch.remove(at));
        let found = match (
            directive
                .as_ref()
                .and_then(|entry| entry.get(DIRECTIVE)?.as_str()),
            found,
        ) {
            (Some("delete"), _) => return Ok((!self.is_kustomize).then(Vec::new)),
            (None | Some("merge"), Value::Array(found)) => found,
            _ => Vec::new(),
        };
        match ListKey::of(parent, field).filter(|_| self.has_schema) {
            Some(_) if self.is_kustomize && keys::NEWER_THAN_KUSTOMIZE.contains(&field) => {
                Ok(Some(patch))
            }
            Some(key) if self.is_kustomize => self.patch_first(found, patch, key, field).map(Some),
            Some(key) => self.keyed_list(found, patch, key, field).map(Some),
            None => Ok(Some(patch)),
        }
    }

    /// The patch's items, and then the untouched ones. Where some item has a second key, such as a
    /// port's `protocol`, existing items keep their order, and an entry that differs from one only
    /// in having that key is lost.
    fn patch_first(
        &self,
        mut found: Vec<Value>,
        patch: Vec<Value>,
        key: ListKey,
        field: &str,
    ) -> Result<Vec<Value>, String> {
        let keeps_order = found
            .iter()
            .chain(&patch)
            .any(|item| key.identities(item).len() > 1);
        let places = found
            .iter()
            .enumerate()
            .rev()
            .map(|(at, item)| (key.identities(item), at));
        let places: HashMap<_, _> = places.collect();
        let firsts: HashSet<_> = places
            .keys()
            .filter_map(|identities| identities.first())
            .collect();
        let mut merged = Vec::new();
        let mut seen = HashSet::new();
        for entry in patch {
            let identities = key.identities(&entry);
            let first = identities.first().ok_or_else(|| key.missing_in(field))?;
            let is_lost = match identities.len() {
                1 => firsts.contains(first),
                _ => places.contains_key(std::slice::from_ref(first)),
            };
            match places.get(&identities).and_then(|at| found.get_mut(*at)) {
                _ if !seen.insert(identities) => {}
                Some(item) if keeps_order => {
                    *item = self
                        .value(item.take(), entry, "", field)?
                        .unwrap_or_default()
                }
                Some(item) => merged.extend(self.value(item.take(), entry, "", field)?),
                None if is_lost => {}
                None => merged.extend(self.value(Value::Null, entry, "", field)?),
            }
        }
        merged.extend(found.into_iter().filter(|item| !item.is_null()));
        Ok(merged)
    }

    /// Existing items keep their order. A new one goes after the entry that precedes it in the
    /// patch, or first.
    fn keyed_list(
        &self,
        found: Vec<Value>,
        patch: Vec<Value>,
        key: ListKey,
        field: &str,
    ) -> Result<Vec<Value>, String> {
        let existing = found.len();
        let mut items: Vec<Value> = found;
        let mut by_identity = HashMap::new();
        for (at, item) in items.iter().enumerate().rev() {
            by_identity.extend(
                key.identities(item)
                    .into_iter()
                    .map(|identity| (identity, at)),
            );
        }
        // For each item: the existing item that it is or follows, counting from 1.
        let mut ranks: Vec<usize> = (1..=existing).collect();
        let mut rank = 0;
        for entry in patch {
            let identity = key
                .identities(&entry)
                .pop()
                .ok_or_else(|| key.missing_in(field))?;
            let at = *by_identity.entry(identity).or_insert_with(|| {
                items.push(Value::Null);
                ranks.push(rank);
                items.len() - 1
            });
            rank = ranks.get(at).map_or(rank, |own| rank.max(*own));
            if let Some(item) = items.get_mut(at) {
                *item = self
                    .value(item.take(), entry, "", field)?
                    .unwrap_or_default();
            }
        }
        let mut ranked: Vec<_> = ranks
            .into_iter()
            .zip(items)
            .filter(|(_, item)| !item.is_null())
            .collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok(ranked.into_iter().map(|(_, item)| item).collect())
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml::parse;
    use serde_json::json;

    use super::*;
    use crate::samples;

    fn merged(kind: &str, spec: &str, patch: &str) -> Result<Value, String> {
        let mut object = json!({"apiVersion": "v1", "kind": kind, "spec": parse(spec).unwrap()});
        strategic_merge(&mut object, &json!({"spec": parse(patch).unwrap()}))
            .map(|()| object["spec"].take())
    }

    fn check(cases: &[(&str, &str, &str)]) {
        for (spec, patch, wanted) in cases {
            assert_eq!(
                merged("Pod", spec, patch),
                Ok(parse(wanted).unwrap()),
                "{patch} on {spec}"
            );
        }
    }

    #[test]
    fn maps_and_lists() {
        check(&[
            ("{a: 1, b: 2}", "{a: null, c: {d: null}}", "{b: 2, c: {}}"),
            ("{m: {a: 1}}", "{m: {$patch: replace, b: 2}}", "{m: {b: 2}}"),
            (
                "{tolerations: [{key: a}]}",
                "{tolerations: [{key: b}]}",
                "{tolerations: [{key: b}]}",
            ),
            (
                "{volumes: [{name: a}]}",
                "{volumes: []}",
                "{volumes: [{name: a}]}",
            ),
            (
                "{volumes: [{name: a}]}",
                "{volumes: [{name: b, emptyDir: {}}]}",
                "{volumes: [{name: b, emptyDir: {}}, {name: a}]}",
            ),
            (
                "{volumes: [{name: a}, {name: b}]}",
                "{volumes: [{name: b, x: 1}]}",
                "{volumes: [{name: a}, {name: b, x: 1}]}",
            ),
            (
                "{volumes: [{name: a}, {name: b}]}",
                "{volumes: [{name: a}, {name: c}]}",
                "{volumes: [{name: a}, {name: c}, {name: b}]}",
            ),
            (
                "{volumes: [{name: a}, {name: b}]}",
                "{volumes: [{name: a, $patch: delete}]}",
                "{volumes: [{name: b}]}",
            ),
            (
                "{volumes: [{name: a}]}",
                "{volumes: [{$patch: replace}, {name: b}]}",
                "{volumes: [{name: b}]}",
            ),
            (
                "{ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}]}",
                "{ports: [{port: 53, protocol: UDP, name: u}]}",
                "{ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP, name: u}]}",
            ),
        ]);
        assert_eq!(
            merged("Widget", "{volumes: [{name: a}]}", "{volumes: [{name: b}]}"),
            Ok(json!({"volumes": [{"name": "b"}]}))
        );
        assert!(
            merged("Pod", "{volumes: [{name: a}]}", "{volumes: [{x: 1}]}")
                .unwrap_err()
                .contains("no `name`")
        );
    }

    #[test]
    fn anchors() {
        let two = "{containers: [{name: a, image: 'a:latest', x: 1}, {name: b, image: 'b:1'}]}";
        check(&[
            ("{a: 1}", "{+(a): 2, +(b): {+(c): 3}}", "{a: 1, b: {c: 3}}"),
            ("{a: 1}", "{(a): 2, b: 1}", "{a: 1}"),
            ("{a: 1}", "{(a): '>0', b: 1}", "{a: 1, b: 1}"),
            ("{m: {a: x}}", "{(m): {a: '?*'}, b: 1}", "{m: {a: x}, b: 1}"),
            ("{m: {a: 1}}", "{(m): {+(b): 2}}", "{m: {a: 1, b: 2}}"),
            (
                two,
                "{containers: [{(image): '*:latest', x: 2}]}",
                &two.replace("x: 1", "x: 2"),
            ),
            (
                two,
                "{containers: [{(name): '*', +(x): 2}]}",
                &two.replace("'b:1'", "'b:1', x: 2"),
            ),
            (
                two,
                "{containers: [{name: a, +(z): 2}]}",
                &two.replace("x: 1", "x: 1, z: 2"),
            ),
            (
                two,
                "{containers: [{(image): none, x: 2}], b: 1}",
                &two.replace("]}", "], b: 1}"),
            ),
            (
                two,
                "{containers: [{<(image): 'b:*'}], b: 1}",
                &two.replace("]}", "], b: 1}"),
            ),
            (two, "{containers: [{<(image): none}], b: 1}", two),
            (two, "{initContainers: [{(name): '*', x: 2}]}", two),
        ]);
    }

    #[test]
    fn merging_twice_changes_nothing() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..3_000 {
            let mut pod = || {
                let volume = |random: &mut fastrand::Rng| json!({"name": random.choice(["a", "b", "c", "d"]), "v": samples::value(random, 2)});
                let volumes: Vec<_> = (0..random.usize(..4))
                    .map(|_| volume(&mut random))
                    .collect();
                json!({"apiVersion": "v1", "kind": "Pod", "spec": {"volumes": volumes, "m": samples::map(&mut random, 2)}})
            };
            let mut object = pod();
            let patch = pod();
            strategic_merge(&mut object, &patch).unwrap();
            let once = object.clone();
            strategic_merge(&mut object, &patch).unwrap();
            assert_eq!(object, once, "{patch}");
        }
    }
}
