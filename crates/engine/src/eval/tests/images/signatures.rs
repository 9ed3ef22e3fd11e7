//! `verifyImages` with attestors: counts, pins, annotations and outages.

use lintel_object::image::access::SecretName;

use super::*;

const ANNOTATION: [&str; 3] = ["metadata", "annotations", "kyverno.io/verify-images"];
const SCOPED: [&str; 3] = ["metadata", "annotations", "kyverno.io/verify-images-scoped"];

#[test]
fn a_signed_tag_is_pinned_to_the_digest_that_was_verified() {
    let admitted = admit(&[signed_policy("{}")], &["r.example/by-a:1"]);
    assert_eq!(
        admitted.mutating,
        ["pass: verified image signatures for r.example/by-a:1"]
    );
    assert_eq!(admitted.validating, ["pass: image verified"]);
    assert_eq!(admitted.images(), [format!("r.example/by-a:1@{DIGEST}")]);

    let statuses = format!(r#"{{"r.example/by-a@{DIGEST}":"pass"}}"#);
    assert_eq!(admitted.object.text(&ANNOTATION), statuses);
    assert_eq!(
        admitted.object.text(&SCOPED),
        format!(r#"{{"version":1,"policies":{{"/p":{{"r":{statuses}}}}}}}"#)
    );
}

#[test]
fn a_failure_names_each_attestor_and_its_cause() {
    let policy = signed_policy(
        "
        attestors:
          - count: 2
            entries:
              - keys: {publicKeys: KEY(a)}
              - keys: {publicKeys: KEY(b)}
              - attestor:
                  entries:
                    - keys: {publicKeys: KEY(c)}
        ",
    );
    assert_eq!(
        admit(std::slice::from_ref(&policy), &["r.example/by-a:1"]).mutating,
        ["fail: failed to verify image r.example/by-a:1: \
          .attestors[0].entries[1].keys: no signatures found; \
          .attestors[0].entries[2].attestor.entries[0].keys: no signatures found"]
    );
    assert_eq!(
        admit(&[policy], &["r.example/by-a-c:1"]).statuses(),
        "pass/pass"
    );
}

#[test]
fn all_images_and_rules_share_two_rounds_of_lookups() {
    let other = signed_policy("attestors: [{entries: [{keys: {publicKeys: KEY(b)}}]}]");
    let set = compile(&[
        signed_policy("{}"),
        overlaid(other, "metadata: {name: other}"),
    ]);
    let request = create(pod_of(&["r.example/x-a-b:1", "r.example/y-a-b:1"]));
    let (evaluation, rounds) = run_in_rounds(&set, Phase::VerifyImages, &request, registry);
    assert_eq!(statuses(&evaluation), "pass,pass");
    assert_eq!(rounds.iter().map(Vec::len).collect::<Vec<_>>(), [2, 4]);
}

#[test]
fn a_pin_does_not_take_an_image_out_of_a_later_rule() {
    let by_tag = signed_policy(
        "
        imageReferences: ['r.example/by-a:*']
        attestors: [{entries: [{keys: {publicKeys: KEY(b)}}]}]
        ",
    );
    let policies = [signed_policy("{}"), overlaid(by_tag, "metadata: {name: q}")];
    let admitted = admit(&policies, &["r.example/by-a:1"]);
    assert!(admitted.statuses().starts_with("pass,fail/"));
    assert!(admitted.object.text(&ANNOTATION).ends_with(r#":"fail"}"#));
}

#[test]
fn an_outage_is_an_error_unless_the_result_is_certain_without_it() {
    let one_of = |keys: &str| format!("attestors: [{{count: 1, entries: [{keys}]}}]");
    let all_of = |keys: &str| format!("attestors: [{{entries: [{keys}]}}]");
    let keys = "{keys: {publicKeys: KEY(down)}}, {keys: {publicKeys: KEY(a)}}";
    let cases = [
        ("{}".into(), &["down.example/by-a:1"][..], "error/error"),
        ("{}".into(), &["r.example/by-a:absent"], "fail/fail"),
        ("{}".into(), &["down.example/a", "r.example/b"], "fail/fail"),
        ("{}".into(), &["Not Valid", "r.example/b"], "fail/fail"),
        (one_of(keys), &["r.example/by-a:1"], "pass/pass"),
        (one_of(keys), &["r.example/by-b:1"], "error/error"),
        (all_of(keys), &["r.example/by-a:1"], "error/error"),
        (all_of(keys), &["r.example/by-b:1"], "fail/fail"),
    ];
    for (changes, images, expected) in cases {
        let admitted = admit(&[signed_policy(&changes)], images);
        assert_eq!(admitted.statuses(), expected, "{changes} {images:?}");
    }
    assert_eq!(
        admit(&[signed_policy("{}")], &["down.example/by-a:1"]).validating,
        ["error: could not check image down.example/by-a:1: connection refused"]
    );
}

/// A Pod whose annotations claim that the rule has verified its image.
fn claiming_pod(repository: &str) -> Value {
    let statuses = json!({format!("{repository}@{DIGEST}"): "pass"});
    let scoped = json!({"version": 1, "policies": {"/p": {"r": statuses}}});
    let annotations = json!({ANNOTATION[2]: statuses.to_string(), SCOPED[2]: scoped.to_string()});
    overlaid(
        pod_of(&[&format!("{repository}@{DIGEST}")]),
        &json!({"metadata": {"annotations": annotations}}),
    )
}

#[test]
fn the_requests_own_annotation_proves_nothing_in_either_webhook() {
    let set = compile(&[signed_policy("{}")]);
    let forged = claiming_pod("r.example/unsigned");
    let mut other_image = forged.clone();
    other_image["spec"]["containers"][0]["image"] = "r.example/by-a:1".into();

    for request in [create(forged.clone()), update(other_image, forged)] {
        let validated = run_with(&set, Phase::Validate, &request, registry);
        assert_eq!(statuses(&validated), "fail");
        let admitted = admit_with(&set, &request, registry);
        assert_eq!(admitted.statuses(), "fail/fail");
        assert!(admitted.object.text(&ANNOTATION).ends_with(r#":"fail"}"#));
    }
}

#[test]
fn an_update_spares_a_stored_image_only_if_the_rule_applied_to_it() {
    let mut policy = signed_policy("{}");
    let resources = &mut policy["spec"]["rules"][0]["match"]["any"][0]["resources"];
    resources["selector"] = yaml("matchLabels: {env: prod}");
    let set = compile(&[policy]);
    let unlabelled = claiming_pod("down.example/app");
    let labelled = overlaid(unlabelled.clone(), "metadata: {labels: {env: prod}}");

    let kept = admit_with(&set, &update(labelled.clone(), labelled.clone()), registry);
    assert_eq!(kept.statuses(), "/pass");
    let promoted = admit_with(&set, &update(unlabelled, labelled), registry);
    assert_eq!(promoted.statuses(), "error/error");
}

#[test]
fn a_skipped_tag_stays_skipped_once_pinned_but_lends_its_name_to_no_other_digest() {
    let policy = [signed_policy("skipImageReferences: ['r.example/app:dev*']")];
    assert_eq!(
        admit(&policy, &["r.example/app:dev"]).statuses(),
        "skip/skip"
    );
    let other = format!("r.example/app:dev@{OTHER_DIGEST}");
    assert_eq!(admit(&policy, &[&other]).statuses(), "fail/fail");
}

#[test]
fn an_entry_sees_only_its_own_images() {
    let rule = with_keys(
        "
        verifyImages:
          - imageReferences: [r.example/*]
            failureAction: Enforce
            attestors: [{entries: [{keys: {publicKeys: KEY(a)}}]}]
          - imageReferences: [tools.example/*]
            failureAction: Audit
            mutateDigest: false
            verifyDigest: false
            attestors: [{entries: [{keys: {publicKeys: KEY(b)}}]}]
        ",
    );
    let images = ["r.example/by-a:1", "tools.example/by-b:1"];
    let admitted = admit(&[policy_with_rule(&rule)], &images);
    assert_eq!(admitted.statuses(), "pass/pass");
    assert_eq!(admitted.images()[1], images[1]);
}

#[test]
fn images_with_the_same_extractor_key_are_all_verified() {
    let mut policy = signed_policy("{}");
    policy["spec"]["rules"][0]["imageExtractors"] =
        yaml("Pod: [{path: /spec/containers/*, value: image, key: missing}]");
    let admitted = admit(&[policy], &["r.example/b:1", "r.example/by-a:1"]);
    assert_eq!(admitted.statuses(), "fail/fail");
}

#[test]
fn a_template_is_pinned_unless_its_owner_would_undo_that() {
    let set = compile(&[signed_policy("{}")]);
    let spec = json!({"template": {"spec": pod_of(&["r.example/by-a:1"])["spec"]}});
    let replica_set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": spec});
    let owned = overlaid(
        replica_set.clone(),
        "metadata: {ownerReferences: [{controller: true}]}",
    );
    for (object, is_pinned) in [(replica_set, true), (owned, false)] {
        let admitted = admit_with(&set, &create(object), registry);
        assert_eq!(admitted.statuses(), "pass/pass");
        assert_eq!(admitted.object["spec"] != spec, is_pinned);
    }
}

#[test]
fn without_attestors_an_entry_only_pins_or_demands_digests() {
    let with_digest = format!("r.example/a@{DIGEST}");
    let cases = [
        (
            "mutateDigest: false, required: false",
            "r.example/a:1",
            "/fail",
        ),
        (
            "mutateDigest: false, required: false",
            &with_digest,
            "/pass",
        ),
        ("mutateDigest: false", &with_digest, "/fail"),
        ("mutateDigest: false", "other.example/b", "/"),
        ("required: false", "r.example/a:1", "pass/pass"),
        ("required: false", "r.example/a:absent", "error/fail"),
    ];
    for (fields, image, expected) in cases {
        let changes = format!("{{imageReferences: [r.example/*], attestors: [], {fields}}}");
        let admitted = admit(&[signed_policy(&changes)], &[image]);
        assert_eq!(admitted.statuses(), expected, "{fields} {image}");
    }
}

#[test]
fn a_variable_may_give_several_keys_but_not_another_namespaces_secret() {
    let with_keys_from = |keys: String| {
        let mut policy = signed_policy("attestors: [{entries: [{keys: {publicKeys: '{{ k }}'}}]}]");
        policy["spec"]["rules"][0]["context"] = json!([{"name": "k", "variable": {"value": keys}}]);
        [namespaced(policy)]
    };
    let both = with_keys_from(pem("a") + &pem("b"));
    assert_eq!(
        admit(&both, &["r.example/by-a-b:1"]).statuses(),
        "pass/pass"
    );
    assert_eq!(admit(&both, &["r.example/by-a:1"]).statuses(), "fail/fail");

    let foreign = admit(
        &with_keys_from("k8s://kube-system/key".into()),
        &["r.example/a"],
    );
    assert!(foreign.mutating[0].starts_with("error"));
    assert!(foreign.mutating[0].contains("only the Secrets of its own namespace, shop"));
}

#[test]
fn only_a_cluster_policy_that_names_no_credentials_gets_the_operators() {
    let pod = overlaid(
        pod_of(&["r.example/by-a:1"]),
        "spec: {imagePullSecrets: [{name: pull}]}",
    );
    let named = "imageRegistryCredentials: {secrets: [login]}";
    let cases = [
        (signed_policy("{}"), true, vec![]),
        (signed_policy(named), false, vec!["/login"]),
        (namespaced(signed_policy("{}")), false, vec![]),
        (namespaced(signed_policy(named)), false, vec!["shop/login"]),
    ];
    for (policy, uses_defaults, secrets) in cases {
        let set = compile(&[policy]);
        let (_, rounds) = run_in_rounds(&set, Phase::VerifyImages, &create(pod.clone()), registry);
        let access = &image_lookup(&rounds[1][0]).access;
        let names = |secrets: &[SecretName]| -> Vec<_> {
            let secrets = secrets.iter();
            secrets
                .map(|one| format!("{}/{}", one.namespace, one.name))
                .collect()
        };
        assert_eq!(access.uses_defaults, uses_defaults);
        assert_eq!(names(&access.secrets), secrets);
        assert_eq!(names(&access.pull_secrets), ["shop/pull"]);
    }
}

#[test]
fn a_scan_has_one_result_and_demands_no_digest() {
    let set = compile(&[overlaid(signed_policy("{}"), "spec: {background: true}")]);
    let pod = pod_of(&["r.example/by-a:1"]);
    let mut cx = EvalContext::at(Timestamp::UNIX_EPOCH);
    let findings = resolve_blocking(&mut cx, registry, |cx| {
        let mode = Mode::Trigger;
        Engine {
            set: &set,
            cx,
            mode,
        }
        .scan(&Request::for_existing(&pod))
    });
    let messages: Vec<_> = findings.iter().map(|one| one.message()).collect();
    assert_eq!(messages, ["verified image signatures for r.example/by-a:1"]);
}

#[test]
fn no_message_or_annotation_shows_an_image_from_a_secret() {
    let mut policy = signed_policy("{mutateDigest: false}");
    let rule = &mut policy["spec"]["rules"][0];
    rule["match"] = yaml("any: [{resources: {kinds: [Secret]}}]");
    rule["imageExtractors"] = yaml("Secret: [{path: /stringData/image}]");
    let set = compile(&[policy]);
    for image in ["r.example/hidden-a:1", "r.example/hidden:1"] {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"image": image}});
        let admitted = admit_with(&set, &create(secret.clone()), registry);
        let said = [admitted.mutating, admitted.validating].concat();
        assert_eq!(said.len(), 2);
        assert!(!said.concat().contains("r.example"), "{said:?}");
        assert_eq!(admitted.object, secret);
    }
}
