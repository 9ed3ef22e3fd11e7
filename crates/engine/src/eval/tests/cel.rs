//! The kinds that are written in CEL.

use lintel_object::{Fields, ObjectId};

use super::*;
use crate::eval::{Finding, WriteKind};

/// A policy for Pods named `p`, with `fields` laid over its `spec`.
fn policy(kind: &str, fields: &str) -> Value {
    let rules = "{matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [pods]}]}}";
    let spec = overlaid(yaml(rules), &format!("{{{fields}}}"));
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": "p", "namespace": "shop"}, "spec": spec})
}

fn demanding(kind: &str, expression: &str) -> Value {
    policy(
        kind,
        &format!("validations: [{{expression: {expression:?}}}]"),
    )
}

fn exception(name: &str, fields: &str) -> Value {
    let spec = yaml(&format!(
        "{{policyRefs: [{{kind: ValidatingPolicy, name: p}}], {fields}}}"
    ));
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": "PolicyException", "metadata": {"name": name}, "spec": spec})
}

fn validated(documents: &[Value], object: Value) -> String {
    told(&run(&set_of(documents), Phase::Validate, &create(object))).join("; ")
}

#[test]
fn the_first_validation_that_is_not_true_speaks() {
    let broken = "matchConditions: [{name: a, expression: object.gone}], validations: [{expression: 'false'}]";
    let cases = [
        (
            "validations: [{expression: 'oldObject == {} && request.name == \"web\"'}]",
            "pass: success",
        ),
        (
            "validations: [{expression: 'true'}, {expression: 'false'}, {expression: '1/0 > 1'}]",
            "fail: CEL expression validation failed at index 1",
        ),
        (
            "validations: [{expression: 'false', message: m, messageExpression: object.kind}]",
            "fail: Pod",
        ),
        (
            "validations: [{expression: object.gone}]",
            "error: failed to load context: no such key: gone",
        ),
        (broken, "error: failed to load context: no such key: gone"),
        (&format!("{broken}, failurePolicy: Ignore"), "skip: skip"),
    ];
    for (fields, wanted) in cases {
        assert_eq!(
            validated(&[policy("ValidatingPolicy", fields)], pod("{}")),
            wanted
        );
    }
}

#[test]
fn a_failed_lookup_is_an_error_and_no_mismatch() {
    let fields = "matchConstraints: {namespaceSelector: {matchLabels: {a: b}}}, validations: [{expression: 'true'}]";
    assert!(
        validated(&[policy("ValidatingPolicy", fields)], pod("{}"))
            .starts_with("error: failed to read the namespace")
    );
}

#[test]
fn the_lookups_of_a_loop_take_one_round() {
    let set = set_of(&[demanding(
        "ValidatingPolicy",
        "['a', 'b'].all(it, resource.Get('v1', 'configmaps', 'x', it).ok)",
    )]);
    let (outcome, rounds) = settle(&set, Phase::Validate, &create(pod("{}")), |_| {
        Ok(json!({"ok": true}).into())
    });
    assert_eq!(told(&outcome), ["pass: success"]);
    assert_eq!(
        rounds,
        [["a", "b"].map(|name| Lookup::Object(ObjectId::new("v1", "ConfigMap", "x", name)))]
    );
}

#[test]
fn a_namespaced_policy_stays_at_home() {
    let kind = "NamespacedValidatingPolicy";
    assert_eq!(
        validated(
            &[demanding(kind, "false")],
            pod("{metadata: {namespace: other}}")
        ),
        ""
    );
    for call in [
        "resource.Get('v1', 'secrets', 'other', 's')",
        "resource.List('v1', 'secrets', '')",
        "http.Get('https://a.example')",
    ] {
        let told = validated(&[demanding(kind, &format!("{call} != null"))], pod("{}"));
        assert!(
            told.contains("is outside the NamespacedValidatingPolicy's namespace shop"),
            "{told}"
        );
    }
    let abroad = r#"generate: [{expression: "generator.Apply('other', [object])"}]"#;
    let set = set_of(&[policy("NamespacedGeneratingPolicy", abroad)]);
    let outcome = run(&set, Phase::Background, &create(pod("{}")));
    assert!(told(&outcome)[0].contains("is outside") && outcome.findings[0].writes.is_empty());
}

