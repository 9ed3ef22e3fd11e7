//! Runs cleanup policies and DeletingPolicies on their schedules.
//!
//! A key is one policy. When the policy is due, this file lists its kinds, one page for each
//! reconcile. `delete.rs` evaluates and deletes the objects of a page. Both take their decisions
//! from `decide.rs`.

mod decide;
mod delete;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, select_all};
use jiff::Timestamp;
use lintel_engine::dialect::classic::cleanup::{Cleanup, compile};
use lintel_engine::model::{MissingRbac, Policy, PolicyId, PolicyKind};
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use self::decide::{AttemptEnd, PolicyVersion, Start};
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use super::{Context, is_terminating};
use crate::events::{Event, reference_to};
use crate::k8s::{self, Locked, Pages, Resource};
use crate::policy_resources::matchable_names;
use crate::telemetry::forget_series;

/// The delay after a failed attempt, and between checks while a policy is paused or outdated.
const RETRY_DELAY: Duration = Duration::from_secs(5);
const PAGE_DELAY: Duration = Duration::from_millis(100);
/// The delay while another policy of the same namespace is on a worker.
const NAMESPACE_BUSY_DELAY: Duration = Duration::from_millis(500);

/// A failed step of a reconcile. An error for one object is a [`delete::DeleteError`] instead.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    ReadCrdDefaults(k8s::Error),
    #[error(transparent)]
    Discovery(k8s::Error),
    #[error(transparent)]
    AccessReview(k8s::Error),
    #[error(transparent)]
    ReadPolicy(k8s::Error),
    #[error(transparent)]
    WriteStatus(k8s::Error),
}

struct CleanupController {
    context: Context,
    queue: QueueHandle<PolicyId>,
    /// The policies as the watches last saw them.
    policies: Locked<HashMap<PolicyId, Arc<Value>>>,
    /// A policy's entry is taken out while it is being reconciled.
    states: Locked<HashMap<PolicyId, PolicyState>>,
    /// The namespaces that have a policy on a worker.
    ///
    /// The pool's `Shares` would give a namespace a quarter of the workers. Cleanup policies of one
    /// namespace get exactly one, whatever the size of the pool, and do not use up the share that
    /// the namespace has for other controllers. So this controller has its own limit.
    busy_namespaces: Locked<HashSet<String>>,
}

/// A namespace's claim on a worker, which is released on drop.
struct NamespaceGuard<'a> {
    busy_namespaces: &'a Locked<HashSet<String>>,
    namespace: &'a str,
}

impl Drop for NamespaceGuard<'_> {
    fn drop(&mut self) {
        self.busy_namespaces.lock().remove(self.namespace);
    }
}

/// What is kept of a policy between reconciles. A scheduled run consists of one or more attempts.
struct PolicyState {
    id: PolicyId,
    version: PolicyVersion,
    cleanup: Cleanup,
    /// When the last run ended, with or without success.
    last_run_ended: Option<Timestamp>,
    /// The lists that the current attempt has yet to finish, or `None` between attempts.
    remaining_lists: Option<Vec<Pages>>,
    /// Whether anything has failed in the current attempt.
    has_failed: bool,
    /// The number of failed attempts of the current run.
    failed_attempts: u32,
}

pub fn controller(context: &Context, queue: &Arc<Queue>) -> Arc<dyn AnyController> {
    Arc::new(CleanupController {
        context: context.clone(),
        queue: queue.handle("cleanup"),
        policies: Locked::default(),
        states: Locked::default(),
        busy_namespaces: Locked::default(),
    })
}

fn is_cleanup_kind(kind: PolicyKind) -> bool {
    match kind {
        PolicyKind::Cleanup(_) | PolicyKind::Deleting(_) => true,
        PolicyKind::Classic(_)
        | PolicyKind::Validating(_)
        | PolicyKind::ImageValidating(_)
        | PolicyKind::Mutating(_)
        | PolicyKind::Generating(_)
        | PolicyKind::NativeValidating(_)
        | PolicyKind::NativeMutating(_)
        | PolicyKind::Configuration(_) => false,
    }
}

impl Controller for CleanupController {
    type Key = PolicyId;
    type Error = Error;

    fn queue(&self) -> &QueueHandle<PolicyId> {
        &self.queue
    }

    async fn watch(&self) {
        let mut opening = Vec::new();
        for kind in PolicyKind::all().filter(|kind| is_cleanup_kind(*kind)) {
            let scope = ObjectId::collection(kind.api_version(), kind.name(), "");
            opening.push(async move { (kind, self.context.cluster.reflect(scope).await) });
        }
        let mut stores = join_all(opening).await;

        loop {
            let mut current = HashMap::new();
            for (kind, store) in &stores {
                for policy in store.objects() {
                    current.insert(PolicyId::from_document(*kind, &policy), policy);
                }
            }
            self.replace_policies(current);
            select_all(
                stores
                    .iter_mut()
                    .map(|(_, store)| Box::pin(store.changed())),
            )
            .await;
        }
    }

