//! Keys, certificates and timestamps. AWS-LC does the cryptography, and webpki builds the chains.
//!
//! ```text
//! PEM or DER --key.rs----------> PublicKey ---> did it sign these bytes?
//!            --certificate.rs--> Certificate --chain.rs--> its path to an Authority
//! RFC 3161 token --timestamp.rs--> the time that an Authority vouches for
//! ```

mod certificate;
pub mod chain;
mod key;
pub mod timestamp;

use aws_lc_rs::digest;
use der::{AnyRef, Decode, Reader, SliceReader};
use jiff::Timestamp;
use lintel_object::image::attestor::HashAlgorithm;
use serde::Deserialize;

pub use self::certificate::{Certificate, Purpose, time};
pub use self::chain::Authority;
pub use self::key::{JoseAlgorithm, PublicKey};

/// A span of time, with both ends in it. An absent end is open.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Period {
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

impl Period {
    pub fn contains(&self, time: Timestamp) -> bool {
        self.start.is_none_or(|start| start <= time) && self.end.is_none_or(|end| time <= end)
    }
}

pub fn hash(algorithm: HashAlgorithm, bytes: &[u8]) -> Vec<u8> {
    let algorithm = match algorithm {
        HashAlgorithm::Sha256 => &digest::SHA256,
        HashAlgorithm::Sha384 => &digest::SHA384,
        HashAlgorithm::Sha512 => &digest::SHA512,
    };
    digest::digest(algorithm, bytes).as_ref().to_vec()
}

pub fn sha256(bytes: &[u8]) -> Vec<u8> {
    hash(HashAlgorithm::Sha256, bytes)
}

/// Returns the DER values inside a constructed one. They keep their bytes, which a typed decoder
/// may reorder, and which a signature covers.
pub fn children(parent: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    let mut reader = SliceReader::new(parent.value()).ok()?;
    let mut values = Vec::new();
    while !reader.is_finished() {
        values.push(reader.decode().ok()?);
    }
    Some(values)
}

/// Returns the fields of a DER sequence.
pub fn fields(der: &[u8]) -> Option<Vec<AnyRef<'_>>> {
    Vec::from_der(der).ok()
}
