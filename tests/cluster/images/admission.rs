//! What a `verifyImages` rule admits, pins and denies when a Pod is created.

use axum::Router;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{
    SIGNATURE_POLICY, Setup, assert_admitted, assert_denied, first_image, signature_policy_with,
};
use crate::support::images::{Format, pod};
use crate::support::{PrivateCa, assert_contains_all, serve, wait_until, yaml};

#[test]
fn only_signed_images_are_admitted_and_they_are_pinned() {
    let setup = Setup::new();
    a_signed_tag_is_pinned_and_annotated(&setup);
    an_unsigned_image_is_denied_with_the_attestor_and_the_cause(&setup);
    a_moved_tag_is_verified_again(&setup);
    an_ephemeral_container_is_verified(&setup);
    a_bundle_needs_its_own_type(&setup);
    an_attestation_must_meet_the_conditions(&setup, "Cosign", Format::Tag);
    an_attestation_must_meet_the_conditions(&setup, "SigstoreBundle", Format::Bundle);
    an_image_from_a_mutating_policy_is_verified(&setup);
    an_image_from_the_very_last_webhook_is_verified(&setup);
}

fn a_signed_tag_is_pinned_and_annotated(setup: &Setup) {
    let client = setup.namespace_with("shop", SIGNATURE_POLICY);
    client.create(&pod("web", &[&setup.signed.tagged()]));

    let stored = client.get("pod web");
    assert_eq!(first_image(&stored), setup.signed.pinned());
    let annotation = |name: &str| yaml(stored["metadata"]["annotations"][name].as_str().unwrap());
    let statuses = json!({setup.signed.by_digest(): "pass"});
    assert_eq!(annotation("kyverno.io/verify-images"), statuses);
    assert_eq!(
        annotation("kyverno.io/verify-images-scoped"),
        json!({"version": 1, "policies": {"/shop": {"signed": statuses}}})
    );
}

fn an_unsigned_image_is_denied_with_the_attestor_and_the_cause(setup: &Setup) {
    let client = setup.cluster.in_namespace("shop");
    let image = setup.unsigned.tagged();
    assert_denied(
        &client,
        &image,
        &[
            "admission webhook \"mutate.lintel.svc-fail\" denied",
            &format!("failed to verify image {image}"),
            ".attestors[0].entries[0].keys: no signatures found",
        ],
    );

    let missing = format!("{}/app:missing", setup.registry.host);
    assert_denied(&client, &missing, &["image tag not found"]);
}

fn a_moved_tag_is_verified_again(setup: &Setup) {
    let client = setup.cluster.in_namespace("shop");
    let first = setup.registry.push("app:moving");
    let first = setup.signer.sign(first, Format::Tag);
    let tag = first.tagged();
    assert_eq!(first_image(&assert_admitted(&client, &tag)), first.pinned());

    let second = setup.registry.push("app:moving");
    assert_denied(&client, &tag, &["no signatures found"]);
    assert_admitted(&client, &first.pinned());

    let second = setup.signer.sign(second, Format::Tag);
    assert_eq!(
        first_image(&assert_admitted(&client, &tag)),
        second.pinned()
    );
}

fn an_ephemeral_container_is_verified(setup: &Setup) {
    let client = setup.cluster.in_namespace("shop");
    let debug =
        |image: &str| client.try_kubectl(&format!("debug web --profile general --image {image}"));
    assert_contains_all(
        &debug(&setup.unsigned.tagged()).denial(),
        &[&setup.unsigned.tagged(), "no signatures found"],
    );

    debug(&setup.signed.tagged()).success();
    let containers = &client.get("pod web")["spec"]["ephemeralContainers"];
    assert_eq!(containers[0]["image"], setup.signed.pinned());
}

fn a_bundle_needs_its_own_type(setup: &Setup) {
    let image = setup.registry.push("app:bundle");
    let image = setup.signer.sign(image, Format::Bundle);
    assert_denied(
        &setup.cluster.in_namespace("shop"),
        &image.tagged(),
        &["no signatures found", "type: SigstoreBundle"],
    );

    let client = setup.namespace_with("bundles", &signature_policy_with("type: SigstoreBundle"));
    let admitted = assert_admitted(&client, &image.tagged());
    assert_eq!(first_image(&admitted), image.pinned());
    let cause = "sigstore bundle verification failed";
    assert_denied(&client, &setup.unsigned.tagged(), &[cause]);
}

