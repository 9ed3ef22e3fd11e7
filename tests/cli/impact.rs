//! `lintel impact`.

use serde_json::{Value, json};

use crate::fixtures::BARE_POD;
use crate::support::{
    AUDIT_EVERYTHING, Folder, assert_contains, assert_contains_all, documents, elements, indent,
    one_rule_policy,
};

fn failing_policy(name: &str, action: &str) -> String {
    let rule = r#"
        validate:
          failureAction: $ACTION
          message: Never.
          deny: {}
    "#;
    one_rule_policy(name, "Pod", &rule.replace("$ACTION", action))
}

fn unrelated_policy() -> String {
    one_rule_policy("other", "Service", AUDIT_EVERYTHING)
}

/// Returns the JSON report on how the proposed policies would affect one Pod.
fn impact_report(current: &str, proposed: &str) -> Value {
    let folder = Folder::with_files(&[("old.yaml", current), ("new.yaml", proposed)]);
    let arguments = "impact new.yaml --current old.yaml -r - -o json";
    serde_json::from_str(&folder.lintel_with_stdin(arguments, BARE_POD).success()).unwrap()
}

/// Asserts the groups of the report, each written as `EFFECT POLICY: FIRST DETAIL`.
#[track_caller]
fn assert_effects(current: &str, proposed: &str, expected: &[&str]) {
    let mut actual = Vec::new();
    for group in elements(&impact_report(current, proposed)["groups"]) {
        let effect = group["effect"].as_str().unwrap();
        let policy = group["policy"].as_str().unwrap();
        let detail = group["workloads"][0]["details"][0]["text"]
            .as_str()
            .unwrap();
        actual.push(format!("{effect} {policy}: {detail}"));
    }
    assert_eq!(actual, expected);
}

#[test]
fn validate_rules_have_four_effects() {
    let audit = failing_policy("p", "Audit");
    let enforce = failing_policy("p", "Enforce");
    let enforce_twice = documents(&[&enforce, &failing_policy("q", "Enforce")]);
    let none = unrelated_policy();

    assert_effects(&audit, &enforce, &["denied p: r: Never."]);
    assert_effects(&enforce, &enforce_twice, &["still-denied q: r: Never."]);
    assert_effects(
        &enforce,
        &audit,
        &["allowed p: r: still fails, but no longer denies"],
    );
    assert_effects(&enforce, &none, &["allowed p: r: the rule is gone"]);
    assert_effects(&none, &audit, &["reported p: r: Never."]);
}

