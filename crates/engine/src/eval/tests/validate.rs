use super::*;

const TWO_CONTAINERS: &str = "{spec: {containers: [{name: a, image: 'a:latest'}, {name: b, image: 'b:1'}, {name: c, image: 'c:latest'}]}}";

#[test]
fn messages_are_kyvernos() {
    let cases = [
        (
            "message: Pin it, pattern: {spec: {containers: [{image: '!*:latest'}]}}",
            "fail: validation error: Pin it. rule r failed at path /spec/containers/0/image/",
        ),
        (
            "anyPattern: [{a: 1}, {(b): 1}, {c: 1}]",
            "fail: validation error: rule r[0] failed at path /a/ rule r[2] failed at path /c/",
        ),
        (
            "anyPattern: [{a: 1}, {kind: Pod}]",
            "pass: validation rule 'r' anyPattern[1] passed.",
        ),
        ("deny: {}", "fail: validation error: rule r failed"),
        (
            "message: 'No {{ request.object.kind }}', deny: {conditions: {any: [{key: 1, operator: Equals, value: 1, message: at all}]}}",
            "fail: No Pod; at all",
        ),
        (
            "deny: {conditions: {any: []}}",
            "pass: validation rule 'r' passed.",
        ),
        (
            "pattern: {kind: '$(./../z)', =(z): Pod}",
            "pass: validation rule 'r' passed.",
        ),
        (
            "pattern: {a: '{{ request.object.a }}'}",
            r#"error: variable substitution failed: failed to resolve request.object.a at path /a: JMESPath query failed: Unknown key "a" in path"#,
        ),
        (
            "assert: {object: {kind: Service}}",
            r#"fail: object.kind: Invalid value: "Pod": Expected value: "Service""#,
        ),
    ];
    for (validate, wanted) in cases {
        let set = pod_rule(&format!("validate: {{{validate}}}"));
        assert_eq!(
            told(&run(&set, Phase::Validate, &create(pod(TWO_CONTAINERS)))),
            [wanted]
        );
    }
}

#[test]
fn a_loop_names_every_element_that_fails() {
    let deny =
        "deny: {conditions: [{key: '{{ element.image }}', operator: Equals, value: '*:latest'}]}";
    let set = pod_rule(&format!(
        "validate: {{message: '{{{{ element.name }}}}', foreach: [{{list: request.object.spec.containers, {deny}}}]}}"
    ));
    let outcome = run(&set, Phase::Validate, &create(pod(TWO_CONTAINERS)));
    assert_eq!(told(&outcome), ["fail: validation failure: a"]);
    assert_eq!(
        outcome.findings[0].reasons(),
        [
            r#"spec.containers[a]: denied because "a:latest" matches "*:latest""#,
            r#"spec.containers[c]: denied because "c:latest" matches "*:latest""#
        ]
    );
}

#[test]
fn what_loops_come_to() {
    let request = create(pod(
        "{spec: {rows: [{cells: [1, 2]}, null, {}, {cells: [3]}]}}",
    ));
    let is = |key: &str, value: &str| {
        format!(
            "deny: {{conditions: [{{key: '{{{{ {key} }}}}', operator: Equals, value: {value}}}]}}"
        )
    };
    let cases = [
        (
            format!("list: request.object.spec.absent, {}", is("element", "1")),
            "",
        ),
        (
            format!(
                "list: length(request.object.spec.absent), {}",
                is("element", "1")
            ),
            "error",
        ),
        (
            format!(
                "list: request.object.spec.rows, {}",
                is("element.cells", "[9]")
            ),
            "error",
        ),
        (
            format!(
                "list: request.object.spec.rows, {}",
                is("element.cells", "[3]")
            ),
            "fail",
        ),
        (
            format!(
                "list: request.object.spec.rows, foreach: [{{list: element.cells, {}}}]",
                is("[elementIndex0, element1]", "[3, 3]")
            ),
            "fail",
        ),
        (
            "list: request.object.spec.rows, pattern: {=(cells): '>0'}".into(),
            "pass",
        ),
        (
            "list: request.object.spec.rows, elementScope: false, pattern: {kind: Pod}".into(),
            "pass",
        ),
    ];
    for (each, status) in cases {
        assert_eq!(
            statuses(
                &pod_rule(&format!("validate: {{foreach: [{{{each}}}]}}")),
                &request
            ),
            status,
            "{each}"
        );
    }
}

#[test]
fn on_a_deletion_only_deny_runs() {
    let deletion = json!({"operation": "DELETE", "object": null, "oldObject": pod("{}")});
    assert_eq!(
        statuses(&pod_rule("validate: {pattern: {a: 1}}"), &deletion),
        ""
    );
    let deny = "validate: {deny: {conditions: [{key: '{{ request.object.metadata.name }}', operator: Equals, value: web}]}}";
    assert_eq!(statuses(&pod_rule(deny), &deletion), "fail");
}

#[test]
fn an_existing_violation_does_not_block_an_update() {
    let good = pod("{spec: {a: 1}}");
    let bad = pod("{spec: {a: 2}}");
    let set = |more: &str| {
        pod_rule(&format!(
            "validate: {{failureAction: Enforce, pattern: {{spec: {{a: 1}}}}, {more}}}"
        ))
    };
    assert_eq!(
        statuses(&set(""), &update(bad.clone(), bad.clone())),
        "skip"
    );
    assert_eq!(statuses(&set(""), &update(good, bad.clone())), "fail");
    assert_eq!(
        statuses(
            &set("allowExistingViolations: false"),
            &update(bad.clone(), bad)
        ),
        "fail"
    );
}

