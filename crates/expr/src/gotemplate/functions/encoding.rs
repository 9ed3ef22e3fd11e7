//! JSON, YAML, base 64 and 32, hashes and ciphers.

use aes::Aes256;
use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeEncrypt, KeyIvInit};
use base64::DecodeError;
use base64::prelude::{BASE64_STANDARD, Engine};
use data_encoding::BASE32;
use lintel_object::{json, yaml};
use ring::digest;
use serde_json::Value;

use super::{Call, Data, Function, Returned, failed, function, made, random};
use crate::Error;
use crate::gotemplate::encryption;

pub const ALL: &[Function] = &[
    function("b64enc", "string", to_base64),
    function("b64dec", "string", from_base64),
    function("b32enc", "string", |call| {
        made(BASE32.encode(call.text(0).as_bytes()))
    }),
    function("b32dec", "string", |call| {
        match BASE32.decode(call.text(0).as_bytes()) {
            Ok(bytes) => as_text(bytes),
            Err(error) => made(format!(
                "illegal base32 data at input byte {}",
                error.position
            )),
        }
    }),
    function("toJson mustToJson", "any", to_json),
    function("toRawJson mustToRawJson", "any", to_raw_json),
    function("toPrettyJson mustToPrettyJson", "any", |call| {
        made(safe_for_html(&format!("{:#}", nested(call)?)))
    }),
    function("fromJson mustFromJson", "string", from_json),
    function("sha1sum", "string", |call| {
        hash(call, &digest::SHA1_FOR_LEGACY_USE_ONLY)
    }),
    function("sha256sum", "string", |call| hash(call, &digest::SHA256)),
    function("sha512sum", "string", |call| hash(call, &digest::SHA512)),
    function("adler32sum", "string", |call| {
        let add = |(low, high), byte| {
            (
                (low + u32::from(byte)) % 65_521,
                (high + low + u32::from(byte)) % 65_521,
            )
        };
        let (low, high) = call.text(0).bytes().fold((1, 0), add);
        made((high << 16 | low).to_string())
    }),
    function("encryptAES", "string string", encrypt),
    function("decryptAES", "string string", decrypt),
    function(
        "bcrypt htpasswd derivePassword genPrivateKey buildCustomCert genCA genCAWithKey genSelfSignedCert \
         genSelfSignedCertWithKey genSignedCert genSignedCertWithKey",
        "any...",
        |call| {
            failed(format!(
                "lintel does not support {}; keep the value in a Secret, and use fromSecret",
                call.name
            ))
        },
    ),
];

pub const FOR_MANIFESTS: &[Function] = &[
    function("base64enc", "string", to_base64),
    function("base64dec", "string", from_base64),
    function("toJSON mustToJSON", "any", to_json),
    function("toRawJSON mustToRawJSON", "any", to_raw_json),
    function("fromJSON mustFromJSON", "string", from_json),
    function("toYAML toYaml", "any", |call| {
        let text = yaml::write_unfolded(&nested(call)?);
        made(text.strip_suffix('\n').unwrap_or(&text))
    }),
    function("fromYAML fromYaml", "string", |call| {
        call.runtime.spend(call.text(0).len())?;
        let value = yaml::first_document(call.text(0))
            .parse_rendered()
            .or_else(|error| failed(format!("yaml: line {} is not valid", error.line)));
        Data::copy_of(&value?, call.runtime)
    }),
    function("protect", "any...", |_| {
        failed("the protect template function is not enabled in this mode")
    }),
];

fn to_base64(call: &Call) -> Returned {
    made(BASE64_STANDARD.encode(call.text(0)))
}

/// As in sprig, bad input decodes to the text of the error.
fn from_base64(call: &Call) -> Returned {
    let text = call.text(0).replace(['\r', '\n'], "");
    let at = match BASE64_STANDARD.decode(&text) {
        Ok(bytes) => return as_text(bytes),
        Err(DecodeError::InvalidByte(at, _) | DecodeError::InvalidLastSymbol(at, _)) => at,
        Err(_) => text.len() / 4 * 4,
    };
    made(format!("illegal base64 data at input byte {at}"))
}

/// To replace the bytes that are no text would corrupt a key in silence.
fn as_text(bytes: Vec<u8>) -> Returned {
    String::from_utf8(bytes).map_or_else(
        |_| failed("the data is not UTF-8 text; leave binary data encoded"),
        made,
    )
}

fn to_json(call: &Call) -> Returned {
    made(safe_for_html(
        &call.any(0).to_json(call.runtime)?.to_string(),
    ))
}

fn to_raw_json(call: &Call) -> Returned {
    made(call.any(0).to_json(call.runtime)?.to_string())
}

fn safe_for_html(json: &str) -> String {
    json.replace('<', "\\u003c")
        .replace('>', "\\u003e")
        .replace('&', "\\u0026")
}

/// The argument, with the indentation of its lines paid for.
fn nested(call: &Call) -> Result<Value, Error> {
    let value = call.any(0).to_json(call.runtime)?;
    call.afford(value.to_string().len(), json::depth(&value))
        .map(|()| value)
}

fn from_json(call: &Call) -> Returned {
    /// Go reads every number as a float.
    fn convert(value: &Value) -> Data {
        match value {
            Value::Number(number) => Data::Float(number.as_f64().unwrap_or(0.0)),
            Value::Array(items) => Data::list(items.iter().map(convert)),
            Value::Object(map) => Data::map(map.iter().map(|(key, value)| (key, convert(value)))),
            other => other.into(),
        }
    }
    call.runtime.spend(call.text(0).len())?;
    match json::parse(call.text(0).as_bytes()) {
        Err(error) if call.is_strict() => failed(error),
        parsed => made(convert(&parsed.unwrap_or_default())),
    }
}

fn hash(call: &Call, algorithm: &'static digest::Algorithm) -> Returned {
    made(hex::encode(digest::digest(
        algorithm,
        call.text(0).as_bytes(),
    )))
}

/// sprig's key is the password itself, cut or padded to size.
fn key(call: &Call) -> Vec<u8> {
    call.text(0).bytes().chain([0; 32]).take(32).collect()
}

fn encrypt(call: &Call) -> Returned {
    if call.text(1).is_empty() {
        return made("");
    }
    let iv = random::bytes(call, 16)?;
    let cipher =
        cbc::Encryptor::<Aes256>::new_from_slices(&key(call), &iv).map_err(Error::invalid)?;
    made(
        BASE64_STANDARD.encode(
            [
                iv,
                cipher.encrypt_padded_vec::<Pkcs7>(call.text(1).as_bytes()),
            ]
            .concat(),
        ),
    )
}

fn decrypt(call: &Call) -> Returned {
    if call.text(1).is_empty() {
        return made("");
    }
    let bytes = BASE64_STANDARD.decode(call.text(1)).unwrap_or_default();
    let plain = bytes
        .split_at_checked(16)
        .and_then(|(iv, rest)| encryption::decrypt(&key(call), iv, rest));
    plain.map_or_else(
        || failed("the text was not encrypted with this password"),
        as_text,
    )
}
