//! The background scan, which evaluates stored objects and keeps their reports up to date.
//!
//! `decide.rs` works out from the policies which kinds to sweep. A key is either such a kind, which
//! is listed one page for each reconcile, or one object that a watch saw change. `evaluate.rs`
//! evaluates the objects and writes their reports. The reports themselves are swept too, to remove
//! the results of rules that no longer exist.

mod decide;
mod evaluate;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lintel_engine::model::{PolicySet, Scope};
use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;
use tokio::sync::{Mutex, mpsc};

use self::decide::Coverage;
use self::evaluate::LastScan;
use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent};
use crate::k8s::{self, Discovery, Locked, Pages, Resource};
use crate::reports::{MANAGED_BY_LABEL, Reporter, can_have_report};

/// Changes to an object or to the policies within this time cause only one scan.
const DEBOUNCE: Duration = Duration::from_secs(1);
/// The delay after a page, for each object on it. This limits a kind to 500 objects a second.
const DELAY_PER_OBJECT: Duration = Duration::from_millis(2);
/// The delay while a page of another kind is being processed.
const PAGE_BUSY_DELAY: Duration = Duration::from_millis(40);
/// How often reports are swept for outdated results if scans are turned off.
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

/// A failed step of a reconcile.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Read(k8s::Error),
    #[error(transparent)]
    WriteReport(k8s::Error),
}

#[derive(PartialEq, Eq, Hash)]
enum ScanKey {
    /// All objects of a kind. The ID has no namespace and no name.
    Kind(ObjectId),
    Object(ObjectId),
}

impl fmt::Display for ScanKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Kind(kind) => write!(formatter, "{} {}", kind.api_version, kind.kind),
            Self::Object(id) => write!(formatter, "{} {id}", id.api_version),
        }
    }
}

struct ScanController {
    context: Context,
    reporter: Arc<Reporter>,
    queue: QueueHandle<ScanKey>,
    watches: MetadataWatches,
    events: Mutex<mpsc::Receiver<WatchEvent>>,
    /// The policies, with only the exceptions that apply in a scan.
    set: Locked<Arc<PolicySet>>,
    /// The remaining pages of each kind that is being swept.
    sweeps: Locked<HashMap<ObjectId, Pages>>,
    /// The kinds that need a sweep from the first page.
    pending_sweeps: Locked<HashSet<ObjectId>>,
    /// By the digest of the object's UID.
    last_scans: Locked<HashMap<u64, LastScan>>,
    /// The objects that will be queued after the next [`DEBOUNCE`].
    changed_objects: Locked<HashSet<ObjectId>>,
    /// The namespaces whose own policies were slow on the last object.
    slow_namespaces: Locked<HashSet<String>>,
    /// Held while a page is processed, so that only one is in memory however many kinds there are.
    page_lock: Mutex<()>,
}

/// Returns `None` if reports are turned off.
pub fn controller(context: &Context, queue: &Arc<Queue>) -> Option<Arc<dyn AnyController>> {
    let reporter = context.reporter.clone()?;
    let (watches, events) = MetadataWatches::new(context.cluster.clone());
    Some(Arc::new(ScanController {
        context: context.clone(),
        reporter,
        queue: queue.handle("reports"),
        watches,
        events: events.into(),
        set: Locked::default(),
        sweeps: Locked::default(),
        pending_sweeps: Locked::default(),
        last_scans: Locked::default(),
        changed_objects: Locked::default(),
        slow_namespaces: Locked::default(),
        page_lock: Mutex::default(),
    }))
}

impl Controller for ScanController {
    type Key = ScanKey;
    type Error = Error;

    fn queue(&self) -> &QueueHandle<ScanKey> {
        &self.queue
    }

    async fn watch(&self) {
        tokio::join!(
            self.watch_policies(),
            self.watch_objects(),
            self.queue_changed_objects()
        );
    }

    fn policy_namespace(&self, key: &ScanKey) -> Option<String> {
        let ScanKey::Object(id) = key else {
            return None;
        };
        decide::has_tenant_rules(&self.set.lock(), &id.kind, &id.namespace)
            .then(|| id.namespace.clone())
    }

    async fn reconcile(&self, key: &ScanKey) -> Result<Action, Error> {
        let result = match key {
            ScanKey::Kind(kind) => self.sweep_next_page(kind).await.map_err(Error::Read),
            ScanKey::Object(id) => self.read_and_scan(id).await.map(|()| Action::Done),
        };
        match result {
            // The CRD has been removed, so there is nothing to retry.
            Err(
                Error::Read(k8s::Error::UnknownKind(_))
                | Error::WriteReport(k8s::Error::UnknownKind(_)),
            ) => Ok(Action::Done),
            result => result,
        }
    }
}