#[test]
fn exceptions_lift_a_policy_or_feed_it() {
    let denying = || {
        demanding(
            "ValidatingPolicy",
            "object.metadata.name in exceptions.allowedValues",
        )
    };
    let cases = [
        (
            vec![exception("a", "")],
            "skip: rule is skipped due to policy exception: a",
        ),
        (
            vec![exception("a", "reportResult: pass")],
            "pass: rule is passed due to policy exception: a",
        ),
        (
            vec![exception("a", "allowedValues: [web]")],
            "pass: success",
        ),
        (
            vec![exception("a", ""), exception("b", "allowedValues: [db]")],
            "fail",
        ),
        (
            vec![exception(
                "a",
                "matchConditions: [{name: m, expression: object.gone}]",
            )],
            "fail",
        ),
    ];
    for (exceptions, wanted) in cases {
        let told = validated(&[exceptions, vec![denying()]].concat(), pod("{}"));
        assert!(told.starts_with(wanted), "{told}");
    }
}

#[test]
fn a_rule_runs_once_for_each_parameter() {
    let rule = |action: &str| {
        let reference = format!(
            "paramKind: {{apiVersion: v1, kind: ConfigMap}}, paramRef: {{selector: {{}}, parameterNotFoundAction: {action}}}"
        );
        pod_rule(&format!(
            "validate: {{message: m, cel: {{{reference}, expressions: [{{expression: params.ok}}]}}}}"
        ))
    };
    let cases = [
        ("Deny", json!([{"ok": true}, {"ok": false}]), "fail: m"),
        (
            "Deny",
            json!([{}]),
            "fail: expression 'params.ok' resulted in error: no such key: ok",
        ),
        (
            "Deny",
            json!([]),
            "error: error in parameterized resource: no params found",
        ),
        ("Allow", json!([]), "pass: Validation rule 'r' passed."),
    ];
    for (action, found, wanted) in cases {
        let answer = |lookup: &Lookup| {
            Ok(if lookup.kind() == "kind" {
                json!({"namespaced": true})
            } else {
                found.clone()
            }
            .into())
        };
        assert_eq!(
            told(&settle(&rule(action), Phase::Validate, &create(pod("{}")), answer).0),
            [wanted]
        );
    }
}

#[test]
fn the_authorizer_asks_for_the_requester() {
    let set = pod_rule(
        r#"validate: {cel: {expressions: [{expression: "authorizer.requestResource.check('get').allowed()"}]}}"#,
    );
    let (outcome, rounds) = settle(&set, Phase::Validate, &create(pod("{}")), |_| {
        Ok(json!({"status": {"allowed": true}}).into())
    });
    let Lookup::Api {
        body: Some(body), ..
    } = &rounds[0][0]
    else {
        panic!("{rounds:?}")
    };
    let wanted =
        yaml("{group: '', resource: pods, subresource: '', namespace: shop, name: web, verb: get}");
    assert_eq!(
        [
            &yaml(body)["spec"]["user"],
            &yaml(body)["spec"]["resourceAttributes"]
        ],
        [&json!("ada"), &wanted]
    );
    assert!(told(&outcome)[0].starts_with("pass"));
}

