//! Certificate revocation lists (RFC 5280).

use x509_parser::extensions::{ParsedExtension, X509Extension};
use x509_parser::prelude::{CertificateRevocationList, FromDer};

use super::{Status, fetch, good_between, http_urls};
use crate::Source;
use crate::pki::{self, Certificate};

pub const FRESHEST_CRL: &str = "2.5.29.46";
pub const NO_DELTAS: &str =
    "delta CRLs are not supported, so the authority must offer OCSP or a full CRL";

pub async fn ask(
    source: &impl Source,
    url: &str,
    certificate: &Certificate,
    issuer: &Certificate,
) -> Result<Status, String> {
    let der = fetch(source, url, None).await?;
    // The signature comes first, so that only the issuer can make this parse a long list.
    let may_sign = issuer.key_usage.is_none_or(|usage| usage.crl_sign());
    if !may_sign || !issuer.key()?.has_signed(&der) {
        return Err("the certificate's issuer did not sign it".into());
    }
    let (_, list) = CertificateRevocationList::from_der(&der)
        .map_err(|error| format!("it is malformed: {error}"))?;
    if list.issuer().as_raw() != certificate.issuer {
        return Err("it is from another issuer".into());
    }

    let serial = certificate.parsed()?.tbs_certificate.serial;
    if list
        .iter_revoked_certificates()
        .any(|revoked| *revoked.serial() == serial)
    {
        return Ok(Status::Revoked);
    }
    for extension in list.extensions() {
        check_covers(extension, url, certificate)?;
    }
    let next_update = list.next_update().ok_or("it has no nextUpdate")?;
    good_between(
        pki::time(list.last_update()),
        pki::time(next_update),
        source.now(),
    )
}

/// Fails if the extension means that a revoked certificate might be missing from this list.
fn check_covers(
    extension: &X509Extension<'_>,
    url: &str,
    certificate: &Certificate,
) -> Result<(), String> {
    if let ParsedExtension::IssuingDistributionPoint(scope) = extension.parsed_extension() {
        let is_for_others = if certificate.is_authority {
            scope.only_contains_user_certs
        } else {
            scope.only_contains_ca_certs
        };
        let point = scope.distribution_point.as_ref();
        let is_elsewhere = point.is_some() && !http_urls(point).contains(&url);
        if is_for_others || is_elsewhere || scope.only_contains_attribute_certs {
            return Err("it does not cover this certificate".into());
        }
        if scope.indirect_crl || scope.only_some_reasons.is_some() {
            return Err("indirect CRLs, and CRLs for only some reasons, are not supported".into());
        }
        return Ok(());
    }
    if extension.oid.to_id_string() == FRESHEST_CRL {
        return Err(NO_DELTAS.into());
    }
    if extension.critical {
        return Err(format!(
            "its critical extension {} is not supported",
            extension.oid
        ));
    }
    Ok(())
}
