//! An apply configuration: the merge of server-side apply, without owners. It adds and changes, and
//! never removes.

use std::collections::HashMap;

use lintel_object::{Fields, Trail, json};
use serde_json::Value;

use super::schema::{ItemKey, Schema};

/// In place of the kind's `schema`, it takes the reason why there is none. Only the lists of
/// `metadata` then merge.
pub fn apply_configuration(
    object: &mut Value,
    patch: &Value,
    schema: Result<Schema, &str>,
) -> Result<(), String> {
    if !patch.is_object() {
        return Err(format!(
            "an apply configuration must be an Object, but is {}",
            json::shape(patch)
        ));
    }
    Merger {
        why_unknown: schema.err(),
    }
    .merge(
        object,
        patch,
        schema.unwrap_or(Schema::any_kind()),
        &Trail::Root,
    )
}

struct Merger<'a> {
    why_unknown: Option<&'a str>,
}

fn atomic(trail: &Trail) -> String {
    format!(
        "invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: .{}; use a JSONPatch",
        trail.path()
    )
}

impl Merger<'_> {
    fn merge(
        &self,
        found: &mut Value,
        patch: &Value,
        schema: Schema,
        trail: &Trail,
    ) -> Result<(), String> {
        match patch {
            Value::Object(_) if schema.is_atomic_map() => Err(atomic(trail)),
            Value::Object(fields) if found.is_object() || found.is_null() => {
                let map = found.map_mut(&[]);
                for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                    self.merge(
                        map.entry(key).or_insert(Value::Null),
                        value,
                        schema.field(key),
                        &trail.key(key),
                    )?;
                }
                match fields.iter().find(|(key, value)| {
                    value.is_null() && map.get(*key).is_some_and(Value::is_number)
                }) {
                    Some((key, _)) => Err(format!(
                        "null cannot remove .{}; use a JSONPatch",
                        trail.key(key).path()
                    )),
                    None => Ok(()),
                }
            }
            Value::Array(items) if found.is_array() || found.is_null() => {
                let key = schema.item_key().ok_or_else(|| self.without_keys(trail))?;
                let existing = found.as_array_mut().map(std::mem::take).unwrap_or_default();
                self.merge_lists(existing, items, key, schema.items(), trail)
                    .map(|merged| *found = merged.into())
            }
            _ if found.is_object() || found.is_array() || patch.is_object() || patch.is_array() => {
                Err(format!(
                    ".{} is {}, and cannot become {}",
                    trail.path(),
                    json::shape(found),
                    json::shape(patch)
                ))
            }
            _ => {
                found.clone_from(patch);
                Ok(())
            }
        }
    }

    fn without_keys(&self, trail: &Trail) -> String {
        match self.why_unknown {
            Some(cause) => format!(
                "the keys of the list .{} are unknown, so use a JSONPatch: {cause}",
                trail.path()
            ),
            None => atomic(trail),
        }
    }

    /// Items of the patch keep its order. A new one goes last, or else just before the next that
    /// exists.
    fn merge_lists(
        &self,
        found: Vec<Value>,
        patch: &[Value],
        key: ItemKey,
        schema: Schema,
        trail: &Trail,
    ) -> Result<Vec<Value>, String> {
        let mut places = HashMap::new();
        for (place, item) in patch.iter().enumerate() {
            let missing =
                |field| format!("an entry of .{} has no `{field}` to merge by", trail.path());
            if places
                .insert(key.of(item).map_err(missing)?, place)
                .is_some()
            {
                return Err(format!(
                    "the patch has two entries for one item of .{}",
                    trail.path()
                ));
            }
        }
        // Each existing item either stays as it is, or marks where the patch's items up to its own
        // may go.
        let mut counterparts = vec![None; patch.len()];
        let mut layout = Vec::new();
        for item in found {
            match key
                .of(&item)
                .ok()
                .and_then(|it| places.remove(&it))
                .and_then(|at| Some((at, counterparts.get_mut(at)?)))
            {
                Some((place, counterpart)) => {
                    *counterpart = Some(item);
                    layout.push(Err(place));
                }
                None => layout.push(Ok(item)),
            }
        }
        let mut shared: Vec<_> = counterparts
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_some())
            .map(|(at, _)| at)
            .rev()
            .collect();
        let mut patched = patch.iter().zip(counterparts).enumerate().peekable();
        let mut merged = Vec::new();
        for entry in layout.into_iter().chain([Err(usize::MAX)]) {
            let last = match entry {
                Ok(item) => {
                    merged.push(item);
                    continue;
                }
                Err(place)
                    if place == usize::MAX || shared.pop_if(|next| *next == place).is_some() =>
                {
                    place
                }
                Err(_) => continue,
            };
            while let Some((place, (item, counterpart))) =
                patched.next_if(|(place, _)| *place <= last)
            {
                let mut entry = counterpart.unwrap_or_default();
                // An atomic item that is new, or is there already, overwrites nothing.
                if matches!(key, ItemKey::Value)
                    || schema.is_atomic_map() && (entry.is_null() || entry == *item)
                {
                    entry.clone_from(item);
                } else {
                    self.merge(&mut entry, item, schema, &trail.item(place, item))?;
                }
                merged.push(entry);
            }
        }
        Ok(merged)
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::kinds::Gvk;
    use lintel_object::yaml;
    use serde_json::json;

    use super::*;
    use crate::merge::{reduce_definition, reduce_openapi};

    const WIDGET: Gvk = Gvk {
        group: "example.com",
        version: "v1",
        kind: "Widget",
    };
    const SPEC: &str = "{type: object, properties: {
        peers: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [namespace, name],
            items: {type: object, properties: {namespace: {default: shop}}}},
        zones: {type: array, x-kubernetes-list-type: set},
        byTeam: {type: object, additionalProperties: {type: array, x-kubernetes-list-type: set}},
        containers: {type: array},
        choice: {type: object, x-kubernetes-map-type: atomic}}}";

    /// Both forms in which a cluster tells a schema.
    fn widget_schemas() -> [Value; 2] {
        let spec = yaml::parse(SPEC).unwrap();
        let version =
            json!({"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}});
        let definition = json!({"spec": {"group": "example.com", "names": {"kind": "Widget"}, "versions": [version]}});
        let root = json!({
            "x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Widget"}],
            "properties": {"spec": {"allOf": [{"$ref": "#/components/schemas/Spec"}]}},
        });
        let document = json!({"components": {"schemas": {"Widget": root, "Spec": spec}}});
        [
            reduce_definition(&definition, WIDGET).unwrap(),
            reduce_openapi(&document, WIDGET).unwrap(),
        ]
    }

    fn widget(schema: Result<Schema, &str>, patch: &str) -> Result<Value, String> {
        let found = "{metadata: {finalizers: [a]}, spec: {peers: [{name: db}], zones: [a], containers: [{name: a}]}}";
        let mut object = yaml::parse(found).unwrap();
        apply_configuration(&mut object, &yaml::parse(patch).unwrap(), schema).map(|()| object)
    }

    #[test]
    fn a_custom_kinds_lists_merge_as_its_schema_says() {
        for reduced in widget_schemas() {
            let schema = Ok(Schema::reduced(&reduced));
            let patch = "{metadata: {finalizers: [b]}, spec: {zones: [a, b], byTeam: {x: [1]},
                peers: [{namespace: shop, name: db, port: 1}, {namespace: audit, name: db}]}}";
            let wanted =
                "{metadata: {finalizers: [a, b]}, spec: {zones: [a, b], byTeam: {x: [1]}, containers: [{name: a}],
                peers: [{namespace: shop, name: db, port: 1}, {namespace: audit, name: db}]}}";
            assert_eq!(widget(schema, patch), Ok(yaml::parse(wanted).unwrap()));
            for atomic in [
                "{spec: {containers: [{name: b}]}}",
                "{spec: {choice: {a: 1}}}",
            ] {
                assert!(
                    widget(schema, atomic)
                        .unwrap_err()
                        .contains("may not mutate atomic"),
                    "{atomic}"
                );
            }
        }
    }

    #[test]
    fn without_a_schema_no_list_key_is_guessed() {
        let merged = widget(
            Err("no CRD"),
            "{metadata: {finalizers: [b]}, spec: {size: 3}}",
        )
        .unwrap();
        assert_eq!(
            [&merged["metadata"]["finalizers"], &merged["spec"]["size"]],
            [&json!(["a", "b"]), &json!(3)]
        );
        assert_eq!(
            widget(Err("no CRD"), "{spec: {containers: [{name: b}]}}").unwrap_err(),
            "the keys of the list .spec.containers are unknown, so use a JSONPatch: no CRD"
        );
    }

    #[test]
    fn a_built_in_list_merges_by_its_place_and_not_by_its_name() {
        let patch = json!({"evictionResponders": [{"name": "b"}], "imagePullSecrets": [{"name": "a"}, {"name": "b"}]});
        assert_eq!(
            applied(json!({"imagePullSecrets": [{"name": "a"}]}), patch.clone()),
            Ok(patch)
        );
        let schema = Schema::built_in(Gvk::new(
            "admissionregistration.k8s.io/v1",
            "MutatingAdmissionPolicy",
        ))
        .unwrap();
        let atomic = apply_configuration(
            &mut json!({}),
            &json!({"spec": {"variables": [{"name": "a"}]}}),
            Ok(schema),
        );
        assert!(atomic.unwrap_err().contains("may not mutate atomic"));
    }

    fn applied(spec: Value, patch: Value) -> Result<Value, String> {
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
        let schema = Schema::built_in(Gvk::new("v1", "Pod")).unwrap();
        apply_configuration(&mut pod, &json!({"spec": patch}), Ok(schema))
            .map(|()| pod["spec"].take())
    }

    #[test]
    fn a_new_item_goes_last_or_before_the_next_that_is_named() {
        let list = |names: &str| json!({"containers": Vec::from_iter(names.chars().map(|name| json!({"name": name})))});
        for (patch, wanted) in [
            ("n", "abn"),
            ("an", "abn"),
            ("nb", "anb"),
            ("ba", "ba"),
            ("na", "nab"),
            ("", "ab"),
        ] {
            assert_eq!(
                applied(list("ab"), list(patch)),
                Ok(list(wanted)),
                "{patch}"
            );
        }
    }

    #[test]
    fn items_merge_by_their_whole_key() {
        let ports = |ports: Value| json!({"containers": [{"name": "a", "ports": ports}]});
        let patch = json!([{"containerPort": 53, "protocol": "TCP", "name": "t"}, {"containerPort": 53, "protocol": "UDP"}]);
        assert_eq!(
            applied(ports(json!([{"containerPort": 53}])), ports(patch.clone())),
            Ok(ports(patch))
        );
    }

    #[test]
    fn what_would_lose_data_is_refused() {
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
            let error = applied(json!({"priority": 1, "containers": []}), patch).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
