//! `lintel explain`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::fixtures::TEAM_NAMESPACE;
use crate::support::{
    AUDIT_EVERYTHING, Folder, assert_contains, assert_contains_all, assert_lacks, cluster_policy,
    documents, elements, one_rule_policy, repo_path,
};

const POD: &str = r#"
    apiVersion: v1
    kind: Pod
    metadata:
      name: web
      namespace: shop
      labels: {team: a}
    spec:
      containers:
        - name: app
          image: app:1
"#;

fn explain(policies: &str, manifests: &str, flags: &str) -> String {
    Folder::with_files(&[("p.yaml", policies)])
        .lintel_with_stdin(&format!("explain p.yaml -r - {flags}"), manifests)
        .success()
}

#[track_caller]
fn assert_pod_explanation(policies: &str, expected: &str) {
    assert_contains(&explain(policies, POD, ""), expected);
}

#[test]
fn a_kind_that_does_not_match_is_named() {
    assert_pod_explanation(
        &one_rule_policy("p", "Service", AUDIT_EVERYTHING),
        "match does not hold: wanted kind Service, found Pod  p.yaml:11",
    );
    assert_pod_explanation(
        &one_rule_policy("p", "example.com/v2/Pod", AUDIT_EVERYTHING),
        "wanted kind example.com/v2/Pod, found v1/Pod",
    );
}

#[test]
fn a_match_term_that_does_not_hold_is_named() {
    const SPEC: &str = r#"
        rules:
          - name: r
            match:
              any:
                - resources:
                    kinds: [Pod]
                    operations: [CREATE]
                    $TERM
            validate:
              deny: {}
    "#;
    for (term, expected) in [
        ("names: [a*, b]", "wanted name a* or b, found web"),
        (
            "selector: {matchLabels: {team: b}}",
            r#"wanted labels team=b, found {"team":"a"}"#,
        ),
        (
            "namespaceSelector: {matchLabels: {tier: prod}}",
            "found none; give the Namespace, or --cluster",
        ),
    ] {
        assert_pod_explanation(&cluster_policy("p", &SPEC.replace("$TERM", term)), expected);
    }
}

#[test]
fn an_exclusion_or_precondition_that_stops_a_rule_is_named() {
    let excluded = r#"
        exclude:
          resources:
            namespaces: [sh*]
        validate:
          deny: {}
    "#;
    assert_pod_explanation(
        &one_rule_policy("p", "Pod", excluded),
        "exclude holds: namespace shop",
    );

    let with_precondition = r#"
        preconditions:
          all:
            - key: "{{ request.object.metadata.name }}"
              operator: Equals
              value: db
        validate:
          deny: {}
    "#;
    assert_pod_explanation(
        &one_rule_policy("p", "Pod", with_precondition),
        "precondition does not hold: \"web\" Equals \"db\"  p.yaml:14\n            \
         its key is {{ request.object.metadata.name }}",
    );
}

#[test]
fn an_anchor_or_empty_list_that_skips_a_rule_is_named() {
    let conditional_anchor = r#"
        validate:
          pattern:
            spec:
              containers:
                - (image): "*:latest"
                  tty: true
    "#;
    assert_pod_explanation(
        &one_rule_policy("p", "Pod", conditional_anchor),
        r#"anchor does not hold: spec.containers[app].image: wanted "*:latest", found "app:1""#,
    );

    let add_anchor = r#"
        mutate:
          patchStrategicMerge:
            metadata:
              labels:
                +(team): b
    "#;
    assert_pod_explanation(
        &one_rule_policy("p", "Pod", add_anchor),
        r#"anchor does not hold: metadata.labels.team: wanted nothing, found "a""#,
    );

    let for_each_volume = r#"
        validate:
          foreach:
            - list: request.object.spec.volumes
              deny: {}
    "#;
    assert_pod_explanation(
        &one_rule_policy("p", "Pod", for_each_volume),
        "request.object.spec.volumes has 0 elements",
    );
}

