//! Hashes for detecting changes and for deriving names.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use ring::digest::SHA256;

/// Returns a non-cryptographic hash. It may differ between releases, so compare it only with hashes
/// from the same process.
pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Returns the first 24 hex digits of the SHA-256 of `text`. The result is the same in every
/// release, so it can be used in object names.
pub fn short_hash(text: &str) -> String {
    let hash = ring::digest::digest(&SHA256, text.as_bytes());
    format!("{:.24}", hex::encode(hash))
}
