//! Answers an image lookup from the cache, or else through a job.
//!
//! Only what has passed is cached. Its key is the whole question: the digest, the attestor, the
//! present content of the attestor's key, and the credentials that may be used.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use lintel_expr::lookup::{Found, ImageLookup, ImageQuery};
use lintel_expr::memory::{Account, Tenant, footprint};
use lintel_object::image::attestor::{Attestor, KeySource, Signer};
use lintel_object::image::oci::Failure;
use lintel_registry::{Cache, Fingerprint, Lifetime};
use serde_json::Value;
use tokio::runtime::Handle;

use super::ImageSettings;
use super::answer::{Question, Sources};
use super::jobs::{Jobs, Outcome};
use super::secrets::Secrets;
use crate::k8s::Cluster;
use crate::telemetry::Metrics;

pub struct Service {
    jobs: Jobs,
    sources: Arc<Sources>,
    passes: Arc<Cache<Arc<Value>>>,
    ttl: Duration,
    metrics: Arc<Metrics>,
}

impl Service {
    pub fn start(
        cluster: Option<Arc<Cluster>>,
        settings: &Arc<ImageSettings>,
        metrics: &Arc<Metrics>,
    ) -> Result<Self, Failure> {
        let jobs = Jobs::start()?;
        let callers_runtime = Handle::try_current().unwrap_or_else(|_| jobs.handle().clone());
        let secrets = Secrets::new(cluster, settings.namespace.clone(), callers_runtime);
        let limits = settings.cache;
        Ok(Self {
            jobs,
            sources: Sources::new(settings, secrets, metrics).into(),
            passes: Cache::new(limits.max_entries)
                .with_max_bytes(limits.max_bytes)
                .into(),
            ttl: limits.ttl,
            metrics: metrics.clone(),
        })
    }

    pub async fn fetch(&self, lookup: &ImageLookup, account: Option<&Arc<Account>>) -> Outcome {
        let public_key = match stored_key(&lookup.query) {
            Some(source) => Some(Box::pin(self.read_key(source, tenant(account))).await?),
            None => None,
        };
        let key = Fingerprint::of((&lookup.query, &lookup.access, &public_key));

        let is_cacheable = is_cacheable(&lookup.query);
        let reads_cache = is_cacheable && lookup.uses_cache;
        if reads_cache {
            let cached = self.passes.get(key, Timestamp::now());
            let result = if cached.is_some() { "hit" } else { "miss" };
            let lookups = &self.metrics.image_cache_lookups;
            lookups.with_label_values(&[result]).inc();
            if let Some(value) = cached {
                return Ok(value.into());
            }
        }

        let work = || {
            let question = Question {
                lookup: lookup.clone(),
                public_key: public_key.clone(),
                account: account.cloned(),
            };
            let sources = self.sources.clone();
            let passes = self.passes.clone();
            let lifetime = Lifetime::new(Timestamp::now(), self.ttl);
            async move {
                // An equal job may have ended while this one waited for its turn.
                if reads_cache && let Some(value) = passes.get(key, lifetime.start) {
                    return Ok(value.into());
                }
                let answer = sources.answer(question).await?;
                if is_cacheable {
                    let value = answer.value.value.clone();
                    let bytes = footprint(&value);
                    passes.insert(key, value, bytes, lifetime.ending_by(answer.valid_until));
                }
                Ok(answer.value)
            }
            .boxed()
        };
        // A lookup that refuses the cache must not join a job that may answer from it.
        let job_key = Fingerprint::of((key, reads_cache));
        Box::pin(self.jobs.run(job_key, tenant(account), work)).await
    }

    /// Gives the PEM of a key in a Secret or a KMS.
    async fn read_key(&self, source: &KeySource, tenant: &Tenant) -> Result<String, Failure> {
        let work = || {
            let sources = self.sources.clone();
            let source = source.clone();
            async move {
                let http = sources.common_http();
                let pem = sources.keychain.public_key(&source, &http).await?;
                Ok(Found::new(pem.into(), None))
            }
            .boxed()
        };
        let key = Fingerprint::of(("key", source));
        let found = self.jobs.run(key, tenant, work).await?;
        Ok(found.value.as_str().unwrap_or_default().into())
    }
}

pub fn tenant(account: Option<&Arc<Account>>) -> &Tenant {
    account.map_or(&Tenant::Cluster, |account| &account.tenant)
}

/// A tag may move, and a signed manifest does not say for how long its verdict holds.
fn is_cacheable(query: &ImageQuery) -> bool {
    match query {
        ImageQuery::Digest(image) | ImageQuery::Metadata(image) => !image.digest.is_empty(),
        ImageQuery::Signatures { .. } | ImageQuery::Attestations { .. } => true,
        ImageQuery::Manifest { .. } => false,
    }
}

/// The attestor's key, if the policy names it rather than holds it.
fn stored_key(query: &ImageQuery) -> Option<&KeySource> {
    let attestor = match query {
        ImageQuery::Digest(_) | ImageQuery::Metadata(_) => return None,
        ImageQuery::Signatures { attestor, .. } | ImageQuery::Manifest { attestor, .. } => attestor,
        ImageQuery::Attestations { attestor, .. } => attestor.as_ref()?,
    };
    let Attestor::Cosign(cosign) = &**attestor else {
        return None;
    };
    match &cosign.signer {
        Signer::Key { key, .. } if !matches!(key, KeySource::Pem(_)) => Some(key),
        _ => None,
    }
}
