//! Policies in CEL on the command line, and in a server without a cluster.

use crate::support::{Folder, Server, assert_has, review, yaml};

const PODS: &str = "
{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {team: a}}, spec: {priority: 1}}
---
{apiVersion: v1, kind: Pod, metadata: {name: db, namespace: shop}, spec: {priority: 9}}";
const LIMIT: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: limit, namespace: shop}, data: {most: '5'}}";

fn policy(group: &str, kind: &str, fields: &str) -> String {
    let rule = "{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}";
    format!(
        "---\napiVersion: {group}/v1\nkind: {kind}\nmetadata: {{name: p}}\nspec:\n  \
         matchConstraints: {{resourceRules: [{rule}]}}\n  {fields}\n"
    )
}

fn kyverno(kind: &str, fields: &str) -> String {
    policy("policies.kyverno.io", kind, fields)
}

fn needs_team() -> String {
    kyverno(
        "ValidatingPolicy",
        "validations: [{expression: 'has(object.metadata.?labels.team)', message: name a team}]",
    )
}

/// Each result of a report, as the fields that are asked for.
fn results(report: &str, fields: &[&str]) -> Vec<String> {
    let line = |result: &serde_json::Value| {
        fields
            .iter()
            .map(|it| result.pointer(it).and_then(|it| it.as_str()).unwrap_or("-"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    yaml(report)["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn kinds_of_one_name_run_side_by_side() {
    let labelling = kyverno(
        "MutatingPolicy",
        r#"mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: {'labels': {'team': 'b'}}}"}}]"#,
    );
    let folder = Folder::with(&[
        ("p.yaml", &(needs_team() + &labelling)),
        ("pods.yaml", PODS),
    ]);
    let report = folder.lintel("apply p.yaml -r pods.yaml -p", "").ok();
    let wanted = [
        "KyvernoMutatingPolicy p - pass",
        "KyvernoValidatingPolicy p - pass",
    ]
    .repeat(2);
    assert_eq!(
        results(&report, &["/source", "/policy", "/rule", "/result"]),
        wanted
    );
}

#[test]
fn each_binding_counts_with_its_own_parameter() {
    let group = "admissionregistration.k8s.io";
    let fields = "paramKind: {apiVersion: v1, kind: ConfigMap}\n  validations: [{expression: 'object.spec.priority <= int(params.data.most)'}]";
    let binding = |name: &str, fields: &str| {
        format!(
            "---\n{{apiVersion: {group}/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {{name: {name}}}, spec: {{policyName: p, {fields}}}}}\n"
        )
    };
    let documents = [
        binding("all", "paramRef: {name: limit}"),
        policy(group, "ValidatingAdmissionPolicy", fields),
        binding(
            "teams",
            "paramRef: {name: gone}, matchResources: {objectSelector: {matchLabels: {team: a}}}",
        ),
    ];
    let folder = Folder::with(&[
        ("p.yaml", &documents.concat()),
        ("pods.yaml", PODS),
        ("limit.yaml", LIMIT),
    ]);
    let ran = folder.lintel(
        "apply p.yaml -r pods.yaml --parameter-resource limit.yaml -p",
        "",
    );
    let found = results(
        &ran.stdout,
        &["/resources/0/name", "/properties/binding", "/result"],
    );
    assert_eq!(
        (ran.code, found.join(", ")),
        (1, "web all pass, web teams error, db all fail".into())
    );
}

#[test]
fn a_native_mutation_changes_what_its_binding_selects() {
    let group = "admissionregistration.k8s.io";
    let fields = r#"mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'replace', path: '/spec/priority', value: 5}]"}}]"#;
    let binding = format!(
        "---\n{{apiVersion: {group}/v1, kind: MutatingAdmissionPolicyBinding, metadata: {{name: teams}},
        spec: {{policyName: p, matchResources: {{objectSelector: {{matchLabels: {{team: a}}}}}}}}}}"
    );
    let documents = policy(group, "MutatingAdmissionPolicy", fields) + &binding;
    let folder = Folder::with(&[("p.yaml", &documents), ("pods.yaml", PODS)]);
    folder
        .lintel("apply p.yaml -r pods.yaml -o changed.yaml", "")
        .ok();
    let changed = folder.read("changed.yaml");
    assert_eq!(changed.matches("priority: 5").count(), 1, "{changed}");
    assert!(!changed.contains("priority: 1"), "{changed}");
}

#[test]
fn a_test_answers_lookups_from_its_context() {
    let expression = "resource.List('v1', 'configmaps', 'shop').items.all(it, object.spec.priority < int(it.data.most))";
    let test = "{policies: [p.yaml], resources: [pods.yaml], context: context.yaml, results: [
        {policy: p, isValidatingPolicy: true, resources: [web], result: pass},
        {policy: p, isValidatingPolicy: true, resources: [db], result: fail}]}";
    let folder = Folder::with(&[
        (
            "p.yaml",
            &kyverno(
                "ValidatingPolicy",
                &format!("validations: [{{expression: {expression:?}}}]"),
            ),
        ),
        ("pods.yaml", PODS),
        ("context.yaml", &format!("spec: {{resources: [{LIMIT}]}}")),
        ("kyverno-test.yaml", test),
    ]);
    assert_has(
        &folder.lintel("test .", "").ok(),
        &["2 tests passed and 0 tests failed"],
    );
}

