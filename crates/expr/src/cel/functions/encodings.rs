//! Kyverno's libraries that encode and decode: base64, JSON, YAML, gzip and X.509.

use std::io::{self, Read, Write};

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use lintel_object::json;

use super::{Call, EvalResult, Function, Val, function, ok};
use crate::stdlib::{x509, yaml};

pub const ALL: &[Function] = &[
    function("base64.encode", 1..=1, base64_encode),
    function("base64.decode", 1..=1, base64_decode),
    function("json.marshal", 1..=1, |call| {
        ok(json::escape_like_go(&call.json(0)?.to_string()))
    }),
    function("json.encode", 1..=1, |call| ok(call.json(0)?.to_string())),
    function("json.unmarshal", 1..=1, json_unmarshal),
    function("yaml.parse", 1..=1, yaml_parse),
    function("gzip.compress", 1..=1, gzip_compress),
    function("gzip.decompress", 1..=1, gzip_decompress),
    function("x509.decode", 1..=1, x509_decode),
];

/// The most text that `gzip.decompress` gives.
const MAX_DECOMPRESSED_BYTES: usize = 8 << 20;
/// Decompressed text is charged for after each piece of this size.
const DECOMPRESSED_PIECE_BYTES: u64 = 64 << 10;
/// The cost of setting up the tables of a compressor or a decompressor.
const GZIP_SETUP_STEPS: usize = 2_000;

fn base64_encode<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let [Val::Bytes(bytes)] = call.values else {
        return Err(call.no_overload());
    };
    call.meter().spend_on_text(bytes.len())?;
    ok(BASE64_STANDARD.encode(bytes))
}

/// Line breaks are ignored, and padding is optional.
fn base64_decode<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let text = call.text(0)?.replace(['\r', '\n'], "");
    match BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')) {
        Ok(bytes) => Ok(Val::Bytes(bytes.into())),
        Err(_) => Err(call.error("the string is not base64")),
    }
}

fn json_unmarshal<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let value = json::parse(call.text(0)?.as_bytes()).map_err(|error| call.error(error))?;
    call.copy_go_json(&value)
}

fn yaml_parse<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let value = yaml::parse_first_document(call.text(0)?, call.runtime())?;
    call.copy_go_json(&value)
}

fn x509_decode<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match x509::decode_pem(call.text(0)?) {
        Some(fields) => call.copy_go_json(&fields),
        None => Err(call.error("the string is not a PEM certificate or request")),
    }
}

fn gzip_compress<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let text = call.text(0)?;
    // Compressing takes about a step for each byte, but allocates little.
    call.runtime().work(GZIP_SETUP_STEPS + text.len())?;
    match compress(text) {
        Ok(bytes) => Ok(Val::Bytes(bytes.into())),
        Err(error) => Err(call.error(error)),
    }
}

/// The header has no time, so equal texts give equal bytes.
fn compress(text: &str) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes())?;
    encoder.finish()
}

fn gzip_decompress<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let [Val::Bytes(compressed)] = call.values else {
        return Err(call.no_overload());
    };
    call.runtime().work(GZIP_SETUP_STEPS + compressed.len())?;

    let mut decoder = MultiGzDecoder::new(&**compressed);
    let mut bytes = Vec::new();
    loop {
        let mut piece = decoder.by_ref().take(DECOMPRESSED_PIECE_BYTES);
        match piece.read_to_end(&mut bytes) {
            Ok(0) => break,
            Ok(length) => call.meter().spend_on_text(length)?,
            Err(_) => return Err(call.error("the bytes are not gzip")),
        }
        if bytes.len() > MAX_DECOMPRESSED_BYTES {
            return Err(call.error(format_args!(
                "the text is over the limit of {MAX_DECOMPRESSED_BYTES} bytes"
            )));
        }
    }
    call.require(String::from_utf8(bytes).ok(), "the text is not UTF-8")
}
