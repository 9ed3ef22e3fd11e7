//! The Online Certificate Status Protocol (RFC 6960).

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use der::asn1::{ObjectIdentifier, OctetString};
use der::{Any, Decode, Encode};
use jiff::{SignedDuration, Timestamp};
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_ocsp::{
    CertId, CertStatus, OcspGeneralizedTime, OcspRequest, OcspResponse, Request, ResponseData,
    TbsRequest,
};

use super::{Status, fetch, good_between};
use crate::pki::{Certificate, Purpose, fields};
use crate::{Source, limits};

const SHA1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.14.3.2.26");
/// How long an answer counts if it names no next update.
const DEFAULT_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

pub async fn ask(
    source: &impl Source,
    url: &str,
    certificate: &Certificate,
    issuer: &Certificate,
) -> Result<Status, String> {
    let id = certificate_id(certificate, issuer)?;
    let request = request(id.clone()).map_err(malformed)?;
    let answer = fetch(source, url, Some(("application/ocsp-request", request))).await?;
    let now = source.now();
    let data = signed_data(&answer, issuer, now)?;

    let single = data.responses.iter().find(|single| {
        let answered = &single.cert_id;
        answered.serial_number == id.serial_number
            && answered.issuer_key_hash == id.issuer_key_hash
            && answered.issuer_name_hash == id.issuer_name_hash
    });
    let single = single.ok_or("the answer is about another certificate")?;
    match single.cert_status {
        CertStatus::Revoked(_) => Ok(Status::Revoked),
        CertStatus::Unknown(_) => Err("the responder does not know the certificate".into()),
        CertStatus::Good(_) => {
            let this_update = time(single.this_update);
            let default = this_update
                .checked_add(DEFAULT_LIFETIME)
                .unwrap_or(this_update);
            good_between(this_update, single.next_update.map_or(default, time), now)
        }
    }
}

/// SHA-1 only names the issuer here, and it is the one hash that every responder takes.
fn certificate_id(certificate: &Certificate, issuer: &Certificate) -> Result<CertId, String> {
    let sha1 = |bytes: &[u8]| {
        OctetString::new(digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes).as_ref()).map_err(malformed)
    };
    Ok(CertId {
        hash_algorithm: AlgorithmIdentifierOwned {
            oid: SHA1,
            parameters: Some(Any::null()),
        },
        issuer_name_hash: sha1(&issuer.subject)?,
        issuer_key_hash: sha1(issuer.key()?.bits())?,
        serial_number: SerialNumber::new(certificate.parsed()?.raw_serial()).map_err(malformed)?,
    })
}

fn request(id: CertId) -> der::Result<Vec<u8>> {
    let request = Request {
        req_cert: id,
        single_request_extensions: None,
    };
    let request = OcspRequest {
        tbs_request: TbsRequest {
            request_list: vec![request],
            ..TbsRequest::default()
        },
        optional_signature: None,
    };
    request.to_der()
}

/// Returns what the issuer has signed, or a responder to which the issuer has delegated.
fn signed_data(
    answer: &[u8],
    issuer: &Certificate,
    now: Timestamp,
) -> Result<ResponseData, String> {
    if answer.len() > limits::DER_BYTES {
        return Err("the answer is larger than 64 KiB".into());
    }
    let response = OcspResponse::from_der(answer).map_err(malformed)?;
    let Some(body) = response.response_bytes else {
        return Err(format!(
            "the responder answered {:?}",
            response.response_status
        ));
    };
    let basic = body.response.as_bytes();
    let parts = fields(basic).unwrap_or_default();
    let carried = parts
        .get(3)
        .and_then(|wrapper| fields(wrapper.value()))
        .unwrap_or_default();
    let delegates = carried
        .iter()
        .take(limits::PARTS)
        .filter_map(|certificate| Certificate::from_der(&certificate.to_der().ok()?).ok())
        .filter(|delegate| {
            delegate.purposes.contains(&Purpose::OcspSigning)
                && delegate.check_valid_at(now).is_ok()
                && delegate.is_issued_by(issuer)
        });
    let mut signers = std::iter::once(issuer.clone()).chain(delegates);
    let is_signed = signers.any(|signer| signer.key().is_ok_and(|key| key.has_signed(basic)));
    match parts.first() {
        Some(data) if is_signed => data.decode_as().map_err(malformed),
        _ => Err("neither the certificate's issuer nor its responder signed the answer".into()),
    }
}

fn time(time: OcspGeneralizedTime) -> Timestamp {
    Timestamp::try_from(time.0.to_system_time()).unwrap_or(Timestamp::MAX)
}

fn malformed(error: der::Error) -> String {
    format!("malformed DER: {error}")
}
