//! Log entries beside a signature, and those that Rekor is asked for.

use lintel_object::image::attestor::Cosign;
use rcgen::KeyPair;
use serde_json::{Value, json};

use super::support::cosign::{Draft, SCAN, by_key, log_body, logged_hash, statement};
use super::support::pki::{new_key, public_pem};
use super::support::sigstore::Sigstore;
use super::support::{SIGNED_AT, World, assert_refused, assert_unavailable};
use crate::encoding::to_base64;

const RETRIEVE: &str = "https://rekor.example/api/v1/log/entries/retrieve";

fn logged_key(key: &KeyPair) -> Cosign {
    let mut attestor = by_key(key);
    attestor.transparency.ignores_tlog = false;
    attestor.transparency.rekor_url = "https://rekor.example/".into();
    attestor
}

fn with_entry(sigstore: &Sigstore, draft: &Draft, body: &Value) -> World {
    let mut world = sigstore.world();
    let entry = sigstore.log(body, SIGNED_AT).in_annotation();
    draft.clone().annotated("bundle", entry).push(&mut world);
    world
}

#[test]
fn an_entry_beside_the_signature_needs_a_trusted_log_and_no_request() {
    let (sigstore, key) = (Sigstore::new(), new_key());
    let draft = Draft::of_image(&World::new(), &key);
    let mut world = with_entry(&sigstore, &draft, &draft.log_body());
    let mut attestor = logged_key(&key);
    world.verify(&attestor).unwrap();
    assert!(world.posted.lock().unwrap().is_empty());

    world.trusted_root = Sigstore::new().world().trusted_root;
    assert_refused(world.verify(&attestor), "is not in the trusted root");
    attestor.transparency.rekor_key = public_pem(&new_key());
    assert_refused(
        world.verify(&attestor),
        "no trusted transparency log signed",
    );
}

#[test]
fn an_entry_must_have_this_hash_this_signature_and_this_key() {
    let (sigstore, key) = (Sigstore::new(), new_key());
    let draft = Draft::of_image(&World::new(), &key);
    let again = Draft::of_image(&World::new(), &key);
    for (pointer, other) in [
        ("/spec/data/hash", logged_hash(b"other")),
        ("/spec/signature/content", json!(to_base64(again.value))),
        (
            "/spec/signature/publicKey/content",
            json!(to_base64(public_pem(&new_key()))),
        ),
    ] {
        let mut body = draft.log_body();
        *body.pointer_mut(pointer).unwrap() = other;
        assert_refused(
            with_entry(&sigstore, &draft, &body).verify(&logged_key(&key)),
            "for another signature",
        );
    }
    let unknown = with_entry(&sigstore, &draft, &log_body("jar", "0.0.1", json!({})));
    assert_refused(
        unknown.verify(&logged_key(&key)),
        "kind jar 0.0.1 are not supported",
    );
}

#[test]
fn each_kind_of_entry_for_an_attestation_is_tied_to_its_envelope() {
    let (sigstore, key) = (Sigstore::new(), new_key());
    let scan = statement(&World::new().digest(), SCAN, json!({}));
    let bodies = |draft: &Draft| {
        let verifier = to_base64(&draft.verifier);
        let signatures =
            json!([{"sig": to_base64(to_base64(&draft.value)), "publicKey": verifier}]);
        let content = json!({"payloadHash": logged_hash(scan.to_string().as_bytes()), "envelope": {"signatures": signatures}});
        [
            draft.log_body(),
            log_body(
                "intoto",
                "0.0.1",
                json!({"content": {"hash": logged_hash(&draft.blob)}, "publicKey": verifier}),
            ),
            log_body("intoto", "0.0.2", json!({"content": content})),
        ]
    };
    let draft = Draft::of_statement(&scan, &key);
    let verify = |body| with_entry(&sigstore, &draft, &body).statements(&logged_key(&key), SCAN);
    for body in bodies(&draft) {
        assert_eq!(verify(body).unwrap(), std::slice::from_ref(&scan));
    }
    for body in bodies(&Draft::of_statement(&scan, &key)) {
        assert_refused(verify(body), "for another signature");
    }
}

#[test]
fn a_malformed_entry_matters_only_if_the_log_does() {
    let key = new_key();
    let mut world = World::new();
    Draft::of_image(&world, &key)
        .annotated("bundle", "{")
        .push(&mut world);
    world.verify(&by_key(&key)).unwrap();
    assert_refused(world.verify(&logged_key(&key)), "malformed log entry");
}

#[test]
fn rekor_is_asked_about_a_signature_without_an_entry() {
    let (sigstore, key) = (Sigstore::new(), new_key());
    let mut world = sigstore.world();
    let draft = Draft::of_image(&world, &key);
    draft.push(&mut world);
    let mut answering = |answer: Value| {
        world
            .answers
            .insert(RETRIEVE.into(), answer.to_string().into_bytes());
        world.verify(&logged_key(&key))
    };

    let entry = sigstore.log(&draft.log_body(), SIGNED_AT).in_answer();
    answering(json!([{"uuid": entry}])).unwrap();
    assert_refused(
        answering(json!([])),
        "signature not found in transparency log",
    );
    assert_unavailable(answering(json!("<html>")), "malformed answer from Rekor");

    let other = sigstore
        .log(&Draft::of_image(&World::new(), &key).log_body(), SIGNED_AT)
        .in_answer();
    assert_refused(answering(json!([{"uuid": other}])), "for another signature");
    for (field, cause) in [
        ("rootHash", "invalid inclusion proof"),
        ("checkpoint", "for another tree"),
    ] {
        let mut altered = entry.clone();
        altered["verification"]["inclusionProof"][field] =
            other["verification"]["inclusionProof"][field].clone();
        assert_refused(answering(json!([{"uuid": altered}])), cause);
    }

    let query: Value = serde_json::from_slice(&world.posted.lock().unwrap()[0]).unwrap();
    assert_eq!(query, json!({"entries": [draft.log_body()]}));
    world.down.insert(RETRIEVE.into());
    assert_unavailable(world.verify(&logged_key(&key)), "503");
}

#[test]
fn rekor_is_asked_about_an_attestation_under_both_its_kinds() {
    let (sigstore, key) = (Sigstore::new(), new_key());
    let mut world = sigstore.world();
    let draft = Draft::of_statement(&statement(&world.digest(), SCAN, json!({})), &key);
    draft.push(&mut world);
    let answer = json!([{"uuid": sigstore.log(&draft.log_body(), SIGNED_AT).in_answer()}]);
    world
        .answers
        .insert(RETRIEVE.into(), answer.to_string().into_bytes());
    world.statements(&logged_key(&key), SCAN).unwrap();

    let query: Value = serde_json::from_slice(&world.posted.lock().unwrap()[0]).unwrap();
    let envelope = str::from_utf8(&draft.blob).unwrap();
    assert_eq!(
        query["entries"][0]["spec"]["proposedContent"]["envelope"],
        envelope
    );
    assert_eq!(query["entries"][1]["spec"]["content"]["envelope"], envelope);
}
