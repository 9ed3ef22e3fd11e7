//! Whoever creates a Pod chooses the registry, so everything that it sends is bounded.

use crate::rejection::Rejection;

/// The referrers of one manifest that are read.
pub const REFERRERS: usize = 50;
pub const REFERRER_MANIFEST_BYTES: usize = 1 << 20;
/// The cosign signatures or attestations of one image that are checked.
pub const LAYERS: usize = 256;
/// All those layers together, as each is hashed at least once.
pub const LAYERS_BYTES: usize = 128_000_000;
/// One blob, and all that is unpacked for one signed manifest.
pub const PAYLOAD_BYTES: usize = 10_000_000;
/// All the statements that one call returns.
pub const STATEMENTS_BYTES: usize = 32_000_000;
/// The memory that the lists and maps of one JSON document take once parsed.
pub const JSON_STRUCTURE_BYTES: usize = 4 << 20;
/// The values in the `subject` of one statement.
pub const SUBJECT_VALUES: usize = 20_000;
/// A Notary signature, a trusted root, or the certificate and log entry of a signed manifest.
pub const METADATA_BYTES: usize = 1 << 20;
pub const INTERMEDIATES: usize = 10;
/// One certificate or one timestamp.
pub const DER_BYTES: usize = 64 << 10;
/// Each list inside one signature: an envelope's signatures, log entries, timestamps and SCTs.
pub const PARTS: usize = 8;

pub const CONCURRENT_MANIFESTS: usize = 8;
/// Each check holds a payload in memory.
pub const CONCURRENT_CHECKS: usize = 4;

/// The rejection for more than `limit` of `what`.
pub fn exceeded(limit: usize, what: &str) -> Rejection {
    Rejection::Unavailable(format!("the limit of {limit} {what} is exceeded"))
}

pub fn check(count: usize, limit: usize, what: &str) -> Result<(), Rejection> {
    if count > limit {
        return Err(exceeded(limit, what));
    }
    Ok(())
}
