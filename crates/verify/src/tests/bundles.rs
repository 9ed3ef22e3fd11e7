//! Sigstore bundles.

use lintel_object::image::attestor::{Cosign, Formats};
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};

use super::support::cosign::{
    BUNDLE_TYPE, Draft, SCAN, by_key, keyless, keyless_bundle, log_body, push_bundle, statement,
};
use super::support::pki::{TimestampAuthority, new_key, public_pem};
use super::support::sigstore::{SUBJECT, Sigstore, workload};
use super::support::{SIGNED_AT, World, assert_refused, assert_unavailable};
use crate::encoding::to_base64;
use crate::pki::sha256;

fn of_bundles(attestor: Cosign) -> Cosign {
    Cosign {
        formats: Formats::Bundles,
        ..attestor
    }
}

fn holding(sigstore: &Sigstore, bundle: &Value) -> World {
    let mut world = sigstore.world();
    push_bundle(&mut world, bundle);
    world
}

fn key_bundle(key: &KeyPair) -> Value {
    let mut statement = statement(&World::new().digest(), SCAN, json!({}));
    statement["subject"][0]["annotations"] = json!({"env": "prod"});
    Draft::of_statement(&statement, key).bundle(json!({"publicKey": {"hint": ""}}))
}

fn timestamps(response: &[u8]) -> Value {
    json!({"rfc3161Timestamps": [{"signedTimestamp": to_base64(response)}]})
}

#[test]
fn a_bundle_is_a_signature_and_an_attestation() {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    let world = holding(&Sigstore::new(), &key_bundle(&key));
    let mut attestor = of_bundles(by_key(&key));
    attestor.annotations.insert("env".into(), "prod".into());
    world.verify(&attestor).unwrap();
    assert_eq!(world.statements(&attestor, SCAN).unwrap().len(), 1);
    assert_eq!(world.trust_loads(), 0);

    attestor.transparency.ignores_tlog = false;
    assert_refused(
        world.verify(&attestor),
        "no matching signatures found: signature not found in transparency log",
    );
    attestor.annotations.insert("env".into(), "test".into());
    assert_refused(world.verify(&attestor), "annotations mismatch");
}

#[test]
fn a_message_signature_covers_the_images_manifest() {
    let (sigstore, key) = (Sigstore::new(), new_key());
    let over = |message: &[u8]| {
        let signature = json!({"signature": to_base64(key.sign(message).unwrap())});
        let bundle = json!({"mediaType": BUNDLE_TYPE, "verificationMaterial": {}, "messageSignature": signature});
        holding(&sigstore, &bundle).verify(&of_bundles(by_key(&key)))
    };
    let world = World::new();
    over(&world.manifests[&world.digest()]).unwrap();
    assert_refused(over(b"other"), "invalid signature");
}

#[test]
fn a_bundle_is_found_under_the_empty_type_and_named_to_an_attestor_of_tags() {
    let key = new_key();
    let mut world = holding(&Sigstore::new(), &key_bundle(&key));
    let listed = &mut world.referrers.values_mut().next().unwrap()[0];
    listed.artifact_type = Some("application/vnd.oci.empty.v1+json".into());
    world.verify(&of_bundles(by_key(&key))).unwrap();
    assert_refused(world.verify(&by_key(&key)), "`type: SigstoreBundle`");
}

#[test]
fn neither_a_strangers_bundle_nor_an_outage_hides_a_tag() {
    let key = new_key();
    let mut world = holding(&Sigstore::new(), &key_bundle(&new_key()));
    Draft::of_image(&world, &key).push(&mut world);
    let either = |key| Cosign {
        formats: Formats::BundlesAndTags,
        ..by_key(key)
    };
    world.verify(&either(&key)).unwrap();
    assert_refused(
        world.verify(&of_bundles(by_key(&key))),
        "sigstore bundle verification failed",
    );

    world.down.insert("referrers".into());
    world.verify(&either(&key)).unwrap();
    assert_unavailable(world.verify(&either(&new_key())), "503");
}

