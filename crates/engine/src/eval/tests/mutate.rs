//! Classic mutate rules, and the annotation that records their changes.

use lintel_compare::{diff, to_json_patch};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::*;
use crate::eval::mutation_annotations;
use crate::model::{Policy, PolicyId, PolicyKind, Scope};

#[test]
fn patches_and_loops_change_the_object() {
    let object = pod_with(
        "
        spec:
          containers:
            - {name: a, image: x}
            - {name: b, image: z}
        ",
    );
    let cases = "
        - mutate:
            patchStrategicMerge:
              spec:
                containers:
                  - name: a
                    image: r/{{@}}
          spec:
            containers:
              - {name: a, image: r/x}
              - {name: b, image: z}

        - mutate:
            foreach:
              - list: request.object.spec.containers
                patchStrategicMerge:
                  spec:
                    containers:
                      - name: '{{ element.name }}2'
          spec:
            containers:
              - {name: a2}
              - {name: b2}
              - {name: a, image: x}
              - {name: b, image: z}

        - mutate:
            foreach:
              - list: request.object.spec.containers
                order: Descending
                patchesJson6902: |-
                  - op: remove
                    path: /spec/containers/{{elementIndex}}
          spec:
            containers: []

        # The second loop sees the list that the first one left.
        - mutate:
            foreach:
              - list: '`1`'
                patchesJson6902: |-
                  - op: remove
                    path: /spec/containers/0
              - list: request.object.spec.containers
                patchesJson6902: |-
                  - op: add
                    path: /spec/containers/{{elementIndex}}/at
                    value: {{elementIndex}}
          spec:
            containers:
              - {name: b, image: z, at: 0}

        # A patch that changes nothing gives no patched object.
        - mutate:
            patchStrategicMerge:
              spec:
                containers:
                  - name: a
                    image: x
        ";
    for case in yaml_list(cases) {
        let set = compile_rule(&json!({"mutate": case["mutate"]}));
        let patched = run(&set, Phase::Mutate, &create(object.clone())).patched;
        assert_eq!(
            patched.as_ref().map(|pod| &pod["spec"]),
            case.get("spec"),
            "{case}"
        );
    }
}

#[test]
fn rules_see_earlier_patches_and_an_error_discards_the_patches_of_its_policy() {
    let good = policy_with_rules(yaml_list(
        "
        - name: a
          mutate:
            patchStrategicMerge:
              spec: {a: 1}
        - name: b
          mutate:
            patchStrategicMerge:
              spec: {b: '{{ request.object.spec.a }}'}
        ",
    ));
    let mut broken = policy_with_rules(yaml_list(
        "
        - name: c
          mutate:
            patchStrategicMerge:
              spec: {c: 1}
        - name: d
          mutate:
            patchStrategicMerge:
              spec: {d: '{{ request.object.nothing }}'}
        - name: e
          mutate:
            patchStrategicMerge:
              spec: {e: 1}
        ",
    ));
    broken["metadata"]["name"] = "broken".into();
    let set = compile(&[good, broken]);

    let evaluation = run(&set, Phase::Mutate, &create(pod()));

    assert_eq!(statuses(&evaluation), "pass,pass,pass,error");
    assert_eq!(
        results(&evaluation)[0],
        "pass: mutated Pod/web in namespace shop"
    );
    assert_eq!(evaluation.patched, Some(pod_with("spec: {a: 1, b: 1}")));
}

/// Generates values with at most `depth` levels of lists and maps.
fn json_value(depth: usize) -> BoxedStrategy<Value> {
    let scalar = prop_oneof![
        (0..3_u8).prop_map(Value::from),
        select(&["a", "b", "c"][..]).prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
    ];
    if depth == 0 {
        return scalar.boxed();
    }
    let list = prop::collection::vec(json_value(depth - 1), 0..5).prop_map(Value::from);
    prop_oneof![3 => scalar, 1 => list, 2 => json_map(depth - 1)].boxed()
}

/// Generates maps from a few keys, so that they overlap with the keys of the patches.
fn json_map(depth: usize) -> BoxedStrategy<Value> {
    let key = select(&["name", "x", "y", "a/b~"][..]);
    prop::collection::vec((key, json_value(depth)), 0..4)
        .prop_map(|entries| entries.into_iter().collect())
        .boxed()
}

/// Generates Pods with up to three containers, which have arbitrary fields.
fn arbitrary_pod() -> impl Strategy<Value = Value> {
    let names = subsequence(vec!["app", "proxy", "log"], 0..=3);
    let fields = prop::collection::vec(json_map(2), 3);
    (names, fields).prop_map(|(names, fields)| {
        let containers: Vec<_> = std::iter::zip(names, fields)
            .map(|(name, fields)| overlaid(fields, &json!({"name": name})))
            .collect();
        pod_with(&json!({"spec": {"containers": containers}}))
    })
}

#[test]
fn the_json_patch_gives_the_mutated_object_and_mutation_is_idempotent() {
    let set = compile(&[policy_with_rules(yaml_list(
        "
        - name: a
          mutate:
            patchStrategicMerge:
              metadata:
                labels:
                  +(team): none
              spec:
                containers:
                  - name: proxy
                    image: p
        - name: b
          mutate:
            patchStrategicMerge:
              spec:
                containers:
                  - (name): '*'
                    +(x): {y: 1}
        - name: c
          mutate:
            patchesJson6902: |-
              - op: add
                path: /spec/tolerations/-
                value: {key: spot}
        ",
    ))]);
    let config = ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    };

    proptest!(config, |(mut object in arbitrary_pod())| {
        let patched = run(&set, Phase::Mutate, &create(object.clone())).patched.unwrap();
        let patch = to_json_patch(&diff(&object, &patched));
        json_patch::patch(&mut object, &patch).unwrap();
        prop_assert_eq!(&object, &patched);
        prop_assert_eq!(run(&set, Phase::Mutate, &create(object)).patched, None);
    });
}

