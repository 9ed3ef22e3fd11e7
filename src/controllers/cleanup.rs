//! Cleanup policies and DeletingPolicies. A key is one policy, and a run goes over its kinds a page
//! at a time.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join_all, select_all};
use jiff::Timestamp;
use lintel_engine::dialect::cel::STORED_VERSION;
use lintel_engine::dialect::classic::cleanup::{Cleanup, compile};
use lintel_engine::eval::{Engine, Mode, Request};
use lintel_engine::model::schedule::Propagation;
use lintel_engine::model::{Operation, Policy};
use lintel_expr::EvalContext;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::{Value, json};

use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use crate::events::{Event, reference_to};
use crate::k8s::access_review::matchable_names;
use crate::k8s::watch::store::Store;
use crate::k8s::{Error, Locked, Pages, Resource};
use crate::lookups::Authors;
use crate::telemetry::forget_series;

const KINDS: [(&str, &str); 4] = [
    (STORED_VERSION, "DeletingPolicy"),
    (STORED_VERSION, "NamespacedDeletingPolicy"),
    ("kyverno.io/v2", "ClusterCleanupPolicy"),
    ("kyverno.io/v2", "CleanupPolicy"),
];
/// A run with failures is made this often, and then waits for its next time: nothing is deleted far
/// off schedule.
const MAX_TRIES: u32 = 3;
const BETWEEN_TRIES: Duration = Duration::from_secs(5);
const BETWEEN_PAGES: Duration = Duration::from_millis(100);
/// How long a policy waits for another of its namespace.
const BETWEEN_TURNS: Duration = Duration::from_millis(500);
/// How long objects share what was looked up for their conditions, such as the labels of their
/// namespace.
const LIFETIME_OF_FACTS: Duration = Duration::from_secs(1);
/// How often an object is evaluated in one run, if it keeps changing between that and the delete.
const MAX_CONFLICTS: usize = 3;
/// The wall clock may be set while a policy waits.
const MAX_WAIT: Duration = Duration::from_secs(60);

struct Cleanups {
    context: Context,
    inbox: QueueHandle,
    stored: Locked<HashMap<String, Arc<Value>>>,
    runs: Locked<HashMap<String, Run>>,
    /// The namespaces that have a policy on a worker. Each gets one, so that slow policies cannot
    /// take them all.
    busy: Locked<HashSet<String>>,
}

/// A namespace's turn, which ends when this is dropped.
struct Turn<'a> {
    busy: &'a Locked<HashSet<String>>,
    namespace: String,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.busy.lock().remove(&self.namespace);
    }
}

enum Outcome {
    Spared,
    Deleted,
    /// lintel is paused, or the policy was edited or deleted.
    Stopped,
}

struct Run {
    /// The UID and generation of the policy.
    version: (String, Value),
    cleanup: Cleanup,
    /// When a run last ended, well or not.
    ended: Option<Timestamp>,
    /// What is left of the run that is under way.
    lists: Option<Vec<Pages>>,
    has_failed: bool,
    tries: u32,
}

pub fn controller(context: &Context, queue: &Arc<Queue>) -> Arc<dyn AnyController> {
    let inbox = queue.handle("cleanup");
    Arc::new(Cleanups {
        context: context.clone(),
        inbox,
        stored: Locked::default(),
        runs: Locked::default(),
        busy: Locked::default(),
    })
}

fn version(policy: &Value) -> (String, Value) {
    (
        policy.uid().into(),
        policy.at(&["metadata", "generation"]).clone(),
    )
}

impl Controller for Cleanups {
    type Key = String;
    type Error = Error;

    fn queue(&self) -> &QueueHandle {
        &self.inbox
    }

