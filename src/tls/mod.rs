//! The serving certificate: making one, and turning its files into TLS settings.

pub mod secret;
pub mod source;

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate, X509Extension};

pub const FILES: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];
/// How lintel knows a certificate for its own, which it may replace.
const AUTHORITY: &str = "lintel certificate authority";
pub const DAY: Duration = Duration::from_secs(24 * 3600);
/// Nothing renews the files of a running lintel, so they outlast it.
const FILE_LIFETIME: Duration = DAY.saturating_mul(3650);

/// A certificate, with any chain after it, and its key, as PEM.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

/// What the webhook serves, and what its callers must trust.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub serving: Pair,
    pub ca_bundle: String,
}

fn parameters(
    name: &str,
    hosts: &[String],
    lifetime: Duration,
) -> anyhow::Result<CertificateParams> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    // Clocks differ between machines.
    parameters.not_before = (SystemTime::now() - Duration::from_secs(3600)).into();
    parameters.not_after = (SystemTime::now() + lifetime).into();
    Ok(parameters)
}

fn authority_parameters(lifetime: Duration) -> anyhow::Result<CertificateParams> {
    let mut parameters = parameters(AUTHORITY, &[], lifetime)?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(parameters)
}

impl Pair {
    pub fn new_authority(lifetime: Duration) -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: authority_parameters(lifetime)?.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// A serving certificate from this authority.
    pub fn issue(&self, hosts: &[String], lifetime: Duration) -> anyhow::Result<Self> {
        let issuer = Issuer::new(
            authority_parameters(lifetime)?,
            KeyPair::from_pem(&self.key)?,
        );
        let mut parameters = parameters("lintel", hosts, lifetime)?;
        let key = KeyPair::generate()?;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        Ok(Self {
            certificate: parameters.signed_by(&key, &issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }

    pub fn covers(&self, host: &str) -> bool {
        let verify = || {
            let der = CertificateDer::from_pem_slice(self.certificate.as_bytes()).ok()?;
            rustls::client::verify_server_name(
                &ParsedCertificate::try_from(&der).ok()?,
                &ServerName::try_from(host).ok()?,
            )
            .ok()
        };
        verify().is_some()
    }

    /// Whether it names the key of the first certificate of `authority` as the one that signed it.
    pub fn is_issued_by(&self, authority: &str) -> bool {
        let key_id = |pem: &str, is_own: bool| {
            let id = |extension: &X509Extension| match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) if is_own => Some(id.0.to_vec()),
                ParsedExtension::AuthorityKeyIdentifier(it) if !is_own => {
                    Some(it.key_identifier.as_ref()?.0.to_vec())
                }
                _ => None,
            };
            inspect(pem, |certificate| {
                certificate.extensions().iter().find_map(id)
            })
            .flatten()
        };
        key_id(&self.certificate, false).is_some_and(|id| Some(id) == key_id(authority, true))
    }

    fn is_ours(&self) -> bool {
        inspect(&self.certificate, |it| {
            it.issuer()
                .iter_common_name()
                .any(|name| name.as_str() == Ok(AUTHORITY))
        }) == Some(true)
    }

    /// With `client_ca`, only callers that hold a certificate from it get an answer.
    pub fn server_config(&self, client_ca: Option<&str>) -> anyhow::Result<Arc<ServerConfig>> {
        let certificates = |pem: &str| {
            CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()
        };
        let provider = crate::k8s::crypto_provider();
        let verifier = match client_ca {
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(pem)?);
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .build()
                    .context("the client CA holds no certificate")?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .context("tls.key holds no private key")?;
        let chain = certificates(&self.certificate).context("tls.crt is not PEM")?;
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key);
        let mut config = config.context("tls.crt and tls.key do not make a pair")?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config.into())
    }
}

/// Reads the first certificate of `pem`.
fn inspect<T>(pem: &str, read: impl FnOnce(&X509Certificate) -> T) -> Option<T> {
    let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
    X509Certificate::from_der(&der)
        .ok()
        .map(|(_, certificate)| read(&certificate))
}

/// When the first certificate of `pem` runs out.
pub fn expiry(pem: &str) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_second(inspect(pem, |certificate| {
        certificate.validity().not_after.timestamp()
    })?)
    .ok()
}

impl Identity {
    /// Without a `ca.crt`, the certificate is taken to vouch for itself.
    pub fn read(folder: &Path) -> anyhow::Result<Self> {
        let [certificate, key, ca_bundle] = FILES.map(|file| {
            fs::read_to_string(folder.join(file))
                .with_context(|| format!("cannot read {}", folder.join(file).display()))
        });
        let serving = Pair {
            certificate: certificate?,
            key: key?,
        };
        Ok(Self {
            ca_bundle: ca_bundle.unwrap_or_else(|_| serving.certificate.clone()),
            serving,
        })
    }

    /// Makes the files if there are none, or if lintel's own are for other hosts. An operator's are
    /// never replaced.
    pub fn read_or_make(
        folder: &Path,
        hosts: &[String],
        called_as: Option<&str>,
    ) -> anyhow::Result<Self> {
        if FILES.iter().any(|file| folder.join(file).exists()) {
            let found = Self::read(folder)?;
            let is_current = expiry(&found.serving.certificate)
                .is_some_and(|expiry| expiry > jiff::Timestamp::now());
            match called_as.filter(|host| !found.serving.covers(host)) {
                _ if found.serving.is_ours()
                    && !(is_current && hosts.iter().all(|host| found.serving.covers(host))) => {}
                Some(host) => bail!(
                    "the certificate in {} is not for {host}, so the API server would refuse it",
                    folder.display()
                ),
                None => return Ok(found),
            }
        }
        let authority = Pair::new_authority(FILE_LIFETIME)?;
        let made = Self {
            serving: authority.issue(hosts, FILE_LIFETIME)?,
            ca_bundle: authority.certificate,
        };
        made.write(folder).with_context(|| {
            format!(
                "cannot write a certificate to {}; choose another --cert-dir",
                folder.display()
            )
        })?;
        tracing::info!(folder = %folder.display(), hosts = hosts.join(","), "made a certificate");
        Ok(made)
    }

    fn write(&self, folder: &Path) -> std::io::Result<()> {
        fs::create_dir_all(folder)?;
        for (file, text) in FILES.into_iter().zip([
            &self.serving.certificate,
            &self.serving.key,
            &self.ca_bundle,
        ]) {
            let mode = if file == "tls.key" { 0o600 } else { 0o644 };
            fs::File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(mode)
                .open(folder.join(file))?
                .write_all(text.as_bytes())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lintels_own_certificate_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let hosts = ["localhost".to_owned(), "192.0.2.1".to_owned()];
        let load = |count: usize| {
            Identity::read_or_make(folder.path(), &hosts[..count], Some(&hosts[count - 1]))
        };
        let first = load(1).unwrap();
        assert_eq!(load(1).unwrap(), first);
        assert!(load(2).unwrap().serving.covers("192.0.2.1"));

        let theirs = rcgen::generate_simple_self_signed(&hosts[..1]).unwrap();
        let serving = Pair {
            certificate: theirs.cert.pem(),
            key: theirs.signing_key.serialize_pem(),
        };
        Identity {
            ca_bundle: serving.certificate.clone(),
            serving: serving.clone(),
        }
        .write(folder.path())
        .unwrap();
        assert!(
            load(2)
                .unwrap_err()
                .to_string()
                .contains("is not for 192.0.2.1")
        );
        assert_eq!(load(1).unwrap().serving, serving);
    }
}
