//! FinalizerPolicies. A key is one policy, and a run does a page of its objects, or those that have
//! changed.

mod free;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lintel_engine::dialect::finalizer::{API_VERSION, FinalizerPolicy};
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent};
use crate::k8s::{Error, Locked, Pages};

/// Of each list in the status.
const MAX_SHOWN: usize = 100;
/// Of one object. Whoever can write it could otherwise make the status too large to store.
const MAX_FINALIZERS_SHOWN: usize = 10;
/// With more objects changed than this, a sweep takes their place.
const MAX_CHANGED: usize = 10_000;
const BETWEEN_PAGES: Duration = Duration::from_millis(100);
/// After a failure, and where no watch tells of the owners.
const POLL: Duration = Duration::from_secs(10);

struct Finalizers {
    context: Context,
    inbox: QueueHandle,
    watches: MetadataWatches,
    events: Mutex<mpsc::Receiver<WatchEvent>>,
    loaded: Locked<HashMap<String, Loaded>>,
    sweeps: Locked<HashMap<String, Sweep>>,
}

struct Loaded {
    stored: Arc<Value>,
    policy: Result<Arc<FinalizerPolicy>, FieldError>,
    /// What has happened since its last run.
    changed: BTreeSet<ObjectId>,
    starts_over: bool,
}

#[derive(Default)]
struct Sweep {
    uid: String,
    /// What `pages` is being read for.
    spec: Value,
    pages: Option<Pages>,
    /// Another is to follow the one that is under way.
    is_wanted_again: bool,
    /// When to go over all objects again unprompted.
    poll: Option<Instant>,
    /// The finalizers that `enforce` would remove, and those found so far by the sweep that is
    /// under way.
    orphans: BTreeMap<ObjectId, Vec<String>>,
    listed: BTreeSet<ObjectId>,
    /// The latest first.
    removed: VecDeque<Value>,
    removed_count: u64,
    failure: Option<String>,
    /// The status as last written.
    told: Value,
}

pub fn controller(context: &Context, queue: &Arc<Queue>) -> Arc<dyn AnyController> {
    let (watches, events) = MetadataWatches::new(context.cluster.clone());
    Arc::new(Finalizers {
        context: context.clone(),
        inbox: queue.handle("finalizer-policies"),
        watches,
        events: events.into(),
        loaded: Locked::default(),
        sweeps: Locked::default(),
    })
}

impl Controller for Finalizers {
    type Key = String;
    type Error = Error;

    fn queue(&self) -> &QueueHandle {
        &self.inbox
    }

    fn watch(&self) -> impl Future<Output = ()> + Send {
        Box::pin(async {
            tokio::join!(self.follow_policies(), self.follow_objects());
        })
    }

    fn reconcile(&self, key: &String) -> impl Future<Output = Result<Action, Error>> + Send {
        Box::pin(async move {
            if self.context.is_paused() || self.is_outdated(key).await? {
                return Ok(Action::After(POLL));
            }
            let take = |it: &mut Loaded| {
                let changed: Vec<_> = std::iter::from_fn(|| it.changed.pop_first())
                    .take(MAX_SHOWN)
                    .collect();
                (
                    it.stored.clone(),
                    it.policy.clone(),
                    changed,
                    std::mem::take(&mut it.starts_over),
                )
            };
            let loaded = self.loaded.lock().get_mut(key).map(take);
            let sweep = self.sweeps.lock().remove(key);
            let Some((stored, policy, changed, starts_over)) = loaded else {
                let _never_counted = self.context.metrics.orphans.remove_label_values(&[key]);
                let _never_counted = self
                    .context
                    .metrics
                    .finalizers_removed
                    .remove_label_values(&[key]);
                return Ok(Action::Done);
            };
            let mut sweep = sweep
                .filter(|it| it.uid == stored.uid())
                .unwrap_or_else(|| Sweep::resume(&stored));
            sweep.is_wanted_again |= starts_over;
            if sweep.spec != *stored.at(&["spec"]) {
                // The list that is under way may be of a kind that the policy no longer names.
                sweep.pages = None;
                sweep.spec = stored.at(&["spec"]).clone();
            }
            let stepped = match &policy {
                Ok(policy) => self.step(&stored, policy, &changed, &mut sweep).await,
                Err(fault) => Err(Error::Other(fault.to_string())),
            };
            if self.must_stop(&stored) {
                sweep.pages = None;
                sweep.is_wanted_again = true;
            } else if let Err(error) = stepped {
                (sweep.pages, sweep.is_wanted_again, sweep.failure) =
                    (None, false, Some(error.to_string()));
            }
            if sweep.failure.is_some() && policy.is_ok() {
                sweep.poll.get_or_insert(Instant::now() + POLL);
            }
            let is_busy =
                sweep.pages.is_some() || sweep.is_wanted_again || changed.len() == MAX_SHOWN;
            let told = self.tell(&stored, &mut sweep).await;
            let wait = sweep
                .poll
                .map(|poll| poll.saturating_duration_since(Instant::now()));
            self.sweeps.lock().insert(key.into(), sweep);
            told.map(|()| {
                is_busy
                    .then_some(BETWEEN_PAGES)
                    .or(wait)
                    .map_or(Action::Done, Action::After)
            })
        })
    }
}

