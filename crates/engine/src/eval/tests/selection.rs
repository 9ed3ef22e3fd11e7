use super::*;

fn selects(selection: &str, written: &Value) -> bool {
    let set = policy_set(&format!(
        "{{name: r, validate: {{deny: {{}}}}, {selection}}}"
    ));
    let answer = |lookup: &Lookup| match lookup {
        Lookup::NamespaceLabels(_) => Ok(json!({"tier": "prod"}).into()),
        _ => Ok(json!({"roles": ["shop:editor"], "clusterRoles": ["view"]}).into()),
    };
    !settle(&set, Phase::Validate, written, answer)
        .0
        .findings
        .is_empty()
}

#[test]
fn every_part_of_a_filter() {
    let request = create(pod(
        "{metadata: {labels: {app: web}, annotations: {a/b: c}}}",
    ));
    let cases = [
        ("names: ['w?b']", "", true),
        ("name: db", "", false),
        ("namespaces: ['sh*']", "", true),
        ("operations: [UPDATE]", "", false),
        ("annotations: {'a/*': '*'}", "", true),
        ("selector: {matchLabels: {app: db}}", "", false),
        ("namespaceSelector: {matchLabels: {tier: prod}}", "", true),
        ("namespaceSelector: {matchLabels: {tier: dev}}", "", false),
        ("", "subjects: [{kind: Group, name: 'dev*'}]", true),
        (
            "",
            "subjects: [{kind: ServiceAccount, namespace: shop, name: ada}]",
            false,
        ),
        ("", "roles: ['shop:editor']", true),
        ("", "roles: ['shop:editor'], clusterRoles: [admin]", false),
    ];
    for (resources, user, holds) in cases {
        let filter = format!("{{resources: {{kinds: [Pod], {resources}}}, {user}}}");
        assert_eq!(
            selects(&format!("match: {{all: [{filter}]}}"), &request),
            holds,
            "{filter}"
        );
        assert_eq!(
            selects(&format!("{PODS}, exclude: {filter}"), &request),
            !holds,
            "{filter}"
        );
    }
}

#[test]
fn a_namespace_goes_by_its_own_name_and_has_no_namespace_labels() {
    let request = overlaid(
        create(yaml(
            "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
        )),
        "{namespace: shop}",
    );
    assert!(selects(
        "match: {resources: {kinds: [Namespace], namespaces: [shop]}}",
        &request
    ));
    assert!(!selects(
        "match: {resources: {kinds: [Namespace], namespaceSelector: {}}}",
        &request
    ));
}

#[test]
fn a_failed_lookup_is_an_error_and_not_a_mismatch() {
    let set = policy_set(
        "{name: r, match: {resources: {kinds: [Pod], namespaceSelector: {matchLabels: {a: b}}}}, validate: {deny: {}}}",
    );
    assert_eq!(statuses(&set, &create(pod("{}"))), "error");
}

#[test]
fn a_namespaced_policy_sees_only_its_namespace() {
    let rule = "{name: r, match: {resources: {kinds: [Pod, Namespace]}}, validate: {deny: {}}}";
    let set = set_of(&[overlaid(
        cluster_policy(rule),
        "{kind: Policy, metadata: {namespace: shop}}",
    )]);
    assert_eq!(statuses(&set, &create(pod("{}"))), "fail");
    assert_eq!(
        statuses(&set, &create(pod("{metadata: {namespace: other}}"))),
        ""
    );
    let namespace = create(yaml(
        "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
    ));
    assert_eq!(
        statuses(&set, &overlaid(namespace, "{namespace: shop}")),
        ""
    );
}

#[test]
fn copies_for_controllers_read_the_pod_template() {
    let set = pod_rule(
        "preconditions: [{key: '{{ request.object.metadata.labels.app }}', operator: Equals, value: web}], \
         validate: {pattern: {spec: {hostname: fixed}}}",
    );
    let template = "{template: {metadata: {labels: {app: web}}, spec: {}}}";
    let cron_job = yaml(&format!(
        "{{apiVersion: batch/v1, kind: CronJob, spec: {{jobTemplate: {{spec: {template}}}}}}}"
    ));
    assert_eq!(
        told(&run(&set, Phase::Validate, &create(cron_job))),
        [
            "fail: validation error: rule autogen-cronjob-r failed at path /spec/jobTemplate/spec/template/spec/hostname/"
        ]
    );
}

