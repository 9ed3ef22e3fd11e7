//! The workers, and the controllers that they work for.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::JoinSet;

use super::queue::{Action, Queue, QueueHandle};
use super::shares::Shares;
use crate::controllers::mutation_annotations::MutationAnnotations;
use crate::controllers::{Context, cleanup, configuration_policy, finalizers, generate, scan, ttl};
use crate::k8s::Error;
use crate::telemetry::Metrics;

/// For each controller. Further keys wait in the API server until there is room.
const QUEUE_CAPACITY: usize = 20_000;

pub trait Controller: Send + Sync {
    fn inbox(&self) -> &QueueHandle;

    /// Puts keys into the inbox as there is news of them. It never returns.
    fn feed(&self) -> BoxFuture<'_, ()>;

    /// The namespace whose own policies the key evaluates, if there is one.
    fn policy_namespace(&self, _key: &str) -> Option<String> {
        None
    }

    /// After an error, the key is run again.
    fn reconcile<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Action, Error>>;
}

type Controllers = Arc<HashMap<&'static str, Arc<dyn Controller>>>;

/// It never returns. Dropping it stops the workers.
pub async fn run(
    context: Context,
    records: Arc<MutationAnnotations>,
    has_stored_policies: bool,
    workers: usize,
) {
    let queue = Queue::new(QUEUE_CAPACITY, context.metrics.queue_depth.clone());
    let mut all = generate::controllers(&context, &queue).await;
    all.extend([
        configuration_policy::controller(&context, &queue),
        records.controller(&queue),
    ]);
    all.extend(
        [
            scan::controller(&context, &queue),
            ttl::controller(&context, &queue),
        ]
        .into_iter()
        .flatten(),
    );
    if has_stored_policies {
        all.extend([
            cleanup::controller(&context, &queue),
            finalizers::controller(&context, &queue),
        ]);
    }
    let controllers: Controllers = Arc::new(
        all.into_iter()
            .map(|it| (it.inbox().controller, it))
            .collect(),
    );

    let shares = Arc::new(Shares::of(workers));
    let mut tasks: JoinSet<_> = (0..workers)
        .map(|_| {
            work(
                queue.clone(),
                controllers.clone(),
                shares.clone(),
                context.metrics.clone(),
            )
        })
        .collect();
    for controller in controllers.values() {
        let controller = controller.clone();
        tasks.spawn(async move { controller.feed().await });
    }
    tasks.join_all().await;
}

async fn work(
    queue: Arc<Queue>,
    controllers: Controllers,
    shares: Arc<Shares>,
    metrics: Arc<Metrics>,
) {
    loop {
        let (name, key) = queue.take().await;
        let Some(controller) = controllers.get(name) else {
            continue;
        };
        let namespace = controller.policy_namespace(&key);
        if namespace
            .as_ref()
            .is_some_and(|namespace| !shares.start(namespace, &(name, key.clone())))
        {
            continue;
        }
        metrics.reconciles.with_label_values(&[name]).inc();
        let outcome = AssertUnwindSafe(controller.reconcile(&key))
            .catch_unwind()
            .await;
        let next = outcome.unwrap_or_else(|_| Err(Error::other("a bug in lintel"))).unwrap_or_else(|error| {
            tracing::warn!(controller = name, key, %error, "background work failed and will be tried again");
            metrics.requeues.with_label_values(&[name]).inc();
            Action::Retry
        });
        queue.finish((name, key), next);
        for parked in namespace
            .iter()
            .flat_map(|namespace| shares.finish(namespace))
        {
            queue.finish(parked, Action::After(Duration::ZERO));
        }
    }
}
