use lintel_object::yaml::parse;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::*;
use crate::testing::{KEYS, json_map, json_value, seeded};

/// Applies a patch to the `spec` of an object, and returns the new `spec`.
fn merge_spec(kind: &str, spec: &Value, patch: &Value) -> Result<Value, String> {
    let mut object = json!({"apiVersion": "v1", "kind": kind, "spec": spec});
    strategic_merge(&mut object, &json!({"spec": patch}))?;
    Ok(object["spec"].take())
}

/// Checks a YAML list of cases, each with a Pod's `spec`, a `patch` and the `expected` spec.
fn assert_merges(cases: &str) {
    for case in parse(cases).unwrap().as_array().unwrap() {
        let merged = merge_spec("Pod", &case["spec"], &case["patch"]);
        assert_eq!(merged.as_ref(), Ok(&case["expected"]), "{case}");
    }
}

#[test]
fn maps_merge_by_key_unless_they_are_replaced() {
    assert_merges(
        r"
- spec: {a: 1, b: 2}
  patch: {a: null, c: {d: null}}
  expected: {b: 2, c: {}}
- spec: {m: {a: 1}}
  patch: {m: {$patch: replace, b: 2}}
  expected: {m: {b: 2}}
",
    );
}

#[test]
fn lists_merge_by_their_merge_key_or_are_replaced() {
    assert_merges(
        r"
- spec: {tolerations: [{key: a}]}
  patch: {tolerations: [{key: b}]}
  expected: {tolerations: [{key: b}]}
- spec: {volumes: [{name: a}]}
  patch: {volumes: []}
  expected: {volumes: [{name: a}]}
- spec: {volumes: [{name: a}]}
  patch: {volumes: [{name: b, emptyDir: {}}]}
  expected: {volumes: [{name: b, emptyDir: {}}, {name: a}]}
- spec: {volumes: [{name: a}, {name: b}]}
  patch: {volumes: [{name: b, x: 1}]}
  expected: {volumes: [{name: a}, {name: b, x: 1}]}
- spec: {volumes: [{name: a}, {name: b}]}
  patch: {volumes: [{name: a}, {name: c}]}
  expected: {volumes: [{name: a}, {name: c}, {name: b}]}
- spec: {volumes: [{name: a}, {name: b}]}
  patch: {volumes: [{name: a, $patch: delete}]}
  expected: {volumes: [{name: b}]}
- spec: {volumes: [{name: a}]}
  patch: {volumes: [{$patch: replace}, {name: b}]}
  expected: {volumes: [{name: b}]}
- spec: {ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}]}
  patch: {ports: [{port: 53, protocol: UDP, name: u}]}
  expected: {ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP, name: u}]}
",
    );
}

#[test]
fn the_lists_of_a_custom_kind_are_replaced() {
    let spec = json!({"volumes": [{"name": "a"}]});
    let patch = json!({"volumes": [{"name": "b"}]});
    assert_eq!(merge_spec("Widget", &spec, &patch), Ok(patch));
}

#[test]
fn an_item_without_its_merge_key_is_an_error() {
    let spec = json!({"volumes": [{"name": "a"}]});
    let error = merge_spec("Pod", &spec, &json!({"volumes": [{"x": 1}]})).unwrap_err();
    assert!(error.contains("no `name`"), "{error}");
}

#[test]
fn anchors_in_maps_decide_what_is_patched() {
    assert_merges(
        r"
- spec: {a: 1}
  patch: {+(a): 2, +(b): {+(c): 3}}
  expected: {a: 1, b: {c: 3}}
- spec: {a: 1}
  patch: {(a): 2, b: 1}
  expected: {a: 1}
- spec: {a: 1}
  patch: {(a): '>0', b: 1}
  expected: {a: 1, b: 1}
- spec: {m: {a: x}}
  patch: {(m): {a: '?*'}, b: 1}
  expected: {m: {a: x}, b: 1}
- spec: {m: {a: 1}}
  patch: {(m): {+(b): 2}}
  expected: {m: {a: 1, b: 2}}
",
    );
}

#[test]
fn anchors_in_lists_select_the_items_to_patch() {
    assert_merges(
        r"
- spec: &spec
    containers:
    - &a {name: a, image: 'a:latest', x: 1}
    - &b {name: b, image: 'b:1'}
  patch:
    containers:
    - {(image): '*:latest', x: 2}
  expected:
    containers:
    - {name: a, image: 'a:latest', x: 2}
    - *b
- spec: *spec
  patch:
    containers:
    - {(name): '*', +(x): 2}
  expected:
    containers:
    - *a
    - {name: b, image: 'b:1', x: 2}
- spec: *spec
  patch:
    containers:
    - {name: a, +(z): 2}
  expected:
    containers:
    - {name: a, image: 'a:latest', x: 1, z: 2}
    - *b
- spec: *spec
  patch:
    containers:
    - {(image): none, x: 2}
    b: 1
  expected:
    containers: [*a, *b]
    b: 1
- spec: *spec
  patch:
    containers:
    - <(image): 'b:*'
    b: 1
  expected:
    containers: [*a, *b]
    b: 1
- spec: *spec
  patch:
    containers:
    - <(image): none
    b: 1
  expected: *spec
- spec: *spec
  patch:
    initContainers:
    - {(name): '*', x: 2}
  expected: *spec
",
    );
}

/// Generates Pods with a keyed list, whose names may repeat, and an arbitrary map.
fn pod() -> impl Strategy<Value = Value> {
    let volume = (select(&["a", "b", "c", "d"][..]), json_value(KEYS, 2))
        .prop_map(|(name, value)| json!({"name": name, "v": value}));
    (prop::collection::vec(volume, 0..4), json_map(KEYS, 2)).prop_map(|(volumes, map)| {
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"volumes": volumes, "m": map}})
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn merging_twice_changes_nothing(mut object in pod(), patch in pod()) {
        strategic_merge(&mut object, &patch).unwrap();
        let merged_once = object.clone();
        strategic_merge(&mut object, &patch).unwrap();
        prop_assert_eq!(object, merged_once);
    }
}
