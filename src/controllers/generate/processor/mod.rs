//! The processor, which carries out stored UpdateRequests and then deletes them.
//!
//! ```text
//! mod.rs       watches and reads UpdateRequests, and converts those that Kyverno left
//! changes.rs   runs the rules for each confirmed change
//! catch_up.rs  or, for a catch-up, sweeps the triggers
//! decide.rs    wait, retry or finish?
//! ```
//!
//! An admitted request may never be stored, and its sender may not be the API server. So nothing is
//! done until the change is visible in the cluster, and then the rules see the live object.

mod catch_up;
mod changes;
mod decide;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::{Value, json};

use self::catch_up::CatchUp;
use self::changes::Steps;
use self::decide::{NextStep, Outcome, RequestVersion, Retries};
use super::error::Error;
use super::evaluate::LoadedPolicy;
use super::state::SharedState;
use super::writer::{RuleFailures, Writer};
use crate::controllers::runtime::queue::{Action, Priority};
use crate::k8s::watch::metadata::MetadataWatches;
use crate::k8s::{self, Locked};
use crate::update_requests::{self, PolicyRef, Status, TriggerKey, UpdateRequest, non_empty};

/// The part of the trigger controller that acts on UpdateRequests.
pub struct Processor {
    state: Arc<SharedState>,
    writer: Arc<Writer>,
    /// The UpdateRequests that the watch has reported, by name.
    requests: Locked<BTreeMap<String, WatchedRequest>>,
}

/// The metadata of a stored UpdateRequest.
struct WatchedRequest {
    version: RequestVersion,
    created_at: Option<Timestamp>,
    policy: PolicyRef,
}

/// The progress of the UpdateRequests of one policy and trigger, by name.
#[derive(Default)]
pub struct ProcessorProgress(HashMap<String, RequestProgress>);

#[derive(Default)]
struct RequestProgress {
    retries: Retries,
    steps: Steps,
    catch_up: Option<CatchUp>,
}

/// Combines the results of two pieces of work for one key. The first error wins, and otherwise the
/// key runs again when either piece is due.
pub fn sooner(
    first: Result<Action, Error>,
    second: Result<Action, Error>,
) -> Result<Action, Error> {
    Ok(match (first?, second?) {
        (Action::After(first), Action::After(second)) => Action::After(first.min(second)),
        (Action::Done, second) => second,
        (first, _) => first,
    })
}

impl Processor {
    pub fn new(state: Arc<SharedState>, writer: Arc<Writer>) -> Self {
        Self {
            state,
            writer,
            requests: Locked::default(),
        }
    }

    /// Queues the key of each UpdateRequest when it appears, and again whenever it is bumped.
    pub async fn watch_requests(&self) {
        let (watches, mut events) = MetadataWatches::new(self.state.context.cluster.clone());
        watches.set_scopes(&[self.request_id("")].into());
        while let Some(event) = events.recv().await {
            if event.is_deleted {
                self.on_request_deleted(&event.object);
            } else if self.on_request_applied(&event.object) {
                let key = TriggerKey::from_request_name(event.object.name());
                self.state
                    .trigger_queue
                    .push_when_room(key, Priority::Urgent)
                    .await;
            }
        }
    }

    /// Returns whether the UpdateRequest is new or was bumped.
    fn on_request_applied(&self, object: &Value) -> bool {
        let version = RequestVersion::from_object(object);
        let request = WatchedRequest {
            version: version.clone(),
            created_at: object.text(&["metadata", "creationTimestamp"]).parse().ok(),
            policy: update_requests::annotated_policy(object),
        };
        let previous = self.requests.lock().insert(object.name().into(), request);
        previous.is_none_or(|previous| previous.version != version)
    }

    fn on_request_deleted(&self, object: &Value) {
        let mut requests = self.requests.lock();
        // A new UpdateRequest may have taken the name already.
        if let Some(request) = requests.get(object.name())
            && request.version.uid == object.uid()
        {
            requests.remove(object.name());
        }
    }

    /// Returns the policy of the UpdateRequest that is named `key`, if there is one.
    pub fn policy_of(&self, key: &TriggerKey) -> Option<PolicyRef> {
        let requests = self.requests.lock();
        Some(requests.get(key.as_str())?.policy.clone())
    }

    pub fn request_count(&self) -> usize {
        self.requests.lock().len()
    }

    /// Returns 0 if there are no UpdateRequests.
    pub fn oldest_request_age_seconds(&self) -> i64 {
        let requests = self.requests.lock();
        match requests
            .values()
            .filter_map(|request| request.created_at)
            .min()
        {
            Some(oldest) => Timestamp::now().duration_since(oldest).as_secs().max(0),
            None => 0,
        }
    }

    /// Processes all UpdateRequests of one policy and trigger, even after one has failed.
    pub async fn process(
        &self,
        key: &TriggerKey,
        progress: &mut ProcessorProgress,
        failures: &mut RuleFailures,
    ) -> Result<Action, Error> {
        // The progress of UpdateRequests that have been deleted is dropped with `previous`.
        let mut previous = std::mem::take(&mut progress.0);
        let mut result = Ok(Action::Done);
        for name in self.request_names(key) {
            let mut request_progress = previous.remove(&name).unwrap_or_default();
            let next = self
                .process_request(key, &name, &mut request_progress, failures)
                .await;
            progress.0.insert(name, request_progress);
            result = sooner(result, next);
        }
        result
    }

