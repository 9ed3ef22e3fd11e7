//! ConfigurationPolicies over stored objects. A key is one policy, and a run plans only the parts
//! of it whose objects have changed.

mod creations;
mod evaluate;
mod interests;
mod prune;
mod publish;
mod schedule;
mod sharing;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use lintel_engine::dialect::ocm::{API_VERSION, ConfigurationPolicy, Pruning};
use lintel_engine::model::Policy;
use lintel_engine::ocm::{Options, Planner, Report};
use lintel_expr::EvalContext;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use self::interests::Interests;
use self::schedule::Schedule;
use self::sharing::Sharing;
use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use crate::k8s::watch::metadata::WatchEvent;
use crate::k8s::{Error, Locked};

/// How soon a removed CRD is noticed, and how fresh the count of shared objects is.
const TICK: Duration = Duration::from_secs(5);
const STOPPED: &str = "the policy has changed, or lintel is paused";

struct Configurations {
    context: Context,
    inbox: QueueHandle,
    interests: Interests,
    events: Mutex<mpsc::Receiver<WatchEvent>>,
    sharing: Sharing,
    loaded: Locked<HashMap<String, Loaded>>,
    /// Each is taken out while its key runs.
    runs: Locked<HashMap<String, Run>>,
}

#[derive(Clone)]
struct Loaded {
    policy: Arc<Policy>,
    /// `None` for a policy from a file, which has no status and no finalizer.
    object: Option<Arc<Value>>,
}

/// What is kept of a policy between its runs.
struct Run {
    loaded: Loaded,
    /// The policy's document, with its status as last read or written.
    stored: Value,
    report: Report,
    schedule: Schedule,
    /// The report has news that the status lacks.
    is_unpublished: bool,
}

pub fn controller(context: &Context, queue: &Arc<Queue>) -> Arc<dyn AnyController> {
    let (interests, events) = Interests::new(context.target.clone());
    Arc::new(Configurations {
        context: context.clone(),
        inbox: queue.handle("configuration-policies"),
        interests,
        events: events.into(),
        sharing: Sharing::default(),
        loaded: Locked::default(),
        runs: Locked::default(),
    })
}

impl Loaded {
    fn is(&self, other: &Self) -> bool {
        self.policy.digest == other.policy.digest && self.object == other.object
    }
}

impl Controller for Configurations {
    type Key = String;
    type Error = Error;

    fn queue(&self) -> &QueueHandle {
        &self.inbox
    }

    fn watch(&self) -> impl Future<Output = ()> + Send {
        Box::pin(async {
            tokio::join!(self.follow_policies(), self.follow_objects(), self.tick());
        })
    }

    fn reconcile(&self, key: &String) -> impl Future<Output = Result<Action, Error>> + Send {
        Box::pin(async move {
            let loaded = self.loaded.lock().get(key).cloned();
            let run = self.runs.lock().remove(key);
            let (run, ended) = match run {
                Some(run)
                    if loaded
                        .as_ref()
                        .is_some_and(|it| it.policy.uid == run.loaded.policy.uid) =>
                {
                    (Some(run), None)
                }
                ended => (None, ended),
            };
            if let Some(ended) = ended {
                self.interests.keep_to(key, BTreeSet::new());
                self.sharing.note(key, &Value::Null);
                self.context
                    .metrics
                    .configurations
                    .forget(&ended.loaded.policy);
            }
            let Some(loaded) = loaded else {
                return Ok(Action::Done);
            };
            let mut run = run.unwrap_or_else(|| Run {
                loaded: loaded.clone(),
                stored: Value::Null,
                report: Report::default(),
                schedule: Schedule::default(),
                is_unpublished: false,
            });
            let next = self.step(key, loaded, &mut run).await;
            self.runs.lock().insert(key.into(), run);
            next
        })
    }
}

impl Configurations {
    async fn follow_policies(&self) {
        let mut policies = self.context.policies.clone();
        let mut settings = self.context.settings.clone();
        let mut was_paused = (false, false);
        loop {
            let snapshot = policies.borrow_and_update().clone();
            let from_files = snapshot
                .set
                .policies()
                .iter()
                .filter(|it| it.configuration.is_some() && it.uid.is_empty());
            let stored = snapshot
                .configurations
                .iter()
                .map(|it| (&it.policy, Some(it.object.clone())));
            let current = from_files.map(|policy| (policy, None)).chain(stored);
            let current = current.map(|(policy, object)| {
                (
                    policy.title(),
                    Loaded {
                        policy: policy.clone(),
                        object,
                    },
                )
            });
            let current = HashMap::from_iter(current);
            let is_paused = (self.context.is_paused(), settings.borrow().is_uninstalling);
            let mut before = std::mem::replace(&mut *self.loaded.lock(), current.clone());
            for (key, loaded) in &current {
                if !before.remove(key).is_some_and(|before| before.is(loaded))
                    || is_paused != was_paused
                {
                    self.inbox.push(key, Priority::Bulk);
                }
            }
            for key in before.keys() {
                self.inbox.push(key, Priority::Bulk);
            }
            was_paused = is_paused;
            tokio::select! {
                Ok(()) = policies.changed() => {}
                Ok(()) = settings.changed() => {}
                else => std::future::pending().await,
            }
        }
    }

