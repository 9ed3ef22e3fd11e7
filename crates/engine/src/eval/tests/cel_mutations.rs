//! MutatingPolicies, at admission and with `mutateExisting`.

use super::*;
use crate::eval::{WriteKind, synthetic_request};
use crate::model::Operation;

/// A MutatingPolicy's spec that sets `data.k` in every stored ConfigMap.
pub(super) const MUTATE_CONFIG_MAPS: &str = r#"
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

fn apply(expression: &str) -> Value {
    json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}})
}

fn set_label(key: &str, value: &str) -> Value {
    apply(&format!(
        "Object{{metadata: Object.metadata{{labels: {{'{key}': {value}}}}}}}"
    ))
}

fn mutating(spec: &Value) -> PolicySet {
    compile(&[cel_policy("MutatingPolicy", spec)])
}

/// A policy that Pods trigger, and that labels ConfigMaps with the name of the trigger.
fn labelling_config_maps(changes: &str) -> Value {
    let spec = json!({
        "evaluation": {"mutateExisting": {"enabled": true}},
        "targetMatchConstraints": {"resourceRules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]},
        ]},
        "mutations": [set_label("by", "request.object.metadata.name")],
    });
    overlaid(spec, changes)
}

pub(super) fn config_map(name: &str) -> Value {
    pod_with(&json!({"kind": "ConfigMap", "metadata": {"name": name}}))
}

/// Each changed target as `NAME LABELS`.
fn changes(evaluation: &Evaluation) -> Vec<String> {
    let writes = evaluation
        .findings
        .iter()
        .flat_map(|finding| &finding.writes);
    writes
        .filter(|write| write.kind != WriteKind::None)
        .map(|write| format!("{} {}", write.object.name(), write.object.labels()))
        .collect()
}

/// Evaluates the sweep's rule for a stored object.
fn sweep<'p>(
    set: &'p PolicySet,
    object: &Value,
    answer: impl Fn(&Lookup) -> Answer,
) -> Evaluation<'p> {
    let policy = &set.policies()[0];
    let raw_request = synthetic_request(object, Operation::Update);
    let request = Request::new(&raw_request).unwrap();
    resolve_blocking(&mut EvalContext::at(Timestamp::UNIX_EPOCH), answer, |cx| {
        let mut evaluation = Evaluation::default();
        let engine = Engine {
            set,
            cx,
            mode: Mode::Plan,
        };
        engine.run_policy(
            Phase::Background,
            policy,
            policy.sweep_rule.iter(),
            &request,
            &mut evaluation,
        )?;
        Ok(evaluation)
    })
}

#[test]
fn a_variable_is_evaluated_once_while_the_object_follows_the_mutations() {
    let count = "string(size(object.metadata.?labels.orValue({})))";
    let set = mutating(&json!({
        "variables": [
            {"name": "early", "expression": format!("[{{'count': {count}}}]")},
            {"name": "late", "expression": count},
        ],
        "mutations": [
            set_label("a", "variables.early[0].count"),
            set_label("b", "variables.early[0].count"),
            set_label("c", "variables.late"),
        ],
        "auditAnnotations": [
            {"key": "labels", "valueExpression": count},
            {"key": "late", "valueExpression": "variables.late"},
            {"key": "empty", "valueExpression": "''"},
        ],
    }));

    let evaluation = run(&set, Phase::Mutate, &create(pod()));

    let expected = json!({"a": "0", "b": "0", "c": "2"});
    assert_eq!(evaluation.patched.as_ref().unwrap().labels(), &expected);
    let properties = json!(evaluation.findings[0].properties);
    assert_eq!(properties, json!([["labels", "3"], ["late", "2"]]));
}

#[test]
fn every_expression_sees_the_whole_request() {
    let sees = "oldObject == {} && request.oldObject == null && request.userInfo.username == 'ada' \
        && request.object.spec.nodeName == 'n' && exceptions.allowedImages == []";
    let set = mutating(&json!({
        "matchConditions": [{"name": "sees", "expression": sees}],
        "mutations": [set_label("sees", &format!("string({sees})"))],
    }));
    let deployment = pod_with(
        "{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {nodeName: 'n'}}}}",
    );

    let patched = |object| run(&set, Phase::Mutate, &create(object)).patched.unwrap();

    let labels = json!({"sees": "true"});
    assert_eq!(patched(pod_with("spec: {nodeName: 'n'}")).labels(), &labels);
    assert_eq!(patched(deployment)["spec"]["template"].labels(), &labels);
}