    /// Returns the names of a key's UpdateRequests, oldest first.
    fn request_names(&self, key: &TriggerKey) -> Vec<String> {
        let requests = self.requests.lock();
        let mut matching: Vec<_> = requests
            .range(key.to_string()..)
            .take_while(|(name, _)| name.starts_with(key.as_str()))
            .filter(|(name, _)| TriggerKey::from_request_name(name) == *key)
            .collect();
        matching.sort_by_key(|(name, request)| (request.created_at, *name));
        matching.into_iter().map(|(name, _)| name.clone()).collect()
    }

    async fn process_request(
        &self,
        key: &TriggerKey,
        name: &str,
        progress: &mut RequestProgress,
        failures: &mut RuleFailures,
    ) -> Result<Action, Error> {
        let cluster = &self.state.context.cluster;
        let id = self.request_id(name);
        let Some(stored) = cluster.get(&id).await? else {
            return Ok(Action::Done);
        };
        if let Some(parts) = UpdateRequest::from_kyverno(&stored) {
            self.replace_kyverno_request(&stored, parts).await?;
            return Ok(Action::Done);
        }

        let work = UpdateRequest::from_object(&stored);
        let result = self.attempt(key, &stored, &work, progress, failures).await;
        let generated = progress.steps.objects();
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(error) => {
                if let Some(status) = progress.retries.count_failure(&error, &stored, &generated) {
                    // The status is only informational, so a failure to write it is ignored.
                    let _ = cluster.merge_patch_status(&stored, &json!(status)).await;
                }
                return Err(error.for_trigger(&work.policy, &work.trigger));
            }
        };

        let status = match progress.retries.next_step(outcome, &stored, &generated) {
            NextStep::Wait(delay) => return Ok(Action::After(delay)),
            NextStep::Finish(status) => status,
            NextStep::GiveUp(status) => {
                self.count_unconfirmed(&work);
                status
            }
        };
        match self.finish(&id, &stored, &status).await {
            // The UpdateRequest was bumped after it was read, so it has more work.
            Err(error) if error.is_conflict() => Ok(Action::After(Duration::ZERO)),
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => {
                *progress = RequestProgress::default();
                Ok(Action::Done)
            }
        }
    }

    /// Does as much of an UpdateRequest's work as is possible now.
    async fn attempt(
        &self,
        key: &TriggerKey,
        stored: &Value,
        work: &UpdateRequest,
        progress: &mut RequestProgress,
        failures: &mut RuleFailures,
    ) -> Result<Outcome, Error> {
        let set = self.state.context.policy_set();
        let catch_up_since = update_requests::catch_up_since(stored);
        let Some(policy) = work.policy.find_in(&set) else {
            // The replica that stored the UpdateRequest may have loaded a new policy sooner.
            if self.policy_exists(&work.policy).await? {
                return Ok(Outcome::Unconfirmed);
            }
            return Ok(match catch_up_since {
                Some(_) => Outcome::CaughtUp,
                None => Outcome::Processed,
            });
        };
        if policy.is_broken {
            return Err(Error::BrokenPolicy);
        }

        let loaded = LoadedPolicy { set: &set, policy };
        if let Some(since) = catch_up_since {
            let catch_up = progress
                .catch_up
                .get_or_insert_with(|| CatchUp::new(stored));
            return Ok(catch_up.advance(&self.state, loaded, stored, since).await?);
        }
        self.process_changes(key, work, loaded, &mut progress.steps, failures)
            .await
    }

    async fn policy_exists(&self, policy: &PolicyRef) -> Result<bool, k8s::Error> {
        match self.state.context.cluster.get(&policy.object_id()).await {
            Err(k8s::Error::UnknownKind(_)) => Ok(false),
            result => Ok(result?.is_some()),
        }
    }

    /// Writes the final status and deletes the UpdateRequest. Both fail with a conflict if it has
    /// changed since it was read as `stored`.
    async fn finish(
        &self,
        id: &ObjectId,
        stored: &Value,
        status: &Status<'_>,
    ) -> Result<(), k8s::Error> {
        let cluster = &self.state.context.cluster;
        let updated = cluster.merge_patch_status(stored, &json!(status)).await?;
        cluster.delete(id, &Revision::from_object(&updated)).await
    }

    /// Stores `parts` as lintel's own UpdateRequests, and then deletes the one that Kyverno left.
    async fn replace_kyverno_request(
        &self,
        stored: &Value,
        parts: Vec<UpdateRequest>,
    ) -> Result<(), k8s::Error> {
        let cluster = &self.state.context.cluster;
        for mut part in parts {
            if part.trigger.name.is_empty() {
                continue;
            }
            if part.trigger_uid.is_none() {
                let live = match cluster.get(&part.trigger).await {
                    Err(k8s::Error::UnknownKind(_)) => continue,
                    result => result?,
                };
                part.trigger_uid = live.and_then(|live| non_empty(live.uid()));
            }
            part.store(cluster, stored.namespace()).await?;
        }
        let id = ObjectId::from_object(stored);
        cluster.delete(&id, &Revision::from_object(stored)).await
    }

    fn count_unconfirmed(&self, work: &UpdateRequest) {
        let policy = work.policy.storage_key();
        tracing::info!(policy, trigger = %work.trigger, "the change was never stored");
        let drops = &self.state.context.metrics.drops;
        drops
            .with_label_values(&[self.state.trigger_queue.controller])
            .inc();
    }

    fn request_id(&self, name: &str) -> ObjectId {
        update_requests::object_id(&self.state.context.installation.namespace, name)
    }
}
