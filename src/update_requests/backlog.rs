//! The cap on stored UpdateRequests. Past it, work that a list of the triggers can recompute is not
//! stored request by request: one catch-up for each policy says since when its triggers must be
//! listed again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_engine::eval::Request;
use lintel_engine::model;
use lintel_engine::model::{Operation, Rule};
use lintel_object::{Fields, json, short_hash};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{POLICY, TRIGGER_NAMESPACE, UpdateRequest};
use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent};
use crate::k8s::{Cluster, Error, Locked};
use crate::update_requests;

/// The annotation that makes an UpdateRequest a catch-up.
pub const SINCE: &str = "lintel.dev/triggers-since";
/// How long a replica relies on a catch-up that it wrote. The leader keeps one for longer than
/// this.
pub const RELIED_ON: Duration = Duration::from_secs(5);
/// Past the cap, each namespace may still store this part of it, of the work that no list can
/// recompute. Otherwise one tenant's failing triggers would have the requests of all others
/// refused.
const SHARES: usize = 10;

pub struct Backlog {
    cluster: Arc<Cluster>,
    namespace: String,
    stored: Arc<Locked<Counts>>,
    /// By policy: from when its catch-up lists, and when this replica wrote that.
    catch_ups: Mutex<HashMap<String, (Timestamp, Instant)>>,
    _watches: MetadataWatches,
}

/// Whose cap a request counts against.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    ClusterPolicy(String),
    /// All the policies of a namespace share one, as a tenant can make any number of them.
    Namespace(String),
}

impl Owner {
    fn of(policy: &str) -> Self {
        match model::id_of(policy).namespace {
            namespace if namespace.is_empty() => Self::ClusterPolicy(policy.into()),
            namespace => Self::Namespace(namespace),
        }
    }
}

#[derive(Default)]
struct Counts {
    /// By the request's name: its owner, and the namespace of its trigger.
    requests: HashMap<String, (Owner, String)>,
    /// By owner, and then by the namespace of the trigger.
    totals: HashMap<Owner, HashMap<String, usize>>,
}

impl Counts {
    fn note(
        &mut self,
        WatchEvent {
            object,
            is_deleted: is_gone,
            ..
        }: &WatchEvent,
    ) {
        if let Some((owner, namespace)) = self.requests.remove(object.name()) {
            let mut totals = self.totals.remove(&owner).unwrap_or_default();
            let left = totals.remove(&namespace).unwrap_or(1) - 1;
            totals.extend((left > 0).then_some((namespace, left)));
            self.totals
                .extend((!totals.is_empty()).then_some((owner, totals)));
        }
        if !is_gone {
            let owner = Owner::of(object.text(&["metadata", "annotations", POLICY]));
            let namespace = object
                .text(&["metadata", "annotations", TRIGGER_NAMESPACE])
                .to_owned();
            *self
                .totals
                .entry(owner.clone())
                .or_default()
                .entry(namespace.clone())
                .or_default() += 1;
            self.requests
                .insert(object.name().into(), (owner, namespace));
        }
    }

    fn is_under_cap(&self, policy: &str, cap: usize) -> bool {
        self.totals
            .get(&Owner::of(policy))
            .map_or(0, |totals| totals.values().sum())
            < cap
    }

    fn is_under_share(&self, policy: &str, namespace: &str, cap: usize) -> bool {
        let totals = self.totals.get(&Owner::of(policy));
        totals
            .and_then(|totals| totals.get(namespace))
            .map_or(0, |count| *count)
            < cap / SHARES
    }
}

/// When an object was made or last written to, by the API server's clock.
pub fn last_change(object: &Value) -> Option<Timestamp> {
    let writes = object
        .list(&["metadata", "managedFields"])
        .iter()
        .filter(|it| it.text(&["subresource"]).is_empty());
    let times = writes
        .map(|it| it.text(&["time"]))
        .chain([object.text(&["metadata", "creationTimestamp"])]);
    times.filter_map(|time| time.parse().ok()).max()
}

