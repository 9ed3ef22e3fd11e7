//! Helpers that all front ends use to decode and validate a document.

use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Declares structs in which every field may be left out, and an unknown field is an error.
macro_rules! documents {
    ($($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* })*) => {$(
        $(#[$attribute])*
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name { $($fields)* }
    )*};
}
pub(crate) use documents;

/// The top level of a policy document, around a `spec` of type `S`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Envelope<S> {
    #[serde(rename = "apiVersion")]
    _api_version: String,
    #[serde(rename = "kind")]
    _kind: String,
    pub metadata: Metadata,
    pub spec: S,
    #[serde(rename = "status")]
    _status: Option<Value>,
}

/// The fields of `metadata` that must be well-formed.
#[derive(Deserialize)]
pub struct Metadata {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
}

/// Decodes a whole document, and returns its `spec`.
pub fn spec_of<S: DeserializeOwned>(document: &Value) -> Result<S, FieldError> {
    let envelope: Envelope<S> = decode(document, &FieldPath::ROOT)?;
    Ok(envelope.spec)
}

/// The error for a feature that lintel does not implement.
pub fn unsupported(at: &FieldPath, feature: &str) -> FieldError {
    FieldError::new(at, format!("lintel does not support {feature}"))
        .help("leave this policy out, or run it with its own engine")
}

/// Fails with `message` at `at` if `is_invalid`.
pub fn refuse_if(is_invalid: bool, at: &FieldPath, message: &str) -> Result<(), FieldError> {
    if is_invalid {
        Err(FieldError::new(at, message))
    } else {
        Ok(())
    }
}

/// Validates a webhook timeout against the API server's limits.
pub fn validate_timeout(seconds: Option<i64>, at: &FieldPath) -> Result<(), FieldError> {
    refuse_if(
        seconds.is_some_and(|seconds| !(1..=30).contains(&seconds)),
        at,
        "the timeout must be between 1 and 30 seconds",
    )
}

/// Compiles each item of the list at `at`, and passes `compile` the item's own path.
pub fn each<'a, S, T>(
    specs: &'a [S],
    at: &FieldPath,
    compile: impl Fn(&'a S, &FieldPath) -> Result<T, FieldError>,
) -> Result<Vec<T>, FieldError> {
    specs
        .iter()
        .enumerate()
        .map(|(index, spec)| compile(spec, &at.index(index)))
        .collect()
}