#[test]
fn a_payload_meets_only_the_policies_for_json() {
    let fields = "evaluation: {mode: JSON}\n  validations: [{expression: 'object.size / 2.0 < 1.0', message: too large}]";
    let folder = Folder::with(&[
        ("p.yaml", &kyverno("ValidatingPolicy", fields)),
        ("a.json", r#"{"size": 3}"#),
        ("pods.yaml", PODS),
    ]);
    assert_has(
        &folder.lintel("apply p.yaml --json a.json", "").stdout,
        &["resource a.json failed", "too large"],
    );
    assert_has(
        &folder.lintel("apply p.yaml -r pods.yaml", "").ok(),
        &["pass: 0, fail: 0, warn: 0, error: 0"],
    );
}

#[test]
fn explain_and_impact_know_the_kinds() {
    let deleting = kyverno(
        "DeletingPolicy",
        "schedule: '@daily'\n  conditions: [{name: low, expression: 'object.spec.priority < 5'}]",
    );
    let folder = Folder::with(&[("p.yaml", &(needs_team() + &deleting)), ("pods.yaml", PODS)]);
    let explained = folder
        .lintel("explain p.yaml -r pods.yaml --only p", "")
        .ok();
    assert_has(
        &explained,
        &[
            "has(object.metadata.?labels.team)",
            "name a team",
            "p.yaml:7",
        ],
    );
    let impact = folder.lintel("impact p.yaml -r pods.yaml", "").stdout;
    assert_has(
        &impact,
        &["newly denied", "name a team", "the object is to be deleted"],
    );
    assert!(!impact.contains("the object stays"), "{impact}");
}

#[test]
fn a_slip_in_an_expression_stops_the_run_at_its_line() {
    let folder = Folder::with(&[
        ("p.yaml", &needs_team().replace("object", "objet")),
        ("pods.yaml", PODS),
    ]);
    assert_has(
        &folder.lintel("apply p.yaml -r pods.yaml", "").refused(),
        &["p.yaml:7", "did you mean `object`?"],
    );
}

#[test]
fn a_reply_has_kyvernos_sentences() {
    let named = |name: &str, fields: &str| {
        kyverno("ValidatingPolicy", fields).replace("name: p", &format!("name: {name}"))
    };
    let documents = [
        needs_team(),
        named(
            "low",
            "validations: [{expression: 'object.spec.priority < 5', message: too high}]",
        ),
        named(
            "soft",
            "validationActions: [Warn]\n  validations: [{expression: 'false', message: take care}]",
        ),
        named(
            "lax",
            "failurePolicy: Ignore\n  validations: [{expression: object.gone}]",
        ),
    ];
    let folder = Folder::with(&[("p.yaml", &documents.concat())]);
    let server = Server::start(&folder, "--policies p.yaml");
    let replies: Vec<_> = PODS
        .split("---")
        .map(|pod| server.ask("/validate", &review(pod)))
        .collect();
    let warnings = [
        "Policy soft failed: take care",
        "Policy lax error: failed to load context: no such key: gone",
    ];
    assert_eq!(
        (&replies[0]["allowed"], &replies[0]["warnings"]),
        (&true.into(), &serde_json::json!(warnings))
    );
    assert_eq!(
        replies[1]["status"]["message"],
        "Policy p failed: name a team; Policy low failed: too high"
    );
}

pub const GADGETS: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.example.com},
    spec: {group: example.com, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true,
      schema: {openAPIV3Schema: {type: object, properties: {peers: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [zone, name],
        items: {type: object, required: [zone, name], properties: {zone: {type: string}, name: {type: string}}}}}}}}]}}";
pub const GADGET: &str = "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g}, peers: [{zone: east, name: db}]}";
pub const ADDING_A_PEER: &str = r#"mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{peers: [{'zone': 'west', 'name': 'db'}]}"}}]"#;

#[test]
fn a_custom_list_is_merged_only_by_the_keys_of_its_crd() {
    let policy = kyverno("MutatingPolicy", ADDING_A_PEER)
        .replace("['']", "[example.com]")
        .replace("pods", "gadgets");
    let folder = Folder::with(&[
        ("p.yaml", &policy),
        ("g.yaml", GADGET),
        ("crd.yaml", GADGETS),
    ]);
    assert_has(
        &folder
            .lintel("apply p.yaml -r g.yaml --crd-path crd.yaml", "")
            .ok(),
        &["zone: east", "zone: west"],
    );
    let unknown = folder.lintel("apply p.yaml -r g.yaml", "");
    assert_eq!(unknown.code, 1);
    assert_has(
        &unknown.stdout,
        &["the keys of the list .peers are unknown", "--crd-path"],
    );
}