#[test]
fn server_side_apply_replaces_atomic_fields_whole() {
    let mut spec = json!({"mutations": [
        apply("Object{spec: {'nodeSelector': {'b': 'c'}, 'containers': [{'name': 'app', 'args': ['x']}]}}"),
    ]});
    let request = create(pod_with(
        "spec: {nodeSelector: {a: b}, containers: [{name: app, image: i, args: [v, w]}]}",
    ));
    assert_eq!(
        statuses(&run(&mutating(&spec), Phase::Mutate, &request)),
        "error"
    );

    spec["evaluation"] = json!({"useServerSideApply": true});
    let patched = run(&mutating(&spec), Phase::Mutate, &request)
        .patched
        .unwrap();
    let expected = yaml("{nodeSelector: {b: c}, containers: [{name: app, image: i, args: [x]}]}");
    assert_eq!(patched["spec"], expected);
}

#[test]
fn a_background_request_is_mutated_only_if_the_policy_asks() {
    let raw_request = create(pod());
    let mut request = Request::new(&raw_request).unwrap();
    request.is_from_lintel = true;
    let cx = EvalContext::at(Timestamp::UNIX_EPOCH);
    for (is_background_request, skips, is_mutated) in [
        (true, Value::Null, false),
        (true, json!(false), true),
        // lintel wrote it for a tenant, or for a ConfigurationPolicy.
        (false, Value::Null, true),
    ] {
        request.is_background_request = is_background_request;
        let set = mutating(&json!({
            "evaluation": {"skipBackgroundRequests": skips},
            "mutations": [set_label("a", "'b'")],
        }));
        let engine = Engine {
            set: &set,
            cx: &cx,
            mode: Mode::Trigger,
        };
        let evaluation = engine.run(Phase::Mutate, &request, |_| true).unwrap();
        assert_eq!(
            evaluation.patched.is_some(),
            is_mutated,
            "{is_background_request} {skips}"
        );
    }
}

