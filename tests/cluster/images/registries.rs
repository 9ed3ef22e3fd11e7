//! The way to a registry: blocked addresses, TLS, outages, oversized answers and the cache.

use super::cel::IMAGE_POLICY;
use super::{ALLOW_LOOPBACK, SIGNATURE_POLICY, Setup, assert_admitted, assert_denied, first_image};
use crate::harness::{Client, Installed};
use crate::support::images::{Behaviour, Front, pod};
use crate::support::{Folder, PrivateCa, assert_contains, assert_lacks};

#[test]
fn a_registry_that_cannot_be_used_is_an_error_and_never_a_bad_signature() {
    let setup = Setup::with_cluster(Installed::new());
    let client = setup.namespace_with("shop", SIGNATURE_POLICY);
    loopback_is_blocked_by_default(&setup, &client);

    let ca = PrivateCa::new("trusted");
    let folder = Folder::with_files(&[("ca.crt", &ca.pem())]);
    setup.cluster.helm_upgrade(&format!(
        "--set crds.install=false {ALLOW_LOOPBACK} \
         --set extraEnv[0].name=SSL_CERT_FILE,extraEnv[0].value={}",
        folder.path("ca.crt").display()
    ));
    setup.cluster.restart();
    setup.cluster.wait_until_allowed(&format!(
        "run probe -n shop --dry-run=server --image {}",
        setup.signed.tagged()
    ));

    only_a_trusted_certificate_is_accepted(&setup, &client, &ca);
    an_oversized_answer_is_not_read(&setup, &client);
    a_cached_digest_needs_no_request(&setup, &client);
    for (name, policy) in [("classic", SIGNATURE_POLICY), ("cel", IMAGE_POLICY)] {
        an_outage_denies_under_fail(&setup, name, policy);
        an_outage_excuses_only_its_own_images_under_ignore(&setup, name, policy);
    }
}

fn loopback_is_blocked_by_default(setup: &Setup, client: &Client) {
    let front = Front::start(&setup.registry, Behaviour::Forward);
    let image = setup.signed.behind(&front).tagged();
    assert_denied(client, &image, &["127.0.0.1", "--allow-calls-to"]);
    assert_eq!(front.requests(), 0);
}

fn only_a_trusted_certificate_is_accepted(setup: &Setup, client: &Client, ca: &PrivateCa) {
    let image = setup.signed.behind(&Front::with_tls(&setup.registry, ca));
    let admitted = assert_admitted(client, &image.tagged());
    assert_eq!(first_image(&admitted), image.pinned());

    let untrusted = Front::with_tls(&setup.registry, &PrivateCa::new("untrusted"));
    assert_denied(
        client,
        &setup.signed.behind(&untrusted).tagged(),
        &["could not check image", "certificate", "SSL_CERT_FILE"],
    );
    assert_eq!(untrusted.requests(), 0);
}

fn an_oversized_answer_is_not_read(setup: &Setup, client: &Client) {
    let front = Front::start(&setup.registry, Behaviour::Oversized);
    let image = setup.signed.behind(&front);
    assert_denied(client, &image.tagged(), &["over the limit"]);
    assert_denied(client, &image.pinned(), &["over the limit"]);

    front.set(Behaviour::Forward);
    assert_admitted(client, &image.tagged());
}

fn a_cached_digest_needs_no_request(setup: &Setup, client: &Client) {
    let front = Front::start(&setup.registry, Behaviour::Forward);
    let image = setup.signed.behind(&front);
    assert_admitted(client, &image.pinned());
    let requests = front.requests();
    assert!(requests > 0);

    assert_admitted(client, &image.pinned());
    assert_eq!(front.requests(), requests);
    // Only the tag is looked up again.
    assert_admitted(client, &image.tagged());
    assert_eq!(front.requests(), requests + 1);
}

fn an_outage_denies_under_fail(setup: &Setup, name: &str, policy: &str) {
    let client = setup.namespace_with(&format!("{name}-fail"), policy);
    let front = Front::start(&setup.registry, Behaviour::Down);
    let image = setup.signed.behind(&front);
    for reference in [image.tagged(), image.pinned()] {
        let denial = assert_denied(&client, &reference, &["503"]);
        assert_lacks(&denial, "failed to verify");
        assert_lacks(&denial, "signatures found");
    }

    // The failure is not remembered.
    front.set(Behaviour::Forward);
    assert_admitted(&client, &image.tagged());
}

fn an_outage_excuses_only_its_own_images_under_ignore(setup: &Setup, name: &str, policy: &str) {
    let policy = policy.replace("failurePolicy: Fail", "failurePolicy: Ignore");
    let client = setup.namespace_with(&format!("{name}-ignore"), &policy);
    let front = Front::start(&setup.registry, Behaviour::Down);
    let unreachable = setup.signed.behind(&front);
    let unsigned = setup.unsigned.tagged();

    for reference in [unreachable.tagged(), unreachable.pinned()] {
        let admitted = assert_admitted(&client, &reference);
        assert_lacks(&admitted["metadata"]["annotations"].to_string(), "pass");
        for images in [[&*reference, &unsigned], [&unsigned, &reference]] {
            let denial = client.dry_run(&pod("probe", &images)).denial();
            assert_contains(&denial, "no signatures found");
        }
    }
}