fn an_attestation_must_meet_the_conditions(setup: &Setup, kind: &str, format: Format) {
    const SCAN: &str = "https://example.com/scan";
    let policy = r#"
        apiVersion: kyverno.io/v1
        kind: ClusterPolicy
        metadata:
          name: $NAME
        spec:
          background: false
          rules:
            - name: scanned
              match:
                any:
                  - resources:
                      kinds: [Pod]
                      namespaces: [$NAME]
              verifyImages:
                - imageReferences: ["127.0.0.1:*"]
                  type: $TYPE
                  failureAction: Enforce
                  attestations:
                    - type: https://example.com/scan
                      attestors:
                        - entries:
                            - keys:
                                publicKeys: $KEY
                                rekor: {ignoreTlog: true}
                      conditions:
                        - all:
                            - key: "{{ critical }}"
                              operator: Equals
                              value: 0
                              message: it has critical findings
    "#;
    let client = setup.namespace_with(&kind.to_lowercase(), &policy.replace("$TYPE", kind));
    let scanned = |critical: u8| {
        let image = setup.registry.push(&format!("scanned:{kind}-{critical}"));
        let predicate = json!({"critical": critical});
        setup.signer.attest(image, format, SCAN, &predicate)
    };

    let clean = scanned(0);
    let admitted = assert_admitted(&client, &clean.tagged());
    assert_eq!(first_image(&admitted), clean.pinned());
    assert_denied(
        &client,
        &scanned(3).tagged(),
        &["attestation checks failed", "it has critical findings"],
    );
    let cause = "image attestations verification failed";
    assert_denied(&client, &setup.signed.tagged(), &[cause]);
}

fn an_image_from_a_mutating_policy_is_verified(setup: &Setup) {
    let swap = r#"
        apiVersion: policies.kyverno.io/v1
        kind: MutatingPolicy
        metadata:
          name: $NAME
        spec:
          matchConstraints:
            namespaceSelector:
              matchLabels:
                kubernetes.io/metadata.name: $NAME
            resourceRules:
              - apiGroups: [""]
                apiVersions: [v1]
                operations: [CREATE]
                resources: [pods]
          mutations:
            - patchType: JSONPatch
              jsonPatch:
                expression: |
                  [JSONPatch{op: "replace", path: "/spec/containers/0/image", value: "$IMAGE"}]
    "#;
    let client = setup.namespace_with("swapped", SIGNATURE_POLICY);
    setup.install("swapped", &swap.replace("$IMAGE", &setup.unsigned.pinned()));
    assert_denied(
        &client,
        &setup.signed.tagged(),
        &[&setup.unsigned.by_digest(), "no signatures found"],
    );
}

/// The API server calls a mutating webhook at most twice. `swap` changes the image only in the
/// second round, which `mark` causes, so only lintel's validating webhook sees the new image.
fn an_image_from_the_very_last_webhook_is_verified(setup: &Setup) {
    let webhooks = r#"
        apiVersion: admissionregistration.k8s.io/v1
        kind: MutatingWebhookConfiguration
        metadata:
          name: zz-after-lintel
        webhooks:
          - &webhook
            name: swap.example.com
            clientConfig: {url: "https://$ADDRESS/swap", caBundle: $CA}
            reinvocationPolicy: IfNeeded
            sideEffects: None
            admissionReviewVersions: [v1]
            namespaceSelector:
              matchLabels:
                kubernetes.io/metadata.name: late
            rules:
              - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
          - <<: *webhook
            name: mark.example.com
            clientConfig: {url: "https://$ADDRESS/mark", caBundle: $CA}
    "#;
    let image = setup.unsigned.pinned();
    let router = Router::new().fallback(move |uri: http::Uri, review: String| {
        std::future::ready(mark_or_swap(uri.path(), &review, &image))
    });
    let ca = PrivateCa::new("webhooks");
    let webhooks = webhooks
        .replace("$ADDRESS", &serve(router, Some(&ca)).to_string())
        .replace("$CA", &BASE64_STANDARD.encode(ca.pem()));
    setup.cluster.create(&webhooks);
    let client = setup.namespace_with("late", SIGNATURE_POLICY);

    let signed = setup.signed.tagged();
    wait_until("the API server to call the new webhooks", || {
        !client.dry_run(&pod("probe", &[&signed])).is_success()
    });
    assert_denied(
        &client,
        &signed,
        &[
            "admission webhook \"validate.lintel.svc-fail\" denied",
            &format!("unverified image {}", setup.unsigned.by_digest()),
        ],
    );
}

fn mark_or_swap(path: &str, review: &str, image: &str) -> String {
    let mut review: Value = serde_json::from_str(review).unwrap();
    let request = review["request"].take();
    let is_marked = request["object"]["metadata"]["labels"]["marked"] == "yes";
    let patch = match path {
        "/mark" => json!([{"op": "add", "path": "/metadata/labels", "value": {"marked": "yes"}}]),
        _ if is_marked => {
            json!([{"op": "add", "path": "/spec/containers/0/image", "value": image}])
        }
        _ => json!([]),
    };
    review["response"] = json!({
        "uid": request["uid"],
        "allowed": true,
        "patchType": "JSONPatch",
        "patch": BASE64_STANDARD.encode(patch.to_string()),
    });
    review.to_string()
}
