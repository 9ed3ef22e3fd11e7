//! Cleanup policies and DeletingPolicies. A key is one policy, and a run goes over its kinds a page at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, join_all, select_all};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Context;
use super::pool::Controller;
use super::queue::{Inbox, Lane, Next, Queue};
use crate::cluster::events::{Event, reference_to};
use crate::cluster::follow::Followed;
use crate::cluster::{Error, Locked, Page, Pages};
use crate::engine::{Engine, Request};
use crate::facts::Facts;
use crate::object::{Fields, ObjectId, Revision};
use crate::policy::Operation;
use crate::policy::cel::STORED_VERSION;
use crate::policy::kyverno::cleanup::{Cleanup, compile};
use crate::policy::schedule::Propagation;
use crate::telemetry::forget_series;

const KINDS: [(&str, &str); 4] = [
    (STORED_VERSION, "DeletingPolicy"),
    (STORED_VERSION, "NamespacedDeletingPolicy"),
    ("kyverno.io/v2", "ClusterCleanupPolicy"),
    ("kyverno.io/v2", "CleanupPolicy"),
];
/// A run with failures is made this often, and then waits for its next time: nothing is deleted far off schedule.
const MOST_TRIES: u32 = 3;
const BETWEEN_TRIES: Duration = Duration::from_secs(5);
const BETWEEN_PAGES: Duration = Duration::from_millis(100);
/// The wall clock may be set while a policy waits.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

struct Cleanups {
    context: Context,
    inbox: Inbox,
    stored: Locked<HashMap<String, Arc<Value>>>,
    runs: Locked<HashMap<String, Run>>,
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

pub fn controller(context: &Context, queue: &Arc<Queue>) -> Arc<dyn Controller> {
    let inbox = queue.inbox("cleanup");
    Arc::new(Cleanups { context: context.clone(), inbox, stored: Locked::default(), runs: Locked::default() })
}

fn version(policy: &Value) -> (String, Value) {
    (policy.uid().into(), policy.at(&["metadata", "generation"]).clone())
}

impl Controller for Cleanups {
    fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    fn feed(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let follow = |(api_version, kind)| self.context.cluster.follow(ObjectId::new(api_version, kind, "", ""));
            let mut kinds = join_all(KINDS.map(follow)).await;
            loop {
                let all = kinds.iter().flat_map(Followed::objects);
                let current = HashMap::from_iter(all.map(|policy| (ObjectId::of(&policy).to_string(), policy)));
                let mut before = std::mem::replace(&mut *self.stored.lock(), current.clone());
                for (key, policy) in &current {
                    if before.remove(key).is_none_or(|before| version(&before) != version(policy)) {
                        self.inbox.push(key, Lane::Bulk);
                    }
                }
                for (key, gone) in &before {
                    self.inbox.push(key, Lane::Bulk);
                    for metric in [&self.context.metrics.cleanup_deletions, &self.context.metrics.cleanup_errors] {
                        let names = ["policy_type", "policy_namespace", "policy_name"];
                        forget_series(metric, names, |it| it == [gone.kind(), gone.namespace(), gone.name()]);
                    }
                }
                select_all(kinds.iter_mut().map(|kind| Box::pin(kind.changed()))).await;
            }
        })
    }

    fn reconcile<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Next, Error>> {
        Box::pin(async move {
            let (stored, run) = (self.stored.lock().get(key).cloned(), self.runs.lock().remove(key));
            let Some(stored) = stored.filter(|it| it.at(&["metadata", "deletionTimestamp"]).is_null()) else {
                return Ok(Next::Done);
            };
            let mut run = match run {
                Some(run) if run.version == version(&stored) => run,
                earlier => match compile(
                    self.context.cluster.without_unknown_defaults(&stored).await?.as_ref().unwrap_or(&stored),
                ) {
                    Ok(cleanup) => {
                        let ended = earlier.filter(|it| it.version.0 == stored.uid()).and_then(|it| it.ended);
                        Run { version: version(&stored), cleanup, ended, lists: None, has_failed: false, tries: 0 }
                    }
                    Err(fault) => {
                        self.complain(&stored, None, &format!("it does not compile, so it deletes nothing: {fault}"));
                        return Ok(Next::Done);
                    }
                },
            };
            let next = self.step(&stored, &mut run).await;
            self.runs.lock().insert(key.into(), run);
            next
        })
    }
}