#[test]
fn an_exception_is_shown_with_the_reason_that_it_applies_or_not() {
    const EXCEPTION: &str = r#"
        apiVersion: kyverno.io/v2
        kind: PolicyException
        metadata:
          name: e
          labels: $LABELS
        spec:
          exceptions:
            - policyName: p
              ruleNames: [r]
          match:
            any:
              - resources:
                  names: [$POD]
    "#;
    for (labels, pod, expected) in [
        ("{}", "web", "exception e: match holds: name web  p.yaml:26"),
        (
            "{}",
            "db",
            "exception e: match does not hold: wanted name db, found web",
        ),
        (
            "{cleanup.kyverno.io/ttl: '2020-01-31'}",
            "web",
            "exception e: expiry: it ended at 2020-01-31T00:00:00Z",
        ),
    ] {
        let policies = documents(&[
            one_rule_policy("p", "Pod", AUDIT_EVERYTHING),
            EXCEPTION.replace("$LABELS", labels).replace("$POD", pod),
        ]);
        assert_pod_explanation(&policies, expected);
    }
}

#[test]
fn json_has_the_rules_in_order_with_lines_and_patches() {
    let printed = Folder::new()
        .lintel("explain EXAMPLES/policies -r EXAMPLES/bad-pod.yaml -o json --only tidy-*")
        .success();
    let explanations: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(explanations[0]["allowed"], false);

    let rules = elements(&explanations[0]["rules"]);
    let results: Vec<_> = rules
        .iter()
        .map(|rule| json!([rule["rule"], rule["result"], rule["denies"]]))
        .collect();
    assert_eq!(
        results,
        [
            json!(["default-team", "pass", false]),
            json!(["pinned-images", "fail", true]),
            json!(["memory-limits", "fail", true]),
        ]
    );
    assert_eq!(
        rules[0]["writes"][0]["patch"],
        json!([{"op": "add", "path": "/metadata/labels", "value": {"team": "unassigned"}}])
    );

    let difference = &rules[1]["differences"][1];
    assert_eq!(difference["path"], "/spec/containers/1/image");
    assert_eq!(difference["at"]["line"], 13);
    assert_eq!(difference["policyAt"]["line"], 29);
}

#[test]
fn an_admission_review_supplies_the_operation_user_and_subresource() {
    let spec = r#"
        background: false
        rules:
          - name: r
            match:
              any:
                - resources:
                    kinds: [Pod/exec]
            validate:
              failureAction: Enforce
              deny:
                conditions:
                  all:
                    - key: "{{ request.userInfo.username }}"
                      operator: NotEquals
                      value: root
    "#;
    let review = r#"
        apiVersion: admission.k8s.io/v1
        kind: AdmissionReview
        request:
          uid: u
          operation: CONNECT
          name: web
          namespace: shop
          kind: {version: v1, kind: PodExecOptions}
          resource: {version: v1, resource: pods}
          subResource: exec
          userInfo: {username: ada}
          object:
            command: [sh]
    "#;
    assert_snapshot!(explain(&cluster_policy("p", spec), review, ""));
}

fn explain_with_example_policies(manifest: &str) -> String {
    let clone_source = r#"
        apiVersion: v1
        kind: Secret
        metadata:
          name: pull-secret
        data:
          k: aHVudGVyMg==
    "#;
    let arguments = "explain EXAMPLES/policies -r - --target-resource source.yaml";
    let folder = Folder::with_files(&[("source.yaml", clone_source)]);
    let printed = folder.lintel_with_stdin(arguments, manifest).success();
    printed.replace(&repo_path(""), "")
}

#[test]
fn generated_objects_are_shown_without_secret_values() {
    let printed = explain_with_example_policies(TEAM_NAMESPACE);
    assert_lacks(&printed, "aHVudGVyMg");
    assert_snapshot!(printed);
}

#[test]
fn a_configuration_policy_shows_its_repair() {
    let drifted = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: settings
          namespace: team-a
          labels: {role: settings}
        data:
          logLevel: debug
    "#;
    assert_snapshot!(explain_with_example_policies(drifted));
}

#[test]
fn a_configuration_policy_shows_the_selectors_that_miss_an_object() {
    let not_selected = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: settings
    "#;
    assert_snapshot!(explain_with_example_policies(not_selected));
}