#[test]
fn mutations_chain_and_reach_a_controllers_template() {
    let mutations = r#"variables: [{name: labels, expression: object.metadata.labels}], mutations: [
        {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: {'labels': {'a': object.metadata.name}}}"}},
        {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/b', value: variables.labels.a}]"}},
        {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/spec/b'}, JSONPatch{op: 'test', path: '/kind'}]"}}]"#;
    let set = set_of(&[policy("MutatingPolicy", mutations)]);
    let job = pod("{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {}}}}");
    let wanted = overlaid(
        job.clone(),
        "{spec: {template: {metadata: {labels: {a: web}}, spec: {b: web}}}}",
    );
    assert_eq!(run(&set, Phase::Mutate, &create(job)).patched, Some(wanted));
}

#[test]
fn stored_targets_are_judged_one_by_one() {
    let fields = r#"evaluation: {mutateExisting: {enabled: true}},
        targetMatchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps]}]},
        matchConditions: [{name: m, expression: "object.metadata.name == 'a'"}],
        mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'k': 'v'}}"}}]"#;
    let set = set_of(&[policy("MutatingPolicy", fields)]);
    let request = create(pod("{}"));
    let stored = json!(
        ["a", "b"].map(|name| pod(&format!("{{kind: ConfigMap, metadata: {{name: {name}}}}}")))
    );
    let writes = &settle(&set, Phase::Background, &request, |_| {
        Ok(stored.clone().into())
    })
    .0
    .findings[0]
        .writes;
    assert_eq!(
        (writes[0].object.text(&["data", "k"]), &writes[1].change),
        ("v", &WriteKind::None)
    );
    assert!(run(&set, Phase::Mutate, &request).findings.is_empty());
}

#[test]
fn the_items_of_a_list_are_cloned_and_marked() {
    let fields = r#"generate: [{expression: "generator.Apply('shop', [resource.List('v1', 'secrets', 'base')])"}]"#;
    let set = set_of(&[policy("GeneratingPolicy", fields)]);
    let list = yaml(
        "{apiVersion: v1, kind: SecretList, items: [{metadata: {name: s, namespace: base, uid: u2, resourceVersion: '7'}}]}",
    );
    let (outcome, _) = settle(&set, Phase::Background, &create(pod("{}")), |_| {
        Ok(list.clone().into())
    });
    let finding = &outcome.findings[0];
    let made = &outcome.findings[0].writes[0].object;
    let label = |name: &str| {
        made.labels()
            .text(&[&format!("generate.kyverno.io/{name}")])
    };
    assert_eq!(
        ["source-uid", "trigger-name", "policy-kind"].map(label),
        ["u2", "web", "GeneratingPolicy"]
    );
    assert_eq!((made.resource_version(), finding.report_rule()), ("", "p"));
    let result = crate::report::result(finding, jiff::Timestamp::UNIX_EPOCH);
    assert_eq!(
        result["properties"]["generated-resources"],
        "/v1, Kind=Secret Name=s Namespace=shop"
    );
}

#[test]
fn only_conditions_that_all_hold_delete() {
    let set = set_of(&[policy(
        "DeletingPolicy",
        "schedule: '@daily', conditions: [{name: a, expression: object.spec.done}]",
    )]);
    let cx = EvalContext::at(Timestamp::UNIX_EPOCH);
    let engine = Engine {
        set: &set,
        cx: &cx,
        mode: Mode::Trigger,
    };
    let deletes = |plural, fields| {
        engine
            .evaluate_existing(&set.policies()[0], plural, &pod(fields))
            .unwrap()
            .as_ref()
            .map(Finding::deletes)
    };
    assert_eq!(deletes("pods", "{spec: {done: true}}"), Some(true));
    assert_eq!(
        [
            deletes("pods", "{spec: {done: false}}"),
            deletes("pods", "{}")
        ],
        [Some(false); 2]
    );
    assert_eq!(deletes("services", "{spec: {done: true}}"), None);
}

#[test]
fn a_secrets_value_stays_out_of_a_message() {
    let mut document = policy(
        "ValidatingPolicy",
        "validations: [{expression: 'false', messageExpression: object.data.key}]",
    );
    document["spec"]["matchConstraints"]["resourceRules"][0]["resources"] = json!(["secrets"]);
    assert_eq!(
        validated(
            &[document],
            pod("{kind: Secret, data: {key: aHVudGVyMg==}}")
        ),
        "fail: (hidden)"
    );
}

