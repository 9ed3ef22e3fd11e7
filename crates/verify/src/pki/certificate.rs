//! An X.509 certificate.

use jiff::Timestamp;
use x509_parser::prelude::{FromDer, KeyUsage, X509Certificate};

use super::PublicKey;
use crate::{encoding, limits};

/// The parts that every check reads. [`Certificate::parsed`] gives the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pub der: Vec<u8>,
    /// Its subject, for messages.
    pub name: String,
    /// The DER of its subject.
    pub subject: Vec<u8>,
    /// The DER of its issuer.
    pub issuer: Vec<u8>,
    pub key_info: Vec<u8>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    pub is_authority: bool,
    /// How many intermediates may stand below it.
    pub path_length: Option<u32>,
    pub key_usage: Option<KeyUsage>,
    pub purposes: Vec<Purpose>,
}

/// An extended key usage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Tls,
    Mail,
    CodeSigning,
    TimeStamping,
    OcspSigning,
}

impl Certificate {
    pub fn all_from_pem(text: &[u8]) -> Result<Vec<Self>, String> {
        let parse = |block: &pem::Pem| match block.tag() {
            "CERTIFICATE" => Self::from_der(block.contents()),
            other => Err(format!("expected a CERTIFICATE, found {other}")),
        };
        encoding::pem_blocks(text)?.iter().map(parse).collect()
    }

    /// Reads the certificates in a field of an attestor, and names the field in the error.
    pub fn all_in_field(text: &str, field: &str) -> Result<Vec<Self>, String> {
        Self::all_from_pem(text.as_bytes())
            .map_err(|cause| format!("failed to load {field}: {cause}"))
    }

    pub fn from_der(der: &[u8]) -> Result<Self, String> {
        let parsed = parse(der)?;
        let constraints = parsed.basic_constraints().map_err(malformed)?;
        let constraints = constraints.map(|extension| extension.value);
        let key_usage = parsed.key_usage().map_err(malformed)?;
        let validity = parsed.validity();
        Ok(Self {
            der: der.to_vec(),
            name: parsed.subject().to_string(),
            subject: parsed.subject().as_raw().to_vec(),
            issuer: parsed.issuer().as_raw().to_vec(),
            key_info: parsed.public_key().raw.to_vec(),
            not_before: time(validity.not_before),
            not_after: time(validity.not_after),
            is_authority: constraints.is_some_and(|constraints| constraints.ca),
            path_length: constraints.and_then(|constraints| constraints.path_len_constraint),
            key_usage: key_usage.map(|extension| *extension.value),
            purposes: purposes(&parsed)?,
        })
    }

    pub fn parsed(&self) -> Result<X509Certificate<'_>, String> {
        parse(&self.der)
    }

    pub fn key(&self) -> Result<PublicKey, String> {
        PublicKey::from_der(&self.key_info)
    }

    pub fn is_issued_by(&self, issuer: &Self) -> bool {
        self.issuer == issuer.subject && issuer.key().is_ok_and(|key| key.has_signed(&self.der))
    }

    pub fn check_valid_at(&self, time: Timestamp) -> Result<(), String> {
        let (start, end) = (self.not_before, self.not_after);
        if (start..=end).contains(&time) {
            return Ok(());
        }
        let state = if time > end {
            "has expired"
        } else {
            "is not yet valid"
        };
        // Fulcio's certificates have no subject.
        let name = match self.name.as_str() {
            "" => String::new(),
            name => format!(" {name:?}"),
        };
        Err(format!(
            "the certificate{name} {state}: it is valid from {start} to {end}"
        ))
    }
}

/// Saturates, because "never expires" is written as a second that is past jiff's last.
pub fn time(time: x509_parser::time::ASN1Time) -> Timestamp {
    let seconds = time.timestamp();
    let limit = if seconds < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    };
    Timestamp::from_second(seconds).unwrap_or(limit)
}

fn parse(der: &[u8]) -> Result<X509Certificate<'_>, String> {
    if der.len() > limits::DER_BYTES {
        return Err(malformed("it is larger than 64 KiB"));
    }
    match X509Certificate::from_der(der).map_err(malformed)? {
        ([], parsed) => Ok(parsed),
        _ => Err(malformed("data follows it")),
    }
}

fn purposes(parsed: &X509Certificate<'_>) -> Result<Vec<Purpose>, String> {
    let Some(extension) = parsed.extended_key_usage().map_err(malformed)? else {
        return Ok(Vec::new());
    };
    let usage = extension.value;
    let all = [
        (usage.server_auth || usage.client_auth, Purpose::Tls),
        (usage.email_protection, Purpose::Mail),
        (usage.code_signing, Purpose::CodeSigning),
        (usage.time_stamping, Purpose::TimeStamping),
        (usage.ocsp_signing, Purpose::OcspSigning),
    ];
    Ok(all
        .into_iter()
        .filter_map(|(is_set, purpose)| is_set.then_some(purpose))
        .collect())
}

fn malformed(cause: impl std::fmt::Display) -> String {
    format!("malformed certificate: {cause}")
}
