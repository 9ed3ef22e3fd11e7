//! The background scan. A key is a kind, which is gone over a page at a time, or one object that
//! has changed.

mod evaluate;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use lintel_engine::model::{Phase, Policy, PolicySet, Rule};
use lintel_object::kinds::Gvk;
use lintel_object::{ObjectId, digest};
use serde_json::json;
use tokio::sync::{Mutex, mpsc};

use self::evaluate::Scanned;
use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent};
use crate::k8s::{Error, Locked, Pages};
use crate::reports::{LABEL, Reporter, can_have_report};

/// Changes that come within this time cause one scan.
const TICK: Duration = Duration::from_secs(1);
/// The rest after a page, for each object on it. That is at most 500 objects of a kind in a second.
const REST_PER_OBJECT: Duration = Duration::from_millis(2);
/// How soon a kind asks again for its turn.
const WAIT_FOR_TURN: Duration = Duration::from_millis(40);
/// Without a scan, reports are still gone over this often, for results whose rule has gone.
const TIDYING: Duration = Duration::from_secs(3600);

struct Scan {
    context: Context,
    reporter: Arc<Reporter>,
    inbox: QueueHandle,
    watches: MetadataWatches,
    events: Mutex<mpsc::Receiver<WatchEvent>>,
    /// The policies, with only the exceptions that count in a scan.
    set: Locked<Arc<PolicySet>>,
    /// By key: the sweeps that are under way, and those that are to start over.
    sweeps: Locked<HashMap<String, Pages>>,
    restarts: Locked<HashSet<String>>,
    /// By a hash of the UID.
    judged: Locked<HashMap<u64, Scanned>>,
    changed: Locked<HashSet<String>>,
    /// The namespaces whose own policies were slow on their last object.
    slow_namespaces: Locked<HashSet<String>>,
    /// One page is in memory at a time, however many kinds there are.
    turn: Mutex<()>,
}

pub fn controller(context: &Context, queue: &Arc<Queue>) -> Option<Arc<dyn AnyController>> {
    let (watches, events) = MetadataWatches::new(context.cluster.clone());
    Some(Arc::new(Scan {
        reporter: context.reporter.clone()?,
        context: context.clone(),
        inbox: queue.handle("reports"),
        watches,
        events: events.into(),
        set: Locked::default(),
        sweeps: Locked::default(),
        restarts: Locked::default(),
        judged: Locked::default(),
        changed: Locked::default(),
        slow_namespaces: Locked::default(),
        turn: Mutex::default(),
    }))
}

fn key(id: &ObjectId) -> String {
    json!(id).to_string()
}

impl Controller for Scan {
    type Key = String;
    type Error = Error;

    fn queue(&self) -> &QueueHandle {
        &self.inbox
    }

    fn watch(&self) -> impl Future<Output = ()> + Send {
        Box::pin(async {
            tokio::join!(
                self.follow_policies(),
                self.follow_objects(),
                self.hand_over_changes()
            );
        })
    }

    fn policy_namespace(&self, key: &String) -> Option<String> {
        let id: ObjectId = serde_json::from_str(key).ok()?;
        evaluate::has_tenant_rules(&self.set.lock(), &id.kind, &id.namespace)
            .then_some(id.namespace)
    }

    fn reconcile(&self, key: &String) -> impl Future<Output = Result<Action, Error>> + Send {
        Box::pin(async move {
            let id: ObjectId = serde_json::from_str(key).map_err(Error::other)?;
            let ran = if id.name.is_empty() {
                self.sweep(key, &id).await
            } else {
                self.scan_one(&id).await.map(|()| Action::Done)
            };
            match ran {
                Err(Error::UnknownKind(_)) => Ok(Action::Done),
                other => other,
            }
        })
    }
}

impl Scan {
    async fn follow_policies(&self) {
        let period = self
            .context
            .settings
            .borrow()
            .features
            .reports
            .scan_interval;
        let mut rounds = tokio::time::interval(period.unwrap_or(TIDYING));
        let mut ticks = tokio::time::interval(TICK);
        let mut seen = None;
        let mut kinds = HashMap::new();
        let mut rules = BTreeSet::new();
        loop {
            let is_round = tokio::select! {
                biased;
                _ = rounds.tick() => true,
                _ = ticks.tick() => false,
            };
            let set = self.context.set();
            let discovery = self.context.cluster.discovery();
            let is_known = |(old, served): &(Arc<PolicySet>, _)| {
                Arc::ptr_eq(old, &set) && *served == discovery
            };
            if !is_round && seen.as_ref().is_some_and(is_known) {
                continue;
            }
            *self.set.lock() = set.for_scans().into();
            let is_served = self.reporter.is_served();
            if is_round {
                self.judged.lock().clear();
            }

            let all = set
                .policies()
                .iter()
                .flat_map(|policy| policy.rules.iter().map(move |rule| (policy, rule)));
            let all = all.filter(|(policy, _)| is_served && !policy.report.is_disabled);
            let scanned = all
                .clone()
                .filter(|(policy, rule)| period.is_some() && policy.scans_with(rule));
            let resources = discovery.kinds_matched_by(scanned.map(|(_, rule)| rule));
            let resources = resources.iter().filter(|it| can_have_report(it.gvk()));
            let before = std::mem::replace(
                &mut kinds,
                resources
                    .map(|it| (it.scope(""), grounds(&set, &it.kind)))
                    .collect(),
            );
            self.watches.set_scopes(&kinds.keys().cloned().collect());
            let due = kinds
                .iter()
                .filter(|(kind, grounds)| is_round || before.get(*kind) != Some(grounds));
            for (kind, _) in due {
                self.start_over(kind);
            }

            let kinds_of = all.flat_map(|(policy, rule)| {
                rule.matches
                    .kinds()
                    .map(move |it| digest((&policy.key, &rule.name, it.to_string())))
            });
            let before = std::mem::replace(&mut rules, kinds_of.collect());
            if is_served && (is_round || seen.is_none() || !before.is_subset(&rules)) {
                for is_namespaced in [true, false] {
                    self.start_over(&self.reporter.kind(is_namespaced));
                }
            }
            // Holding the set keeps the addresses of its exceptions from being used again.
            seen = Some((set.clone(), discovery)).filter(|_| is_served);
        }
    }

