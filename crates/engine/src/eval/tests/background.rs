//! Classic generate and mutate-existing rules.

use lintel_object::ObjectId;

use super::*;
use crate::eval::WriteKind;

fn secret(name: &str) -> Value {
    let secret = "
        apiVersion: v1
        kind: Secret
        metadata:
          name: NAME
          namespace: vault
          uid: u2
          resourceVersion: '9'
          labels:
            id: NAME
          ownerReferences:
            - {}
        data:
          k: dg==
        ";
    yaml(&secret.replace("NAME", name))
}

/// Evaluates a trigger in a cluster that has the Secrets `vault/one` and `vault/two`.
fn plan(set: &PolicySet) -> Evaluation<'_> {
    let answer = |lookup: &Lookup| match lookup {
        Lookup::Object(id) if id.name != "absent" => Ok(secret(&id.name).into()),
        Lookup::List { .. } => Ok(json!([secret("one"), secret("two")]).into()),
        _ => Ok(Value::Null.into()),
    };
    let trigger = pod_with("spec: {names: [one, absent, two]}");
    run_with(set, Phase::Background, &create(trigger), answer)
}

/// Asserts the status of a rule, and the objects that it would create or change.
#[track_caller]
fn assert_plan(rule: &Value, case: &Value) {
    let set = compile_rule(rule);
    let evaluation = plan(&set);
    let finding = &evaluation.findings[0];
    let written: Vec<_> = finding
        .writes
        .iter()
        .filter(|write| write.kind != WriteKind::None)
        .map(|write| ObjectId::from_object(&write.object).to_string())
        .collect();
    assert_eq!(finding.status().name(), case["status"], "{case}");
    assert_eq!(json!(written), case["writes"], "{case}");
}

#[test]
fn a_clone_drops_server_set_fields_and_is_labelled_with_its_origin() {
    let set = compile_rule(
        "
        generate:
          apiVersion: v1
          kind: Secret
          namespace: shop
          name: copy
          clone:
            namespace: vault
            name: one
        ",
    );
    let evaluation = plan(&set);
    let clone = &evaluation.findings[0].writes[0].object;

    let metadata_fields: Vec<_> = clone
        .entries(&["metadata"])
        .map(|(field, _)| field)
        .collect();
    assert_eq!(metadata_fields, ["labels", "name", "namespace"]);
    let labels = clone.labels();
    assert_eq!(labels["generate.kyverno.io/policy-name"], "p");
    assert_eq!(labels["generate.kyverno.io/rule-name"], "r");
    assert_eq!(labels["generate.kyverno.io/trigger-uid"], "u1");
    assert_eq!(labels["generate.kyverno.io/source-uid"], "u2");
    assert_eq!(clone["data"], json!({"k": "dg=="}));
}

#[test]
fn link_labels_are_not_copied_from_a_trigger() {
    let set = compile_rule(
        "
        generate:
          apiVersion: v1
          kind: Secret
          namespace: shop
          name: s
          data:
            metadata:
              labels: '{{request.object.metadata.labels}}'
        ",
    );
    let trigger = pod_with(
        "
        metadata:
          labels:
            team: a
            generate.kyverno.io/source-kind: Pod
            generate.kyverno.io/policy-kind: X
        ",
    );
    let evaluation = run(&set, Phase::Background, &create(trigger));

    let labels = evaluation.findings[0].writes[0].object.labels();
    assert_eq!(labels["team"], "a");
    assert_eq!(labels.get("generate.kyverno.io/source-kind"), None);
    assert_eq!(labels.get("generate.kyverno.io/policy-kind"), None);
}

#[test]
fn clones_count_against_the_budget_of_their_rule() {
    let mut large = secret("one");
    large["data"]["k"] = "x".repeat(1 << 20).into();
    let answer = |lookup: &Lookup| match lookup {
        Lookup::List { .. } => Ok(json!([large]).into()),
        _ => Ok(large.clone().into()),
    };
    let rules = "
        - generate:
            foreach:
              - list: request.object.spec.copies
                apiVersion: v1
                kind: Secret
                namespace: shop
                name: copy
                clone:
                  namespace: vault
                  name: one
        - generate:
            foreach:
              - list: request.object.spec.copies
                namespace: shop
                cloneList:
                  namespace: vault
                  kinds: [v1/Secret]
        ";
    for rule in yaml_list(rules) {
        let set = compile_rule(&rule);
        for (copies, expected) in [(3, "pass"), (200, "error")] {
            let trigger = pod_with(&json!({"spec": {"copies": vec![1; copies]}}));
            let evaluation = run_with(&set, Phase::Background, &create(trigger), answer);
            assert_eq!(statuses(&evaluation), expected, "{rule}");
        }
    }
}

#[test]
fn a_clone_is_planned_for_each_source_that_exists_elsewhere() {
    let cases = "
        # An object is not cloned onto itself.
        - generate:
            apiVersion: v1
            kind: Secret
            namespace: vault
            name: one
            clone:
              namespace: vault
              name: one
          status: pass
          writes: []

        - generate:
            namespace: shop
            cloneList:
              namespace: vault
              kinds: [v1/Secret]
              selector:
                matchLabels:
                  id: two
          status: pass
          writes: [Secret shop/two]

        # A missing source does not stop the other elements.
        - generate:
            foreach:
              - list: request.object.spec.names
                apiVersion: v1
                kind: Secret
                namespace: shop
                name: '{{element}}'
                clone:
                  namespace: vault
                  name: '{{element}}'
          status: error
          writes: [Secret shop/one, Secret shop/two]
        ";
    for case in yaml_list(cases) {
        assert_plan(&json!({"generate": case["generate"]}), &case);
    }
}

#[test]
fn targets_are_selected_by_name_and_by_preconditions() {
    let base = yaml(
        "
        mutate:
          targets:
            - apiVersion: v1
              kind: Secret
          patchStrategicMerge:
            type: '{{ target.kind }}'
        ",
    );
    let cases = "
        - target:
            name: t*
          status: pass
          writes: [Secret vault/two]

        - target:
            preconditions:
              - key: '{{ target.metadata.name }}'
                operator: Equals
                value: none
          status: skip
          writes: []

        - target:
            namespace: vault
            name: absent
          status: error
          writes: []
        ";
    for case in yaml_list(cases) {
        let mut rule = base.clone();
        json::overlay(&mut rule["mutate"]["targets"][0], &case["target"]);
        assert_plan(&rule, &case);
    }
}

#[test]
fn variables_cannot_take_a_namespaced_policy_out_of_its_namespace() {
    let rules = "
        - generate:
            apiVersion: v1
            kind: Secret
            namespace: '{{ request.object.spec.names[0] }}'
            name: s
            data: {}
        - generate:
            apiVersion: v1
            kind: Secret
            namespace: shop
            name: s
            clone:
              namespace: '{{ request.object.spec.names[0] }}'
              name: s
        - mutate:
            targets:
              - apiVersion: v1
                kind: Secret
                namespace: '{{ request.object.spec.names[0] }}'
            patchStrategicMerge:
              type: t
        ";
    for rule in yaml_list(rules) {
        let set = compile(&[namespaced(policy_with_rule(&rule))]);
        let evaluation = plan(&set);
        assert!(
            results(&evaluation)[0].contains("outside the Policy's namespace"),
            "{rule}"
        );
        assert!(evaluation.findings[0].writes.is_empty(), "{rule}");
    }
}
