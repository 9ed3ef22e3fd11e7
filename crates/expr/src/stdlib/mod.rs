//! Building blocks that more than one expression language uses.
//!
//! Each language's `functions/` folder reads the arguments, calls a helper here, and words its own
//! errors. Nothing here depends on the value type of any language.

pub mod hash;
pub mod random;
pub mod time;
pub mod x509;
pub mod yaml;

use lintel_object::{MAX_DEPTH, json};
use serde_json::Value;

use crate::Error;

/// Rejects a value that is nested deeper than parsed input may be. Rules could otherwise build
/// values of any depth.
pub fn within_depth(value: Value) -> Result<Value, Error> {
    if json::depth(&value) > MAX_DEPTH {
        return Err(Error::invalid(format!(
            "the value is nested more than {MAX_DEPTH} levels deep"
        )));
    }
    Ok(value)
}
