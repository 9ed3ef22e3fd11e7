//! YAML parsing for Kyverno's `parse_yaml` and `yaml.parse`.

use lintel_object::yaml;
use serde_json::Value;

use crate::{Error, Runtime};

/// Parses the first document that is not null, or returns null. The last of repeated keys wins.
pub fn parse_first_document(text: &str, runtime: &Runtime) -> Result<Value, Error> {
    runtime.spend(text.len())?;

    for document in yaml::split(text) {
        let value = document
            .parse(yaml::DuplicateKeys::LastWins)
            .map_err(|error| {
                Error::invalid(format!("the text is not YAML, at its line {}", error.line))
            })?;
        if !value.is_null() {
            return Ok(value);
        }
    }
    Ok(Value::Null)
}
