//! Works out the answer to one image lookup. This runs on the image threads.

use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use lintel_expr::lookup::{Found, ImageLookup, ImageQuery, MAX_ANSWER, PinnedImage};
use lintel_expr::memory::{Account, footprint};
use lintel_object::image::attestor::{KeySource, TrustSource};
use lintel_object::image::oci::{Descriptor, Failure, FetchedManifest, Repository};
use lintel_object::json;
use lintel_registry::{
    Cache, Fingerprint, Http, Lifetime, MAX_BLOB_BYTES, Reach, Request, Sessions,
};
use lintel_verify::{Source, TrustedRoot, Verified};
use serde_json::Value;

use super::fetches::Fetches;
use super::keychain::Keychain;
use super::meter::{Meter, reserve};
use super::secrets::Secrets;
use super::service::tenant;
use super::transport::Transport;
use super::trust::Trust;
use super::{ImageSettings, unavailable};
use crate::telemetry::Metrics;

/// Attestors that start within this time of each other share an image's fetches. It is short, so
/// that overlapping requests cannot keep an old "no signature" alive.
const SHARING_WINDOW: Duration = Duration::from_millis(500);
const MAX_SHARED_IMAGES: usize = 128;

/// What all jobs share.
pub struct Sources {
    pub sessions: Sessions,
    pub keychain: Keychain,
    pub allows_insecure: bool,
    transport: Arc<Transport>,
    trust: Trust,
    recent_fetches: Cache<Weak<Fetches>>,
    metrics: Arc<Metrics>,
}

pub struct Question {
    pub lookup: ImageLookup,
    /// The PEM of the attestor's key, if that is in a Secret or a KMS.
    pub public_key: Option<String>,
    pub account: Option<Arc<Account>>,
}

impl Sources {
    pub fn new(settings: &Arc<ImageSettings>, secrets: Secrets, metrics: &Arc<Metrics>) -> Self {
        Self {
            sessions: Sessions::default(),
            keychain: Keychain::new(settings.clone(), secrets),
            allows_insecure: settings.allows_insecure,
            transport: Transport::new(settings.clone(), metrics.clone()).into(),
            trust: Trust::new(settings.tuf.clone()),
            recent_fetches: Cache::new(MAX_SHARED_IMAGES),
            metrics: metrics.clone(),
        }
    }

    /// For logins and trust that all tenants wait for, and that must therefore not depend on one
    /// tenant's connections or memory.
    pub fn common_http(&self) -> Arc<dyn Http> {
        Meter::shared(self.transport.clone(), None)
    }

    pub async fn answer(self: &Arc<Self>, question: Question) -> Result<Verified<Found>, Failure> {
        let fetches = self.fetches_for(&question);
        let source = Verification {
            sources: self,
            fetches: &fetches,
            public_key: question.public_key.as_deref(),
        };
        let account = question.account.as_ref();

        let Verified { value, valid_until } = match &question.lookup.query {
            ImageQuery::Digest(image) => lasting(fetches.digest(image).await?.into()),
            ImageQuery::Metadata(image) => lasting(fetches.metadata(image).await?),
            ImageQuery::Signatures { image, attestor } => {
                let PinnedImage { repository, digest } = image;
                let result =
                    lintel_verify::verify_signatures(&source, repository, digest, attestor);
                Verified {
                    value: Value::Null,
                    valid_until: self.count(result.await)?.valid_until,
                }
            }
            ImageQuery::Attestations {
                image: PinnedImage { repository, digest },
                attestor,
                predicate_type,
            } => {
                let result = lintel_verify::verify_attestations(
                    &source,
                    repository,
                    digest,
                    attestor.as_deref(),
                    predicate_type,
                );
                let statements = self.count(result.await)?;
                Verified {
                    value: parse_statements(&statements.value, account).await?,
                    valid_until: statements.valid_until,
                }
            }
            ImageQuery::Manifest { signed, attestor } => {
                let result = lintel_verify::verify_manifest(&source, signed, attestor);
                lasting(self.count(result.await)?.into())
            }
        };
        let reservation = reserve(account, footprint(&value)).await?;
        Ok(Verified {
            value: Found::new(value, reservation),
            valid_until,
        })
    }

