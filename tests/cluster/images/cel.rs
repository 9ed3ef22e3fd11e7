//! ImageValidatingPolicy, and the registry data that other policies can read.

use serde_json::json;

use super::{Setup, assert_admitted, assert_denied, first_image};
use crate::harness::{Client, RESOURCE_WEBHOOKS};
use crate::support::images::{Format, pod};
use crate::support::{assert_contains, elements};

/// Demands a signature on the Pods of one namespace.
pub const IMAGE_POLICY: &str = r#"
    apiVersion: policies.kyverno.io/v1
    kind: ImageValidatingPolicy
    metadata:
      name: $NAME
    spec:
      validationActions: [Deny]
      failurePolicy: Fail
      evaluation:
        background: {enabled: false}
      matchConstraints:
        namespaceSelector:
          matchLabels:
            kubernetes.io/metadata.name: $NAME
        resourceRules:
          - apiGroups: [""]
            apiVersions: [v1]
            operations: [CREATE, UPDATE]
            resources: [pods]
      matchImageReferences:
        - glob: "127.0.0.1:*"
      attestors:
        - name: release
          cosign:
            key:
              data: $KEY
            ctlog: {insecureIgnoreTlog: true}
      validations:
        - expression: images.containers.all(i, verifyImageSignatures(i, [attestors.release]) > 0)
          message: every image must be signed
"#;

#[test]
fn cel_policies_verify_images_and_policies_read_registry_data() {
    let setup = Setup::new();
    let client = setup.namespace_with("shop", IMAGE_POLICY);
    assert_webhooks(&client, "ivpol");
    either_format_is_pinned_and_a_denial_has_its_cause(&setup, &client);
    an_update_is_verified(&setup, &client);
    an_ephemeral_container_is_verified(&setup);
    the_namespaced_form_holds_in_its_own_namespace(&setup);
    an_attestations_payload_can_be_checked(&setup);
    an_images_configuration_can_be_checked(&setup);
}

#[track_caller]
fn assert_webhooks(client: &Client, prefix: &str) {
    let mutating = "mutatingwebhookconfiguration lintel-resource-mutating-webhook-cfg";
    for (configuration, phase) in [(mutating, "mutate"), (RESOURCE_WEBHOOKS, "validate")] {
        let configuration = client.get(configuration);
        let webhooks = elements(&configuration["webhooks"]).iter();
        let names: Vec<_> = webhooks.map(|webhook| &webhook["name"]).collect();
        let expected = format!("\"{prefix}.{phase}.lintel.svc-fail");
        assert_contains(&json!(names).to_string(), &expected);
    }
}

fn either_format_is_pinned_and_a_denial_has_its_cause(setup: &Setup, client: &Client) {
    let bundled = setup.registry.push("app:bundle");
    let bundled = setup.signer.sign(bundled, Format::Bundle);
    for image in [&setup.signed, &bundled] {
        let admitted = assert_admitted(client, &image.tagged());
        assert_eq!(first_image(&admitted), image.pinned());
    }
    assert_denied(
        client,
        &setup.unsigned.tagged(),
        &[
            "admission webhook \"ivpol.validate.lintel.svc-fail",
            "Policy shop failed: every image must be signed",
            "no signatures found",
        ],
    );
}

fn an_update_is_verified(setup: &Setup, client: &Client) {
    client.create(&pod("web", &[&setup.signed.tagged()]));
    client.kubectl("label pod web tier=production");
    let swap = format!("set image pod/web c0={}", setup.unsigned.tagged());
    assert_contains(&client.try_kubectl(&swap).denial(), "no signatures found");
}

fn an_ephemeral_container_is_verified(setup: &Setup) {
    let policy = IMAGE_POLICY
        .replace("[pods]", "[pods, pods/ephemeralcontainers]")
        .replace(
            "images.containers",
            "(images.containers + images.ephemeralContainers)",
        );
    let client = setup.namespace_with("debugged", &policy);
    client.create(&pod("web", &[&setup.signed.tagged()]));
    let debug =
        |image: &str| client.try_kubectl(&format!("debug web --profile general --image {image}"));
    assert_contains(
        &debug(&setup.unsigned.tagged()).denial(),
        "no signatures found",
    );

    debug(&setup.signed.tagged()).success();
    let containers = &client.get("pod web")["spec"]["ephemeralContainers"];
    assert_eq!(containers[0]["image"], setup.signed.pinned());
}