    fn watch(&self) -> impl Future<Output = ()> + Send {
        Box::pin(async {
            let follow = |(api_version, kind)| {
                self.context
                    .cluster
                    .reflect(ObjectId::new(api_version, kind, "", ""))
            };
            let mut kinds = join_all(KINDS.map(follow)).await;
            loop {
                let all = kinds.iter().flat_map(Store::objects);
                let current: HashMap<_, _> = all
                    .map(|policy| (ObjectId::from_object(&policy).to_string(), policy))
                    .collect();
                let mut before = std::mem::replace(&mut *self.stored.lock(), current.clone());
                for (key, policy) in &current {
                    if before
                        .remove(key)
                        .is_none_or(|before| version(&before) != version(policy))
                    {
                        self.inbox.push(key, Priority::Bulk);
                    }
                }
                for (key, gone) in &before {
                    self.inbox.push(key, Priority::Bulk);
                    for metric in [
                        &self.context.metrics.cleanup_deletions,
                        &self.context.metrics.cleanup_errors,
                    ] {
                        let names = ["policy_type", "policy_namespace", "policy_name"];
                        forget_series(metric, names, |it| {
                            it == [gone.kind(), gone.namespace(), gone.name()]
                        });
                    }
                }
                select_all(kinds.iter_mut().map(|kind| Box::pin(kind.changed()))).await;
            }
        })
    }

    fn reconcile(&self, key: &String) -> impl Future<Output = Result<Action, Error>> + Send {
        Box::pin(async move {
            let stored = self.stored.lock().get(key).cloned();
            let run = self.runs.lock().remove(key);
            let Some(stored) =
                stored.filter(|it| it.at(&["metadata", "deletionTimestamp"]).is_null())
            else {
                return Ok(Action::Done);
            };
            let mut run = match run {
                Some(run) if run.version == version(&stored) => run,
                earlier => match compile(
                    self.context
                        .cluster
                        .without_unknown_defaults(&stored)
                        .await?
                        .as_ref()
                        .unwrap_or(&stored),
                ) {
                    Ok(cleanup) => {
                        let ended = earlier
                            .filter(|it| it.version.0 == stored.uid())
                            .and_then(|it| it.ended);
                        Run {
                            version: version(&stored),
                            cleanup,
                            ended,
                            lists: None,
                            has_failed: false,
                            tries: 0,
                        }
                    }
                    Err(fault) => {
                        self.complain(
                            &stored,
                            None,
                            &format!("it does not compile, so it deletes nothing: {fault}"),
                        );
                        return Ok(Action::Done);
                    }
                },
            };
            let is_in_kyvernos_place = self.context.settings.borrow().features.replaces_kyverno;
            if is_in_kyvernos_place && let Err(fault) = run.cleanup.schedule.check_against_kyverno()
            {
                self.complain(&stored, None, &format!("it deletes nothing: {fault}"));
                return Ok(Action::Done);
            }
            let next = match self.take_turn(&stored) {
                Some(_turn) => self.step(&stored, &mut run).await,
                None => Ok(Action::After(BETWEEN_TURNS)),
            };
            self.runs.lock().insert(key.into(), run);
            next
        })
    }
}

