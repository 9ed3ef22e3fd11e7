//! The admission webhook: it answers the API server's AdmissionReviews.
//!
//! One request passes through these files, in order:
//!
//! ```text
//! server.rs                 accepts the connection, and maps the path to a handler
//! limits/body.rs            reads the body, within the size limits
//! policy_sync.rs            waits until this replica has the policies that the path names
//! limits/lag.rs             sheds the load that there is no time for
//! handler/mod.rs            drives the steps below
//!   parse.rs                parses the review (review.rs), within the tenant's memory budget
//!   route.rs                selects the policies that the path stands for
//!   mutate.rs               runs mutate rules, and builds the patch
//!   or validate.rs          runs validate rules, and then store_update_requests.rs
//!     evaluate.rs           evaluates one phase (stages.rs), and records the findings
//! denial.rs                 turns the findings into a denial or warnings
//! review.rs                 encodes the reply
//! handler/audit.rs          runs the policies that only audit, usually after the reply
//! ```
//!
//! A request that applies a policy goes to `policy_validation/` after it is parsed. A request that
//! cannot be answered with a review gets an HTTP error from `refusal.rs`. `head.rs` reads the UID,
//! namespace and user of a review without parsing it.

mod denial;
mod handler;
mod head;
mod limits;
pub mod policy_sync;
mod policy_validation;
mod refusal;
mod review;
pub mod server;

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use self::limits::body::BodyBudget;
use self::limits::lag::Lag;
use self::policy_sync::SyncedPaths;
use self::policy_validation::Quota;
use crate::config::settings::Settings;
use crate::events::EventRecorder;
use crate::k8s::Cluster;
use crate::lookups::Resolver;
use crate::policies::Snapshot;
use crate::reports::Reporter;
use crate::telemetry::Metrics;
use crate::telemetry::spans::Tracer;
use crate::update_requests::backlog::Backlog;

/// How many audits may be running after their replies. Any further audit runs before its reply.
const MAX_DEFERRED_AUDITS: u32 = 64;

/// The services that exist only when lintel is connected to a cluster.
pub struct ClusterServices {
    pub cluster: Arc<Cluster>,
    pub backlog: Backlog,
    pub events: Arc<EventRecorder>,
    pub reporter: Option<Arc<Reporter>>,
}

/// The state that all admission requests share.
pub struct Webhook {
    policies: watch::Receiver<Arc<Snapshot>>,
    settings: watch::Receiver<Arc<Settings>>,
    resolver: Arc<Resolver>,
    /// `None` when lintel runs without a cluster.
    services: Option<ClusterServices>,
    metrics: Arc<Metrics>,
    /// `None` unless tracing is on.
    tracer: Option<Tracer>,
    deferred_audits: Arc<Semaphore>,
    bodies: BodyBudget,
    quota: Quota,
    lag: Lag,
    synced_paths: SyncedPaths,
}

impl Webhook {
    pub fn new(
        policies: watch::Receiver<Arc<Snapshot>>,
        settings: watch::Receiver<Arc<Settings>>,
        resolver: Arc<Resolver>,
        services: Option<ClusterServices>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            quota: Quota::new(resolver.budget.fair_share() / 2),
            policies,
            settings,
            resolver,
            services,
            metrics,
            tracer: None,
            bodies: BodyBudget::new(),
            deferred_audits: Semaphore::new(MAX_DEFERRED_AUDITS as usize).into(),
            lag: Lag::start_measuring(),
            synced_paths: SyncedPaths::default(),
        }
    }

    pub fn with_tracer(self, tracer: Option<Tracer>) -> Self {
        Self { tracer, ..self }
    }

    /// Waits for the audits that are still running after their replies.
    pub async fn wait_for_audits(&self) {
        let _all_permits = self.deferred_audits.acquire_many(MAX_DEFERRED_AUDITS).await;
    }

    fn cluster(&self) -> Option<&Cluster> {
        Some(&self.services.as_ref()?.cluster)
    }
}
