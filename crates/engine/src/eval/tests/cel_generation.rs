//! The `generate` expressions of a GeneratingPolicy.

use super::*;
use crate::report;

#[test]
fn a_namespaced_policy_generates_only_in_its_namespace() {
    let set = compile(&[cel_policy(
        "NamespacedGeneratingPolicy",
        "
        generate:
          - expression: generator.Apply('other', [object])
        ",
    )]);
    let evaluation = run(&set, Phase::Background, &create(pod()));
    assert!(results(&evaluation)[0].contains("is outside"));
    assert!(evaluation.findings[0].writes.is_empty());
}

#[test]
fn the_items_of_a_list_are_cloned_and_labelled() {
    let set = compile(&[cel_policy(
        "GeneratingPolicy",
        "
        generate:
          - expression: generator.Apply('shop', [resource.List('v1', 'secrets', 'base')])
        ",
    )]);
    let secrets = yaml(
        "
        apiVersion: v1
        kind: SecretList
        items:
          - metadata:
              name: s
              namespace: base
              uid: u2
              resourceVersion: '7'
        ",
    );

    let evaluation = run_with(&set, Phase::Background, &create(pod()), always(secrets));

    let finding = &evaluation.findings[0];
    let clone = &finding.writes[0].object;
    let labels = clone.labels();
    assert_eq!(labels["generate.kyverno.io/source-uid"], "u2");
    assert_eq!(labels["generate.kyverno.io/trigger-name"], "web");
    assert_eq!(
        labels["generate.kyverno.io/policy-kind"],
        "GeneratingPolicy"
    );
    assert_eq!(clone.resource_version(), "");
    assert_eq!(finding.report_rule(), "p");
    let result = report::to_result(finding, Timestamp::UNIX_EPOCH);
    assert_eq!(
        result["properties"]["generated-resources"],
        "/v1, Kind=Secret Name=s Namespace=shop"
    );
}