fn is_same_policy(left: &Value, right: &Value) -> bool {
    left.uid() == right.uid() && left.get("spec") == right.get("spec")
}

impl Sweep {
    fn resume(stored: &Value) -> Self {
        let orphan = |entry: &Value| {
            Some((
                serde_json::from_value(entry.get("object")?.clone()).ok()?,
                serde_json::from_value(entry.get("finalizers")?.clone()).ok()?,
            ))
        };
        Self {
            uid: stored.uid().into(),
            orphans: stored
                .list(&["status", "wouldRemove"])
                .iter()
                .filter_map(orphan)
                .collect(),
            removed: stored
                .list(&["status", "removed"])
                .iter()
                .cloned()
                .collect(),
            removed_count: stored.at(&["status", "removedCount"]).as_u64().unwrap_or(0),
            told: stored.at(&["status"]).clone(),
            ..Self::default()
        }
    }
}

impl Finalizers {
    async fn follow_policies(&self) {
        let mut followed = self
            .context
            .cluster
            .reflect(ObjectId::new(API_VERSION, "FinalizerPolicy", "", ""))
            .await;
        loop {
            {
                let mut loaded = self.loaded.lock();
                let mut before = std::mem::take(&mut *loaded);
                for stored in followed.objects() {
                    let is_same = |it: &Loaded| is_same_policy(&it.stored, &stored);
                    let known = before
                        .remove(stored.name())
                        .filter(is_same)
                        .unwrap_or_else(|| {
                            self.inbox.push(stored.name(), Priority::Bulk);
                            let policy = FinalizerPolicy::compile(&stored).map(Arc::new);
                            Loaded {
                                stored: stored.clone(),
                                policy,
                                changed: BTreeSet::new(),
                                starts_over: true,
                            }
                        });
                    loaded.insert(stored.name().into(), Loaded { stored, ..known });
                }
                for key in before.keys() {
                    self.inbox.push(key, Priority::Bulk);
                }
                let kinds: Vec<_> = loaded
                    .values()
                    .flat_map(|it| &it.policy)
                    .flat_map(|it| [it.resource(), it.owner()])
                    .collect();
                self.watches.retain(|scope| kinds.contains(scope));
            }
            followed.changed().await;
        }
    }

    async fn follow_objects(&self) {
        let mut events = self.events.lock().await;
        while let Some(WatchEvent {
            object,
            is_deleted: is_gone,
            is_initial,
        }) = events.recv().await
        {
            let kind = ObjectId::new(object.api_version(), object.kind(), "", "");
            for (key, loaded) in self.loaded.lock().iter_mut().filter(|_| !is_initial) {
                let Ok(policy) = &loaded.policy else { continue };
                // Under `inform`, an owner that comes back or an object that is mended changes the
                // status too.
                let is_owners = kind == policy.owner() && (is_gone || !policy.enforces());
                let is_own = kind == policy.resource()
                    && (!policy.enforces() || !is_gone && policy.concerns(&object));
                let has_orphans = !loaded.stored.list(&["status", "wouldRemove"]).is_empty();
                loaded.starts_over |= is_owners && (is_gone || has_orphans);
                loaded
                    .changed
                    .extend(is_own.then(|| ObjectId::from_object(&object)));
                if loaded.changed.len() > MAX_CHANGED {
                    loaded.changed.clear();
                    loaded.starts_over = true;
                }
                if is_owners || is_own {
                    self.inbox.push(key, Priority::Bulk);
                }
            }
        }
    }

