//! The `attestations` of `verifyImages`, with their conditions and `validate`.

use super::*;

const SCAN: &str = "
attestors: []
attestations:
  - name: scan
    type: scan
    attestors: [{entries: [{keys: {publicKeys: KEY(a)}}]}]
";

/// The result of the mutating webhook for an image with these predicates, by their type.
fn result(policy: Value, predicates: &[(&str, Value)]) -> String {
    let statements: Value = predicates
        .iter()
        .map(|(kind, predicate)| json!({"predicateType": kind, "predicate": predicate}))
        .collect();
    let request = create(pod_of(&["r.example/by-a:1"]));
    let mut admitted = admit_with(&compile(&[policy]), &request, registry_with(&statements));
    assert_eq!(admitted.mutating[0][..4], admitted.validating[0][..4]);
    admitted.mutating.remove(0)
}

fn with_condition(condition: &str) -> Value {
    signed_policy(&format!("{SCAN}    conditions: [{{all: [{condition}]}}]"))
}

#[test]
fn every_statement_of_the_type_must_meet_the_conditions() {
    let policy = || {
        with_condition(
            "{key: '{{ critical }}', operator: Equals, value: 0, message: '{{ critical }} found'}",
        )
    };
    let scan = |critical: u8| ("scan", json!({"critical": critical}));
    assert_eq!(
        result(policy(), &[scan(0), ("sbom", json!({}))]),
        "pass: verified image attestations for r.example/by-a:1"
    );
    assert_eq!(
        result(policy(), &[scan(0), scan(3)]),
        "fail: image attestations verification failed, verifiedCount: 0, requiredCount: 1, \
         error: .attestations[0].attestors[0].entries[0].keys: attestation checks failed for \
         r.example/by-a:1 and predicate scan: 3 found"
    );
    assert!(result(policy(), &[("sbom", json!({}))]).starts_with("fail"));
}

#[test]
fn a_field_that_the_predicate_lacks_is_a_failure_and_not_an_error() {
    let policy = with_condition("{key: '{{ critical }}', operator: Equals, value: 0}");
    assert!(result(policy, &[("scan", json!({}))]).starts_with("fail"));
}

#[test]
fn a_predicate_cannot_replace_the_policys_variables() {
    let predicate = json!({"image": {"digest": "x"}, "request": {"operation": "x"}});
    for (key, value) in [("image.digest", DIGEST), ("request.operation", "CREATE")] {
        let condition = format!("{{key: '{{{{ {key} }}}}', operator: Equals, value: '{value}'}}");
        let result = result(with_condition(&condition), &[("scan", predicate.clone())]);
        assert!(result.starts_with("pass"), "{result}");
    }
}

#[test]
fn validate_holds_for_each_statement_of_a_name() {
    let policy = || {
        signed_policy(&format!(
            "{SCAN}validate:
  message: '{{{{ scan.critical }}}} critical findings'
  deny:
    conditions:
      any: [{{key: '{{{{ scan.critical }}}}', operator: GreaterThan, value: 0}}]"
        ))
    };
    let scan = |critical: u8| ("scan", json!({"critical": critical}));
    assert_eq!(
        result(policy(), &[("sbom", json!({"critical": 9})), scan(0)]),
        "pass: verifyImages validation is passed in r rule"
    );
    assert_eq!(
        result(policy(), &[scan(0), scan(2)]),
        "fail: validation in verifyImages failed: 2 critical findings"
    );
}
