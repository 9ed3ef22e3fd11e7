//! One signature with all that came with it, in whichever form it was stored. Nothing here is
//! verified yet.

use std::sync::Arc;

use serde::Deserialize;

use super::rekor::Entry;
use crate::encoding::Base64;
use crate::limits;
use crate::pki::Certificate;
use crate::rejection::Rejection;

const IN_TOTO: &str = "application/vnd.in-toto+json";

pub struct Signature {
    pub form: Form,
    pub content: Content,
    /// The raw signatures. Only an envelope can have several.
    pub values: Vec<Vec<u8>>,
    /// The signer's certificate and then its intermediates, or nothing.
    pub certificates: Vec<Certificate>,
    /// A malformed entry matters only to an attestor that wants one.
    pub log_entries: Result<Vec<Entry>, String>,
    /// RFC 3161 responses. Likewise.
    pub timestamps: Result<Vec<Vec<u8>>, String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// A layer of `.sig` or `.att`.
    Layer,
    Bundle,
    /// The annotations of a Kubernetes object.
    Annotations,
}

pub enum Content {
    /// cosign's JSON that names an image.
    SimpleSigning(Arc<Vec<u8>>),
    Envelope(Envelope),
    /// The very thing that is to be verified: an image's manifest, or an archive of YAML.
    Artifact(Arc<Vec<u8>>),
}

impl Content {
    pub fn signed_bytes(&self) -> &[u8] {
        match self {
            Self::SimpleSigning(bytes) | Self::Artifact(bytes) => bytes,
            Self::Envelope(envelope) => &envelope.signed,
        }
    }

    /// The JSON of an envelope that is a layer of its own.
    pub fn envelope_json(&self) -> Option<&[u8]> {
        match self {
            Self::Envelope(envelope) => envelope.json.as_deref().map(Vec::as_slice),
            Self::SimpleSigning(_) | Self::Artifact(_) => None,
        }
    }
}

/// A DSSE envelope around an in-toto statement.
pub struct Envelope {
    /// The statement behind DSSE's prefix.
    signed: Vec<u8>,
    prefix_length: usize,
    json: Option<Arc<Vec<u8>>>,
}

impl Envelope {
    pub fn statement(&self) -> &[u8] {
        self.signed.get(self.prefix_length..).unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvelopeDocument {
    payload_type: String,
    payload: Base64,
    signatures: Vec<EnvelopeSignature>,
}

#[derive(Deserialize)]
struct EnvelopeSignature {
    sig: Base64,
}

impl EnvelopeDocument {
    /// Returns the content and its raw signatures.
    pub fn open(self, json: Option<Arc<Vec<u8>>>) -> Result<(Content, Vec<Vec<u8>>), Rejection> {
        if self.payload_type != IN_TOTO {
            return Err(
                format!("the envelope holds {:?}, not {IN_TOTO}", self.payload_type).into(),
            );
        }
        let signatures = self.signatures;
        limits::check(signatures.len(), limits::PARTS, "signatures in an envelope")?;
        let signed = sigstore_types::pae(IN_TOTO, &self.payload.0);
        let envelope = Envelope {
            prefix_length: signed.len() - self.payload.0.len(),
            signed,
            json,
        };
        let values = signatures.into_iter().map(|signature| signature.sig.0);
        Ok((Content::Envelope(envelope), values.collect()))
    }
}
