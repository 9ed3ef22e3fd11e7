//! `validate.manifests`.

use super::*;

const SIGNED: &str = "
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
    - name: app
      image: app:1
";

fn manifest_policy(changes: &str) -> PolicySet {
    let manifests = with_keys("attestors: [{entries: [{keys: {publicKeys: KEY(a)}}]}]");
    let manifests = overlaid(manifests, &with_keys(changes));
    compile_rule(&json!({"validate": {"failureAction": "Enforce", "manifests": manifests}}))
}

/// The key `a` has signed [`SIGNED`], and the API server gives each Pod a priority class.
fn signer_and_api_server(lookup: &Lookup) -> Answer {
    if let Lookup::Api { path, body } = lookup {
        assert_eq!(path, "/api/v1/namespaces/shop/pods?dryRun=All");
        let pod = yaml(body.as_ref().unwrap());
        assert_eq!(pod.name(), "web-dryrun");
        return Ok(overlaid(pod, "spec: {priorityClassName: low}").into());
    }
    match &image_lookup(lookup).query {
        ImageQuery::Manifest { attestor, .. } if key_name(attestor) == "a" => {
            Ok(json!([format!("kind: Other\n---{SIGNED}")]).into())
        }
        _ => refused("no matching signatures"),
    }
}

fn result(set: &PolicySet, changes: &str) -> String {
    let object = overlaid(overlaid(pod(), SIGNED), changes);
    let evaluation = run_with(set, Phase::Validate, &create(object), signer_and_api_server);
    results(&evaluation).remove(0)
}

#[test]
fn the_object_may_differ_from_its_manifest_only_by_defaults() {
    let set = manifest_policy("{}");
    let allowed = [
        "{}",
        "metadata: {annotations: {cosign.sigstore.dev/signature_1: x}}",
        "spec: {dnsPolicy: ClusterFirst, securityContext: {}, serviceAccountName: default}",
        "spec: {containers: [{name: app, image: 'app:1', imagePullPolicy: Always, resources: {}}]}",
        "status: {phase: Pending}",
    ];
    for changes in allowed {
        assert!(result(&set, changes).starts_with("pass"), "{changes}");
    }

    let denied = [
        (
            "spec: {containers: [{name: app, image: 'app:2'}]}",
            "spec.containers[app].image",
        ),
        (
            "spec: {containers: [{name: app, image: 'app:1'}, {}]}",
            "spec.containers[1]",
        ),
        (
            "spec: {containers: [{name: app}]}",
            "spec.containers[app].image",
        ),
        (
            "spec: {serviceAccountName: admin}",
            "spec.serviceAccountName",
        ),
        ("spec: {affinity: {}}", "spec.affinity"),
        ("spec: {status: 1}", "spec.status"),
        ("metadata: {labels: {a: b}}", "metadata.labels.a"),
    ];
    for (changes, field) in denied {
        assert_eq!(
            result(&set, changes),
            format!(
                "fail: manifest verification failed; verifiedCount 0; requiredCount 1; message \
                 .attestors[0].entries[0].keys: failed to verify signature. diff found; {field}"
            )
        );
    }
}

#[test]
fn a_signature_counts_only_for_its_own_object_and_attestor() {
    let renamed = result(&manifest_policy("{}"), "metadata: {name: other}");
    assert!(renamed.ends_with("the signed YAML has no Pod of this name"));

    let by_b = manifest_policy("attestors: [{entries: [{keys: {publicKeys: KEY(b)}}]}]");
    assert!(result(&by_b, "{}").ends_with("no matching signatures"));
    let annotated = "attestors: [{entries: [{keys: {publicKeys: KEY(a)}, annotations: {a: b}}]}]";
    assert!(result(&manifest_policy(annotated), "{}").ends_with("annotation mismatch for a"));
}

#[test]
fn ignored_fields_are_for_the_objects_that_they_name() {
    for (kind, expected) in [("P*", "pass"), ("Service", "fail")] {
        let set = manifest_policy(&format!(
            "ignoreFields: [{{objects: [{{kind: '{kind}'}}], fields: [metadata.labels.*]}}]"
        ));
        assert!(result(&set, "metadata: {labels: {a: b}}").starts_with(expected));
    }
}

#[test]
fn a_dry_run_shows_what_the_api_server_adds() {
    let dry_run = manifest_policy("dryRun: {enable: true}");
    let defaulted = "spec: {priorityClassName: low}";
    assert!(result(&manifest_policy("{}"), defaulted).starts_with("fail"));
    assert!(result(&dry_run, defaulted).starts_with("pass"));
    assert!(result(&dry_run, "spec: {priorityClassName: high}").starts_with("fail"));
}
