//! Answers the lookups that need a registry: digests, metadata, signatures and attestations.
//!
//! ```text
//! lookups/fetch.rs, standalone.rs
//!   service.rs        answers from the cache, or else
//!   jobs.rs           joins equal work, or starts it on the image threads in the tenant's turn
//!   answer.rs         asks lintel-registry or lintel-verify, which read through
//!     fetches.rs        one image's manifests and blobs, shared by its attestors
//!     keychain.rs       logins and keys, from secrets.rs and docker.rs
//!     trust.rs          Sigstore's trusted roots
//!   meter.rs          charges each answer to the tenant's memory
//!   transport.rs      pooled connections, to the addresses that are allowed
//! ```
//!
//! Nothing is loaded, and no thread is started, before the first lookup.

mod answer;
mod docker;
mod fetches;
mod jobs;
mod keychain;
mod meter;
mod secrets;
mod service;
mod settings;
mod standalone;
#[cfg(test)]
mod tests;
mod transport;
mod trust;

use std::sync::{Arc, OnceLock};

use lintel_expr::lookup::{Found, ImageLookup, LookupError};
use lintel_expr::memory::Account;
use lintel_object::image::oci::Failure;

use self::service::Service;
pub use self::settings::{CacheSettings, ImageSettings, TufRepository, TufRoot};
pub use self::standalone::Standalone;
use crate::k8s::Cluster;
use crate::telemetry::Metrics;

/// The source of answers to image lookups.
pub struct Images {
    cluster: Option<Arc<Cluster>>,
    settings: Arc<ImageSettings>,
    metrics: Arc<Metrics>,
    service: OnceLock<Result<Box<Service>, Failure>>,
}

impl Images {
    pub fn new(
        cluster: Option<Arc<Cluster>>,
        settings: ImageSettings,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            cluster,
            settings: settings.into(),
            metrics,
            service: OnceLock::new(),
        }
    }

    /// Answers one lookup. The work is done in the turn of the account's tenant, and is charged to
    /// the account.
    pub async fn fetch(
        &self,
        lookup: &ImageLookup,
        account: Option<&Arc<Account>>,
    ) -> Result<Found, Failure> {
        let service = self.service.get_or_init(|| {
            Service::start(self.cluster.clone(), &self.settings, &self.metrics).map(Box::new)
        });
        let service = service.as_ref().map_err(Failure::clone)?;
        service.fetch(lookup, account).await
    }
}

/// A refusal fails the rule, and anything else is an error of the rule.
pub fn lookup_error(failure: Failure) -> LookupError {
    match failure {
        Failure::Refused(message) => LookupError::Refused(message),
        Failure::Unavailable(message) => LookupError::Failed(message),
    }
}

fn unavailable(cause: impl ToString) -> Failure {
    Failure::Unavailable(cause.to_string())
}
