//! Asks whether a certificate has been revoked, if it names somebody to ask.
//!
//! ```text
//! certificate --ocsp.rs--> a Status, or no usable answer --crl.rs--> a Status, or Unavailable
//! ```

mod crl;
mod ocsp;

use futures::future;
use jiff::{SignedDuration, Timestamp};
use x509_parser::extensions::{DistributionPointName, GeneralName, ParsedExtension};
use x509_parser::oid_registry::{
    OID_PKIX_ACCESS_DESCRIPTOR_OCSP, OID_PKIX_AUTHORITY_INFO_ACCESS,
    OID_X509_EXT_CRL_DISTRIBUTION_POINTS, Oid,
};

use crate::pki::Certificate;
use crate::rejection::Rejection;
use crate::{Source, earlier};

const ADDRESS_EXTENSIONS: [Oid<'static>; 2] = [
    OID_PKIX_AUTHORITY_INFO_ACCESS,
    OID_X509_EXT_CRL_DISTRIBUTION_POINTS,
];
/// The addresses of each kind that are tried for one certificate.
const MAX_ADDRESSES: usize = 3;
/// How far a responder's clock may be ahead.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

enum Status {
    /// Until the next update is due.
    Good(Timestamp),
    Revoked,
}

/// Checks a trusted chain but for its root, and returns when the first of the answers runs out.
pub async fn check(
    source: &impl Source,
    chain: &[Certificate],
) -> Result<Option<Timestamp>, Rejection> {
    let links = chain.iter().zip(chain.iter().skip(1));
    let checks: Vec<_> = links
        .map(|(certificate, issuer)| status(source, certificate, issuer))
        .collect();
    let mut valid_until = None;
    let mut unknown = None;
    for (certificate, status) in chain.iter().zip(future::join_all(checks).await) {
        let name = &certificate.name;
        match status {
            Ok(None) => {}
            Ok(Some(Status::Good(until))) => valid_until = earlier(valid_until, Some(until)),
            Ok(Some(Status::Revoked)) => {
                return Err(format!("the certificate {name:?} is revoked").into());
            }
            Err(cause) => {
                unknown.get_or_insert(format!(
                    "the revocation status of the certificate {name:?} is unknown: {cause}"
                ));
            }
        }
    }
    unknown.map_or(Ok(valid_until), |cause| Err(Rejection::Unavailable(cause)))
}

/// Returns the first usable answer, or `None` if the certificate names nobody.
async fn status(
    source: &impl Source,
    certificate: &Certificate,
    issuer: &Certificate,
) -> Result<Option<Status>, String> {
    let addresses = Addresses::of(certificate)?;
    let mut causes = Vec::new();
    for url in addresses.responders.iter().take(MAX_ADDRESSES) {
        match ocsp::ask(source, url, certificate, issuer).await {
            Ok(status) => return Ok(Some(status)),
            Err(cause) => causes.push(format!("OCSP at {url}: {cause}")),
        }
    }
    for url in addresses.lists.iter().take(MAX_ADDRESSES) {
        match crl::ask(source, url, certificate, issuer).await {
            Ok(Status::Good(_)) if addresses.has_delta_lists => causes.push(crl::NO_DELTAS.into()),
            Ok(status) => return Ok(Some(status)),
            Err(cause) => causes.push(format!("the CRL at {url}: {cause}")),
        }
    }
    if addresses.has_unsupported {
        causes.push("only HTTP addresses are supported".into());
    }
    if causes.is_empty() {
        return Ok(None);
    }
    Err(causes.join("; "))
}

#[derive(Default)]
struct Addresses {
    responders: Vec<String>,
    lists: Vec<String>,
    has_delta_lists: bool,
    /// Whether it also names a place that cannot be asked, such as an LDAP directory.
    has_unsupported: bool,
}

impl Addresses {
    fn of(certificate: &Certificate) -> Result<Self, String> {
        let parsed = certificate.parsed()?;
        let mut found = Self::default();
        for extension in parsed.extensions() {
            match extension.parsed_extension() {
                ParsedExtension::AuthorityInfoAccess(access) => {
                    for entry in access
                        .iter()
                        .filter(|entry| entry.access_method == OID_PKIX_ACCESS_DESCRIPTOR_OCSP)
                    {
                        let url = http_url(&entry.access_location);
                        found.has_unsupported |= url.is_none();
                        found.responders.extend(url.map(String::from));
                    }
                }
                ParsedExtension::CRLDistributionPoints(points) => {
                    for point in points.iter() {
                        let urls = http_urls(point.distribution_point.as_ref());
                        found.has_unsupported |= urls.is_empty();
                        found.lists.extend(urls.into_iter().map(String::from));
                    }
                }
                ParsedExtension::ParseError { .. }
                    if ADDRESS_EXTENSIONS.contains(&extension.oid) =>
                {
                    return Err(format!("its extension {} is malformed", extension.oid));
                }
                _ => found.has_delta_lists |= extension.oid.to_id_string() == crl::FRESHEST_CRL,
            }
        }
        Ok(found)
    }
}

fn http_urls<'a>(point: Option<&DistributionPointName<'a>>) -> Vec<&'a str> {
    match point {
        Some(DistributionPointName::FullName(names)) => names.iter().filter_map(http_url).collect(),
        _ => Vec::new(),
    }
}

fn http_url<'a>(name: &GeneralName<'a>) -> Option<&'a str> {
    match name {
        GeneralName::URI(url) if url.starts_with("http://") || url.starts_with("https://") => {
            Some(url)
        }
        _ => None,
    }
}

async fn fetch(
    source: &impl Source,
    url: &str,
    body: Option<(&'static str, Vec<u8>)>,
) -> Result<Vec<u8>, String> {
    let answer = source
        .call(url, body)
        .await
        .map_err(|failure| failure.to_string())?;
    answer.ok_or_else(|| "not found".into())
}

/// Anybody on the path can replay an old answer, so it counts only between its two updates.
fn good_between(
    this_update: Timestamp,
    next_update: Timestamp,
    now: Timestamp,
) -> Result<Status, String> {
    if now > next_update || this_update.duration_since(now) > CLOCK_SKEW {
        return Err(format!(
            "it is valid only from {this_update} to {next_update}"
        ));
    }
    Ok(Status::Good(next_update))
}
