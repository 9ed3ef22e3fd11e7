//! Whom one attestor trusts: its own keys and roots, and the trusted root for the rest.

use std::sync::Arc;

use futures::lock::Mutex;
use lintel_object::image::attestor::Cosign;
use lintel_object::image::oci::Failure;

use crate::pki::{Authority, Certificate, Period, PublicKey};
use crate::rejection::Rejection;
use crate::trust::Log;
use crate::{Source, TrustedRoot};

pub struct Trust<'a, S> {
    source: &'a S,
    attestor: &'a Cosign,
    /// Asked for at most once, and only by a check that needs it.
    root: Mutex<Option<Result<Arc<TrustedRoot>, Failure>>>,
}

impl<'a, S: Source> Trust<'a, S> {
    pub fn new(source: &'a S, attestor: &'a Cosign) -> Self {
        Self {
            source,
            attestor,
            root: Mutex::new(None),
        }
    }

    pub async fn certificate_authorities(
        &self,
        own: Option<&Authority>,
    ) -> Result<Arc<[Authority]>, Rejection> {
        match own {
            Some(authority) => Ok([authority.clone()].into()),
            None => Ok(self.root().await?.certificate_authorities.clone()),
        }
    }

    pub async fn timestamp_authorities(&self) -> Result<Arc<[Authority]>, Rejection> {
        match self.attestor.transparency.tsa_cert_chain.as_str() {
            "" => Ok(self.root().await?.timestamp_authorities.clone()),
            pem => Ok([Authority::from_roots(Certificate::all_in_field(
                pem,
                "tsaCertChain",
            )?)]
            .into()),
        }
    }

    pub async fn rekor_logs(&self) -> Result<Arc<[Log]>, Rejection> {
        match self.attestor.transparency.rekor_key.as_str() {
            "" => Ok(self.root().await?.rekor_logs.clone()),
            pem => own_logs(pem, "Rekor's public key"),
        }
    }

    pub async fn ct_logs(&self) -> Result<Arc<[Log]>, Rejection> {
        match self.attestor.transparency.ctlog_key.as_str() {
            "" => Ok(self.root().await?.ct_logs.clone()),
            pem => own_logs(pem, "the CT log's public key"),
        }
    }

    async fn root(&self) -> Result<Arc<TrustedRoot>, Failure> {
        let mut root = self.root.lock().await;
        if let Some(loaded) = &*root {
            return loaded.clone();
        }
        root.insert(self.source.trusted_root(&self.attestor.trust).await)
            .clone()
    }
}

fn own_logs(pem: &str, what: &str) -> Result<Arc<[Log]>, Rejection> {
    let keys =
        PublicKey::all_from_pem(pem).map_err(|cause| format!("failed to load {what}: {cause}"))?;
    let log = |key| Log {
        id: None,
        key,
        period: Period::default(),
    };
    Ok(keys.into_iter().map(log).collect())
}
