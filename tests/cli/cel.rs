//! The policy kinds that are written in CEL, on the command line and in a server without a cluster.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{
    Folder, Server, admission_review, assert_contains, assert_contains_all, assert_lacks,
    documents, elements, gadgets, indent, manifest, unindent, yaml,
};
use crate::transcript;

const WEB_POD: &str = r#"
    apiVersion: v1
    kind: Pod
    metadata:
      name: web
      namespace: shop
      labels: {team: a}
    spec:
      priority: 1
"#;

const DB_POD: &str = r#"
    apiVersion: v1
    kind: Pod
    metadata:
      name: db
      namespace: shop
    spec:
      priority: 9
"#;

const LIMIT: &str = r#"
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: limit
      namespace: shop
    data:
      most: "5"
"#;

const KYVERNO: &str = "policies.kyverno.io/v1";
const KUBERNETES: &str = "admissionregistration.k8s.io/v1";

/// Returns a policy that matches the creation of Pods. `fields` holds the rest of its spec, and
/// starts on line 12.
fn pod_policy(api_version: &str, kind: &str, name: &str, fields: &str) -> String {
    let constraints = r#"
        matchConstraints:
          resourceRules:
            - apiGroups: [""]
              apiVersions: [v1]
              operations: [CREATE]
              resources: [pods]
    "#;
    manifest(api_version, kind, name, constraints) + &indent(fields, 2)
}

fn validating_policy(name: &str, fields: &str) -> String {
    pod_policy(KYVERNO, "ValidatingPolicy", name, fields)
}

fn require_team_policy() -> String {
    let fields = r#"
        validations:
          - expression: has(object.metadata.?labels.team)
            message: name a team
    "#;
    validating_policy("p", fields)
}

/// Returns a folder with the policies in `p.yaml`, and both Pods in `pods.yaml`.
fn folder_with_pods(policies: &str) -> Folder {
    Folder::with_files(&[
        ("p.yaml", policies),
        ("pods.yaml", &documents(&[WEB_POD, DB_POD])),
    ])
}

/// Returns a line for each result of a report, with the fields at the JSON pointers, or `-`.
fn result_lines(report: &str, pointers: &[&str]) -> Vec<String> {
    let mut lines = Vec::new();
    for result in elements(&yaml(report)["results"]) {
        let fields: Vec<_> = pointers
            .iter()
            .map(|pointer| {
                result
                    .pointer(pointer)
                    .and_then(|field| field.as_str())
                    .unwrap_or("-")
            })
            .collect();
        lines.push(fields.join(" "));
    }
    lines
}

#[test]
fn policies_of_different_kinds_may_share_a_name() {
    let add_team = r#"
        mutations:
          - patchType: ApplyConfiguration
            applyConfiguration:
              expression: "Object{metadata: {'labels': {'team': 'b'}}}"
    "#;
    let folder = folder_with_pods(&documents(&[
        require_team_policy(),
        pod_policy(KYVERNO, "MutatingPolicy", "p", add_team),
    ]));
    let report = folder.lintel("apply p.yaml -r pods.yaml -p").success();
    assert_eq!(
        result_lines(&report, &["/source", "/policy", "/rule", "/result"]),
        [
            "KyvernoMutatingPolicy p - pass",
            "KyvernoValidatingPolicy p - pass"
        ]
        .repeat(2)
    );
}

