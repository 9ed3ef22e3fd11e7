//! A serving certificate in a folder, which either the operator provides or lintel generates.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;

use super::certificate::{self, CertAndKey};
use super::{CA_CRT, DAY, Identity, TLS_CRT, TLS_KEY};

pub const FILES: [&str; 3] = [TLS_CRT, TLS_KEY, CA_CRT];
/// Generated files are not renewed while lintel runs, so they must outlast the process.
const LIFETIME: Duration = DAY.saturating_mul(3650);

/// Reads the files in `folder`. Without a `ca.crt`, the certificate is assumed to be self-signed.
pub fn read(folder: &Path) -> anyhow::Result<Identity> {
    let serving = CertAndKey {
        certificate: read_text(&folder.join(TLS_CRT))?,
        key: read_text(&folder.join(TLS_KEY))?,
    };
    let ca_bundle = read_text(&folder.join(CA_CRT)).unwrap_or_else(|_| serving.certificate.clone());
    Ok(Identity { serving, ca_bundle })
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads the files in `folder`. Generates them for `hosts` if there are none, or if they are
/// lintel's own and have expired or lack one of the hosts.
///
/// An operator's files are never replaced. It is an error if they do not cover `webhook_host`, the
/// name that the API server calls.
pub fn read_or_generate(
    folder: &Path,
    hosts: &[String],
    webhook_host: Option<&str>,
) -> anyhow::Result<Identity> {
    if !FILES.iter().any(|file| folder.join(file).exists()) {
        return generate(folder, hosts);
    }

    let existing = read(folder)?;
    if existing.serving.is_issued_by_lintel() && !is_valid_for(&existing.serving, hosts) {
        return generate(folder, hosts);
    }
    if let Some(host) = webhook_host
        && !existing.serving.covers(host)
    {
        bail!(
            "the certificate in {} is not for {host}, so the API server would refuse it",
            folder.display()
        );
    }
    Ok(existing)
}

fn is_valid_for(serving: &CertAndKey, hosts: &[String]) -> bool {
    certificate::expiry(&serving.certificate).is_some_and(|expiry| expiry > Timestamp::now())
        && hosts.iter().all(|host| serving.covers(host))
}

fn generate(folder: &Path, hosts: &[String]) -> anyhow::Result<Identity> {
    let ca = CertAndKey::new_ca(LIFETIME)?;
    let identity = Identity {
        serving: ca.issue(hosts, LIFETIME)?,
        ca_bundle: ca.certificate,
    };
    write(folder, &identity).with_context(|| {
        format!(
            "cannot write a certificate to {}; choose another --cert-dir",
            folder.display()
        )
    })?;
    tracing::info!(folder = %folder.display(), hosts = hosts.join(","), "made a certificate");
    Ok(identity)
}

fn write(folder: &Path, identity: &Identity) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    write_file(&folder.join(TLS_CRT), &identity.serving.certificate, 0o644)?;
    write_file(&folder.join(TLS_KEY), &identity.serving.key, 0o600)?;
    write_file(&folder.join(CA_CRT), &identity.ca_bundle, 0o644)
}

fn write_file(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    fs::File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(mode)
        .open(path)?
        .write_all(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lintels_own_certificate_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let one_host = ["localhost".to_owned()];
        let two_hosts = ["localhost".to_owned(), "192.0.2.1".to_owned()];
        let load = |hosts: &[String]| {
            read_or_generate(folder.path(), hosts, hosts.last().map(String::as_str))
        };

        let first = load(&one_host).unwrap();
        assert_eq!(load(&one_host).unwrap(), first);
        assert!(load(&two_hosts).unwrap().serving.covers("192.0.2.1"));

        let self_signed = rcgen::generate_simple_self_signed(&one_host[..]).unwrap();
        let operators = Identity {
            serving: CertAndKey {
                certificate: self_signed.cert.pem(),
                key: self_signed.signing_key.serialize_pem(),
            },
            ca_bundle: self_signed.cert.pem(),
        };
        write(folder.path(), &operators).unwrap();

        let error = load(&two_hosts).unwrap_err().to_string();
        assert!(error.contains("is not for 192.0.2.1"), "{error}");
        assert_eq!(load(&one_host).unwrap(), operators);
    }
}
