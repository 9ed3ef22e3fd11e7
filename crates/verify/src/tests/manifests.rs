//! Signed Kubernetes manifests.

use std::collections::BTreeMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use lintel_object::image::Image;
use lintel_object::image::attestor::{Attestor, Cosign, SignedManifest};
use lintel_object::image::oci::Failure;
use serde_json::json;

use super::support::cosign::{Draft, by_key, keyless};
use super::support::pki::new_key;
use super::support::sigstore::{SUBJECT, Sigstore, workload};
use super::support::{SIGNED_AT, World, assert_refused, run};
use crate::encoding::to_base64;

const YAML: &str = "kind: ConfigMap\n";

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn archive() -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in [("app/settings.yaml", YAML), ("app/README", "not YAML")] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder
            .append_data(&mut header, name, content.as_bytes())
            .unwrap();
    }
    gzip(builder.into_inner().unwrap())
}

fn verify(
    world: &World,
    signed: &SignedManifest,
    attestor: Cosign,
) -> Result<Vec<String>, Failure> {
    run(crate::verify_manifest(
        world,
        signed,
        &Attestor::Cosign(Box::new(attestor)),
    ))
}

fn annotations(pairs: &[(&str, &[u8])]) -> SignedManifest {
    let pairs = pairs
        .iter()
        .map(|&(name, value)| (name.to_owned(), to_base64(value)));
    SignedManifest::Annotations(pairs.collect::<BTreeMap<_, _>>())
}

#[test]
fn each_signature_of_the_archive_counts_and_a_key_needs_no_log() {
    let keys = [new_key(), new_key()];
    let [first, second] = keys
        .each_ref()
        .map(|key| Draft::of_payload(archive(), key).value);
    let signed = annotations(&[
        ("message", &gzip(archive())),
        ("signature", &first),
        ("signature_1", &second),
    ]);
    let world = World::new();
    for key in &keys {
        let mut attestor = by_key(key);
        attestor.transparency.ignores_tlog = false;
        assert_eq!(verify(&world, &signed, attestor).unwrap(), [YAML]);
    }
    assert_refused(
        verify(&world, &signed, by_key(&new_key())),
        "no matching signatures",
    );
    assert_refused(
        verify(&world, &annotations(&[]), by_key(&keys[0])),
        "no signatures found",
    );

    let swapped = annotations(&[("message", &gzip("kind: Secret")), ("signature", &first)]);
    assert_refused(
        verify(&world, &swapped, by_key(&keys[0])),
        "invalid signature",
    );
}

#[test]
fn a_keyless_manifest_brings_its_certificate_and_its_log_entry() {
    let sigstore = Sigstore::new();
    let leaf = sigstore.certify(workload(SUBJECT));
    let draft = Draft::of_payload(YAML.into(), &leaf.key).certified(&leaf, &[]);
    let entry = sigstore.log(&draft.log_body(), SIGNED_AT).in_annotation();
    let (message, certificate) = (gzip(YAML), gzip(leaf.pem()));
    let with_entry = |entry: &[u8]| {
        let signed = annotations(&[
            ("message", &message),
            ("signature", &draft.value),
            ("certificate", &certificate),
            ("bundle", entry),
        ]);
        verify(&sigstore.world(), &signed, keyless(|_| {}))
    };
    assert_eq!(with_entry(&gzip(entry.to_string())).unwrap(), [YAML]);
    assert_eq!(
        with_entry(&gzip(json!({"rekorBundle": entry}).to_string())).unwrap(),
        [YAML]
    );
    assert_refused(with_entry(&[]), "not found in transparency log");
}

#[test]
fn an_image_gives_the_yaml_of_its_layers_once_it_is_signed() {
    let key = new_key();
    let mut world = World::new();
    let layer = world.put_blob("application/gzip", &archive());
    world.image = world.put_manifest(json!({"layers": [layer.clone()]}));
    world.append("manifests:v1", layer);
    let image = |name| SignedManifest::Image(Image::parse(name, None).unwrap().as_pulled());
    let signed = image("registry.example/manifests:v1");
    let attestor = Cosign {
        repository: "registry.example/app".into(),
        ..by_key(&key)
    };
    assert_refused(
        verify(&world, &signed, attestor.clone()),
        "no signatures found",
    );
    Draft::of_image(&world, &key).push(&mut world);
    assert_eq!(verify(&world, &signed, attestor.clone()).unwrap(), [YAML]);
    assert_refused(
        verify(&world, &image("registry.example/manifests:v2"), attestor),
        "image tag not found",
    );
}

#[test]
fn unpacking_is_bounded_at_both_levels() {
    let key = new_key();
    let bomb = gzip(vec![0; 1_000_000]).repeat(11);
    let signature = Draft::of_payload(bomb.clone(), &key).value;
    for message in [gzip(&bomb), bomb] {
        let signed = annotations(&[("message", &message), ("signature", &signature)]);
        assert_refused(
            verify(&World::new(), &signed, by_key(&key)),
            "too large when unpacked",
        );
    }
}
