//! Checks that a log entry describes this very signature: its content, its value and its key.
//! Without this, any entry of the log would do for any signature.

use lintel_object::image::attestor::HashAlgorithm;
use serde_json::Value;

use crate::cosign::signature::Content;
use crate::cosign::signer::Signed;
use crate::encoding::{self, from_base64};
use crate::pki::{self, Certificate, PublicKey};

pub fn check(body: &[u8], content: &Content, signed: &Signed<'_>) -> Result<(), String> {
    let body: Value = encoding::json(body, "log entry")?;
    let (kind, version) = (text(&body, "/kind"), text(&body, "/apiVersion"));
    let spec = body.get("spec").unwrap_or(&Value::Null);
    let statement = match content {
        Content::Envelope(envelope) => Some(envelope.statement()),
        Content::SimpleSigning(_) | Content::Artifact(_) => None,
    };
    let is_value = |value: Option<Vec<u8>>| value.as_deref() == Some(signed.value);

    let matches = match (kind, version) {
        ("hashedrekord" | "rekord", "0.0.1") => {
            is_hash_of(spec, "/data/hash", Some(content.signed_bytes()))
                && is_value(bytes(spec, "/signature/content"))
                && is_signer_in_pem(bytes(spec, "/signature/publicKey/content"), signed)
        }
        ("hashedrekord", "0.0.2") => {
            let spec = spec.get("hashedRekordV002").unwrap_or(&Value::Null);
            let algorithm = hash_algorithm(text(spec, "/data/algorithm"));
            let digest = algorithm.map(|algorithm| pki::hash(algorithm, content.signed_bytes()));
            let certificate = bytes(spec, "/signature/verifier/x509Certificate/rawBytes");
            let verifier =
                certificate.or_else(|| bytes(spec, "/signature/verifier/publicKey/rawBytes"));
            digest.is_some_and(|digest| Some(digest) == bytes(spec, "/data/digest"))
                && is_value(bytes(spec, "/signature/content"))
                && verifier.is_some_and(|der| is_signer(&der, signed))
        }
        ("dsse", "0.0.1") => {
            is_hash_of(spec, "/payloadHash", statement)
                && list(spec, "/signatures").iter().any(|logged| {
                    is_value(bytes(logged, "/signature"))
                        && is_signer_in_pem(bytes(logged, "/verifier"), signed)
                })
        }
        // It has no field for the signature, but the hash of the whole envelope covers that.
        ("intoto", "0.0.1") => {
            is_hash_of(spec, "/content/hash", content.envelope_json())
                && is_signer_in_pem(bytes(spec, "/publicKey"), signed)
        }
        ("intoto", "0.0.2") => {
            is_hash_of(spec, "/content/payloadHash", statement)
                && list(spec, "/content/envelope/signatures")
                    .iter()
                    .any(|logged| {
                        // This kind encodes the envelope's base64 once more.
                        let value = bytes(logged, "/sig")
                            .and_then(|inner| from_base64(str::from_utf8(&inner).ok()?));
                        is_value(value) && is_signer_in_pem(bytes(logged, "/publicKey"), signed)
                    })
        }
        _ => {
            return Err(format!(
                "log entries of kind {kind} {version} are not supported: sign again with a current cosign"
            ));
        }
    };
    if !matches {
        return Err("the log entry is for another signature".into());
    }
    Ok(())
}

pub fn hash_name(algorithm: HashAlgorithm) -> &'static str {
    match algorithm {
        HashAlgorithm::Sha256 => "sha256",
        HashAlgorithm::Sha384 => "sha384",
        HashAlgorithm::Sha512 => "sha512",
    }
}

fn hash_algorithm(name: &str) -> Option<HashAlgorithm> {
    match name {
        "sha256" | "SHA2_256" => Some(HashAlgorithm::Sha256),
        "sha384" | "SHA2_384" => Some(HashAlgorithm::Sha384),
        "sha512" | "SHA2_512" => Some(HashAlgorithm::Sha512),
        _ => None,
    }
}

/// Whether the `algorithm` and `value` at `pointer` are a hash of `content`.
fn is_hash_of(spec: &Value, pointer: &str, content: Option<&[u8]>) -> bool {
    let hash = spec.pointer(pointer).unwrap_or(&Value::Null);
    let both = hash_algorithm(text(hash, "/algorithm")).zip(content);
    both.is_some_and(|(algorithm, content)| {
        hex::encode(pki::hash(algorithm, content)) == text(hash, "/value")
    })
}

fn is_signer_in_pem(pem: Option<Vec<u8>>, signed: &Signed<'_>) -> bool {
    let blocks = pem
        .and_then(|pem| encoding::pem_blocks(&pem).ok())
        .unwrap_or_default();
    blocks
        .first()
        .is_some_and(|block| is_signer(block.contents(), signed))
}

/// `der` is a certificate or a key.
fn is_signer(der: &[u8], signed: &Signed<'_>) -> bool {
    if signed.is_certificate_carried {
        return signed
            .certificate
            .is_some_and(|certificate| certificate.der == der);
    }
    let key = PublicKey::from_der(der).or_else(|_| Certificate::from_der(der)?.key());
    key.is_ok_and(|key| key == signed.key)
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

fn bytes(value: &Value, pointer: &str) -> Option<Vec<u8>> {
    from_base64(value.pointer(pointer)?.as_str()?)
}

fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value
        .pointer(pointer)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}
