//! Certificates and signing requests, under the field names of Go's `crypto/x509`.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::json::{number, overlay};
use serde_json::{Value, json};
use x509_parser::num_bigint::BigUint;
use x509_parser::oid_registry::Oid;
use x509_parser::prelude::*;
use x509_parser::public_key::PublicKey;

use super::{Call, Function, Returned, function, made};

pub const ALL: &[Function] = &[function(
    "x509_decode(string) object",
    "The fields of a PEM certificate or signing request.",
    decode,
)];

fn decode<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    made(
        fields(call.text(0)?)
            .ok_or_else(|| call.wrong(0, "a PEM certificate or certificate request"))?,
    )
}

pub fn fields(text: &str) -> Option<Value> {
    parse_x509_pem(text.as_bytes())
        .ok()
        .and_then(|(_, pem)| match pem.label.as_str() {
            "CERTIFICATE" => Some(certificate(&pem.parse_x509().ok()?, &pem.contents)),
            "CERTIFICATE REQUEST" => Some(request(
                &X509CertificationRequest::from_der(&pem.contents).ok()?.1,
                &pem.contents,
            )),
            _ => None,
        })
}

fn certificate(certificate: &X509Certificate, der: &[u8]) -> Value {
    let moment = |time: ASN1Time| {
        jiff::Timestamp::from_second(time.timestamp())
            .map(|time| time.to_string())
            .ok()
    };
    let extension = |it: &X509Extension| json!({"Id": arcs(&it.oid), "Critical": it.critical, "Value": base64(it.value)});
    let mut fields = json!({
        "Version": certificate.version().0 + 1,
        "SerialNumber": certificate.serial.to_string().parse().map(number).ok(),
        "Issuer": name(certificate.issuer()),
        "RawIssuer": base64(certificate.issuer().as_raw()),
        "RawTBSCertificate": base64(certificate.tbs_certificate.as_ref()),
        "NotBefore": moment(certificate.validity().not_before),
        "NotAfter": moment(certificate.validity().not_after),
        "Extensions": list(certificate.extensions().iter().map(extension)),
        "KeyUsage": 0, "ExtKeyUsage": null, "SubjectKeyId": null, "AuthorityKeyId": null,
        "BasicConstraintsValid": false, "IsCA": false, "MaxPathLen": 0, "MaxPathLenZero": false,
    });
    let signature = (
        &certificate.signature_algorithm.algorithm,
        certificate.signature_value.data.as_ref(),
    );
    overlay(
        &mut fields,
        &common(
            der,
            certificate.subject(),
            certificate.public_key(),
            signature,
        ),
    );
    for it in certificate.extensions().iter() {
        overlay(&mut fields, &extension_fields(it.parsed_extension()));
    }
    fields
}

fn request(request: &X509CertificationRequest, der: &[u8]) -> Value {
    let info = &request.certification_request_info;
    let signature = (
        &request.signature_algorithm.algorithm,
        request.signature_value.data.as_ref(),
    );
    let mut fields = common(der, &info.subject, &info.subject_pki, signature);
    overlay(&mut fields, &json!({"Version": info.version.0}));
    for it in request.requested_extensions().into_iter().flatten() {
        overlay(&mut fields, &extension_fields(it));
    }
    fields
}

fn common(
    der: &[u8],
    subject: &X509Name,
    key: &SubjectPublicKeyInfo,
    (algorithm, signature): (&Oid, &[u8]),
) -> Value {
    /// In the order of Go's constants, which start at 3.
    const SIGNATURES: [&str; 10] = [
        "1.2.840.113549.1.1.5",
        "1.2.840.113549.1.1.11",
        "1.2.840.113549.1.1.12",
        "1.2.840.113549.1.1.13",
        "1.2.840.10040.4.3",
        "2.16.840.1.101.3.4.3.2",
        "1.2.840.10045.4.1",
        "1.2.840.10045.4.3.2",
        "1.2.840.10045.4.3.3",
        "1.2.840.10045.4.3.4",
    ];
    let (key_algorithm, public_key) = match key.parsed() {
        Ok(PublicKey::RSA(rsa)) => (
            1,
            json!({"N": BigUint::from_bytes_be(rsa.modulus).to_string(), "E": rsa.try_exponent().ok()}),
        ),
        Ok(PublicKey::EC(_)) => (3, Value::Null),
        _ => (0, Value::Null),
    };
    json!({
        "Raw": base64(der),
        "Subject": name(subject),
        "RawSubject": base64(subject.as_raw()),
        "RawSubjectPublicKeyInfo": base64(key.raw),
        "PublicKey": public_key,
        "PublicKeyAlgorithm": key_algorithm,
        "Signature": base64(signature),
        "SignatureAlgorithm": SIGNATURES.iter().position(|known| *known == algorithm.to_id_string()).map_or(0, |at| at + 3),
        "DNSNames": null, "EmailAddresses": null, "IPAddresses": null,
    })
}