    async fn step(
        &self,
        stored: &Value,
        policy: &FinalizerPolicy,
        changed: &[ObjectId],
        sweep: &mut Sweep,
    ) -> Result<(), Error> {
        let cluster = &self.context.cluster;
        let kind = policy.resource();
        if sweep.pages.is_none()
            && (sweep.is_wanted_again || sweep.poll.is_some_and(|poll| poll <= Instant::now()))
        {
            (
                sweep.is_wanted_again,
                sweep.poll,
                sweep.failure,
                sweep.listed,
            ) = Default::default();
            let resource = cluster
                .resource(Gvk::new(&kind.api_version, &kind.kind))
                .await?;
            let owner = policy.owner();
            cluster
                .resource(Gvk::new(&owner.api_version, &owner.kind))
                .await?;
            let is_watched = self.watches.ensure_watched(&kind).await
                & self.watches.ensure_watched(&owner).await;
            sweep.poll = (!is_watched).then(|| Instant::now() + POLL * 3);
            sweep.pages = Some(Pages::new(&resource, "").metadata_only());
        }
        let mut objects = Vec::new();
        for id in changed {
            let found = cluster.get(id).await?;
            sweep
                .orphans
                .retain(|orphan, _| found.is_some() || orphan != id);
            objects.extend(found);
        }
        // It holds the memory of its objects until they are dealt with.
        let mut page;
        if let Some(pages) = &mut sweep.pages {
            page = pages.next(cluster).await?;
            match &mut page {
                Some(page) => objects.extend(page),
                None => {
                    let listed = std::mem::take(&mut sweep.listed);
                    sweep.orphans.retain(|orphan, _| listed.contains(orphan));
                    sweep.pages = None;
                }
            }
        }
        self.free_all(stored, policy, objects, sweep).await
    }

    /// The watch may be behind, and a policy that was edited or deleted must not go on enforcing
    /// while that lasts.
    async fn is_outdated(&self, key: &str) -> Result<bool, Error> {
        let enforces = |it: &&Loaded| it.policy.as_ref().is_ok_and(|policy| policy.enforces());
        let stored = self
            .loaded
            .lock()
            .get(key)
            .filter(enforces)
            .map(|it| it.stored.clone());
        let Some(stored) = stored else {
            return Ok(false);
        };
        let live = self
            .context
            .cluster
            .get(&ObjectId::from_object(&stored))
            .await?;
        Ok(live.is_none_or(|live| !is_same_policy(&live, &stored)))
    }

    /// Whether a sweep that is under way must write no more: lintel is paused, or the policy was
    /// edited or deleted.
    fn must_stop(&self, stored: &Value) -> bool {
        let is_current = |it: &Loaded| is_same_policy(&it.stored, stored);
        self.context.is_paused()
            || !self
                .loaded
                .lock()
                .get(stored.name())
                .is_some_and(is_current)
    }

    async fn tell(&self, stored: &Value, sweep: &mut Sweep) -> Result<(), Error> {
        self.context
            .metrics
            .orphans
            .with_label_values(&[stored.name()])
            .set(sweep.orphans.len() as i64);
        sweep.removed.truncate(MAX_SHOWN);
        // In the middle of a sweep, only a removal is worth a write: a restart could not find that
        // out again.
        if sweep.pages.is_some()
            && sweep.told.at(&["removedCount"]).as_u64().unwrap_or(0) == sweep.removed_count
        {
            return Ok(());
        }
        let orphan = |(object, finalizers)| json!({"object": object, "finalizers": finalizers});
        let (is_ready, reason) = if sweep.failure.is_some() {
            ("False", "Failed")
        } else {
            ("True", "Succeeded")
        };
        let before = sweep
            .told
            .list(&["conditions"])
            .first()
            .filter(|it| it.text(&["status"]) == is_ready);
        let since = before.map_or_else(
            || format!("{:.0}", jiff::Timestamp::now()),
            |it| it.text(&["lastTransitionTime"]).into(),
        );
        let message = sweep.failure.as_deref().unwrap_or("Ready");
        let status = json!({
            "observedGeneration": stored.at(&["metadata", "generation"]),
            "conditions": [{"type": "Ready", "status": is_ready, "reason": reason, "message": message, "lastTransitionTime": since}],
            "orphanedCount": sweep.orphans.len(),
            "wouldRemove": Value::from_iter(sweep.orphans.iter().take(MAX_SHOWN).map(orphan)),
            "removedCount": sweep.removed_count,
            "removed": sweep.removed,
        });
        if status != sweep.told {
            if sweep.failure.is_some() && status.get("conditions") != sweep.told.get("conditions") {
                self.announce(stored, None, "PolicyError", message.into());
                self.context.metrics.count_failure(stored.name());
            }
            let id = ObjectId {
                kind: format!("{}/status", stored.kind()),
                ..ObjectId::from_object(stored)
            };
            self.context
                .cluster
                .merge_patch(&id, &json!({"status": status}))
                .await?;
            sweep.told = status;
        }
        Ok(())
    }
}
