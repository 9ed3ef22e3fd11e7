//! The cap on pending UpdateRequests (`updateRequestThreshold`).
//!
//! Past the cap, work that can be recomputed by listing the triggers is not stored for each
//! request. Instead the policy gets one catch-up: an UpdateRequest that tells the leader to process
//! every trigger that has changed since a given time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_engine::eval::Request;
use lintel_engine::model::{Operation, Rule};
use lintel_object::{Fields, json, short_hash};
use serde_json::Value;
use tokio::sync::Mutex;

use super::format::{self, TRIGGER_NAMESPACE_ANNOTATION};
use super::{PolicyRef, UpdateRequest, object_id, store};
use crate::config::installation::new_managed_object;
use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent};
use crate::k8s::{self, Cluster, Locked};

/// How long a replica assumes that a catch-up that it wrote still exists. The leader keeps a
/// catch-up for longer than this.
pub const CATCH_UP_REUSE_PERIOD: Duration = Duration::from_secs(5);

/// Past the cap, work that cannot be recomputed is still stored while its trigger's namespace has
/// fewer pending UpdateRequests than the cap divided by this. Otherwise one tenant's failing
/// triggers would get every other tenant's requests denied.
const NAMESPACE_SHARE_DIVISOR: usize = 10;

/// A catch-up does not start from a modification time that is this old.
const MAX_CHANGE_AGE_SECONDS: i64 = 60;

/// A failure to store the work for an admitted request.
#[derive(Debug, thiserror::Error)]
pub enum BacklogError {
    #[error("{cap} UpdateRequests are pending (updateRequestThreshold)")]
    Full { cap: usize },
    #[error(transparent)]
    Store(#[from] k8s::Error),
}

/// The pending UpdateRequests as one replica sees them, and the entry point for storing more.
pub struct Backlog {
    cluster: Arc<Cluster>,
    namespace: String,
    counts: Arc<Locked<Counts>>,
    /// The catch-ups that this replica wrote recently. The lock is held during a write, so that
    /// concurrent requests share that write.
    catch_ups: Mutex<HashMap<PolicyRef, WrittenCatchUp>>,
    _watches: MetadataWatches,
}

struct WrittenCatchUp {
    since: Timestamp,
    written_at: Instant,
}

/// The policy or namespace whose cap an UpdateRequest counts against.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    ClusterPolicy(PolicyRef),
    /// All policies of a namespace share one cap, because a tenant can create any number of them.
    Namespace(String),
}

impl Owner {
    fn from_policy(policy: &PolicyRef) -> Self {
        match policy.namespace() {
            Some(namespace) => Self::Namespace(namespace.into()),
            None => Self::ClusterPolicy(policy.clone()),
        }
    }
}

/// The number of pending UpdateRequests, maintained from watch events.
#[derive(Default)]
struct Counts {
    /// By the name of the UpdateRequest.
    requests: HashMap<String, CountedRequest>,
    /// By owner, and then by the trigger's namespace.
    totals: HashMap<Owner, HashMap<String, usize>>,
}

struct CountedRequest {
    owner: Owner,
    trigger_namespace: String,
}

impl Counts {
    fn apply(&mut self, event: &WatchEvent) {
        self.remove(event.object.name());
        if !event.is_deleted {
            self.insert(&event.object);
        }
    }

    fn insert(&mut self, object: &Value) {
        let request = CountedRequest {
            owner: Owner::from_policy(&format::annotated_policy(object)),
            trigger_namespace: format::annotation(object, TRIGGER_NAMESPACE_ANNOTATION).into(),
        };
        let totals = self.totals.entry(request.owner.clone()).or_default();
        *totals.entry(request.trigger_namespace.clone()).or_default() += 1;
        self.requests.insert(object.name().into(), request);
    }

    fn remove(&mut self, name: &str) {
        let Some(request) = self.requests.remove(name) else {
            return;
        };
        let Some(totals) = self.totals.get_mut(&request.owner) else {
            return;
        };
        match totals.get_mut(&request.trigger_namespace) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                totals.remove(&request.trigger_namespace);
            }
        }
        if totals.is_empty() {
            self.totals.remove(&request.owner);
        }
    }

    fn is_under_cap(&self, policy: &PolicyRef, cap: usize) -> bool {
        let totals = self.totals.get(&Owner::from_policy(policy));
        totals.map_or(0, |totals| totals.values().sum()) < cap
    }

    fn is_under_share(&self, policy: &PolicyRef, namespace: &str, cap: usize) -> bool {
        let totals = self.totals.get(&Owner::from_policy(policy));
        let count = totals.and_then(|totals| totals.get(namespace));
        count.copied().unwrap_or(0) < cap / NAMESPACE_SHARE_DIVISOR
    }
}