#[test]
fn each_binding_is_evaluated_with_its_own_parameter() {
    let fields = r#"
        paramKind: {apiVersion: v1, kind: ConfigMap}
        validations:
          - expression: object.spec.priority <= int(params.data.most)
    "#;
    let for_all = r#"
        policyName: p
        paramRef: {name: limit}
    "#;
    let for_teams = r#"
        policyName: p
        paramRef: {name: gone}
        matchResources:
          objectSelector:
            matchLabels: {team: a}
    "#;
    let folder = folder_with_pods(&documents(&[
        manifest(
            KUBERNETES,
            "ValidatingAdmissionPolicyBinding",
            "all",
            for_all,
        ),
        pod_policy(KUBERNETES, "ValidatingAdmissionPolicy", "p", fields),
        manifest(
            KUBERNETES,
            "ValidatingAdmissionPolicyBinding",
            "teams",
            for_teams,
        ),
    ]));
    folder.write("limit.yaml", LIMIT);

    let output = folder.lintel("apply p.yaml -r pods.yaml --parameter-resource limit.yaml -p");
    assert_eq!(output.code, 1);
    assert_eq!(
        result_lines(
            &output.stdout,
            &["/resources/0/name", "/properties/binding", "/result"]
        ),
        ["web all pass", "web teams error", "db all fail"]
    );
}

#[test]
fn a_mutating_admission_policy_changes_only_what_its_binding_selects() {
    let fields = r#"
        mutations:
          - patchType: JSONPatch
            jsonPatch:
              expression: "[JSONPatch{op: 'replace', path: '/spec/priority', value: 5}]"
    "#;
    let binding = r#"
        policyName: p
        matchResources:
          objectSelector:
            matchLabels: {team: a}
    "#;
    let folder = folder_with_pods(&documents(&[
        pod_policy(KUBERNETES, "MutatingAdmissionPolicy", "p", fields),
        manifest(
            KUBERNETES,
            "MutatingAdmissionPolicyBinding",
            "teams",
            binding,
        ),
    ]));
    folder
        .lintel("apply p.yaml -r pods.yaml -o changed.yaml")
        .success();
    assert_snapshot!(folder.read("changed.yaml"));
}

#[test]
fn a_test_answers_lookups_from_its_context_file() {
    let fields = r#"
        validations:
          - expression: >-
              resource.List('v1', 'configmaps', 'shop').items.all(
                limit, object.spec.priority < int(limit.data.most))
    "#;
    let test = r#"
        policies: [p.yaml]
        resources: [pods.yaml]
        context: context.yaml
        results:
          - {policy: p, isValidatingPolicy: true, resources: [web], result: pass}
          - {policy: p, isValidatingPolicy: true, resources: [db], result: fail}
    "#;
    let folder = folder_with_pods(&validating_policy("p", fields));
    folder.write(
        "context.yaml",
        &json!({"spec": {"resources": [yaml(LIMIT)]}}).to_string(),
    );
    folder.write("kyverno-test.yaml", test);
    assert_contains(
        &folder.lintel("test .").success(),
        "2 tests passed and 0 tests failed",
    );
}

