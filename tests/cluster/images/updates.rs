//! What an update must prove again, and that lintel's own annotations prove nothing.

use serde_json::{Value, json};

use super::cel::IMAGE_POLICY;
use super::{SIGNATURE_POLICY, Setup, assert_denied, first_image, signature_policy_with};
use crate::support::images::{Behaviour, Format, Front, Image, pod};
use crate::support::{assert_contains, yaml};

#[test]
fn only_an_image_that_lintel_verified_is_spared_on_an_update() {
    let setup = Setup::new();
    an_unchanged_image_passes_while_the_registry_is_down(&setup);
    a_changed_image_is_verified(&setup);
    a_forged_annotation_admits_nothing(&setup);
    an_annotation_forged_outside_the_rule_admits_nothing(&setup);
    only_containers_that_can_change_are_pinned(&setup, "classic", SIGNATURE_POLICY);
    only_containers_that_can_change_are_pinned(&setup, "cel", IMAGE_POLICY);
    an_older_unsigned_pod_can_lose_its_finalizer(&setup, "classic", SIGNATURE_POLICY);
    an_older_unsigned_pod_can_lose_its_finalizer(&setup, "cel", IMAGE_POLICY);
}

fn an_unchanged_image_passes_while_the_registry_is_down(setup: &Setup) {
    let client = setup.namespace_with("outage", &signature_policy_with("useCache: false"));
    let front = Front::start(&setup.registry, Behaviour::Forward);
    let image = setup.signed.behind(&front);
    client.create(&pod("web", &[&image.tagged()]));

    front.set(Behaviour::Down);
    let requests = front.requests();
    // lintel restores the annotation, on which the next update depends.
    client.kubectl("annotate pod web kyverno.io/verify-images-scoped-");
    client.kubectl("label pod web tier=production");
    assert_eq!(front.requests(), requests);
    assert_denied(&client, &image.pinned(), &["503"]);
}

fn a_changed_image_is_verified(setup: &Setup) {
    let client = setup.namespace_with("changed", SIGNATURE_POLICY);
    client.create(&pod("web", &[&setup.signed.tagged()]));
    let set_image =
        |image: &Image| client.try_kubectl(&format!("set image pod/web c0={}", image.tagged()));
    assert_contains(&set_image(&setup.unsigned).denial(), "no signatures found");

    let next = setup
        .signer
        .sign(setup.registry.push("app:next"), Format::Tag);
    set_image(&next).success();
    let stored = client.get("pod web");
    assert_eq!(first_image(&stored), next.pinned());
    assert_eq!(
        stored["metadata"]["annotations"]["kyverno.io/verify-images"],
        json!({next.by_digest(): "pass"}).to_string()
    );
}

/// Returns the annotations that lintel would write if the policy had verified the image.
fn forged_annotations(policy: &str, image: &Image) -> Value {
    let statuses = json!({image.by_digest(): "pass"});
    let scoped = json!({"version": 1, "policies": {format!("/{policy}"): {"signed": statuses}}});
    json!({
        "kyverno.io/verify-images": statuses.to_string(),
        "kyverno.io/verify-images-scoped": scoped.to_string(),
    })
}

fn forged_pod(policy: &str, image: &Image) -> String {
    let mut forged = yaml(&pod("forged", &[&image.pinned()]));
    forged["metadata"]["annotations"] = forged_annotations(policy, image);
    forged.to_string()
}

fn a_forged_annotation_admits_nothing(setup: &Setup) {
    let client = setup.namespace_with("forged", SIGNATURE_POLICY);
    let creation = client.dry_run(&forged_pod("forged", &setup.unsigned));
    assert_contains(&creation.denial(), "no signatures found");

    client.create(&pod("web", &[&setup.signed.tagged()]));
    let annotate =
        json!({"metadata": {"annotations": forged_annotations("forged", &setup.unsigned)}});
    let mut swap = annotate.clone();
    swap["spec"] = json!({"containers": [{"name": "c0", "image": setup.unsigned.pinned()}]});
    let patch = format!("patch pod web -p {swap}");
    assert_contains(&client.try_kubectl(&patch).denial(), "no signatures found");

    // Nor does it help to store the annotation first.
    client.kubectl(&format!("patch pod web -p {annotate}"));
    assert_contains(&client.try_kubectl(&patch).denial(), "no signatures found");
}

fn an_annotation_forged_outside_the_rule_admits_nothing(setup: &Setup) {
    let selector = "selector: {matchLabels: {tier: production}}";
    let policy = SIGNATURE_POLICY.replace("namespaces: [$NAME]", selector);
    let client = setup.namespace_with("promoted", &policy);
    client.create(&forged_pod("promoted", &setup.unsigned));
    let denial = client
        .try_kubectl("label pod forged tier=production")
        .denial();
    assert_contains(&denial, "no signatures found");
}

/// The Job's controller has to update the Pod before it can go.
fn an_older_unsigned_pod_can_lose_its_finalizer(setup: &Setup, name: &str, policy: &str) {
    let name = format!("{name}-finalized");
    let client = setup.namespace(&name);
    client.kubectl(&format!(
        "create job once --image {}",
        setup.unsigned.tagged()
    ));
    client.wait_for_field("job once", "/status/active", 1);
    setup.install(&name, policy);

    client.kubectl("delete job once");
    client.wait_until_none("pods");
}

/// `debug` cannot change the containers, and nothing can change an ephemeral container.
fn only_containers_that_can_change_are_pinned(setup: &Setup, name: &str, policy: &str) {
    let name = format!("{name}-debugged");
    let client = setup.namespace(&name);
    let image = setup.signed.tagged();
    let debug = format!("debug web --profile general --image {image}");
    client.create(&pod("web", &[&image]));
    client.kubectl(&debug);
    let policy = policy
        .replace("[pods]", "[pods, pods/ephemeralcontainers]")
        .replace(
            "images.containers",
            "(images.containers + images.ephemeralContainers)",
        );
    setup.install(&name, &policy);

    client.kubectl(&debug);
    client.kubectl("label pod web tier=production");
    let containers = &client.get("pod web")["spec"]["ephemeralContainers"];
    assert_eq!(containers[0]["image"], image);
    assert_eq!(containers[1]["image"], setup.signed.pinned());
}