impl Cleanups {
    fn take_turn(&self, stored: &Value) -> Option<Turn<'_>> {
        let namespace = stored.namespace();
        let is_free = namespace.is_empty() || self.busy.lock().insert(namespace.into());
        is_free.then(|| Turn {
            busy: &self.busy,
            namespace: namespace.into(),
        })
    }

    fn must_stop(&self, stored: &Value) -> bool {
        let current = self
            .stored
            .lock()
            .get(&ObjectId::from_object(stored).to_string())
            .map(|it| version(it));
        self.context.is_paused() || current != Some(version(stored))
    }

    /// Whether Kyverno's account could not have deleted all that the policy matches of a kind.
    async fn is_beyond_kyverno(
        &self,
        policy: &Policy,
        kind: &Resource,
        namespace: &str,
    ) -> Result<bool, Error> {
        if !self.context.kyverno_would_spare(kind, namespace).await? {
            return Ok(false);
        }
        let names = policy
            .rules
            .first()
            .map(|rule| matchable_names(rule, kind))
            .unwrap_or_default();
        for name in &names {
            let right = json!({"verb": "delete", "group": kind.group, "resource": kind.plural, "namespace": namespace, "name": name});
            if self.context.kyverno_lacks("cleanup", right).await? {
                return Ok(true);
            }
        }
        Ok(names.is_empty())
    }

    async fn step(&self, stored: &Value, run: &mut Run) -> Result<Action, Error> {
        let cluster = &self.context.cluster;
        let now = Timestamp::now();
        let policy = &run.cleanup.policy;
        if self.context.is_paused() {
            run.lists = None;
            return Ok(Action::After(BETWEEN_TRIES));
        }
        let Some(lists) = &mut run.lists else {
            let times = [
                ["status", "lastExecutionTime"],
                ["metadata", "creationTimestamp"],
            ];
            let last = times
                .iter()
                .filter_map(|keys| stored.text(keys).parse().ok())
                .chain(run.ended)
                .max();
            let Some(due) = run.cleanup.schedule.after(last.unwrap_or(now)) else {
                return Ok(Action::Done);
            };
            if due > now {
                return Ok(Action::After(
                    due.duration_since(now).unsigned_abs().min(MAX_WAIT),
                ));
            }
            let kinds = cluster
                .refresh_discovery()
                .await?
                .kinds_matched_by(policy.rules.iter());
            let own = policy.namespace.as_deref();
            // Kyverno lists no resource that a DeletingPolicy names by a wildcard, so that must not
            // start to delete.
            let is_spelled_out = |plural: &String| {
                let mut rules = policy
                    .rules
                    .iter()
                    .flat_map(|rule| &rule.constraints)
                    .flat_map(|it| &it.resource_rules);
                !policy.dialect.is_cel() || rules.any(|rule| rule.resources.contains(plural))
            };
            let kinds = kinds
                .iter()
                .filter(|kind| (kind.namespaced || own.is_none()) && is_spelled_out(&kind.plural));
            let mut lists = Vec::new();
            let namespace = own.unwrap_or_default();
            run.has_failed = false;
            for kind in kinds {
                // Kyverno refuses the older kinds of policy for a missing right, but stores these.
                if policy.dialect.is_cel()
                    && self.is_beyond_kyverno(policy, kind, namespace).await?
                {
                    run.has_failed = true;
                    let plural = &kind.plural;
                    self.complain(
                        stored,
                        None,
                        &format!("cleanups may not delete {plural}; add them to rbac.deletable"),
                    );
                } else {
                    lists.push(Pages::new(kind, namespace));
                }
            }
            run.lists = Some(lists);
            return Ok(Action::After(Duration::ZERO));
        };
        // The watch may be behind, and a deleted policy must not go on for as long as that lasts.
        if !lists.is_empty()
            && cluster
                .get(&ObjectId::from_object(stored))
                .await?
                .is_none_or(|live| version(&live) != run.version)
        {
            return Ok(Action::After(BETWEEN_TRIES));
        }
        if let Some(mut pages) = lists.pop() {
            match pages.next(cluster).await {
                Ok(None) => {}
                Ok(Some(page)) => {
                    lists.push(pages);
                    self.clean(stored, run, &page).await;
                }
                Err(error) => {
                    run.has_failed = true;
                    self.complain(stored, None, &format!("cannot list: {error}"));
                }
            }
            return Ok(Action::After(BETWEEN_PAGES));
        }
        if run.has_failed && run.tries + 1 < MAX_TRIES {
            (run.lists, run.tries) = (None, run.tries + 1);
            return Ok(Action::After(BETWEEN_TRIES));
        }
        if !run.has_failed {
            cluster
                .merge_patch_status(stored, &json!({"lastExecutionTime": format!("{now:.0}")}))
                .await?;
        }
        (run.lists, run.tries, run.ended) = (None, 0, Some(now));
        Ok(Action::After(Duration::ZERO))
    }

    /// An object that fails does not stop the others.
    async fn clean(&self, stored: &Value, run: &mut Run, page: &[Value]) {
        let context = &self.context;
        let propagation = run
            .cleanup
            .propagation
            .map(Propagation::name)
            .unwrap_or_default();
        let mut cx = context.eval_context_in(stored.namespace());
        let mut learned = Instant::now();
        for object in page {
            if learned.elapsed() > LIFETIME_OF_FACTS {
                cx = context.eval_context_in(stored.namespace());
                learned = Instant::now();
            }
            let id = ObjectId::from_object(object);
            let labels = [
                stored.kind(),
                stored.namespace(),
                stored.name(),
                object.kind(),
                propagation,
            ];
            match self
                .delete_if_matching(stored, &run.cleanup, object, &mut cx)
                .await
            {
                Ok(Outcome::Spared) => {}
                Ok(Outcome::Stopped) => {
                    run.lists = None;
                    return;
                }
                Ok(Outcome::Deleted) => {
                    tracing::info!(policy = run.cleanup.policy.key, object = %id, verb = "delete", "wrote an object");
                    context
                        .metrics
                        .cleanup_deletions
                        .with_label_values(&labels)
                        .inc();
                    let note = format!(
                        "successfully cleaned up the target resource {}/{}/{}",
                        id.kind, id.namespace, id.name
                    );
                    let regarding = &reference_to(stored);
                    let related = Some(&reference_to(object));
                    context.emit(
                        "cleanup",
                        &Event {
                            reason: "PolicyApplied",
                            action: "Resource Cleaned Up",
                            regarding,
                            related,
                            note,
                        },
                    );
                }
                Err(error) => {
                    run.has_failed = true;
                    context
                        .metrics
                        .cleanup_errors
                        .with_label_values(&labels)
                        .inc();
                    self.complain(
                        stored,
                        Some(object),
                        &format!("cannot clean up {id}: {error}"),
                    );
                }
            }
        }
    }

    /// An object that has changed since it was `listed` is read and evaluated again.
    async fn delete_if_matching(
        &self,
        stored: &Value,
        cleanup: &Cleanup,
        listed: &Value,
        cx: &mut EvalContext,
    ) -> Result<Outcome, Error> {
        let cluster = &self.context.cluster;
        let id = ObjectId::from_object(listed);
        let mut object = Cow::Borrowed(listed);
        for _ in 0..MAX_CONFLICTS {
            let is_matching = self.is_matching(&cleanup.policy, &object, cx).await;
            if self.must_stop(stored) {
                return Ok(Outcome::Stopped);
            }
            if !is_matching? {
                return Ok(Outcome::Spared);
            }
            match cluster
                .delete_with_propagation(
                    &id,
                    &Revision::from_object(&object),
                    cleanup.propagation.map(Propagation::name),
                )
                .await
            {
                Err(error) if error.is_conflict() => match cluster.get(&id).await? {
                    Some(current) => object = Cow::Owned(current),
                    None => return Ok(Outcome::Spared),
                },
                deleted => return deleted.map(|()| Outcome::Deleted),
            }
        }
        Err(Error::other("it keeps changing"))
    }

    async fn is_matching(
        &self,
        policy: &Policy,
        object: &Value,
        cx: &mut EvalContext,
    ) -> Result<bool, Error> {
        let context = &self.context;
        if !object.at(&["metadata", "deletionTimestamp"]).is_null() {
            return Ok(false);
        }
        let written = context.cluster.synthetic_request(object, Operation::Create);
        let request =
            Request::new(&written).filter(|it| !context.settings.borrow().filters_out(it));
        let Some(request) = request else {
            return Ok(false);
        };
        let set = context.set();
        let evaluate = |cx: &EvalContext| {
            Engine {
                set: &set,
                cx,
                mode: Mode::Trigger,
            }
            .should_delete(policy, &request)
        };
        let authors = Authors::of(policy).max(Authors::of_exceptions(&set, object.namespace()));
        context
            .resolver
            .resolve_for(authors, cx, evaluate)
            .await
            .map_err(Error::Other)
    }

    fn complain(&self, stored: &Value, object: Option<&Value>, cause: &str) {
        tracing::error!(policy = %ObjectId::from_object(stored), error = cause, "a cleanup failed");
        let regarding = &reference_to(stored);
        let related = object.map(reference_to);
        let event = Event {
            reason: "PolicyError",
            action: "None",
            regarding,
            related: related.as_ref(),
            note: cause.into(),
        };
        self.context.emit("cleanup", &event);
    }
}
