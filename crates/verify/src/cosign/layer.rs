//! Reads a layer of `.sig` or `.att`, whose annotations hold all but the signed content.

use std::sync::Arc;

use lintel_object::image::oci::Descriptor;
use serde::Deserialize;

use super::rekor::{Entry, Promise};
use super::signature::{Content, EnvelopeDocument, Form, Signature};
use crate::encoding::{self, Base64, Hex};
use crate::pki::Certificate;
use crate::rejection::Rejection;

const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";
const CHAIN: &str = "dev.sigstore.cosign/chain";
const LOG_ENTRY: &str = "dev.sigstore.cosign/bundle";
const TIMESTAMP: &str = "dev.sigstore.cosign/rfc3161timestamp";

pub fn signature(layer: &Descriptor, blob: Arc<Vec<u8>>) -> Result<Signature, Rejection> {
    let value = annotation(layer, SIGNATURE).and_then(encoding::from_base64);
    let value =
        value.ok_or_else(|| format!("a layer has no base64 in the annotation {SIGNATURE}"))?;
    with_annotations(layer, Content::SimpleSigning(blob), vec![value])
}

pub fn attestation(layer: &Descriptor, blob: Arc<Vec<u8>>) -> Result<Signature, Rejection> {
    let document: EnvelopeDocument = encoding::json(&blob, "DSSE envelope")?;
    let (content, values) = document.open(Some(blob))?;
    with_annotations(layer, content, values)
}

fn with_annotations(
    layer: &Descriptor,
    content: Content,
    values: Vec<Vec<u8>>,
) -> Result<Signature, Rejection> {
    let mut certificates = Vec::new();
    if let Some(certificate) = annotation(layer, CERTIFICATE) {
        for pem in std::iter::once(certificate).chain(annotation(layer, CHAIN)) {
            certificates.extend(Certificate::all_in_field(
                pem,
                "the signature's certificates",
            )?);
        }
    }
    let entry = annotation(layer, LOG_ENTRY).map(|json| log_entry(json.as_bytes()));
    Ok(Signature {
        form: Form::Layer,
        content,
        values,
        certificates,
        log_entries: entry.into_iter().collect(),
        timestamps: annotation(layer, TIMESTAMP)
            .map(timestamp)
            .into_iter()
            .collect(),
    })
}

fn annotation<'a>(layer: &'a Descriptor, name: &str) -> Option<&'a str> {
    let value = layer.annotations.as_ref()?.get(name)?;
    Some(value.as_str()).filter(|value| !value.is_empty())
}

/// Reads what cosign called a bundle before Sigstore gave that name to another format.
pub fn log_entry(json: &[u8]) -> Result<Entry, String> {
    let RekorBundle {
        signed_entry_timestamp,
        payload,
    } = encoding::json(json, "log entry")?;
    Ok(Entry {
        body: payload.body.0,
        log_id: payload.log_id.0,
        promise: Some(Promise {
            integrated_time: payload.integrated_time,
            log_index: payload.log_index,
            signature: signed_entry_timestamp.0,
        }),
        proof: None,
    })
}

fn timestamp(json: &str) -> Result<Vec<u8>, String> {
    let document: TimestampDocument = encoding::json(json.as_bytes(), "timestamp")?;
    Ok(document.response.0)
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RekorBundle {
    signed_entry_timestamp: Base64,
    payload: RekorPayload,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RekorPayload {
    body: Base64,
    integrated_time: u64,
    log_index: u64,
    #[serde(rename = "logID")]
    log_id: Hex,
}

#[derive(Deserialize)]
struct TimestampDocument {
    #[serde(rename = "SignedRFC3161Timestamp")]
    response: Base64,
}
