//! Generate and mutate-existing. A key is one policy and one trigger, and a run does all that is
//! due for the pair: first its stored UpdateRequests, and then whatever watches and sweeps have
//! found.

mod adoption;
mod index;
mod labels;
mod origins;
mod plan;
mod processor;
mod provenance;
mod release;
mod rules;
mod sweep;
mod synchronize;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;
use tokio::sync::{Mutex, mpsc};

use self::index::Index;
use self::origins::Origins;
use self::processor::{Progress, Stored};
use self::provenance::Generated;
use self::rules::{GeneratedKinds, Rules};
use self::sweep::Sweeps;
use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use super::runtime::repair_backoff::RepairBackoff;
use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent};
use crate::k8s::{Error, Locked};
use crate::ledger::Ledger;

/// How soon a new CRD is watched, and how fresh the age of the oldest request is.
const TICK: Duration = Duration::from_secs(5);

const MAX_WATCHED_KINDS: usize = 20;

pub struct Triggers {
    context: Context,
    inbox: QueueHandle,
    ledger: Ledger<GeneratedKinds>,
    watches: MetadataWatches,
    events: Mutex<mpsc::Receiver<WatchEvent>>,
    index: Locked<Index>,
    origins: Origins,
    fights: RepairBackoff,
    generated: Generated,
    /// The UpdateRequests that exist, by name.
    stored: Locked<BTreeMap<String, Stored>>,
    /// What the earlier runs of a key that is not done have left.
    progress: Locked<HashMap<String, Progress>>,
    /// Objects that were looked up and missing, and the keys that failed for it.
    awaited: Locked<HashMap<ObjectId, HashSet<String>>>,
}

pub async fn controllers(context: &Context, queue: &Arc<Queue>) -> Vec<Arc<dyn AnyController>> {
    let (watches, events) = MetadataWatches::new(context.cluster.clone());
    let triggers = Arc::new(Triggers {
        context: context.clone(),
        inbox: queue.handle("update-requests"),
        ledger: Ledger::open(
            context.cluster.clone(),
            context.installation.ledger_config_map(),
            "generated.v1",
        )
        .await,
        watches,
        events: events.into(),
        index: Locked::default(),
        origins: Origins::default(),
        fights: RepairBackoff::default(),
        generated: Generated::default(),
        stored: Locked::default(),
        progress: Locked::default(),
        awaited: Locked::default(),
    });
    let rules = Rules::new(triggers.clone(), queue.handle("generate-rules"));
    vec![
        Arc::new(rules),
        Arc::new(Sweeps::new(
            triggers.clone(),
            queue.handle("existing-triggers"),
        )),
        triggers,
    ]
}

impl Controller for Triggers {
    type Key = String;
    type Error = Error;

    fn queue(&self) -> &QueueHandle {
        &self.inbox
    }

    fn watch(&self) -> impl Future<Output = ()> + Send {
        Box::pin(async {
            tokio::join!(
                self.follow_requests(),
                self.follow_objects(),
                self.keep_watching()
            );
        })
    }

    fn policy_namespace(&self, key: &String) -> Option<String> {
        let stored = self
            .stored
            .lock()
            .get(key)
            .map(|request| request.policy.clone());
        let policy = stored.or_else(|| Some(self.index.lock().get(key)?.policy.clone()))?;
        policy
            .split_once('/')
            .map(|(namespace, _)| namespace.into())
    }

    fn reconcile(&self, key: &String) -> impl Future<Output = Result<Action, Error>> + Send {
        Box::pin(async move {
            let mut progress = self.progress.lock().remove(key).unwrap_or_default();
            let had_missing = std::mem::take(&mut progress.missing);
            let outcomes = [
                self.carry_out_requests(key, &mut progress).await,
                self.synchronize(key, &mut progress).await,
            ];
            self.await_objects(key, had_missing, &progress.missing);
            let [request, rest] = outcomes;
            let outcome = request.and_then(|first| Ok(sooner(first, rest?)));
            if !matches!(outcome, Ok(Action::Done)) {
                self.progress.lock().insert(key.into(), progress);
            }
            outcome
        })
    }
}

