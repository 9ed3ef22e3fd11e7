//! Verifies the signatures and attestations of images, without I/O of its own.
//!
//! ```text
//!                     .--cosign/--> tags, referrers and bundles --.
//! digest + attestor --+                                           +--candidates.rs--> a verdict
//!                     '--notary/--> referrers --------------------'
//! signed manifest ----manifest.rs--> cosign/, and then the YAML in the signed archive
//! TUF repository -----trust/-------> a TrustedRoot
//! ```
//!
//! - `source.rs` is all that is asked of the outside world.
//! - `candidates.rs` checks each signature on its own, so a bad one never hides a good one.
//! - `rejection.rs` turns the causes into one message, and keeps "no" apart from "could not find
//!   out".
//! - `pki/` has the keys, certificates and timestamps that both formats use.
//! - `limits.rs` bounds what a registry can make this crate do.

mod candidates;
mod cosign;
mod encoding;
mod limits;
mod manifest;
mod notary;
mod pki;
mod referrers;
mod rejection;
mod source;
#[cfg(test)]
mod tests;
mod trust;

use jiff::Timestamp;
use lintel_object::image::attestor::Attestor;
use lintel_object::image::oci::{Failure, Repository};

pub use self::manifest::verify_manifest;
use self::referrers::Subject;
pub use self::source::{Download, Source};
pub use self::trust::{TrustedRoot, fetch_trusted_root};

/// What was verified, and for how long.
#[derive(Clone, Debug, PartialEq)]
pub struct Verified<T> {
    pub value: T,
    /// When the pass must no longer be cached, as when a signature or a certificate expires.
    pub valid_until: Option<Timestamp>,
}

/// Passes if one signature of the image meets every demand of the attestor.
pub async fn verify_signatures(
    source: &impl Source,
    repository: &Repository,
    digest: &str,
    attestor: &Attestor,
) -> Result<Verified<()>, Failure> {
    let image = Subject { repository, digest };
    match attestor {
        Attestor::Cosign(attestor) => cosign::verify_signatures(source, image, attestor).await,
        Attestor::Notary(attestor) => notary::verify_signatures(source, image, attestor).await,
    }
}

/// Returns the JSON of every in-toto statement of this type that the attestor signed, and never
/// an empty list. For Notary, it is the layer of each signed referrer of this type. Without an
/// attestor, it is the layer of each such referrer, signed or not.
///
/// Conditions must hold for every statement, so the result is `Unavailable` if even one could not
/// be checked.
pub async fn verify_attestations(
    source: &impl Source,
    repository: &Repository,
    digest: &str,
    attestor: Option<&Attestor>,
    predicate_type: &str,
) -> Result<Verified<Vec<Vec<u8>>>, Failure> {
    let image = Subject { repository, digest };
    match attestor {
        Some(Attestor::Cosign(attestor)) => {
            cosign::verify_attestations(source, image, attestor, predicate_type).await
        }
        Some(Attestor::Notary(attestor)) => {
            notary::verify_attestations(source, image, Some(attestor), predicate_type).await
        }
        None => notary::verify_attestations(source, image, None, predicate_type).await,
    }
}

/// Returns the earlier of two ends, where `None` is no end.
fn earlier(left: Option<Timestamp>, right: Option<Timestamp>) -> Option<Timestamp> {
    left.into_iter().chain(right).min()
}
