//! Merges a CEL `ApplyConfiguration` into an object. This is the merge of server-side apply without
//! field managers, so it adds and changes fields but never removes them.

use std::collections::HashMap;

use lintel_object::{Fields, Trail, json};
use serde_json::{Map, Value};

use super::schema::{ItemKey, Schema};

/// What a patch does to a list, map or struct that the schema marks as atomic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Atomics {
    Refuse,
    Replace,
}

/// Merges `patch` into `object`. If the kind's schema is unavailable, `schema` holds the reason,
/// and only the lists in `metadata` can be merged.
pub fn apply_configuration(
    object: &mut Value,
    patch: &Value,
    schema: Result<Schema, &str>,
    atomics: Atomics,
) -> Result<(), String> {
    if !patch.is_object() {
        return Err(format!(
            "an apply configuration must be an Object, but is {}",
            json::type_name(patch)
        ));
    }
    let merger = Merger {
        schema_error: schema.err(),
        atomics,
    };
    merger.merge(
        object,
        patch,
        schema.unwrap_or(Schema::any_kind()),
        &Trail::Root,
    )
}

struct Merger<'a> {
    /// The reason why the kind's schema is unavailable, if it is.
    schema_error: Option<&'a str>,
    atomics: Atomics,
}

impl Merger<'_> {
    fn merge(
        &self,
        target: &mut Value,
        patch: &Value,
        schema: Schema,
        at: &Trail,
    ) -> Result<(), String> {
        let is_atomic = match patch {
            Value::Object(_) => schema.is_atomic_map(),
            Value::Array(_) => schema.item_key().is_none() && self.schema_error.is_none(),
            _ => false,
        };
        if is_atomic && self.atomics == Atomics::Replace {
            target.clone_from(patch);
            return Ok(());
        }

        match patch {
            Value::Object(_) if schema.is_atomic_map() => Err(atomic_error(at)),
            Value::Object(fields) if target.is_object() || target.is_null() => {
                self.merge_map(target.map_mut(&[]), fields, schema, at)
            }
            Value::Array(items) if target.is_array() || target.is_null() => {
                let key = schema
                    .item_key()
                    .ok_or_else(|| self.unkeyed_list_error(at))?;
                let existing = target
                    .as_array_mut()
                    .map(std::mem::take)
                    .unwrap_or_default();
                *target = self
                    .merge_list(existing, items, key, schema.items(), at)?
                    .into();
                Ok(())
            }
            _ if target.is_object()
                || target.is_array()
                || patch.is_object()
                || patch.is_array() =>
            {
                Err(format!(
                    ".{} is {}, and cannot become {}",
                    at.path(),
                    json::type_name(target),
                    json::type_name(patch)
                ))
            }
            _ => {
                target.clone_from(patch);
                Ok(())
            }
        }
    }

    /// A null in the patch is ignored, unless the existing value is a number, which is an error.
    fn merge_map(
        &self,
        target: &mut Map<String, Value>,
        patch: &Map<String, Value>,
        schema: Schema,
        at: &Trail,
    ) -> Result<(), String> {
        for (key, value) in patch.iter().filter(|(_, value)| !value.is_null()) {
            let field = target.entry(key).or_insert(Value::Null);
            self.merge(field, value, schema.field(key), &at.key(key))?;
        }
        for (key, value) in patch {
            if value.is_null() && target.get(key).is_some_and(Value::is_number) {
                let path = at.key(key).path();
                return Err(format!("null cannot remove .{path}; use a JSONPatch"));
            }
        }
        Ok(())
    }

    /// The items of the patch end up in the patch's order. A new item goes just before the next
    /// patch item that already exists, or last if there is none.
    fn merge_list(
        &self,
        existing: Vec<Value>,
        patch: &[Value],
        key: ItemKey,
        item_schema: Schema,
        at: &Trail,
    ) -> Result<Vec<Value>, String> {
        let mut patch_indexes = index_patch_items(patch, key, at)?;

        // Move each existing item that the patch mentions to that item's index in the patch.
        let mut counterparts = vec![None; patch.len()];
        let mut slots = Vec::new();
        for item in existing {
            if let Ok(identity) = key.identity(&item)
                && let Some(index) = patch_indexes.remove(&identity)
                && let Some(counterpart) = counterparts.get_mut(index)
            {
                *counterpart = Some(item);
                slots.push(Slot::Patched(index));
            } else {
                slots.push(Slot::Untouched(item));
            }
        }
        // The patch indexes of those items, as a stack with the lowest on top.
        let mut awaited: Vec<_> = counterparts
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, counterpart)| counterpart.is_some())
            .map(|(index, _)| index)
            .collect();

        let mut pending = patch.iter().zip(counterparts).enumerate().peekable();
        let mut merged = Vec::new();
        for slot in slots.into_iter().chain([Slot::End]) {
            let last_index = match slot {
                Slot::Untouched(item) => {
                    merged.push(item);
                    continue;
                }
                Slot::Patched(index) if awaited.last() == Some(&index) => {
                    awaited.pop();
                    index
                }
                // The patch lists another existing item first, so this one is emitted later.
                Slot::Patched(_) => continue,
                Slot::End => usize::MAX,
            };
            while let Some((index, (item, counterpart))) =
                pending.next_if(|(index, _)| *index <= last_index)
            {
                let mut target = counterpart.unwrap_or_default();
                // An atomic item is allowed if it is new or unchanged, as it overwrites nothing.
                let is_harmless_atomic =
                    item_schema.is_atomic_map() && (target.is_null() || target == *item);
                if matches!(key, ItemKey::Value) || is_harmless_atomic {
                    target.clone_from(item);
                } else {
                    self.merge(&mut target, item, item_schema, &at.item(index, item))?;
                }
                merged.push(target);
            }
        }
        Ok(merged)
    }

    fn unkeyed_list_error(&self, at: &Trail) -> String {
        match self.schema_error {
            Some(cause) => format!(
                "the keys of the list .{} are unknown, so use a JSONPatch: {cause}",
                at.path()
            ),
            None => atomic_error(at),
        }
    }
}