    async fn reconcile(&self, id: &PolicyId) -> Result<Action, Error> {
        let stored = self.policies.lock().get(id).cloned();
        let previous = self.states.lock().remove(id);
        let Some(stored) = stored.filter(|stored| !is_terminating(stored)) else {
            return Ok(Action::Done);
        };
        let Some(mut state) = self.load_state(id, &stored, previous).await? else {
            return Ok(Action::Done);
        };
        if self.context.replaces_kyverno()
            && let Err(error) = state.cleanup.schedule.check_against_kyverno()
        {
            self.report_error(&stored, None, format!("it deletes nothing: {error}"));
            return Ok(Action::Done);
        }

        let result = match self.try_claim_namespace(stored.namespace()) {
            Some(_guard) => self.step(&stored, &mut state).await,
            None => Ok(Action::After(NAMESPACE_BUSY_DELAY)),
        };
        self.states.lock().insert(id.clone(), state);
        result
    }
}

impl CleanupController {
    /// Stores the current policies, and queues those that were created, edited or deleted.
    fn replace_policies(&self, current: HashMap<PolicyId, Arc<Value>>) {
        let mut previous = std::mem::replace(&mut *self.policies.lock(), current.clone());
        for (id, policy) in current {
            let version = PolicyVersion::from_document(&policy);
            if !previous
                .remove(&id)
                .is_some_and(|old| version.matches(&old))
            {
                self.queue.push(id, Priority::Bulk);
            }
        }

        let metrics = &self.context.metrics;
        for (id, deleted) in previous {
            self.queue.push(id, Priority::Bulk);
            for metric in [&metrics.cleanup_deletions, &metrics.cleanup_errors] {
                let names = ["policy_type", "policy_namespace", "policy_name"];
                forget_series(metric, names, |values| {
                    values == [deleted.kind(), deleted.namespace(), deleted.name()]
                });
            }
        }
    }

    /// Returns `previous` if the policy is unchanged, and otherwise compiles it. Returns `None` if
    /// it does not compile.
    async fn load_state(
        &self,
        id: &PolicyId,
        stored: &Value,
        previous: Option<PolicyState>,
    ) -> Result<Option<PolicyState>, Error> {
        let last_run_ended = match previous {
            Some(state) if state.version.matches(stored) => return Ok(Some(state)),
            Some(state) if state.version.uid == stored.uid() => state.last_run_ended,
            _ => None,
        };

        let cluster = &self.context.cluster;
        let trimmed = cluster
            .without_unknown_defaults(stored)
            .await
            .map_err(Error::ReadCrdDefaults)?;
        match compile(trimmed.as_ref().unwrap_or(stored)) {
            Ok(cleanup) => Ok(Some(PolicyState {
                id: id.clone(),
                version: PolicyVersion::from_document(stored),
                cleanup,
                last_run_ended,
                remaining_lists: None,
                has_failed: false,
                failed_attempts: 0,
            })),
            Err(error) => {
                let message = format!("it does not compile, so it deletes nothing: {error}");
                self.report_error(stored, None, message);
                Ok(None)
            }
        }
    }

    /// Returns `None` if another policy of the namespace is on a worker. Cluster-wide policies,
    /// whose namespace is empty, have no limit.
    fn try_claim_namespace<'a>(&'a self, namespace: &'a str) -> Option<NamespaceGuard<'a>> {
        if !namespace.is_empty() && !self.busy_namespaces.lock().insert(namespace.into()) {
            return None;
        }
        Some(NamespaceGuard {
            busy_namespaces: &self.busy_namespaces,
            namespace,
        })
    }

    /// Does one step: starts an attempt, processes one page, or ends the attempt.
    async fn step(&self, stored: &Value, state: &mut PolicyState) -> Result<Action, Error> {
        let now = Timestamp::now();
        if self.context.is_paused() {
            state.remaining_lists = None;
            return Ok(Action::After(RETRY_DELAY));
        }
        match &state.remaining_lists {
            None => self.start_attempt_if_due(stored, state, now).await,
            Some(lists) if lists.is_empty() => self.end_attempt(stored, state, now).await,
            Some(_) => self.process_next_page(stored, state).await,
        }
    }

