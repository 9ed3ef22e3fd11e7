//! What a controller must provide to the worker pool.

use std::fmt::Display;

use futures::future::BoxFuture;

use super::key::{Key, WorkItem};
use super::queue::{Action, QueueHandle};

/// Watches something, queues keys when it changes, and reconciles one key at a time.
pub trait Controller: Send + Sync + 'static {
    type Key: Key;
    type Error: Display;

    fn queue(&self) -> &QueueHandle<Self::Key>;

    /// Adds keys to the queue as their objects change. It never returns.
    fn watch(&self) -> impl Future<Output = ()> + Send;

    /// The namespace of the namespaced policy that the key evaluates, if there is one. The pool
    /// limits how many workers each such namespace gets.
    fn policy_namespace(&self, _key: &Self::Key) -> Option<String> {
        None
    }

    /// Does the work for one key. After an error, the key is queued again with a backoff.
    fn reconcile(
        &self,
        key: &Self::Key,
    ) -> impl Future<Output = Result<Action, Self::Error>> + Send;
}

/// A [`Controller`] without its associated types, so that one pool can run all of them.
pub trait AnyController: Send + Sync {
    fn name(&self) -> &'static str;
    fn watch_boxed(&self) -> BoxFuture<'_, ()>;
    fn item_namespace(&self, item: &WorkItem) -> Option<String>;
    fn reconcile_item<'a>(&'a self, item: &'a WorkItem) -> BoxFuture<'a, Result<Action, String>>;
}

impl<C: Controller> AnyController for C {
    fn name(&self) -> &'static str {
        self.queue().controller
    }

    fn watch_boxed(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.watch())
    }

    fn item_namespace(&self, item: &WorkItem) -> Option<String> {
        self.policy_namespace(item.key()?)
    }

    fn reconcile_item<'a>(&'a self, item: &'a WorkItem) -> BoxFuture<'a, Result<Action, String>> {
        Box::pin(async move {
            let key = item.key().ok_or("the key belongs to another controller")?;
            self.reconcile(key).await.map_err(|error| error.to_string())
        })
    }
}
