//! A private Sigstore: Fulcio, a CT log, Rekor and a timestamp authority.

use rcgen::{CertificateParams, CustomExtension, KeyPair, PublicKeyData, SanType, SigningKey};
use serde_json::{Value, json};

use super::pki::{Party, TimestampAuthority, authority, new_key, short_lived, tlv};
use super::{SIGNED_AT, World, time};
use crate::encoding::to_base64;
use crate::pki::{Certificate, sha256};

pub const SUBJECT: &str = "https://git.example/shop/app/release.yaml";
pub const ISSUER: &str = "https://token.git.example";

pub struct Sigstore {
    pub root: Party,
    pub fulcio: Party,
    pub ct_log: KeyPair,
    pub rekor: KeyPair,
    pub timestamps: TimestampAuthority,
}

pub fn fulcio_extension(number: u64, value: &[u8]) -> CustomExtension {
    CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 57264, 1, number], value.to_vec())
}

/// What Fulcio puts in a certificate, but for the SCT.
pub fn workload(subject: &str) -> CertificateParams {
    let mut params = short_lived("workload");
    params.subject_alt_names = vec![SanType::URI(subject.try_into().unwrap())];
    params.custom_extensions = vec![
        fulcio_extension(6, b"refs/tags/v1"),
        fulcio_extension(8, &tlv(0x0c, ISSUER.as_bytes())),
    ];
    params
}

fn log_id(key: &KeyPair) -> Vec<u8> {
    sha256(&key.subject_public_key_info())
}

impl Sigstore {
    pub fn new() -> Self {
        let root = Party::root("sigstore");
        Self {
            fulcio: root.issue(authority("fulcio")),
            root,
            ct_log: new_key(),
            rekor: new_key(),
            timestamps: TimestampAuthority::new(),
        }
    }

    /// A world whose trusted root is this instance's.
    pub fn world(&self) -> World {
        let log = |key: &KeyPair| {
            let public_key = json!({"rawBytes": to_base64(key.subject_public_key_info())});
            json!([{"logId": {"keyId": to_base64(log_id(key))}, "publicKey": public_key}])
        };
        let chain = |parties: [&Party; 2]| {
            let certificates = parties.map(|party| json!({"rawBytes": to_base64(&party.der)}));
            json!([{"certChain": {"certificates": certificates}}])
        };
        let mut world = World::new();
        world.trusted_root = Some(json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": log(&self.rekor),
            "ctlogs": log(&self.ct_log),
            "certificateAuthorities": chain([&self.fulcio, &self.root]),
            "timestampAuthorities": chain([&self.timestamps.leaf, &self.timestamps.root]),
        }));
        world
    }

    /// Issues a certificate with an SCT.
    pub fn certify(&self, params: CertificateParams) -> Party {
        let Party {
            key,
            mut params,
            der,
        } = self.fulcio.issue(params);
        let precertificate = Certificate::from_der(&der).unwrap();
        let precertificate = precertificate.parsed().unwrap().tbs_certificate;
        let with_length = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
        let at = time(SIGNED_AT).as_millisecond().to_be_bytes();
        let issuer_hash = log_id(&self.fulcio.key);
        let signed = [
            &[0, 0][..],
            &at,
            &[0, 1],
            &issuer_hash,
            &[0],
            &with_length(precertificate.as_ref()),
            &[0, 0],
        ];
        let signature = with_length(&self.ct_log.sign(&signed.concat()).unwrap());
        let sct = [
            &[0][..],
            &log_id(&self.ct_log),
            &at,
            &[0, 0],
            &[4, 3],
            &signature,
        ]
        .concat();
        let list = tlv(0x04, &with_length(&with_length(&sct)));
        let extension =
            CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 11129, 2, 4, 2], list);
        params.custom_extensions.push(extension);
        self.fulcio.certify(params, key)
    }

    /// Logs a body as the second of two leaves.
    pub fn log(&self, body: &Value, at: &str) -> Logged {
        let body = body.to_string().into_bytes();
        let sibling = sha256(b"the first leaf");
        let leaf = sha256(&[&[0], body.as_slice()].concat());
        let root = sha256(&[&[1], sibling.as_slice(), &leaf].concat());
        let id = log_id(&self.rekor);
        let note = format!("rekor.example\n2\n{}\n", to_base64(&root));
        let line = to_base64([&id[..4], &self.rekor.sign(note.as_bytes()).unwrap()].concat());
        let payload = json!({
            "body": to_base64(&body),
            "integratedTime": time(at).as_second(),
            "logID": hex::encode(&id),
            "logIndex": 7,
        });
        Logged {
            promise: to_base64(self.rekor.sign(payload.to_string().as_bytes()).unwrap()),
            checkpoint: format!("{note}\n\u{2014} rekor.example {line}\n"),
            payload,
            id,
            sibling,
            root,
        }
    }
}

/// A log entry, in each form in which one is found.
pub struct Logged {
    payload: Value,
    promise: String,
    id: Vec<u8>,
    sibling: Vec<u8>,
    root: Vec<u8>,
    checkpoint: String,
}

impl Logged {
    pub fn in_annotation(&self) -> Value {
        json!({"SignedEntryTimestamp": self.promise, "Payload": self.payload})
    }

    pub fn in_bundle(&self) -> Value {
        json!({
            "logIndex": "7",
            "logId": {"keyId": to_base64(&self.id)},
            "integratedTime": self.payload["integratedTime"].to_string(),
            "inclusionPromise": {"signedEntryTimestamp": self.promise},
            "inclusionProof": {
                "logIndex": "1",
                "treeSize": "2",
                "rootHash": to_base64(&self.root),
                "hashes": [to_base64(&self.sibling)],
                "checkpoint": {"envelope": self.checkpoint},
            },
            "canonicalizedBody": self.payload["body"],
        })
    }

    pub fn in_answer(&self) -> Value {
        let mut entry = self.payload.clone();
        entry["verification"] = json!({
            "signedEntryTimestamp": self.promise,
            "inclusionProof": {
                "logIndex": 1,
                "treeSize": 2,
                "rootHash": hex::encode(&self.root),
                "hashes": [hex::encode(&self.sibling)],
                "checkpoint": self.checkpoint,
            },
        });
        entry
    }
}
