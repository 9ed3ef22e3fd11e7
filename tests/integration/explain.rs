//! `lintel explain`.

use serde_json::{Value, json};

use crate::support::{Folder, assert_has, policy, yaml};

const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {team: a}}, \
                   spec: {containers: [{name: app, image: 'app:1'}]}}";
const DENY: &str = "validate: {deny: {}}";

fn explained(policies: &str, manifests: &str, flags: &str) -> String {
    Folder::with(&[("p.yaml", policies)])
        .lintel(&format!("explain p.yaml -r - {flags}"), manifests)
        .ok()
}

#[test]
fn it_names_what_kept_a_rule_from_acting() {
    let filtered = |terms: &str| {
        policy(
            "p",
            "",
            &format!("Pod], {terms}, operations: [CREATE"),
            DENY,
        )
    };
    let rule = |rule: &str| policy("p", "", "Pod", rule);
    let exception = |labels: &str, name: &str| {
        rule(DENY)
            + &format!(
                "---\n{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: e, labels: {{{labels}}}}}, spec: \
                 {{exceptions: [{{policyName: p, ruleNames: [r]}}], match: {{any: [{{resources: {{names: [{name}]}}}}]}}}}}}"
            )
    };
    for (policies, words) in [
        (
            policy("p", "", "Service", DENY),
            "match does not hold: wanted kind Service, found Pod  p.yaml:5",
        ),
        (
            policy("p", "", "example.com/v2/Pod", DENY),
            "wanted kind example.com/v2/Pod, found v1/Pod",
        ),
        (filtered("names: [a*, b]"), "wanted name a* or b, found web"),
        (
            filtered("selector: {matchLabels: {team: b}}"),
            r#"wanted labels team=b, found {"team":"a"}"#,
        ),
        (
            filtered("namespaceSelector: {matchLabels: {tier: prod}}"),
            "found none; give the Namespace, or --cluster",
        ),
        (
            rule(&format!(
                "exclude: {{resources: {{namespaces: [sh*]}}}}, {DENY}"
            )),
            "exclude holds: namespace shop",
        ),
        (
            rule(&format!(
                "preconditions: {{all: [{{key: '{{{{ request.object.metadata.name }}}}', operator: Equals, value: db}}]}}, {DENY}"
            )),
            "precondition does not hold: \"web\" Equals \"db\"  p.yaml:5\n            its key is {{ request.object.metadata.name }}",
        ),
        (
            rule("validate: {pattern: {spec: {containers: [{(image): '*:latest', tty: true}]}}}"),
            r#"anchor does not hold: spec.containers[app].image: wanted "*:latest", found "app:1""#,
        ),
        (
            rule("mutate: {patchStrategicMerge: {metadata: {labels: {+(team): b}}}}"),
            r#"anchor does not hold: metadata.labels.team: wanted nothing, found "a""#,
        ),
        (
            rule("validate: {foreach: [{list: request.object.spec.volumes, deny: {}}]}"),
            "request.object.spec.volumes has 0 elements",
        ),
        (
            exception("", "web"),
            "exception e: match holds: name web  p.yaml:7",
        ),
        (
            exception("", "db"),
            "exception e: match does not hold: wanted name db, found web",
        ),
        (
            exception("cleanup.kyverno.io/ttl: '2020-01-31'", "web"),
            "exception e: expiry: it ended at 2020-01-31T00:00:00Z",
        ),
    ] {
        assert_has(&explained(&policies, POD, ""), &[words]);
    }
}

#[test]
fn json_has_the_rules_in_order_with_lines_and_patches() {
    let ran = Folder::with(&[]).lintel(
        "explain EXAMPLES/policies -r EXAMPLES/bad-pod.yaml -o json --only tidy-*",
        "",
    );
    let account = serde_json::from_str::<Value>(&ran.ok()).unwrap()[0].take();
    let rules = account["rules"].as_array().unwrap();
    let results: Value = rules
        .iter()
        .map(|it| json!([it["rule"], it["result"], it["denies"]]))
        .collect();
    assert_eq!(
        results,
        yaml(
            "[[default-team, pass, false], [pinned-images, fail, true], [memory-limits, fail, true]]"
        )
    );
    assert_eq!(
        rules[0]["writes"][0]["patch"],
        yaml("[{op: add, path: /metadata/labels, value: {team: unassigned}}]")
    );
    let second = &rules[1]["differences"][1];
    assert_eq!(
        json!([
            account["allowed"],
            second["path"],
            second["at"]["line"],
            second["policyAt"]["line"]
        ]),
        json!([false, "/spec/containers/1/image", 13, 29])
    );
}

#[test]
fn a_review_brings_its_own_operation_requester_and_subresource() {
    let rule = "validate: {failureAction: Enforce, deny: {conditions: {all: \
                [{key: '{{ request.userInfo.username }}', operator: NotEquals, value: root}]}}}";
    let review = "{apiVersion: admission.k8s.io/v1, kind: AdmissionReview, request: {uid: u, operation: CONNECT, name: web, \
                  namespace: shop, kind: {version: v1, kind: PodExecOptions}, resource: {version: v1, resource: pods}, \
                  subResource: exec, userInfo: {username: ada}, object: {command: [sh]}}}";
    assert_has(
        &explained(
            &policy("p", "background: false", "Pod/exec", rule),
            review,
            "",
        ),
        &[
            "CONNECT Pod shop/web would be denied",
            "kind Pod/exec",
            r#"deny condition holds: "ada" NotEquals "root""#,
        ],
    );
}

