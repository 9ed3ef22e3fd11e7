//! Reads a JWS in its flattened JSON form.

use jiff::Timestamp;
use serde::Deserialize;

use super::envelope::{Envelope, Protected};
use crate::encoding::{self, Base64};
use crate::pki::{Certificate, JoseAlgorithm};

pub fn read(json: &[u8]) -> Result<Envelope, String> {
    let jws: Jws = encoding::json(json, "JWS")?;
    let decode = |text: &str| encoding::from_base64(text).ok_or("malformed JWS: invalid base64");
    let header: ProtectedHeader = encoding::json(&decode(&jws.protected)?, "JWS header")?;
    let chain = jws
        .header
        .x5c
        .iter()
        .map(|der| Certificate::from_der(&der.0));
    Ok(Envelope {
        protected: Protected {
            algorithm: algorithm(&header.alg),
            content_type: header.cty,
            critical: header.crit,
            signing_scheme: header.signing_scheme,
            signing_time: header.signing_time,
            expiry: header.expiry,
        },
        payload: decode(&jws.payload)?,
        signed: format!("{}.{}", jws.protected, jws.payload).into_bytes(),
        signature: jws.signature.0,
        chain: chain.collect::<Result<_, _>>()?,
        timestamp: jws.header.timestamp.map(|token| token.0),
    })
}

fn algorithm(name: &str) -> Option<JoseAlgorithm> {
    match name {
        "PS256" => Some(JoseAlgorithm::Ps256),
        "PS384" => Some(JoseAlgorithm::Ps384),
        "PS512" => Some(JoseAlgorithm::Ps512),
        "ES256" => Some(JoseAlgorithm::Es256),
        "ES384" => Some(JoseAlgorithm::Es384),
        "ES512" => Some(JoseAlgorithm::Es512),
        _ => None,
    }
}

#[derive(Deserialize)]
struct Jws {
    protected: String,
    payload: String,
    header: UnprotectedHeader,
    signature: Base64,
}

#[derive(Deserialize)]
struct UnprotectedHeader {
    x5c: Vec<Base64>,
    #[serde(rename = "io.cncf.notary.timestampSignature")]
    timestamp: Option<Base64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProtectedHeader {
    alg: String,
    cty: String,
    crit: Vec<String>,
    #[serde(rename = "io.cncf.notary.signingScheme")]
    signing_scheme: String,
    #[serde(rename = "io.cncf.notary.signingTime")]
    signing_time: Option<Timestamp>,
    #[serde(rename = "io.cncf.notary.expiry")]
    expiry: Option<Timestamp>,
}
