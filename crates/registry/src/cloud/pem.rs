//! Writes the forms in which key services give a public key as PEM. This is only encoding.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use lintel_object::Fields;
use serde_json::Value;

const INTEGER: u8 = 0x02;
const BIT_STRING: u8 = 0x03;
const NULL: u8 = 0x05;
const OID: u8 = 0x06;
const SEQUENCE: u8 = 0x30;

const RSA_ENCRYPTION: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x01, 0x01];
const EC_PUBLIC_KEY: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x02, 0x01];
const P256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07];
const P384: &[u8] = &[0x2b, 0x81, 0x04, 0x00, 0x22];
const P521: &[u8] = &[0x2b, 0x81, 0x04, 0x00, 0x23];
const ED25519: &[u8] = &[0x2b, 0x65, 0x70];

/// Wraps the DER of a SubjectPublicKeyInfo.
pub fn from_der(der: &[u8]) -> String {
    const BYTES_PER_LINE: usize = 48;

    let mut pem = String::from("-----BEGIN PUBLIC KEY-----\n");
    for line in der.chunks(BYTES_PER_LINE) {
        BASE64_STANDARD.encode_string(line, &mut pem);
        pem.push('\n');
    }
    pem + "-----END PUBLIC KEY-----\n"
}

pub fn from_ed25519(key: &[u8]) -> String {
    key_info(&[element(OID, ED25519)], key)
}

/// Gives `None` unless the JSON Web Key is RSA, or on one of the NIST curves.
pub fn from_jwk(jwk: &Value) -> Option<String> {
    let bytes = |field| {
        let text = jwk.at(&[field]).as_str()?.trim_end_matches('=');
        BASE64_URL_SAFE_NO_PAD.decode(text).ok()
    };
    if jwk.text(&["kty"]).starts_with("RSA") {
        let numbers = [integer(&bytes("n")?), integer(&bytes("e")?)].concat();
        let algorithm = [element(OID, RSA_ENCRYPTION), element(NULL, &[])];
        return Some(key_info(&algorithm, &element(SEQUENCE, &numbers)));
    }

    let (curve, width) = match jwk.text(&["crv"]) {
        "P-256" => (P256, 32_usize),
        "P-384" => (P384, 48),
        "P-521" => (P521, 66),
        _ => return None,
    };
    // The first byte marks a point as uncompressed.
    let mut point = vec![0x04];
    for coordinate in [bytes("x")?, bytes("y")?] {
        point.extend(vec![0; width.checked_sub(coordinate.len())?]);
        point.extend(coordinate);
    }
    let algorithm = [element(OID, EC_PUBLIC_KEY), element(OID, curve)];
    Some(key_info(&algorithm, &point))
}

fn key_info(algorithm: &[Vec<u8>], key: &[u8]) -> String {
    let unused_bits = [0];
    let fields = [
        element(SEQUENCE, &algorithm.concat()),
        element(BIT_STRING, &[&unused_bits, key].concat()),
    ];
    from_der(&element(SEQUENCE, &fields.concat()))
}

/// DER's integers are signed, and as short as they can be.
fn integer(unsigned: &[u8]) -> Vec<u8> {
    let mut digits = without_leading_zeros(unsigned);
    if digits.first().is_none_or(|first| *first >= 0x80) {
        digits.insert(0, 0);
    }
    element(INTEGER, &digits)
}

fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![tag];
    if let Ok(length @ ..0x80) = u8::try_from(content.len()) {
        bytes.push(length);
    } else {
        let length = without_leading_zeros(&content.len().to_be_bytes());
        bytes.push(0x80 | length.len() as u8);
        bytes.extend(length);
    }
    bytes.extend(content);
    bytes
}

fn without_leading_zeros(bytes: &[u8]) -> Vec<u8> {
    bytes
        .iter()
        .copied()
        .skip_while(|byte| *byte == 0)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_web_key_gives_the_pem_that_openssl_writes() {
        let keys: Vec<Value> = serde_json::from_str(include_str!("testdata/keys.json")).unwrap();
        assert_eq!(keys.len(), 4);
        for key in keys {
            assert_eq!(from_jwk(&key).unwrap(), key["pem"]);
        }
    }

    #[test]
    fn a_key_on_another_curve_has_no_pem() {
        let key = serde_json::json!({"kty": "EC", "crv": "P-256K", "x": "AA", "y": "AA"});
        assert_eq!(from_jwk(&key), None);
    }
}
