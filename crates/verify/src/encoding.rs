//! JSON, base64 and PEM, as signatures use them.

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use lintel_object::json::{estimate_parsed_bytes, text};
use serde::de::{DeserializeOwned, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::limits;

/// Parses JSON that has few enough lists and maps. `what` names it in the error.
pub fn json<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T, String> {
    let structure = estimate_parsed_bytes(bytes).saturating_sub(bytes.len());
    if structure > limits::JSON_STRUCTURE_BYTES {
        return Err(format!("malformed {what}: it has too many values"));
    }
    large_json(bytes, what)
}

/// Parses JSON of any shape, for a `T` that keeps little of it.
pub fn large_json<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T, String> {
    serde_json::from_slice(bytes).map_err(|error| format!("malformed {what}: {error}"))
}

/// Decodes either alphabet, with or without padding, as DSSE and protobuf's JSON allow.
pub fn from_base64(text: &str) -> Option<Vec<u8>> {
    let config =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let alphabet = if text.contains(['-', '_']) {
        &URL_SAFE
    } else {
        &STANDARD
    };
    let engine = GeneralPurpose::new(alphabet, config);
    if text.contains('\n') {
        return engine.decode(text.replace(['\r', '\n'], "")).ok();
    }
    engine.decode(text).ok()
}

pub fn to_base64(bytes: impl AsRef<[u8]>) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

/// Returns the blocks of PEM text, or of the base64 of PEM text.
pub fn pem_blocks(text: &[u8]) -> Result<Vec<pem::Pem>, String> {
    let decoded = str::from_utf8(text)
        .ok()
        .and_then(|text| from_base64(text.trim()));
    let blocks = pem::parse_many(decoded.as_deref().unwrap_or(text));
    match blocks {
        Ok(blocks) if blocks.is_empty() => Err("it has no PEM block".into()),
        Ok(blocks) => Ok(blocks),
        Err(error) => Err(format!("its PEM is malformed: {error}")),
    }
}

pub fn to_pem(label: &str, der: &[u8]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), config)
}

/// Bytes that JSON holds as base64.
#[derive(Default)]
pub struct Base64(pub Vec<u8>);

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = from_base64(&String::deserialize(deserializer)?);
        bytes
            .map(Self)
            .ok_or_else(|| D::Error::custom("invalid base64"))
    }
}

/// Bytes that JSON holds as hex.
pub struct Hex(pub Vec<u8>);

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = hex::decode(String::deserialize(deserializer)?);
        bytes.map(Self).map_err(D::Error::custom)
    }
}

/// A number, which protobuf's JSON may put in quotes.
#[derive(Default)]
pub struct Integer(pub u64);

impl<'de> Deserialize<'de> for Integer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        text(&value).parse().map(Self).map_err(D::Error::custom)
    }
}

/// How many values a part of a document holds, counted without keeping them.
pub struct ValueCount(pub usize);

impl<'de> Deserialize<'de> for ValueCount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(1))
    }
}

impl<'de> Visitor<'de> for ValueCount {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(Self(count)) = list.next_element()? {
            self.0 += count;
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, Self(count))) = map.next_entry()? {
            self.0 += count;
        }
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }
}

/// A key or a certificate in Sigstore's protobuf messages.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RawBytes {
    pub raw_bytes: Base64,
}

#[derive(Deserialize)]
pub struct CertificateList {
    pub certificates: Vec<RawBytes>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogId {
    pub key_id: Base64,
}
