//! An apply configuration: the merge of server-side apply, without owners. It adds and changes, and never removes.

use std::collections::HashMap;

use serde_json::Value;

use super::keys::ListKey;
use crate::object::kinds::Gvk;
use crate::object::{Fields, Trail, json};

/// The maps and structs of built-in kinds that are only ever set whole.
const ATOMIC: [&str; 9] = [
    "nodeSelector",
    "selector",
    "labelSelector",
    "podSelector",
    "configMapKeyRef",
    "secretKeyRef",
    "fieldRef",
    "resourceFieldRef",
    "roleRef",
];

pub fn apply_configuration(object: &mut Value, patch: &Value) -> Result<(), String> {
    if !patch.is_object() {
        return Err(format!("an apply configuration must be an Object, but is {}", json::shape(patch)));
    }
    Merger { is_built_in: Gvk::of(object).is_built_in() }.merge(object, patch, ["", ""], &Trail::Root)
}

struct Merger {
    is_built_in: bool,
}

fn atomic(trail: &Trail) -> String {
    format!(
        "invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: .{}; use a JSONPatch",
        trail.path()
    )
}

impl Merger {
    /// `names` are those of the field and of the one above it.
    fn merge(&self, found: &mut Value, patch: &Value, names: [&str; 2], trail: &Trail) -> Result<(), String> {
        let [parent, field] = names;
        match patch {
            Value::Object(_) if self.is_built_in && ATOMIC.contains(&field) => Err(atomic(trail)),
            Value::Object(fields) if found.is_object() || found.is_null() => {
                let map = found.map_mut(&[]);
                for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                    self.merge(map.entry(key).or_insert(Value::Null), value, [field, key], &trail.key(key))?;
                }
                match fields.iter().find(|(key, value)| value.is_null() && map.get(*key).is_some_and(Value::is_number))
                {
                    Some((key, _)) => Err(format!("null cannot remove .{}; use a JSONPatch", trail.key(key).path())),
                    None => Ok(()),
                }
            }
            Value::Array(items) if found.is_array() || found.is_null() => {
                let key = self.key_of(parent, field, items, found.list(&[])).ok_or_else(|| atomic(trail))?;
                let existing = found.as_array_mut().map(std::mem::take).unwrap_or_default();
                self.merge_lists(existing, items, key, names, trail).map(|merged| *found = merged.into())
            }
            _ if found.is_object() || found.is_array() || patch.is_object() || patch.is_array() => {
                Err(format!(".{} is {}, and cannot become {}", trail.path(), json::shape(found), json::shape(patch)))
            }
            _ => {
                found.clone_from(patch);
                Ok(())
            }
        }
    }

    /// The schema of a custom kind is not known, so a list in which every item has a name goes by that.
    fn key_of(&self, parent: &str, field: &str, patch: &[Value], found: &[Value]) -> Option<ListKey> {
        let is_named = !self.is_built_in && patch.iter().chain(found).all(|item| item.get("name").is_some());
        ListKey::of(parent, field)
            .or((is_named || (parent, field) == ("resources", "claims")).then_some(ListKey::Field("name")))
    }

    /// Items of the patch keep its order. A new one goes last, or else just before the next that exists.
    fn merge_lists(
        &self,
        found: Vec<Value>,
        patch: &[Value],
        key: ListKey,
        names: [&str; 2],
        trail: &Trail,
    ) -> Result<Vec<Value>, String> {
        let identity = |item: &Value| match key {
            ListKey::Pair(first, "protocol") => {
                Some(format!("{} {}", item.get(first)?, item.get("protocol").and_then(Value::as_str).unwrap_or("TCP")))
            }
            _ => key.identities(item).pop(),
        };
        let mut places = HashMap::new();
        for (place, item) in patch.iter().enumerate() {
            if places.insert(identity(item).ok_or_else(|| key.missing_in(names[1]))?, place).is_some() {
                return Err(format!("the patch has two entries for one item of .{}", trail.path()));
            }
        }
        // Each existing item either stays as it is, or marks where the patch's items up to its own may go.
        let (mut counterparts, mut layout) = (vec![None; patch.len()], Vec::new());
        for item in found {
            match identity(&item).and_then(|it| places.remove(&it)).and_then(|at| Some((at, counterparts.get_mut(at)?)))
            {
                Some((place, counterpart)) => {
                    *counterpart = Some(item);
                    layout.push(Err(place));
                }
                None => layout.push(Ok(item)),
            }
        }
        let mut shared =
            Vec::from_iter(counterparts.iter().enumerate().filter(|(_, it)| it.is_some()).map(|(at, _)| at).rev());
        let mut patched = patch.iter().zip(counterparts).enumerate().peekable();
        let mut merged = Vec::new();
        for entry in layout.into_iter().chain([Err(usize::MAX)]) {
            let last = match entry {
                Ok(item) => {
                    merged.push(item);
                    continue;
                }
                Err(place) if place == usize::MAX || shared.pop_if(|next| *next == place).is_some() => place,
                Err(_) => continue,
            };
            while let Some((place, (item, counterpart))) = patched.next_if(|(place, _)| *place <= last) {
                let mut entry = counterpart.unwrap_or_default();
                self.merge(&mut entry, item, names, &trail.item(place, item))?;
                merged.push(entry);
            }
        }
        Ok(merged)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn applied(spec: Value, patch: Value) -> Result<Value, String> {
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
        apply_configuration(&mut pod, &json!({"spec": patch})).map(|()| pod["spec"].take())
    }

    #[test]
    fn a_new_item_goes_last_or_before_the_next_that_is_named() {
        let list = |names: &str| json!({"containers": Vec::from_iter(names.chars().map(|name| json!({"name": name})))});
        for (patch, wanted) in [("n", "abn"), ("an", "abn"), ("nb", "anb"), ("ba", "ba"), ("na", "nab"), ("", "ab")] {
            assert_eq!(applied(list("ab"), list(patch)), Ok(list(wanted)), "{patch}");
        }
    }

    #[test]
    fn items_merge_by_their_whole_key() {
        let ports = |ports: Value| json!({"containers": [{"name": "a", "ports": ports}]});
        let patch =
            json!([{"containerPort": 53, "protocol": "TCP", "name": "t"}, {"containerPort": 53, "protocol": "UDP"}]);
        assert_eq!(applied(ports(json!([{"containerPort": 53}])), ports(patch.clone())), Ok(ports(patch)));
    }

    #[test]
    fn what_would_lose_data_is_refused() {
        for (patch, cause) in [
            (json!({"tolerations": [{"key": "a"}]}), "atomic arrays, maps or structs: .spec.tolerations"),
            (json!({"nodeSelector": {"a": "b"}}), "atomic arrays, maps or structs: .spec.nodeSelector"),
            (json!({"priority": null}), "null cannot remove .spec.priority"),
            (json!({"containers": "a"}), ".spec.containers is a list, and cannot become a string"),
            (json!({"containers": [{"image": "a"}]}), "has no `name`"),
            (json!({"containers": [{"name": "a"}, {"name": "a"}]}), "two entries"),
        ] {
            let error = applied(json!({"priority": 1, "containers": []}), patch).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
