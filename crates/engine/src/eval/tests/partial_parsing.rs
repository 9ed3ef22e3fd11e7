//! A review that is parsed only as far as its rules need gives the results of one that is parsed
//! whole.

use fastrand::Rng;
use lintel_compare::{diff, to_json_patch};
use lintel_object::partial::{self, Detail};

use super::*;

/// Rules in which `PATH` stands for the keys that lead to a field, `NESTED` for maps with those
/// keys, and `POINTER` for their JSON pointer.
const CLASSIC_RULES: &[&str] = &[
    "validate: {pattern: NESTED}",
    "validate: {anyPattern: [{spec: {absent: 1}}, NESTED]}",
    "validate: {message: '{{ request.object.PATH }}', deny: {}}",
    "validate: {message: '{{ request.oldObject.PATH || `0` }}', deny: {}}",
    "validate: {message: '{{ length(request.object.PATH) }}', deny: {}}",
    "validate: {message: '{{ request.object.PATH | keys(@) }}', deny: {}}",
    "validate: {message: '{{ request.object.PATH.* }}', deny: {}}",
    "validate: {message: '{{ request.object.PATH.{{ request.object.spec.key }} }}', deny: {}}",
    "validate: {foreach: [{list: request.object.PATH, pattern: {manager: other}}]}",
    "validate: {assert: {object: NESTED}}",
    "validate: {cel: {expressions: [{expression: 'size(object.PATH) == 0'}]}}",
    "validate: {cel: {expressions: [{expression: '!has(oldObject.PATH)'}]}}",
    "validate: {cel: {expressions: [{expression: 'object.PATH.all(k, k != object.spec.key)'}]}}",
    "{context: [{name: v, variable: {jmesPath: request.object.PATH}}], \
      validate: {message: '{{ v }}', deny: {}}}",
    "{preconditions: [{key: '{{ length(request.object.PATH) }}', operator: Equals, value: 4}], \
      validate: {deny: {}}}",
    "mutate: {patchStrategicMerge: NESTED}",
    "mutate: {patchStrategicMerge: {spec: {copy: '{{ request.object.PATH }}'}}}",
    "mutate: {patchesJson6902: '[{op: remove, path: POINTER}]'}",
    "mutate: {patchesJson6902: '[{op: add, path: POINTER, value: []}]'}",
    "mutate: {patchesJson6902: '[{op: copy, from: POINTER, path: /spec/copy}]'}",
    r#"mutate: {patchesJson6902: '[{op: remove, path: "POINTER/{{request.object.spec.key}}"}]'}"#,
];
const CEL_MUTATIONS: &[&str] = &[
    "{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: \"remove\", path: \"POINTER\"}]'}}",
    "{patchType: JSONPatch, jsonPatch: {expression: \
      '[1].map(n, JSONPatch{op: \"remove\", path: \"POINTER/\" + object.spec.key})'}}",
    "{patchType: ApplyConfiguration, applyConfiguration: {expression: 'dyn(NESTED)'}}",
    "{patchType: ApplyConfiguration, applyConfiguration: {expression: 'NESTED'}}",
];
const CLASSIC_EXCEPTION: &str = "
    apiVersion: kyverno.io/v2
    kind: PolicyException
    metadata: {name: e, namespace: shop}
    spec:
      exceptions: [{policyName: p, ruleNames: [r]}]
      match: {any: [{resources: {kinds: [Pod]}}]}
      conditions:
        all: [{key: '{{ length(request.object.PATH) }}', operator: AnyIn, value: [1, 4]}]
    ";
const PATHS: &[&str] = &[
    "metadata",
    "metadata.managedFields",
    "metadata.labels",
    "metadata.labels.team",
    "spec",
    "spec.managedFields",
];
const ANCHORS: &[&str] = &["K", "K", "K", "(K)", "=(K)", "X(K)", "+(K)", "<(K)"];
const LEAVES: &[&str] = &[
    "null",
    "'*'",
    "[{manager: kubectl}]",
    "{$patch: replace, team: other}",
    "{'{{ request.object.spec.key }}': null}",
    "{team: other}",
];

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    random.choice(choices).unwrap()
}

fn fill_in(template: &str, random: &mut Rng) -> Value {
    let path = pick(random, PATHS);
    let mut nested = yaml(pick(random, LEAVES));
    for key in path.rsplit('.') {
        nested = json!({pick(random, ANCHORS).replace('K', key): nested});
    }
    let text = template
        .replace("POINTER", &format!("/{}", path.replace('.', "/")))
        .replace("PATH", path)
        .replace("NESTED", &nested.to_string());
    yaml(&text)
}

