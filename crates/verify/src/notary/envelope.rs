//! What a JWS and a COSE envelope have in common, and the rules for both.

use jiff::Timestamp;

use super::{cose, jws};
use crate::limits;
use crate::pki::{Certificate, JoseAlgorithm};
use crate::rejection::Rejection;

pub const SIGNING_SCHEME: &str = "io.cncf.notary.signingScheme";
pub const SIGNING_TIME: &str = "io.cncf.notary.signingTime";
pub const EXPIRY: &str = "io.cncf.notary.expiry";
pub const TIMESTAMP: &str = "io.cncf.notary.timestampSignature";
const PAYLOAD_TYPE: &str = "application/vnd.cncf.notary.payload.v1+json";
const X509_SCHEME: &str = "notary.x509";

pub struct Envelope {
    pub protected: Protected,
    pub payload: Vec<u8>,
    /// The bytes that the signature covers.
    pub signed: Vec<u8>,
    pub signature: Vec<u8>,
    /// From the leaf to the root.
    pub chain: Vec<Certificate>,
    pub timestamp: Option<Vec<u8>>,
}

/// The signed headers.
pub struct Protected {
    /// `None` for one that Notary does not allow.
    pub algorithm: Option<JoseAlgorithm>,
    pub content_type: String,
    pub critical: Vec<String>,
    pub signing_scheme: String,
    pub signing_time: Option<Timestamp>,
    pub expiry: Option<Timestamp>,
}

impl Envelope {
    pub fn read(media_type: &str, bytes: &[u8]) -> Result<Self, Rejection> {
        limits::check(
            bytes.len(),
            limits::METADATA_BYTES,
            "bytes in a Notary signature",
        )?;
        let envelope = match media_type {
            "application/jose+json" => jws::read(bytes)?,
            "application/cose" => cose::read(bytes)?,
            other => return Err(format!("signatures of type {other:?} are not supported").into()),
        };
        let intermediates = envelope.chain.len().saturating_sub(2);
        limits::check(
            intermediates,
            limits::INTERMEDIATES,
            "intermediate certificates",
        )?;
        Ok(envelope)
    }

    /// Checks that the first certificate's key made the signature, and that its headers are understood.
    pub fn check_integrity(&self) -> Result<(), String> {
        let key = self
            .chain
            .first()
            .ok_or("the signature has no certificate")?
            .key()?;
        let algorithm = key.jose_algorithm().ok_or(
            "Notary allows only RSA keys of 2048, 3072 or 4096 bits, and the curves P-256, P-384 and P-521",
        )?;
        if self.protected.algorithm != Some(algorithm) {
            return Err("the signature names another algorithm than its key demands".into());
        }
        if !key.verifies_jose(algorithm, &self.signed, &self.signature) {
            return Err("invalid signature".into());
        }
        self.protected.check()
    }
}

impl Protected {
    fn check(&self) -> Result<(), String> {
        if self.content_type != PAYLOAD_TYPE {
            return Err(format!(
                "payloads of type {:?} are not supported",
                self.content_type
            ));
        }
        if self.signing_scheme != X509_SCHEME {
            let scheme = &self.signing_scheme;
            return Err(format!(
                "the signing scheme {scheme:?} is not supported: sign with {X509_SCHEME}"
            ));
        }
        let known = [SIGNING_SCHEME, SIGNING_TIME, EXPIRY];
        if let Some(name) = self
            .critical
            .iter()
            .find(|name| !known.contains(&name.as_str()))
        {
            return Err(format!(
                "the critical header {name} is not supported, as no plugin is run"
            ));
        }
        let is_critical = |name: &str| self.critical.iter().any(|critical| critical == name);
        if !is_critical(SIGNING_SCHEME) || (self.expiry.is_some() && !is_critical(EXPIRY)) {
            return Err("the signing scheme and any expiry must be critical headers".into());
        }
        if self.signing_time.is_none() {
            return Err(format!("the signature has no {SIGNING_TIME}"));
        }
        Ok(())
    }
}
