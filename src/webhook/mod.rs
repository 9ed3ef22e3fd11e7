//! The admission webhook: TLS, routes, AdmissionReviews, and registration with the API server.

mod admit;
mod body;
pub mod certificates;
mod denial;
mod holding;
mod lag;
pub mod registration;
mod review;
pub mod server;
pub mod vet;

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use crate::cluster::Cluster;
use crate::cluster::backlog::Backlog;
use crate::cluster::events::Recorder;
use crate::cluster::lookups::Resolver;
use crate::cluster::policies::Snapshot;
use crate::cluster::reports::Reporter;
use crate::cluster::settings::Settings;
use crate::telemetry::Metrics;

/// How many Audit evaluations may still be running after their replies. Beyond that they run before
/// the reply.
const MOST_AFTER_REPLY: u32 = 64;

/// The cluster that lintel has joined.
pub struct Home {
    pub cluster: Arc<Cluster>,
    pub backlog: Backlog,
    pub events: Arc<Recorder>,
    pub reporter: Option<Arc<Reporter>>,
}

pub struct Webhook {
    policies: watch::Receiver<Arc<Snapshot>>,
    settings: watch::Receiver<Arc<Settings>>,
    resolver: Arc<Resolver>,
    home: Option<Home>,
    metrics: Arc<Metrics>,
    after_reply: Arc<Semaphore>,
    quota: vet::Quota,
    lag: lag::Lag,
    confirmed: holding::Confirmed,
}

impl Webhook {
    pub fn new(
        policies: watch::Receiver<Arc<Snapshot>>,
        settings: watch::Receiver<Arc<Settings>>,
        resolver: Arc<Resolver>,
        home: Option<Home>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            quota: vet::Quota::new(resolver.budget.fair_share() / 2),
            policies,
            settings,
            resolver,
            home,
            metrics,
            after_reply: Semaphore::new(MOST_AFTER_REPLY as usize).into(),
            lag: lag::Lag::measure(),
            confirmed: holding::Confirmed::default(),
        }
    }

    /// Waits for the work that replies have left behind.
    pub async fn finish(&self) {
        let _all = self.after_reply.acquire_many(MOST_AFTER_REPLY).await;
    }
}
