//! Compares Kubernetes objects with what a policy expects, and patches them.
//!
//! ```text
//! object + validation pattern  --pattern.rs, scalar.rs--> Differences
//! object + Pod Security level  --pod_security/----------> Differences
//! object + OCM object template --compliance/------------> Differences, and a compliant object
//! object + patch               --merge/, json_patch.rs--> a patched object
//! object + patched object      --diff.rs----------------> Differences, and a JSON Patch
//! key + value of a condition   --operator.rs------------> true or false
//! ```
//!
//! Denials, JSON patches, warnings and test results are all rendered from lists of [`Difference`]s,
//! which `difference.rs` defines.

#![cfg_attr(
    test,
    allow(clippy::disallowed_methods, reason = "tests may read files")
)]

pub mod compliance;
mod diff;
mod difference;
pub mod json_patch;
pub mod merge;
pub mod operator;
pub mod pattern;
pub mod pod_security;
mod scalar;
#[cfg(test)]
mod testing;

pub use self::diff::{diff, to_json_patch};
pub use self::difference::{Difference, Disclosure, Expected};
