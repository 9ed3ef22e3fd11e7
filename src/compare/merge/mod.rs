//! Strategic merge: a partial object laid over a whole one, with lists merged by key.

mod anchors;
mod keys;

use std::collections::HashMap;

use serde_json::{Map, Value};

use self::keys::ListKey;
use crate::object::json;
use crate::object::kinds::Gvk;

const DIRECTIVE: &str = "$patch";

/// Applies a patch that may hold anchors. If one of its conditions fails, the object stays as it is.
pub fn strategic_merge(object: &mut Value, patch: &Value) -> Result<(), String> {
    let Some(patch) = anchors::resolve(patch, object) else { return Ok(()) };
    if !patch.is_object() {
        return Err(format!("the patch is {}, not a map", json::shape(&patch)));
    }
    // A custom kind's schema is unknown, so all its lists are replaced.
    let merger = Merger { has_schema: Gvk::of(object).is_built_in() };
    *object = merger.value(object.take(), patch, "", "")?.unwrap_or_else(|| Map::new().into());
    Ok(())
}

struct Merger {
    has_schema: bool,
}

impl Merger {
    /// The merged value of `parent.field`, or `None` if the patch deletes it.
    fn value(&self, found: Value, patch: Value, parent: &str, field: &str) -> Result<Option<Value>, String> {
        Ok(match patch {
            Value::Null => None,
            Value::Object(patch) => self.map(found, patch, field)?,
            Value::Array(patch) => Some(self.list(found, patch, parent, field)?.into()),
            scalar => Some(scalar),
        })
    }

    fn map(&self, found: Value, mut patch: Map<String, Value>, field: &str) -> Result<Option<Value>, String> {
        let mut merged = match (patch.remove(DIRECTIVE).as_ref().map(json::text).as_deref(), found) {
            (Some("delete"), _) => return Ok(None),
            (None | Some("merge"), Value::Object(found)) => found,
            (None | Some("merge" | "replace"), _) => Map::new(),
            (Some(other), _) => return Err(format!("unknown `$patch: {other}`; use delete, replace or merge")),
        };
        for (key, patch) in patch {
            if let Some(value) = self.value(merged.remove(&key).unwrap_or_default(), patch, field, &key)? {
                merged.insert(key, value);
            }
        }
        Ok(Some(merged.into()))
    }

    fn list(&self, found: Value, mut patch: Vec<Value>, parent: &str, field: &str) -> Result<Vec<Value>, String> {
        let is_directive =
            |entry: &Value| entry.as_object().is_some_and(|map| map.len() == 1 && map.contains_key(DIRECTIVE));
        let directive = patch.iter().position(is_directive).map(|at| patch.remove(at));
        let found = match (directive.as_ref().and_then(|entry| entry.get(DIRECTIVE)?.as_str()), found) {
            (Some("delete"), _) => return Ok(Vec::new()),
            (None | Some("merge"), Value::Array(found)) => found,
            _ => Vec::new(),
        };
        match ListKey::of(parent, field).filter(|_| self.has_schema) {
            Some(key) => self.keyed_list(found, patch, key, field),
            None => Ok(patch),
        }
    }

    /// Existing items keep their order. A new one goes where kustomize puts it: after the entry that
    /// precedes it in the patch, or first.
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
            by_identity.extend(key.identities(item).into_iter().map(|identity| (identity, at)));
        }
        // For each item: the existing item that it is or follows, counting from 1.
        let mut ranks: Vec<usize> = (1..=existing).collect();
        let mut rank = 0;
        for entry in patch {
            let identity = key.identities(&entry).pop();
            let identity =
                identity.ok_or_else(|| format!("an entry of `{field}` has no `{}` to merge by", key.name()))?;
            let at = *by_identity.entry(identity).or_insert_with(|| {
                items.push(Value::Null);
                ranks.push(rank);
                items.len() - 1
            });
            rank = ranks.get(at).map_or(rank, |own| rank.max(*own));
            if let Some(item) = items.get_mut(at) {
                *item = self.value(item.take(), entry, "", field)?.unwrap_or_default();
            }
        }
        let mut ranked: Vec<_> = ranks.into_iter().zip(items).filter(|(_, item)| !item.is_null()).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok(ranked.into_iter().map(|(_, item)| item).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::compare::samples;
    use crate::object::yaml::parse;

    fn merged(kind: &str, spec: &str, patch: &str) -> Result<Value, String> {
        let mut object = json!({"apiVersion": "v1", "kind": kind, "spec": parse(spec).unwrap()});
        strategic_merge(&mut object, &json!({"spec": parse(patch).unwrap()})).map(|()| object["spec"].take())
    }

    fn check(cases: &[(&str, &str, &str)]) {
        for (spec, patch, wanted) in cases {
            assert_eq!(merged("Pod", spec, patch), Ok(parse(wanted).unwrap()), "{patch} on {spec}");
        }
    }

    #[test]
    fn maps_and_lists() {
        check(&[
            ("{a: 1, b: 2}", "{a: null, c: {d: null}}", "{b: 2, c: {}}"),
            ("{m: {a: 1}}", "{m: {$patch: replace, b: 2}}", "{m: {b: 2}}"),
            ("{tolerations: [{key: a}]}", "{tolerations: [{key: b}]}", "{tolerations: [{key: b}]}"),
            ("{volumes: [{name: a}]}", "{volumes: []}", "{volumes: [{name: a}]}"),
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
            ("{volumes: [{name: a}, {name: b}]}", "{volumes: [{name: a, $patch: delete}]}", "{volumes: [{name: b}]}"),
            ("{volumes: [{name: a}]}", "{volumes: [{$patch: replace}, {name: b}]}", "{volumes: [{name: b}]}"),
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
        assert!(merged("Pod", "{volumes: [{name: a}]}", "{volumes: [{x: 1}]}").unwrap_err().contains("no `name`"));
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
            (two, "{containers: [{(image): '*:latest', x: 2}]}", &two.replace("x: 1", "x: 2")),
            (two, "{containers: [{(name): '*', +(x): 2}]}", &two.replace("'b:1'", "'b:1', x: 2")),
            (two, "{containers: [{name: a, +(z): 2}]}", &two.replace("x: 1", "x: 1, z: 2")),
            (two, "{containers: [{(image): none, x: 2}], b: 1}", &two.replace("]}", "], b: 1}")),
            (two, "{containers: [{<(image): 'b:*'}], b: 1}", &two.replace("]}", "], b: 1}")),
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
                let volumes: Vec<_> = (0..random.usize(..4)).map(|_| volume(&mut random)).collect();
                json!({"apiVersion": "v1", "kind": "Pod", "spec": {"volumes": volumes, "m": samples::map(&mut random, 2)}})
            };
            let (mut object, patch) = (pod(), pod());
            strategic_merge(&mut object, &patch).unwrap();
            let once = object.clone();
            strategic_merge(&mut object, &patch).unwrap();
            assert_eq!(object, once, "{patch}");
        }
    }
}