    fn start_over(&self, kind: &ObjectId) {
        self.restarts.lock().insert(key(kind));
        self.inbox.push(&key(kind), Priority::Bulk);
    }

    async fn follow_objects(&self) {
        let mut events = self.events.lock().await;
        while let Some(WatchEvent {
            object,
            is_deleted: is_gone,
            is_initial,
        }) = events.recv().await
        {
            // A sweep comes to all that a watch begins with, and a report goes with its owner.
            if is_gone {
                self.forget(&object);
            } else if !is_initial && !self.has_scanned(&object) {
                self.changed
                    .lock()
                    .insert(key(&ObjectId::from_object(&object)));
            }
        }
    }

    async fn hand_over_changes(&self) {
        loop {
            tokio::time::sleep(TICK).await;
            let changed = std::mem::take(&mut *self.changed.lock());
            for key in changed {
                self.inbox.add(&key, Priority::Bulk).await;
            }
        }
    }

    /// Does one page of a kind, or of the reports themselves.
    async fn sweep(&self, key: &str, kind: &ObjectId) -> Result<Action, Error> {
        let Ok(_turn) = self.turn.try_lock() else {
            return Ok(Action::After(WAIT_FOR_TURN));
        };
        let cluster = &self.context.cluster;
        let resource = cluster
            .resource(Gvk::new(&kind.api_version, &kind.kind))
            .await?;
        let is_of_objects = can_have_report(resource.gvk());
        // A sweep ends before it starts over, or a tenant who keeps editing a Policy would keep it
        // on its first pages.
        let running = self.sweeps.lock().remove(key);
        if running.is_none() {
            self.restarts.lock().remove(key);
        }
        let from_the_start = Pages::new(&resource, "");
        let mut pages = match running {
            Some(pages) => pages,
            None if !is_of_objects => {
                from_the_start.with_label_selector([LABEL.0, LABEL.1].join("="))
            }
            None if self.watches.watched_namespaces(kind).is_empty() => return Ok(Action::Done),
            None => {
                self.watches.ensure_watched(kind).await;
                from_the_start
            }
        };
        let page = match pages.next(cluster).await {
            Ok(None) if self.restarts.lock().contains(key) => {
                return Ok(Action::After(Duration::ZERO));
            }
            Ok(None) => return Ok(Action::Done),
            // Its watch goes on trying, and brings every object once it may.
            Err(error) if error.is_forbidden() => {
                tracing::warn!(kind = kind.kind, %error, "cannot scan; grant list and watch with the reports-controller label");
                return Ok(Action::Done);
            }
            page => page,
        };
        self.sweeps.lock().insert(key.into(), pages);
        let page = page?.unwrap_or_default();
        let rest = REST_PER_OBJECT * page.len() as u32;
        if is_of_objects {
            self.scan_all(page).await
        } else {
            self.tidy_all(page).await
        }
        Ok(Action::After(rest))
    }
}

/// Differs whenever a kind's results may, for a cause other than its objects.
fn grounds(set: &PolicySet, kind: &str) -> u64 {
    let of_policy = |(policy, rules): (&Policy, Vec<&Rule>)| {
        let lifting = set
            .exceptions
            .iter()
            .filter(|it| rules.iter().any(|rule| it.names(policy, rule)));
        digest((
            &policy.uid,
            policy.digest,
            lifting.map(Arc::as_ptr).collect::<Vec<_>>(),
        ))
    };
    let candidates = [Phase::Validate, Phase::Mutate]
        .into_iter()
        .flat_map(|phase| set.candidates(phase, kind));
    let candidates = candidates.map(|(policy, rules)| {
        (
            policy,
            rules.filter(|it| policy.scans_with(it)).collect::<Vec<_>>(),
        )
    });
    let candidates = candidates.filter(|(_, rules)| !rules.is_empty());
    digest(candidates.map(of_policy).collect::<Vec<_>>())
}
