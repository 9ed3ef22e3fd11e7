//! Finds the path from a certificate to a trusted root.

use std::time::Duration;

use jiff::Timestamp;
use rustls_pki_types::{CertificateDer, UnixTime};
use webpki::{EndEntityCert, KeyUsage};

use super::{Certificate, Period};

/// The OIDs 1.3.6.1.5.5.7.3.3 and .8. As in Go, a certificate that names no purpose has them all.
pub const CODE_SIGNING: KeyUsage = KeyUsage::required_if_present(&[43, 6, 1, 5, 5, 7, 3, 3]);
pub const TIME_STAMPING: KeyUsage = KeyUsage::required_if_present(&[43, 6, 1, 5, 5, 7, 3, 8]);

pub const UNKNOWN_AUTHORITY: &str = "certificate signed by unknown authority";

/// A certificate authority or a timestamp authority.
#[derive(Clone, Debug)]
pub struct Authority {
    /// Each of these is trusted.
    pub roots: Vec<Certificate>,
    /// These only help to build a path.
    pub below_roots: Vec<Certificate>,
    pub period: Period,
}

impl Authority {
    pub fn from_roots(roots: Vec<Certificate>) -> Self {
        Self {
            roots,
            below_roots: Vec::new(),
            period: Period::default(),
        }
    }

    /// Trusts only the last certificate.
    pub fn from_chain(mut chain: Vec<Certificate>, period: Period) -> Self {
        Self {
            roots: chain.pop().into_iter().collect(),
            below_roots: chain,
            period,
        }
    }

    pub fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        self.below_roots.iter().chain(&self.roots)
    }
}

/// Returns the certificates from `leaf` to a root, all of which are valid at `time`. `carried`
/// came with the signature, so they are never roots.
pub fn verify(
    leaf: &Certificate,
    carried: &[Certificate],
    authorities: &[Authority],
    usage: KeyUsage,
    time: Timestamp,
) -> Result<Vec<Certificate>, String> {
    leaf.check_valid_at(time)?;
    let mut roots = Vec::new();
    let mut intermediates: Vec<&Certificate> = Vec::new();
    for authority in authorities
        .iter()
        .filter(|authority| authority.period.contains(time))
    {
        roots.extend(&authority.roots);
        intermediates.extend(&authority.below_roots);
    }
    if roots.contains(&leaf) {
        return Ok(vec![leaf.clone()]);
    }
    // webpki takes a root's word for everything, so its time and its right to issue are checked here.
    roots.retain(|root| root.check_valid_at(time).is_ok() && may_issue(root));
    for certificate in carried {
        if !intermediates.contains(&certificate) {
            intermediates.push(certificate);
        }
    }
    build(leaf, &intermediates, &roots, usage, time).map_err(|error| match error {
        webpki::Error::UnknownIssuer => UNKNOWN_AUTHORITY.into(),
        webpki::Error::RequiredEkuNotFoundContext(_) => {
            "a certificate of the chain has an extended key usage that forbids this use".into()
        }
        other => format!("the certificate does not chain to a trusted root: {other}"),
    })
}

/// A root of version 1 has no extensions with which to say that it is an authority.
fn may_issue(root: &Certificate) -> bool {
    root.is_authority || root.parsed().is_ok_and(|parsed| parsed.version().0 == 0)
}

fn build(
    leaf: &Certificate,
    intermediates: &[&Certificate],
    roots: &[&Certificate],
    usage: KeyUsage,
    time: Timestamp,
) -> Result<Vec<Certificate>, webpki::Error> {
    let root_ders: Vec<_> = roots.iter().copied().map(borrow_der).collect();
    let anchors = root_ders.iter().map(webpki::anchor_from_trusted_cert);
    let anchors = anchors.collect::<Result<Vec<_>, _>>()?;
    let intermediate_ders: Vec<_> = intermediates.iter().copied().map(borrow_der).collect();
    let leaf_der = borrow_der(leaf);
    let end_entity = EndEntityCert::try_from(&leaf_der)?;
    let seconds = u64::try_from(time.as_second()).unwrap_or_default();
    let found = end_entity.verify_for_usage(
        webpki::ALL_VERIFICATION_ALGS,
        &anchors,
        &intermediate_ders,
        UnixTime::since_unix_epoch(Duration::from_secs(seconds)),
        usage,
        None,
        None,
    )?;

    let mut path = vec![leaf.clone()];
    for used in found.intermediate_certificates() {
        let same = intermediates.iter().find(|known| *known.der == *used.der());
        path.extend(same.copied().cloned());
    }
    let root = anchors
        .iter()
        .zip(roots)
        .find(|(anchor, _)| *anchor == found.anchor());
    path.extend(root.map(|(_, &root)| root.clone()));
    Ok(path)
}

fn borrow_der(certificate: &Certificate) -> CertificateDer<'_> {
    CertificateDer::from(certificate.der.as_slice())
}
