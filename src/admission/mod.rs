//! The admission webhook: TLS, routes, AdmissionReviews, and registration with the API server.

mod denial;
mod handler;
pub mod limits;
pub mod policy_sync;
pub mod policy_validation;
mod review;
pub mod server;

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use self::limits::lag;
use crate::config::settings::Settings;
use crate::events::EventRecorder;
use crate::k8s::Cluster;
use crate::lookups::Resolver;
use crate::policies::Snapshot;
use crate::reports::Reporter;
use crate::telemetry::Metrics;
use crate::update_requests::backlog::Backlog;

/// How many Audit evaluations may still be running after their replies. Beyond that they run before
/// the reply.
const MAX_AFTER_REPLY: u32 = 64;

/// The cluster that lintel has joined.
pub struct ClusterServices {
    pub cluster: Arc<Cluster>,
    pub backlog: Backlog,
    pub events: Arc<EventRecorder>,
    pub reporter: Option<Arc<Reporter>>,
}

pub struct Webhook {
    policies: watch::Receiver<Arc<Snapshot>>,
    settings: watch::Receiver<Arc<Settings>>,
    resolver: Arc<Resolver>,
    home: Option<ClusterServices>,
    metrics: Arc<Metrics>,
    after_reply: Arc<Semaphore>,
    quota: policy_validation::Quota,
    lag: lag::Lag,
    confirmed: policy_sync::Confirmed,
}

impl Webhook {
    pub fn new(
        policies: watch::Receiver<Arc<Snapshot>>,
        settings: watch::Receiver<Arc<Settings>>,
        resolver: Arc<Resolver>,
        home: Option<ClusterServices>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            quota: policy_validation::Quota::new(resolver.budget.fair_share() / 2),
            policies,
            settings,
            resolver,
            home,
            metrics,
            after_reply: Semaphore::new(MAX_AFTER_REPLY as usize).into(),
            lag: lag::Lag::measure(),
            confirmed: policy_sync::Confirmed::default(),
        }
    }

    /// Waits for the work that replies have left behind.
    pub async fn finish(&self) {
        let _all = self.after_reply.acquire_many(MAX_AFTER_REPLY).await;
    }
}