impl Backlog {
    /// Starts counting the UpdateRequests in `namespace`.
    pub fn start(cluster: Arc<Cluster>, namespace: String) -> Self {
        let (watches, mut events) = MetadataWatches::new(cluster.clone());
        watches.set_scopes(&[object_id(&namespace, "")].into());
        let counts = Arc::<Locked<Counts>>::default();
        let task_counts = counts.clone();
        tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                task_counts.lock().apply(&event);
            }
        });
        Self {
            cluster,
            namespace,
            counts,
            catch_ups: Mutex::default(),
            _watches: watches,
        }
    }

    /// Stores `work`, or a catch-up that covers it if `cap` UpdateRequests are pending.
    pub async fn add(
        &self,
        work: &UpdateRequest,
        rules: &[&Rule],
        request: &Request<'_>,
        cap: usize,
    ) -> Result<(), BacklogError> {
        if !self.has_room_for(work, cap) {
            if let Some(since) = recomputable_since(rules, request) {
                return Ok(self.store_catch_up(&work.policy, since).await?);
            }
            let counts = self.counts.lock();
            if !counts.is_under_share(&work.policy, &work.trigger.namespace, cap) {
                return Err(BacklogError::Full { cap });
            }
        }
        Ok(work.store(&self.cluster, &self.namespace).await?)
    }

    /// Bumping an existing UpdateRequest needs no room.
    fn has_room_for(&self, work: &UpdateRequest, cap: usize) -> bool {
        let counts = self.counts.lock();
        counts.is_under_cap(&work.policy, cap) || counts.requests.contains_key(work.key().as_str())
    }

    /// Ensures that the policy has a catch-up that starts at `since` or earlier.
    async fn store_catch_up(
        &self,
        policy: &PolicyRef,
        mut since: Timestamp,
    ) -> Result<(), k8s::Error> {
        let mut catch_ups = self.catch_ups.lock().await;
        let written_at = Instant::now();
        catch_ups.retain(|_, catch_up| catch_up.written_at.elapsed() < CATCH_UP_REUSE_PERIOD);
        if let Some(catch_up) = catch_ups.get(policy)
            && catch_up.since <= since
        {
            return Ok(());
        }

        let name = format!("ur-catch-up-{}", short_hash(policy.storage_key()));
        let id = object_id(&self.namespace, &name);
        store::upsert(&self.cluster, &id, |stored| {
            let mut object = match stored {
                Some(stored) => stored.clone(),
                None => new_managed_object(&id, None),
            };
            if let Some(stored_since) = format::catch_up_since(&object) {
                since = since.min(stored_since);
            }
            json::overlay(&mut object, &format::catch_up_fields(policy, since));
            Some(object)
        })
        .await?;
        catch_ups.insert(policy.clone(), WrittenCatchUp { since, written_at });
        Ok(())
    }
}

/// If listing the triggers can recompute the work for a request, returns the time from which a
/// catch-up must start.
fn recomputable_since(rules: &[&Rule], request: &Request) -> Option<Timestamp> {
    let is_recomputable = matches!(request.operation, Operation::Create | Operation::Update)
        && request.subresource.is_empty()
        && !rules.iter().any(|rule| rule.needs_request());
    if !is_recomputable {
        return None;
    }
    // A write that only removes fields does not update the time, which may then be long ago.
    let changed_at = last_change(request.object)?;
    let age = Timestamp::now().duration_since(changed_at);
    (age.as_secs() < MAX_CHANGE_AGE_SECONDS).then_some(changed_at)
}

/// Returns when an object was created or last written, by the API server's clock. Writes to
/// subresources do not count.
pub fn last_change(object: &Value) -> Option<Timestamp> {
    let write_times = object
        .list(&["metadata", "managedFields"])
        .iter()
        .filter(|entry| entry.text(&["subresource"]).is_empty())
        .map(|entry| entry.text(&["time"]));
    write_times
        .chain([object.text(&["metadata", "creationTimestamp"])])
        .filter_map(|time| time.parse().ok())
        .max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::update_requests::format::POLICY_ANNOTATION;

    fn added(name: usize, policy: &str, namespace: &str) -> WatchEvent {
        let annotations = json!({
            POLICY_ANNOTATION: policy,
            TRIGGER_NAMESPACE_ANNOTATION: namespace,
        });
        WatchEvent {
            object: json!({"metadata": {"name": name.to_string(), "annotations": annotations}}),
            is_deleted: false,
            is_initial: false,
        }
    }

    fn policy(key: &str) -> PolicyRef {
        PolicyRef::from_storage_key(key)
    }

    #[test]
    fn the_policies_of_a_namespace_share_one_cap() {
        let mut counts = Counts::default();
        for name in 0..10 {
            counts.apply(&added(name, &format!("a/policy-{name}"), "a"));
        }
        assert!(!counts.is_under_cap(&policy("a/new"), 10));
        assert!(counts.is_under_cap(&policy("b/new"), 10));
        assert!(counts.is_under_cap(&policy("a"), 10));

        counts.apply(&WatchEvent {
            is_deleted: true,
            ..added(0, "", "")
        });
        assert!(counts.is_under_cap(&policy("a/new"), 10));
    }

    #[test]
    fn a_namespace_that_fills_a_cap_leaves_the_others_their_share() {
        let mut counts = Counts::default();
        for name in 0..10 {
            counts.apply(&added(name, "shared", "a"));
        }
        assert!(!counts.is_under_cap(&policy("shared"), 10));
        assert!(!counts.is_under_share(&policy("shared"), "a", 10));
        assert!(counts.is_under_share(&policy("shared"), "b", 10));
    }
}
