//! Formats of Go's standard library that appear in objects and policies. They must agree with Go
//! exactly, so no Rust crate can stand in for them.

pub mod duration;
pub mod regexp;
pub mod time;
