//! Keyless signatures: identities, authorities, SCTs and the time of signing.

use lintel_object::image::attestor::{Identity, Keyless};
use rcgen::SanType;
use serde_json::json;

use super::support::cosign::{Draft, keyless};
use super::support::pki::{Party, TimestampAuthority, made_by_openssl, new_key, public_pem};
use super::support::sigstore::{ISSUER, SUBJECT, Sigstore, workload};
use super::support::{NOW, SIGNED_AT, World, assert_refused, assert_unavailable};
use crate::pki::{Authority, Certificate, timestamp};

fn draft(sigstore: &Sigstore, leaf: &Party) -> Draft {
    Draft::of_image(&World::new(), &leaf.key).certified(leaf, &[&sigstore.fulcio, &sigstore.root])
}

fn holding(sigstore: &Sigstore, draft: &Draft) -> World {
    let mut world = sigstore.world();
    draft.push(&mut world);
    world
}

fn signed_by(sigstore: &Sigstore, leaf: &Party) -> World {
    holding(sigstore, &draft(sigstore, leaf).logged(sigstore))
}

fn signed(sigstore: &Sigstore) -> World {
    signed_by(sigstore, &sigstore.certify(workload(SUBJECT)))
}

#[test]
fn the_trusted_root_is_loaded_once_and_only_if_needed() {
    let sigstore = Sigstore::new();
    let mut world = signed(&sigstore);
    assert_eq!(world.verify(&keyless(|_| {})).unwrap().valid_until, None);
    assert_eq!(world.trust_loads(), 1);

    world.trusted_root = None;
    let mut attestor = keyless(|keyless| keyless.roots = sigstore.root.pem());
    attestor.transparency.rekor_key = public_pem(&sigstore.rekor);
    assert_unavailable(world.verify(&attestor), "the mirror is down");
    attestor.transparency.ctlog_key = public_pem(&sigstore.ct_log);
    world.verify(&attestor).unwrap();
}

#[test]
fn identities_match_as_the_attestor_says() {
    let world = signed(&Sigstore::new());
    let verify = |[subject, subject_regexp, issuer, issuer_regexp]: [&str; 4], has_wildcards| {
        let identity = Identity {
            subject: subject.into(),
            subject_regexp: subject_regexp.into(),
            issuer: issuer.into(),
            issuer_regexp: issuer_regexp.into(),
        };
        world.verify(&keyless(|keyless| {
            keyless.identities = vec![identity];
            keyless.has_wildcards = has_wildcards;
        }))
    };
    verify(
        ["https://git.example/shop/*", "", "*.git.example", ""],
        true,
    )
    .unwrap();
    verify(["other", "/shop/", ISSUER, "token"], false).unwrap();
    let received = format!("subject mismatch: expected *, received {SUBJECT}");
    assert_refused(verify(["*", "", ISSUER, ""], false), &received);
    assert_refused(
        verify(["", "^shop", "", ""], true),
        "subject mismatch: expected ^shop",
    );
    assert_refused(
        verify([SUBJECT, "", "other", "token"], true),
        "issuer mismatch: expected other",
    );
    assert_refused(
        verify([SUBJECT, "", ISSUER, "other"], true),
        "issuer mismatch: expected other",
    );
    assert_refused(verify(["", "(", "", ""], true), "invalid subjectRegExp");

    let stranger = Identity {
        subject: "other".into(),
        ..Identity::default()
    };
    world
        .verify(&keyless(|keyless| keyless.identities.insert(0, stranger)))
        .unwrap();
    world
        .verify(&keyless(|keyless| keyless.identities.clear()))
        .unwrap();
}

#[test]
fn every_kind_of_name_is_a_subject_and_no_name_matches_nothing() {
    let sigstore = Sigstore::new();
    let with_subject = |subject: &str| {
        keyless(|keyless| {
            keyless.identities[0].subject = subject.into();
            keyless.has_wildcards = true;
        })
    };
    let mut params = workload(SUBJECT);
    params.subject_alt_names = vec![
        SanType::Rfc822Name("dev@mail.example".try_into().unwrap()),
        SanType::DnsName("build.example".try_into().unwrap()),
        SanType::IpAddress([192, 0, 2, 1].into()),
        SanType::OtherName((vec![1, 3, 6, 1, 4, 1, 57264, 1, 7], "dev!example".into())),
    ];
    let world = signed_by(&sigstore, &sigstore.certify(params.clone()));
    for subject in [
        "dev@mail.example",
        "build.example",
        "192.0.2.1",
        "dev!example",
    ] {
        world.verify(&with_subject(subject)).unwrap();
    }

    params.subject_alt_names.clear();
    let nameless = signed_by(&sigstore, &sigstore.certify(params));
    assert_refused(
        nameless.verify(&with_subject("*")),
        "a certificate without names",
    );
}

