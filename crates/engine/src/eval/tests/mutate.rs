use lintel_compare::{diff, to_patch};

use super::{samples, *};

const CONTAINERS: &str = "{spec: {containers: [{name: a, image: x}, {name: b, image: z}]}}";

fn mutated(mutate: &str) -> Option<Value> {
    run(
        &pod_rule(&format!("mutate: {{{mutate}}}")),
        Phase::Mutate,
        &create(pod(CONTAINERS)),
    )
    .patched
    .map(|mut pod| pod["spec"].take())
}

#[test]
fn patches_and_loops() {
    let each = "list: request.object.spec.containers";
    let cases = [
        (
            "patchStrategicMerge: {spec: {containers: [{name: a, image: 'r/{{@}}'}]}}".into(),
            "[{name: a, image: r/x}, {name: b, image: z}]",
        ),
        (
            format!(
                "foreach: [{{{each}, patchStrategicMerge: {{spec: {{containers: [{{name: '{{{{ element.name }}}}2'}}]}}}}}}]"
            ),
            "[{name: a2}, {name: b2}, {name: a, image: x}, {name: b, image: z}]",
        ),
        (
            format!(
                "foreach: [{{{each}, order: Descending, patchesJson6902: '[{{op: remove, path: /spec/containers/{{{{elementIndex}}}}}}]'}}]"
            ),
            "[]",
        ),
        (
            format!(
                "foreach: [{{list: '`1`', patchesJson6902: '[{{op: remove, path: /spec/containers/0}}]'}}, \
                 {{{each}, patchesJson6902: '[{{op: add, path: /spec/containers/{{{{elementIndex}}}}/at, value: {{{{elementIndex}}}} }}]'}}]"
            ),
            "[{name: b, image: z, at: 0}]",
        ),
    ];
    for (mutate, containers) in cases {
        assert_eq!(
            mutated(&mutate),
            Some(json!({"containers": yaml(containers)})),
            "{mutate}"
        );
    }
    assert_eq!(
        mutated("patchStrategicMerge: {spec: {containers: [{name: a, image: x}]}}"),
        None
    );
}

#[test]
fn rules_see_earlier_patches_and_an_error_undoes_its_policy() {
    let rule = |name, patch| {
        format!("{{name: {name}, {PODS}, mutate: {{patchStrategicMerge: {{spec: {patch}}}}}}}")
    };
    let first = rule("a", "{a: 1}");
    let second = rule("b", "{b: '{{ request.object.spec.a }}'}");
    let good = cluster_policy(&format!("{first}, {second}"));
    let rules = [
        rule("c", "{c: 1}"),
        rule("d", "{d: '{{ request.object.nothing }}'}"),
        rule("e", "{e: 1}"),
    ];
    let set = set_of(&[
        good,
        overlaid(
            cluster_policy(&rules.join(", ")),
            "{metadata: {name: broken}}",
        ),
    ]);
    let outcome = run(&set, Phase::Mutate, &create(pod("{}")));
    assert_eq!(
        outcome
            .findings
            .iter()
            .map(|it| it.status().name())
            .collect::<Vec<_>>(),
        ["pass", "pass", "pass", "error"]
    );
    assert_eq!(told(&outcome)[0], "pass: mutated Pod/web in namespace shop");
    assert_eq!(outcome.patched, Some(pod("{spec: {a: 1, b: 1}}")));
}

#[test]
fn the_patch_gives_the_mutated_object_and_mutating_that_changes_nothing() {
    let set = policy_set(&format!(
        "{{name: a, {PODS}, mutate: {{patchStrategicMerge: {{metadata: {{labels: {{+(team): none}}}}, spec: {{containers: \
           [{{name: proxy, image: p}}]}}}}}}}}, \
         {{name: b, {PODS}, mutate: {{patchStrategicMerge: {{spec: {{containers: [{{(name): '*', +(x): {{y: 1}}}}]}}}}}}}}, \
         {{name: c, {PODS}, mutate: {{patchesJson6902: '[{{op: add, path: /spec/tolerations/-, value: {{key: spot}}}}]'}}}}"
    ));
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..500 {
        let names = ["app", "proxy", "log"]
            .into_iter()
            .filter(|_| random.bool())
            .collect::<Vec<_>>();
        let containers: Vec<_> = names
            .iter()
            .map(|name| overlaid(samples::map(&mut random, 2), &format!("{{name: {name}}}")))
            .collect();
        let mut object = overlaid(
            pod("{}"),
            &json!({"spec": {"containers": containers}}).to_string(),
        );
        let patched = run(&set, Phase::Mutate, &create(object.clone()))
            .patched
            .unwrap();
        let patch: json_patch::Patch =
            serde_json::from_value(to_patch(&diff(&object, &patched))).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
        assert_eq!(object, patched);
        assert_eq!(run(&set, Phase::Mutate, &create(object)).patched, None);
    }
}

#[test]
fn a_record_names_each_rule_and_path_under_a_key_of_the_policys_own() {
    let rules = "{name: a, match: {any: [{resources: {kinds: [Pod]}}]}, mutate: {patchStrategicMerge: {spec: {x: 1}}}},
        {name: b, match: {any: [{resources: {kinds: [Pod]}}]}, mutate: {patchStrategicMerge: {spec: {z: 2}}}}";
    let recording = "{kind: Policy, metadata: {namespace: shop, annotations: {lintel.dev/record-mutations: 'true'}}}";
    let set = set_of(&[overlaid(cluster_policy(rules), recording)]);
    let patched = run(&set, Phase::Mutate, &create(pod("{spec: {x: 0}}")))
        .patched
        .unwrap();
    let record = r#"{"a":["replace /spec/x"],"b":["add /spec/z"]}"#;
    assert_eq!(
        patched["metadata"]["annotations"],
        json!({"shop.mutations.lintel.dev/p": record})
    );
    assert_eq!(run(&set, Phase::Mutate, &create(patched)).patched, None);

    let key = |name: String| {
        let policy = dialect::classic::compile(&cluster_policy(rules)).unwrap();
        crate::eval::mutation_annotations::key(&crate::model::Policy { name, ..policy })
    };
    let [long, longer] = [64, 65].map(|length| key("n".repeat(length)));
    assert!(
        long != longer && long.len() == "mutations.lintel.dev/".len() + 63,
        "{long}"
    );
}
