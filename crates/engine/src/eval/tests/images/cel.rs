//! ImageValidatingPolicy.

use super::*;

pub const SIGNED_BY_A: &str =
    "images.containers.map(i, verifyImageSignatures(i, [attestors.a])).all(n, n > 0)";

/// A policy with the attestors `a`, `b` and `down`, and one validation.
pub fn image_policy(expression: &str, changes: &str) -> Value {
    let mut spec = with_keys(
        "
        attestors:
          - {name: a, cosign: {key: {data: KEY(a)}}}
          - {name: b, cosign: {key: {data: KEY(b)}}}
          - {name: down, cosign: {key: {data: KEY(down)}}}
        attestations:
          - {name: scan, intoto: {type: scan}}
        ",
    );
    spec["validations"] = json!([{"expression": expression, "message": "not signed"}]);
    cel_policy(
        "ImageValidatingPolicy",
        &overlaid(spec, &with_keys(changes)),
    )
}

fn validating(policy: Value, images: &[&str]) -> String {
    admit(&[policy], images).validating.join(" | ")
}

#[test]
fn the_mutating_webhook_only_pins_and_the_validating_one_says_why() {
    let admitted = admit(&[image_policy(SIGNED_BY_A, "{}")], &["r.example/by-b:1"]);
    let pinned = format!("r.example/by-b:1@{DIGEST}");
    assert_eq!(admitted.mutating, [""; 0]);
    assert_eq!(admitted.images(), [&pinned]);
    assert_eq!(
        admitted.validating,
        [format!(
            "fail: not signed (image {pinned}: attestor a: no signatures found)"
        )]
    );
    assert_eq!(
        validating(image_policy(SIGNED_BY_A, "{}"), &["r.example/by-a:1"]),
        "pass: success"
    );
}

#[test]
fn an_image_that_is_not_pinned_fails_unless_an_outage_was_the_cause() {
    let set = compile(&[image_policy(SIGNED_BY_A, "{}")]);
    let validate = |image| {
        let request = create(pod_of(&[image]));
        results(&run_with(&set, Phase::Validate, &request, registry)).remove(0)
    };
    assert_eq!(
        validate("r.example/by-a:1"),
        "fail: image r.example/by-a:1 does not have a digest"
    );
    assert!(validate("down.example/by-a:1").starts_with("error: failed to evaluate policy"));
}

#[test]
fn an_outage_is_an_error_unless_the_result_is_certain_without_it() {
    let count = "verifyImageSignatures(images.containers[0], [attestors.a, attestors.down])";
    let cases = [
        (format!("{count} >= 1"), &["r.example/by-a"][..], "pass"),
        (format!("{count} == 1"), &["r.example/by-a"], "error"),
        (format!("{count} == 2"), &["r.example/by-a"], "error"),
        (format!("{count} == 2"), &["r.example/by-b"], "fail"),
        (SIGNED_BY_A.into(), &["down.example/by-a"], "error"),
        (
            SIGNED_BY_A.into(),
            &["down.example/a", "r.example/b"],
            "fail",
        ),
    ];
    for (expression, images, expected) in cases {
        let result = validating(image_policy(&expression, "{}"), images);
        assert!(result.starts_with(expected), "{expression}: {result}");
    }
}

#[test]
fn an_image_still_matches_after_it_is_pinned_and_in_each_spelling() {
    let cases = [
        ("glob: 'r.example/app:{1,2}'", "r.example/app:1", "fail"),
        ("expression: ref.endsWith(':1')", "r.example/app:1", "fail"),
        ("glob: '*/library/app:*'", "app:1", "fail"),
        ("glob: 'r.example/app:{1,2}'", "r.example/app:3", "pass"),
    ];
    for (matcher, image, expected) in cases {
        let changes = format!("matchImageReferences:\n  - {matcher}");
        let result = validating(image_policy(SIGNED_BY_A, &changes), &[image]);
        assert!(result.starts_with(expected), "{matcher}: {result}");
    }
}