#[test]
fn a_scan_tests_the_match_conditions_of_a_webhook_unless_they_need_a_request() {
    let cases = [
        ("object.metadata.name == 'web'", (true, 1)),
        ("request.namespace != 'shop'", (true, 0)),
        ("object.absent", (true, 1)),
        ("request.userInfo.username != 'ada'", (false, 0)),
        (
            "authorizer.group('').resource('pods').check('get').allowed()",
            (false, 0),
        ),
        ("oldObject == null", (false, 0)),
    ];
    for (expression, wanted) in cases {
        let conditions = format!(
            "webhookConfiguration: {{matchConditions: [{{name: c, expression: {expression:?}}}]}}"
        );
        let document = cluster_policy(&format!("{{name: r, {PODS}, validate: {{deny: {{}}}}}}"));
        let set = set_of(&[overlaid(
            document,
            &format!("{{spec: {{background: true, {conditions}}}}}"),
        )]);
        let policy = &set.policies()[0];
        let cx = EvalContext::at(Timestamp::UNIX_EPOCH);
        let written = create(pod("{}"));
        let findings = Engine {
            set: &set,
            cx: &cx,
            mode: Mode::Trigger,
        }
        .scan(&Request::new(&written).unwrap());
        assert_eq!(
            (policy.scans_with(&policy.rules[0]), findings.unwrap().len()),
            wanted,
            "{expression}"
        );
    }
}

#[test]
fn stored_targets_of_any_version_are_listed_in_the_preferred_one_that_has_them() {
    let fields = r#"evaluation: {mutateExisting: {enabled: true}},
        targetMatchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: ['*'], resources: [widgets]}]},
        mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'k': 'v'}}"}}]"#;
    let widget = pod("{apiVersion: example.com/v1, kind: Widget}");
    let answer = |lookup: &Lookup| {
        let Lookup::Api { path, .. } = lookup else {
            return Ok(Value::Null.into());
        };
        let found = match path.as_str() {
            "/apis/example.com" => {
                yaml("versions: [{version: v2}, {version: v1}, {version: v1beta1}]")
            }
            "/apis/example.com/v2" => yaml("resources: [{name: gadgets}]"),
            "/apis/example.com/v1" => yaml("resources: [{name: widgets}]"),
            "/apis/example.com/v1/widgets" => json!({"items": [widget]}),
            _ => panic!("{path} is not needed"),
        };
        Ok(found.into())
    };
    let set = set_of(&[policy("MutatingPolicy", fields)]);
    let (outcome, _) = settle(&set, Phase::Background, &create(pod("{}")), answer);
    let written: Vec<_> = outcome.findings[0]
        .writes
        .iter()
        .map(|write| write.object.clone())
        .collect();
    assert_eq!(written, [overlaid(widget, "{data: {k: v}}")]);
}

#[test]
fn a_confined_exception_cannot_use_up_the_steps_of_targets_in_other_namespaces() {
    let fields = r#"evaluation: {mutateExisting: {enabled: true}},
        targetMatchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps]}]},
        mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'k': 'v'}}"}}]"#;
    let confined = |namespace: &str, expression: &str| {
        let conditions =
            (0..20).map(|number| json!({"name": format!("c{number}"), "expression": expression}));
        let mut document = exception("e", "");
        document["spec"]["policyRefs"][0]["kind"] = "MutatingPolicy".into();
        document["spec"]["matchConditions"] = conditions.collect();
        let mut exception = dialect::compile_exception(&document).unwrap();
        exception.confined_to = Some(namespace.into());
        exception.into()
    };
    let costly = "lists.range(2000).all(x, lists.range(2000).size() > 0)";
    let policies = set_of(&[policy("MutatingPolicy", fields)])
        .policies()
        .to_vec();
    let set = PolicySet::new(
        policies,
        vec![confined("costly", costly), confined("excepted", "true")],
    );
    let target = |namespace| {
        pod(&format!(
            "{{kind: ConfigMap, metadata: {{namespace: {namespace}}}}}"
        ))
    };
    let targets: Value = ["costly", "excepted", "other"]
        .map(target)
        .into_iter()
        .collect();

    let (outcome, _) = settle(&set, Phase::Background, &create(pod("{}")), |_| {
        Ok(targets.clone().into())
    });
    let changed = outcome.findings[0]
        .writes
        .iter()
        .filter(|write| write.change != WriteKind::None);
    assert_eq!(
        told(&outcome)[0].split(':').next(),
        Some("pass"),
        "{:?}",
        told(&outcome)
    );
    assert_eq!(
        Vec::from_iter(changed.map(|write| write.object.namespace())),
        ["costly", "other"]
    );
}
