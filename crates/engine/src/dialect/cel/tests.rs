//! What the policies of `policies.kyverno.io` compile to, and which are rejected.

use lintel_object::{FieldError, FieldPath, Fields, json, yaml};
use serde_json::{Value, json};

use super::autogen;
use crate::dialect;
use crate::dialect::Document;
use crate::model::{Policy, RuleBody};

/// A policy that matches Pods. Each test merges its own fields into it.
const BASE_POLICY: &str = r#"
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: p
  namespace: shop
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
"#;

const ALWAYS_VALID: &str = r#"
spec:
  validations:
    - expression: "true"
"#;

fn merge_into_base(changes: &Value) -> Value {
    let mut document = yaml::parse(BASE_POLICY).unwrap();
    json::overlay(&mut document, changes);
    document
}

fn document(changes: &str) -> Value {
    merge_into_base(&yaml::parse(changes).unwrap())
}

fn parse_cases(table: &str) -> Vec<Value> {
    yaml::parse(table).unwrap().as_array().unwrap().clone()
}

fn compile(document: &Value) -> Result<Policy, FieldError> {
    match dialect::compile(document)? {
        Some(Document::Policy(policy)) => Ok(*policy),
        _ => panic!("not recognised as a policy: {document}"),
    }
}

fn rule_names(policy: &Policy) -> Vec<&str> {
    policy.rules.iter().map(|rule| rule.name.as_str()).collect()
}

#[test]
fn a_storage_key_includes_the_kind() {
    let mut document = document(ALWAYS_VALID);
    let id = compile(&document).unwrap().id;
    assert_eq!(id.storage_key(), "ValidatingPolicy:p");
    assert_eq!(id.qualified_name(), "p");

    document["kind"] = json!("NamespacedValidatingPolicy");
    let id = compile(&document).unwrap().id;
    assert_eq!(id.storage_key(), "shop/NamespacedValidatingPolicy:p");
    assert_eq!(id.qualified_name(), "shop/p");
}

const INVALID_POLICIES: &str = r#"
- error: "spec.validations[0].expression: unknown variable"
  policy:
    spec:
      validations:
        - expression: nope

- error: did you mean `validations`?
  policy:
    spec:
      validation: []

- error: "spec.matchConstraints: Required value"
  policy:
    spec:
      matchConstraints: null

- error: "spec.matchConditions[0].expression: unknown entry of `variables`"
  policy:
    spec:
      variables:
        - name: a
          expression: "true"
      matchConditions:
        - name: m
          expression: variables.a

- error: unknown resource `Pod`; did you mean `pods`?
  policy:
    spec:
      matchConstraints:
        resourceRules:
          - apiGroups: [""]
            resources: [Pod]

- error: cannot call `globalContext.Get`
  policy:
    kind: NamespacedValidatingPolicy
    spec:
      validations:
        - expression: globalContext.Get('a') == 1

- error: this `patchType` needs `jsonPatch`
  policy:
    kind: MutatingPolicy
    spec:
      mutations:
        - patchType: JSONPatch

- error: "spec.generate: Required value"
  policy:
    kind: GeneratingPolicy

- error: "spec.schedule: Required value"
  policy:
    kind: DeletingPolicy

- error: did you mean `ValidatingPolicy`?
  policy:
    kind: ValidatingPolcy
"#;

#[test]
fn invalid_policies_are_rejected() {
    for case in parse_cases(INVALID_POLICIES) {
        let document = merge_into_base(&case["policy"]);
        let error = compile(&document).unwrap_err().to_string();
        assert!(error.contains(case["error"].as_str().unwrap()), "{error}");
    }
}

const AUTOGEN_CASES: &str = "
- names: [validate, autogen-validate, autogen-cronjob-validate]
  spec: {}

- names: [validate, autogen-cronjob-validate]
  spec:
    autogen:
      podControllers:
        controllers: [cronjobs, other]

- names: [validate]
  spec:
    autogen:
      podControllers:
        controllers: []

- names: [validate]
  spec:
    matchConstraints:
      objectSelector:
        matchLabels:
          a: b
";

