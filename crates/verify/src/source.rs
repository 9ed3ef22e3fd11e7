//! What verification asks of the outside world. The caller does all I/O, and caches it.

use std::sync::Arc;

use jiff::Timestamp;
use lintel_object::image::attestor::{KeySource, TrustSource};
use lintel_object::image::oci::{Descriptor, Failure, FetchedManifest, Repository};

use crate::TrustedRoot;

/// Registries, keys, trust and the clock.
pub trait Source: Sync {
    /// Gives `None` for a 404. What is fetched by digest has been hashed.
    fn manifest(
        &self,
        repository: &Repository,
        reference: &str,
    ) -> impl Future<Output = Result<Option<Arc<FetchedManifest>>, Failure>> + Send;

    /// Gives a blob that has been hashed, of at most 10 MB.
    fn blob(
        &self,
        repository: &Repository,
        descriptor: &Descriptor,
    ) -> impl Future<Output = Result<Arc<Vec<u8>>, Failure>> + Send;

    /// Gives all referrers, from the API or the fallback tag, unfiltered.
    fn referrers(
        &self,
        repository: &Repository,
        digest: &str,
    ) -> impl Future<Output = Result<Vec<Descriptor>, Failure>> + Send;

    /// Gives the PEM of a key in a Secret or a KMS.
    fn public_key(&self, key: &KeySource) -> impl Future<Output = Result<String, Failure>> + Send;

    fn trusted_root(
        &self,
        trust: &TrustSource,
    ) -> impl Future<Output = Result<Arc<TrustedRoot>, Failure>> + Send;

    /// Asks Rekor, an OCSP responder or the host of a CRL, with a GET, or with a POST of a content
    /// type and a body. Gives `None` for a 404.
    fn call(
        &self,
        url: &str,
        body: Option<(&'static str, Vec<u8>)>,
    ) -> impl Future<Output = Result<Option<Vec<u8>>, Failure>> + Send;

    fn now(&self) -> Timestamp;
}

/// The files of a TUF repository.
pub trait Download: Sync {
    /// Gives `None` if there is no such file, and fails for one of more than `limit` bytes.
    fn download(
        &self,
        url: &str,
        limit: usize,
    ) -> impl Future<Output = Result<Option<Vec<u8>>, Failure>> + Send;
}