fn random_documents(random: &mut Rng) -> Vec<Value> {
    match random.u8(..10) {
        0 => {
            vec![deny_all_policy(), fill_in(CLASSIC_EXCEPTION, random)]
        }
        1 => {
            let exception = "
                apiVersion: policies.kyverno.io/v1
                kind: PolicyException
                metadata: {name: e, namespace: shop}
                spec:
                  policyRefs: [{kind: ValidatingPolicy, name: p}]
                  matchConditions: [{name: c, expression: has(object.PATH)}]
                ";
            let policy = cel_policy("ValidatingPolicy", "validations: [{expression: 'false'}]");
            vec![policy, fill_in(exception, random)]
        }
        2 | 3 => {
            let mutation = fill_in(pick(random, CEL_MUTATIONS), random);
            vec![cel_policy(
                "MutatingPolicy",
                &json!({"mutations": [mutation]}),
            )]
        }
        _ => vec![policy_with_rule(&fill_in(
            pick(random, CLASSIC_RULES),
            random,
        ))],
    }
}

fn review_with_managed_fields() -> String {
    let pod = |team: &str| {
        let metadata = json!({"labels": {"team": team}, "managedFields": [{"manager": "kubectl"}]});
        let mut pod = pod_with(&json!({"metadata": metadata, "spec": {"key": "managedFields"}}));
        pod.remove_at(&["metadata"], "uid");
        pod
    };
    review_of(update(pod("before"), pod("after")))
}

fn review_of(mut request: Value) -> String {
    request["kind"] = json!({"group": "", "version": "v1", "kind": "Pod"});
    json!({"request": request}).to_string()
}

/// All that a user could see of an evaluation.
fn outcome(set: &PolicySet, phase: Phase, body: &str, detail: Detail) -> Value {
    let review = partial::parse_review(body.as_bytes(), &|_| detail).unwrap();
    let request = &review["request"];
    let evaluation = run(set, phase, request);
    let reasons: Vec<_> = evaluation.findings.iter().map(|it| it.reasons()).collect();
    let patched = evaluation.patched.as_ref();
    let patch = patched.map(|patched| to_json_patch(&diff(&request["object"], patched)));
    json!({"results": results(&evaluation), "reasons": reasons, "patch": patch})
}

#[test]
fn verdicts_and_patches_are_the_same_as_for_the_whole_review() {
    const CASES: usize = 3_000;
    let mut random = Rng::with_seed(1);
    let body = review_with_managed_fields();
    let mut partial_count = 0;
    let mut dependent_count = 0;
    for _ in 0..CASES {
        let documents = random_documents(&mut random);
        if documents.iter().any(|it| dialect::compile(it).is_err()) {
            continue;
        }
        let set = compile(&documents);
        for phase in [Phase::Mutate, Phase::Validate] {
            let whole = outcome(&set, phase, &body, Detail::Whole);
            let detail = set.needed_detail(phase, "Pod");
            assert_eq!(
                outcome(&set, phase, &body, detail),
                whole,
                "{}",
                json!(documents)
            );

            let without = outcome(&set, phase, &body, Detail::WithoutManagedFields);
            partial_count += usize::from(!matches!(detail, Detail::Identity | Detail::Whole));
            dependent_count += usize::from(without != whole);
        }
    }
    // The comparison proves little unless many rules read the managed fields, and many do not.
    assert!(partial_count > CASES / 4, "{partial_count}");
    assert!(dependent_count > CASES / 10, "{dependent_count}");
}

/// Rules in which `LIST` stands for a list of a loop, `QUERY` for an expression that continues
/// from a map, and `PATTERN` for a pattern.
const SELECTIVE_RULES: &[&str] = &[
    "validate: {pattern: {spec: PATTERN}}",
    "validate: {anyPattern: [{spec: PATTERN}, {spec: {c: [PATTERN]}}]}",
    "validate: {message: '{{ request.object.spec.QUERY }}', deny: {}}",
    "validate: {message: '{{ request.oldObject.spec.c[].QUERY }}', deny: {}}",
    "validate: {foreach: [{list: 'LIST', pattern: PATTERN}]}",
    "validate: {foreach: [{list: 'LIST', elementScope: false, pattern: {spec: PATTERN}}]}",
    "validate: {message: '{{ element.QUERY }}', foreach: [{list: 'LIST', deny: {}}]}",
    "validate: {message: '{{ element0.QUERY }} {{ element.a }}', \
      foreach: [{list: 'LIST', foreach: [{list: element.c, deny: {}}]}]}",
    "validate: {foreach: [{list: 'LIST', foreach: [{list: element.c, pattern: PATTERN}]}]}",
    "validate: {message: '{{ v }}', foreach: [{list: 'LIST', deny: {}, \
      context: [{name: v, variable: {jmesPath: 'element.QUERY'}}]}]}",
    "validate: {foreach: [{list: 'LIST', deny: {conditions: \
      [{key: '{{ element.QUERY || `0` }}', operator: NotEquals, value: 1}]}}]}",
];
const LISTS: &[&str] = &[
    "request.object.spec.c",
    "request.object.spec.b",
    "request.object.spec.[b, c][]",
    "request.object.spec.c[?a].b",
    "request.object.spec.c[?b]",
    "request.object.spec.c || request.object.spec.b",
    "request.object.spec.*",
    "[request.object.spec]",
];
const QUERIES: &[&str] = &[
    "a",
    "b.a",
    "b.b.b.a",
    "b || `7`",
    "b && `7`",
    "b | !@",
    "b | length(@ || `[]`)",
    "keys(@)",
    "c[].a",
    "c[0].b | type(@)",
    "c[?a == `1`].name",
    "c[*].keys(@)[]",
    "[a, b.b][1].a",
    "{k: b}.k.a",
    "b.*",
];