    async fn start_attempt_if_due(
        &self,
        stored: &Value,
        state: &mut PolicyState,
        now: Timestamp,
    ) -> Result<Action, Error> {
        match decide::start(&state.cleanup.schedule, stored, state.last_run_ended, now) {
            Start::Never => return Ok(Action::Done),
            Start::CheckAgainIn(delay) => return Ok(Action::After(delay)),
            Start::Now => {}
        }

        let policy = &state.cleanup.policy;
        let namespace = policy.namespace.as_deref().unwrap_or_default();
        let discovery = self
            .context
            .cluster
            .refresh_discovery()
            .await
            .map_err(Error::Discovery)?;
        state.has_failed = false;

        let mut lists = Vec::new();
        for resource in decide::resources_to_list(policy, &discovery) {
            if self
                .exceeds_kyverno_rbac(policy, &resource)
                .await
                .map_err(Error::AccessReview)?
            {
                state.has_failed = true;
                let plural = &resource.plural;
                let message =
                    format!("cleanups may not delete {plural}; add them to rbac.deletable");
                self.report_error(stored, None, message);
            } else {
                lists.push(Pages::new(&resource, namespace));
            }
        }
        state.remaining_lists = Some(lists);
        Ok(Action::After(Duration::ZERO))
    }

    /// Whether lintel replaces Kyverno, and Kyverno could not have deleted all objects of a
    /// resource that the policy can match.
    async fn exceeds_kyverno_rbac(
        &self,
        policy: &Policy,
        resource: &Resource,
    ) -> Result<bool, k8s::Error> {
        // For a missing permission, Kyverno rejects a cleanup policy but stores a DeletingPolicy.
        if policy.semantics().missing_rbac == MissingRbac::Reject {
            return Ok(false);
        }
        let context = &self.context;
        let namespace = policy.namespace.as_deref().unwrap_or_default();
        if !context
            .kyverno_cannot_delete(resource, namespace, None)
            .await?
        {
            return Ok(false);
        }

        // If the policy names its objects, a permission for each name is enough.
        let first_rule = policy.rules.first();
        let names = first_rule
            .map(|rule| matchable_names(rule, resource))
            .unwrap_or_default();
        for name in &names {
            if context
                .kyverno_cannot_delete(resource, namespace, Some(name))
                .await?
            {
                return Ok(true);
            }
        }
        Ok(names.is_empty())
    }

    async fn process_next_page(
        &self,
        stored: &Value,
        state: &mut PolicyState,
    ) -> Result<Action, Error> {
        // The watch may lag, and a policy that was edited or deleted must not keep deleting
        // meanwhile. So the live policy is read before each page.
        let cluster = &self.context.cluster;
        let live = cluster
            .get(&ObjectId::from_object(stored))
            .await
            .map_err(Error::ReadPolicy)?;
        if !live.is_some_and(|live| state.version.matches(&live)) {
            return Ok(Action::After(RETRY_DELAY));
        }

        if let Some(lists) = &mut state.remaining_lists
            && let Some(mut pages) = lists.pop()
        {
            match pages.next(cluster).await {
                Ok(None) => {}
                Ok(Some(page)) => {
                    lists.push(pages);
                    self.delete_matching_objects(stored, state, &page).await;
                }
                Err(error) => {
                    state.has_failed = true;
                    self.report_error(stored, None, format!("cannot list: {error}"));
                }
            }
        }
        Ok(Action::After(PAGE_DELAY))
    }

    async fn end_attempt(
        &self,
        stored: &Value,
        state: &mut PolicyState,
        now: Timestamp,
    ) -> Result<Action, Error> {
        match decide::end_attempt(state.has_failed, state.failed_attempts) {
            AttemptEnd::Retry => {
                state.remaining_lists = None;
                state.failed_attempts += 1;
                return Ok(Action::After(RETRY_DELAY));
            }
            AttemptEnd::GiveUp => {}
            AttemptEnd::RecordSuccess => {
                let status = json!({"lastExecutionTime": format!("{now:.0}")});
                let cluster = &self.context.cluster;
                cluster
                    .merge_patch_status(stored, &status)
                    .await
                    .map_err(Error::WriteStatus)?;
            }
        }
        state.remaining_lists = None;
        state.failed_attempts = 0;
        state.last_run_ended = Some(now);
        Ok(Action::After(Duration::ZERO))
    }

    /// Logs an error, and emits it as an event on the policy.
    fn report_error(&self, stored: &Value, object: Option<&Value>, message: String) {
        let policy = ObjectId::from_object(stored);
        tracing::error!(%policy, error = message, "a cleanup failed");
        let related = object.map(reference_to);
        let event = Event {
            reason: "PolicyError",
            action: "None",
            regarding: &reference_to(stored),
            related: related.as_ref(),
            note: message,
        };
        self.context.emit("cleanup", &event);
    }
}
