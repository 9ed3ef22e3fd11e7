//! Functions for JSON, YAML, base64, base32, hashes and encryption.

use aes::Aes256;
use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeEncrypt, KeyIvInit};
use base64::DecodeError;
use base64::prelude::{BASE64_STANDARD, Engine};
use data_encoding::BASE32;
use lintel_object::{json, yaml};
use serde_json::Value;

use super::{Call, CallResult, Data, Function, fail, function, ok, random};
use crate::Error;
use crate::gotemplate::encryption::{self, IV_BYTES};
use crate::stdlib::hash;

pub const ALL: &[Function] = &[
    function("b64enc", "string", to_base64),
    function("b64dec", "string", from_base64),
    function("b32enc", "string", |call| {
        ok(BASE32.encode(call.text(0).as_bytes()))
    }),
    function("b32dec", "string", from_base32),
    function("toJson mustToJson", "any", to_json),
    function("toRawJson mustToRawJson", "any", to_raw_json),
    function("toPrettyJson mustToPrettyJson", "any", to_pretty_json),
    function("fromJson mustFromJson", "string", from_json),
    function("sha1sum", "string", |call| ok(hash::sha1(call.text(0)))),
    function("sha256sum", "string", |call| ok(hash::sha256(call.text(0)))),
    function("sha512sum", "string", |call| ok(hash::sha512(call.text(0)))),
    function("adler32sum", "string", |call| {
        ok(adler32(call.text(0)).to_string())
    }),
    function("encryptAES", "string string", encrypt),
    function("decryptAES", "string string", decrypt),
    function(
        "bcrypt htpasswd derivePassword genPrivateKey buildCustomCert genCA genCAWithKey \
         genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey",
        "any...",
        unsupported,
    ),
];

/// The functions that Open Cluster Management adds.
pub const OCM: &[Function] = &[
    function("base64enc", "string", to_base64),
    function("base64dec", "string", from_base64),
    function("toJSON mustToJSON", "any", to_json),
    function("toRawJSON mustToRawJSON", "any", to_raw_json),
    function("fromJSON mustFromJSON", "string", from_json),
    function("toYAML toYaml", "any", to_yaml),
    function("fromYAML fromYaml", "string", from_yaml),
    function("protect", "any...", |_| {
        fail("the protect template function is not enabled in this mode")
    }),
];

fn unsupported(call: &Call) -> CallResult {
    fail(format!(
        "lintel does not support {}; keep the value in a Secret, and use fromSecret",
        call.name
    ))
}

fn to_base64(call: &Call) -> CallResult {
    ok(BASE64_STANDARD.encode(call.text(0)))
}

/// As in sprig, invalid input does not fail, but decodes to the text of the error.
fn from_base64(call: &Call) -> CallResult {
    let text = call.text(0).replace(['\r', '\n'], "");
    let offset = match BASE64_STANDARD.decode(&text) {
        Ok(bytes) => return utf8_text(bytes),
        Err(DecodeError::InvalidByte(offset, _) | DecodeError::InvalidLastSymbol(offset, _)) => {
            offset
        }
        // The start of the last, incomplete group of four.
        Err(_) => text.len() / 4 * 4,
    };
    ok(format!("illegal base64 data at input byte {offset}"))
}

fn from_base32(call: &Call) -> CallResult {
    match BASE32.decode(call.text(0).as_bytes()) {
        Ok(bytes) => utf8_text(bytes),
        Err(error) => ok(format!(
            "illegal base32 data at input byte {}",
            error.position
        )),
    }
}

/// Fails for invalid UTF-8, because replacing the invalid bytes would silently corrupt a key.
fn utf8_text(bytes: Vec<u8>) -> CallResult {
    match String::from_utf8(bytes) {
        Ok(text) => ok(text),
        Err(_) => fail("the data is not UTF-8 text; leave binary data encoded"),
    }
}

fn to_json(call: &Call) -> CallResult {
    let value = call.value(0).to_json(call.runtime)?;
    ok(lintel_object::json::escape_like_go(&value.to_string()))
}

fn to_raw_json(call: &Call) -> CallResult {
    ok(call.value(0).to_json(call.runtime)?.to_string())
}

fn to_pretty_json(call: &Call) -> CallResult {
    let value = value_to_indent(call)?;
    ok(lintel_object::json::escape_like_go(&format!("{value:#}")))
}

/// Returns the argument as JSON, and charges in advance for printing it with indentation.
fn value_to_indent(call: &Call) -> Result<Value, Error> {
    let value = call.value(0).to_json(call.runtime)?;
    call.spend_on_copies(value.to_string().len(), json::depth(&value))?;
    Ok(value)
}

fn from_json(call: &Call) -> CallResult {
    let text = call.text(0);
    call.runtime.spend(text.len())?;
    match json::parse(text.as_bytes()) {
        Ok(value) => Ok(with_float_numbers(&value)),
        Err(error) if call.is_must_variant() => fail(error),
        Err(_) => Ok(Data::Nil),
    }
}

/// Go decodes every JSON number as a float.
fn with_float_numbers(value: &Value) -> Data {
    match value {
        Value::Number(number) => Data::Float(number.as_f64().unwrap_or(0.0)),
        Value::Array(items) => Data::list(items.iter().map(with_float_numbers)),
        Value::Object(map) => Data::map(
            map.iter()
                .map(|(key, value)| (key, with_float_numbers(value))),
        ),
        other => other.into(),
    }
}

fn to_yaml(call: &Call) -> CallResult {
    let text = yaml::write_unfolded(&value_to_indent(call)?);
    ok(text.strip_suffix('\n').unwrap_or(&text))
}

fn from_yaml(call: &Call) -> CallResult {
    let text = call.text(0);
    call.runtime.spend(text.len())?;
    match yaml::first_document(text).parse_rendered() {
        Ok(value) => Data::copy_from_json(&value, call.runtime),
        Err(error) => fail(format!("yaml: line {} is not valid", error.line)),
    }
}

fn adler32(text: &str) -> u32 {
    const MODULUS: u32 = 65_521;

    let mut low = 1;
    let mut high = 0;
    for byte in text.bytes() {
        low = (low + u32::from(byte)) % MODULUS;
        high = (high + low) % MODULUS;
    }
    (high << 16) | low
}

/// sprig uses the password itself as the key, truncated or padded with zeros to 32 bytes.
fn aes_key(password: &str) -> Vec<u8> {
    password.bytes().chain([0; 32]).take(32).collect()
}

/// `encryptAES PASSWORD TEXT` returns a random IV and the ciphertext, in base64.
fn encrypt(call: &Call) -> CallResult {
    let plaintext = call.text(1);
    if plaintext.is_empty() {
        return ok("");
    }

    let iv = random::bytes(call, IV_BYTES)?;
    let cipher = cbc::Encryptor::<Aes256>::new_from_slices(&aes_key(call.text(0)), &iv)
        .map_err(Error::invalid)?;
    let ciphertext = cipher.encrypt_padded_vec::<Pkcs7>(plaintext.as_bytes());
    ok(BASE64_STANDARD.encode([iv, ciphertext].concat()))
}

fn decrypt(call: &Call) -> CallResult {
    let encoded = call.text(1);
    if encoded.is_empty() {
        return ok("");
    }

    let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    if let Some((iv, ciphertext)) = bytes.split_at_checked(IV_BYTES)
        && let Some(plaintext) = encryption::decrypt(&aes_key(call.text(0)), iv, ciphertext)
    {
        return utf8_text(plaintext);
    }
    fail("the text was not encrypted with this password")
}