#[test]
fn a_policy_in_json_mode_applies_only_to_json_payloads() {
    let fields = r#"
        evaluation:
          mode: JSON
        validations:
          - expression: object.size / 2.0 < 1.0
            message: too large
    "#;
    let folder = folder_with_pods(&validating_policy("p", fields));
    folder.write("a.json", r#"{"size": 3}"#);
    assert_snapshot!(transcript(&folder.lintel("apply p.yaml --json a.json")));
    assert_contains(
        &folder.lintel("apply p.yaml -r pods.yaml").success(),
        "pass: 0, fail: 0, warn: 0, error: 0",
    );
}

#[test]
fn explain_and_impact_cover_the_cel_kinds() {
    let delete_low_priority = r#"
        schedule: "@daily"
        conditions:
          - name: low
            expression: object.spec.priority < 5
    "#;
    let folder = folder_with_pods(&documents(&[
        require_team_policy(),
        pod_policy(KYVERNO, "DeletingPolicy", "p", delete_low_priority),
    ]));
    assert_snapshot!(
        "explain",
        transcript(&folder.lintel("explain p.yaml -r pods.yaml --only p"))
    );

    let impact = folder.lintel("impact p.yaml -r pods.yaml");
    assert_snapshot!("impact", transcript(&impact));
    assert_lacks(&impact.stdout, "the object stays");
}

#[test]
fn a_typo_in_an_expression_is_an_error_at_its_line() {
    let folder = folder_with_pods(&require_team_policy().replace("object", "objet"));
    assert_snapshot!(transcript(&folder.lintel("apply p.yaml -r pods.yaml")));
}

#[test]
fn an_admission_response_has_kyvernos_messages() {
    let deny_high_priority = r#"
        validations:
          - expression: object.spec.priority < 5
            message: too high
    "#;
    let always_warn = r#"
        validationActions: [Warn]
        validations:
          - expression: "false"
            message: take care
    "#;
    let ignored_error = r#"
        failurePolicy: Ignore
        validations:
          - expression: object.gone
    "#;
    let folder = folder_with_pods(&documents(&[
        require_team_policy(),
        validating_policy("low", deny_high_priority),
        validating_policy("soft", always_warn),
        validating_policy("lax", ignored_error),
    ]));
    let server = Server::start(&folder, "--policies p.yaml");

    let response = server.review("/validate", &admission_review(WEB_POD));
    assert_eq!(response["allowed"], true);
    assert_eq!(
        response["warnings"],
        json!([
            "Policy soft failed: take care",
            "Policy lax error: error: no such key: gone",
        ])
    );
    assert_eq!(
        server.denial("/validate", &admission_review(DB_POD)),
        unindent(
            "
            Policy p failed: name a team; Policy low failed: too high

            what to change

            p:
              - metadata.labels.team: wanted a value, found nothing
            low:
              - spec.priority: wanted less than 5, found 9"
        )
    );
}

#[test]
fn a_custom_list_is_merged_only_when_its_crd_gives_the_keys() {
    let folder = Folder::with_files(&[
        ("p.yaml", gadgets::ADD_WEST_PEER_POLICY),
        ("g.yaml", gadgets::WITH_EAST_PEER),
        ("crd.yaml", gadgets::CRD),
    ]);
    let with_crd = folder.lintel("apply p.yaml -r g.yaml --crd-path crd.yaml");
    assert_contains_all(&with_crd.success(), &["zone: east", "zone: west"]);

    let without_crd = folder.lintel("apply p.yaml -r g.yaml");
    assert_eq!(without_crd.code, 1);
    assert_contains_all(
        &without_crd.stdout,
        &["the keys of the list .peers are unknown", "--crd-path"],
    );
}

#[test]
fn a_mutating_policy_in_json_mode_changes_a_payload() {
    let spec = r#"
        evaluation: {mode: JSON}
        mutations:
          - patchType: JSONPatch
            jsonPatch:
              expression: "[JSONPatch{op: 'add', path: '/checked', value: true}]"
    "#;
    let folder = Folder::with_files(&[
        ("p.yaml", &manifest(KYVERNO, "MutatingPolicy", "p", spec)),
        ("plan.json", r#"{"size": 3}"#),
    ]);
    let output = folder.lintel("apply p.yaml --json plan.json --stdin");
    assert_eq!(output.success(), "checked: true\nsize: 3\n---\n");
}

#[test]
fn a_policy_for_an_authorization_server_blocks_nothing() {
    for mode in ["Envoy", "HTTP"] {
        let fields = format!(
            "
            evaluation: {{mode: {mode}}}
            validations:
              - expression: envoy.Denied(403).Response()"
        );
        let policies = [validating_policy("mesh", &fields), require_team_policy()];
        let folder = folder_with_pods(&documents(&policies));
        let output = folder.lintel_with_stdin("apply p.yaml -r -", WEB_POD);
        assert_contains(&output.stderr, "passed over ValidatingPolicy mesh");
        assert_contains(&output.success(), "pass: 1, fail: 0, warn: 0, error: 0");

        let server = Server::start(&folder, "--policies p.yaml");
        assert!(server.allows("/validate", &admission_review(WEB_POD)));
    }
}