/// A position in the existing list.
enum Slot {
    /// An item that the patch does not mention.
    Untouched(Value),
    /// An item that the patch has at this index.
    Patched(usize),
    /// The end of the list, where the remaining items of the patch go.
    End,
}

/// Maps the identity of each item of a patch to its index. Fails on a missing or duplicate key.
fn index_patch_items(
    patch: &[Value],
    key: ItemKey,
    at: &Trail,
) -> Result<HashMap<String, usize>, String> {
    let mut indexes = HashMap::new();
    for (index, item) in patch.iter().enumerate() {
        let identity = key
            .identity(item)
            .map_err(|field| format!("an entry of .{} has no `{field}` to merge by", at.path()))?;
        if indexes.insert(identity, index).is_some() {
            return Err(format!(
                "the patch has two entries for one item of .{}",
                at.path()
            ));
        }
    }
    Ok(indexes)
}

fn atomic_error(at: &Trail) -> String {
    format!(
        "invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: .{}; \
         use a JSONPatch",
        at.path()
    )
}

#[cfg(test)]
mod tests {
    use lintel_object::kinds::Gvk;
    use lintel_object::yaml;
    use serde_json::json;

    use super::*;
    use crate::merge::{reduce_crd, reduce_openapi};

    const WIDGET: Gvk = Gvk {
        group: "example.com",
        version: "v1",
        kind: "Widget",
    };
    const WIDGET_SPEC_SCHEMA: &str = r"
type: object
properties:
  peers:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [namespace, name]
    items:
      type: object
      properties:
        namespace:
          default: shop
  zones:
    type: array
    x-kubernetes-list-type: set
  byTeam:
    type: object
    additionalProperties:
      type: array
      x-kubernetes-list-type: set
  containers:
    type: array
  choice:
    type: object
    x-kubernetes-map-type: atomic
";