#[test]
fn a_log_entry_needs_its_proof_and_its_checkpoint() {
    let sigstore = Sigstore::new();
    let bundle = keyless_bundle(&sigstore, &sigstore.certify(workload(SUBJECT)));
    let attestor = of_bundles(keyless(|_| {}));
    holding(&sigstore, &bundle).verify(&attestor).unwrap();

    let entry = "/verificationMaterial/tlogEntries/0";
    let checkpoint = bundle
        .pointer(&format!("{entry}/inclusionProof/checkpoint/envelope"))
        .unwrap();
    let renamed = checkpoint.as_str().unwrap().replacen("rekor", "other", 1);
    for (pointer, value, cause) in [
        (
            "inclusionProof/treeSize",
            json!(u64::MAX),
            "invalid inclusion proof",
        ),
        ("integratedTime", json!(u64::MAX), "out of range"),
        ("inclusionProof", Value::Null, "no inclusion proof"),
        (
            "inclusionProof/logIndex",
            json!("0"),
            "invalid inclusion proof",
        ),
        (
            "inclusionProof/checkpoint/envelope",
            json!(""),
            "no usable checkpoint",
        ),
        (
            "inclusionProof/checkpoint/envelope",
            json!(renamed),
            "signed the checkpoint",
        ),
        (
            "integratedTime",
            json!("1893499201"),
            "signed the log entry",
        ),
        (
            "inclusionPromise",
            Value::Null,
            "neither a log entry nor a trusted timestamp",
        ),
    ] {
        let mut altered = bundle.clone();
        *altered.pointer_mut(&format!("{entry}/{pointer}")).unwrap() = value;
        assert_refused(holding(&sigstore, &altered).verify(&attestor), cause);
    }
}

#[test]
fn an_identity_for_a_bundle_needs_a_subject_and_an_issuer() {
    let sigstore = Sigstore::new();
    let world = holding(
        &sigstore,
        &keyless_bundle(&sigstore, &sigstore.certify(workload(SUBJECT))),
    );
    let attestor = of_bundles(keyless(|keyless| keyless.identities[0].issuer.clear()));
    assert_refused(
        world.verify(&attestor),
        "needs both a subject and an issuer",
    );
}

#[test]
fn the_attestors_roots_replace_the_trusted_ones_for_a_bundle_too() {
    let sigstore = Sigstore::new();
    let world = holding(
        &sigstore,
        &keyless_bundle(&sigstore, &sigstore.certify(workload(SUBJECT))),
    );
    let verify = |roots| world.verify(&of_bundles(keyless(|keyless| keyless.roots = roots)));
    verify(sigstore.fulcio.pem() + &sigstore.root.pem()).unwrap();
    assert_refused(
        verify(sigstore.root.pem()),
        "a bundle brings no intermediates",
    );
}

#[test]
fn rekor_v2_takes_its_time_from_a_timestamp() {
    let mut sigstore = Sigstore::new();
    sigstore.rekor = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let leaf = sigstore.certify(workload(SUBJECT));
    let draft = Draft::of_statement(
        &statement(&World::new().digest(), SCAN, json!({})),
        &leaf.key,
    );
    let certificate = json!({"rawBytes": to_base64(&leaf.der)});
    let world = |logged: &[u8], authority: &TimestampAuthority| {
        let spec = json!({"hashedRekordV002": {
            "data": {"algorithm": "SHA2_256", "digest": to_base64(sha256(logged))},
            "signature": {"content": to_base64(&draft.value), "verifier": {"x509Certificate": certificate}},
        }});
        let mut entry = sigstore
            .log(&log_body("hashedrekord", "0.0.2", spec), SIGNED_AT)
            .in_bundle();
        entry["inclusionPromise"].take();
        let material = json!({
            "certificate": certificate,
            "tlogEntries": [entry],
            "timestampVerificationData": timestamps(&authority.stamp(&draft.value, SIGNED_AT)),
        });
        holding(&sigstore, &draft.bundle(material))
    };

    let mut attestor = of_bundles(keyless(|_| {}));
    world(&draft.signed, &sigstore.timestamps)
        .verify(&attestor)
        .unwrap();
    assert_refused(
        world(b"other", &sigstore.timestamps).verify(&attestor),
        "for another signature",
    );
    let own = TimestampAuthority::new();
    assert_refused(
        world(&draft.signed, &own).verify(&attestor),
        "no trusted timestamp authority",
    );

    attestor.transparency.tsa_cert_chain = own.root.pem();
    attestor.transparency.rekor_key = public_pem(&sigstore.rekor);
    world(&draft.signed, &own).verify(&attestor).unwrap();
}

#[test]
fn a_private_repositorys_bundle_has_a_timestamp_and_neither_log_nor_sct() {
    let sigstore = Sigstore::new();
    let leaf = sigstore.fulcio.issue(workload(SUBJECT));
    let draft = Draft::of_statement(
        &statement(&World::new().digest(), SCAN, json!({})),
        &leaf.key,
    );
    let material = json!({
        "x509CertificateChain": {"certificates": [{"rawBytes": to_base64(&leaf.der)}]},
        "timestampVerificationData": timestamps(&sigstore.timestamps.stamp(&draft.value, SIGNED_AT)),
    });
    let world = holding(&sigstore, &draft.bundle(material));
    let mut attestor = of_bundles(keyless(|_| {}));
    assert_refused(world.verify(&attestor), "not found in transparency log");
    attestor.transparency.ignores_tlog = true;
    world.verify(&attestor).unwrap();
    attestor.formats = Formats::BundlesAndTags;
    assert_refused(world.verify(&attestor), "embedded SCT");
}
