//! What Notation writes, and attestors for it.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coset::cbor::Value as Cbor;
use coset::{
    CoseSign1Builder, HeaderBuilder, RegisteredLabelWithPrivate, TaggedCborSerializable, iana,
};
use lintel_object::image::attestor::{Attestor, Notary};
use lintel_object::image::oci::Descriptor;
use serde_json::{Value, json};

use super::pki::Party;
use super::{AnyAttestor, SIGNED_AT, World, time};
use crate::encoding::to_base64;

pub const SCHEME: &str = "io.cncf.notary.signingScheme";
pub const EXPIRY: &str = "io.cncf.notary.expiry";
const SIGNING_TIME: &str = "io.cncf.notary.signingTime";
const PAYLOAD_TYPE: &str = "application/vnd.cncf.notary.payload.v1+json";

impl From<Notary> for AnyAttestor {
    fn from(attestor: Notary) -> Self {
        Self(Attestor::Notary(attestor))
    }
}

pub fn trusting(party: &Party) -> Notary {
    Notary {
        certificates: party.pem(),
        ..Notary::default()
    }
}

fn payload(target: &Descriptor) -> String {
    let target = json!({
        "digest": target.digest,
        "size": target.size,
        "mediaType": target.media_type,
        "annotations": target.annotations,
    });
    json!({"targetArtifact": target}).to_string()
}

fn sign(party: &Party, message: &[u8]) -> Vec<u8> {
    let key =
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, party.key.serialized_der())
            .unwrap();
    key.sign(&SystemRandom::new(), message)
        .unwrap()
        .as_ref()
        .to_vec()
}

/// `headers` replace or add to the usual protected ones.
pub fn jws(target: &Descriptor, chain: &[&Party], headers: Value) -> Value {
    let mut protected = json!({
        "alg": "ES256",
        "cty": PAYLOAD_TYPE,
        "crit": [SCHEME],
        SCHEME: "notary.x509",
        SIGNING_TIME: SIGNED_AT,
    });
    lintel_object::json::overlay(&mut protected, &headers);
    let protected = URL_SAFE_NO_PAD.encode(protected.to_string());
    let payload = URL_SAFE_NO_PAD.encode(payload(target));
    let signature = sign(chain[0], format!("{protected}.{payload}").as_bytes());
    let x5c: Vec<_> = chain.iter().map(|party| to_base64(&party.der)).collect();
    json!({"protected": protected, "payload": payload, "header": {"x5c": x5c}, "signature": URL_SAFE_NO_PAD.encode(signature)})
}

pub fn cose(target: &Descriptor, chain: &[&Party], expiry: &str) -> Vec<u8> {
    let at = |text| Cbor::Tag(1, Box::new(time(text).as_second().into()));
    let mut protected = HeaderBuilder::new()
        .algorithm(iana::Algorithm::ES256)
        .content_type(PAYLOAD_TYPE.into())
        .text_value(SCHEME.into(), "notary.x509".into())
        .text_value(SIGNING_TIME.into(), at(SIGNED_AT))
        .text_value(EXPIRY.into(), at(expiry))
        .build();
    protected.crit = [SCHEME, EXPIRY]
        .map(|name| RegisteredLabelWithPrivate::Text(name.into()))
        .into();
    let x5chain = chain
        .iter()
        .map(|party| Cbor::Bytes(party.der.clone()))
        .collect();
    let message = CoseSign1Builder::new()
        .protected(protected)
        .unprotected(HeaderBuilder::new().value(33, Cbor::Array(x5chain)).build())
        .payload(payload(target).into_bytes())
        .create_signature(&[], |signed| sign(chain[0], signed));
    message.build().to_tagged_vec().unwrap()
}

pub fn push(world: &mut World, subject: &str, media_type: &str, envelope: &[u8]) {
    let layer = world.put_blob(media_type, envelope);
    world.refer(subject, "application/vnd.cncf.notary.signature", layer);
}

pub fn push_jws(world: &mut World, subject: &str, jws: &Value) {
    push(
        world,
        subject,
        "application/jose+json",
        jws.to_string().as_bytes(),
    );
}

/// A world whose image has this one signature.
pub fn with_jws(jws: &Value) -> World {
    let mut world = World::new();
    let digest = world.digest();
    push_jws(&mut world, &digest, jws);
    world
}

pub fn signed_by(chain: &[&Party]) -> World {
    with_jws(&jws(&World::new().image, chain, json!({})))
}
