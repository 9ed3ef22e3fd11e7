//! Runs FinalizerPolicies, which remove the finalizers of owners that no longer exist.
//!
//! A key is one policy. A reconcile takes the objects that have changed, and one page of the
//! current sweep over all objects. `remove.rs` looks up their owners and patches them, as
//! `decide.rs` says. `state.rs` collects the results, and builds the policy's status.

mod decide;
mod remove;
mod state;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_engine::dialect::finalizer::{API_VERSION, FinalizerPolicy, KIND};
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use self::state::{PolicyState, StepResult};
use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use crate::events::{Event, EventType, reference_to};
use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent};
use crate::k8s::{self, Locked, Pages};

/// The number of changed objects that one reconcile reads.
const MAX_CHANGED_PER_STEP: usize = 100;
/// With more changed objects than this, a sweep is made instead.
const MAX_CHANGED: usize = 10_000;
const PAGE_DELAY: Duration = Duration::from_millis(100);
/// The delay after a failure, and between checks while a policy is paused or outdated.
const RETRY_DELAY: Duration = Duration::from_secs(10);
/// How often to sweep if the objects or their owners cannot be watched.
const POLL_INTERVAL: Duration = Duration::from_secs(30);

/// A failed step. Most of these become the message of the policy's `Ready` condition.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Compile(FieldError),
    #[error(transparent)]
    Read(#[from] k8s::Error),
    #[error(transparent)]
    Patch(k8s::Error),
    #[error(transparent)]
    WriteStatus(k8s::Error),
    #[error("the CRD of the owners was removed during the sweep")]
    OwnerCrdReplaced,
    #[error("the policy has changed, or lintel is paused")]
    Stopped,
    #[error("it keeps changing")]
    TooManyConflicts,
}

/// The name of a FinalizerPolicy. The kind is cluster-scoped.
#[derive(Clone, PartialEq, Eq, Hash)]
struct PolicyName(String);

impl PolicyName {
    fn from_document(policy: &Value) -> Self {
        Self(policy.name().into())
    }
}

impl fmt::Display for PolicyName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

struct FinalizerController {
    context: Context,
    queue: QueueHandle<PolicyName>,
    watches: MetadataWatches,
    events: Mutex<mpsc::Receiver<WatchEvent>>,
    policies: Locked<HashMap<PolicyName, WatchedPolicy>>,
    /// A policy's entry is taken out while it is being reconciled.
    states: Locked<HashMap<PolicyName, PolicyState>>,
}

/// A policy as the watch last saw it, with the work that watch events have caused for it.
struct WatchedPolicy {
    stored: Arc<Value>,
    compiled: Result<Arc<FinalizerPolicy>, FieldError>,
    changed_objects: BTreeSet<ObjectId>,
    needs_sweep: bool,
}

/// The part of a [`WatchedPolicy`] that one reconcile works on.
struct Work {
    stored: Arc<Value>,
    compiled: Result<Arc<FinalizerPolicy>, FieldError>,
    changed_objects: Vec<ObjectId>,
    needs_sweep: bool,
}

impl WatchedPolicy {
    fn new(stored: Arc<Value>) -> Self {
        Self {
            compiled: FinalizerPolicy::compile(&stored).map(Arc::new),
            stored,
            changed_objects: BTreeSet::new(),
            needs_sweep: true,
        }
    }

    fn take_work(&mut self) -> Work {
        let changed = std::iter::from_fn(|| self.changed_objects.pop_first());
        Work {
            changed_objects: changed.take(MAX_CHANGED_PER_STEP).collect(),
            needs_sweep: std::mem::take(&mut self.needs_sweep),
            stored: self.stored.clone(),
            compiled: self.compiled.clone(),
        }
    }

    /// Records the work that an event causes, and returns whether the policy must be reconciled.
    fn apply(&mut self, event: &WatchEvent) -> bool {
        let Ok(policy) = &self.compiled else {
            return false;
        };
        let reaction = decide::react(policy, &self.stored, event);
        self.needs_sweep |= reaction.needs_sweep;
        if reaction.rechecks_object {
            self.changed_objects
                .insert(ObjectId::from_object(&event.object));
        }
        if self.changed_objects.len() > MAX_CHANGED {
            self.changed_objects.clear();
            self.needs_sweep = true;
        }
        reaction.needs_reconcile
    }
}

/// The `reason` of an event.
#[derive(Clone, Copy, PartialEq)]
enum EventReason {
    FinalizerRemoved,
    FinalizerOrphaned,
    PolicyError,
}

