//! Evaluates and enforces ConfigurationPolicies on stored objects.
//!
//! A key is one policy. A reconcile evaluates only those parts of it whose objects have changed.
//!
//! ```text
//! dependencies -> due -> reads -> evaluate -> creations -> prune -> publish
//!      ^        (schedule)  |                                          |
//!      +--------------------+                                   shared_objects
//! ```
//!
//! `dependencies.rs` watches what each policy has read. `due.rs` picks the parts to evaluate, by
//! the rules in `schedule.rs`. `evaluate.rs` plans them on live reads (`reads.rs`) and makes the
//! writes. `creations.rs` tracks the objects that were created, `prune.rs` deletes those that are
//! no longer wanted, and `publish.rs` writes the status. The checks before a delete are in
//! `decide.rs`.

mod creations;
mod decide;
mod dependencies;
mod due;
mod evaluate;
mod prune;
mod publish;
mod reads;
mod schedule;
mod shared_objects;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use lintel_engine::model::ocm::ConfigurationPolicy;
use lintel_engine::model::{Policy, PolicyId};
use lintel_engine::ocm::{Options, Planner, Report, related_digest};
use lintel_expr::EvalContext;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use self::decide::{Finalizer, Lifecycle, Step};
use self::dependencies::Dependencies;
use self::schedule::{Now, Schedule};
use self::shared_objects::SharedObjects;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use super::{Context, is_terminating};
use crate::k8s::watch::metadata::WatchEvent;
use crate::k8s::{self, Locked};
use crate::policies::Snapshot;

/// How often to look for removed CRDs, and to update the metric of shared objects.
const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(5);

/// A failed step of a reconcile.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    ReadPolicy(k8s::Error),
    #[error(transparent)]
    ReadCrd(k8s::Error),
    #[error(transparent)]
    PatchFinalizer(k8s::Error),
    #[error(transparent)]
    ListNamespaces(k8s::Error),
    #[error(transparent)]
    Delete(k8s::Error),
    #[error("cannot tell whether {id} was created: {cause}")]
    ConfirmCreation {
        id: Box<ObjectId>,
        cause: k8s::Error,
    },
    #[error("cannot prune {id}: {cause}")]
    Prune {
        id: Box<ObjectId>,
        cause: Box<Error>,
    },
    #[error("cannot write the status: {0}")]
    WriteStatus(k8s::Error),
    #[error("the policy has changed, or lintel is paused")]
    Stopped,
}

struct ConfigurationController {
    context: Context,
    queue: QueueHandle<PolicyId>,
    dependencies: Dependencies,
    events: Mutex<mpsc::Receiver<WatchEvent>>,
    shared_objects: SharedObjects,
    /// The latest version of each policy.
    policies: Locked<HashMap<PolicyId, LoadedPolicy>>,
    /// A policy's entry is taken out while it is being reconciled.
    states: Locked<HashMap<PolicyId, PolicyState>>,
}

/// One version of a policy.
#[derive(Clone)]
struct LoadedPolicy {
    policy: Arc<Policy>,
    /// The object as the watch saw it. It is `None` for a policy from a file, which has no stored
    /// status and no finalizer.
    object: Option<Arc<Value>>,
}

impl LoadedPolicy {
    fn is_stored(&self) -> bool {
        self.object.is_some()
    }

    fn is_terminating(&self) -> bool {
        self.object.as_deref().is_some_and(is_terminating)
    }

    /// Whether both have the same spec and the same watched object, including its metadata.
    fn is_identical_to(&self, other: &Self) -> bool {
        self.policy.digest == other.policy.digest && self.object == other.object
    }

    /// Whether a reconcile that started with this version may go on writing, now that `latest` is
    /// loaded. It may not if the policy was edited, recreated or deleted.
    fn may_write_under(&self, latest: &Self) -> bool {
        latest.policy.uid == self.policy.uid
            && latest.policy.digest == self.policy.digest
            && latest.is_terminating() == self.is_terminating()
    }
}

/// What is kept of a policy between reconciles.
struct PolicyState {
    /// The version that is being evaluated.
    loaded: LoadedPolicy,
    /// The policy's document, with its status as last read or written. It is null until the first
    /// read. `relatedObjects` takes 3 kB for each object, so only its digest is kept.
    stored: Value,
    related_digest: u64,
    report: Report,
    schedule: Schedule,
    /// Whether the report may have changes that the status lacks.
    needs_publishing: bool,
}

impl PolicyState {
    fn new(loaded: LoadedPolicy) -> Self {
        Self {
            loaded,
            stored: Value::Null,
            related_digest: 0,
            report: Report::default(),
            schedule: Schedule::default(),
            needs_publishing: false,
        }
    }

