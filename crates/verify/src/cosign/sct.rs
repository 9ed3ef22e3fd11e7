//! Signed certificate timestamps (RFC 6962): a CT log's promise to publish a certificate.

use der::asn1::ObjectIdentifier;
use der::{AnyRef, Encode, Tagged};
use jiff::Timestamp;
use x509_parser::extensions::{ParsedExtension, SignedCertificateTimestamp};

use crate::limits;
use crate::pki::{Certificate, children, fields, sha256};
use crate::trust::Log;

const SCT_LIST: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.11129.2.4.2");
const CERTIFICATE_TIMESTAMP: u8 = 0;
const PRECERTIFICATE_ENTRY: [u8; 2] = [0, 1];

/// The SCTs in one certificate.
pub struct Embedded(Vec<Sct>);

struct Sct {
    log_id: Vec<u8>,
    time: Timestamp,
    signed: Vec<u8>,
    signature: Vec<u8>,
}

impl Embedded {
    pub fn read(leaf: &Certificate, issuer: &Certificate) -> Result<Self, String> {
        let parsed = leaf.parsed()?;
        let list =
            parsed
                .extensions()
                .iter()
                .find_map(|extension| match extension.parsed_extension() {
                    ParsedExtension::SCT(list) => Some(list),
                    _ => None,
                });
        let list = list.ok_or("certificate does not include required embedded SCT: set ignoreSCT if its authority has no CT log")?;
        let precertificate = without_scts(parsed.tbs_certificate.as_ref());
        let precertificate =
            precertificate.ok_or("the certificate is not in DER, so its SCT cannot be checked")?;
        let scts = list.iter().take(limits::PARTS);
        Ok(Self(
            scts.filter_map(|sct| Sct::new(sct, &precertificate, issuer))
                .collect(),
        ))
    }

    pub fn verify(&self, logs: &[Log]) -> Result<(), String> {
        for sct in &self.0 {
            let mut able = logs
                .iter()
                .filter(|log| log.answers_to(&sct.log_id) && log.period.contains(sct.time));
            if able.any(|log| log.has_signed(&sct.signed, &sct.signature)) {
                return Ok(());
            }
        }
        Err("no trusted CT log signed the certificate's SCT".into())
    }
}

impl Sct {
    fn new(
        sct: &SignedCertificateTimestamp<'_>,
        precertificate: &[u8],
        issuer: &Certificate,
    ) -> Option<Self> {
        let [_, length @ ..] = u32::try_from(precertificate.len()).ok()?.to_be_bytes();
        let extensions = sct.extensions.0;
        let signed = [
            &[sct.version.0, CERTIFICATE_TIMESTAMP][..],
            &sct.timestamp.to_be_bytes(),
            &PRECERTIFICATE_ENTRY,
            &sha256(&issuer.key_info),
            &length,
            precertificate,
            &u16::try_from(extensions.len()).ok()?.to_be_bytes(),
            extensions,
        ];
        Some(Self {
            log_id: sct.id.key_id.to_vec(),
            time: Timestamp::from_millisecond(sct.timestamp.try_into().ok()?).ok()?,
            signed: signed.concat(),
            signature: sct.signature.data.to_vec(),
        })
    }
}

/// Returns the signed part of a certificate as the log saw it, before the SCTs were added.
fn without_scts(signed_part: &[u8]) -> Option<Vec<u8>> {
    let mut parts = fields(signed_part)?;
    let wrapper = parts.pop()?;
    let mut extensions = fields(wrapper.value())?;
    extensions.retain(|&extension| {
        let oid = children(extension).and_then(|parts| parts.first()?.decode_as().ok());
        oid != Some(SCT_LIST)
    });
    let extensions = extensions.to_der().ok()?;
    parts.push(AnyRef::new(wrapper.tag(), &extensions).ok()?);
    parts.to_der().ok()
}
