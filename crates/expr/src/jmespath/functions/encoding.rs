//! Functions that encode, decode, hash and convert values.

use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::json;
use serde_json::Value;

use super::{Call, EvalResult, Function, function, ok};
use crate::Error;
use crate::stdlib::{hash, yaml};

pub const ALL: &[Function] = &[
    function(
        "base64_decode(string) string",
        "The text that standard base64 holds.",
        base64_decode,
    ),
    function(
        "base64_encode(string) string",
        "Standard base64, padded.",
        |call| ok(BASE64_STANDARD.encode(call.text(0)?)),
    ),
    function("md5(string) string", "The MD5 hash in hex.", |call| {
        ok(hash::md5(call.text(0)?))
    }),
    function(
        "parse_json(string) any",
        "The value that JSON text holds.",
        parse_json,
    ),
    function(
        "parse_yaml(string) any",
        "The value that YAML text holds.",
        |call| ok(yaml::parse_first_document(call.text(0)?, call.runtime())?),
    ),
    function("sha1(string) string", "The SHA-1 hash in hex.", |call| {
        ok(hash::sha1(call.text(0)?))
    }),
    function(
        "sha256(string) string",
        "The SHA-256 hash in hex.",
        |call| ok(hash::sha256(call.text(0)?)),
    ),
    function(
        "to_boolean(string) boolean",
        "`true` or `false`, in any case.",
        to_boolean,
    ),
    function(
        "to_number(any) number",
        "A number, or null if it is none.",
        to_number,
    ),
    function(
        "to_string(any) string",
        "A string as it is, anything else as JSON.",
        to_string,
    ),
];

/// Like Go's decoder, this ignores line breaks and non-zero trailing bits.
fn base64_decode<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, config)
        .decode(call.text(0)?.replace(['\r', '\n'], ""))
        .map_err(|_| call.argument_error(0, "valid base64"))?;
    ok(String::from_utf8_lossy(&bytes))
}

fn parse_json<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    match json::parse(call.text(0)?.as_bytes()) {
        Ok(value) => ok(value),
        Err(error) => Err(Error::invalid(format!("the text is not JSON: {error}"))),
    }
}

fn to_boolean<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    match call.text(0)?.to_lowercase().as_str() {
        "true" => ok(true),
        "false" => ok(false),
        _ => Err(call.argument_error(0, "'true' or 'false'")),
    }
}

fn to_number<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let number = match call.json(0) {
        Some(Value::Number(number)) => number.as_f64(),
        Some(Value::String(text)) => text.parse().ok(),
        _ => None,
    };
    ok(number.map_or(Value::Null, json::number))
}

fn to_string<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    let value = call.take(0).into_json(call.runtime())?;
    ok(json::text(&value))
}