    fn id(&self) -> &PolicyId {
        &self.loaded.policy.id
    }
}

pub fn controller(context: &Context, queue: &Arc<Queue>) -> Arc<dyn AnyController> {
    let (dependencies, events) = Dependencies::new(context.target.clone());
    Arc::new(ConfigurationController {
        context: context.clone(),
        queue: queue.handle("configuration-policies"),
        dependencies,
        events: events.into(),
        shared_objects: SharedObjects::default(),
        policies: Locked::default(),
        states: Locked::default(),
    })
}

impl Controller for ConfigurationController {
    type Key = PolicyId;
    type Error = Error;

    fn queue(&self) -> &QueueHandle<PolicyId> {
        &self.queue
    }

    async fn watch(&self) {
        tokio::join!(
            self.watch_policies(),
            self.watch_objects(),
            self.run_housekeeping()
        );
    }

    async fn reconcile(&self, id: &PolicyId) -> Result<Action, Error> {
        let latest = self.policies.lock().get(id).cloned();
        let mut previous = self.states.lock().remove(id);

        let latest_uid = latest.as_ref().map(|latest| &latest.policy.uid);
        if let Some(gone) = previous.take_if(|state| Some(&state.loaded.policy.uid) != latest_uid) {
            self.dependencies.retain(id, &BTreeSet::new());
            self.shared_objects.remove(id);
            self.context
                .metrics
                .configuration_policies
                .forget(&gone.loaded.policy);
        }
        let Some(latest) = latest else {
            return Ok(Action::Done);
        };

        let mut state = previous.unwrap_or_else(|| PolicyState::new(latest.clone()));
        let result = self.step(latest, &mut state).await;
        self.states.lock().insert(id.clone(), state);
        result
    }
}

/// Returns the ConfigurationPolicies from files and from the cluster.
fn configuration_policies(snapshot: &Snapshot) -> HashMap<PolicyId, LoadedPolicy> {
    let mut policies = HashMap::new();
    for policy in snapshot.set.policies() {
        if policy.configuration.is_some() && policy.uid.is_empty() {
            let loaded = LoadedPolicy {
                policy: policy.clone(),
                object: None,
            };
            policies.insert(policy.id.clone(), loaded);
        }
    }
    for stored in &snapshot.configuration_policies {
        let loaded = LoadedPolicy {
            policy: stored.policy.clone(),
            object: Some(stored.object.clone()),
        };
        policies.insert(stored.policy.id.clone(), loaded);
    }
    policies
}

impl ConfigurationController {
    /// Queues a policy when it changes, and all policies when a pause starts, changes or ends.
    async fn watch_policies(&self) {
        let mut snapshots = self.context.policies.clone();
        let mut settings = self.context.settings.clone();
        let mut was_paused = false;
        let mut was_uninstalling = false;
        loop {
            let snapshot = snapshots.borrow_and_update().clone();
            let current = configuration_policies(&snapshot);
            let is_paused = self.context.is_paused();
            let is_uninstalling = settings.borrow().is_uninstalling;
            let has_pause_changed = is_paused != was_paused || is_uninstalling != was_uninstalling;
            was_paused = is_paused;
            was_uninstalling = is_uninstalling;

            let mut previous = std::mem::replace(&mut *self.policies.lock(), current.clone());
            for (id, loaded) in current {
                let is_same = previous
                    .remove(&id)
                    .is_some_and(|old| old.is_identical_to(&loaded));
                if !is_same || has_pause_changed {
                    self.queue.push(id, Priority::Bulk);
                }
            }
            for deleted in previous.into_keys() {
                self.queue.push(deleted, Priority::Bulk);
            }

            tokio::select! {
                Ok(()) = snapshots.changed() => {}
                Ok(()) = settings.changed() => {}
                else => std::future::pending().await,
            }
        }
    }

    async fn watch_objects(&self) {
        let mut events = self.events.lock().await;
        while let Some(event) = events.recv().await {
            for id in self.dependencies.record_event(&event) {
                self.queue.push(id, Priority::Urgent);
            }
        }
    }

    async fn run_housekeeping(&self) {
        let Context {
            cluster,
            target,
            metrics,
            ..
        } = &self.context;
        loop {
            tokio::time::sleep(HOUSEKEEPING_INTERVAL).await;
            // The installation controller refreshes discovery only for lintel's own cluster.
            if !Arc::ptr_eq(cluster, target) && !self.policies.lock().is_empty() {
                // If the target is unreachable, the policies' lookups report that.
                let _unreachable = target.refresh_discovery().await;
            }
            for id in self.dependencies.stop_unneeded_watches() {
                self.queue.push(id, Priority::Bulk);
            }
            self.shared_objects.update_metric(metrics);
        }
    }

