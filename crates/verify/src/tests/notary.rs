//! Notary's signatures and attestations.

use lintel_object::image::oci::Descriptor;
use rcgen::{BasicConstraints, ExtendedKeyUsagePurpose, IsCa};
use serde_json::json;

use super::support::notary::{
    EXPIRY, SCHEME, cose, jws, push, push_jws, signed_by, trusting, with_jws,
};
use super::support::pki::{Party, TimestampAuthority, authority, leaf, short_lived};
use super::support::{NOW, SIGNED_AT, World, assert_refused, digest_of, time};
use crate::encoding::{from_base64, to_base64};

#[test]
fn any_certificate_of_the_chain_may_be_the_trusted_one() {
    let root = Party::root("root");
    let middle = root.issue(authority("middle"));
    let signer = middle.issue(leaf("signer"));
    let world = signed_by(&[&signer, &middle, &root]);
    for trusted in [&root, &middle, &signer] {
        assert_eq!(
            world.verify(&trusting(trusted)).unwrap().valid_until,
            Some(time("2035-01-01T00:00:00Z"))
        );
    }
    assert_refused(
        world.verify(&trusting(&Party::root("root"))),
        "not produced by a trusted signer: it is by \"CN=signer\"",
    );
    assert_refused(
        World::new().verify(&trusting(&root)),
        "no signature is associated with",
    );

    let alone = Party::self_signed(leaf("alone"));
    signed_by(&[&alone]).verify(&trusting(&alone)).unwrap();
}

#[test]
fn a_chain_must_keep_notarys_rules() {
    let mut params = authority("root");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let root = Party::self_signed(params);
    let middle = root.issue(authority("middle"));
    let signer = root.issue(leaf("signer"));
    let mut for_servers = leaf("server");
    for_servers
        .extended_key_usages
        .push(ExtendedKeyUsagePurpose::ServerAuth);

    let chains: [(&[&Party], &str); 6] = [
        (
            &[&Party::root("root").issue(leaf("forged")), &root],
            "is not issued by",
        ),
        (
            &[&signer.issue(leaf("friend")), &signer, &root],
            "may not issue certificates",
        ),
        (
            &[&middle.issue(leaf("deep")), &middle, &root],
            "is longer than",
        ),
        (&[&root.issue(for_servers), &root], "not for code signing"),
        (&[&root], "not for code signing"),
        (&[&root.issue(short_lived("lapsed")), &root], "has expired"),
    ];
    for (chain, cause) in chains {
        assert_refused(signed_by(chain).verify(&trusting(&root)), cause);
    }
    assert_refused(
        signed_by(&[&signer]).verify(&trusting(&signer)),
        "which is not a root",
    );
}

#[test]
fn headers_that_are_not_understood_fail() {
    let signer = Party::self_signed(leaf("signer"));
    for (headers, cause) in [
        (json!({"alg": "none"}), "another algorithm"),
        (json!({"cty": "text/plain"}), "payloads of type"),
        (
            json!({SCHEME: "notary.x509.signingAuthority"}),
            "signing scheme",
        ),
        (
            json!({"crit": [SCHEME, "io.cncf.notary.verificationPlugin"]}),
            "critical header io.cncf",
        ),
        (json!({"crit": []}), "must be critical"),
        (
            json!({"crit": [SCHEME, EXPIRY], EXPIRY: SIGNED_AT}),
            "the signature expired",
        ),
    ] {
        let world = with_jws(&jws(&World::new().image, &[&signer], headers));
        assert_refused(world.verify(&trusting(&signer)), cause);
    }
}

#[test]
fn the_target_must_be_the_image_and_have_the_annotations() {
    let signer = Party::self_signed(leaf("signer"));
    let mut attestor = trusting(&signer);
    attestor.annotations.insert("env".into(), "prod".into());
    let verify = |change: fn(&mut Descriptor)| {
        let mut target = World::new().image;
        target.annotations = Some(attestor.annotations.clone());
        change(&mut target);
        with_jws(&jws(&target, &[&signer], json!({}))).verify(&attestor)
    };
    verify(|_| {}).unwrap();
    assert_refused(
        verify(|target| target.digest = digest_of(b"other")),
        "for another digest",
    );
    assert_refused(
        verify(|target| target.size += 1),
        "another size or media type",
    );
    assert_refused(
        verify(|target| target.media_type.clear()),
        "another size or media type",
    );
    assert_refused(
        verify(|target| target.annotations = None),
        "annotations mismatch",
    );
}