pub fn controller(context: &Context, queue: &Arc<Queue>) -> Arc<dyn AnyController> {
    let (watches, events) = MetadataWatches::new(context.cluster.clone());
    Arc::new(FinalizerController {
        context: context.clone(),
        queue: queue.handle("finalizer-policies"),
        watches,
        events: events.into(),
        policies: Locked::default(),
        states: Locked::default(),
    })
}

impl Controller for FinalizerController {
    type Key = PolicyName;
    type Error = Error;

    fn queue(&self) -> &QueueHandle<PolicyName> {
        &self.queue
    }

    async fn watch(&self) {
        tokio::join!(self.watch_policies(), self.watch_objects());
    }

    async fn reconcile(&self, name: &PolicyName) -> Result<Action, Error> {
        if self.context.is_paused() || self.enforces_outdated_policy(name).await? {
            return Ok(Action::After(RETRY_DELAY));
        }
        let work = self
            .policies
            .lock()
            .get_mut(name)
            .map(WatchedPolicy::take_work);
        let previous = self.states.lock().remove(name);
        let Some(work) = work else {
            let metrics = &self.context.metrics;
            let _never_counted = metrics.orphaned_objects.remove_label_values(&[&name.0]);
            let _never_counted = metrics.finalizers_removed.remove_label_values(&[&name.0]);
            return Ok(Action::Done);
        };

        let stored = &work.stored;
        let mut state = PolicyState::resume(previous, stored);
        state.needs_sweep |= work.needs_sweep;
        let result = match &work.compiled {
            Ok(policy) => {
                self.step(stored, policy, &work.changed_objects, &mut state)
                    .await
            }
            Err(error) => Err(Error::Compile(error.clone())),
        };
        let result = match result {
            _ if self.must_stop(stored) => StepResult::Stopped,
            Ok(()) => StepResult::Completed,
            Err(error) => StepResult::Failed(error.to_string()),
        };
        state.end_step(result);
        // A policy that does not compile is tried again only when it is edited.
        if work.compiled.is_ok() {
            state.schedule_retry_if_failed(Instant::now() + RETRY_DELAY);
        }

        let written = self.write_status(stored, &mut state).await;
        let action = if work.changed_objects.len() == MAX_CHANGED_PER_STEP {
            Action::After(PAGE_DELAY)
        } else {
            state.next_action(Instant::now())
        };
        self.states.lock().insert(name.clone(), state);
        written?;
        Ok(action)
    }
}

/// Whether two documents are the same object with the same spec.
fn is_same_policy(left: &Value, right: &Value) -> bool {
    left.uid() == right.uid() && left.get("spec") == right.get("spec")
}

fn gvk(scope: &ObjectId) -> Gvk<'_> {
    Gvk::new(&scope.api_version, &scope.kind)
}

impl FinalizerController {
    async fn watch_policies(&self) {
        let scope = ObjectId::collection(API_VERSION, KIND, "");
        let mut store = self.context.cluster.reflect(scope).await;
        loop {
            self.replace_policies(store.objects());
            store.changed().await;
        }
    }

    /// Stores the current policies, queues those that were created, edited or deleted, and stops
    /// the watches that no policy needs.
    fn replace_policies(&self, current: Vec<Arc<Value>>) {
        let mut policies = self.policies.lock();
        let mut previous = std::mem::take(&mut *policies);
        for stored in current {
            let name = PolicyName::from_document(&stored);
            let watched = match previous.remove(&name) {
                Some(known) if is_same_policy(&known.stored, &stored) => {
                    WatchedPolicy { stored, ..known }
                }
                _ => {
                    self.queue.push(name.clone(), Priority::Bulk);
                    WatchedPolicy::new(stored)
                }
            };
            policies.insert(name, watched);
        }
        for deleted in previous.into_keys() {
            self.queue.push(deleted, Priority::Bulk);
        }

        let needed: Vec<_> = policies
            .values()
            .filter_map(|watched| watched.compiled.as_ref().ok())
            .flat_map(|policy| [policy.resource(), policy.owner()])
            .collect();
        self.watches.retain(|scope| needed.contains(scope));
    }

    async fn watch_objects(&self) {
        let mut events = self.events.lock().await;
        while let Some(event) = events.recv().await {
            // The sweep that started a watch covers the objects of its initial list.
            if event.is_initial {
                continue;
            }
            for (name, watched) in self.policies.lock().iter_mut() {
                if watched.apply(&event) {
                    self.queue.push(name.clone(), Priority::Bulk);
                }
            }
        }
    }

