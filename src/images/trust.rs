//! Sigstore's trusted roots: one for each TUF repository, loaded when a check first needs it.
//!
//! An old root is served while a new one is fetched, and for as long as that keeps failing.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lintel_object::image::attestor::TrustSource;
use lintel_object::image::oci::Failure;
use lintel_registry::{Cache, Fingerprint, Http, Lifetime, Reach, Request};
use lintel_verify::{Download, TrustedRoot};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::{TufRepository, TufRoot, unavailable};

/// The limit on the repositories that policies name. The operator's is kept beside them.
const MAX_POLICY_REPOSITORIES: usize = 16;
const MAX_ROOT_BYTES: usize = 1 << 20;
const LOAD_TIMEOUT: Duration = Duration::from_secs(45);
const REFRESH_INTERVAL: Duration = Duration::from_secs(60 * 60);
const REFRESH_RETRY_DELAY: Duration = Duration::from_secs(60);
/// Without any root, each request would otherwise ask the mirror again.
const LOAD_RETRY_DELAY: Duration = Duration::from_secs(2);

pub struct Trust {
    operators_repository: TufRepository,
    operators_root: Refreshed<Arc<TrustedRoot>>,
    policy_roots: Cache<Refreshed<Arc<TrustedRoot>>>,
}

impl Trust {
    pub fn new(operators_repository: TufRepository) -> Self {
        Self {
            operators_repository,
            operators_root: Refreshed::new(),
            policy_roots: Cache::new(MAX_POLICY_REPOSITORIES),
        }
    }

    pub async fn root(
        &self,
        source: &TrustSource,
        http: Arc<dyn Http>,
    ) -> Result<Arc<TrustedRoot>, Failure> {
        let (repository, root, reach) = match source {
            TrustSource::Inline(json) => {
                return TrustedRoot::from_json(json.as_bytes()).map(Arc::new);
            }
            TrustSource::Operator => (
                self.operators_repository.clone(),
                self.operators_root.clone(),
                Reach::Operator,
            ),
            TrustSource::Tuf { mirror, root } => {
                let repository = TufRepository {
                    mirror: mirror.clone(),
                    root: TufRoot::Json(root.clone()),
                };
                let key = Fingerprint::of(&repository);
                let until_evicted = Lifetime::new(Timestamp::now(), Duration::MAX);
                let roots = &self.policy_roots;
                let root = roots.get_or_insert_with(key, until_evicted, Refreshed::new);
                (repository, root, Reach::Policy)
            }
        };
        root.get(Mirror { http, reach }.load(repository)).await
    }
}

struct Mirror {
    http: Arc<dyn Http>,
    reach: Reach,
}

impl Mirror {
    async fn load(self, repository: TufRepository) -> Result<Arc<TrustedRoot>, Failure> {
        let root = match repository.root {
            TufRoot::Sigstore => String::new(),
            TufRoot::Json(json) => json,
            TufRoot::Url(url) => {
                let json = self.download(&url, MAX_ROOT_BYTES).await?;
                json.and_then(|json| String::from_utf8(json).ok())
                    .filter(|json| !json.is_empty())
                    .ok_or_else(|| unavailable("there is no root.json at the URL of --tuf-root"))?
            }
        };
        let mirror = &repository.mirror;
        let fetch = lintel_verify::fetch_trusted_root(&self, mirror, &root, Timestamp::now());
        Box::pin(fetch).await.map(Arc::new).map_err(unavailable)
    }
}

impl Download for Mirror {
    async fn download(&self, url: &str, limit: usize) -> Result<Option<Vec<u8>>, Failure> {
        let request = Request::get(url, self.reach)?.with_limit(limit);
        match lintel_registry::download(&*self.http, request).await {
            // A bucket that may not be listed answers 403 for a file that it does not have.
            Err(Failure::Refused(_)) => Ok(None),
            result => result,
        }
    }
}

/// A value that is loaded on first use, and later renewed in the background.
#[derive(Clone)]
struct Refreshed<T>(Arc<Mutex<Option<Attempt<T>>>>);

struct Attempt<T> {
    result: Result<T, Failure>,
    next_attempt: Instant,
}

impl<T: Clone + Send + 'static> Refreshed<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    /// `load` is run only if it is due.
    async fn get(
        &self,
        load: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Result<T, Failure> {
        let load = async {
            let timed_out = |_| unavailable("the TUF mirror did not answer in time");
            timeout(LOAD_TIMEOUT, load).await.map_err(timed_out)?
        };

        let mut latest = self.0.lock().await;
        match &mut *latest {
            Some(attempt) if Instant::now() < attempt.next_attempt => attempt.result.clone(),
            Some(attempt) if attempt.result.is_ok() => {
                attempt.next_attempt = Instant::now() + REFRESH_RETRY_DELAY;
                tokio::spawn(self.clone().refresh(load));
                attempt.result.clone()
            }
            _ => latest.insert(Attempt::new(load.await)).result.clone(),
        }
    }

    async fn refresh(self, load: impl Future<Output = Result<T, Failure>>) {
        match load.await {
            Ok(value) => *self.0.lock().await = Some(Attempt::new(Ok(value))),
            Err(error) => {
                tracing::warn!(%error, "cannot refresh a trusted root; the last one stays in use");
            }
        }
    }
}

impl<T> Attempt<T> {
    fn new(result: Result<T, Failure>) -> Self {
        let delay = match result {
            Ok(_) => REFRESH_INTERVAL,
            Err(_) => LOAD_RETRY_DELAY,
        };
        Self {
            result,
            next_attempt: Instant::now() + delay,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use tokio::time::sleep;

    use super::*;

    fn outage() -> Result<u8, Failure> {
        Err(unavailable("down"))
    }

    #[tokio::test(start_paused = true)]
    async fn a_root_is_renewed_in_the_background_and_kept_in_an_outage() {
        let root = Refreshed::new();
        assert_eq!(root.get(ready(Ok(1))).await, Ok(1));
        assert_eq!(root.get(ready(Ok(2))).await, Ok(1));

        sleep(REFRESH_INTERVAL).await;
        assert_eq!(root.get(ready(outage())).await, Ok(1));
        sleep(REFRESH_RETRY_DELAY).await;
        assert_eq!(root.get(ready(Ok(3))).await, Ok(1));
        sleep(REFRESH_RETRY_DELAY).await;
        assert_eq!(root.get(ready(Ok(4))).await, Ok(3));
    }

    #[tokio::test(start_paused = true)]
    async fn a_first_load_that_fails_is_tried_again_after_a_pause() {
        let root = Refreshed::new();
        assert_eq!(root.get(ready(outage())).await, outage());
        assert_eq!(root.get(ready(Ok(1))).await, outage());
        sleep(LOAD_RETRY_DELAY).await;
        assert_eq!(root.get(ready(Ok(1))).await, Ok(1));
    }
}
