//! From one representation to another.

use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::{json, yaml};
use md5::{Digest, Md5};
use ring::digest;
use serde_json::Value;

use super::{Call, Function, Returned, function, made};
use crate::{Error, Runtime};

pub const ALL: &[Function] = &[
    function(
        "base64_decode(string) string",
        "The text that standard base64 holds.",
        base64_decode,
    ),
    function(
        "base64_encode(string) string",
        "Standard base64, padded.",
        |call| made(BASE64_STANDARD.encode(call.text(0)?)),
    ),
    function("md5(string) string", "The MD5 hash in hex.", |call| {
        made(hex::encode(Md5::digest(call.text(0)?)))
    }),
    function(
        "parse_json(string) any",
        "The value that JSON text holds.",
        |call| {
            made(
                json::parse(call.text(0)?.as_bytes())
                    .map_err(|error| Error::invalid(format!("the text is not JSON: {error}")))?,
            )
        },
    ),
    function(
        "parse_yaml(string) any",
        "The value that YAML text holds.",
        |call| made(first_document(call.text(0)?, call.runtime())?),
    ),
    function("sha1(string) string", "The SHA-1 hash in hex.", |call| {
        hash(&call, &digest::SHA1_FOR_LEGACY_USE_ONLY)
    }),
    function(
        "sha256(string) string",
        "The SHA-256 hash in hex.",
        |call| hash(&call, &digest::SHA256),
    ),
    function(
        "to_boolean(string) boolean",
        "`true` or `false`, in any case.",
        |call| {
            made(
                call.text(0)?
                    .to_lowercase()
                    .parse::<bool>()
                    .map_err(|_| call.wrong(0, "'true' or 'false'"))?,
            )
        },
    ),
    function(
        "to_number(any) number",
        "A number, or null if it is none.",
        |call| {
            let number = call
                .json(0)
                .and_then(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()));
            made(number.map_or(Value::Null, json::number))
        },
    ),
    function(
        "to_string(any) string",
        "A string as it is, anything else as JSON.",
        |mut call| made(json::text(&*call.take(0).into_json(call.runtime())?)),
    ),
];

fn hash<'a>(call: &Call<'_, 'a>, algorithm: &'static digest::Algorithm) -> Returned<'a> {
    made(hex::encode(digest::digest(
        algorithm,
        call.text(0)?.as_bytes(),
    )))
}

/// Go passes over line breaks and stray bits at the end.
fn base64_decode<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    let engine = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    let bytes = engine
        .decode(call.text(0)?.replace(['\r', '\n'], ""))
        .map_err(|_| call.wrong(0, "valid base64"))?;
    made(String::from_utf8_lossy(&bytes))
}

pub fn first_document(text: &str, runtime: &Runtime) -> Result<Value, Error> {
    runtime.spend(text.len())?;
    let mut documents = yaml::split(text)
        .into_iter()
        .map(|document| document.parse(yaml::DuplicateKeys::LastWins));
    let first = documents
        .find(|parsed| !matches!(parsed, Ok(Value::Null)))
        .unwrap_or(Ok(Value::Null));
    first.map_err(|error| {
        Error::invalid(format!("the text is not YAML, at its line {}", error.line))
    })
}