    /// Whether the watched policy enforces, and differs from the live one. The watch may lag, and a
    /// policy that was edited or deleted must not keep enforcing meanwhile.
    async fn enforces_outdated_policy(&self, name: &PolicyName) -> Result<bool, Error> {
        let stored = match self.policies.lock().get(name) {
            Some(watched)
                if watched
                    .compiled
                    .as_ref()
                    .is_ok_and(|policy| policy.enforces()) =>
            {
                watched.stored.clone()
            }
            _ => return Ok(false),
        };
        let live = self
            .context
            .cluster
            .get(&ObjectId::from_object(&stored))
            .await?;
        Ok(live.is_none_or(|live| !is_same_policy(&live, &stored)))
    }

    /// Whether a running step must stop writing, because lintel is paused or the policy was edited
    /// or deleted.
    fn must_stop(&self, stored: &Value) -> bool {
        if self.context.is_paused() {
            return true;
        }
        let policies = self.policies.lock();
        let watched = policies.get(&PolicyName::from_document(stored));
        watched.is_none_or(|watched| !is_same_policy(&watched.stored, stored))
    }

    /// Processes the changed objects, and the next page of the sweep if there is one.
    async fn step(
        &self,
        stored: &Value,
        policy: &FinalizerPolicy,
        changed_objects: &[ObjectId],
        state: &mut PolicyState,
    ) -> Result<(), Error> {
        let cluster = &self.context.cluster;
        if state.is_sweep_due(Instant::now()) {
            self.start_sweep(policy, state).await?;
        }

        let mut objects = Vec::new();
        for id in changed_objects {
            match cluster.get(id).await? {
                Some(object) => objects.push(object),
                None => state.forget_object(id),
            }
        }

        // The page holds the memory budget for its objects, so it must live until they are done.
        let mut page;
        if let Some(pages) = &mut state.sweep {
            page = pages.next(cluster).await?;
            match &mut page {
                Some(page) => objects.extend(page),
                None => state.finish_sweep(),
            }
        }
        self.process_objects(stored, policy, objects, state).await
    }

    async fn start_sweep(
        &self,
        policy: &FinalizerPolicy,
        state: &mut PolicyState,
    ) -> Result<(), Error> {
        state.reset_for_sweep();
        let cluster = &self.context.cluster;
        let objects = policy.resource();
        let owners = policy.owner();
        let resource = cluster.resource(gvk(&objects)).await?;
        // This fails if the owners' kind is not served.
        cluster.resource(gvk(&owners)).await?;

        let are_objects_watched = self.watches.ensure_watched(&objects).await;
        let are_owners_watched = self.watches.ensure_watched(&owners).await;
        if !are_objects_watched || !are_owners_watched {
            state.next_sweep = Some(Instant::now() + POLL_INTERVAL);
        }
        state.sweep = Some(Pages::new(&resource, "").metadata_only());
        Ok(())
    }

    async fn write_status(&self, stored: &Value, state: &mut PolicyState) -> Result<(), Error> {
        let metrics = &self.context.metrics;
        metrics
            .orphaned_objects
            .with_label_values(&[stored.name()])
            .set(state.orphan_count() as i64);
        let Some(status) = state.status_update(stored, Timestamp::now()) else {
            return Ok(());
        };
        if let Some(message) = state.unreported_failure(&status) {
            self.emit(stored, None, EventReason::PolicyError, message.into());
            metrics.count_finalizer_policy_failure(stored.name());
        }

        let id = ObjectId {
            kind: format!("{}/status", stored.kind()),
            ..ObjectId::from_object(stored)
        };
        let patch = json!({"status": status});
        self.context
            .cluster
            .merge_patch(&id, &patch)
            .await
            .map_err(Error::WriteStatus)?;
        state.written_status = status;
        Ok(())
    }

    /// Logs a message, and emits it as an event on the policy.
    fn emit(&self, stored: &Value, object: Option<&Value>, reason: EventReason, note: String) {
        let event_type = match reason {
            EventReason::FinalizerRemoved => EventType::Normal,
            _ => EventType::Warning,
        };
        let reason = match reason {
            EventReason::FinalizerRemoved => "FinalizerRemoved",
            EventReason::FinalizerOrphaned => "FinalizerOrphaned",
            EventReason::PolicyError => "PolicyError",
        };
        tracing::info!(policy = stored.name(), reason, "{note}");

        let related = object.map(reference_to);
        let event = Event {
            reason,
            action: "Sweep",
            regarding: &reference_to(stored),
            related: related.as_ref(),
            note,
        };
        let settings = self.context.settings.borrow();
        self.context
            .events
            .emit_as("finalizers", &event, event_type, &settings);
    }
}