#[test]
fn match_conditions_are_for_the_trigger_and_target_match_conditions_for_each_target() {
    let set = mutating(&labelling_config_maps(
        "
        variables:
          - {name: name, expression: object.metadata.name}
        matchConditions:
          - {name: trigger, expression: object.kind == 'Pod' && object.spec.fires}
        targetMatchConditions:
          - {name: target, expression: variables.name != 'spared'}
        auditAnnotations:
          - {key: name, valueExpression: variables.name}
        ",
    ));
    let cluster = always(json!([
        config_map("a"),
        config_map("spared"),
        config_map("b")
    ]));
    let trigger = |spec: &str| run_with(&set, Phase::Background, &create(pod_with(spec)), &cluster);

    let fired = trigger("spec: {fires: true}");
    assert_eq!(changes(&fired), [r#"a {"by":"web"}"#, r#"b {"by":"web"}"#]);
    assert_eq!(
        json!(fired.findings[0].writes[2].properties),
        json!([["name", "b"]])
    );

    assert_eq!(statuses(&trigger("spec: {fires: false}")), "skip");
    assert_eq!(statuses(&trigger("spec: {}")), "skip");
    assert_eq!(statuses(&run(&set, Phase::Mutate, &create(pod()))), "");
}

#[test]
fn a_failed_lookup_in_a_condition_of_the_trigger_is_an_error() {
    let set = mutating(&labelling_config_maps(
        "
        matchConditions:
          - name: switch
            expression: resource.get('v1', 'secrets', 'a', 'b') != null
        ",
    ));
    assert_eq!(
        statuses(&run(&set, Phase::Background, &create(pod()))),
        "error"
    );
}

#[test]
fn a_target_expression_sees_the_deleted_trigger_and_may_find_nothing() {
    let mut spec = labelling_config_maps(
        "
        targetMatchConstraints:
          expression: resource.get('v1', 'configmaps', 'shop', object.metadata.name)
        ",
    );
    spec["mutations"] = json!([set_label("was", "request.oldObject.kind")]);
    let set = mutating(&spec);
    let deletion = json!({"operation": "DELETE", "object": null, "oldObject": pod()});

    let found = run_with(
        &set,
        Phase::Background,
        &deletion,
        always(config_map("web")),
    );
    assert_eq!(changes(&found), [r#"web {"was":"Pod"}"#]);

    for nothing in [Value::Null, json!({"items": []})] {
        let evaluation = run_with(&set, Phase::Background, &deletion, always(nothing));
        assert_eq!(statuses(&evaluation), "skip");
    }
}

#[test]
fn a_target_is_written_through_the_subresource_that_its_rule_names() {
    let rule = "resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods/resize]}]";
    for (expression, answer) in [("''", json!([pod()])), ("request.object", Value::Null)] {
        let set = mutating(&labelling_config_maps(&format!(
            "targetMatchConstraints: {{expression: {expression}, {rule}}}"
        )));
        let evaluation = run_with(&set, Phase::Background, &create(pod()), always(answer));
        let expected = WriteKind::Update {
            api_version: "v1".into(),
            kind: "Pod".into(),
            subresource: "resize".into(),
        };
        assert_eq!(evaluation.findings[0].writes[0].kind, expected);
    }
}

#[test]
fn a_sweep_tries_the_match_conditions_on_each_target() {
    let set = mutating(&labelling_config_maps(
        "matchConditions: [{name: narrow, expression: object.metadata.name != 'spared'}]",
    ));
    let swept = |object: Value| changes(&sweep(&set, &object, unreachable_cluster));

    assert_eq!(swept(config_map("a")), [r#"a {"by":"a"}"#]);
    assert_eq!(swept(config_map("spared")), [""; 0]);
    assert_eq!(swept(pod()), [""; 0]);
}

#[test]
fn a_sweep_reports_an_error_unless_the_policy_expects_a_real_request() {
    for (value, expected) in [("object.gone", "error"), ("request.object.gone", "skip")] {
        let mut spec = labelling_config_maps("{}");
        spec["mutations"] = json!([set_label("a", value)]);
        let set = mutating(&spec);
        assert_eq!(
            statuses(&sweep(&set, &config_map("a"), unreachable_cluster)),
            expected
        );
    }
}

#[test]
fn with_a_target_expression_a_sweep_takes_stored_objects_as_triggers() {
    let set = mutating(&labelling_config_maps(
        "
        matchConstraints:
          resourceRules:
            - {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}
        targetMatchConstraints:
          expression: resource.get('v1', 'configmaps', 'shop', 'a')
        ",
    ));
    assert_eq!(
        changes(&sweep(&set, &pod(), always(config_map("a")))),
        [r#"a {"by":"web"}"#]
    );
}

#[test]
fn a_secret_that_is_read_through_the_request_stays_hidden() {
    for read in [
        "request.object.data.token",
        "cel.bind(r, request, r.object.data.token)",
    ] {
        let mut spec = labelling_config_maps(
            "
            matchConstraints:
              resourceRules:
                - {apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [secrets]}
            ",
        );
        spec["mutations"] = json!([set_label("a", "'b'")]);
        spec["auditAnnotations"] = json!([{"key": "token", "valueExpression": read}]);
        let set = mutating(&spec);
        let secret = create(pod_with("{kind: Secret, data: {token: aHVudGVy}}"));

        let evaluation = run_with(
            &set,
            Phase::Background,
            &secret,
            always(json!([config_map("a")])),
        );

        let properties = json!(evaluation.findings[0].writes[0].properties);
        assert_eq!(properties, json!([["token", "(hidden)"]]), "{read}");
    }
}

#[test]
fn a_payload_is_mutated_without_a_schema() {
    let set = mutating(&json!({
        "evaluation": {"mode": "JSON"},
        "mutations": [apply("Object{ports: object.ports + [443], tls: {'on': true}}")],
    }));
    let policy = &set.policies()[0];
    let payload = json!({"ports": [80], "tls": {"version": 3}});
    let cx = EvalContext::at(Timestamp::UNIX_EPOCH);
    let engine = Engine {
        set: &set,
        cx: &cx,
        mode: Mode::Plan,
    };

    let mut evaluation = Evaluation::default();
    let request = Request::for_existing(&payload);
    engine
        .run_policy(
            Phase::Mutate,
            policy,
            policy.rules.iter(),
            &request,
            &mut evaluation,
        )
        .unwrap();

    let expected = json!({"ports": [80, 443], "tls": {"version": 3, "on": true}});
    assert_eq!(evaluation.patched, Some(expected));
    assert!(!policy.admission);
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