fn the_namespaced_form_holds_in_its_own_namespace(setup: &Setup) {
    let client = setup.namespace("tenant");
    let policy = IMAGE_POLICY
        .replace("ImageValidatingPolicy", "NamespacedImageValidatingPolicy")
        .replace("kubernetes.io/metadata.name: $NAME", "{}")
        .replace("$NAME", "own");
    client.apply_and_wait_ready(&setup.signer.fill_in(&policy));
    assert_webhooks(&client, "nivpol");

    let admitted = assert_admitted(&client, &setup.signed.tagged());
    assert_eq!(first_image(&admitted), setup.signed.pinned());
    let unsigned = setup.unsigned.tagged();
    assert_denied(
        &client,
        &unsigned,
        &["Policy own failed", "no signatures found"],
    );
    let elsewhere = assert_admitted(&setup.cluster, &unsigned);
    assert_eq!(first_image(&elsewhere), unsigned);
}

fn an_attestations_payload_can_be_checked(setup: &Setup) {
    const SCAN: &str = "https://example.com/scan";
    let checks = r#"
      attestations:
        - name: scan
          intoto:
            type: https://example.com/scan
      validations:
        - expression: >-
            images.containers.all(i,
              verifyAttestationSignatures(i, attestations.scan, [attestors.release]) > 0)
          message: every image must be scanned
        - expression: >-
            images.containers.all(i, extractPayload(i, attestations.scan).predicate.critical == 0)
          message: it has critical findings
    "#;
    let (start, _) = IMAGE_POLICY.split_once("validations:").unwrap();
    let client = setup.namespace_with("scanned", &format!("{start}{checks}"));
    let scanned = |critical: u8| {
        let image = setup.registry.push(&format!("scanned:{critical}"));
        let predicate = json!({"critical": critical});
        setup.signer.attest(image, Format::Bundle, SCAN, &predicate)
    };
    assert_admitted(&client, &scanned(0).tagged());
    assert_denied(&client, &scanned(3).tagged(), &["it has critical findings"]);
    assert_denied(
        &client,
        &setup.signed.tagged(),
        &["every image must be scanned"],
    );
}

fn an_images_configuration_can_be_checked(setup: &Setup) {
    let classic = r#"
        apiVersion: kyverno.io/v1
        kind: ClusterPolicy
        metadata:
          name: $NAME
        spec:
          rules:
            - name: user
              match:
                any:
                  - resources:
                      kinds: [Pod]
                      namespaces: [$NAME]
              context:
                - name: data
                  imageRegistry:
                    reference: "{{ request.object.spec.containers[0].image }}"
              validate:
                failureAction: Enforce
                message: "{{ data.resolvedImage }} runs as root"
                deny:
                  conditions:
                    - {key: "{{ data.configData.config.User }}", operator: Equals, value: root}
    "#;
    let cel = r#"
        apiVersion: policies.kyverno.io/v1
        kind: ValidatingPolicy
        metadata:
          name: $NAME
        spec:
          matchConstraints:
            namespaceSelector:
              matchLabels:
                kubernetes.io/metadata.name: $NAME
            resourceRules:
              - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
          variables:
            - name: data
              expression: image.getMetadata(object.spec.containers[0].image)
          validations:
            - expression: variables.data.config.config.User != "root"
              messageExpression: variables.data.digest + " runs as root"
    "#;
    let root = setup.registry.push_with_user("app:root", "root");
    for (name, policy) in [("classic-data", classic), ("cel-data", cel)] {
        let client = setup.namespace_with(name, policy);
        assert_admitted(&client, &setup.unsigned.tagged());
        let message = format!("{} runs as root", root.digest);
        assert_denied(&client, &root.tagged(), &[&message]);
    }
}