#[test]
fn a_policy_that_kyverno_refuses_at_apply_time_still_runs_if_it_is_stored() {
    let cases = r#"
        - error: no matching overload for `resource.list` in a cluster-wide policy
          policy:
            spec:
              validations: [{expression: "resource.List('v1', 'pods') != null"}]

        - error: no matching overload for `generator.apply` in a namespaced policy
          policy:
            kind: NamespacedGeneratingPolicy
            spec:
              generate: [{expression: "generator.apply('shop', [object])"}]

        - error: at least one of `admission` and `mutateExisting`
          policy:
            kind: MutatingPolicy
            spec:
              evaluation: {admission: {enabled: false}}
              mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[]"}}]
    "#;
    for case in parse_cases(cases) {
        let policy = compile(&merge_into_base(&case["policy"])).unwrap();
        let error = policy.apply_error.unwrap().to_string();
        assert!(error.contains(case.text(&["error"])), "{error}");
    }
}

#[test]
fn autogen_depends_on_the_controllers_and_on_the_match_constraints() {
    for case in parse_cases(AUTOGEN_CASES) {
        let mut document = document(ALWAYS_VALID);
        json::overlay(&mut document["spec"], &case["spec"]);
        let policy = compile(&document).unwrap();
        assert_eq!(case.list(&["names"]), rule_names(&policy), "{case}");
    }
}

#[test]
fn the_status_shows_the_autogen_validations() {
    let policy = "
        spec:
          validations:
            - expression: object.spec.a == object.metadata.namespace + oldObject.metadata.labels.b
    ";
    let configs = autogen::configs(&document(policy));
    let spec = &configs["defaults"]["spec"];
    assert_eq!(
        spec["validations"][0]["expression"],
        "object.spec.template.spec.a == object.metadata.namespace + \
         oldObject.spec.template.metadata.labels.b"
    );
    assert_eq!(
        spec["matchConstraints"]["resourceRules"][1]["resources"],
        json!(["jobs"])
    );
    assert_eq!(configs["cronjobs"]["targets"][0]["kind"], "CronJob");
}

#[test]
fn the_status_shows_the_autogen_mutations() {
    let policy = r#"
        kind: MutatingPolicy
        spec:
          mutations:
            - applyConfiguration:
                expression: "Object{spec: Object.spec{a: 1}}"
    "#;
    let configs = autogen::configs(&document(policy));
    let mutation = &configs["defaults"]["spec"]["mutations"][0];
    assert_eq!(
        mutation["applyConfiguration"]["expression"],
        "Object{spec: Object.spec{template: Object.spec.template{spec: \
         Object.spec.template.spec{a: 1}}}}"
    );
}

#[test]
fn a_broken_policy_has_placeholder_rules_only_if_it_would_deny() {
    let error = FieldError::new(&FieldPath::ROOT, "bad");

    let denying = "
        spec:
          matchConstraints:
            typo: 1
    ";
    let placeholder = dialect::broken(&document(denying), &error);
    assert!(placeholder.is_broken);
    assert_eq!(
        rule_names(&placeholder),
        ["validate", "autogen-validate", "autogen-cronjob-validate"]
    );
    for rule in &placeholder.rules {
        assert!(matches!(rule.body, RuleBody::Broken(_)), "{}", rule.name);
    }

    let auditing = "
        spec:
          validationActions: [Audit]
    ";
    let placeholder = dialect::broken(&document(auditing), &error);
    assert!(placeholder.rules.is_empty());
}

#[test]
fn a_rule_records_the_fields_and_resources_that_it_reads() {
    let policy = "
        kind: NamespacedValidatingPolicy
        spec:
          validations:
            - expression: has(object.a) && resource.Get('v1', 'secrets', object.b.c) != null
    ";
    let policy = compile(&document(policy)).unwrap();
    let rule = &policy.rules[0];
    let uses = rule.cel_uses().unwrap();

    let object_fields: Vec<_> = uses.object_fields.iter().collect();
    assert_eq!(object_fields, ["a", "b"]);
    assert_eq!(uses.resources[0].verb, "get");
    assert_eq!(uses.resources[0].plural, "secrets");
    assert!(rule.has_lookups);
    assert!(!rule.reads_request());
}
