//! Classic validate rules.

use super::*;

const CONTAINERS: &str = "
    spec:
      containers:
        - name: a
          image: a:latest
        - name: b
          image: b:1
        - name: c
          image: c:latest
    ";

#[test]
fn messages_match_those_of_kyverno() {
    let cases = r#"
        - validate:
            message: Pin it
            pattern:
              spec:
                containers:
                  - image: '!*:latest'
          result: 'fail: validation error: Pin it. rule r failed at path /spec/containers/0/image/'

        - validate:
            anyPattern:
              - a: 1
              - (b): 1
              - c: 1
          result: >-
            fail: validation error: rule r[0] failed at path /a/ rule r[2] failed at path /c/

        - validate:
            anyPattern:
              - a: 1
              - kind: Pod
          result: "pass: validation rule 'r' anyPattern[1] passed."

        - validate:
            deny: {}
          result: 'fail: validation error: rule r failed'

        - validate:
            message: No {{ request.object.kind }}
            deny:
              conditions:
                any:
                  - key: 1
                    operator: Equals
                    value: 1
                    message: at all
          result: 'fail: No Pod; at all'

        - validate:
            deny:
              conditions:
                any: []
          result: "pass: validation rule 'r' passed."

        - validate:
            pattern:
              kind: $(./../z)
              =(z): Pod
          result: "pass: validation rule 'r' passed."

        - validate:
            pattern:
              a: '{{ request.object.a }}'
          result: >-
            error: variable substitution failed: failed to resolve request.object.a at path /a:
            JMESPath query failed: Unknown key "a" in path

        - validate:
            assert:
              object:
                kind: Service
          result: 'fail: object.kind: Invalid value: "Pod": Expected value: "Service"'
        "#;
    for case in yaml_list(cases) {
        let set = compile_rule(&json!({"validate": case["validate"]}));
        let evaluation = run(&set, Phase::Validate, &create(pod_with(CONTAINERS)));
        assert_eq!(results(&evaluation), [case.text(&["result"])]);
    }
}

#[test]
fn foreach_names_every_element_that_fails() {
    let set = compile_rule(
        "
        validate:
          message: '{{ element.name }}'
          foreach:
            - list: request.object.spec.containers
              deny:
                conditions:
                  - key: '{{ element.image }}'
                    operator: Equals
                    value: '*:latest'
        ",
    );
    let evaluation = run(&set, Phase::Validate, &create(pod_with(CONTAINERS)));
    assert_eq!(results(&evaluation), ["fail: validation failure: a"]);
    assert_eq!(
        evaluation.findings[0].reasons(),
        [
            r#"spec.containers[a]: denied because "a:latest" matches "*:latest""#,
            r#"spec.containers[c]: denied because "c:latest" matches "*:latest""#
        ]
    );
}

#[test]
fn each_difference_of_a_foreach_gets_the_path_of_its_own_element() {
    let set = compile_rule(
        "
        validate:
          foreach:
            - list: request.object.spec.containers
              foreach:
                - list: element.ports
                  pattern: {containerPort: '>1023', protocol: TCP}
            - list: '[{image: request.object.spec.containers[0].image}]'
              pattern: {image: '!*:latest'}
            - list: request.object.spec.containers[:1]
              elementScope: false
              pattern: {spec: {hostPID: false}}
            - list: request.object.spec.containers
              pattern: {image: '!*:latest'}
        ",
    );
    let pod = pod_with(
        "
        spec:
          hostPID: true
          containers:
            - name: a
              image: a:latest
              ports: [{containerPort: 80, protocol: UDP}, {containerPort: 8080, protocol: TCP}]
            - name: b
              image: b:1
              ports: [{containerPort: 8080, protocol: TCP}, {containerPort: 443, protocol: TCP}]
        ",
    );
    let evaluation = run(&set, Phase::Validate, &create(pod));
    let reasons = evaluation.findings[0].reasons();
    let paths = reasons.iter().map(|it| it.split_once(": ").unwrap().0);
    assert_eq!(
        paths.collect::<Vec<_>>(),
        [
            "spec.containers[a].ports[0].containerPort",
            "spec.containers[a].ports[0].protocol",
            "spec.containers[b].ports[1].containerPort",
            // The expression made this element, so the object has no path for it.
            "image",
            "spec.hostPID",
            "spec.containers[a].image",
        ]
    );
}