#[test]
fn extensions_are_named_by_word_or_by_oid() {
    let world = signed(&Sigstore::new());
    let verify = |key: &str, value: &str| {
        world.verify(&keyless(|keyless: &mut Keyless| {
            keyless.extensions = [(key.into(), value.into())].into()
        }))
    };
    verify("githubWorkflowRef", "refs/tags/v1").unwrap();
    verify("1.3.6.1.4.1.57264.1.6", "refs/tags/v1").unwrap();
    verify("1.3.6.1.4.1.57264.1.8", ISSUER).unwrap();
    let cause =
        "extension mismatch: expected main for key githubWorkflowRef, received refs/tags/v1";
    assert_refused(verify("githubWorkflowRef", "main"), cause);
    assert_refused(
        verify("branch", "main"),
        "invalid certificate extension branch",
    );
}

#[test]
fn the_signatures_own_chain_gives_no_root() {
    let (trusted, other) = (Sigstore::new(), Sigstore::new());
    let forged = draft(&other, &other.certify(workload(SUBJECT))).logged(&trusted);
    assert_refused(
        holding(&trusted, &forged).verify(&keyless(|_| {})),
        "does not chain to a trusted root",
    );

    let own_roots = keyless(|keyless| keyless.roots = Party::root("company").pem());
    assert_refused(signed(&trusted).verify(&own_roots), "unknown authority");
}

#[test]
fn each_part_of_the_trusted_root_counts_only_within_its_period() {
    for (pointer, cause) in [
        ("/certificateAuthorities/0", "unknown authority"),
        ("/tlogs/0/publicKey", "key was not valid"),
        ("/ctlogs/0/publicKey", "no trusted CT log"),
    ] {
        let mut world = signed(&Sigstore::new());
        let part = world
            .trusted_root
            .as_mut()
            .unwrap()
            .pointer_mut(pointer)
            .unwrap();
        part["validFor"] = json!({"start": "2020-01-01T00:00:00Z", "end": "2029-12-31T00:00:00Z"});
        assert_refused(world.verify(&keyless(|_| {})), cause);
    }
}

#[test]
fn an_sct_must_verify_unless_it_is_ignored() {
    let sigstore = Sigstore::new();
    let mut attestor = keyless(|_| {});
    attestor.transparency.ctlog_key = public_pem(&new_key());
    assert_refused(
        signed(&sigstore).verify(&attestor),
        "no trusted CT log signed",
    );

    let without = signed_by(&sigstore, &sigstore.fulcio.issue(workload(SUBJECT)));
    assert_refused(
        without.verify(&attestor),
        "does not include required embedded SCT",
    );
    attestor.transparency.ignores_sct = true;
    without.verify(&attestor).unwrap();
}

#[test]
fn the_certificate_must_be_valid_when_it_is_logged() {
    let sigstore = Sigstore::new();
    let draft = draft(&sigstore, &sigstore.certify(workload(SUBJECT)));
    let late = sigstore.log(&draft.log_body(), NOW).in_annotation();
    let world = holding(&sigstore, &draft.annotated("bundle", late));
    assert_refused(world.verify(&keyless(|_| {})), "has expired");
}

#[test]
fn without_the_log_only_a_timestamp_of_the_attestors_authority_gives_a_time() {
    let sigstore = Sigstore::new();
    let draft = draft(&sigstore, &sigstore.certify(workload(SUBJECT))).logged(&sigstore);
    let stamped = |message: &[u8], at| {
        holding(
            &sigstore,
            &draft
                .clone()
                .stamped(&sigstore.timestamps.stamp(message, at)),
        )
    };
    let world = stamped(&draft.value, SIGNED_AT);
    let mut attestor = keyless(|_| {});
    attestor.transparency.ignores_tlog = true;
    assert_refused(
        world.verify(&attestor),
        "neither a log entry nor a trusted timestamp",
    );

    attestor.transparency.tsa_cert_chain = sigstore.timestamps.root.pem();
    world.verify(&attestor).unwrap();
    assert_refused(
        stamped(b"other", SIGNED_AT).verify(&attestor),
        "timestamp is for another signature",
    );
    assert_refused(stamped(&draft.value, NOW).verify(&attestor), "has expired");

    attestor.transparency.tsa_cert_chain = TimestampAuthority::new().root.pem();
    assert_refused(world.verify(&attestor), "unable to verify the timestamp");
}

#[test]
fn an_rsa_timestamp_from_openssl_verifies_under_its_root() {
    let [_, root, token, ..] = made_by_openssl();
    let authorities = [Authority::from_roots(vec![
        Certificate::from_der(&root).unwrap(),
    ])];
    let stamp = timestamp::verify(&token, b"message", &authorities).unwrap();
    assert_eq!(stamp.time.strftime("%F").to_string(), "2027-01-02");
    assert_eq!(stamp.path.len(), 2);
}