#[test]
fn a_cose_signature_passes_until_its_expiry() {
    let signer = Party::self_signed(leaf("signer"));
    let mut world = World::new();
    let image = world.image.clone();
    push(
        &mut world,
        &image.digest,
        "application/cose",
        &cose(&image, &[&signer], NOW),
    );
    assert_refused(world.verify(&trusting(&signer)), "the signature expired");

    let expiry = "2031-01-01T00:00:00Z";
    push(
        &mut world,
        &image.digest,
        "application/cose",
        &cose(&image, &[&signer], expiry),
    );
    assert_eq!(
        world.verify(&trusting(&signer)).unwrap().valid_until,
        Some(time(expiry))
    );
}

#[test]
fn with_an_authority_the_chain_is_checked_at_the_timestamp() {
    let signer = Party::self_signed(short_lived("signer"));
    let authority = TimestampAuthority::new();
    let plain = jws(&World::new().image, &[&signer], json!({}));
    let stamped = |authority: &TimestampAuthority, at| {
        let signature = from_base64(plain["signature"].as_str().unwrap()).unwrap();
        let mut jws = plain.clone();
        jws["header"]["io.cncf.notary.timestampSignature"] =
            json!(to_base64(authority.stamp(&signature, at)));
        with_jws(&jws)
    };
    let mut attestor = trusting(&signer);
    assert_refused(
        stamped(&authority, SIGNED_AT).verify(&attestor),
        "has expired",
    );

    attestor.tsa_certificates = authority.root.pem();
    assert_eq!(
        stamped(&authority, SIGNED_AT)
            .verify(&attestor)
            .unwrap()
            .valid_until,
        None
    );
    assert_refused(stamped(&authority, NOW).verify(&attestor), "has expired");
    assert_refused(
        stamped(&TimestampAuthority::new(), SIGNED_AT).verify(&attestor),
        "unable to verify the timestamp",
    );
    assert_refused(with_jws(&plain).verify(&attestor), "has no timestamp");
}

fn attach(world: &mut World, subject: &str, number: u8, signer: Option<&Party>) -> Descriptor {
    let layer = world.put_blob("application/json", number.to_string().as_bytes());
    let referrer = world.refer(subject, "sbom", layer);
    if let Some(signer) = signer {
        push_jws(
            world,
            &referrer.digest,
            &jws(&referrer, &[signer], json!({})),
        );
    }
    referrer
}

#[test]
fn attestations_are_the_signed_referrers_of_a_type() {
    let signer = Party::self_signed(leaf("signer"));
    let mut world = World::new();
    let digest = world.digest();
    assert_refused(
        world.statements(&trusting(&signer), "sbom"),
        "attestions not found for predicate type sbom",
    );
    attach(&mut world, &digest, 1, None);
    assert_refused(
        world.statements(&trusting(&signer), "sbom"),
        "no matching attestations: no signature",
    );

    attach(&mut world, &digest, 2, Some(&signer));
    attach(&mut world, &digest, 3, Some(&signer));
    assert_eq!(
        world.statements(&trusting(&signer), "sbom").unwrap(),
        [2, 3]
    );
    assert_eq!(world.statements_of(None, "sbom").unwrap(), [1, 2, 3]);
}

#[test]
fn a_signed_attestation_of_another_image_cannot_be_listed_for_this_one() {
    let signer = Party::self_signed(leaf("signer"));
    let mut world = World::new();
    let borrowed = attach(&mut world, &digest_of(b"other"), 1, Some(&signer));
    world.referrers.insert(world.digest(), vec![borrowed]);
    assert_refused(
        world.statements(&trusting(&signer), "sbom"),
        "is another image",
    );
}
