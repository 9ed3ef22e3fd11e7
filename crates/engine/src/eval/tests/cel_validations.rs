//! ValidatingPolicies.

use lintel_object::ObjectId;

use super::*;

pub(super) fn policy_with_validation(kind: &str, expression: &str) -> Value {
    cel_policy(kind, &json!({"validations": [{"expression": expression}]}))
}

/// The results of creating `object`, joined by semicolons.
pub(super) fn validation_results(documents: &[Value], object: Value) -> String {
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