    /// Returns the Widget schema, reduced from a CRD and from an OpenAPI document.
    fn widget_schemas() -> [Value; 2] {
        let spec = yaml::parse(WIDGET_SPEC_SCHEMA).unwrap();
        let definition = json!({"spec": {
            "group": "example.com",
            "names": {"kind": "Widget"},
            "versions": [
                {"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}},
            ],
        }});
        let root = json!({
            "x-kubernetes-group-version-kind": [
                {"group": "example.com", "version": "v1", "kind": "Widget"},
            ],
            "properties": {"spec": {"allOf": [{"$ref": "#/components/schemas/Spec"}]}},
        });
        let document = json!({"components": {"schemas": {"Widget": root, "Spec": spec}}});
        [
            reduce_crd(&definition, WIDGET).unwrap(),
            reduce_openapi(&document, WIDGET).unwrap(),
        ]
    }

    fn patch_widget(schema: Result<Schema, &str>, patch: &str) -> Result<Value, String> {
        let widget = r"
metadata:
  finalizers: [a]
spec:
  peers:
  - name: db
  zones: [a]
  containers:
  - name: a
";
        let mut object = yaml::parse(widget).unwrap();
        apply_configuration(
            &mut object,
            &yaml::parse(patch).unwrap(),
            schema,
            Atomics::Refuse,
        )?;
        Ok(object)
    }

    fn patch_pod_spec(spec: Value, patch: Value) -> Result<Value, String> {
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
        let schema = Schema::built_in(Gvk::new("v1", "Pod")).unwrap();
        apply_configuration(
            &mut pod,
            &json!({"spec": patch}),
            Ok(schema),
            Atomics::Refuse,
        )?;
        Ok(pod["spec"].take())
    }

    #[test]
    fn the_lists_of_a_custom_kind_merge_by_its_schema() {
        let patch = r"
metadata:
  finalizers: [b]
spec:
  zones: [a, b]
  byTeam:
    x: [1]
  peers:
  - {namespace: shop, name: db, port: 1}
  - {namespace: audit, name: db}
";
        let expected = r"
metadata:
  finalizers: [a, b]
spec:
  zones: [a, b]
  byTeam:
    x: [1]
  containers:
  - name: a
  peers:
  - {namespace: shop, name: db, port: 1}
  - {namespace: audit, name: db}
";
        for reduced in widget_schemas() {
            let schema = Ok(Schema::from_reduced(&reduced));
            assert_eq!(
                patch_widget(schema, patch),
                Ok(yaml::parse(expected).unwrap())
            );
            for atomic in ["spec: {containers: [{name: b}]}", "spec: {choice: {a: 1}}"] {
                let error = patch_widget(schema, atomic).unwrap_err();
                assert!(error.contains("may not mutate atomic"), "{atomic}");
            }
        }
    }

    #[test]
    fn without_a_schema_no_list_key_is_guessed() {
        let patch = r"
metadata:
  finalizers: [b]
spec:
  size: 3
";
        let merged = patch_widget(Err("no CRD"), patch).unwrap();
        assert_eq!(merged["metadata"]["finalizers"], json!(["a", "b"]));
        assert_eq!(merged["spec"]["size"], 3);
        assert_eq!(
            patch_widget(Err("no CRD"), "spec: {containers: [{name: b}]}").unwrap_err(),
            "the keys of the list .spec.containers are unknown, so use a JSONPatch: no CRD"
        );
    }

    #[test]
    fn the_key_of_a_built_in_list_comes_from_its_schema_and_not_its_name() {
        let spec = json!({"imagePullSecrets": [{"name": "a"}]});
        let patch = json!({
            "evictionResponders": [{"name": "b"}],
            "imagePullSecrets": [{"name": "a"}, {"name": "b"}],
        });
        assert_eq!(patch_pod_spec(spec, patch.clone()), Ok(patch));

        let gvk = Gvk::new("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy");
        let schema = Schema::built_in(gvk).unwrap();
        let patch = json!({"spec": {"variables": [{"name": "a"}]}});
        let error =
            apply_configuration(&mut json!({}), &patch, Ok(schema), Atomics::Refuse).unwrap_err();
        assert!(error.contains("may not mutate atomic"));
    }

    #[test]
    fn a_new_item_goes_before_the_next_existing_item_of_the_patch_or_last() {
        // Each letter is the name of one container.
        let spec = |names: &str| {
            let containers: Vec<_> = names.chars().map(|name| json!({"name": name})).collect();
            json!({"containers": containers})
        };
        for (patch, expected) in [
            ("n", "abn"),
            ("an", "abn"),
            ("nb", "anb"),
            ("ba", "ba"),
            ("na", "nab"),
            ("", "ab"),
        ] {
            assert_eq!(
                patch_pod_spec(spec("ab"), spec(patch)),
                Ok(spec(expected)),
                "{patch}"
            );
        }
    }

    #[test]
    fn items_merge_by_their_whole_key() {
        let ports = |ports: Value| json!({"containers": [{"name": "a", "ports": ports}]});
        let patch = json!([
            {"containerPort": 53, "protocol": "TCP", "name": "t"},
            {"containerPort": 53, "protocol": "UDP"},
        ]);
        assert_eq!(
            patch_pod_spec(ports(json!([{"containerPort": 53}])), ports(patch.clone())),
            Ok(ports(patch))
        );
    }

    #[test]
    fn a_patch_that_would_lose_data_is_rejected() {
        for (patch, cause) in [
            (
                json!({"tolerations": [{"key": "a"}]}),
                "atomic arrays, maps or structs: .spec.tolerations",
            ),
            (
                json!({"nodeSelector": {"a": "b"}}),
                "atomic arrays, maps or structs: .spec.nodeSelector",
            ),
            (
                json!({"priority": null}),
                "null cannot remove .spec.priority",
            ),
            (
                json!({"containers": "a"}),
                ".spec.containers is a list, and cannot become a string",
            ),
            (json!({"containers": [{"image": "a"}]}), "has no `name`"),
            (
                json!({"containers": [{"name": "a"}, {"name": "a"}]}),
                "two entries",
            ),
        ] {
            let error =
                patch_pod_spec(json!({"priority": 1, "containers": []}), patch).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
