//! Which ClusterPolicies and Policies are rejected, and which get autogen rules.
//!
//! A case is a YAML map. Its `policy` is merged into a valid policy, and its `rule` into that
//! policy's only rule.

use lintel_object::{FieldError, Fields, json, yaml};
use serde_json::Value;

use crate::dialect::{Document, compile};
use crate::model::Policy;

const VALID_POLICY: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: p
spec:
  rules:
    - name: r
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        deny: {}
";

fn parse_cases(table: &str) -> Vec<Value> {
    yaml::parse(table).unwrap().as_array().unwrap().clone()
}

fn compile_case(case: &Value) -> Result<Policy, FieldError> {
    let mut document = yaml::parse(VALID_POLICY).unwrap();
    if let Some(changes) = case.get("rule") {
        json::overlay(&mut document["spec"]["rules"][0], changes);
    }
    if let Some(changes) = case.get("policy") {
        json::overlay(&mut document, changes);
    }
    match compile(&document)? {
        Some(Document::Policy(policy)) => Ok(*policy),
        _ => panic!("not recognised as a policy: {case}"),
    }
}

fn compile_error(case: &Value) -> String {
    compile_case(case).expect_err(&case.to_string()).to_string()
}

const INVALID_POLICIES: &str = r#"
- error: "kind: unknown kind `Clusterpolicy`; did you mean `ClusterPolicy`?"
  policy:
    kind: Clusterpolicy

- error: did you mean `kyverno.io/v1`?
  policy:
    apiVersion: kyverno.io/v2

- error: does not support QuarantineRule
  policy:
    apiVersion: policies.kyverno.io/v1
    kind: QuarantineRule

- error: a ClusterPolicy has no namespace
  policy:
    metadata:
      namespace: a

- error: unknown controller `all`
  policy:
    metadata:
      annotations:
        pod-policies.kyverno.io/autogen-controllers: all

- error: "spec.backgroud: unknown field `backgroud`; did you mean `background`?"
  policy:
    spec:
      backgroud: true

- error: would never run
  policy:
    spec:
      admission: false
      background: false

- error: between 1 and 30
  policy:
    spec:
      webhookConfiguration:
        timeoutSeconds: 31

- error: sets this too
  policy:
    spec:
      failurePolicy: Fail
      webhookConfiguration:
        failurePolicy: Fail

- error: another action
  policy:
    spec:
      validationFailureActionOverrides:
        - action: Audit
          namespaces: [a*]
        - action: Enforce
          namespaces: [ab]
"#;

#[test]
fn invalid_policies_are_rejected() {
    for case in parse_cases(INVALID_POLICIES) {
        let error = compile_error(&case);
        assert!(error.contains(case["error"].as_str().unwrap()), "{error}");
    }
}

const INVALID_RULES: &str = r#"
- error: "kinds[0]: unknown kind `pod`; did you mean `Pod`?"
  rule:
    match:
      any:
        - resources:
            kinds: [pod]

- error: "`resources.kinds` is required"
  rule:
    match:
      any:
        - resources:
            names: [a]

- error: would be ignored
  rule:
    match:
      resources:
        kinds: [Pod]

- error: cannot cover kind `*`
  rule:
    match:
      any:
        - resources:
            kinds: ["*"]

- error: "set `spec.background: false`"
  rule:
    exclude:
      any:
        - clusterRoles: [admin]

- error: excludes all
  rule:
    exclude:
      any:
        - resources:
            kinds: [Pod]

- error: exactly one of `validate`
  rule:
    mutate:
      patchStrategicMerge: {}

- error: needs `targets`
  rule:
    validate: null
    mutate:
      mutateExistingOnPolicyUpdate: true
      patchStrategicMerge:
        a: b

- error: there is no `target` yet
  rule:
    validate: null
    preconditions:
      - key: "{{target.a}}"
        operator: Equals
        value: b
    mutate:
      targets:
        - apiVersion: v1
          kind: Secret
      patchStrategicMerge:
        a: b

- error: there is no `target` yet
  rule:
    validate: null
    mutate:
      patchStrategicMerge:
        a: b
      targets:
        - apiVersion: v1
          kind: Secret
          namespace: "{{target.a}}"

- error: there is no `target` yet
  rule:
    validate: null
    mutate:
      patchStrategicMerge:
        a: b
      targets:
        - apiVersion: v1
          kind: Secret
          selector:
            matchLabels:
              a: "{{target.a}}"

- error: only one of pattern
  rule:
    validate:
      pattern: {}

- error: belongs in a `mutate` rule
  rule:
    validate:
      deny: null
      pattern:
        +(a): 1

- error: put it in quotes
  rule:
    validate:
      deny: null
      pattern:
        metadata:
          labels:
            a: true

- error: refers to no string
  rule:
    validate:
      deny: null
      pattern:
        a: $(./../b)

- error: needs `images`
  rule:
    validate:
      deny: null
      podSecurity:
        level: baseline
        exclude:
          - controlName: Capabilities

- error: remove the `{{ }}`
  rule:
    validate:
      deny: null
      foreach:
        - list: "{{ request.object.a }}"
          deny: {}