#[test]
fn whose_action_counts() {
    let enforces = |policy: &str, rule: &str| {
        let document = cluster_policy(&format!(
            "{{name: r, {PODS}, validate: {{deny: {{}}, {rule}}}}}"
        ));
        run(
            &set_of(&[overlaid(document, &format!("{{spec: {{{policy}}}}}"))]),
            Phase::Validate,
            &create(pod("{}")),
        )
        .findings[0]
            .enforces
    };
    let overrides = |action| format!("[{{action: {action}, namespaces: ['s*']}}]");
    assert!(!enforces("", "") && enforces("validationFailureAction: enforce", ""));
    assert!(!enforces(
        "validationFailureAction: Enforce",
        "failureAction: Audit"
    ));
    assert!(enforces(
        &format!("validationFailureActionOverrides: {}", overrides("Enforce")),
        ""
    ));
    assert!(!enforces(
        &format!("validationFailureActionOverrides: {}", overrides("Enforce")),
        "failureAction: Audit"
    ));
    assert!(!enforces(
        &format!("validationFailureActionOverrides: {}", overrides("Audit")),
        "failureAction: Enforce"
    ));
    assert!(enforces(
        "",
        &format!("failureActionOverrides: {}", overrides("Enforce"))
    ));
    assert!(enforces(
        "validationFailureActionOverrides: [{action: Enforce}]",
        ""
    ));
    assert!(enforces(
        "",
        "failureActionOverrides: [{action: Audit, namespaces: [other]}, {action: Enforce}]"
    ));
    assert!(enforces(
        "",
        "failureAction: Enforce, failureActionOverrides: [{action: Audit, namespaces: []}]"
    ));
    // The labels cannot be read here, so the override that would relax it does not.
    assert!(enforces(
        "",
        "failureAction: Enforce, failureActionOverrides: [{action: Audit, namespaceSelector: {matchLabels: {a: b}}}]"
    ));
}

#[test]
fn an_exception_can_lift_part_of_a_pod_security_rule() {
    let policy = cluster_policy(&format!(
        "{{name: r, {PODS}, validate: {{podSecurity: {{level: baseline}}}}}}"
    ));
    let exception = yaml(&format!(
        "{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: e}}, spec: \
         {{exceptions: [{{policyName: p, ruleNames: [r]}}], {PODS}, podSecurity: [{{controlName: Host Namespaces}}]}}}}"
    ));
    let set = set_of(&[policy, exception]);
    let status = |spec: &str| statuses(&set, &create(pod(&format!("{{spec: {spec}}}"))));
    assert_eq!(
        [
            status("{}"),
            status("{hostPID: true}"),
            status("{hostPID: true, volumes: [{hostPath: {}}]}")
        ],
        ["pass", "skip", "fail"]
    );
}

#[test]
fn no_value_of_a_secret_is_shown() {
    let secret =
        yaml("{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {key: aHVudGVyMg==}}");
    let key = "request.object.data.key";
    for validate in [
        format!(
            "message: '{{{{ {key} }}}} {{{{ base64_decode({key}) }}}}', pattern: {{data: {{key: other}}}}"
        ),
        format!(
            "deny: {{conditions: [{{key: '{{{{ to_upper({key}) }}}}', operator: Equals, value: '*'}}]}}"
        ),
        format!(
            "deny: {{conditions: [{{key: '{{{{ parse_json({key}) }}}}', operator: Equals, value: '*'}}]}}"
        ),
        "assert: {object: {data: {(to_upper(key)): other}}}".into(),
    ] {
        let set = policy_set(&format!(
            "{{name: r, match: {{resources: {{kinds: [Secret]}}}}, validate: {{{validate}}}}}"
        ));
        let outcome = run(&set, Phase::Validate, &create(secret.clone()));
        let said =
            format!("{:?} {:?}", told(&outcome), outcome.findings[0].reasons()).to_lowercase();
        assert!(
            !said.contains("pass:") && !said.contains("ahvudgvymg") && !said.contains("hunter2"),
            "{said}"
        );
    }
}

#[test]
fn a_long_rule_asks_for_time_and_an_endless_one_is_an_error() {
    let set = |doublings| {
        let key = format!(
            "{{{{ request.object{} | length(@) }}}}",
            " | [@, @]".repeat(doublings)
        );
        pod_rule(&format!(
            "validate: {{deny: {{conditions: [{{key: '{key}', operator: Equals, value: 0}}]}}}}"
        ))
    };
    let long = set(16);
    let (outcome, rounds) = settle(&long, Phase::Validate, &create(pod("{}")), |_| {
        Err(LookupError::failed(""))
    });
    assert_eq!(
        (outcome.findings[0].status().name(), rounds.len()),
        ("pass", 1)
    );
    assert!(
        told(&run(&set(60), Phase::Validate, &create(pod("{}"))))[0]
            .starts_with("error: the rule went over its budget")
    );
}

#[test]
fn images_without_attestors_are_judged_by_their_digests() {
    let digest = format!("r.example/a@sha256:{}", "0".repeat(64));
    let cases = [
        ("false", "r.example/a:1", "fail"),
        ("false", &digest, "pass"),
        ("true", &digest, "fail"),
        ("true", "b", ""),
    ];
    for (required, image, wanted) in cases {
        let set = pod_rule(&format!(
            "verifyImages: [{{imageReferences: ['r.example/*'], mutateDigest: false, required: {required}}}]"
        ));
        assert_eq!(
            statuses(
                &set,
                &create(pod(&format!(
                    "{{spec: {{containers: [{{name: c, image: '{image}'}}]}}}}"
                )))
            ),
            wanted
        );
    }
}