impl Cleanups {
    async fn step(&self, stored: &Value, run: &mut Run) -> Result<Next, Error> {
        let (cluster, now, policy) = (&self.context.cluster, Timestamp::now(), &run.cleanup.policy);
        if self.context.is_paused() {
            return Ok(Next::After(BETWEEN_TRIES));
        }
        let Some(lists) = &mut run.lists else {
            let times = [["status", "lastExecutionTime"], ["metadata", "creationTimestamp"]];
            let last = times.iter().filter_map(|keys| stored.text(keys).parse().ok()).chain(run.ended).max();
            let Some(due) = run.cleanup.schedule.after(last.unwrap_or(now)) else { return Ok(Next::Done) };
            if due > now {
                return Ok(Next::After(due.duration_since(now).unsigned_abs().min(LONGEST_WAIT)));
            }
            let kinds = cluster.discover().await?.matched_by(policy.rules.iter());
            let own = policy.namespace.as_deref();
            // Kyverno lists no resource that a DeletingPolicy names by a wildcard, so that must not start to delete.
            let is_spelled_out = |plural: &String| {
                let mut rules =
                    policy.rules.iter().flat_map(|rule| &rule.constraints).flat_map(|it| &it.resource_rules);
                !policy.dialect.is_cel() || rules.any(|rule| rule.resources.contains(plural))
            };
            let kinds = kinds.iter().filter(|kind| (kind.namespaced || own.is_none()) && is_spelled_out(&kind.plural));
            let (mut lists, namespace) = (Vec::new(), own.unwrap_or_default());
            run.has_failed = false;
            for kind in kinds {
                // Kyverno refuses the older kinds of policy for a missing right, but stores these.
                if policy.dialect.is_cel() && self.context.kyverno_would_spare(kind, namespace).await? {
                    run.has_failed = true;
                    let plural = &kind.plural;
                    self.complain(
                        stored,
                        None,
                        &format!("cleanups may not delete {plural}; add them to rbac.deletable"),
                    );
                } else {
                    lists.push(Pages::of(kind, namespace));
                }
            }
            run.lists = Some(lists);
            return Ok(Next::After(Duration::ZERO));
        };
        if let Some(mut pages) = lists.pop() {
            match pages.next(cluster).await {
                Ok(None) => {}
                Ok(Some(page)) => {
                    lists.push(pages);
                    run.has_failed |= !self.clean(stored, &run.cleanup, page).await;
                }
                Err(error) => {
                    run.has_failed = true;
                    self.complain(stored, None, &format!("cannot list: {error}"));
                }
            }
            return Ok(Next::After(BETWEEN_PAGES));
        }
        if run.has_failed && run.tries + 1 < MOST_TRIES {
            (run.lists, run.tries) = (None, run.tries + 1);
            return Ok(Next::After(BETWEEN_TRIES));
        }
        if !run.has_failed {
            cluster.merge_status(stored, &json!({"lastExecutionTime": format!("{now:.0}")})).await?;
        }
        (run.lists, run.tries, run.ended) = (None, 0, Some(now));
        Ok(Next::After(Duration::ZERO))
    }

    /// Whether all went well. An object that fails does not stop the others.
    async fn clean(&self, stored: &Value, Cleanup { policy, propagation, .. }: &Cleanup, page: Page) -> bool {
        let (context, propagation) = (&self.context, propagation.map(Propagation::name));
        let set = context.set();
        let (settings, mut facts, mut is_well) = (context.settings.borrow().clone(), context.facts(), true);
        for object in page.iter().filter(|it| it.at(&["metadata", "deletionTimestamp"]).is_null()) {
            let (id, written) = (ObjectId::of(object), context.cluster.replay(object, Operation::Create));
            let Some(request) = Request::new(&written).filter(|it| !settings.filters_out(it)) else { continue };
            facts.deadline = context.facts().deadline;
            let judge = |facts: &Facts| Engine { set: &set, facts, plans: false }.condemns(policy, &request);
            let deleted = match context.resolver.settle(&mut facts, judge).await {
                Ok(false) => continue,
                Ok(true) => context.cluster.delete_with(&id, &Revision::of(object), propagation).await,
                Err(_) if object.is_secret() => Err(Error::other("its conditions are in error")),
                Err(cause) => Err(Error::Other(cause)),
            };
            let labels =
                [stored.kind(), stored.namespace(), stored.name(), object.kind(), propagation.unwrap_or_default()];
            match deleted {
                // Another object has its name now, and that one was not judged.
                Err(error) if error.has_code(409) => {}
                Err(error) => {
                    is_well = false;
                    context.metrics.cleanup_errors.with_label_values(&labels).inc();
                    self.complain(stored, Some(object), &format!("cannot clean up {id}: {error}"));
                }
                Ok(()) => {
                    tracing::info!(policy = policy.key, object = %id, verb = "delete", "wrote an object");
                    context.metrics.cleanup_deletions.with_label_values(&labels).inc();
                    let note =
                        format!("successfully cleaned up the target resource {}/{}/{}", id.kind, id.namespace, id.name);
                    let (regarding, related) = (&reference_to(stored), Some(&reference_to(object)));
                    context.emit(
                        "cleanup",
                        &Event { reason: "PolicyApplied", action: "Resource Cleaned Up", regarding, related, note },
                    );
                }
            }
        }
        is_well
    }

    fn complain(&self, stored: &Value, object: Option<&Value>, cause: &str) {
        tracing::error!(policy = %ObjectId::of(stored), error = cause, "a cleanup failed");
        let (regarding, related) = (&reference_to(stored), object.map(reference_to));
        let event =
            Event { reason: "PolicyError", action: "None", regarding, related: related.as_ref(), note: cause.into() };
        self.context.emit("cleanup", &event);
    }
}