#[test]
fn foreach_combines_the_results_of_its_elements() {
    let request = create(pod_with(
        "
        spec:
          rows:
            - cells: [1, 2]
            - null
            - {}
            - cells: [3]
        ",
    ));
    let cases = "
        # A list that is absent gives no finding.
        - status: ''
          foreach:
            - list: request.object.spec.absent
              deny:
                conditions:
                  - {key: '{{ element }}', operator: Equals, value: 1}

        - status: error
          foreach:
            - list: length(request.object.spec.absent)
              deny:
                conditions:
                  - {key: '{{ element }}', operator: Equals, value: 1}

        # An error in one list counts only if no element is checked.
        - status: pass
          foreach:
            - list: length(request.object.spec.absent)
              pattern: {a: b}
            - list: request.object.spec.rows
              pattern:
                =(cells): '>0'

        # The row without cells is passed over, as its preconditions cannot be evaluated.
        - status: pass
          foreach:
            - list: request.object.spec.rows
              preconditions:
                all:
                  - {key: '{{ length(element.cells) }}', operator: GreaterThan, value: 0}
              pattern:
                cells: '>0'

        # One row has no cells.
        - status: error
          foreach:
            - list: request.object.spec.rows
              deny:
                conditions:
                  - {key: '{{ element.cells }}', operator: Equals, value: [9]}

        # A failure wins over that error.
        - status: fail
          foreach:
            - list: request.object.spec.rows
              deny:
                conditions:
                  - {key: '{{ element.cells }}', operator: Equals, value: [3]}

        - status: fail
          foreach:
            - list: request.object.spec.rows
              foreach:
                - list: element.cells
                  deny:
                    conditions:
                      - {key: '{{ [elementIndex0, element1] }}', operator: Equals, value: [3, 3]}

        - status: pass
          foreach:
            - list: request.object.spec.rows
              pattern:
                =(cells): '>0'

        - status: pass
          foreach:
            - list: request.object.spec.rows
              elementScope: false
              pattern:
                kind: Pod
        ";
    for case in yaml_list(cases) {
        let set = compile_rule(&json!({"validate": {"foreach": case["foreach"]}}));
        assert_eq!(validate(&set, &request), case["status"], "{case}");
    }
}

#[test]
fn a_deletion_runs_deny_but_not_a_pattern() {
    let deletion = json!({"operation": "DELETE", "object": null, "oldObject": pod()});
    let pattern = "
        validate:
          pattern:
            a: 1
        ";
    let deny = "
        validate:
          deny:
            conditions:
              - key: '{{ request.object.metadata.name }}'
                operator: Equals
                value: web
        ";
    assert_eq!(validate(&compile_rule(pattern), &deletion), "");
    assert_eq!(validate(&compile_rule(deny), &deletion), "fail");
}

#[test]
fn an_existing_violation_does_not_block_an_update() {
    let rule = yaml(
        "
        validate:
          failureAction: Enforce
          pattern:
            spec:
              a: 1
        ",
    );
    let lenient = compile_rule(&rule);
    let strict = compile_rule(&overlaid(
        rule,
        "validate: {allowExistingViolations: false}",
    ));
    let good = pod_with("spec: {a: 1}");
    let bad = pod_with("spec: {a: 2}");

    assert_eq!(
        validate(&lenient, &update(bad.clone(), bad.clone())),
        "skip"
    );
    assert_eq!(validate(&lenient, &update(good, bad.clone())), "fail");
    assert_eq!(validate(&strict, &update(bad.clone(), bad)), "fail");
}

