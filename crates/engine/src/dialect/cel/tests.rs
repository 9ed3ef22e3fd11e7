//! What the kinds in CEL compile to, and what is refused.

use lintel_object::yaml::parse;
use lintel_object::{FieldError, FieldPath, json};
use serde_json::{Value, json};

use super::autogen;
use crate::dialect;
use crate::dialect::{Document, cel};
use crate::model::{Policy, RuleBody};

fn document(kind: &str, fields: &str) -> Value {
    let rules = "[{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]";
    let mut spec = json!({"matchConstraints": {"resourceRules": parse(rules).unwrap()}});
    json::overlay(&mut spec, &parse(&format!("{{{fields}}}")).unwrap());
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": "p", "namespace": "shop"}, "spec": spec})
}

fn compiled(kind: &str, fields: &str) -> Result<Policy, String> {
    match dialect::compile(&document(kind, fields)).map_err(|error| error.to_string())? {
        Some(Document::Policy(policy)) => Ok(policy),
        _ => panic!("{kind} is no policy"),
    }
}

fn rule_names(policy: &Policy) -> Vec<&str> {
    policy.rules.iter().map(|rule| rule.name.as_str()).collect()
}

const TRUE: &str = "validations: [{expression: 'true'}]";

#[test]
fn kinds_of_one_name_have_keys_of_their_own() {
    let wide = compiled("ValidatingPolicy", TRUE).unwrap();
    let narrow = compiled("NamespacedValidatingPolicy", TRUE).unwrap();
    assert_eq!([&wide.key, &wide.title()], ["ValidatingPolicy:p", "p"]);
    assert_eq!(
        [&narrow.key, &narrow.title()],
        ["shop/NamespacedValidatingPolicy:p", "shop/p"]
    );
}

#[test]
fn faults_have_their_place() {
    let global = r#"validations: [{expression: "globalContext.Get('a') == 1"}]"#;
    let early = "variables: [{name: a, expression: 'true'}], matchConditions: [{name: m, expression: variables.a}]";
    let singular = "matchConstraints: {resourceRules: [{apiGroups: [''], resources: [Pod]}]}";
    let cases = [
        (
            "ValidatingPolicy",
            "validations: [{expression: nope}]",
            "spec.validations[0].expression: unknown variable",
        ),
        (
            "ValidatingPolicy",
            "validation: []",
            "did you mean `validations`?",
        ),
        (
            "ValidatingPolicy",
            "matchConstraints: null",
            "spec.matchConstraints: Required value",
        ),
        (
            "ValidatingPolicy",
            early,
            "spec.matchConditions[0].expression: unknown entry of `variables`",
        ),
        (
            "ValidatingPolicy",
            singular,
            "unknown resource `Pod`; did you mean `pods`?",
        ),
        (
            "NamespacedValidatingPolicy",
            global,
            "cannot call `globalContext.Get`",
        ),
        (
            "MutatingPolicy",
            "mutations: [{patchType: JSONPatch}]",
            "this `patchType` needs `jsonPatch`",
        ),
        ("GeneratingPolicy", "", "spec.generate: Required value"),
        ("DeletingPolicy", "", "spec.schedule: Required value"),
        ("ValidatingPolcy", "", "did you mean `ValidatingPolicy`?"),
    ];
    for (kind, fields, cause) in cases {
        let error = compiled(kind, fields).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn only_a_policy_for_all_pods_is_copied() {
    let cases: [(_, &[_]); 4] = [
        (
            "",
            &["validate", "autogen-validate", "autogen-cronjob-validate"],
        ),
        (
            "autogen: {podControllers: {controllers: [cronjobs, other]}}",
            &["validate", "autogen-cronjob-validate"],
        ),
        (
            "autogen: {podControllers: {controllers: []}}",
            &["validate"],
        ),
        (
            "matchConstraints: {objectSelector: {matchLabels: {a: b}}}",
            &["validate"],
        ),
    ];
    for (fields, names) in cases {
        assert_eq!(
            rule_names(&compiled("ValidatingPolicy", &format!("{TRUE}, {fields}")).unwrap()),
            names
        );
    }
}

#[test]
fn a_status_shows_the_copies() {
    let fields = "validations: [{expression: 'object.spec.a == object.metadata.namespace + oldObject.metadata.labels.b'}]";
    let configs = autogen::configs(&document("ValidatingPolicy", fields));
    assert_eq!(
        configs["defaults"]["spec"]["validations"][0]["expression"],
        "object.spec.template.spec.a == object.metadata.namespace + oldObject.spec.template.metadata.labels.b"
    );
    assert_eq!(
        configs["defaults"]["spec"]["matchConstraints"]["resourceRules"][1]["resources"],
        json!(["jobs"])
    );
    assert_eq!(configs["cronjobs"]["targets"][0]["kind"], "CronJob");

    let fields =
        "mutations: [{applyConfiguration: {expression: 'Object{spec: Object.spec{a: 1}}'}}]";
    assert_eq!(
        autogen::configs(&document("MutatingPolicy", fields))["defaults"]["spec"]["mutations"][0]["applyConfiguration"]
            ["expression"],
        "Object{spec: Object.spec{template: Object.spec.template{spec: Object.spec.template.spec{a: 1}}}}"
    );
}

#[test]
fn a_broken_policy_that_would_deny_stays_in_the_way() {
    let stand_in = |fields| {
        dialect::broken(
            &document("ValidatingPolicy", fields),
            &FieldError::new(&FieldPath::ROOT, "bad"),
        )
    };
    let denying = stand_in("matchConstraints: {typo: 1}");
    assert_eq!(
        rule_names(&denying),
        ["validate", "autogen-validate", "autogen-cronjob-validate"]
    );
    assert!(
        denying.is_broken
            && denying
                .rules
                .iter()
                .all(|rule| matches!(rule.body, RuleBody::Broken(_)))
    );
    assert!(stand_in("validationActions: [Audit]").rules.is_empty());
}

#[test]
fn only_plain_conditions_can_be_left_to_the_api_server() {
    let conditions = r#"matchConditions: [{name: a, expression: has(object.a)}, {name: b, expression: "isImage('a')"}]"#;
    let portable = |kind| {
        cel::portable_conditions(
            crate::model::PolicyKind::from_name(kind).unwrap(),
            &document(kind, conditions)["spec"],
        )
    };
    assert_eq!(
        portable("GeneratingPolicy"),
        [json!({"name": "a", "expression": "has(object.a)"})]
    );
    assert!(portable("ValidatingPolicy").is_empty());
}

#[test]
fn a_rule_tells_what_it_reads() {
    let fields = r#"validations: [{expression: "has(object.a) && resource.Get('v1', 'secrets', object.b.c) != null"}]"#;
    let policy = compiled("NamespacedValidatingPolicy", fields).unwrap();
    let uses = policy.rules[0].cel_uses().unwrap();
    assert_eq!(Vec::from_iter(&uses.object_fields), ["a", "b"]);
    assert_eq!(
        (uses.resources[0].verb, uses.resources[0].plural.as_str()),
        ("get", "secrets")
    );
    assert!(policy.rules[0].has_lookups && !policy.rules[0].reads_request());
}
