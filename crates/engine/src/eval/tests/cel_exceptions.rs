//! PolicyExceptions for the CEL policy kinds.

use super::cel_mutations::{MUTATE_CONFIG_MAPS, config_map};
use super::cel_validations::{policy_with_validation, validation_results};
use super::*;
use crate::eval::WriteKind;

/// A PolicyException for the policy `p` of this kind, with `spec` merged in.
fn exception(name: &str, policy_kind: &str, spec: &Value) -> Value {
    let refs = json!({"policyRefs": [{"kind": policy_kind, "name": "p"}]});
    json!({
        "apiVersion": "policies.kyverno.io/v1",
        "kind": "PolicyException",
        "metadata": {"name": name},
        "spec": overlaid(refs, spec),
    })
}

#[test]
fn an_exception_exempts_a_request_or_passes_values_to_the_policy() {
    let policy = policy_with_validation(
        "ValidatingPolicy",
        "object.metadata.name in exceptions.allowedValues",
    );
    let cases = "
        - exceptions:
            a: {}
          result: 'skip: rule is skipped due to policy exception: a'

        - exceptions:
            a:
              reportResult: pass
          result: 'pass: rule is passed due to policy exception: a'

        - exceptions:
            a:
              allowedValues: [web]
          result: 'pass: success'

        - exceptions:
            a: {}
            b:
              allowedValues: [db]
          result: skip

        - exceptions:
            a:
              expiresAt: '2000-01-01T00:00:00Z'
          result: fail

        - exceptions:
            a:
              expiresAt: '2999-01-01T00:00:00Z'
              properties: {ticket: '12'}
          result: skip

        - exceptions:
            a:
              matchConditions:
                - name: m
                  expression: object.gone
          result: fail
        ";
    for case in yaml_list(cases) {
        let mut documents: Vec<_> = case
            .entries(&["exceptions"])
            .map(|(name, spec)| exception(name, "ValidatingPolicy", spec))
            .collect();
        documents.push(policy.clone());
        let result = validation_results(&documents, pod());
        assert!(result.starts_with(case.text(&["result"])), "{result}");
    }
}

#[test]
fn a_confined_exception_cannot_use_up_the_steps_of_targets_in_other_namespaces() {
    let confined = |namespace: &str, expression: &str| {
        let conditions: Vec<_> = (0..20)
            .map(|number| json!({"name": format!("c{number}"), "expression": expression}))
            .collect();
        let document = exception(
            "e",
            "MutatingPolicy",
            &json!({"matchConditions": conditions}),
        );
        confined_exception(&document, namespace).into()
    };
    let costly = "lists.range(2000).all(x, lists.range(2000).size() > 0)";
    let set = PolicySet::new(
        compile(&[cel_policy("MutatingPolicy", MUTATE_CONFIG_MAPS)])
            .policies()
            .to_vec(),
        vec![confined("costly", costly), confined("excepted", "true")],
    );
    let in_namespace =
        |name| overlaid(config_map("web"), &json!({"metadata": {"namespace": name}}));
    let targets = json!(["costly", "excepted", "other"].map(in_namespace));

    let evaluation = run_with(&set, Phase::Background, &create(pod()), always(targets));

    let changed_namespaces: Vec<_> = evaluation.findings[0]
        .writes
        .iter()
        .filter(|write| write.kind != WriteKind::None)
        .map(|write| write.object.namespace())
        .collect();
    assert_eq!(statuses(&evaluation), "pass", "{:?}", results(&evaluation));
    assert_eq!(changed_namespaces, ["costly", "other"]);
}
