//! Reads a Sigstore bundle.

use std::sync::Arc;

use serde::Deserialize;

use super::rekor::{Entry, Promise, Proof};
use super::signature::{Content, EnvelopeDocument, Form, Signature};
use crate::encoding::{self, Base64, CertificateList, Integer, LogId, RawBytes};
use crate::pki::Certificate;
use crate::referrers::Subject;
use crate::rejection::Rejection;
use crate::{Source, limits};

const MEDIA_TYPES: [&str; 4] = [
    "application/vnd.dev.sigstore.bundle+json;version=0.1",
    "application/vnd.dev.sigstore.bundle+json;version=0.2",
    "application/vnd.dev.sigstore.bundle+json;version=0.3",
    "application/vnd.dev.sigstore.bundle.v0.3+json",
];

pub async fn read(
    source: &impl Source,
    image: Subject<'_>,
    json: &[u8],
) -> Result<Signature, Rejection> {
    let bundle: Bundle = encoding::json(json, "bundle")?;
    if !MEDIA_TYPES.contains(&bundle.media_type.as_str()) {
        return Err(format!("bundles of type {:?} are not supported", bundle.media_type).into());
    }
    let (content, values) = match (bundle.dsse_envelope, bundle.message_signature) {
        (Some(envelope), None) => envelope.open(None)?,
        (None, Some(message)) => {
            let manifest = image.fetch(source).await?.bytes.clone();
            (
                Content::Artifact(Arc::new(manifest)),
                vec![message.signature.0],
            )
        }
        _ => return Err("a bundle must have either a dsseEnvelope or a messageSignature".into()),
    };

    let material = bundle.verification_material;
    let timestamps = material
        .timestamp_verification_data
        .unwrap_or_default()
        .rfc3161_timestamps;
    limits::check(timestamps.len(), limits::PARTS, "timestamps in a bundle")?;
    limits::check(
        material.tlog_entries.len(),
        limits::PARTS,
        "log entries in a bundle",
    )?;
    let chain = material
        .x509_certificate_chain
        .into_iter()
        .flat_map(|chain| chain.certificates);
    let certificates = material.certificate.into_iter().chain(chain);
    let certificates =
        certificates.map(|certificate| Certificate::from_der(&certificate.raw_bytes.0));
    Ok(Signature {
        form: Form::Bundle,
        content,
        values,
        certificates: certificates.collect::<Result<_, _>>()?,
        log_entries: Ok(material.tlog_entries.into_iter().map(Entry::from).collect()),
        timestamps: Ok(timestamps
            .into_iter()
            .map(|stamp| stamp.signed_timestamp.0)
            .collect()),
    })
}

impl From<TlogEntry> for Entry {
    fn from(entry: TlogEntry) -> Self {
        Self {
            body: entry.canonicalized_body.0,
            log_id: entry.log_id.key_id.0,
            promise: entry.inclusion_promise.map(|promise| Promise {
                integrated_time: entry.integrated_time.0,
                log_index: entry.log_index.0,
                signature: promise.signed_entry_timestamp.0,
            }),
            proof: entry.inclusion_proof.map(|proof| Proof {
                index: proof.log_index.0,
                tree_size: proof.tree_size.0,
                root_hash: proof.root_hash.0,
                hashes: proof.hashes.into_iter().map(|hash| hash.0).collect(),
                checkpoint: proof.checkpoint.envelope,
            }),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bundle {
    media_type: String,
    verification_material: Material,
    dsse_envelope: Option<EnvelopeDocument>,
    message_signature: Option<MessageSignature>,
}

#[derive(Deserialize)]
struct MessageSignature {
    signature: Base64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Material {
    certificate: Option<RawBytes>,
    x509_certificate_chain: Option<CertificateList>,
    tlog_entries: Vec<TlogEntry>,
    timestamp_verification_data: Option<Timestamps>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Timestamps {
    rfc3161_timestamps: Vec<SignedTimestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignedTimestamp {
    signed_timestamp: Base64,
}

/// Protobuf's JSON leaves out a zero and an empty list, which is why fields have defaults.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TlogEntry {
    canonicalized_body: Base64,
    log_id: LogId,
    #[serde(default)]
    log_index: Integer,
    #[serde(default)]
    integrated_time: Integer,
    inclusion_promise: Option<InclusionPromise>,
    inclusion_proof: Option<InclusionProof>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InclusionPromise {
    signed_entry_timestamp: Base64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InclusionProof {
    log_index: Integer,
    tree_size: Integer,
    root_hash: Base64,
    hashes: Vec<Base64>,
    checkpoint: Checkpoint,
}

#[derive(Default, Deserialize)]
struct Checkpoint {
    envelope: String,
}
