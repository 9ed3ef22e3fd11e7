//! What cosign writes, and attestors for it.

use std::collections::BTreeMap;

use lintel_object::image::attestor::{
    Attestor, Cosign, Formats, HashAlgorithm, Identity, KeySource, Keyless, Signer, Transparency,
    TrustSource,
};
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};

use super::pki::{Party, public_pem};
use super::sigstore::{ISSUER, SUBJECT, Sigstore};
use super::{AnyAttestor, SIGNED_AT, World};
use crate::encoding::to_base64;
use crate::pki::sha256;

pub const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
pub const SCAN: &str = "https://scanner.example/v1";

impl From<Cosign> for AnyAttestor {
    fn from(attestor: Cosign) -> Self {
        Self(Attestor::Cosign(Box::new(attestor)))
    }
}

pub fn attestor(signer: Signer) -> Cosign {
    Cosign {
        signer,
        formats: Formats::Tags,
        annotations: BTreeMap::new(),
        repository: String::new(),
        tag_prefix: String::new(),
        transparency: Transparency::default(),
        trust: TrustSource::Operator,
    }
}

/// An attestor that wants no log.
pub fn by_pem(pem: &str, hash: HashAlgorithm) -> Cosign {
    let key = KeySource::Pem(pem.into());
    let mut attestor = attestor(Signer::Key { key, hash });
    attestor.transparency.ignores_tlog = true;
    attestor
}

pub fn by_key(key: &KeyPair) -> Cosign {
    by_pem(&public_pem(key), HashAlgorithm::Sha256)
}

/// An attestor for [`SUBJECT`] and [`ISSUER`], as `change` leaves it.
pub fn keyless(change: impl FnOnce(&mut Keyless)) -> Cosign {
    let identity = Identity {
        subject: SUBJECT.into(),
        issuer: ISSUER.into(),
        ..Identity::default()
    };
    let mut keyless = Keyless {
        identities: vec![identity],
        ..Keyless::default()
    };
    change(&mut keyless);
    attestor(Signer::Keyless(keyless))
}

pub fn payload(digest: &str, annotations: Value) -> Vec<u8> {
    let payload =
        json!({"critical": {"image": {"docker-manifest-digest": digest}}, "optional": annotations});
    payload.to_string().into_bytes()
}

pub fn statement(digest: &str, kind: &str, predicate: Value) -> Value {
    let subject = json!({"digest": {"sha256": digest.trim_start_matches("sha256:")}});
    json!({"predicateType": kind, "subject": [subject], "predicate": predicate})
}

/// A signature that is not stored yet.
#[derive(Clone)]
pub struct Draft {
    /// The payload, or the JSON of the envelope.
    pub blob: Vec<u8>,
    pub statement: Option<Vec<u8>>,
    pub signed: Vec<u8>,
    pub value: Vec<u8>,
    /// The PEM that a log would hold.
    pub verifier: String,
    pub annotations: BTreeMap<String, String>,
}

impl Draft {
    pub fn of_image(world: &World, key: &KeyPair) -> Self {
        Self::of_payload(payload(&world.digest(), Value::Null), key)
    }

    pub fn of_payload(payload: Vec<u8>, key: &KeyPair) -> Self {
        Self {
            value: key.sign(&payload).unwrap(),
            signed: payload.clone(),
            blob: payload,
            statement: None,
            verifier: public_pem(key),
            annotations: BTreeMap::new(),
        }
    }

    pub fn of_statement(statement: &Value, key: &KeyPair) -> Self {
        let statement = statement.to_string();
        let signed = format!(
            "DSSEv1 28 application/vnd.in-toto+json {} {statement}",
            statement.len()
        );
        let mut draft = Self::of_payload(signed.into_bytes(), key);
        let envelope = json!({
            "payloadType": "application/vnd.in-toto+json",
            "payload": to_base64(&statement),
            "signatures": [{"sig": to_base64(&draft.value)}],
        });
        draft.blob = envelope.to_string().into_bytes();
        draft.statement = Some(statement.into_bytes());
        draft
    }

    pub fn annotated(mut self, name: &str, value: impl ToString) -> Self {
        self.annotations
            .insert(format!("dev.sigstore.cosign/{name}"), value.to_string());
        self
    }

    pub fn certified(mut self, leaf: &Party, chain: &[&Party]) -> Self {
        self.verifier = leaf.pem();
        let chain: String = chain.iter().map(|party| party.pem()).collect();
        self.annotated("certificate", leaf.pem())
            .annotated("chain", chain)
    }

    pub fn logged(self, sigstore: &Sigstore) -> Self {
        let entry = sigstore.log(&self.log_body(), SIGNED_AT).in_annotation();
        self.annotated("bundle", entry)
    }

    pub fn stamped(self, response: &[u8]) -> Self {
        self.annotated(
            "rfc3161timestamp",
            json!({"SignedRFC3161Timestamp": to_base64(response)}),
        )
    }

    /// A `hashedrekord` or a `dsse` entry.
    pub fn log_body(&self) -> Value {
        let (value, verifier) = (to_base64(&self.value), to_base64(&self.verifier));
        match &self.statement {
            None => {
                let signature = json!({"content": value, "publicKey": {"content": verifier}});
                let spec =
                    json!({"data": {"hash": logged_hash(&self.blob)}, "signature": signature});
                log_body("hashedrekord", "0.0.1", spec)
            }
            Some(statement) => {
                let signatures = json!([{"signature": value, "verifier": verifier}]);
                log_body(
                    "dsse",
                    "0.0.1",
                    json!({"payloadHash": logged_hash(statement), "signatures": signatures}),
                )
            }
        }
    }

    pub fn layer(&self, world: &mut World) -> Value {
        let mut layer = world.put_blob("application/json", &self.blob);
        layer["annotations"] = json!(self.annotations);
        layer["annotations"]["dev.cosignproject.cosign/signature"] = json!(to_base64(&self.value));
        layer
    }

    /// Stores it at `.sig` or `.att`.
    pub fn push(&self, world: &mut World) {
        let layer = self.layer(world);
        let suffix = if self.statement.is_some() {
            "att"
        } else {
            "sig"
        };
        world.append(&format!("app:{}", tag(world, suffix)), layer);
    }

    pub fn bundle(&self, material: Value) -> Value {
        let envelope: Value = serde_json::from_slice(&self.blob).unwrap();
        json!({"mediaType": BUNDLE_TYPE, "verificationMaterial": material, "dsseEnvelope": envelope})
    }
}

pub fn tag(world: &World, suffix: &str) -> String {
    format!("{}.{suffix}", world.digest().replace(':', "-"))
}

pub fn logged_hash(bytes: &[u8]) -> Value {
    json!({"algorithm": "sha256", "value": hex::encode(sha256(bytes))})
}

pub fn log_body(kind: &str, version: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "spec": spec})
}

pub fn push_bundle(world: &mut World, bundle: &Value) {
    let layer = world.put_blob(BUNDLE_TYPE, bundle.to_string().as_bytes());
    world.refer(&world.digest(), BUNDLE_TYPE, layer);
}

/// The bundle that keyless signing writes with Rekor v1.
pub fn keyless_bundle(sigstore: &Sigstore, leaf: &Party) -> Value {
    let statement = statement(&World::new().digest(), SCAN, json!({}));
    let draft = Draft::of_statement(&statement, &leaf.key).certified(leaf, &[]);
    let entry = sigstore.log(&draft.log_body(), SIGNED_AT).in_bundle();
    draft.bundle(json!({"certificate": {"rawBytes": to_base64(&leaf.der)}, "tlogEntries": [entry]}))
}
