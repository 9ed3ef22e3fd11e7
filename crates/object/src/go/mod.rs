//! Formats from Go's standard library that appear in objects and policies.
//!
//! They must match Go's behaviour exactly, which rules out the usual Rust crates. The modules are
//! independent of each other: each takes text in one format and parses or normalizes it.

pub mod duration;
pub(crate) mod path;
pub mod regexp;
pub mod time;
