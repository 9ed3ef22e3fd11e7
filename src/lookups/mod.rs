//! Lookups: the data from outside a request that rules need, such as ConfigMaps and API calls.
//!
//! The engine does no I/O. A rule that lacks some data returns a `Need`, and the [`Resolver`]
//! fetches the data and evaluates the rule again.
//!
//! ```text
//! resolve.rs            evaluate, fetch, and repeat, within the limits of one request
//!   scheduler.rs        chooses the thread for each round of evaluation
//!   fetch.rs            sends each lookup to its source:
//!     lazy_store.rs       watches of ConfigMaps, Namespaces and RBAC bindings (roles.rs)
//!     global.rs           GlobalContextEntries
//!     service.rs          HTTP calls to other services, if destinations.rs allows them (route.rs)
//!     ../images/          registries, and the signatures of images
//!     live.rs             uncached reads, for ConfigurationPolicies
//!   answers.rs          parses a response and charges it to the memory budget
//! ```
//!
//! Threads and connections are shared among tenants through a [`FairSemaphore`].

mod answers;
mod destinations;
mod error;
mod fair_semaphore;
mod fetch;
mod global;
mod lazy_store;
mod live;
mod resolve;
mod roles;
mod route;
mod scheduler;
mod service;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_expr::EvalContext;
use lintel_expr::memory::{Account, DEFAULT_LIMIT_BYTES, MemoryBudget, Tenant};
use tokio::sync::watch;

use self::answers::AnswerReader;
pub use self::answers::{grow, resize_when_available};
pub use self::destinations::{BlockedHost, Destinations, UrlPrefix};
pub use self::error::Error;
pub use self::fair_semaphore::{FairSemaphore, OwnedPermit, Ticket};
use self::global::GlobalCache;
use self::lazy_store::LazyStores;
pub use self::live::fetch_live;
pub use self::route::{Route, tls_config};
use self::scheduler::Lanes;
pub use self::scheduler::{Authors, Busy, run_blocking};
pub use self::service::Outbound;
use crate::config::settings::Settings;
use crate::images::{ImageSettings, Images};
use crate::k8s::Cluster;
use crate::telemetry::Metrics;

/// The limit on HTTP calls in progress. Each one holds a connection and its buffers.
const MAX_CALLS: usize = 256;
const MAX_CALLS_PER_TENANT: usize = 64;

/// The service that fetches lookups and schedules evaluations. The webhook and the controllers
/// share one, and with it the caches and the memory budget.
pub struct Resolver {
    cluster: Option<Arc<Cluster>>,
    stores: LazyStores,
    global_cache: GlobalCache,
    outbound: Outbound,
    /// `None` for a command that was not given `--registry`.
    images: Option<Images>,
    settings: watch::Receiver<Arc<Settings>>,
    metrics: Arc<Metrics>,
    pub budget: Arc<MemoryBudget>,
    lanes: Lanes,
    calls: FairSemaphore,
    answers: AnswerReader,
}

impl Resolver {
    pub fn new(
        cluster: Option<Arc<Cluster>>,
        outbound: Outbound,
        settings: watch::Receiver<Arc<Settings>>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            images: None,
            cluster,
            stores: LazyStores::for_process_limit(DEFAULT_LIMIT_BYTES),
            global_cache: GlobalCache::default(),
            outbound,
            settings,
            metrics,
            budget: MemoryBudget::for_process_limit(DEFAULT_LIMIT_BYTES),
            lanes: Lanes::default(),
            calls: FairSemaphore::new(MAX_CALLS, MAX_CALLS_PER_TENANT),
            answers: AnswerReader::default(),
        }
    }

    /// Sizes the memory budgets from the memory limit of the whole process.
    pub fn with_memory_limit(self, limit_bytes: usize) -> Self {
        Self {
            budget: MemoryBudget::for_process_limit(limit_bytes),
            stores: LazyStores::for_process_limit(limit_bytes),
            ..self
        }
    }

    /// Lets it read registries.
    pub fn with_image_settings(self, settings: ImageSettings) -> Self {
        Self {
            images: Some(Images::new(
                self.cluster.clone(),
                settings,
                self.metrics.clone(),
            )),
            ..self
        }
    }

    /// Creates the context for work that began at `start` and must finish within `timeout`.
    pub fn eval_context(&self, tenant: Tenant, start: Instant, timeout: Duration) -> EvalContext {
        self.eval_context_for(self.budget.account(tenant), start, timeout)
    }

    /// Like [`Self::eval_context`], for a caller that already has the tenant's memory account.
    pub fn eval_context_for(
        &self,
        account: Arc<Account>,
        start: Instant,
        timeout: Duration,
    ) -> EvalContext {
        let mut cx = EvalContext::at(Timestamp::now());
        let settings = self.settings.borrow();
        cx.memory.charge_to(account);
        cx.deadline = Some(deadline(start, timeout));

        let config = &mut cx.config;
        let denied_functions = &settings.features.configuration_policies.denied_functions;
        config
            .default_registry
            .clone_from(&settings.default_registry);
        config.policies_may_call = settings.features.allows_policy_calls;
        config.denied_functions.clone_from(denied_functions);
        config.records_mutations = settings.records_mutations;
        cx
    }
}

/// Returns the latest time at which a rule may start. The last tenth of `timeout` is left for the
/// reply to reach the caller.
pub fn deadline(start: Instant, timeout: Duration) -> Instant {
    start + timeout * 9 / 10
}

/// Awaits `work`, or returns `None` if the deadline comes first.
async fn until_deadline<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => tokio::time::timeout_at(deadline.into(), work).await.ok(),
        None => Some(work.await),
    }
}