    async fn step(&self, latest: LoadedPolicy, state: &mut PolicyState) -> Result<Action, Error> {
        let Some(policy) = latest.policy.configuration.clone() else {
            return Ok(Action::Done);
        };
        let is_first_read = state.stored.is_null();
        if is_first_read || !state.loaded.is_identical_to(&latest) {
            let Some(stored) = self.read_policy(&latest).await.map_err(Error::ReadPolicy)? else {
                return Ok(Action::Done);
            };
            if is_first_read && latest.is_stored() {
                state.report = Report::from_status(&stored);
            }
            state.loaded = latest;
            self.set_stored(state, stored);
            self.update_metrics(state);
        }

        let is_uninstalling = self.context.settings.borrow().is_uninstalling;
        let lifecycle = Lifecycle {
            is_uninstalling,
            is_paused: self.context.is_paused(),
            is_terminating: is_terminating(&state.stored),
            is_broken: state.loaded.policy.is_broken,
            pruning: policy.pruning,
        };
        match decide::step(&lifecycle) {
            Step::RemoveFinalizer => {
                self.set_finalizer(state, Finalizer::Absent).await?;
                Ok(Action::Done)
            }
            Step::Wait => Ok(Action::Done),
            Step::Finalize => self.finalize(state, &policy).await,
            Step::Evaluate(finalizer) => {
                if let Some(finalizer) = finalizer {
                    self.set_finalizer(state, finalizer).await?;
                }
                self.evaluate_and_publish(state, &policy).await
            }
        }
    }

    fn set_stored(&self, state: &mut PolicyState, mut stored: Value) {
        self.shared_objects.update(state.id(), &stored);
        state.related_digest = related_digest(stored.at(&["status"]));
        stored.remove_at(&["status"], "relatedObjects");
        state.stored = stored;
    }

    async fn evaluate_and_publish(
        &self,
        state: &mut PolicyState,
        policy: &ConfigurationPolicy,
    ) -> Result<Action, Error> {
        let parts = self.due_parts(state, policy).await?;
        if !parts.is_empty() {
            self.evaluate(state, policy, parts).await;
        }

        if state.needs_publishing {
            // Each step runs even if an earlier one fails.
            let confirmed = self.confirm_creations(state).await;
            let pruned = self.prune_detached(state, policy).await;
            let published = self.publish(state, policy).await;
            self.update_dependencies(state, policy).await;
            published?;
            pruned?;
            confirmed?;
            state.needs_publishing = false;
        }

        let interval = schedule::interval(&state.stored, policy);
        let delay = state
            .schedule
            .next_delay(interval, &state.stored, Now::read());
        Ok(delay.map_or(Action::Done, Action::After))
    }

    /// Whether a running reconcile must stop writing, because lintel is paused or the policy was
    /// edited or deleted.
    fn must_stop(&self, state: &PolicyState) -> bool {
        if self.context.is_paused() {
            return true;
        }
        let policies = self.policies.lock();
        policies
            .get(state.id())
            .is_none_or(|latest| !state.loaded.may_write_under(latest))
    }

    /// Reads the live policy with its status. A policy from a file gets a stub.
    ///
    /// Returns `None` if the live policy is gone or is another version than `loaded`. The watch
    /// will then queue it again.
    async fn read_policy(&self, loaded: &LoadedPolicy) -> Result<Option<Value>, k8s::Error> {
        let Some(watched) = &loaded.object else {
            let id = loaded.policy.id.object_id();
            return Ok(Some(json!({
                "apiVersion": id.api_version,
                "kind": id.kind,
                "metadata": {"namespace": id.namespace, "name": id.name},
            })));
        };
        let live = match self
            .context
            .cluster
            .get(&ObjectId::from_object(watched))
            .await
        {
            Ok(live) => live,
            Err(k8s::Error::UnknownKind(_)) => None,
            Err(error) => return Err(error),
        };
        let generation = |policy: &Value| policy.at(&["metadata", "generation"]).as_u64();
        Ok(live
            .filter(|live| live.uid() == watched.uid() && generation(live) == generation(watched)))
    }

    /// Whether namespace selectors skip the namespaces that are being deleted.
    fn drops_terminating(&self) -> bool {
        let settings = self.context.settings.borrow();
        settings.features.configuration_policies.drops_terminating
    }

    fn planner<'a>(&self, policy: &'a ConfigurationPolicy, cx: &'a EvalContext) -> Planner<'a> {
        let options = Options {
            full_diffs: false,
            drops_terminating: self.drops_terminating(),
        };
        Planner {
            policy,
            cx,
            options,
        }
    }
}