#[test]
fn apply_rules_one_stops_at_the_first_rule_with_an_opinion() {
    let rule =
        |name, pattern| format!("{{name: {name}, {PODS}, validate: {{pattern: {pattern}}}}}");
    let rules = [
        rule("a", "{(spec): 1}"),
        rule("b", "{kind: Pod}"),
        rule("c", "{kind: Other}"),
    ]
    .join(", ");
    assert_eq!(
        statuses(&policy_set(&rules), &create(pod("{}"))),
        "skip,pass,fail"
    );
    assert_eq!(
        statuses(
            &set_of(&[overlaid(
                cluster_policy(&rules),
                "{spec: {applyRules: One}}"
            )]),
            &create(pod("{}"))
        ),
        "skip,pass"
    );
}

#[test]
fn an_exception_lifts_only_what_it_names_while_it_lasts() {
    let with = |changes: &str| {
        let exception = "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: ops}, spec: \
                         {exceptions: [{policyName: p, ruleNames: ['r*']}], match: {any: [{resources: {names: [web]}}]}}}";
        let policy = cluster_policy(&format!("{{name: r, {PODS}, validate: {{deny: {{}}}}}}"));
        statuses(
            &set_of(&[policy, overlaid(yaml(exception), changes)]),
            &create(pod("{}")),
        )
    };
    assert_eq!(with("{}"), "skip");
    assert_eq!(
        with("{metadata: {labels: {cleanup.kyverno.io/ttl: '2030-02-01'}}}"),
        "skip"
    );
    for changes in [
        "{spec: {exceptions: [{policyName: other, ruleNames: [r]}]}}",
        "{spec: {match: {any: [{resources: {names: [web], operations: [UPDATE]}}]}}}",
        "{spec: {conditions: {all: [{key: '{{ request.object.missing }}', operator: Equals, value: 1}]}}}",
        "{metadata: {labels: {cleanup.kyverno.io/ttl: 2030-01-31T115900Z}}}",
        "{metadata: {creationTimestamp: '2030-01-29T12:00:00Z', labels: {cleanup.kyverno.io/ttl: 1d12h}}}",
    ] {
        assert_eq!(with(changes), "fail", "{changes}");
    }
}

#[test]
fn an_exception_in_error_leaves_the_others_in_force() {
    let policy = cluster_policy(&format!("{{name: r, {PODS}, validate: {{deny: {{}}}}}}"));
    let sound = yaml(&format!(
        "{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: e}}, \
         spec: {{exceptions: [{{policyName: p, ruleNames: [r]}}], {PODS}}}}}"
    ));
    let conditions = "{spec: {conditions: {all: [{key: '{{ request.object.missing }}', operator: Equals, value: 1}]}}}";
    let faulty = overlaid(sound.clone(), conditions);
    for documents in [
        [policy.clone(), faulty.clone(), sound.clone()],
        [policy, sound, faulty],
    ] {
        assert_eq!(statuses(&set_of(&documents), &create(pod("{}"))), "skip");
    }
}

#[test]
fn a_confined_exception_reaches_neither_past_its_namespace_nor_into_what_a_rule_looks_up() {
    let status = |key: &str, object: Value| {
        let context = "context: [{name: vault, configMap: {namespace: vault, name: c}}]";
        let rule = format!(
            "{{name: r, match: {{resources: {{kinds: [Pod, Namespace]}}}}, {context}, validate: {{deny: {{}}}}}}"
        );
        let document = yaml(&format!(
            "{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: e, namespace: shop}}, spec: \
             {{exceptions: [{{policyName: p, ruleNames: [r]}}], match: {{any: [{{resources: {{names: ['*']}}}}]}}, \
             conditions: {{all: [{{key: '{key}', operator: Equals, value: 'w*'}}]}}}}}}"
        ));
        let mut exception = dialect::compile_exception(&document).unwrap();
        exception.confined_to = Some("shop".into());
        let set = PolicySet::new(
            policy_set(&rule).policies().to_vec(),
            vec![exception.into()],
        );
        let mut written = create(object);
        written["namespace"] = "shop".into();
        let answer = |_: &Lookup| Ok(json!({"data": {"key": "word"}}).into());
        settle(&set, Phase::Validate, &written, answer).0.findings[0]
            .status()
            .name()
    };
    assert_eq!(
        status("{{ request.object.metadata.name }}", pod("{}")),
        "skip"
    );
    assert_eq!(status("{{ vault.data.key }}", pod("{}")), "fail");
    assert_eq!(status("word", pod("{metadata: {namespace: bank}}")), "fail");
    assert_eq!(
        status(
            "word",
            yaml("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
        ),
        "fail"
    );
}