#[test]
fn it_shows_generated_objects_and_the_templates_of_configuration_policies() {
    let source =
        "{apiVersion: v1, kind: Secret, metadata: {name: pull-secret}, data: {k: aHVudGVyMg==}}";
    let folder = Folder::with(&[("source.yaml", source)]);
    let explain = |manifest| {
        folder
            .lintel(
                "explain EXAMPLES/policies -r - --target-resource source.yaml",
                manifest,
            )
            .ok()
    };
    let text = explain("{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}");
    assert_has(
        &text,
        &[
            "CREATE Namespace team-a would",
            "generates ConfigMap team-a/settings:",
            "+  owner: a",
            "generates Secret team-a/pull-secret, with values that",
        ],
    );
    assert!(!text.contains("aHVudGVyMg"), "{text}");
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: team-a, labels: {role: settings}}, data: {logLevel: debug}}";
    assert_has(
        &explain(settings),
        &[
            "-  logLevel: debug",
            "+  logLevel: info",
            "log-level.yaml:21",
        ],
    );
    let elsewhere = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";
    assert_has(
        &explain(elsewhere),
        &[
            r#"selects other objects: objectSelector {"matchLabels":{"role":"settings"}}, namespaceSelector {"include":["team-*"]}"#,
        ],
    );
}

#[test]
fn no_value_of_a_secret_is_shown() {
    let value = "'{{ request.object.stringData.k }}'";
    let policies = [
        format!(
            "context: [{{name: v, variable: {{value: {value}}}}}], preconditions: [{{key: '{{{{ v }}}}', operator: Equals, value: x}}], {DENY}"
        ),
        format!("mutate: {{patchStrategicMerge: {{metadata: {{labels: {{copy: {value}}}}}}}}}"),
        format!(
            "generate: {{apiVersion: v1, kind: ConfigMap, namespace: a, name: b, data: {{data: {{k: {value}}}}}}}"
        ),
        format!("exclude: {{resources: {{annotations: {{a: b}}}}}}, {DENY}"),
        "validate: {pattern: {stringData: {(k): x}}}".into(),
    ];
    let policies: String = policies
        .iter()
        .zip(1..)
        .map(|(rule, n)| policy(&format!("p{n}"), "", "Secret", rule))
        .collect();
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {a: hunter2}}, stringData: {k: hunter2}}";
    for format in ["text", "json"] {
        let output = explained(&policies, secret, &format!("-o {format}"));
        assert_has(
            &output,
            &["v is a hidden value", "metadata.labels", "stringData.k"],
        );
        assert!(!output.contains("hunter2"), "{output}");
    }
}

#[test]
fn policies_and_exceptions_of_one_name_are_told_apart_by_kind() {
    let metadata = "metadata: {name: p, namespace: shop}";
    let pods = "match: {any: [{resources: {kinds: [Pod]}}]}";
    let constraints = "{resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [pods]}]}";
    let documents = [
        format!("kind: Policy, apiVersion: kyverno.io/v1, spec: {{rules: [{{name: r, {pods}, {DENY}}}]}}"),
        format!(
            "kind: ConfigurationPolicy, apiVersion: policy.open-cluster-management.io/v1, spec: \
             {{remediationAction: inform, object-templates: [{{complianceType: mustnothave, objectDefinition: {POD}}}]}}"
        ),
        format!(
            "kind: NamespacedValidatingPolicy, apiVersion: policies.kyverno.io/v1, \
             spec: {{matchConstraints: {constraints}, validations: [{{expression: 'false'}}]}}"
        ),
        format!(
            "kind: PolicyException, apiVersion: kyverno.io/v2, \
             spec: {{exceptions: [{{policyName: shop/p, ruleNames: ['*']}}], {pods}}}"
        ),
        "kind: PolicyException, apiVersion: policies.kyverno.io/v1, spec: {policyRefs: [{kind: ValidatingPolicy, name: q}]}"
            .into(),
    ];
    let file = documents
        .map(|fields| format!("{{{metadata}, {fields}}}\n"))
        .join("---\n");
    let accounts: Value =
        serde_json::from_str(&explained(&file, POD, "-o json --only shop/p")).unwrap();
    let rules = accounts[0]["rules"].as_array().unwrap();
    let mut found: Vec<_> = rules
        .iter()
        .map(|it| json!([it["at"]["line"], it["policy"], it["result"]]))
        .collect();
    found.sort_by_key(Value::to_string);
    let wanted = "[[1, shop/p, skip], [3, 'shop/ConfigurationPolicy:p', fail], \
                  [5, 'shop/NamespacedValidatingPolicy:p', fail]]";
    assert_eq!(json!(found), yaml(wanted));
    assert_has(
        &explained(&file, POD, ""),
        &["exception shop/p: match holds: kind Pod  p.yaml:7"],
    );
}
