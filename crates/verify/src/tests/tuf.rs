//! The trusted root, from a TUF repository.

use std::collections::BTreeMap;

use lintel_object::image::oci::Failure;
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};

use super::support::sigstore::Sigstore;
use super::support::{NOW, assert_refused, assert_unavailable, run, time};
use crate::pki::sha256;
use crate::{Download, TrustedRoot, fetch_trusted_root};

const MIRROR: &str = "https://tuf.example/";

/// Files by their path. Any other host is down.
#[derive(Default)]
struct Mirror(BTreeMap<String, String>);

impl Download for Mirror {
    async fn download(&self, url: &str, _: usize) -> Result<Option<Vec<u8>>, Failure> {
        let path = url
            .strip_prefix(MIRROR)
            .ok_or_else(|| Failure::Unavailable(format!("no route to {url}")))?;
        Ok(self.0.get(path).cloned().map(String::into_bytes))
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap()
}

fn public(key: &KeyPair) -> Value {
    json!({"keytype": "ed25519", "scheme": "ed25519", "keyval": {"public": hex::encode(key.public_key_raw())}})
}

fn id(key: &KeyPair) -> String {
    hex::encode(sha256(public(key).to_string().as_bytes()))
}

fn metadata(role: &str, version: u8, mut signed: Value, keys: &[&KeyPair]) -> String {
    let common = json!({"_type": role, "spec_version": "1.0.31", "version": version, "expires": "2031-01-01T00:00:00Z"});
    lintel_object::json::overlay(&mut signed, &common);
    let sign = |key: &&KeyPair| json!({"keyid": id(key), "sig": hex::encode(key.sign(signed.to_string().as_bytes()).unwrap())});
    json!({"signatures": keys.iter().map(sign).collect::<Vec<_>>(), "signed": signed}).to_string()
}

/// A root that gives every role to the first key.
fn root(version: u8, keys: &[&KeyPair]) -> String {
    let role = json!({"keyids": [id(keys[0])], "threshold": 1});
    let signed = json!({
        "consistent_snapshot": false,
        "keys": {id(keys[0]): public(keys[0])},
        "roles": {"root": role, "timestamp": role, "snapshot": role, "targets": role},
    });
    metadata("root", version, signed, keys)
}

fn mirror(key: &KeyPair) -> Mirror {
    let target = Sigstore::new().world().trusted_root.unwrap().to_string();
    let listed = json!({"length": target.len(), "hashes": {"sha256": hex::encode(sha256(target.as_bytes()))}});
    let mut mirror = Mirror::default();
    for (role, signed) in [
        (
            "timestamp",
            json!({"meta": {"snapshot.json": {"version": 1}}}),
        ),
        (
            "snapshot",
            json!({"meta": {"targets.json": {"version": 1}}}),
        ),
        ("targets", json!({"targets": {"trusted_root.json": listed}})),
    ] {
        mirror
            .0
            .insert(format!("{role}.json"), metadata(role, 1, signed, &[key]));
    }
    mirror.0.insert("targets/trusted_root.json".into(), target);
    mirror
}

fn fetch(mirror: &Mirror, root: &str, now: &str) -> Result<TrustedRoot, Failure> {
    run(fetch_trusted_root(mirror, MIRROR, root, time(now)))
}

#[test]
fn the_target_is_fetched_only_while_it_is_signed_and_fresh() {
    let key = new_key();
    let (mut mirror, root) = (mirror(&key), root(1, &[&key]));
    assert_eq!(fetch(&mirror, &root, NOW).unwrap().rekor_logs.len(), 1);
    assert_unavailable(fetch(&mirror, &root, "2032-01-01T00:00:00Z"), "expired");

    let target = mirror.0.get_mut("targets/trusted_root.json").unwrap();
    *target = target.replace("tlogs", "xlogs");
    assert_unavailable(fetch(&mirror, &root, NOW), "trusted_root.json");
}

#[test]
fn a_new_root_is_followed_only_if_the_old_one_signed_it() {
    let (old, new) = (new_key(), new_key());
    let (mut mirror, first) = (mirror(&new), root(1, &[&old]));
    assert_unavailable(fetch(&mirror, &first, NOW), "timestamp");
    mirror.0.insert("2.root.json".into(), root(2, &[&new]));
    assert_unavailable(fetch(&mirror, &first, NOW), "signature");
    mirror
        .0
        .insert("2.root.json".into(), root(2, &[&new, &old]));
    fetch(&mirror, &first, NOW).unwrap();
}

#[test]
fn the_embedded_root_is_sound_and_the_default_mirror_is_asked_for_its_successor() {
    let result = run(fetch_trusted_root(&Mirror::default(), "", "", time(NOW)));
    assert_unavailable(
        result,
        "no route to https://tuf-repo-cdn.sigstore.dev/17.root.json",
    );
}

#[test]
fn other_json_is_no_trusted_root() {
    assert_refused(TrustedRoot::from_json(b"{}"), "mediaType");
    assert_refused(
        TrustedRoot::from_json(b"tlogs: []"),
        "malformed trusted root",
    );
}
