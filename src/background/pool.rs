//! The workers, and the controllers that they work for.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::JoinSet;

use super::queue::{Inbox, Next, Queue};
use super::records::Records;
use super::{Context, cleanup, configurations, expiry, finalizers, scan, triggers};
use crate::cluster::Error;
use crate::telemetry::Metrics;

/// For each controller. Further keys wait in the API server until there is room.
const QUEUE_CAPACITY: usize = 20_000;

pub trait Controller: Send + Sync {
    fn inbox(&self) -> &Inbox;

    /// Puts keys into the inbox as there is news of them. It never returns.
    fn feed(&self) -> BoxFuture<'_, ()>;

    /// After an error, the key is run again.
    fn reconcile<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Next, Error>>;
}

type Controllers = Arc<HashMap<&'static str, Arc<dyn Controller>>>;

/// It never returns. Dropping it stops the workers.
pub async fn run(context: Context, records: Arc<Records>, has_stored_policies: bool, workers: usize) {
    let queue = Queue::new(QUEUE_CAPACITY, context.metrics.queue_depth.clone());
    let mut all = triggers::controllers(&context, &queue).await;
    all.extend([configurations::controller(&context, &queue), records.controller(&queue)]);
    all.extend([scan::controller(&context, &queue), expiry::controller(&context, &queue)].into_iter().flatten());
    if has_stored_policies {
        all.extend([cleanup::controller(&context, &queue), finalizers::controller(&context, &queue)]);
    }
    let controllers: Controllers = Arc::new(all.into_iter().map(|it| (it.inbox().controller, it)).collect());

    let mut tasks: JoinSet<_> =
        (0..workers).map(|_| work(queue.clone(), controllers.clone(), context.metrics.clone())).collect();
    for controller in controllers.values() {
        let controller = controller.clone();
        tasks.spawn(async move { controller.feed().await });
    }
    tasks.join_all().await;
}

async fn work(queue: Arc<Queue>, controllers: Controllers, metrics: Arc<Metrics>) {
    loop {
        let (name, key) = queue.take().await;
        let Some(controller) = controllers.get(name) else { continue };
        metrics.reconciles.with_label_values(&[name]).inc();
        let outcome = AssertUnwindSafe(controller.reconcile(&key)).catch_unwind().await;
        let next = outcome.unwrap_or_else(|_| Err(Error::other("a bug in lintel"))).unwrap_or_else(|error| {
            tracing::warn!(controller = name, key, %error, "background work failed and will be tried again");
            metrics.requeues.with_label_values(&[name]).inc();
            Next::Retry
        });
        queue.finish((name, key), next);
    }
}