    /// Gives the fetches that another attestor of this image has just begun, or else new ones.
    fn fetches_for(self: &Arc<Self>, question: &Question) -> Arc<Fetches> {
        let Question {
            lookup, account, ..
        } = question;
        let http = Meter::shared(self.transport.clone(), account.clone());
        let own = Arc::new(Fetches::new(self.clone(), lookup.access.clone(), http));
        let (ImageQuery::Signatures { image, .. } | ImageQuery::Attestations { image, .. }) =
            &lookup.query
        else {
            return own;
        };

        let key = Fingerprint::of((image, &lookup.access, tenant(account.as_ref())));
        let window = Lifetime::new(Timestamp::now(), SHARING_WINDOW);
        let recent = &self.recent_fetches;
        let first = recent.get_or_insert_with(key, window, || Arc::downgrade(&own));
        first.upgrade().unwrap_or_else(|| {
            recent.insert(key, Arc::downgrade(&own), 0, window);
            own
        })
    }

    fn count<T>(&self, verification: Result<T, Failure>) -> Result<T, Failure> {
        let result = match &verification {
            Ok(_) => "pass",
            Err(Failure::Refused(_)) => "fail",
            Err(Failure::Unavailable(_)) => "error",
        };
        let verifications = &self.metrics.image_verifications;
        verifications.with_label_values(&[result]).inc();
        verification
    }
}

fn lasting(value: Value) -> Verified<Value> {
    Verified {
        value,
        valid_until: None,
    }
}

/// Reserves memory first, because parsed JSON can take a hundred times its text.
async fn parse_statements(
    statements: &[Vec<u8>],
    account: Option<&Arc<Account>>,
) -> Result<Value, Failure> {
    if statements.iter().map(Vec::len).sum::<usize>() > MAX_ANSWER {
        return Err(unavailable(format!(
            "the attestations of this type are over the limit of {MAX_ANSWER} bytes together"
        )));
    }
    let sizes = statements
        .iter()
        .map(|text| json::estimate_parsed_bytes(text));
    let _reservation = reserve(account, sizes.sum()).await?;
    let parsed: Result<Value, _> = statements.iter().map(|text| json::parse(text)).collect();
    parsed.map_err(|error| Failure::Refused(format!("an attestation is not usable JSON: {error}")))
}

/// The outside world, as one verification sees it.
struct Verification<'a> {
    sources: &'a Sources,
    fetches: &'a Fetches,
    public_key: Option<&'a str>,
}

impl Source for Verification<'_> {
    async fn manifest(
        &self,
        repository: &Repository,
        reference: &str,
    ) -> Result<Option<Arc<FetchedManifest>>, Failure> {
        self.fetches.manifest(repository, reference).await
    }

    async fn blob(
        &self,
        repository: &Repository,
        descriptor: &Descriptor,
    ) -> Result<Arc<Vec<u8>>, Failure> {
        self.fetches.blob(repository, descriptor).await
    }

    async fn referrers(
        &self,
        repository: &Repository,
        digest: &str,
    ) -> Result<Vec<Descriptor>, Failure> {
        self.fetches.referrers(repository, digest).await
    }

    /// Gives the key that was read before the job began, since the answer is cached under that one.
    async fn public_key(&self, key: &KeySource) -> Result<String, Failure> {
        match (key, self.public_key) {
            (KeySource::Pem(pem), _) => Ok(pem.clone()),
            (_, Some(pem)) => Ok(pem.into()),
            (_, None) => Err(unavailable("the attestor's key has not been read")),
        }
    }

    async fn trusted_root(&self, trust: &TrustSource) -> Result<Arc<TrustedRoot>, Failure> {
        let http = match trust {
            TrustSource::Operator => self.sources.common_http(),
            _ => self.fetches.http.clone(),
        };
        self.sources.trust.root(trust, http).await
    }

    async fn call(
        &self,
        url: &str,
        body: Option<(&'static str, Vec<u8>)>,
    ) -> Result<Option<Vec<u8>>, Failure> {
        let mut request = Request::get(url, Reach::Policy)?.with_limit(MAX_BLOB_BYTES);
        if let Some((content_type, body)) = body {
            request = request.with_body(content_type, body);
        }
        lintel_registry::download(&*self.fetches.http, request).await
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}
