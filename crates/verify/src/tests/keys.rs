//! Signatures at cosign's tags, by keys and by certificates.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA512, RsaKeyPair};
use lintel_object::image::attestor::{Cosign, Formats, HashAlgorithm, KeySource, Signer};
use rcgen::{ExtendedKeyUsagePurpose, KeyPair};
use serde_json::{Value, json};

use super::support::cosign::{Draft, attestor, by_key, by_pem, payload, tag};
use super::support::pki::{Party, authority, leaf, new_key, public_pem, short_lived};
use super::support::{World, assert_refused, assert_unavailable, digest_of, time};
use crate::encoding::{to_base64, to_pem};

fn signed_with(key: &KeyPair) -> World {
    let mut world = World::new();
    Draft::of_image(&world, key).push(&mut world);
    world
}

#[test]
fn only_the_signing_key_passes_and_no_trust_is_loaded() {
    let key = new_key();
    let world = signed_with(&key);
    assert_eq!(world.verify(&by_key(&key)).unwrap().valid_until, None);
    assert_refused(
        world.verify(&by_key(&new_key())),
        "no matching signatures: invalid signature",
    );
    assert_refused(World::new().verify(&by_key(&key)), "no signatures found");
    assert_eq!(world.trust_loads(), 0);
}

#[test]
fn the_hash_is_the_attestors() {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    let world = signed_with(&key);
    world
        .verify(&by_pem(&public_pem(&key), HashAlgorithm::Sha384))
        .unwrap();
    assert_refused(
        world.verify(&by_key(&key)),
        "made with sha384, so set signatureAlgorithm",
    );
}

#[test]
fn ed25519_and_rsa_keys_verify() {
    let key = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    signed_with(&key).verify(&by_key(&key)).unwrap();

    let rsa = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    let mut world = World::new();
    let mut draft = Draft::of_image(&world, &key);
    draft.value = vec![0; rsa.public_modulus_len()];
    rsa.sign(
        &RSA_PKCS1_SHA512,
        &SystemRandom::new(),
        &draft.blob,
        &mut draft.value,
    )
    .unwrap();
    draft.push(&mut world);
    let pem = to_pem("RSA PUBLIC KEY", rsa.public_key().as_ref());
    world.verify(&by_pem(&pem, HashAlgorithm::Sha512)).unwrap();
    assert_refused(
        world.verify(&by_pem(&pem, HashAlgorithm::Sha384)),
        "invalid signature",
    );
}

#[test]
fn a_key_may_be_indented_or_in_base64_but_not_pgp() {
    let key = new_key();
    let world = signed_with(&key);
    let pem = public_pem(&key);
    let verify = |pem: &str| world.verify(&by_pem(pem, HashAlgorithm::Sha256));
    verify(&pem.replace('\n', "\r\n  ")).unwrap();
    verify(&to_base64(&pem)).unwrap();
    assert_refused(verify("a key"), "failed to load the public key");
    assert_refused(
        verify("-----BEGIN PGP PUBLIC KEY BLOCK-----"),
        "PGP keys are not supported",
    );
}

#[test]
fn a_key_in_a_kms_comes_from_the_source() {
    let key = new_key();
    let mut world = signed_with(&key);
    let mut attestor = by_key(&key);
    attestor.signer = Signer::Key {
        key: KeySource::Kms("hashivault://release".into()),
        hash: HashAlgorithm::Sha256,
    };
    assert_unavailable(world.verify(&attestor), "the KMS is down");
    world.stored_key = Some(public_pem(&key));
    world.verify(&attestor).unwrap();
}

#[test]
fn a_signature_of_another_image_is_refused() {
    let key = new_key();
    let mut world = World::new();
    Draft::of_payload(payload(&digest_of(b"other"), Value::Null), &key).push(&mut world);
    assert_refused(world.verify(&by_key(&key)), "for another digest");
}

#[test]
fn annotations_must_be_signed_by_the_same_key() {
    let key = new_key();
    let mut attestor = by_key(&key);
    attestor.annotations.insert("env".into(), "prod".into());
    let mut world = World::new();
    let annotated = payload(&world.digest(), json!({"env": "prod"}));

    let mut unsigned = Draft::of_image(&world, &key);
    unsigned.annotations.insert("env".into(), "prod".into());
    unsigned.push(&mut world);
    Draft::of_payload(annotated.clone(), &new_key()).push(&mut world);
    assert_refused(
        world.verify(&attestor),
        "annotations mismatch: expected prod for key env, received nothing",
    );

    Draft::of_payload(annotated, &key).push(&mut world);
    world.verify(&attestor).unwrap();
}

