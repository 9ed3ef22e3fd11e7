//! The admission webhook: TLS, routes, AdmissionReviews, and registration with the API server.

mod admit;
mod body;
pub mod certificates;
mod denial;
pub mod registration;
mod review;
pub mod server;

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use crate::cluster::Cluster;
use crate::cluster::lookups::Resolver;
use crate::policy::PolicySet;
use crate::telemetry::Metrics;

/// How many Audit evaluations may still be running after their replies. Beyond that they run before the reply.
const MOST_AFTER_REPLY: u32 = 64;

pub struct Webhook {
    policies: watch::Receiver<Arc<PolicySet>>,
    resolver: Arc<Resolver>,
    /// With the namespace that holds UpdateRequests.
    cluster: Option<(Arc<Cluster>, String)>,
    metrics: Arc<Metrics>,
    after_reply: Arc<Semaphore>,
}

impl Webhook {
    pub fn new(
        policies: watch::Receiver<Arc<PolicySet>>,
        resolver: Arc<Resolver>,
        cluster: Option<(Arc<Cluster>, String)>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self { policies, resolver, cluster, metrics, after_reply: Semaphore::new(MOST_AFTER_REPLY as usize).into() }
    }

    /// Waits for the work that replies have left behind.
    pub async fn finish(&self) {
        let _all = self.after_reply.acquire_many(MOST_AFTER_REPLY).await;
    }
}