    async fn follow_objects(&self) {
        let mut events = self.events.lock().await;
        while let Some(event) = events.recv().await {
            for key in self.interests.notice(&event).iter() {
                self.inbox.push(key, Priority::Urgent);
            }
        }
    }

    async fn tick(&self) {
        let Context {
            cluster,
            target,
            metrics,
            ..
        } = &self.context;
        loop {
            tokio::time::sleep(TICK).await;
            if !Arc::ptr_eq(cluster, target) && !self.loaded.lock().is_empty() {
                let _lookups_tell_of_a_failure = target.refresh_discovery().await;
            }
            for key in self.interests.review().iter() {
                self.inbox.push(key, Priority::Bulk);
            }
            self.sharing.count(metrics);
        }
    }

    async fn step(&self, key: &str, loaded: Loaded, run: &mut Run) -> Result<Action, Error> {
        let Some(policy) = loaded.policy.configuration.clone() else {
            return Ok(Action::Done);
        };
        if run.stored.is_null() || !run.loaded.is(&loaded) {
            let Some(stored) = self.read(&loaded).await? else {
                return Ok(Action::Done);
            };
            if run.stored.is_null() && loaded.object.is_some() {
                run.report = Report::resume(&stored);
            }
            (run.loaded, run.stored) = (loaded, stored);
            self.tell_metrics(key, run);
        }
        if self.context.settings.borrow().is_uninstalling {
            return self.hold(run, false).await.map(|()| Action::Done);
        } else if self.context.is_paused() {
            return Ok(Action::Done);
        } else if !run.stored.at(&["metadata", "deletionTimestamp"]).is_null() {
            return self.finalize(key, run, &policy).await;
        } else if !run.loaded.policy.is_broken {
            self.hold(run, policy.pruning != Pruning::None).await?;
        }

        let parts = self.due_parts(key, run, &policy).await?;
        if !parts.is_empty() {
            self.evaluate(key, run, &policy, parts).await;
        }
        if run.is_unpublished {
            let confirmed = self.confirm_creations(run).await;
            let pruned = self.prune_detached(key, run, &policy).await;
            let published = self.publish(key, run, &policy).await;
            self.settle_interests(key, run, &policy).await;
            published.and(pruned).and(confirmed)?;
            run.is_unpublished = false;
        }
        Ok(run
            .schedule
            .next(&run.stored, &policy)
            .map_or(Action::Done, Action::After))
    }

    /// Whether a run that is under way must write no more: lintel is paused, or the policy was
    /// edited or deleted.
    fn must_stop(&self, key: &str, run: &Run) -> bool {
        let is_deleted = |it: &Loaded| {
            it.object
                .as_ref()
                .is_some_and(|it| !it.at(&["metadata", "deletionTimestamp"]).is_null())
        };
        let is_current = |now: &Loaded| {
            now.policy.uid == run.loaded.policy.uid
                && now.policy.digest == run.loaded.policy.digest
                && is_deleted(now) == is_deleted(&run.loaded)
        };
        self.context.is_paused() || !self.loaded.lock().get(key).is_some_and(is_current)
    }

    /// `None` if the stored policy is no longer the one that is loaded. Its news is then on the
    /// way.
    async fn read(&self, Loaded { policy, object }: &Loaded) -> Result<Option<Value>, Error> {
        let Some(object) = object else {
            let namespace = policy
                .key
                .split_once('/')
                .map_or("", |(namespace, _)| namespace);
            let metadata = json!({"namespace": namespace, "name": policy.name});
            return Ok(Some(
                json!({"apiVersion": API_VERSION, "kind": "ConfigurationPolicy", "metadata": metadata}),
            ));
        };
        let generation = |policy: &Value| policy.at(&["metadata", "generation"]).as_u64();
        match self
            .context
            .cluster
            .get(&ObjectId::from_object(object))
            .await
        {
            Err(Error::UnknownKind(_)) => Ok(None),
            found => Ok(found?
                .filter(|it| it.uid() == object.uid() && generation(it) == generation(object))),
        }
    }

    fn planner<'a>(&self, policy: &'a ConfigurationPolicy, cx: &'a EvalContext) -> Planner<'a> {
        let drops_terminating = self
            .context
            .settings
            .borrow()
            .features
            .configuration_policies
            .drops_terminating;
        Planner {
            policy,
            cx,
            options: Options {
                full_diffs: false,
                drops_terminating,
            },
        }
    }
}
