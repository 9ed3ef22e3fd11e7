//! Expressions, compiled once and evaluated over borrowed JSON.

pub mod assertion;
pub mod cel;
pub mod jmespath;
pub mod reads;
pub mod regexp;
mod runtime;
pub mod secrets;
pub mod template;
pub mod variables;

pub use self::runtime::{Error, Kept, Runtime};
