//! The workers.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::Context;
use super::queue::{Next, Queue};
use super::update_requests::{CONTROLLER, UpdateRequests};

/// Further keys wait in the API server until there is room.
const QUEUE_CAPACITY: usize = 20_000;

/// It never returns. Dropping it stops the workers.
pub async fn run(context: Context, workers: usize) {
    let queue = Arc::new(Queue::new(QUEUE_CAPACITY, context.metrics.queue_depth.with_label_values(&[CONTROLLER])));
    let reconciler = Arc::new(UpdateRequests::new(context));
    let _pool: JoinSet<_> = (0..workers).map(|_| work(queue.clone(), reconciler.clone())).collect();
    reconciler.feed(&queue).await;
}

async fn work(queue: Arc<Queue<String>>, reconciler: Arc<UpdateRequests>) {
    let metrics = &reconciler.context.metrics;
    loop {
        let name = queue.take().await;
        metrics.reconciles.with_label_values(&[CONTROLLER]).inc();
        let next = reconciler.reconcile(&name).await.unwrap_or_else(|error| {
            tracing::warn!(update_request = name, %error, "background work failed and will be tried again");
            metrics.requeues.with_label_values(&[CONTROLLER]).inc();
            Next::Retry
        });
        queue.finish(name, next);
    }
}