#[test]
fn signatures_are_sought_where_the_attestor_says() {
    let key = new_key();
    let mut world = World::new();
    let layer = Draft::of_image(&world, &key).layer(&mut world);
    world.append(
        &format!("signatures:v-{}", tag(&world, "sig")),
        layer.clone(),
    );
    world.refer(
        &world.digest(),
        "application/vnd.dev.cosign.artifact.sig.v1+json",
        layer,
    );
    assert_refused(world.verify(&by_key(&key)), "no signatures found");

    let elsewhere = Cosign {
        repository: "registry.example/signatures".into(),
        tag_prefix: "v-".into(),
        ..by_key(&key)
    };
    world.verify(&elsewhere).unwrap();
    let referred = Cosign {
        formats: Formats::ReferrersThenTags,
        ..by_key(&key)
    };
    world.verify(&referred).unwrap();
}

fn by_certificates(certificate: &str, chain: &str) -> Cosign {
    let mut attestor = attestor(Signer::Certificate {
        certificate: certificate.into(),
        chain: chain.into(),
        hash: HashAlgorithm::Sha256,
    });
    attestor.transparency.ignores_tlog = true;
    attestor.transparency.ignores_sct = true;
    attestor
}

fn certified(leaf: &Party, chain: &[&Party]) -> World {
    let mut world = World::new();
    Draft::of_image(&world, &leaf.key)
        .certified(leaf, chain)
        .push(&mut world);
    world
}

#[test]
fn a_certificate_alone_is_a_key_and_with_a_chain_must_lead_to_its_end() {
    let root = Party::root("root");
    let middle = root.issue(authority("middle"));
    let signer = middle.issue(leaf("signer"));
    let world = signed_with(&signer.key);
    world.verify(&by_certificates(&signer.pem(), "")).unwrap();

    let mut attestor = by_certificates(&signer.pem(), &(middle.pem() + &root.pem()));
    assert_eq!(
        world.verify(&attestor).unwrap().valid_until,
        Some(time("2035-01-01T00:00:00Z"))
    );
    assert_eq!(world.trust_loads(), 0);
    attestor.transparency.ignores_sct = false;
    assert_refused(
        world.verify(&attestor),
        "does not include required embedded SCT",
    );

    let broken = by_certificates(&signer.pem(), &(middle.pem() + &Party::root("other").pem()));
    assert_refused(world.verify(&broken), "unknown authority");
}

#[test]
fn a_chain_alone_gives_the_roots_for_the_signatures_certificate() {
    let root = Party::root("root");
    let middle = root.issue(authority("middle"));
    let attestor = by_certificates("", &root.pem());
    certified(&middle.issue(leaf("signer")), &[&middle])
        .verify(&attestor)
        .unwrap();

    let impostor = Party::root("root");
    let mut for_servers = leaf("server");
    for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let not_an_authority = root.issue(leaf("middle"));
    for (world, cause) in [
        (
            certified(&impostor.issue(leaf("signer")), &[&impostor]),
            "does not chain to a trusted root",
        ),
        (
            certified(
                &not_an_authority.issue(leaf("signer")),
                &[&not_an_authority],
            ),
            "does not chain",
        ),
        (
            certified(&root.issue(short_lived("signer")), &[]),
            "has expired",
        ),
        (
            certified(&root.issue(for_servers), &[]),
            "extended key usage",
        ),
        (signed_with(&new_key()), "no certificate found"),
    ] {
        assert_refused(world.verify(&attestor), cause);
    }
}

#[test]
fn a_trusted_leaf_vouches_only_for_itself() {
    let trusted = Party::self_signed(leaf("trusted"));
    let attestor = by_certificates("", &trusted.pem());
    certified(&trusted, &[]).verify(&attestor).unwrap();
    assert_refused(
        certified(&trusted.issue(leaf("friend")), &[]).verify(&attestor),
        "unknown authority",
    );
}
