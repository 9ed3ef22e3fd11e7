//! Rules that are written in CEL.

use lintel_object::ObjectId;

use super::*;
use crate::eval::{Finding, WriteKind};
use crate::report;

/// A MutatingPolicy's spec that sets `data.k` in every stored ConfigMap.
const MUTATE_CONFIG_MAPS: &str = r#"
    evaluation:
      mutateExisting:
        enabled: true
    targetMatchConstraints:
      resourceRules:
        - apiGroups: ['']
          apiVersions: [v1]
          resources: [configmaps]
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration:
          expression: "Object{data: {'k': 'v'}}"
    "#;

fn policy_with_validation(kind: &str, expression: &str) -> Value {
    cel_policy(kind, &json!({"validations": [{"expression": expression}]}))
}

/// A PolicyException for the policy `p` of this kind, with `spec` merged in.
fn exception(name: &str, policy_kind: &str, spec: &Value) -> Value {
    let refs = json!({"policyRefs": [{"kind": policy_kind, "name": "p"}]});
    json!({
        "apiVersion": "policies.kyverno.io/v1",
        "kind": "PolicyException",
        "metadata": {"name": name},
        "spec": overlaid(refs, spec),
    })
}

fn config_map(namespace: &str, name: &str) -> Value {
    pod_with(&json!({"kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}}))
}

/// The results of creating `object`, joined by semicolons.
fn validation_results(documents: &[Value], object: Value) -> String {
    results(&run(&compile(documents), Phase::Validate, &create(object))).join("; ")
}

#[test]
fn the_first_validation_that_is_not_true_decides() {
    let cases = r#"
        - spec:
            validations:
              - expression: oldObject == {} && request.name == "web"
          result: 'pass: success'

        - spec:
            validations:
              - expression: 'true'
              - expression: 'false'
              - expression: 1/0 > 1
          result: 'fail: CEL expression validation failed at index 1'

        - spec:
            validations:
              - expression: 'false'
                message: m
                messageExpression: object.kind
          result: 'fail: Pod'

        - spec:
            validations:
              - expression: object.gone
          result: 'error: error: no such key: gone'

        - spec:
            matchConditions:
              - name: a
                expression: object.gone
            validations:
              - expression: 'false'
          result: 'error: failed to load context: no such key: gone'

        - spec:
            failurePolicy: Ignore
            matchConditions:
              - name: a
                expression: object.gone
            validations:
              - expression: 'false'
          result: 'skip: skip'
        "#;
    for case in yaml_list(cases) {
        let policy = cel_policy("ValidatingPolicy", &case["spec"]);
        assert_eq!(
            validation_results(&[policy], pod()),
            case["result"],
            "{case}"
        );
    }
}

#[test]
fn a_failed_lookup_is_an_error_and_not_a_mismatch() {
    let policy = cel_policy(
        "ValidatingPolicy",
        "
        matchConstraints:
          namespaceSelector:
            matchLabels:
              a: b
        validations:
          - expression: 'true'
        ",
    );
    let result = validation_results(&[policy], pod());
    assert!(
        result.starts_with("error: failed to read the namespace"),
        "{result}"
    );
}

#[test]
fn a_missing_object_is_null_but_a_failed_lookup_is_an_error() {
    let get = "resource.get('v1', 'configmaps', 'x', 'a')";
    let result = |expression: String, answer: &dyn Fn(&Lookup) -> Answer| {
        let set = compile(&[policy_with_validation("ValidatingPolicy", &expression)]);
        statuses(&run_with(&set, Phase::Validate, &create(pod()), answer))
    };
    let missing = always(Value::Null);
    let is_null = format!("type({get}) == type(null)");

    assert_eq!(result(is_null.clone(), &missing), "pass");
    assert_eq!(
        result(format!("{get}.?data.k.orValue(true)"), &missing),
        "pass"
    );
    assert_eq!(result(format!("{get}.data == {{}}"), &missing), "error");
    assert_eq!(result(is_null, &unreachable_cluster), "error");
}

#[test]
fn a_result_has_the_audit_annotations_and_the_index_of_its_validation() {
    let properties = |second_validation: &str| {
        let spec = json!({
            "validations": [{"expression": "true"}, {"expression": second_validation}],
            "auditAnnotations": [{"key": "kind", "valueExpression": "object.kind"}],
        });
        let set = compile(&[cel_policy("ValidatingPolicy", &spec)]);
        let evaluation = run(&set, Phase::Validate, &create(pod()));
        let mut properties = evaluation.findings[0].report_properties();
        properties.remove("process");
        json!(properties)
    };
    assert_eq!(properties("true"), json!({"kind": "Pod"}));
    assert_eq!(
        properties("false"),
        json!({"kind": "Pod", "cel.validationIndex": "1"})
    );
    assert_eq!(properties("object.gone")["cel.validationIndex"], "1");
}

#[test]
fn the_lookups_of_a_loop_take_one_round() {
    let expression = "['a', 'b'].all(name, resource.Get('v1', 'configmaps', 'x', name).ok)";
    let set = compile(&[policy_with_validation("ValidatingPolicy", expression)]);
    let answer = always(json!({"ok": true}));

    let (evaluation, rounds) = run_in_rounds(&set, Phase::Validate, &create(pod()), answer);

    let lookup = |name| Lookup::Object(ObjectId::new("v1", "ConfigMap", "x", name));
    assert_eq!(results(&evaluation), ["pass: success"]);
    assert_eq!(rounds, [[lookup("a"), lookup("b")]]);
}

#[test]
fn a_namespaced_policy_validates_and_reads_only_in_its_namespace() {
    let kind = "NamespacedValidatingPolicy";
    let elsewhere = pod_with("metadata: {namespace: other}");
    assert_eq!(
        validation_results(&[policy_with_validation(kind, "false")], elsewhere),
        ""
    );

    for expression in [
        "resource.Get('v1', 'secrets', 'other', 's') != null",
        "resource.List('v1', 'secrets', '') != null",
        "http.Get('https://a.example') != null",
    ] {
        let result = validation_results(&[policy_with_validation(kind, expression)], pod());
        assert!(
            result.contains("is outside the NamespacedValidatingPolicy's namespace shop"),
            "{result}"
        );
    }
}

#[test]
fn a_namespaced_policy_generates_only_in_its_namespace() {
    let set = compile(&[cel_policy(
        "NamespacedGeneratingPolicy",
        "
        generate:
          - expression: generator.Apply('other', [object])
        ",
    )]);
    let evaluation = run(&set, Phase::Background, &create(pod()));
    assert!(results(&evaluation)[0].contains("is outside"));
    assert!(evaluation.findings[0].writes.is_empty());
}

#[test]
fn an_exception_exempts_a_request_or_passes_values_to_the_policy() {
    let policy = policy_with_validation(
        "ValidatingPolicy",
        "object.metadata.name in exceptions.allowedValues",
    );
    let cases = "
        - exceptions:
            a: {}
          result: 'skip: rule is skipped due to policy exception: a'

        - exceptions:
            a:
              reportResult: pass
          result: 'pass: rule is passed due to policy exception: a'

        - exceptions:
            a:
              allowedValues: [web]
          result: 'pass: success'

        - exceptions:
            a: {}
            b:
              allowedValues: [db]
          result: skip

        - exceptions:
            a:
              expiresAt: '2000-01-01T00:00:00Z'
          result: fail

        - exceptions:
            a:
              expiresAt: '2999-01-01T00:00:00Z'
              properties: {ticket: '12'}
          result: skip

        - exceptions:
            a:
              matchConditions:
                - name: m
                  expression: object.gone
          result: fail
        ";
    for case in yaml_list(cases) {
        let mut documents: Vec<_> = case
            .entries(&["exceptions"])
            .map(|(name, spec)| exception(name, "ValidatingPolicy", spec))
            .collect();
        documents.push(policy.clone());
        let result = validation_results(&documents, pod());
        assert!(result.starts_with(case.text(&["result"])), "{result}");
    }
}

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
fn mutations_see_earlier_ones_and_apply_to_the_template_of_a_controller() {
    let set = compile(&[cel_policy(
        "MutatingPolicy",
        "
        variables:
          - name: labels
            expression: object.metadata.labels
        mutations:
          - patchType: ApplyConfiguration
            applyConfiguration:
              expression: >-
                Object{metadata: {'labels': {'a': object.metadata.name}}}
          - patchType: JSONPatch
            jsonPatch:
              expression: >-
                [JSONPatch{op: 'add', path: '/spec/b', value: variables.labels.a}]
          # The test fails, so this patch is discarded.
          - patchType: JSONPatch
            jsonPatch:
              expression: >-
                [JSONPatch{op: 'remove', path: '/spec/b'}, JSONPatch{op: 'test', path: '/kind'}]
        ",
    )]);
    let job = pod_with(
        "
        apiVersion: batch/v1
        kind: Job
        spec:
          template:
            spec: {}
        ",
    );
    let expected = overlaid(
        job.clone(),
        "
        spec:
          template:
            metadata:
              labels:
                a: web
            spec:
              b: web
        ",
    );
    assert_eq!(
        run(&set, Phase::Mutate, &create(job)).patched,
        Some(expected)
    );
}

#[test]
fn targets_of_any_version_are_listed_in_the_first_version_that_serves_them() {
    let spec = overlaid(
        yaml(MUTATE_CONFIG_MAPS),
        "
        targetMatchConstraints:
          resourceRules:
            - apiGroups: [example.com]
              apiVersions: ['*']
              resources: [widgets]
        ",
    );
    let set = compile(&[cel_policy("MutatingPolicy", &spec)]);
    let widget = pod_with(&json!({"apiVersion": "example.com/v1", "kind": "Widget"}));
    let answer = |lookup: &Lookup| {
        let Lookup::Api { path, .. } = lookup else {
            return Ok(Value::Null.into());
        };
        let response = match path.as_str() {
            "/apis/example.com" => yaml(
                "
                versions:
                  - version: v2
                  - version: v1
                  - version: v1beta1
                ",
            ),
            "/apis/example.com/v2" => yaml("resources: [{name: gadgets}]"),
            "/apis/example.com/v1" => yaml("resources: [{name: widgets}]"),
            "/apis/example.com/v1/widgets" => json!({"items": [widget]}),
            _ => panic!("{path} is not needed"),
        };
        Ok(response.into())
    };

    let evaluation = run_with(&set, Phase::Background, &create(pod()), answer);

    let writes = &evaluation.findings[0].writes;
    assert_eq!(writes.len(), 1);
    assert_eq!(writes[0].object, overlaid(widget, "data: {k: v}"));
}

#[test]
fn a_confined_exception_cannot_use_up_the_steps_of_targets_in_other_namespaces() {
    let confined = |namespace: &str, expression: &str| {
        let conditions: Vec<_> = (0..20)
            .map(|number| json!({"name": format!("c{number}"), "expression": expression}))
            .collect();
        let document = exception(
            "e",
            "MutatingPolicy",
            &json!({"matchConditions": conditions}),
        );
        confined_exception(&document, namespace).into()
    };
    let costly = "lists.range(2000).all(x, lists.range(2000).size() > 0)";
    let set = PolicySet::new(
        compile(&[cel_policy("MutatingPolicy", MUTATE_CONFIG_MAPS)])
            .policies()
            .to_vec(),
        vec![confined("costly", costly), confined("excepted", "true")],
    );
    let targets = json!([
        config_map("costly", "web"),
        config_map("excepted", "web"),
        config_map("other", "web"),
    ]);

    let evaluation = run_with(&set, Phase::Background, &create(pod()), always(targets));

    let changed_namespaces: Vec<_> = evaluation.findings[0]
        .writes
        .iter()
        .filter(|write| write.kind != WriteKind::None)
        .map(|write| write.object.namespace())
        .collect();
    assert_eq!(statuses(&evaluation), "pass", "{:?}", results(&evaluation));
    assert_eq!(changed_namespaces, ["costly", "other"]);
}

#[test]
fn the_items_of_a_list_are_cloned_and_labelled() {
    let set = compile(&[cel_policy(
        "GeneratingPolicy",
        "
        generate:
          - expression: generator.Apply('shop', [resource.List('v1', 'secrets', 'base')])
        ",
    )]);
    let secrets = yaml(
        "
        apiVersion: v1
        kind: SecretList
        items:
          - metadata:
              name: s
              namespace: base
              uid: u2
              resourceVersion: '7'
        ",
    );

    let evaluation = run_with(&set, Phase::Background, &create(pod()), always(secrets));

    let finding = &evaluation.findings[0];
    let clone = &finding.writes[0].object;
    let labels = clone.labels();
    assert_eq!(labels["generate.kyverno.io/source-uid"], "u2");
    assert_eq!(labels["generate.kyverno.io/trigger-name"], "web");
    assert_eq!(
        labels["generate.kyverno.io/policy-kind"],
        "GeneratingPolicy"
    );
    assert_eq!(clone.resource_version(), "");
    assert_eq!(finding.report_rule(), "p");
    let result = report::to_result(finding, Timestamp::UNIX_EPOCH);
    assert_eq!(
        result["properties"]["generated-resources"],
        "/v1, Kind=Secret Name=s Namespace=shop"
    );
}

#[test]
fn an_object_is_deleted_only_if_all_conditions_hold() {
    let set = compile(&[cel_policy(
        "DeletingPolicy",
        "
        schedule: '@daily'
        conditions:
          - name: a
            expression: object.spec.done
        ",
    )]);
    let cx = EvalContext::at(Timestamp::UNIX_EPOCH);
    let engine = Engine {
        set: &set,
        cx: &cx,
        mode: Mode::Trigger,
    };
    let deletes = |plural, object: &Value| {
        let finding = engine
            .evaluate_deleting_policy(&set.policies()[0], plural, object)
            .unwrap();
        finding.as_ref().map(Finding::deletes)
    };

    let done = pod_with("spec: {done: true}");
    assert_eq!(deletes("pods", &done), Some(true));
    assert_eq!(
        deletes("pods", &pod_with("spec: {done: false}")),
        Some(false)
    );
    assert_eq!(deletes("pods", &pod()), Some(false));
    assert_eq!(deletes("services", &done), None);
}

#[test]
fn a_message_expression_does_not_show_the_value_of_a_secret() {
    let policy = cel_policy(
        "ValidatingPolicy",
        "
        matchConstraints:
          resourceRules:
            - apiGroups: ['']
              apiVersions: [v1]
              operations: ['*']
              resources: [secrets]
        validations:
          - expression: 'false'
            messageExpression: object.data.key
        ",
    );
    let secret = pod_with(
        "
        kind: Secret
        data:
          key: aHVudGVyMg==
        ",
    );
    assert_eq!(validation_results(&[policy], secret), "fail: (hidden)");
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
