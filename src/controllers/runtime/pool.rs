//! The workers, which take items from the queue and reconcile them.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::JoinSet;

use super::controller::AnyController;
use super::key::WorkItem;
use super::queue::{Action, Queue};
use super::shares::Shares;
use crate::telemetry::Metrics;

/// Runs the controllers' watches and `workers` workers. It never returns, and dropping it stops
/// them all.
pub async fn run(
    controllers: Vec<Arc<dyn AnyController>>,
    queue: Arc<Queue>,
    workers: usize,
    metrics: Arc<Metrics>,
) {
    let mut by_name = HashMap::new();
    for controller in &controllers {
        by_name.insert(controller.name(), controller.clone());
    }
    let pool = Arc::new(Pool {
        controllers: by_name,
        queue,
        shares: Shares::new(workers),
        metrics,
    });

    let mut tasks = JoinSet::new();
    for _ in 0..workers {
        tasks.spawn(pool.clone().work());
    }
    for controller in controllers {
        tasks.spawn(async move { controller.watch_boxed().await });
    }
    tasks.join_all().await;
}

struct Pool {
    controllers: HashMap<&'static str, Arc<dyn AnyController>>,
    queue: Arc<Queue>,
    shares: Shares,
    metrics: Arc<Metrics>,
}

impl Pool {
    async fn work(self: Arc<Self>) {
        loop {
            let item = self.queue.take().await;
            let Some(controller) = self.controllers.get(item.controller) else {
                continue;
            };
            let namespace = controller.item_namespace(&item);
            if let Some(namespace) = &namespace
                && !self.shares.try_start(namespace, &item)
            {
                continue;
            }

            let action = self.reconcile(&**controller, &item).await;
            self.queue.finish(item, action);

            if let Some(namespace) = &namespace {
                for parked in self.shares.finish(namespace) {
                    self.queue.finish(parked, Action::After(Duration::ZERO));
                }
            }
        }
    }

    /// An error or a panic becomes a retry, so that no key is lost and the worker lives on.
    async fn reconcile(&self, controller: &dyn AnyController, item: &WorkItem) -> Action {
        let labels = [item.controller];
        self.metrics.reconciles.with_label_values(&labels).inc();
        let reconciling = AssertUnwindSafe(controller.reconcile_item(item));
        let error = match reconciling.catch_unwind().await {
            Ok(Ok(action)) => return action,
            Ok(Err(error)) => error,
            Err(_panic) => "a bug in lintel".to_owned(),
        };
        tracing::warn!(
            controller = item.controller,
            key = %item.display_key(),
            %error,
            "background work failed and will be tried again"
        );
        self.metrics.requeues.with_label_values(&labels).inc();
        Action::Retry
    }
}