#[test]
fn required_is_met_by_another_policy_but_not_by_a_tenants() {
    let lenient = image_policy("true", "{}");
    let verifying = overlaid(image_policy(SIGNED_BY_A, "{}"), "metadata: {name: q}");
    let of_tenant = overlaid(verifying.clone(), "kind: NamespacedImageValidatingPolicy");
    let first_result = |other: &Value, image| {
        let mut admitted = admit(&[lenient.clone(), other.clone()], &[image]);
        admitted.validating.remove(0)
    };

    assert_eq!(first_result(&verifying, "r.example/by-a"), "pass: success");
    let unsigned = first_result(&verifying, "r.example/by-b");
    assert!(unsigned.ends_with("failed signature or attestation verification"));
    let vouched = first_result(&of_tenant, "r.example/by-a");
    assert!(vouched.contains("no policy performed a signature or attestation check"));
}

#[test]
fn a_payload_is_given_only_after_its_signature_is_verified() {
    let verify = "verifyAttestationSignatures(i, attestations.scan, [attestors.a]) > 0";
    let read = "extractPayload(i, attestations.scan).predicate.critical == 0";
    let statements = json!([{"predicateType": "scan", "predicate": {"critical": 0}}]);
    let cases = [
        (format!("{verify} && {read}"), "by-a", "pass"),
        (format!("{verify} && {read}"), "by-b", "fail"),
        (read.into(), "by-a", "before verifying"),
    ];
    for (check, name, expected) in cases {
        let policy = image_policy(&format!("images.containers.all(i, {check})"), "{}");
        let request = create(pod_of(&[&format!("r.example/{name}")]));
        let admitted = admit_with(&compile(&[policy]), &request, registry_with(&statements));
        assert!(admitted.validating[0].contains(expected), "{check}");
    }
}

#[test]
fn a_key_may_come_from_a_variable_but_not_from_one_that_verifies() {
    let with_key = |expression: &str| {
        let changes = json!({
            "attestors": [{"name": "a", "cosign": {"key": {"expression": "variables.key"}}}],
            "variables": [{"name": "key", "expression": expression}],
        });
        let policy = image_policy(SIGNED_BY_A, &changes.to_string());
        validating(policy, &["r.example/by-a"])
    };
    assert_eq!(with_key(&json!(pem("a")).to_string()), "pass: success");
    assert!(with_key("''").contains("the value is empty"));
    let circular = "string(verifyImageSignatures(images.containers[0], [attestors.a]))";
    assert!(with_key(circular).contains("cannot verify an image"));
}

#[test]
fn an_expression_adds_images_and_a_kind_without_containers_has_no_lists() {
    let changes = "
        matchConstraints:
          resourceRules:
            - {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
        validationConfigurations: {mutateDigest: false, verifyDigest: false}
        images:
          - {name: data, expression: '[object.data.image]'}
        ";
    let result = |list: &str, image: &str| {
        let policy = image_policy(&SIGNED_BY_A.replace("containers", list), changes);
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"image": image}});
        admit_with(&compile(&[policy]), &create(object), registry).statuses()
    };
    assert_eq!(result("data", "r.example/by-a"), "/pass");
    assert_eq!(result("data", "r.example/by-b"), "/fail");
    assert_eq!(result("containers", "r.example/by-a"), "/error");
}

#[test]
fn an_exception_always_skips_the_policy_and_its_pinning() {
    let exception = yaml(
        "
        apiVersion: policies.kyverno.io/v1
        kind: PolicyException
        metadata: {name: e, namespace: shop}
        spec:
          policyRefs: [{kind: ImageValidatingPolicy, name: p}]
          images: [r.example/other]
          reportResult: pass
        ",
    );
    let policies = [image_policy(SIGNED_BY_A, "{}"), exception];
    let admitted = admit(&policies, &["r.example/by-b:1"]);
    assert_eq!(admitted.statuses(), "skip/skip");
    assert_eq!(admitted.images(), ["r.example/by-b:1"]);
}