impl Backlog {
    pub fn start(cluster: Arc<Cluster>, namespace: String) -> Self {
        let (watches, mut events) = MetadataWatches::new(cluster.clone());
        let stored = Arc::<Locked<Counts>>::default();
        watches.set_scopes(&[update_requests::id(&namespace, "")].into());
        let counted = stored.clone();
        tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                counted.lock().note(&event);
            }
        });
        Self {
            cluster,
            namespace,
            stored,
            catch_ups: Mutex::default(),
            _watches: watches,
        }
    }

    pub async fn add(
        &self,
        work: &UpdateRequest,
        rules: &[&Rule],
        request: &Request<'_>,
        cap: usize,
    ) -> Result<(), Error> {
        let has_room = {
            let stored = self.stored.lock();
            stored.is_under_cap(&work.policy, cap) || stored.requests.contains_key(&work.name())
        };
        if has_room {
            return work.store(&self.cluster, &self.namespace).await;
        }
        let is_recomputable = matches!(request.operation, Operation::Create | Operation::Update)
            && request.subresource.is_empty()
            && !rules.iter().any(|rule| rule.needs_request());
        // A write that only removes fields leaves the time as it was, which may be long ago.
        if let Some(since) =
            last_change(request.object).filter(|time| is_recomputable && is_recent(*time))
        {
            return self.catch_up(&work.policy, since).await;
        }
        if !self
            .stored
            .lock()
            .is_under_share(&work.policy, &work.trigger.namespace, cap)
        {
            return Err(Error::Other(format!(
                "{cap} UpdateRequests are pending (updateRequestThreshold)"
            )));
        }
        work.store(&self.cluster, &self.namespace).await
    }

    async fn catch_up(&self, policy: &str, mut since: Timestamp) -> Result<(), Error> {
        let mut written = self.catch_ups.lock().await;
        let began = Instant::now();
        written.retain(|_, (_, when)| when.elapsed() < RELIED_ON);
        if written
            .get(policy)
            .is_some_and(|(covered, _)| *covered <= since)
        {
            return Ok(());
        }
        let id = update_requests::id(
            &self.namespace,
            &format!("ur-catch-up-{}", short_hash(policy)),
        );
        let bump = |stored: Option<&Value>| {
            let mut object = stored.cloned().unwrap_or_else(|| {
                crate::config::installation::new_managed_object(&id, &Value::Null)
            });
            since = object
                .text(&["metadata", "annotations", SINCE])
                .parse()
                .map_or(since, |earlier| since.min(earlier));
            // The changed spec tells the leader that someone relies on it anew.
            let spec = json!({"requestType": "generate", "policy": policy, "rule": "*", "deleteDownstream": false,
                "context": {}, "resource": {"name": format!("(all until {})", Timestamp::now())}});
            json::overlay(
                &mut object,
                &json!({"metadata": {"annotations": {SINCE: since.to_string()}}, "spec": spec}),
            );
            Some(object)
        };
        update_requests::upsert(&self.cluster, &id, bump).await?;
        written.insert(policy.into(), (since, began));
        Ok(())
    }
}

fn is_recent(time: Timestamp) -> bool {
    Timestamp::now().duration_since(time).as_secs() < 60
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(counts: &mut Counts, name: usize, policy: &str, namespace: &str, is_gone: bool) {
        let annotations = json!({POLICY: policy, TRIGGER_NAMESPACE: namespace});
        let object = json!({"metadata": {"name": name.to_string(), "annotations": annotations}});
        counts.note(&WatchEvent {
            object,
            is_deleted: is_gone,
            is_initial: false,
        });
    }

    #[test]
    fn the_policies_of_a_namespace_share_one_cap() {
        let mut counts = Counts::default();
        for name in 0..10 {
            note(&mut counts, name, &format!("a/policy-{name}"), "a", false);
        }
        assert_eq!(
            ["a/new", "b/new", "a"].map(|policy| counts.is_under_cap(policy, 10)),
            [false, true, true]
        );
        note(&mut counts, 0, "", "", true);
        assert!(counts.is_under_cap("a/new", 10));
    }

    #[test]
    fn a_namespace_that_fills_a_cap_leaves_the_others_their_share() {
        let mut counts = Counts::default();
        for name in 0..10 {
            note(&mut counts, name, "shared", "a", false);
        }
        assert!(!counts.is_under_cap("shared", 10));
        assert_eq!(
            ["a", "b"].map(|namespace| counts.is_under_share("shared", namespace, 10)),
            [false, true]
        );
    }
}
