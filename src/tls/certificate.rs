//! Generating and inspecting X.509 certificates.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate};

/// The common name of lintel's CAs. lintel recognizes its own certificates by this issuer.
const CA_COMMON_NAME: &str = "lintel certificate authority";
/// How far `notBefore` is set back, because clocks differ between machines.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// A certificate, optionally followed by its chain, and its private key. Both are PEM.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CertAndKey {
    pub certificate: String,
    pub key: String,
}

impl CertAndKey {
    /// Generates a self-signed CA.
    pub fn new_ca(lifetime: Duration) -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: ca_parameters(lifetime)?.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Generates a serving certificate that is signed by `self`, which must be one of lintel's CAs.
    pub fn issue(&self, hosts: &[String], lifetime: Duration) -> anyhow::Result<Self> {
        let issuer = Issuer::new(ca_parameters(lifetime)?, KeyPair::from_pem(&self.key)?);
        let mut parameters = parameters("lintel", hosts, lifetime)?;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;

        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: parameters.signed_by(&key, &issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Whether the certificate names `host`, which is a DNS name or an IP address.
    pub fn covers(&self, host: &str) -> bool {
        if let Ok(der) = CertificateDer::from_pem_slice(self.certificate.as_bytes())
            && let Ok(certificate) = ParsedCertificate::try_from(&der)
            && let Ok(name) = ServerName::try_from(host)
        {
            rustls::client::verify_server_name(&certificate, &name).is_ok()
        } else {
            false
        }
    }

    /// Whether the certificate's authority key identifier names the first certificate in `ca_pem`.
    /// The signature is not verified.
    pub fn is_issued_by(&self, ca_pem: &str) -> bool {
        let issuer_key_id = inspect(&self.certificate, authority_key_id);
        issuer_key_id.is_some() && issuer_key_id == inspect(ca_pem, subject_key_id)
    }

    pub fn is_issued_by_lintel(&self) -> bool {
        let is_lintel = inspect(&self.certificate, |certificate| {
            let mut names = certificate.issuer().iter_common_name();
            Some(names.any(|name| name.as_str() == Ok(CA_COMMON_NAME)))
        });
        is_lintel == Some(true)
    }

    /// Whether rustls accepts the certificate and the key, which must belong together.
    pub fn is_loadable(&self) -> bool {
        self.server_config(None).is_ok()
    }

    /// Builds the configuration that serves this certificate. With `client_ca`, each client must
    /// present a certificate from that CA.
    pub fn server_config(&self, client_ca: Option<&str>) -> anyhow::Result<Arc<ServerConfig>> {
        let provider = crate::k8s::crypto_provider();
        let verifier = match client_ca {
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(parse_certificates(pem)?);
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .build()
                    .context("the client CA holds no certificate")?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .context("tls.key holds no private key")?;
        let chain = parse_certificates(&self.certificate).context("tls.crt is not PEM")?;

        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)
            .context("tls.crt and tls.key do not make a pair")?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config.into())
    }
}

/// Returns the `notAfter` of the first certificate in `pem`, or `None` if there is none.
pub fn expiry(pem: &str) -> Option<Timestamp> {
    inspect(pem, |certificate| {
        Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()
    })
}

fn parameters(
    common_name: &str,
    hosts: &[String],
    lifetime: Duration,
) -> anyhow::Result<CertificateParams> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters
        .distinguished_name
        .push(DnType::CommonName, common_name);
    parameters.not_before = (SystemTime::now() - MAX_CLOCK_SKEW).into();
    parameters.not_after = (SystemTime::now() + lifetime).into();
    Ok(parameters)
}

fn ca_parameters(lifetime: Duration) -> anyhow::Result<CertificateParams> {
    let mut parameters = parameters(CA_COMMON_NAME, &[], lifetime)?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(parameters)
}

fn parse_certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).collect()
}

/// Calls `read` with the first certificate in `pem`. Returns `None` if that cannot be parsed.
fn inspect<T>(pem: &str, read: impl FnOnce(&X509Certificate) -> Option<T>) -> Option<T> {
    let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
    let (_, certificate) = X509Certificate::from_der(&der).ok()?;
    read(&certificate)
}

fn subject_key_id(certificate: &X509Certificate) -> Option<Vec<u8>> {
    let mut extensions = certificate.extensions().iter();
    extensions.find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
        _ => None,
    })
}

fn authority_key_id(certificate: &X509Certificate) -> Option<Vec<u8>> {
    let mut extensions = certificate.extensions().iter();
    extensions.find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::AuthorityKeyIdentifier(id) => Some(id.key_identifier.as_ref()?.0.to_vec()),
        _ => None,
    })
}
