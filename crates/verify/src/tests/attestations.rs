//! in-toto statements at cosign's tags.

use serde_json::{Value, json};

use super::support::cosign::{Draft, SCAN, by_key, keyless, statement};
use super::support::pki::new_key;
use super::support::sigstore::{SUBJECT, Sigstore, workload};
use super::support::{SIGNED_AT, World, assert_refused, assert_unavailable, digest_of};

#[test]
fn every_statement_of_the_type_that_the_attestor_signed_is_returned() {
    let key = new_key();
    let mut world = World::new();
    let digest = world.digest();
    let scans = [1, 2].map(|number| statement(&digest, SCAN, json!({"number": number})));
    Draft::of_statement(&scans[0], &key).push(&mut world);
    Draft::of_statement(&statement(&digest, SCAN, json!("a stranger's")), &new_key())
        .push(&mut world);
    Draft::of_statement(&statement(&digest, "sbom", json!({})), &key).push(&mut world);
    Draft::of_statement(&json!("no statement"), &key).push(&mut world);
    Draft::of_statement(&scans[1], &key).push(&mut world);
    assert_eq!(world.statements(&by_key(&key), SCAN).unwrap(), scans);
}

#[test]
fn a_refusal_says_what_was_found() {
    let key = new_key();
    let mut world = World::new();
    assert_refused(
        world.statements(&by_key(&key), SCAN),
        "no matching attestations",
    );

    // Only the signed type counts.
    let mut sbom = Draft::of_statement(&statement(&world.digest(), "sbom", json!({})), &key);
    sbom.annotations.insert("predicateType".into(), SCAN.into());
    sbom.push(&mut world);
    let cause = format!("attestions not found for predicate type {SCAN} (found sbom)");
    assert_refused(world.statements(&by_key(&key), SCAN), &cause);

    Draft::of_statement(&statement(&digest_of(b"other"), SCAN, json!({})), &key).push(&mut world);
    assert_refused(
        world.statements(&by_key(&key), SCAN),
        "no matching attestations: no subject",
    );
}

#[test]
fn any_signature_of_an_envelope_may_be_the_attestors() {
    let key = new_key();
    let mut world = World::new();
    let mut draft = Draft::of_statement(&statement(&world.digest(), SCAN, json!({})), &key);
    let mut envelope: Value = serde_json::from_slice(&draft.blob).unwrap();
    envelope["signatures"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"sig": "AAAA"}));
    draft.blob = envelope.to_string().into_bytes();
    draft.push(&mut world);
    assert_eq!(world.statements(&by_key(&key), SCAN).unwrap().len(), 1);
}

#[test]
fn an_attestations_timestamp_covers_its_envelope() {
    let sigstore = Sigstore::new();
    let leaf = sigstore.certify(workload(SUBJECT));
    let mut world = sigstore.world();
    let draft = Draft::of_statement(&statement(&world.digest(), SCAN, json!({})), &leaf.key);
    let response = sigstore.timestamps.stamp(&draft.blob, SIGNED_AT);
    draft
        .certified(&leaf, &[])
        .stamped(&response)
        .push(&mut world);
    let mut attestor = keyless(|_| {});
    attestor.transparency.ignores_tlog = true;
    attestor.transparency.tsa_cert_chain =
        sigstore.timestamps.leaf.pem() + &sigstore.timestamps.root.pem();
    assert_eq!(world.statements(&attestor, SCAN).unwrap().len(), 1);
}

#[test]
fn a_statement_that_cannot_be_fetched_is_not_left_out() {
    let key = new_key();
    let mut world = World::new();
    for critical in [0, 3] {
        let draft = Draft::of_statement(
            &statement(&world.digest(), SCAN, json!({"critical": critical})),
            &key,
        );
        draft.push(&mut world);
        world.down = [digest_of(&draft.blob)].into();
    }
    assert_unavailable(world.statements(&by_key(&key), SCAN), "503");
}