fn sooner(left: Action, right: Action) -> Action {
    match (left, right) {
        (Action::After(left), Action::After(right)) => Action::After(left.min(right)),
        (Action::Done, other) | (other, _) => other,
    }
}

impl Triggers {
    fn await_objects(&self, key: &str, before: Vec<ObjectId>, now: &[ObjectId]) {
        let mut awaited = self.awaited.lock();
        for id in before {
            let mut keys = awaited.remove(&id).unwrap_or_default();
            keys.remove(key);
            awaited.extend((!keys.is_empty()).then_some((id, keys)));
        }
        for id in now {
            awaited.entry(id.clone()).or_default().insert(key.into());
        }
    }

    async fn follow_objects(&self) {
        let mut events = self.events.lock().await;
        while let Some(event) = events.recv().await {
            let waiting = self
                .awaited
                .lock()
                .remove(&ObjectId::from_object(&event.object));
            let concerned = self.index.lock().notice(&event);
            for (key, lane) in concerned.into_iter().chain(
                waiting
                    .into_iter()
                    .flatten()
                    .map(|key| (key, Priority::Bulk)),
            ) {
                self.inbox.push(&key, lane);
            }
        }
    }

    async fn keep_watching(&self) {
        let mut policies = self.context.policies.clone();
        let mut ledger = self.ledger.entries();
        let mut watched = BTreeSet::new();
        loop {
            let scopes = self.scopes();
            if scopes != watched {
                self.watches.set_scopes(&scopes);
                watched = scopes;
                for key in self.index.lock().keys(None).iter() {
                    self.inbox.push(key, Priority::Bulk);
                }
            }
            self.origins.forget_old_lists();
            self.context
                .metrics
                .oldest_request
                .set(self.oldest_request_age());
            tokio::select! {
                Ok(()) = policies.changed() => {}
                Ok(()) = ledger.changed() => {}
                () = tokio::time::sleep(TICK) => {}
            }
        }
    }

    /// Where the downstream objects, sources and triggers of synchronized rules are.
    fn scopes(&self) -> BTreeSet<ObjectId> {
        let set = self.context.set();
        let discovery = self.context.cluster.discovery();
        let mut scopes = BTreeSet::new();
        for (policy, rule, generation) in rules::generating(&set).filter(|(.., it)| it.synchronize)
        {
            let made = self
                .ledger
                .get(&rules::key(&policy.key, &rule.name))
                .map(|marks| marks.scopes)
                .unwrap_or_default();
            let sources = generation
                .each_output()
                .into_iter()
                .filter_map(|it| it.source_namespace());
            let sources: Vec<_> = sources
                .map(|written| policy.namespace_of(written))
                .collect();
            for scope in made {
                let Some(resource) = discovery.find(Gvk::new(&scope.api_version, &scope.kind))
                else {
                    continue;
                };
                scopes.extend(
                    sources
                        .iter()
                        .chain([&scope.namespace])
                        .map(|namespace| resource.scope(namespace)),
                );
            }
            // Triggers of very many kinds are read again now and then instead.
            let kinds = Some(discovery.kinds_matched_by([rule].into_iter()))
                .filter(|kinds| kinds.len() <= MAX_WATCHED_KINDS);
            scopes.extend(
                kinds
                    .iter()
                    .flatten()
                    .map(|it| it.scope(policy.namespace.as_deref().unwrap_or_default())),
            );
        }
        let is_covered = |it: &ObjectId| {
            !it.namespace.is_empty()
                && scopes.contains(&ObjectId {
                    namespace: String::new(),
                    ..it.clone()
                })
        };
        scopes
            .iter()
            .filter(|it| !is_covered(it))
            .cloned()
            .collect()
    }
}
