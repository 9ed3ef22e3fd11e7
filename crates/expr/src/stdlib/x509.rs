//! Decodes certificates and signing requests to JSON, with the field names and numeric constants of
//! Go's `crypto/x509`.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::json::{number, overlay};
use serde_json::{Value, json};
use x509_parser::num_bigint::BigUint;
use x509_parser::oid_registry::Oid;
use x509_parser::prelude::*;
use x509_parser::public_key::PublicKey;

// Go's `PublicKeyAlgorithm` constants.
const KEY_UNKNOWN: u8 = 0;
const KEY_RSA: u8 = 1;
const KEY_ECDSA: u8 = 3;

/// Decodes the first PEM block. Returns `None` unless it is a valid certificate or signing request.
pub fn decode_pem(text: &str) -> Option<Value> {
    let (_, pem) = parse_x509_pem(text.as_bytes()).ok()?;
    match pem.label.as_str() {
        "CERTIFICATE" => Some(certificate_fields(&pem.parse_x509().ok()?, &pem.contents)),
        "CERTIFICATE REQUEST" => {
            let (_, request) = X509CertificationRequest::from_der(&pem.contents).ok()?;
            Some(request_fields(&request, &pem.contents))
        }
        _ => None,
    }
}

fn certificate_fields(certificate: &X509Certificate, der: &[u8]) -> Value {
    let mut fields = json!({
        "Version": certificate.version().0 + 1,
        "SerialNumber": certificate.serial.to_string().parse().map(number).ok(),
        "Issuer": name_fields(certificate.issuer()),
        "RawIssuer": base64(certificate.issuer().as_raw()),
        "RawTBSCertificate": base64(certificate.tbs_certificate.as_ref()),
        "NotBefore": format_time(certificate.validity().not_before),
        "NotAfter": format_time(certificate.validity().not_after),
        "Extensions": list_or_null(certificate.extensions().iter().map(raw_extension)),
        // The extensions override these defaults.
        "KeyUsage": 0,
        "ExtKeyUsage": null,
        "SubjectKeyId": null,
        "AuthorityKeyId": null,
        "BasicConstraintsValid": false,
        "IsCA": false,
        "MaxPathLen": 0,
        "MaxPathLenZero": false,
    });

    let common = common_fields(
        der,
        certificate.subject(),
        certificate.public_key(),
        &certificate.signature_algorithm.algorithm,
        &certificate.signature_value.data,
    );
    overlay(&mut fields, &common);
    for extension in certificate.extensions() {
        overlay(&mut fields, &extension_fields(extension.parsed_extension()));
    }
    fields
}

fn request_fields(request: &X509CertificationRequest, der: &[u8]) -> Value {
    let info = &request.certification_request_info;
    let mut fields = common_fields(
        der,
        &info.subject,
        &info.subject_pki,
        &request.signature_algorithm.algorithm,
        &request.signature_value.data,
    );

    overlay(&mut fields, &json!({"Version": info.version.0}));
    for extension in request.requested_extensions().into_iter().flatten() {
        overlay(&mut fields, &extension_fields(extension));
    }
    fields
}

/// The fields that certificates and signing requests both have.
fn common_fields(
    der: &[u8],
    subject: &X509Name,
    key: &SubjectPublicKeyInfo,
    signature_algorithm: &Oid,
    signature: &[u8],
) -> Value {
    let (key_algorithm, public_key) = match key.parsed() {
        Ok(PublicKey::RSA(rsa)) => {
            let modulus = BigUint::from_bytes_be(rsa.modulus).to_string();
            (KEY_RSA, json!({"N": modulus, "E": rsa.try_exponent().ok()}))
        }
        Ok(PublicKey::EC(_)) => (KEY_ECDSA, Value::Null),
        _ => (KEY_UNKNOWN, Value::Null),
    };
    json!({
        "Raw": base64(der),
        "Subject": name_fields(subject),
        "RawSubject": base64(subject.as_raw()),
        "RawSubjectPublicKeyInfo": base64(key.raw),
        "PublicKey": public_key,
        "PublicKeyAlgorithm": key_algorithm,
        "Signature": base64(signature),
        "SignatureAlgorithm": signature_algorithm_code(signature_algorithm),
        "DNSNames": null,
        "EmailAddresses": null,
        "IPAddresses": null,
    })
}

/// Returns Go's `SignatureAlgorithm` constant, or 0 for an unknown algorithm.
fn signature_algorithm_code(algorithm: &Oid) -> u8 {
    match algorithm.to_id_string().as_str() {
        "1.2.840.113549.1.1.5" => 3,   // SHA1WithRSA
        "1.2.840.113549.1.1.11" => 4,  // SHA256WithRSA
        "1.2.840.113549.1.1.12" => 5,  // SHA384WithRSA
        "1.2.840.113549.1.1.13" => 6,  // SHA512WithRSA
        "1.2.840.10040.4.3" => 7,      // DSAWithSHA1
        "2.16.840.1.101.3.4.3.2" => 8, // DSAWithSHA256
        "1.2.840.10045.4.1" => 9,      // ECDSAWithSHA1
        "1.2.840.10045.4.3.2" => 10,   // ECDSAWithSHA256
        "1.2.840.10045.4.3.3" => 11,   // ECDSAWithSHA384
        "1.2.840.10045.4.3.4" => 12,   // ECDSAWithSHA512
        _ => 0,
    }
}