fn extension_fields(extension: &ParsedExtension) -> Value {
    match extension {
        ParsedExtension::BasicConstraints(constraints) => json!({
            "BasicConstraintsValid": true,
            "IsCA": constraints.ca,
            "MaxPathLen": constraints.path_len_constraint.map_or(-1, i64::from),
            "MaxPathLenZero": constraints.path_len_constraint == Some(0),
        }),
        ParsedExtension::KeyUsage(usage) => json!({"KeyUsage": usage.flags}),
        ParsedExtension::ExtendedKeyUsage(it) => {
            let uses = [
                (it.any, 0),
                (it.server_auth, 1),
                (it.client_auth, 2),
                (it.code_signing, 3),
                (it.email_protection, 4),
            ];
            let uses = uses
                .into_iter()
                .chain([(it.time_stamping, 8), (it.ocsp_signing, 9)]);
            json!({"ExtKeyUsage": list(uses.filter(|(is_set, _)| *is_set).map(|(_, code)| code))})
        }
        ParsedExtension::SubjectKeyIdentifier(id) => json!({"SubjectKeyId": base64(id.0)}),
        ParsedExtension::AuthorityKeyIdentifier(it) => {
            json!({"AuthorityKeyId": it.key_identifier.as_ref().map(|id| base64(id.0))})
        }
        ParsedExtension::SubjectAlternativeName(alternatives) => {
            let named = |field| {
                list(
                    alternatives
                        .general_names
                        .iter()
                        .filter_map(alternative)
                        .filter(|it| it.0 == field)
                        .map(|it| it.1),
                )
            };
            ["DNSNames", "EmailAddresses", "IPAddresses"]
                .into_iter()
                .map(|field| (field, named(field)))
                .collect()
        }
        _ => json!({}),
    }
}

fn alternative(name: &GeneralName) -> Option<(&'static str, String)> {
    match *name {
        GeneralName::DNSName(host) => Some(("DNSNames", host.into())),
        GeneralName::RFC822Name(address) => Some(("EmailAddresses", address.into())),
        GeneralName::IPAddress(bytes) => {
            let address = <[u8; 4]>::try_from(bytes)
                .map(IpAddr::from)
                .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(("IPAddresses", address.ok()?.to_string()))
        }
        _ => None,
    }
}

fn name(name: &X509Name) -> Value {
    let values = |arc: u64| {
        let attributes = name
            .iter_attributes()
            .filter(move |attribute| arcs(attribute.attr_type()) == [2, 5, 4, arc]);
        attributes.filter_map(|attribute| attribute.as_str().ok())
    };
    json!({
        "CommonName": values(3).last().unwrap_or_default(),
        "SerialNumber": values(5).last().unwrap_or_default(),
        "Country": list(values(6)),
        "Locality": list(values(7)),
        "Province": list(values(8)),
        "StreetAddress": list(values(9)),
        "Organization": list(values(10)),
        "OrganizationalUnit": list(values(11)),
        "PostalCode": list(values(17)),
        "Names": list(name.iter_attributes().map(|it| json!({"Type": arcs(it.attr_type()), "Value": it.as_str().ok()}))),
        "ExtraNames": null,
    })
}

fn arcs(oid: &Oid) -> Vec<u64> {
    oid.iter().into_iter().flatten().collect()
}

fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Go writes an empty list as null.
fn list(items: impl Iterator<Item = impl Into<Value>>) -> Value {
    let items: Vec<Value> = items.map(Into::into).collect();
    if items.is_empty() {
        Value::Null
    } else {
        items.into()
    }
}
