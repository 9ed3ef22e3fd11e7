//! Reads a COSE_Sign1 message.

use coset::cbor::Value;
use coset::{
    CborSerializable, ContentType, CoseSign1, Header, Label, RegisteredLabelWithPrivate,
    TaggedCborSerializable, iana,
};
use jiff::Timestamp;

use super::envelope::{EXPIRY, Envelope, Protected, SIGNING_SCHEME, SIGNING_TIME, TIMESTAMP};
use crate::pki::{Certificate, JoseAlgorithm};

const X5CHAIN: Label = Label::Int(iana::HeaderParameter::X5Chain as i64);
/// CBOR's tag for seconds since 1970.
const EPOCH_TIME: u64 = 1;

pub fn read(bytes: &[u8]) -> Result<Envelope, String> {
    if has_countersignature(bytes) {
        return Err("COSE countersignatures are not supported".into());
    }
    let message =
        CoseSign1::from_tagged_slice(bytes).map_err(|error| format!("malformed COSE: {error}"))?;
    let chain = match find(&message.unprotected, &X5CHAIN) {
        Some(Value::Array(chain)) => chain.as_slice(),
        Some(single) => std::slice::from_ref(single),
        None => &[],
    };
    let chain = chain
        .iter()
        .map(|der| Certificate::from_der(der.as_bytes().map_or(&[], Vec::as_slice)));
    Ok(Envelope {
        protected: protected(&message.protected.header)?,
        signed: message.tbs_data(&[]),
        chain: chain.collect::<Result<_, _>>()?,
        timestamp: named(&message.unprotected, TIMESTAMP)
            .and_then(Value::as_bytes)
            .cloned(),
        payload: message.payload.unwrap_or_default(),
        signature: message.signature,
    })
}

/// `coset` follows countersignatures to any depth, so nested ones would overflow the stack.
fn has_countersignature(bytes: &[u8]) -> bool {
    let Ok(Value::Tag(_, message)) = Value::from_slice(bytes) else {
        return false;
    };
    let label = Value::from(iana::HeaderParameter::CounterSignature as i64);
    let has_label = |header: &Value| {
        header
            .as_map()
            .is_some_and(|map| map.iter().any(|(key, _)| *key == label))
    };
    let mut headers = message.as_array().into_iter().flatten().take(2);
    headers.any(|header| match header {
        Value::Bytes(protected) => {
            Value::from_slice(protected).is_ok_and(|header| has_label(&header))
        }
        unprotected => has_label(unprotected),
    })
}

fn protected(header: &Header) -> Result<Protected, String> {
    let critical = header.crit.iter().map(|label| match label {
        RegisteredLabelWithPrivate::Text(name) => name.clone(),
        other => format!("{other:?}"),
    });
    let content_type = match &header.content_type {
        Some(ContentType::Text(name)) => name.clone(),
        _ => String::new(),
    };
    Ok(Protected {
        algorithm: header.alg.as_ref().and_then(algorithm),
        content_type,
        critical: critical.collect(),
        signing_scheme: named(header, SIGNING_SCHEME)
            .and_then(Value::as_text)
            .unwrap_or_default()
            .into(),
        signing_time: time(header, SIGNING_TIME)?,
        expiry: time(header, EXPIRY)?,
    })
}

fn algorithm(named: &coset::Algorithm) -> Option<JoseAlgorithm> {
    let coset::Algorithm::Assigned(assigned) = named else {
        return None;
    };
    match assigned {
        iana::Algorithm::PS256 => Some(JoseAlgorithm::Ps256),
        iana::Algorithm::PS384 => Some(JoseAlgorithm::Ps384),
        iana::Algorithm::PS512 => Some(JoseAlgorithm::Ps512),
        iana::Algorithm::ES256 => Some(JoseAlgorithm::Es256),
        iana::Algorithm::ES384 => Some(JoseAlgorithm::Es384),
        iana::Algorithm::ES512 => Some(JoseAlgorithm::Es512),
        _ => None,
    }
}

fn time(header: &Header, name: &str) -> Result<Option<Timestamp>, String> {
    let Some(value) = named(header, name) else {
        return Ok(None);
    };
    let seconds = match value.as_tag() {
        Some((EPOCH_TIME, Value::Integer(seconds))) => i64::try_from(*seconds).ok(),
        _ => None,
    };
    let time = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
    time.map(Some)
        .ok_or_else(|| format!("malformed COSE: {name} is not a time"))
}

fn named<'a>(header: &'a Header, name: &str) -> Option<&'a Value> {
    find(header, &Label::Text(name.into()))
}

fn find<'a>(header: &'a Header, wanted: &Label) -> Option<&'a Value> {
    header
        .rest
        .iter()
        .find(|(label, _)| label == wanted)
        .map(|(_, value)| value)
}