- error: "`expressions` is required"
  rule:
    validate:
      deny: null
      cel: {}

- error: An image reference is required
  rule:
    validate: null
    verifyImages:
      - {}

- error: unknown variable `reqest`; did you mean `request`?
  rule:
    validate:
      message: "{{ reqest.name }}"

- error: variable {{request.userInfo}} is not allowed
  rule:
    validate:
      message: "{{ request.userInfo }}"

- error: bad JMESPath
  rule:
    validate:
      message: "{{ request.a-b }}"

- error: only inside `foreach`
  rule:
    preconditions:
      - key: "{{ element }}"
        operator: Equals
        value: 1

- error: did you mean `Equals`?
  rule:
    preconditions:
      all:
        - key: a
          operator: equals
          value: 1

- error: did you mean `CREATE`?
  rule:
    preconditions:
      - key: "{{request.operation}}"
        operator: In
        value: [Create]

- error: a built-in variable has this name
  rule:
    context:
      - name: request
        variable:
          value: 1

- error: exactly one of `variable`
  rule:
    context:
      - name: a

- error: did you mean `add`?
  rule:
    validate: null
    mutate:
      patchesJson6902: "[{op: ad, path: /a}]"

- error: "`value` is required"
  rule:
    validate: null
    mutate:
      patchesJson6902: "[{op: add, path: /a}]"

- error: "`apiVersion`, `kind` and `name` are required"
  rule:
    validate: null
    generate:
      kind: Secret
      name: a
"#;

#[test]
fn invalid_rules_are_rejected_with_their_path() {
    for case in parse_cases(INVALID_RULES) {
        let error = compile_error(&case);
        assert!(error.starts_with("spec.rules[0]"), "{error}");
        assert!(error.contains(case["error"].as_str().unwrap()), "{error}");
    }
}

#[test]
fn a_field_named_target_is_not_the_target_variable() {
    let case = r#"
        rule:
          validate: null
          mutate:
            patchStrategicMerge:
              a: b
            targets:
              - apiVersion: v1
                kind: Secret
                name: "{{ request.object.links[?target].name | [0] }}"
    "#;
    compile_case(&yaml::parse(case).unwrap()).unwrap();
}

/// Rules that read or write outside the namespace `home`.
const CROSS_NAMESPACE_RULES: &str = "
- rule:
    context:
      - name: c
        configMap:
          name: c
          namespace: other

- rule:
    context:
      - name: g
        globalReference:
          name: g

- rule:
    validate: null
    generate:
      apiVersion: v1
      kind: Secret
      name: s
      namespace: other

- rule:
    validate: null
    generate:
      apiVersion: v1
      kind: Secret
      name: s
      namespace: home
      clone:
        namespace: other
        name: s

- rule:
    validate: null
    mutate:
      patchStrategicMerge: {}
      targets:
        - apiVersion: v1
          kind: Secret
          name: s
          namespace: other

- rule:
    validate: null
    generate:
      apiVersion: v1
      kind: Namespace
      name: a
";

#[test]
fn only_a_cluster_policy_may_reach_other_namespaces() {
    let namespaced = "
        kind: Policy
        metadata:
          namespace: home
    ";
    for mut case in parse_cases(CROSS_NAMESPACE_RULES) {
        assert!(compile_case(&case).is_ok(), "{case}");

        case["policy"] = yaml::parse(namespaced).unwrap();
        assert!(compile_error(&case).contains("a Policy"), "{case}");
    }
}

const AUTOGEN_CASES: &str = r#"
- names: [r, autogen-r, autogen-cronjob-r]

- names: [r, autogen-r]
  policy:
    metadata:
      annotations:
        pod-policies.kyverno.io/autogen-controllers: Job,Deployment

- names: [r]
  policy:
    metadata:
      annotations:
        pod-policies.kyverno.io/autogen-controllers: none

- names: [r]
  rule:
    exclude:
      resources:
        names: [a]

- names: [r]
  rule:
    match:
      any:
        - resources:
            kinds: [Pod, Service]

- names: [r]
  rule:
    match:
      any:
        - resources:
            kinds: [v1/Pod]

- names: [r]
  rule:
    validate: null
    mutate:
      patchesJson6902: "[]"
"#;

#[test]
fn autogen_depends_on_the_annotation_and_on_the_rule() {
    for case in parse_cases(AUTOGEN_CASES) {
        let policy = compile_case(&case).unwrap();
        let names: Vec<_> = policy.rules.iter().map(|rule| rule.name.as_str()).collect();
        assert_eq!(case.list(&["names"]), names, "{case}");
    }
}

#[test]
fn the_status_names_the_group_and_version_of_each_built_in_controller() {
    let rule = |kinds: &str| {
        yaml::parse(&format!(
            "match: {{any: [{{resources: {{kinds: [{kinds}]}}}}]}}"
        ))
        .unwrap()
    };
    assert_eq!(
        super::autogen::with_full_kinds(rule("Job, ReplicationController, Rollout")),
        rule("batch/v1/Job, v1/ReplicationController, Rollout")
    );
}
