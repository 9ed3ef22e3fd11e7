//! The compare engine: how does what was found differ from what is wanted?
//!
//! Every dialect's answer is a list of [`Difference`]s, and the corrected object where there is
//! one. Denials, JSON patches, warnings and test results are views of that list.

pub mod compliance;
mod diff;
mod difference;
pub mod json_patch;
pub mod merge;
pub mod operator;
pub mod pattern;
pub mod pod_security;
#[cfg(test)]
pub mod samples;
mod scalar;

pub use self::diff::{diff, to_patch};
pub use self::difference::{Difference, Disclosure, Wanted};
