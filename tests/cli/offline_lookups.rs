//! What answers a policy's lookups in `apply` and `test` when there is no cluster.

use crate::fixtures::BARE_POD;
use crate::support::{
    Folder, assert_contains, assert_contains_all, documents, indent, manifest, one_rule_policy,
    unindent,
};

const LIMITS: &str = r#"
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: limits, namespace: shop}
    data: {closed: "yes"}
"#;

/// Returns a ClusterPolicy that fails a Pod if its context entry has the value `yes`.
fn classic_policy(entry: &str) -> String {
    let rule = r#"
        validate:
          deny:
            conditions:
              - {key: "{{ closed }}", operator: Equals, value: "yes"}
        context:
          - name: closed
    "#;
    one_rule_policy("p", "Pod", &(unindent(rule) + &indent(entry, 4)))
}

fn cel_policy(operations: &str, expression: &str) -> String {
    let spec = format!(
        r#"
        matchConstraints:
          resourceRules:
            - {{apiGroups: [""], apiVersions: [v1], operations: {operations}, resources: [pods]}}
        validations:
          - expression: "{expression}"
        "#
    );
    manifest("policies.kyverno.io/v1", "ValidatingPolicy", "p", &spec)
}

/// Runs a test of the Pod, whose file ends with `fields`. Returns all that is printed.
fn run_test(policy: &str, fields: &str) -> String {
    let test = "policies: [p.yaml]\nresources: [pod.yaml]\n".to_owned() + &unindent(fields);
    let folder = Folder::with_files(&[
        ("p.yaml", policy),
        ("pod.yaml", BARE_POD),
        ("kyverno-test.yaml", &test),
    ]);
    let output = folder.lintel("test . --detailed-results");
    output.stdout + &output.stderr
}

#[test]
fn the_manifests_answer_lookups_and_fill_a_global_context_entry() {
    let entry = manifest(
        "kyverno.io/v2",
        "GlobalContextEntry",
        "maps",
        "kubernetesResource: {version: v1, resource: configmaps}",
    );
    let folder = Folder::with_files(&[("all.yaml", &documents(&[BARE_POD, LIMITS, &entry]))]);
    for policy in [
        classic_policy(
            "apiCall: {urlPath: /api/v1/namespaces/shop/configmaps/limits, jmesPath: data.closed}",
        ),
        classic_policy("globalReference: {name: maps, jmesPath: '[0].data.closed'}"),
        cel_policy(
            "[CREATE]",
            "resource.get('v1', 'configmaps', 'shop', 'limits').data.closed != 'yes'",
        ),
    ] {
        let output = folder.lintel_with_stdin("apply - -r all.yaml", &policy);
        assert_contains_all(
            &output.stdout,
            &["to 2 resource(s)", "pass: 0, fail: 1, warn: 0, error: 0"],
        );
    }
}

#[test]
fn a_test_mocks_calls_and_global_context_entries() {
    let fields = r#"
        apiCallResponses:
          - url: https://gate.example/state
            response: {body: {closed: "no"}}
          - url: https://gate.example/state
            method: GET
            response: {body: {closed: "yes"}}
        globalContextEntries:
          - name: gates
            data: {main: {closed: "yes"}}
            fieldPath: main
        results:
          - {policy: p, resources: [web], result: fail}
    "#;
    for policy in [
        classic_policy("apiCall: {service: {url: 'https://gate.example/state'}, jmesPath: closed}"),
        classic_policy("globalReference: {name: gates, jmesPath: closed}"),
        cel_policy(
            "[CREATE]",
            "http.get('https://gate.example/state').body.closed != 'yes'",
        ),
    ] {
        assert_contains(&run_test(&policy, fields), "1 tests passed and 0");
    }
}

#[test]
fn a_call_without_a_mock_is_refused_and_a_repeated_mock_too() {
    let policy = cel_policy("[CREATE]", "http.get('https://gate.example/other') != null");
    let one_mock = r#"
        results:
          - {policy: p, resources: [web], result: pass}
        apiCallResponses:
          - {url: "https://gate.example/state", response: {body: {}}}
    "#;
    assert_contains_all(
        &run_test(&policy, one_mock),
        &["apiCallResponses", "0 tests passed"],
    );

    let repeated =
        unindent(one_mock) + "  - {url: 'https://gate.example/state', response: {body: {}}}";
    assert_contains(
        &run_test(&policy, &repeated),
        "kyverno-test.yaml:7: apiCallResponses[1]",
    );
}

#[test]
fn each_result_may_have_its_own_operation() {
    let policy = cel_policy(
        "['*']",
        "request.operation != 'DELETE' || request.oldObject.metadata.name != 'web'",
    );
    let fields = r#"
        results:
          - {policy: p, resources: [web], result: pass}
          - {policy: p, resources: [web], result: pass, operation: UPDATE}
          - {policy: p, resources: [web], result: fail, operation: DELETE}
    "#;
    assert_contains(&run_test(&policy, fields), "3 tests passed and 0");
}

#[test]
fn a_guessed_plural_that_no_policy_names_draws_a_warning() {
    let policy = cel_policy("[CREATE]", "false")
        .replace(r#"[""]"#, "[zoo.example]")
        .replace("pods", "mice");
    let crd = r#"
        group: zoo.example
        scope: Namespaced
        names: {kind: Mouse, plural: mice}
        versions: [{name: v1, served: true, storage: true}]
    "#;
    let crd = manifest(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "mice.zoo.example",
        crd,
    );
    let folder = Folder::with_files(&[
        ("p.yaml", &policy),
        ("crd.yaml", &crd),
        ("m.yaml", &manifest("zoo.example/v1", "Mouse", "m", "{}")),
    ]);
    assert_contains_all(
        &folder.lintel("apply p.yaml -r m.yaml").stderr,
        &["the plural of Mouse", "`mice`", "--crd-paths"],
    );

    let with_crd = folder.lintel("apply p.yaml -r m.yaml --crd-paths crd.yaml");
    assert_eq!((with_crd.code, with_crd.stderr.as_str()), (1, ""));
}
