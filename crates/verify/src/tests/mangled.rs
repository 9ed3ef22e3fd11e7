//! No change to a signed part passes, and no change at all causes a panic.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use lintel_object::image::attestor::{Cosign, Formats, Notary};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::support::World;
use super::support::cosign::{BUNDLE_TYPE, keyless, keyless_bundle, push_bundle};
use super::support::notary::{cose, jws, push, trusting, with_jws};
use super::support::pki::{Party, leaf, made_by_openssl};
use super::support::sigstore::{SUBJECT, Sigstore, workload};
use crate::encoding::from_base64;
use crate::pki::{Authority, Certificate, timestamp};

const SIGNED_IN_BUNDLE: [&str; 7] = [
    "/dsseEnvelope/payload",
    "/dsseEnvelope/signatures/0/sig",
    "/verificationMaterial/certificate/rawBytes",
    "/verificationMaterial/tlogEntries/0/canonicalizedBody",
    "/verificationMaterial/tlogEntries/0/inclusionPromise/signedEntryTimestamp",
    "/verificationMaterial/tlogEntries/0/inclusionProof/hashes/0",
    "/verificationMaterial/tlogEntries/0/logId/keyId",
];
const SIGNED_IN_JWS: [&str; 5] = [
    "/protected",
    "/payload",
    "/signature",
    "/header/x5c/0",
    "/header/x5c/1",
];

struct Good {
    sigstore: Sigstore,
    bundle: Value,
    cosign: Cosign,
    jws: Value,
    cose: Vec<u8>,
    notary: Notary,
}

static GOOD: LazyLock<Good> = LazyLock::new(|| {
    let sigstore = Sigstore::new();
    let root = Party::root("root");
    let chain = [&root.issue(leaf("signer")), &root];
    let image = World::new().image;
    Good {
        bundle: keyless_bundle(&sigstore, &sigstore.certify(workload(SUBJECT))),
        cosign: Cosign {
            formats: Formats::Bundles,
            ..keyless(|_| {})
        },
        jws: jws(&image, &chain, json!({})),
        cose: cose(&image, &chain, "2031-01-01T00:00:00Z"),
        notary: trusting(&root),
        sigstore,
    }
});

#[derive(Clone, Debug)]
enum Change {
    Flip(Index, u8),
    Remove(Index),
    Cut(Index),
}

impl Change {
    fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        let mut changed = bytes.to_vec();
        match self {
            Self::Flip(at, mask) => changed[at.index(bytes.len())] ^= mask,
            Self::Remove(at) => drop(changed.remove(at.index(bytes.len()))),
            Self::Cut(at) => changed.truncate(at.index(bytes.len())),
        }
        changed
    }

    /// Changes the bytes behind the base64 at `pointer`.
    fn apply_in(&self, document: &Value, pointer: &str) -> Value {
        let mut changed = document.clone();
        let field = changed.pointer_mut(pointer).unwrap();
        *field = json!(
            URL_SAFE_NO_PAD.encode(self.apply(&from_base64(field.as_str().unwrap()).unwrap()))
        );
        changed
    }
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        4 => (any::<Index>(), 1..=u8::MAX).prop_map(|(at, mask)| Change::Flip(at, mask)),
        1 => any::<Index>().prop_map(Change::Remove),
        1 => any::<Index>().prop_map(Change::Cut),
    ]
}

fn bundle_passes(bundle: &Value) -> bool {
    let mut world = GOOD.sigstore.world();
    push_bundle(&mut world, bundle);
    world.verify(&GOOD.cosign).is_ok()
}

fn cose_passes(envelope: &[u8]) -> bool {
    let mut world = World::new();
    let digest = world.digest();
    push(&mut world, &digest, "application/cose", envelope);
    world.verify(&GOOD.notary).is_ok()
}

#[test]
fn the_originals_pass() {
    assert!(bundle_passes(&GOOD.bundle));
    assert!(cose_passes(&GOOD.cose));
    with_jws(&GOOD.jws).verify(&GOOD.notary).unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_mangled_part_of_a_bundle_never_passes(change in change(), part in 0..SIGNED_IN_BUNDLE.len()) {
        prop_assert!(!bundle_passes(&change.apply_in(&GOOD.bundle, SIGNED_IN_BUNDLE[part])));
    }

    #[test]
    fn a_mangled_bundle_never_hides_a_good_one(change in change()) {
        let mut world = GOOD.sigstore.world();
        let layer = world.put_blob(BUNDLE_TYPE, &change.apply(GOOD.bundle.to_string().as_bytes()));
        world.refer(&world.digest(), BUNDLE_TYPE, layer);
        push_bundle(&mut world, &GOOD.bundle);
        prop_assert!(world.verify(&GOOD.cosign).is_ok());
    }

    #[test]
    fn a_mangled_notary_signature_never_passes(change in change(), part in 0..SIGNED_IN_JWS.len()) {
        let jws = change.apply_in(&GOOD.jws, SIGNED_IN_JWS[part]);
        prop_assert!(with_jws(&jws).verify(&GOOD.notary).is_err());
        prop_assert!(!cose_passes(&change.apply(&GOOD.cose)));
    }

    /// A token has unsigned parts, so it may still verify.
    #[test]
    fn a_mangled_timestamp_never_gives_another_time(change in change()) {
        let [_, root, token, ..] = made_by_openssl();
        let authorities = [Authority::from_roots(vec![Certificate::from_der(&root).unwrap()])];
        let time_of = |token: &[u8]| timestamp::verify(token, b"message", &authorities).map(|stamp| stamp.time);
        let changed = time_of(&change.apply(&token));
        prop_assert!(changed.is_err() || changed == time_of(&token));
    }
}