/// Each of these rules would show a Secret's value in another way.
const RULES_THAT_READ_A_SECRET: [&str; 5] = [
    r#"
    context:
      - name: v
        variable:
          value: "{{ request.object.stringData.k }}"
    preconditions:
      - {key: "{{ v }}", operator: Equals, value: x}
    validate:
      deny: {}
    "#,
    r#"
    mutate:
      patchStrategicMerge:
        metadata:
          labels:
            copy: "{{ request.object.stringData.k }}"
    "#,
    r#"
    generate:
      apiVersion: v1
      kind: ConfigMap
      namespace: a
      name: b
      data:
        data:
          k: "{{ request.object.stringData.k }}"
    "#,
    r#"
    exclude:
      resources:
        annotations: {a: b}
    validate:
      deny: {}
    "#,
    r#"
    validate:
      pattern:
        stringData:
          (k): x
    "#,
];

#[test]
fn no_value_of_a_secret_is_shown() {
    let secret = r#"
        apiVersion: v1
        kind: Secret
        metadata:
          name: s
          annotations: {a: hunter2}
        stringData: {k: hunter2}
    "#;
    let mut policies = Vec::new();
    for (index, rule) in RULES_THAT_READ_A_SECRET.iter().enumerate() {
        policies.push(one_rule_policy(&format!("p{index}"), "Secret", rule));
    }
    for format in ["text", "json"] {
        let printed = explain(&documents(&policies), secret, &format!("-o {format}"));
        assert_contains_all(
            &printed,
            &["v is a hidden value", "metadata.labels", "stringData.k"],
        );
        assert_lacks(&printed, "hunter2");
    }
}

const FIVE_KINDS_WITH_ONE_NAME: &str = r#"
    apiVersion: kyverno.io/v1
    kind: Policy
    metadata: {name: p, namespace: shop}
    spec:
      rules:
        - name: r
          match:
            any:
              - resources:
                  kinds: [Pod]
          validate:
            deny: {}
    ---
    apiVersion: policy.open-cluster-management.io/v1
    kind: ConfigurationPolicy
    metadata: {name: p, namespace: shop}
    spec:
      remediationAction: inform
      object-templates:
        - complianceType: mustnothave
          objectDefinition:
            apiVersion: v1
            kind: Pod
            metadata: {name: web, namespace: shop}
    ---
    apiVersion: policies.kyverno.io/v1
    kind: NamespacedValidatingPolicy
    metadata: {name: p, namespace: shop}
    spec:
      matchConstraints:
        resourceRules:
          - apiGroups: [""]
            apiVersions: [v1]
            operations: ["*"]
            resources: [pods]
      validations:
        - expression: "false"
    ---
    apiVersion: kyverno.io/v2
    kind: PolicyException
    metadata: {name: p, namespace: shop}
    spec:
      exceptions:
        - policyName: shop/p
          ruleNames: ["*"]
      match:
        any:
          - resources:
              kinds: [Pod]
    ---
    apiVersion: policies.kyverno.io/v1
    kind: PolicyException
    metadata: {name: p, namespace: shop}
    spec:
      policyRefs:
        - {kind: ValidatingPolicy, name: q}
"#;

#[test]
fn policies_and_exceptions_with_one_name_are_told_apart_by_kind() {
    let printed = explain(FIVE_KINDS_WITH_ONE_NAME, POD, "-o json --only shop/p");
    let explanations: Value = serde_json::from_str(&printed).unwrap();
    let mut rules = elements(&explanations[0]["rules"]).to_vec();
    rules.sort_by_key(|rule| rule["at"]["line"].as_u64());
    let results: Vec<_> = rules
        .iter()
        .map(|rule| json!([rule["at"]["line"], rule["policy"], rule["result"]]))
        .collect();
    assert_eq!(
        results,
        [
            json!([6, "shop/p", "skip"]),
            json!([20, "shop/ConfigurationPolicy:p", "fail"]),
            json!([29, "shop/NamespacedValidatingPolicy:p", "fail"]),
        ]
    );

    assert_snapshot!(explain(FIVE_KINDS_WITH_ONE_NAME, POD, ""));
}
