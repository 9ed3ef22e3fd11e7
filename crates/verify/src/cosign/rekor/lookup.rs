//! Asks Rekor v1 about a signature that was stored without its log entry.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Entry, Promise, Proof, hash_name};
use crate::cosign::signature::Signature;
use crate::cosign::signer::Signed;
use crate::encoding::{self, Base64, Hex, to_base64, to_pem};
use crate::rejection::Rejection;
use crate::{Source, limits, pki};

const PUBLIC_REKOR: &str = "https://rekor.sigstore.dev";

/// Returns the entries that Rekor offers, unverified.
pub async fn look_up(
    source: &impl Source,
    rekor: &str,
    signature: &Signature,
    signed: &Signed<'_>,
) -> Result<Vec<Entry>, Rejection> {
    let rekor = if rekor.is_empty() {
        PUBLIC_REKOR
    } else {
        rekor
    };
    let url = format!(
        "{}/api/v1/log/entries/retrieve",
        rekor.trim_end_matches('/')
    );
    let query = json!({"entries": proposed_entries(signature, signed)}).to_string();
    let Some(answer) = source
        .call(&url, Some(("application/json", query.into_bytes())))
        .await?
    else {
        return Ok(Vec::new());
    };
    let found: Vec<BTreeMap<String, LogEntry>> =
        encoding::json(&answer, "answer from Rekor").map_err(Rejection::Unavailable)?;
    let entries = found.into_iter().flat_map(BTreeMap::into_values);
    Ok(entries.take(limits::PARTS).map(Entry::from).collect())
}

/// Rekor finds an entry by its hash, so the query must be what cosign uploaded.
fn proposed_entries(signature: &Signature, signed: &Signed<'_>) -> Vec<Value> {
    let carried = signature
        .certificates
        .first()
        .filter(|leaf| leaf.key_info == signed.key.der());
    let verifier = to_base64(match carried {
        Some(certificate) => to_pem("CERTIFICATE", &certificate.der),
        None => to_pem("PUBLIC KEY", signed.key.der()),
    });
    let entry =
        |kind: &str, spec: Value| json!({"apiVersion": "0.0.1", "kind": kind, "spec": spec});

    if let Some(envelope) = signature.content.envelope_json() {
        let envelope = String::from_utf8_lossy(envelope);
        return vec![
            entry(
                "dsse",
                json!({"proposedContent": {"envelope": envelope, "verifiers": [verifier]}}),
            ),
            entry(
                "intoto",
                json!({"content": {"envelope": envelope}, "publicKey": verifier}),
            ),
        ];
    }
    let digest = hex::encode(pki::hash(signed.hash, signature.content.signed_bytes()));
    let spec = json!({
        "data": {"hash": {"algorithm": hash_name(signed.hash), "value": digest}},
        "signature": {"content": to_base64(signed.value), "publicKey": {"content": verifier}},
    });
    vec![entry("hashedrekord", spec)]
}

impl From<LogEntry> for Entry {
    fn from(entry: LogEntry) -> Self {
        let proof = entry.verification.inclusion_proof;
        Self {
            body: entry.body.0,
            log_id: entry.log_id.0,
            promise: Some(Promise {
                integrated_time: entry.integrated_time,
                log_index: entry.log_index,
                signature: entry.verification.signed_entry_timestamp.0,
            }),
            proof: Some(Proof {
                index: proof.log_index,
                tree_size: proof.tree_size,
                root_hash: proof.root_hash.0,
                hashes: proof.hashes.into_iter().map(|hash| hash.0).collect(),
                checkpoint: proof.checkpoint,
            }),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogEntry {
    body: Base64,
    integrated_time: u64,
    log_index: u64,
    #[serde(rename = "logID")]
    log_id: Hex,
    verification: Verification,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Verification {
    signed_entry_timestamp: Base64,
    inclusion_proof: InclusionProof,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InclusionProof {
    log_index: u64,
    tree_size: u64,
    root_hash: Hex,
    hashes: Vec<Hex>,
    #[serde(default)]
    checkpoint: String,
}
