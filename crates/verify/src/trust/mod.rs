//! Sigstore's trusted root: the authorities and logs that keyless signatures rest on.
//!
//! ```text
//! mirror + root.json --tuf.rs--> trusted_root.json --> TrustedRoot
//! ```

mod tuf;

use std::sync::Arc;

use lintel_object::image::oci::Failure;
use serde::Deserialize;

pub use self::tuf::fetch_trusted_root;
use crate::encoding::{self, Base64, CertificateList, LogId};
use crate::pki::{Authority, Certificate, Period, PublicKey};

const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.trustedroot";

#[derive(Debug)]
pub struct TrustedRoot {
    pub(crate) certificate_authorities: Arc<[Authority]>,
    pub(crate) timestamp_authorities: Arc<[Authority]>,
    pub(crate) rekor_logs: Arc<[Log]>,
    pub(crate) ct_logs: Arc<[Log]>,
}

/// A Rekor log or a certificate transparency log.
#[derive(Debug)]
pub(crate) struct Log {
    /// A key from a policy has none, because the ID of a Rekor v2 log also depends on its name.
    pub id: Option<Vec<u8>>,
    pub key: PublicKey,
    pub period: Period,
}

impl Log {
    pub fn answers_to(&self, id: &[u8]) -> bool {
        self.id.as_ref().is_none_or(|own| own == id)
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let mut hashes = vec![Default::default(), self.key.usual_hash()];
        hashes.dedup();
        hashes
            .into_iter()
            .any(|hash| self.key.verifies(hash, message, signature))
    }
}

impl TrustedRoot {
    /// Reads a `trusted_root.json`.
    pub fn from_json(json: &[u8]) -> Result<Self, Failure> {
        Self::parse(json).map_err(Failure::Refused)
    }

    fn parse(json: &[u8]) -> Result<Self, String> {
        let document: Document = encoding::json(json, "trusted root")?;
        if !document.media_type.starts_with(MEDIA_TYPE) {
            return Err(format!(
                "the mediaType of a trusted root must start with {MEDIA_TYPE}"
            ));
        }
        Ok(Self {
            certificate_authorities: authorities(document.certificate_authorities)?,
            timestamp_authorities: authorities(document.timestamp_authorities)?,
            rekor_logs: logs(document.tlogs),
            ct_logs: logs(document.ctlogs),
        })
    }
}

fn authorities(listed: Vec<ListedAuthority>) -> Result<Arc<[Authority]>, String> {
    let read = |authority: ListedAuthority| {
        let chain = authority.cert_chain.certificates.iter();
        let chain = chain.map(|certificate| Certificate::from_der(&certificate.raw_bytes.0));
        let chain = chain
            .collect::<Result<_, _>>()
            .map_err(|cause| format!("the trusted root has a {cause}"))?;
        Ok(Authority::from_chain(chain, authority.valid_for))
    };
    listed.into_iter().map(read).collect()
}

/// Passes over a key of an unknown kind, so that a new log does not take the old ones with it.
fn logs(listed: Vec<ListedLog>) -> Arc<[Log]> {
    let read = |log: ListedLog| {
        Some(Log {
            id: Some(log.log_id.key_id.0),
            key: PublicKey::from_der(&log.public_key.raw_bytes.0).ok()?,
            period: log.public_key.valid_for,
        })
    };
    listed.into_iter().filter_map(read).collect()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    media_type: String,
    tlogs: Vec<ListedLog>,
    ctlogs: Vec<ListedLog>,
    certificate_authorities: Vec<ListedAuthority>,
    timestamp_authorities: Vec<ListedAuthority>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedLog {
    log_id: LogId,
    public_key: ListedKey,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedKey {
    raw_bytes: Base64,
    #[serde(default)]
    valid_for: Period,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedAuthority {
    cert_chain: CertificateList,
    #[serde(default)]
    valid_for: Period,
}
