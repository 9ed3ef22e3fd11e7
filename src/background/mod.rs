//! Work that happens after the reply: one queue, a pool of workers, and a reconciler for each sort of key.

mod queue;
mod update_requests;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

use self::queue::{Next, Queue};
use self::update_requests::UpdateRequests;
use crate::cluster::Cluster;
use crate::cluster::lookups::Resolver;
use crate::policy::PolicySet;
use crate::telemetry::Metrics;

const CONTROLLER: &str = "update-requests";
/// Further keys wait in the API server until there is room.
const QUEUE_CAPACITY: usize = 20_000;
/// How long a stop waits for the keys that workers hold. What is cut short is still stored.
const LAST_CALL: Duration = Duration::from_secs(10);

/// What every reconciler works with.
pub struct Context {
    pub cluster: Arc<Cluster>,
    pub resolver: Arc<Resolver>,
    pub policies: watch::Receiver<Arc<PolicySet>>,
    pub metrics: Arc<Metrics>,
    /// Where UpdateRequests are stored.
    pub namespace: String,
}

/// Runs until `stop` completes, and then lets the workers finish the keys that they hold.
pub async fn run(context: Context, workers: usize, stop: impl Future<Output = ()>) {
    let queue = Arc::new(Queue::new(QUEUE_CAPACITY, context.metrics.queue_depth.with_label_values(&[CONTROLLER])));
    let reconciler = Arc::new(UpdateRequests::new(context));
    let mut pool = JoinSet::new();
    for _ in 0..workers {
        pool.spawn(work(queue.clone(), reconciler.clone()));
    }
    tokio::select! {
        () = reconciler.feed(&queue) => {}
        () = stop => {}
    }
    queue.close();
    let _cut_short = tokio::time::timeout(LAST_CALL, pool.join_all()).await;
}

async fn work(queue: Arc<Queue<String>>, reconciler: Arc<UpdateRequests>) {
    let metrics = &reconciler.context.metrics;
    while let Some(name) = queue.take().await {
        metrics.reconciles.with_label_values(&[CONTROLLER]).inc();
        let next = reconciler.reconcile(&name).await.unwrap_or_else(|error| {
            tracing::warn!(update_request = name, %error, "background work failed and will be tried again");
            metrics.requeues.with_label_values(&[CONTROLLER]).inc();
            Next::Retry
        });
        queue.finish(name, next);
    }
}