#[test]
fn the_action_of_a_rule_wins_over_that_of_its_policy() {
    let cases = "
        - enforces: false
          spec: {}
          validate: {}

        - enforces: true
          spec:
            validationFailureAction: enforce
          validate: {}

        - enforces: false
          spec:
            validationFailureAction: Enforce
          validate:
            failureAction: Audit

        - enforces: true
          spec:
            validationFailureActionOverrides:
              - action: Enforce
                namespaces: [s*]
          validate: {}

        - enforces: false
          spec:
            validationFailureActionOverrides:
              - action: Enforce
                namespaces: [s*]
          validate:
            failureAction: Audit

        - enforces: false
          spec:
            validationFailureActionOverrides:
              - action: Audit
                namespaces: [s*]
          validate:
            failureAction: Enforce

        - enforces: true
          spec: {}
          validate:
            failureActionOverrides:
              - action: Enforce
                namespaces: [s*]

        - enforces: true
          spec:
            validationFailureActionOverrides:
              - action: Enforce
          validate: {}

        - enforces: true
          spec: {}
          validate:
            failureActionOverrides:
              - action: Audit
                namespaces: [other]
              - action: Enforce

        - enforces: true
          spec: {}
          validate:
            failureAction: Enforce
            failureActionOverrides:
              - action: Audit
                namespaces: []

        # The namespace's labels cannot be read, so the override does not relax the rule.
        - enforces: true
          spec: {}
          validate:
            failureAction: Enforce
            failureActionOverrides:
              - action: Audit
                namespaceSelector:
                  matchLabels:
                    a: b
        ";
    for case in yaml_list(cases) {
        let mut policy = deny_all_policy();
        json::overlay(&mut policy["spec"], &case["spec"]);
        json::overlay(
            &mut policy["spec"]["rules"][0]["validate"],
            &case["validate"],
        );
        let set = compile(&[policy]);
        let evaluation = run(&set, Phase::Validate, &create(pod()));
        assert_eq!(evaluation.findings[0].enforces, case["enforces"], "{case}");
    }
}

#[test]
fn no_value_of_a_secret_is_shown() {
    let secret = yaml(
        "
        apiVersion: v1
        kind: Secret
        metadata:
          name: s
        data:
          key: aHVudGVyMg==
        ",
    );
    let rules = "
        - validate:
            message: '{{ request.object.data.key }} {{ base64_decode(request.object.data.key) }}'
            pattern:
              data:
                key: other
        - validate:
            deny:
              conditions:
                - key: '{{ to_upper(request.object.data.key) }}'
                  operator: Equals
                  value: '*'
        - validate:
            deny:
              conditions:
                - key: '{{ parse_json(request.object.data.key) }}'
                  operator: Equals
                  value: '*'
        - validate:
            assert:
              object:
                data:
                  (to_upper(key)): other
        ";
    for rule in yaml_list(rules) {
        let set = compile_rule(&overlaid(rule, "match: {resources: {kinds: [Secret]}}"));
        let evaluation = run(&set, Phase::Validate, &create(secret.clone()));
        let reasons = evaluation.findings[0].reasons();
        let output = format!("{:?} {reasons:?}", results(&evaluation)).to_lowercase();
        for unexpected in ["pass:", "ahvudgvymg", "hunter2"] {
            assert!(!output.contains(unexpected), "{output}");
        }
    }
}

#[test]
fn a_costly_rule_asks_for_the_full_budget_and_an_endless_one_is_an_error() {
    let rule = "
        validate:
          deny:
            conditions:
              - key: '{{ request.object DOUBLINGS | length(@) }}'
                operator: Equals
                value: 0
        ";
    let doubling = |times| compile_rule(&rule.replace("DOUBLINGS", &" | [@, @]".repeat(times)));
    let request = create(pod());

    let costly = doubling(16);
    let (evaluation, rounds) =
        run_in_rounds(&costly, Phase::Validate, &request, unreachable_cluster);
    assert_eq!(statuses(&evaluation), "pass");
    assert_eq!(rounds.len(), 1);

    let endless = doubling(60);
    let evaluation = run(&endless, Phase::Validate, &request);
    assert!(results(&evaluation)[0].starts_with("error: the rule went over its budget"));
}
