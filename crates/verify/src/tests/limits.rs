//! Outages, limits and malformed neighbours.

use lintel_object::image::attestor::{Cosign, Formats};
use serde_json::{Value, json};

use super::support::cosign::{
    BUNDLE_TYPE, Draft, SCAN, by_key, keyless, payload, push_bundle, statement, tag,
};
use super::support::notary::{push, trusting};
use super::support::pki::{Party, new_key};
use super::support::sigstore::{SUBJECT, Sigstore, workload};
use super::support::{World, assert_refused, assert_unavailable, digest_of};
use crate::limits;

fn with_layers(mut world: World, layers: Vec<Value>) -> World {
    let name = format!("app:{}", tag(&world, "sig"));
    world
        .manifests
        .insert(name, json!({"layers": layers}).to_string().into_bytes());
    world
}

#[test]
fn a_good_signature_passes_beside_bad_ones_and_an_outage_is_no_refusal() {
    let key = new_key();
    let mut world = World::new();
    let unreachable = Draft::of_payload(payload(&world.digest(), json!({"a": "b"})), &key);
    unreachable.push(&mut world);
    world.down.insert(digest_of(&unreachable.blob));
    Draft::of_payload(b"not JSON".to_vec(), &key).push(&mut world);
    Draft::of_image(&world, &key)
        .annotated("certificate", "not PEM")
        .push(&mut world);
    world.append(
        &format!("app:{}", tag(&world, "sig")),
        json!({"digest": digest_of(b"absent")}),
    );
    assert_unavailable(world.verify(&by_key(&key)), "503");

    Draft::of_image(&world, &key).push(&mut world);
    world.verify(&by_key(&key)).unwrap();
    world.down.insert(tag(&world, "sig"));
    assert_unavailable(world.verify(&by_key(&key)), "503");
}

#[test]
fn past_the_limit_of_layers_the_newest_are_checked() {
    let key = new_key();
    let mut world = World::new();
    let mut layers = vec![json!({}); limits::LAYERS];
    layers.push(Draft::of_image(&world, &key).layer(&mut world));
    let world = with_layers(world, layers);
    world.verify(&by_key(&key)).unwrap();
    assert_unavailable(world.verify(&by_key(&new_key())), "limit of 256 signatures");
}

#[test]
fn the_sizes_of_layers_are_bounded_and_held_to() {
    let key = new_key();
    let sized = |size: usize, count| {
        let mut world = World::new();
        let mut layer = Draft::of_image(&world, &new_key()).layer(&mut world);
        layer["size"] = json!(size);
        with_layers(world, vec![layer; count]).verify(&by_key(&key))
    };
    assert_unavailable(sized(limits::PAYLOAD_BYTES + 1, 1), "bytes in a payload");
    assert_unavailable(sized(limits::PAYLOAD_BYTES, 13), "bytes of signatures");
    assert_refused(sized(1, 1), "larger than its manifest says");
}

#[test]
fn only_referrers_that_may_be_wanted_count_towards_their_limit() {
    let key = new_key();
    let attestor = Cosign {
        formats: Formats::Bundles,
        ..by_key(&key)
    };
    let crowded_by = |artifact_type| {
        let mut world = World::new();
        let draft = Draft::of_statement(&statement(&world.digest(), SCAN, json!({})), &key);
        push_bundle(&mut world, &draft.bundle(json!({})));
        for number in 0..limits::REFERRERS {
            world.refer(&world.digest(), artifact_type, json!({"size": number}));
        }
        world
    };
    assert_eq!(
        crowded_by("sbom")
            .statements(&attestor, SCAN)
            .unwrap()
            .len(),
        1
    );
    crowded_by(BUNDLE_TYPE).verify(&attestor).unwrap();
    assert_unavailable(
        crowded_by(BUNDLE_TYPE).statements(&attestor, SCAN),
        "limit of 50 referrers",
    );
}

#[test]
fn intermediates_are_bounded() {
    let sigstore = Sigstore::new();
    let leaf = sigstore.certify(workload(SUBJECT));
    let mut world = sigstore.world();
    let chain = [&sigstore.fulcio; limits::INTERMEDIATES + 1];
    Draft::of_image(&world, &leaf.key)
        .certified(&leaf, &chain)
        .push(&mut world);
    assert_unavailable(world.verify(&keyless(|_| {})), "limit of 10 intermediate");
}

#[test]
fn json_with_very_many_values_is_not_parsed_except_in_a_predicate() {
    let key = new_key();
    let many = json!(vec![[0]; 50_000]);
    let mut world = World::new();
    Draft::of_payload(payload(&world.digest(), json!({"a": many})), &key).push(&mut world);
    assert_refused(world.verify(&by_key(&key)), "too many values");

    let mut scan = statement(&world.digest(), SCAN, many.clone());
    Draft::of_statement(&scan, &key).push(&mut world);
    world.statements(&by_key(&key), SCAN).unwrap();
    scan["subject"][0]["annotations"] = json!({"a": many});
    Draft::of_statement(&scan, &key).push(&mut world);
    assert_unavailable(
        world.statements(&by_key(&key), SCAN),
        "values in a statement's subjects",
    );
}

#[test]
fn the_statements_that_are_returned_are_bounded() {
    let mut world = World::new();
    let layer = world.put_blob(
        "application/json",
        format!("\"{}\"", "a".repeat(1_000_000)).as_bytes(),
    );
    for _ in 0..32 {
        world.refer(&world.digest(), "sbom", layer.clone());
    }
    assert_unavailable(world.statements_of(None, "sbom"), "bytes of attestations");
}

#[test]
fn nested_cose_countersignatures_do_not_overflow_the_stack() {
    // Each level is the header {7: [the next level as bytes, {}, no signature]}.
    let depth: u32 = 20_000;
    let mut envelope = vec![0xd2, 0x84];
    for below in (1..=depth).rev() {
        envelope.push(0x5a);
        envelope.extend((below * 10 - 4).to_be_bytes());
        envelope.extend([0xa1, 0x07, 0x83]);
    }
    envelope.push(0x40);
    envelope.extend([0xa0, 0x40].repeat(depth as usize));
    envelope.extend([0xa0, 0x40, 0x40]);

    let mut world = World::new();
    let digest = world.digest();
    push(&mut world, &digest, "application/cose", &envelope);
    assert_refused(
        world.verify(&trusting(&Party::root("root"))),
        "countersignatures are not supported",
    );
}

#[test]
fn a_refusal_is_one_short_line_whatever_was_signed() {
    let sigstore = Sigstore::new();
    let mut world = sigstore.world();
    for number in 0..20 {
        let leaf = sigstore
            .fulcio
            .issue(workload(&format!("{number}\n{}", "x".repeat(5000))));
        Draft::of_image(&world, &leaf.key)
            .certified(&leaf, &[])
            .push(&mut world);
    }
    let message = world.verify(&keyless(|_| {})).unwrap_err().to_string();
    assert!(message.len() < 2000 && !message.contains('\n'), "{message}");
    assert!(
        message.ends_with("and 17 more (no matching signatures, 20 found)"),
        "{message}"
    );
    assert_eq!(world.trust_loads(), 0);
}
