//! ConfigurationPolicies at admission.

use super::*;
use crate::eval::Status;

/// A ConfigurationPolicy with one object template, which enforces at admission.
fn policy(template: Value) -> Value {
    let mut policy = yaml(
        "
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: c
          annotations:
            lintel.dev/admission: enforce
        spec:
          remediationAction: enforce
          namespaceSelector:
            include: ['s[a-h]*']
        ",
    );
    policy["spec"]["object-templates"] = json!([template]);
    policy
}

/// An object template for the Pod `web`, with `fields` merged into its definition.
fn template(compliance_type: &str, fields: &str) -> Value {
    let definition = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}});
    json!({
        "complianceType": compliance_type,
        "objectDefinition": overlaid(definition, fields),
    })
}

/// For each failure in the validate phase, whether it denies the request.
fn denials(set: &PolicySet, request: &Value) -> Vec<bool> {
    run(set, Phase::Validate, request)
        .findings
        .iter()
        .filter(|finding| finding.status() == Status::Fail)
        .map(|finding| finding.enforces)
        .collect()
}

#[test]
fn musthave_patches_a_new_object_and_undoes_only_new_drift() {
    let desired = "
        spec:
          a: 1
          b: 1
          args: [z, c]
        status:
          s: 1
        ";
    let set = compile(&[policy(template("musthave", desired))]);
    let patched = |request: Value| run(&set, Phase::Mutate, &request).patched;

    assert_eq!(
        patched(create(pod_with("spec: {args: [c, d]}"))),
        Some(pod_with("spec: {a: 1, b: 1, args: [c, d, z]}"))
    );

    let old = pod_with("spec: {a: 1, b: 0, args: [c]}");
    let drifted = pod_with("spec: {a: 0, b: 0, args: [d, c]}");
    assert_eq!(
        patched(update(old.clone(), drifted)),
        Some(pod_with("spec: {a: 1, b: 0, args: [d, c]}"))
    );
    assert_eq!(patched(update(old.clone(), old)), None);

    let in_other_namespace = pod_with("metadata: {namespace: sky}");
    assert_eq!(patched(create(in_other_namespace)), None);

    let with_finalizer = pod_with(
        "
        metadata:
          finalizers: [f]
        spec:
          a: 1
        ",
    );
    assert_eq!(patched(update(with_finalizer, pod())), None);
}

#[test]
fn mustnothave_denies_unless_the_old_object_violated_it_too() {
    let set = compile(&[policy(yaml(
        "
        complianceType: mustnothave
        objectSelector: {}
        objectDefinition:
          apiVersion: v1
          kind: Pod
          spec:
            a: 1
        ",
    ))]);
    let bad = pod_with("spec: {a: 1}");

    assert_eq!(denials(&set, &create(bad.clone())), [true]);
    assert_eq!(denials(&set, &update(pod(), bad.clone())), [true]);
    assert!(denials(&set, &update(bad.clone(), bad.clone())).is_empty());
    assert!(denials(&set, &create(pod())).is_empty());
    assert!(denials(&set, &json!({"operation": "DELETE", "oldObject": bad})).is_empty());
}

#[test]
fn other_templates_only_warn() {
    let enforcing = policy(template("musthave", "spec: {a: 1}"));
    let secret = "
        kind: Secret
        stringData:
          k: hunter2
        ";
    let cases = [
        (
            overlaid(enforcing.clone(), "spec: {remediationAction: inform}"),
            pod(),
        ),
        (overlaid(enforcing, "metadata: {annotations: null}"), pod()),
        (policy(template("mustonlyhave", "spec: {a: 1}")), pod()),
        (
            policy(template("musthave", secret)),
            pod_with("kind: Secret"),
        ),
    ];
    for (policy, object) in cases {
        let set = compile(&[policy]);
        let request = create(object);

        assert_eq!(run(&set, Phase::Mutate, &request).patched, None);
        assert_eq!(denials(&set, &request), [false]);
        let reasons = run(&set, Phase::Validate, &request).findings[0].reasons();
        assert!(!reasons.concat().contains("hunter2"));
    }
}

#[test]
fn templates_are_rendered_for_the_request_and_only_warn_if_they_read_a_secret() {
    let desired = r#"
        spec:
          a: '{{ .ObjectName }}-{{ FUNCTION .ObjectNamespace "c" "k" }}'
        "#;
    let calling = |function| {
        compile(&[policy(template(
            "musthave",
            &desired.replace("FUNCTION", function),
        ))])
    };
    let answer = always(json!({"data": {"k": "hunter2"}}));
    let request = create(pod());

    let set = calling("fromConfigMap");
    let evaluation = run_with(&set, Phase::Mutate, &request, &answer);
    assert_eq!(evaluation.patched, Some(pod_with("spec: {a: web-hunter2}")));

    let set = calling("fromSecret");
    let evaluation = run_with(&set, Phase::Mutate, &request, &answer);
    assert_eq!(
        results(&evaluation),
        ["fail: Pod shop/web is not as specified"]
    );
    assert_eq!(evaluation.patched, None);
    assert!(!evaluation.findings[0].enforces);
    assert!(evaluation.findings[0].reasons().is_empty());
}

#[test]
fn raw_templates_apply_to_the_kinds_that_they_name_literally() {
    let raw = "
        spec:
          object-templates: null
          object-templates-raw: |-
            {{ range list `web` `db` }}
            - complianceType: mustnothave
              objectDefinition:
                apiVersion: v1
                kind: Pod
                metadata:
                  name: {{ . }}
            {{ end }}
        ";
    let set = compile(&[overlaid(policy(Value::Null), raw)]);

    assert_eq!(denials(&set, &create(pod())), [true]);
    assert!(denials(&set, &create(pod_with("metadata: {name: other}"))).is_empty());
}
