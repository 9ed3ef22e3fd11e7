//! CEL in a ClusterPolicy: `validate.cel` and the webhook's `matchConditions`.

use super::*;

#[test]
fn a_rule_runs_once_for_each_parameter() {
    let rule = "
        validate:
          message: m
          cel:
            paramKind:
              apiVersion: v1
              kind: ConfigMap
            paramRef:
              selector: {}
              parameterNotFoundAction: ACTION
            expressions:
              - expression: params.ok
        ";
    let cases = r#"
        - action: Deny
          parameters: [{ok: true}, {ok: false}]
          result: 'fail: m'
        - action: Deny
          parameters: [{}]
          result: "fail: expression 'params.ok' resulted in error: no such key: ok"
        - action: Deny
          parameters: []
          result: 'error: error in parameterized resource: no params found'
        - action: Allow
          parameters: []
          result: "pass: Validation rule 'r' passed."
        "#;
    for case in yaml_list(cases) {
        let set = compile_rule(&rule.replace("ACTION", case.text(&["action"])));
        let answer = |lookup: &Lookup| match lookup {
            Lookup::Kind { .. } => Ok(json!({"namespaced": true}).into()),
            _ => Ok(case["parameters"].clone().into()),
        };
        let evaluation = run_with(&set, Phase::Validate, &create(pod()), answer);
        assert_eq!(results(&evaluation), [case.text(&["result"])]);
    }
}

#[test]
fn the_authorizer_checks_the_permissions_of_the_requester() {
    let set = compile_rule(
        "
        validate:
          cel:
            expressions:
              - expression: authorizer.requestResource.check('get').allowed()
        ",
    );
    let answer = always(json!({"status": {"allowed": true}}));

    let (evaluation, rounds) = run_in_rounds(&set, Phase::Validate, &create(pod()), answer);

    let Lookup::Api {
        body: Some(body), ..
    } = &rounds[0][0]
    else {
        panic!("{rounds:?}")
    };
    let review = yaml(body);
    let attributes = "
        group: ''
        resource: pods
        subresource: ''
        namespace: shop
        name: web
        verb: get
        ";
    assert_eq!(review["spec"]["user"], "ada");
    assert_eq!(review["spec"]["resourceAttributes"], yaml(attributes));
    assert_eq!(statuses(&evaluation), "pass");
}

#[test]
fn a_scan_tests_the_match_conditions_of_a_webhook_unless_they_need_a_request() {
    let settings = r#"
        spec:
          background: true
          webhookConfiguration:
            matchConditions:
              - name: c
                expression: "EXPRESSION"
        "#;
    // The expression, whether the rule is scanned, and the number of findings.
    let cases = [
        ("object.metadata.name == 'web'", true, 1),
        ("request.namespace != 'shop'", true, 0),
        ("object.absent", true, 1),
        ("request.userInfo.username != 'ada'", false, 0),
        (
            "authorizer.group('').resource('pods').check('get').allowed()",
            false,
            0,
        ),
        ("oldObject == null", false, 0),
    ];
    let cx = EvalContext::at(Timestamp::UNIX_EPOCH);
    let request = create(pod());
    for (expression, is_scanned, finding_count) in cases {
        let settings = settings.replace("EXPRESSION", expression);
        let set = compile(&[overlaid(deny_all_policy(), &settings)]);
        let engine = Engine {
            set: &set,
            cx: &cx,
            mode: Mode::Trigger,
        };

        let findings = engine.scan(&Request::new(&request).unwrap()).unwrap();

        let policy = &set.policies()[0];
        assert_eq!(
            policy.scans_rule(&policy.rules[0]),
            is_scanned,
            "{expression}"
        );
        assert_eq!(findings.len(), finding_count, "{expression}");
    }
}