#[test]
fn a_different_mutation_is_a_change_but_a_random_value_is_not() {
    const RULE: &str = r#"
        mutate:
          patchStrategicMerge:
            metadata:
              labels:
                a: "$VALUE"
    "#;
    let set_label = |value| one_rule_policy("p", "Pod", &RULE.replace("$VALUE", value));

    assert_effects(
        &set_label("x"),
        &set_label("z"),
        &[r#"changed p: sets metadata.labels to {"a":"z"}"#],
    );
    assert_effects(
        &set_label("x"),
        &unrelated_policy(),
        &["changed p: no longer changes metadata.labels"],
    );
    let random = set_label("{{ random('[a-z]{12}') }}");
    assert_effects(&random, &random, &[]);
}

#[test]
fn generate_rules_have_four_effects() {
    let generate = |trigger_kind: &str, fields: &str| {
        let rule = r#"
            generate:
              apiVersion: v1
              kind: ConfigMap
              namespace: shop
              name: c
        "#;
        one_rule_policy("p", trigger_kind, rule) + &indent(fields, 8)
    };
    let synchronized = r#"
        synchronize: true
        data: {data: {}}
    "#;
    let orphaned = r#"
        synchronize: true
        orphanDownstreamOnPolicyDelete: true
        data: {data: {}}
    "#;
    let none = unrelated_policy();

    assert_effects(
        &none,
        &generate("Pod", synchronized),
        &["generated p: r: ConfigMap shop/c"],
    );
    assert_effects(
        &generate("Pod", synchronized),
        &none,
        &["deleted p: r: ConfigMap shop/c"],
    );
    assert_effects(
        &generate("Pod", orphaned),
        &generate("Service", orphaned),
        &["deleted p: r: ConfigMap shop/c"],
    );
    assert_effects(
        &generate("Pod", orphaned),
        &none,
        &["not-generated p: r: ConfigMap shop/c"],
    );
    assert_effects(
        &generate("Pod", "data: {data: {}}"),
        &generate("Pod", "data: {data: {k: v}}"),
        &["changed p: r: ConfigMap shop/c differs at data.k"],
    );
}

#[test]
fn enforcing_mustnothave_is_a_deletion() {
    const POLICY: &str = r#"
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: p
        spec:
          remediationAction: $ACTION
          object-templates:
            - complianceType: mustnothave
              objectDefinition:
                apiVersion: v1
                kind: Pod
                metadata: {name: web, namespace: shop}
    "#;
    assert_effects(
        &POLICY.replace("$ACTION", "inform"),
        &POLICY.replace("$ACTION", "enforce"),
        &["deleted ConfigurationPolicy:p: object-template-0: Pod shop/web must not exist"],
    );
}

#[test]
fn stale_exceptions_are_listed_with_the_reason() {
    let exception = |name: &str, policy: &str, pod: &str, labels: &str| {
        format!(
            "
            apiVersion: kyverno.io/v2
            kind: PolicyException
            metadata:
              name: {name}
              labels: {labels}
            spec:
              exceptions:
                - policyName: {policy}
                  ruleNames: [r]
              match:
                any:
                  - resources:
                      names: [{pod}]"
        )
    };
    let always_passes = r#"
        validate:
          pattern:
            kind: Pod
    "#;
    let proposed = documents(&[
        failing_policy("p", "Enforce"),
        one_rule_policy("easy", "Pod", always_passes),
        exception("needed", "p", "web", "{}"),
        exception("old", "p", "web", "{cleanup.kyverno.io/ttl: '2020-01-31'}"),
        exception("orphan", "gone", "web", "{}"),
        exception("unused", "p", "db", "{}"),
        exception("needless", "easy", "web", "{}"),
    ]);

    let report = impact_report("", &proposed);
    assert_eq!(report["groups"], json!([]));
    let stale: Vec<_> = elements(&report["staleExceptions"])
        .iter()
        .map(|entry| json!([entry["exception"], entry["reason"]]))
        .collect();
    assert_eq!(
        stale,
        [
            json!(["old", "it expired at 2020-01-31T00:00:00Z"]),
            json!(["orphan", "it names no rule that exists"]),
            json!(["unused", "it applies to none of the objects"]),
            json!([
                "needless",
                "the objects that it applies to would pass without it"
            ]),
        ]
    );
}

#[test]
fn the_report_is_bounded_and_markup_in_names_is_escaped() {
    let pods: Vec<_> = (0..1_010)
        .map(|number| BARE_POD.replace("web", &format!("'@a|<{number}'")))
        .collect();
    let folder = Folder::with_files(&[
        ("p.yaml", &failing_policy("p", "Enforce")),
        ("pods.yaml", &documents(&pods)),
    ]);
    let text = folder.lintel("impact p.yaml -r pods.yaml --fail-on deleted");
    assert_contains(&text.success(), "and 10 more objects");

    let markdown = folder.lintel("impact p.yaml -r pods.yaml --fail-on deleted,denied -o markdown");
    assert_eq!(markdown.code, 3);
    assert_contains_all(
        &markdown.stdout,
        &[
            "1010 newly denied",
            r"| shop | Pod @&#8203;a\|\<0 | r: Never. (pods.yaml:1) |",
            "and 985 more objects",
        ],
    );
}

#[test]
fn input_without_objects_is_an_error() {
    let folder = Folder::with_files(&[("p.yaml", &failing_policy("p", "Enforce"))]);
    assert_contains(
        &folder.lintel("impact p.yaml -r -").failure(),
        "there is no object",
    );
}