fn raw_extension(extension: &X509Extension) -> Value {
    json!({
        "Id": oid_arcs(&extension.oid),
        "Critical": extension.critical,
        "Value": base64(extension.value),
    })
}

/// The top-level fields that Go derives from an extension.
fn extension_fields(extension: &ParsedExtension) -> Value {
    match extension {
        ParsedExtension::BasicConstraints(constraints) => json!({
            "BasicConstraintsValid": true,
            "IsCA": constraints.ca,
            "MaxPathLen": constraints.path_len_constraint.map_or(-1, i64::from),
            "MaxPathLenZero": constraints.path_len_constraint == Some(0),
        }),
        ParsedExtension::KeyUsage(usage) => json!({"KeyUsage": usage.flags}),
        ParsedExtension::ExtendedKeyUsage(usage) => {
            json!({"ExtKeyUsage": extended_key_usage_codes(usage)})
        }
        ParsedExtension::SubjectKeyIdentifier(id) => json!({"SubjectKeyId": base64(id.0)}),
        ParsedExtension::AuthorityKeyIdentifier(authority) => {
            let id = authority.key_identifier.as_ref().map(|id| base64(id.0));
            json!({"AuthorityKeyId": id})
        }
        ParsedExtension::SubjectAlternativeName(names) => alternative_name_fields(names),
        _ => json!({}),
    }
}

/// Returns Go's `ExtKeyUsage` constants for the usages that are set.
fn extended_key_usage_codes(usage: &ExtendedKeyUsage) -> Value {
    let codes = [
        (usage.any, 0),
        (usage.server_auth, 1),
        (usage.client_auth, 2),
        (usage.code_signing, 3),
        (usage.email_protection, 4),
        (usage.time_stamping, 8),
        (usage.ocsp_signing, 9),
    ];
    list_or_null(
        codes
            .into_iter()
            .filter(|(is_set, _)| *is_set)
            .map(|(_, code)| code),
    )
}

fn alternative_name_fields(names: &SubjectAlternativeName) -> Value {
    let mut dns_names = Vec::new();
    let mut email_addresses = Vec::new();
    let mut ip_addresses = Vec::new();
    for name in &names.general_names {
        match *name {
            GeneralName::DNSName(host) => dns_names.push(host),
            GeneralName::RFC822Name(address) => email_addresses.push(address),
            GeneralName::IPAddress(bytes) => {
                if let Some(address) = ip_from_bytes(bytes) {
                    ip_addresses.push(address.to_string());
                }
            }
            _ => {}
        }
    }
    json!({
        "DNSNames": list_or_null(dns_names),
        "EmailAddresses": list_or_null(email_addresses),
        "IPAddresses": list_or_null(ip_addresses),
    })
}

fn ip_from_bytes(bytes: &[u8]) -> Option<IpAddr> {
    match <[u8; 4]>::try_from(bytes) {
        Ok(octets) => Some(octets.into()),
        Err(_) => <[u8; 16]>::try_from(bytes).ok().map(IpAddr::from),
    }
}

/// The fields of Go's `pkix.Name`.
fn name_fields(name: &X509Name) -> Value {
    // The standard attribute types have the OIDs 2.5.4.N.
    let values = |last_arc: u64| {
        name.iter_attributes()
            .filter(move |attribute| oid_arcs(attribute.attr_type()) == [2, 5, 4, last_arc])
            .filter_map(|attribute| attribute.as_str().ok())
    };
    let attributes = name.iter_attributes().map(|attribute| {
        json!({"Type": oid_arcs(attribute.attr_type()), "Value": attribute.as_str().ok()})
    });
    json!({
        "CommonName": values(3).last().unwrap_or_default(),
        "SerialNumber": values(5).last().unwrap_or_default(),
        "Country": list_or_null(values(6)),
        "Locality": list_or_null(values(7)),
        "Province": list_or_null(values(8)),
        "StreetAddress": list_or_null(values(9)),
        "Organization": list_or_null(values(10)),
        "OrganizationalUnit": list_or_null(values(11)),
        "PostalCode": list_or_null(values(17)),
        "Names": list_or_null(attributes),
        "ExtraNames": null,
    })
}

fn format_time(time: ASN1Time) -> Option<String> {
    let timestamp = jiff::Timestamp::from_second(time.timestamp()).ok()?;
    Some(timestamp.to_string())
}

/// The numbers of an object identifier.
fn oid_arcs(oid: &Oid) -> Vec<u64> {
    oid.iter().into_iter().flatten().collect()
}

fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Go encodes a nil slice as null.
fn list_or_null(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    let items: Vec<Value> = items.into_iter().map(Into::into).collect();
    if items.is_empty() {
        Value::Null
    } else {
        items.into()
    }
}