/// A map in which `a` is a number, `b` a map and `c` a list of maps. Each may be missing.
fn random_map(random: &mut Rng, depth: usize) -> Value {
    let mut map = json!({"a": random.u8(..2), "name": "n", "d": {"e": 1}});
    if depth > 0 {
        map["b"] = random_map(random, depth - 1);
        map["c"] = (0..random.u8(..3))
            .map(|_| random_map(random, depth - 1))
            .collect();
    }
    map.map_mut(&[]).retain(|_, _| random.u8(..4) > 0);
    map
}

/// A pattern that mostly has the types of [`random_map`].
fn random_pattern(random: &mut Rng, depth: usize) -> Value {
    let field = |_| {
        let (key, value) = match random.u8(..if depth == 0 { 2 } else { 6 }) {
            0 => ("a", json!(1)),
            1 => ("b", json!("*")),
            2 => ("b", random_pattern(random, depth - 1)),
            3 if random.bool() => ("c", random_pattern(random, depth - 1)),
            3 => ("b", json!([random_pattern(random, depth - 1)])),
            _ => ("c", json!([random_pattern(random, depth - 1)])),
        };
        let anchor = pick(
            random,
            &["K", "K", "=(K)", "=(K)", "(K)", "X(K)", "<(K)", "^(K)"],
        );
        (anchor.replace('K', key), value)
    };
    (0..2).map(field).collect()
}

#[test]
fn rules_that_read_some_fields_give_the_same_results_without_the_others() {
    const CASES: usize = 3_000;
    let mut random = Rng::with_seed(1);
    let mut selected_count = 0;
    for _ in 0..CASES {
        let rule = pick(&mut random, SELECTIVE_RULES)
            .replace("LIST", pick(&mut random, LISTS))
            .replace("QUERY", pick(&mut random, QUERIES))
            .replace("PATTERN", &random_pattern(&mut random, 2).to_string());
        let mut documents = vec![policy_with_rule(&rule)];
        documents[0]["spec"]["validationFailureAction"] = "Enforce".into();
        if random.u8(..5) == 0 {
            let path = format!("spec.{} || `[]`", pick(&mut random, QUERIES));
            documents.push(yaml(&CLASSIC_EXCEPTION.replace("PATH", &path)));
        }
        if documents.iter().any(|it| dialect::compile(it).is_err()) {
            continue;
        }

        let [old, new] = [(); 2].map(|()| pod_with(&json!({"spec": random_map(&mut random, 3)})));
        let body = review_of(update(old, new));
        let set = compile(&documents);
        let detail = set.needed_detail(Phase::Validate, "Pod");
        selected_count += usize::from(matches!(detail, Detail::Selected(_)));
        assert_eq!(
            outcome(&set, Phase::Validate, &body, detail),
            outcome(&set, Phase::Validate, &body, Detail::Whole),
            "{} {body}",
            json!(documents)
        );
    }
    assert!(selected_count > CASES / 2, "{selected_count}");
}

#[test]
fn the_detail_is_the_most_that_a_rule_for_the_kind_and_phase_needs() {
    let rules = yaml_list(
        "
        - validate: {pattern: {spec: {containers: [{image: '?*'}]}}}
        - name: ports
          validate: {foreach: [{list: request.object.spec.containers, pattern: {X(ports): 1}}]}
        - name: jobs
          match: {resources: {kinds: [Job]}}
          validate: {pattern: {metadata: {managedFields: [{manager: helm}]}}}
        - name: all
          match: {resources: {kinds: ['*']}}
          mutate: {patchesJson6902: '[{op: add, path: /metadata/labels/a, value: b}]'}
        ",
    );
    let set = compile(&[policy_with_rules(rules)]);
    for (phase, kind, expected) in [
        (Phase::Validate, "Job", Detail::Whole),
        (Phase::Validate, "Service", Detail::Identity),
        (Phase::Mutate, "Job", Detail::WithoutManagedFields),
        (Phase::Background, "Pod", Detail::Identity),
    ] {
        assert_eq!(set.needed_detail(phase, kind), expected, "{phase:?} {kind}");
    }

    let container = json!({"name": "a", "image": "b", "ports": [80], "args": ["c"]});
    let body = review_of(create(pod_with(
        &json!({"spec": {"containers": [container], "os": {}}}),
    )));
    let choose = |_: &Value| set.needed_detail(Phase::Validate, "Pod");
    assert_eq!(
        partial::parse_review(body.as_bytes(), &choose).unwrap()["request"]["object"]["spec"],
        json!({"containers": [{"name": "a", "image": "b", "ports": [80]}]})
    );
}