impl ScanController {
    /// Starts sweeps at each scan interval, when the policies or the served kinds change, and when
    /// an exception expires.
    async fn watch_policies(&self) {
        let scan_interval = self
            .context
            .settings
            .borrow()
            .features
            .reports
            .scan_interval;
        let mut full_scans = tokio::time::interval(scan_interval.unwrap_or(PRUNE_INTERVAL));
        let mut ticks = tokio::time::interval(DEBOUNCE);
        let mut coverage = Coverage::default();
        // What `coverage` was computed from. Its digests include the addresses of exceptions, and
        // holding the set keeps those addresses from being reused.
        let mut inputs: Option<(Arc<PolicySet>, Arc<Discovery>)> = None;
        let mut next_expiry = None;
        loop {
            let is_full_scan = tokio::select! {
                biased;
                _ = full_scans.tick() => true,
                _ = ticks.tick() => false,
            };
            let set = self.context.policy_set();
            let discovery = self.context.cluster.discovery();
            let is_unchanged = inputs.as_ref().is_some_and(|(last_set, last_discovery)| {
                Arc::ptr_eq(last_set, &set) && *last_discovery == discovery
            });
            let now = Timestamp::now();
            if is_unchanged && !is_full_scan && next_expiry.is_none_or(|expiry| now < expiry) {
                continue;
            }

            let expiries = set
                .exceptions
                .iter()
                .filter_map(|exception| exception.expires);
            next_expiry = expiries.filter(|expiry| now < *expiry).min();
            *self.set.lock() = set.for_scans().into();
            let are_reports_served = self.reporter.is_served();
            if is_full_scan {
                self.last_scans.lock().clear();
            }
            let current = match (are_reports_served, scan_interval) {
                (false, _) => Coverage::default(),
                (true, None) => Coverage::without_scans(&set),
                (true, Some(_)) => Coverage::new(&set, &discovery, now),
            };
            let previous = std::mem::replace(&mut coverage, current);

            self.watches
                .set_scopes(&coverage.kinds().cloned().collect());
            for kind in coverage.kinds() {
                if is_full_scan || coverage.has_changed_for(kind, &previous) {
                    self.request_sweep(kind);
                }
            }
            let may_have_outdated_results =
                is_full_scan || inputs.is_none() || coverage.lacks_rules_of(&previous);
            if are_reports_served && may_have_outdated_results {
                for scope in [Scope::Namespaced, Scope::Cluster] {
                    self.request_sweep(&self.reporter.kind(scope));
                }
            }
            inputs = are_reports_served.then_some((set, discovery));
        }
    }

    fn request_sweep(&self, kind: &ObjectId) {
        self.pending_sweeps.lock().insert(kind.clone());
        self.queue.push(ScanKey::Kind(kind.clone()), Priority::Bulk);
    }

    async fn watch_objects(&self) {
        let mut events = self.events.lock().await;
        while let Some(event) = events.recv().await {
            // A deleted object's report is garbage-collected, and a sweep covers the objects of a
            // watch's initial list. Neither needs a key.
            if event.is_deleted {
                self.forget_scan(&event.object);
            } else if !event.is_initial && !self.is_scan_current(&event.object) {
                self.changed_objects
                    .lock()
                    .insert(ObjectId::from_object(&event.object));
            }
        }
    }

    async fn queue_changed_objects(&self) {
        loop {
            tokio::time::sleep(DEBOUNCE).await;
            let changed = std::mem::take(&mut *self.changed_objects.lock());
            for id in changed {
                self.queue
                    .push_when_room(ScanKey::Object(id), Priority::Bulk)
                    .await;
            }
        }
    }

    /// Scans one page of objects, or prunes one page of reports.
    async fn sweep_next_page(&self, kind: &ObjectId) -> Result<Action, k8s::Error> {
        let Ok(_guard) = self.page_lock.try_lock() else {
            return Ok(Action::After(PAGE_BUSY_DELAY));
        };
        let cluster = &self.context.cluster;
        let resource = cluster
            .resource(Gvk::new(&kind.api_version, &kind.kind))
            .await?;
        let Some(mut pages) = self.resume_or_start_sweep(kind, &resource).await else {
            return Ok(Action::Done);
        };

        let result = match pages.next(cluster).await {
            Ok(Some(page)) => Ok(page),
            Ok(None) if self.pending_sweeps.lock().contains(kind) => {
                return Ok(Action::After(Duration::ZERO));
            }
            Ok(None) => return Ok(Action::Done),
            // The kind's watch keeps retrying, and reports every object once it is permitted.
            Err(error) if error.is_forbidden() => {
                tracing::warn!(
                    kind = kind.kind,
                    %error,
                    "cannot scan; grant get, list and watch with the reports-controller label"
                );
                return Ok(Action::Done);
            }
            Err(error) => Err(error),
        };
        // After an error, the retry requests the same page again.
        self.sweeps.lock().insert(kind.clone(), pages);
        let page = result?;

        let delay = DELAY_PER_OBJECT * page.len() as u32;
        if can_have_report(resource.gvk()) {
            self.scan_page(page).await;
        } else {
            self.prune_reports(page).await;
        }
        Ok(Action::After(delay))
    }

    /// Returns `None` if no sweep is running and no policy scans the kind any more.
    async fn resume_or_start_sweep(&self, kind: &ObjectId, resource: &Resource) -> Option<Pages> {
        // A running sweep is finished before the next one starts. Otherwise a tenant who keeps
        // editing a Policy would keep it on its first pages.
        if let Some(pages) = self.sweeps.lock().remove(kind) {
            return Some(pages);
        }
        self.pending_sweeps.lock().remove(kind);

        let pages = Pages::new(resource, "");
        if !can_have_report(resource.gvk()) {
            let (key, value) = MANAGED_BY_LABEL;
            return Some(pages.with_label_selector(format!("{key}={value}")));
        }
        if self.watches.watched_namespaces(kind).is_empty() {
            return None;
        }
        self.watches.ensure_watched(kind).await;
        Some(pages)
    }
}
