//! Deletes objects when their `cleanup.kyverno.io/ttl` label expires.
//!
//! Watches on all deletable kinds fill the index of expiry times in `index.rs`. A key is a
//! namespace, so that slow deletes in one namespace do not delay another. A reconcile takes the
//! namespace's earliest expiry, and `decide.rs` says what to do with it.

mod decide;
mod index;

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_engine::model::schedule::Propagation;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ttl};
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};

use self::decide::{FollowUp, Precheck, RECHECK_INTERVAL};
use self::index::{Expiry, ExpiryIndex};
use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent};
use crate::k8s::{self, Locked, Resource};

/// How long one reconcile keeps deleting before it gives up its worker.
const TIME_SLICE: Duration = Duration::from_secs(1);

/// The name of a namespace. It is empty for cluster-scoped objects.
#[derive(PartialEq, Eq, Hash)]
struct Namespace(String);

impl fmt::Display for Namespace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

struct TtlController {
    context: Context,
    queue: QueueHandle<Namespace>,
    watches: MetadataWatches,
    events: Mutex<mpsc::Receiver<WatchEvent>>,
    expiries: Locked<ExpiryIndex>,
    /// lintel's own cluster-wide RBAC rules.
    rbac_rules: Locked<Vec<Value>>,
}

/// The result of a delete that did not fail.
enum Deletion {
    Done,
    /// lintel is paused, or Kyverno could not have deleted the object.
    Withheld,
}

/// Returns `None` if the ttl label is turned off.
pub fn controller(context: &Context, queue: &Arc<Queue>) -> Option<Arc<dyn AnyController>> {
    if !context.settings.borrow().features.honours_ttl {
        return None;
    }
    let (watches, events) =
        MetadataWatches::with_label_selector(context.cluster.clone(), ttl::LABEL);
    Some(Arc::new(TtlController {
        context: context.clone(),
        queue: queue.handle("ttl"),
        watches,
        events: events.into(),
        expiries: Locked::default(),
        rbac_rules: Locked::default(),
    }))
}

impl Controller for TtlController {
    type Key = Namespace;
    /// A failed delete postpones only its own object, so a reconcile never fails.
    type Error = Infallible;

    fn queue(&self) -> &QueueHandle<Namespace> {
        &self.queue
    }

    async fn watch(&self) {
        tokio::join!(self.poll_permissions(), self.watch_objects());
    }

    async fn reconcile(&self, namespace: &Namespace) -> Result<Action, Infallible> {
        let started = Instant::now();
        while started.elapsed() < TIME_SLICE {
            let Some(expiry) = self.expiries.lock().earliest_in(&namespace.0) else {
                return Ok(Action::Done);
            };
            let now = Timestamp::now();
            if let Some(delay) = decide::delay(expiry.time, now, self.context.is_paused()) {
                return Ok(Action::After(delay));
            }
            let follow_up = self.expire(&expiry).await;
            self.expiries.lock().follow_up(expiry, follow_up, now);
        }
        Ok(Action::After(Duration::ZERO))
    }
}

impl TtlController {
    /// Keeps a watch on each kind that lintel may delete.
    async fn poll_permissions(&self) {
        let cluster = &self.context.cluster;
        loop {
            match cluster.own_rbac_rules().await {
                Ok(rules) => {
                    let kinds = decide::deletable_kinds(&cluster.discovery(), &rules);
                    *self.rbac_rules.lock() = rules;
                    self.watches.set_scopes(&kinds);
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot read the RBAC rules for the ttl label");
                }
            }
            tokio::time::sleep(RECHECK_INTERVAL).await;
        }
    }

    async fn watch_objects(&self) {
        let mut events = self.events.lock().await;
        while let Some(event) = events.recv().await {
            self.expiries.lock().apply(&event);
            let namespace = Namespace(event.object.namespace().into());
            self.queue.push(namespace, Priority::Bulk);
        }
    }

    /// Tries to delete an expired object.
    async fn expire(&self, expiry: &Expiry) -> FollowUp {
        let id = &expiry.id;
        let discovery = self.context.cluster.discovery();
        let is_watched = !self.watches.watched_namespaces(id).is_empty();
        let resource = discovery.find(Gvk::new(&id.api_version, &id.kind));
        let precheck = decide::precheck(&id.name, is_watched, resource, &self.rbac_rules.lock());
        let resource = match precheck {
            Precheck::Delete(resource) => resource,
            Precheck::Skip(follow_up) => return follow_up,
        };

        let metrics = &self.context.metrics;
        let labels = [&resource.group, &resource.version, &resource.plural];
        match self.delete(expiry, resource).await {
            Ok(Deletion::Done) => {
                tracing::info!(object = %id, "deleted an expired object");
                metrics.ttl_deletions.with_label_values(&labels).inc();
                FollowUp::Forget
            }
            Ok(Deletion::Withheld) => FollowUp::RetryLater,
            Err(error) if error.is_conflict() => {
                decide::after_conflict(self.watches.last_seen(&expiry.revision.uid).is_some())
            }
            Err(error) => {
                tracing::warn!(object = %id, %error, "cannot delete an expired object");
                metrics.ttl_errors.with_label_values(&labels).inc();
                FollowUp::RetryLater
            }
        }
    }

    async fn delete(&self, expiry: &Expiry, resource: &Resource) -> Result<Deletion, k8s::Error> {
        let context = &self.context;
        if context.kyverno_cannot_delete(resource, "", None).await? || context.is_paused() {
            return Ok(Deletion::Withheld);
        }
        // The revision is a precondition, so an object whose label has just changed is kept.
        let propagation = expiry.propagation.map(Propagation::name);
        context
            .cluster
            .delete_with_propagation(&expiry.id, &expiry.revision, propagation)
            .await?;
        Ok(Deletion::Done)
    }
}
