//! The cap on stored UpdateRequests. Past it, work that a list of the triggers can recompute is not stored request by
//! request: one catch-up for each policy says since when its triggers must be listed again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::update_request::{self, POLICY, UpdateRequest};
use super::watches::{Sighting, Watches};
use super::{Cluster, Error, Locked};
use crate::engine::Request;
use crate::object::{Fields, json, short_hash};
use crate::policy::{Operation, Rule};

/// The annotation that makes an UpdateRequest a catch-up.
pub const SINCE: &str = "lintel.dev/triggers-since";
/// How long a replica relies on a catch-up that it wrote. The leader keeps one for longer than this.
pub const RELIED_ON: Duration = Duration::from_secs(5);

pub struct Backlog {
    cluster: Arc<Cluster>,
    namespace: String,
    stored: Arc<Locked<Counts>>,
    /// By policy: from when its catch-up lists, and when this replica wrote that.
    catch_ups: Mutex<HashMap<String, (Timestamp, Instant)>>,
    _watches: Watches,
}

#[derive(Default)]
struct Counts {
    /// By the request's name.
    policies: HashMap<String, String>,
    by_policy: HashMap<String, usize>,
}

impl Counts {
    fn note(&mut self, Sighting { object, is_gone, .. }: &Sighting) {
        if let Some(policy) = self.policies.remove(object.name()) {
            let left = self.by_policy.remove(&policy).unwrap_or(1) - 1;
            self.by_policy.extend((left > 0).then_some((policy, left)));
        }
        if !is_gone {
            let policy = object.text(&["metadata", "annotations", POLICY]);
            self.policies.insert(object.name().into(), policy.into());
            *self.by_policy.entry(policy.into()).or_default() += 1;
        }
    }
}

/// When an object was made or last written to, by the API server's clock.
pub fn last_change(object: &Value) -> Option<Timestamp> {
    let writes = object.list(&["metadata", "managedFields"]).iter().filter(|it| it.text(&["subresource"]).is_empty());
    let times = writes.map(|it| it.text(&["time"])).chain([object.text(&["metadata", "creationTimestamp"])]);
    times.filter_map(|time| time.parse().ok()).max()
}

impl Backlog {
    pub fn start(cluster: Arc<Cluster>, namespace: String) -> Self {
        let ((watches, mut sightings), stored) = (Watches::new(cluster.clone()), Arc::<Locked<Counts>>::default());
        watches.keep_to(&[update_request::id(&namespace, "")].into());
        let counted = stored.clone();
        tokio::spawn(async move {
            while let Some(sighting) = sightings.recv().await {
                counted.lock().note(&sighting);
            }
        });
        Self { cluster, namespace, stored, catch_ups: Mutex::default(), _watches: watches }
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
            stored.by_policy.get(&work.policy).map_or(0, |count| *count) < cap
                || stored.policies.contains_key(&work.name())
        };
        if has_room {
            return work.store(&self.cluster, &self.namespace).await;
        }
        let is_recomputable = matches!(request.operation, Operation::Create | Operation::Update)
            && request.subresource.is_empty()
            && !rules.iter().any(|rule| rule.needs_request());
        // A write that only removes fields leaves the time as it was, which may be long ago.
        match last_change(request.object).filter(|time| is_recomputable && is_recent(*time)) {
            Some(since) => self.catch_up(&work.policy, since).await,
            _ => Err(Error::Other(format!("{cap} UpdateRequests are pending (updateRequestThreshold)"))),
        }
    }

    async fn catch_up(&self, policy: &str, mut since: Timestamp) -> Result<(), Error> {
        let (mut written, began) = (self.catch_ups.lock().await, Instant::now());
        written.retain(|_, (_, when)| when.elapsed() < RELIED_ON);
        if written.get(policy).is_some_and(|(covered, _)| *covered <= since) {
            return Ok(());
        }
        let id = update_request::id(&self.namespace, &format!("ur-catch-up-{}", short_hash(policy)));
        let bump = |stored: Option<&Value>| {
            let mut object = stored.cloned().unwrap_or_else(|| super::installation::blank(&id, &Value::Null));
            since =
                object.text(&["metadata", "annotations", SINCE]).parse().map_or(since, |earlier| since.min(earlier));
            // The changed spec tells the leader that someone relies on it anew.
            let spec = json!({"requestType": "generate", "policy": policy, "rule": "*", "deleteDownstream": false,
                "context": {}, "resource": {"name": format!("(all until {})", Timestamp::now())}});
            json::overlay(&mut object, &json!({"metadata": {"annotations": {SINCE: since.to_string()}}, "spec": spec}));
            object
        };
        update_request::upsert(&self.cluster, &id, bump).await?;
        written.insert(policy.into(), (since, began));
        Ok(())
    }
}

fn is_recent(time: Timestamp) -> bool {
    Timestamp::now().duration_since(time).as_secs() < 60
}