fn policy_with_two_patches() -> Value {
    policy_with_rules(yaml_list(
        "
        - name: a
          mutate:
            patchStrategicMerge:
              spec: {x: 1}
        - name: b
          mutate:
            patchStrategicMerge:
              spec: {z: 2}
        ",
    ))
}

#[test]
fn the_annotation_of_a_policy_lists_the_changes_of_each_rule() {
    let set = compile(&[overlaid(
        namespaced(policy_with_two_patches()),
        "
        metadata:
          annotations:
            lintel.dev/record-mutations: 'true'
        ",
    )]);

    let patched = run(&set, Phase::Mutate, &create(pod_with("spec: {x: 0}")))
        .patched
        .unwrap();

    let record = r#"{"a":["replace /spec/x"],"b":["add /spec/z"]}"#;
    assert_eq!(
        patched["metadata"]["annotations"],
        json!({"shop.mutations.lintel.dev/p": record})
    );
    assert_eq!(run(&set, Phase::Mutate, &create(patched)).patched, None);
}

#[test]
fn long_policy_names_give_distinct_annotation_keys_of_a_valid_length() {
    let key_for_name_length = |length| {
        let kind = PolicyKind::Classic(Scope::Cluster);
        let id = PolicyId::new(kind, "", &"n".repeat(length));
        mutation_annotations::key(&Policy::new(id, &Value::Null))
    };
    let key = key_for_name_length(64);
    assert_eq!(key.len(), "mutations.lintel.dev/".len() + 63, "{key}");
    assert_ne!(key, key_for_name_length(65));
}

/// Patches that add, change, undo and fail, in overlapping parts of a Pod.
const OVERLAPPING_MUTATIONS: &str = r#"
    - patchStrategicMerge: {metadata: {labels: {a: one}}}
    - patchStrategicMerge: {metadata: {labels: null}}
    - patchStrategicMerge: {spec: {containers: [{(name): '*', env: [{name: A, value: one}]}]}}
    - patchStrategicMerge: {spec: {containers: [{name: new, image: one}]}}
    - patchStrategicMerge: {spec: {containers: [{name: a, $patch: delete}]}}
    - patchStrategicMerge: {spec: {seen: '{{ length(to_string(request.object)) }}'}}
    - patchStrategicMerge: {spec: {seen: '{{ request.object.absent }}'}}
    - patchStrategicMerge: {kind: Widget}
    - patchesJson6902: '[{op: move, from: /spec/containers/0, path: /spec/containers/-}]'
    - patchesJson6902: '[{op: add, path: /spec/x, value: 1}, {op: remove, path: /spec/x}]'
    - patchesJson6902: '[{op: add, path: /spec/x, value: 1}, {op: test, path: /spec/x, value: 2}]'
    - foreach:
        - list: request.object.spec.containers
          patchStrategicMerge:
            spec: {containers: [{(name): '{{ element.name }}', image: 'i{{ elementIndex }}'}]}
    "#;

#[test]
fn rules_that_reuse_copies_give_the_results_of_rules_that_make_their_own() {
    let mutations = yaml_list(OVERLAPPING_MUTATIONS);
    let in_cel = r#"
        mutations:
          - patchType: JSONPatch
            jsonPatch: {expression: '[JSONPatch{op: "add", path: "/spec/priority", value: 7}]'}
        "#;
    let containers = ["a", "b", "c", "d", "e", "f"].map(|name| json!({"name": name}));
    let raw_request = create(pod_with(&json!({"spec": {"containers": containers}})));
    let request = Request::new(&raw_request).unwrap();

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut documents = vec![cel_policy("MutatingPolicy", in_cel)];
        for _ in 0..6 {
            let rules = (0..random.usize(1..4)).map(
                |number| json!({"name": format!("r{number}"), "mutate": random.choice(&mutations)}),
            );
            documents.push(policy_with_rules(rules.collect()));
        }
        let set = compile(&documents);
        let mut cx = EvalContext::at(Timestamp::UNIX_EPOCH);
        cx.config.records_mutations = random.u8(..4) == 0;
        let engine = Engine {
            set: &set,
            cx: &cx,
            mode: Mode::Trigger,
        };

        // Each rule is evaluated on its own, so it has no spare.
        let mut expected = Evaluation::default();
        for (policy, rules) in set.candidates(Phase::Mutate, "Pod") {
            let committed = expected.patched.clone();
            for rule in rules {
                let rule = std::iter::once(rule);
                let result =
                    engine.run_policy(Phase::Mutate, policy, rule, &request, &mut expected);
                result.unwrap();
                if statuses(&expected).ends_with("error") {
                    expected.patched = committed;
                    break;
                }
            }
        }

        let actual = engine.run(Phase::Mutate, &request, |_| true).unwrap();
        assert_eq!(results(&actual), results(&expected), "{}", json!(documents));
        assert_eq!(actual.patched, expected.patched, "{}", json!(documents));
    }
}
