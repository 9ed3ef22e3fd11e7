use lintel_object::{Fields, ObjectId};

use super::*;
use crate::eval::WriteKind;

fn secret(name: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "vault", "uid": "u2", "resourceVersion": "9", "labels": {"id": name}, "ownerReferences": [{}]});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"k": "dg=="}})
}

fn plan<'p>(set: &'p PolicySet) -> Evaluation<'p> {
    let answer = |lookup: &Lookup| match lookup {
        Lookup::Object(id) if id.name != "absent" => Ok(secret(&id.name).into()),
        Lookup::List { .. } => Ok(json!([secret("one"), secret("two")]).into()),
        _ => Ok(Value::Null.into()),
    };
    settle(
        set,
        Phase::Background,
        &create(pod("{spec: {names: [one, absent, two]}}")),
        answer,
    )
    .0
}

/// The status, and the objects that would be written.
fn written(fields: &str) -> (&'static str, Vec<String>) {
    let set = pod_rule(fields);
    let finding = plan(&set).findings.remove(0);
    let changed = finding
        .writes
        .iter()
        .filter(|write| write.change != WriteKind::None);
    (
        finding.status().name(),
        changed
            .map(|write| ObjectId::from_object(&write.object).to_string())
            .collect(),
    )
}

const SECRET: &str = "apiVersion: v1, kind: Secret";

#[test]
fn a_clone_sheds_what_the_server_set_and_names_its_origin() {
    let set = pod_rule(&format!(
        "generate: {{{SECRET}, namespace: shop, name: copy, clone: {{namespace: vault, name: one}}}}"
    ));
    let clone = plan(&set).findings.remove(0).writes.remove(0).object;
    assert_eq!(
        clone
            .entries(&["metadata"])
            .map(|(key, _)| key.as_str())
            .collect::<Vec<_>>(),
        ["labels", "name", "namespace"]
    );
    let label = |name: &str| {
        clone
            .labels()
            .text(&[&format!("generate.kyverno.io/{name}")])
            .to_owned()
    };
    assert_eq!(
        ["policy-name", "rule-name", "trigger-uid", "source-uid"].map(label),
        ["p", "r", "u1", "u2"]
    );
    assert_eq!(clone["data"], json!({"k": "dg=="}));
}

#[test]
fn lineage_labels_are_not_copied_from_a_trigger() {
    let set = pod_rule(&format!(
        "generate: {{{SECRET}, namespace: shop, name: s, data: {{metadata: {{labels: '{{{{request.object.metadata.labels}}}}'}}}}}}"
    ));
    let trigger = pod(
        "{metadata: {labels: {team: a, generate.kyverno.io/source-kind: Pod, generate.kyverno.io/policy-kind: X}}}",
    );
    let made = run(&set, Phase::Background, &create(trigger))
        .findings
        .remove(0)
        .writes
        .remove(0)
        .object;
    let labels = [
        "team",
        "generate.kyverno.io/source-kind",
        "generate.kyverno.io/policy-kind",
    ];
    assert_eq!(
        labels.map(|name| made.labels().text(&[name])),
        ["a", "", ""]
    );
}

#[test]
fn clones_count_against_the_budget_of_their_rule() {
    let mut large = secret("one");
    large["data"]["k"] = "x".repeat(1 << 20).into();
    let answer = |lookup: &Lookup| match lookup {
        Lookup::List { .. } => Ok(json!([large]).into()),
        _ => Ok(large.clone().into()),
    };
    let clone = format!("{SECRET}, name: copy, clone: {{namespace: vault, name: one}}");
    for content in [
        clone.as_str(),
        "cloneList: {namespace: vault, kinds: [v1/Secret]}",
    ] {
        let set = pod_rule(&format!(
            "generate: {{foreach: [{{list: request.object.spec.copies, namespace: shop, {content}}}]}}"
        ));
        for (copies, status) in [(3, "pass"), (200, "error")] {
            let trigger = pod(&format!("{{spec: {{copies: {:?}}}}}", vec![1; copies]));
            let (outcome, _) = settle(&set, Phase::Background, &create(trigger), answer);
            assert_eq!(outcome.findings[0].status().name(), status, "{content}");
        }
    }
}

#[test]
fn what_generate_rules_make() {
    assert_eq!(
        written(&format!(
            "generate: {{{SECRET}, namespace: vault, name: one, clone: {{namespace: vault, name: one}}}}"
        )),
        ("pass", vec![])
    );
    assert_eq!(
        written(
            "generate: {namespace: shop, cloneList: {namespace: vault, kinds: [v1/Secret], selector: {matchLabels: {id: two}}}}"
        ),
        ("pass", vec!["Secret shop/two".into()])
    );
    let each = format!(
        "list: request.object.spec.names, {SECRET}, namespace: shop, name: '{{{{element}}}}'"
    );
    assert_eq!(
        written(&format!(
            "generate: {{foreach: [{{{each}, clone: {{namespace: vault, name: '{{{{element}}}}'}}}}]}}"
        )),
        (
            "error",
            vec!["Secret shop/one".into(), "Secret shop/two".into()]
        )
    );
}

#[test]
fn which_targets_are_changed() {
    let changed = |target: &str| {
        written(&format!(
            "mutate: {{targets: [{{{SECRET}, {target}}}], patchStrategicMerge: {{type: '{{{{ target.kind }}}}'}}}}"
        ))
    };
    assert_eq!(
        changed("name: 't*'"),
        ("pass", vec!["Secret vault/two".into()])
    );
    assert_eq!(
        changed(
            "preconditions: [{key: '{{ target.metadata.name }}', operator: Equals, value: none}]"
        ),
        ("skip", vec![])
    );
    assert_eq!(changed("namespace: vault, name: absent"), ("error", vec![]));
}

#[test]
fn a_namespaced_policy_writes_only_at_home_whatever_its_variables_give() {
    let elsewhere = "'{{ request.object.spec.names[0] }}'";
    for body in [
        format!("generate: {{{SECRET}, namespace: {elsewhere}, name: s, data: {{}}}}"),
        format!(
            "generate: {{{SECRET}, namespace: shop, name: s, clone: {{namespace: {elsewhere}, name: s}}}}"
        ),
        format!(
            "mutate: {{targets: [{{{SECRET}, namespace: {elsewhere}}}], patchStrategicMerge: {{type: t}}}}"
        ),
    ] {
        let set = set_of(&[overlaid(
            cluster_policy(&format!("{{name: r, {PODS}, {body}}}")),
            "{kind: Policy, metadata: {namespace: shop}}",
        )]);
        let outcome = plan(&set);
        assert!(
            told(&outcome)[0].contains("outside the Policy's namespace")
                && outcome.findings[0].writes.is_empty(),
            "{body}"
        );
    }
}
