//! Matches the names and extensions of a Fulcio certificate against a keyless attestor.

use std::collections::BTreeMap;
use std::net::IpAddr;

use der::asn1::Utf8StringRef;
use der::{AnyRef, Decode};
use lintel_object::glob;
use lintel_object::go::regexp;
use lintel_object::image::attestor::{Identity, Keyless};
use x509_parser::prelude::GeneralName;

use super::signature::Form;
use crate::pki::Certificate;
use crate::rejection::{Rejection, abridge};

/// The OID of each of Fulcio's extensions is this and a number.
const FULCIO: &str = "1.3.6.1.4.1.57264.1.";
const ISSUER: u32 = 1;
const OTHER_NAME: u32 = 7;
/// From this number on, a value is a DER string and not bare text.
const ISSUER_IN_DER: u32 = 8;
const EXTENSION_NAMES: [(&str, u32); 6] = [
    ("oidcIssuer", ISSUER),
    ("githubWorkflowTrigger", 2),
    ("githubWorkflowSha", 3),
    ("githubWorkflowName", 4),
    ("githubWorkflowRepository", 5),
    ("githubWorkflowRef", 6),
];

/// Who a certificate says that its holder is.
pub struct Holder {
    names: Vec<String>,
    extensions: BTreeMap<u32, String>,
}

impl Holder {
    pub fn of(certificate: &Certificate) -> Result<Self, String> {
        let parsed = certificate.parsed()?;
        let names = parsed.subject_alternative_name();
        let names = names.map_err(|error| format!("malformed certificate: {error}"))?;
        let names = names
            .iter()
            .flat_map(|extension| &extension.value.general_names);

        let mut extensions = BTreeMap::new();
        for extension in parsed.extensions() {
            let Some(number) = fulcio_number(&extension.oid.to_id_string()) else {
                continue;
            };
            let text = if number < ISSUER_IN_DER {
                str::from_utf8(extension.value).ok().map(String::from)
            } else {
                der_string(extension.value)
            };
            extensions.extend(text.map(|text| (number, text)));
        }
        if let Some(issuer) = extensions.get(&ISSUER_IN_DER).cloned() {
            extensions.entry(ISSUER).or_insert(issuer);
        }
        Ok(Self {
            names: names.filter_map(name_as_text).collect(),
            extensions,
        })
    }

    pub fn names(&self) -> String {
        let names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        if names.is_empty() {
            return "a certificate without names".into();
        }
        abridge(&names, ", ")
    }

    pub fn check(&self, keyless: &Keyless, form: Form) -> Result<(), Rejection> {
        let matches = |expected: &str, found: &str| {
            if keyless.has_wildcards {
                glob::matches(expected, found)
            } else {
                expected == found
            }
        };
        self.check_identities(&keyless.identities, form, &matches)?;
        for (key, expected) in &keyless.extensions {
            let found = self.extension(extension_number(key)?);
            if !matches(expected, found) {
                return Err(Rejection::Mismatch(format!(
                    "extension mismatch: expected {expected} for key {key}, received {found}"
                )));
            }
        }
        Ok(())
    }

    fn check_identities(
        &self,
        identities: &[Identity],
        form: Form,
        matches: &impl Fn(&str, &str) -> bool,
    ) -> Result<(), Rejection> {
        let mut first_rejection = None;
        for identity in identities {
            let result = check_complete(identity, form)
                .and_then(|()| self.check_subject(identity, matches))
                .and_then(|()| self.check_issuer(identity, matches));
            match result {
                Ok(()) => return Ok(()),
                Err(rejection) => first_rejection.get_or_insert(rejection),
            };
        }
        first_rejection.map_or(Ok(()), Err)
    }

    fn check_subject(
        &self,
        identity: &Identity,
        matches: &impl Fn(&str, &str) -> bool,
    ) -> Result<(), Rejection> {
        let (text, pattern) = (&identity.subject, &identity.subject_regexp);
        if text.is_empty() && pattern.is_empty() {
            return Ok(());
        }
        if !text.is_empty() && self.names.iter().any(|name| matches(text, name)) {
            return Ok(());
        }
        if !pattern.is_empty() {
            let compiled = compile(pattern, "subjectRegExp")?;
            if self.names.iter().any(|name| compiled.is_match(name)) {
                return Ok(());
            }
        }
        let expected = if text.is_empty() { pattern } else { text };
        Err(mismatch("subject", expected, &self.names()))
    }

    fn check_issuer(
        &self,
        identity: &Identity,
        matches: &impl Fn(&str, &str) -> bool,
    ) -> Result<(), Rejection> {
        let (text, pattern) = (&identity.issuer, &identity.issuer_regexp);
        let issuer = self.extension(ISSUER);
        if !text.is_empty() && !matches(text, issuer) {
            return Err(mismatch("issuer", text, issuer));
        }
        if !pattern.is_empty() && !compile(pattern, "issuerRegExp")?.is_match(issuer) {
            return Err(mismatch("issuer", pattern, issuer));
        }
        Ok(())
    }

    fn extension(&self, number: u32) -> &str {
        self.extensions.get(&number).map_or("", String::as_str)
    }
}

fn check_complete(identity: &Identity, form: Form) -> Result<(), Rejection> {
    let lacks_subject = identity.subject.is_empty() && identity.subject_regexp.is_empty();
    let lacks_issuer = identity.issuer.is_empty() && identity.issuer_regexp.is_empty();
    if form == Form::Bundle && (lacks_subject || lacks_issuer) {
        return Err("to verify a bundle, an identity needs both a subject and an issuer".into());
    }
    Ok(())
}

fn mismatch(what: &str, expected: &str, received: &str) -> Rejection {
    Rejection::Mismatch(format!(
        "{what} mismatch: expected {expected}, received {received}"
    ))
}

fn compile(pattern: &str, field: &str) -> Result<regexp::Regexp, String> {
    regexp::compile(pattern).map_err(|cause| format!("invalid {field} {pattern}: {cause}"))
}

fn extension_number(key: &str) -> Result<u32, String> {
    let named = EXTENSION_NAMES.iter().find(|(name, _)| *name == key);
    named.map(|&(_, number)| number).or_else(|| fulcio_number(key)).ok_or_else(|| {
        format!("invalid certificate extension {key}: use a name such as githubWorkflowRef, or {FULCIO}N")
    })
}

fn fulcio_number(oid: &str) -> Option<u32> {
    oid.strip_prefix(FULCIO)?.parse().ok()
}

fn der_string(der: &[u8]) -> Option<String> {
    Some(Utf8StringRef::from_der(der).ok()?.as_str().into())
}

fn name_as_text(name: &GeneralName<'_>) -> Option<String> {
    match name {
        GeneralName::RFC822Name(text) | GeneralName::URI(text) | GeneralName::DNSName(text) => {
            Some((*text).into())
        }
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
            let address = v4.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        GeneralName::OtherName(oid, value)
            if fulcio_number(&oid.to_id_string()) == Some(OTHER_NAME) =>
        {
            der_string(AnyRef::from_der(value).ok()?.value())
        }
        _ => None,
    }
}
