//! Carries out stored UpdateRequests.
//!
//! Admitted does not mean stored, and a caller may not be the API server. So nothing is done for a
//! request until its change can be read from the cluster, and then the live object is what the
//! rules see.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use lintel_engine::eval::Request;
use lintel_engine::model;
use lintel_engine::model::{Operation, Phase, Policy, PolicySet};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::{Value, json};

use super::index::UNSETTLED;
use super::plan::Run;
use super::sweep::CatchUp;
use super::{Triggers, sooner};
use crate::controllers::runtime::queue::{Action, Priority};
use crate::k8s::Error;
use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent, numeric_resource_version};
use crate::update_requests;
use crate::update_requests::UpdateRequest;
use crate::update_requests::backlog::SINCE;

/// Together they outlast the minute that the API server gives a request.
const WAITS: [Duration; 5] = [
    Duration::from_millis(50),
    Duration::from_millis(500),
    Duration::from_secs(3),
    Duration::from_secs(15),
    Duration::from_secs(45),
];

/// A stored request's UID and generation, which a bump changes and a new status does not.
pub type Version = (String, u64);

pub fn version(stored: &Value) -> Version {
    (
        stored.uid().into(),
        stored
            .at(&["metadata", "generation"])
            .as_u64()
            .unwrap_or_default(),
    )
}

pub struct Stored {
    version: Version,
    created: Option<Timestamp>,
    /// The key of its policy.
    pub policy: String,
}

/// What the runs of a key have done so far. A crash loses it, and some of that is then done again.
#[derive(Default)]
pub struct Progress {
    /// By the name of the UpdateRequest.
    requests: HashMap<String, Attempts>,
    /// By rule: the targets that it has patched for a sweep.
    pub patched: HashMap<String, HashSet<ObjectId>>,
    /// By rule: the failure that an event has told of.
    pub told: HashMap<String, String>,
    pub missing: Vec<ObjectId>,
}

/// The same for one UpdateRequest.
#[derive(Default)]
pub struct Attempts {
    /// How often this version has been waited for.
    waits: (Version, usize),
    failures: u64,
    /// By the request's UID and the rule.
    steps: HashMap<(String, String), Step>,
    pub catch_up: Option<CatchUp>,
}

#[derive(Default)]
struct Step {
    /// The objects that it called for, once it is finished.
    objects: Option<Vec<ObjectId>>,
    patched: HashSet<ObjectId>,
}

impl Triggers {
    /// Queues each stored request, and again when it is bumped.
    pub(super) async fn follow_requests(&self) {
        let (watches, mut events) = MetadataWatches::new(self.context.cluster.clone());
        watches.set_scopes(
            &[update_requests::id(
                &self.context.installation.namespace,
                "",
            )]
            .into(),
        );
        while let Some(WatchEvent {
            object,
            is_deleted: is_gone,
            ..
        }) = events.recv().await
        {
            let name = object.name();
            let created = object.text(&["metadata", "creationTimestamp"]).parse().ok();
            if is_gone {
                let mut stored = self.stored.lock();
                stored
                    .get(name)
                    .is_some_and(|it| it.version.0 == object.uid())
                    .then(|| stored.remove(name));
                continue;
            }
            let policy = object
                .text(&["metadata", "annotations", update_requests::POLICY])
                .into();
            let before = self.stored.lock().insert(
                name.into(),
                Stored {
                    version: version(&object),
                    created,
                    policy,
                },
            );
            if before.is_none_or(|before| before.version != version(&object)) {
                self.inbox
                    .add(update_requests::key_of(name), Priority::Urgent)
                    .await;
            }
        }
    }

    pub(super) fn oldest_request_age(&self) -> i64 {
        let oldest = self
            .stored
            .lock()
            .values()
            .filter_map(|it| it.created)
            .min();
        oldest.map_or(0, |oldest| {
            Timestamp::now().duration_since(oldest).as_secs().max(0)
        })
    }

    /// Carries out the UpdateRequests of one policy and trigger, the oldest first.
    pub(super) async fn carry_out_requests(
        &self,
        key: &str,
        progress: &mut Progress,
    ) -> Result<Action, Error> {
        let mut names = Vec::new();
        for (name, stored) in self
            .stored
            .lock()
            .range(key.to_owned()..)
            .take_while(|(name, _)| name.starts_with(key))
        {
            if update_requests::key_of(name) == key {
                names.push((stored.created, name.clone()));
            }
        }
        names.sort();
        let mut earlier = std::mem::take(&mut progress.requests);
        let mut outcome = Ok(Action::Done);
        for (_, name) in names {
            let mut attempts = earlier.remove(&name).unwrap_or_default();
            let next = self.carry_out_request(&name, &mut attempts, progress).await;
            progress.requests.insert(name, attempts);
            outcome = outcome.and_then(|so_far| Ok(sooner(so_far, next?)));
        }
        outcome
    }

    async fn carry_out_request(
        &self,
        name: &str,
        attempts: &mut Attempts,
        progress: &mut Progress,
    ) -> Result<Action, Error> {
        let cluster = &self.context.cluster;
        let id = update_requests::id(&self.context.installation.namespace, name);
        let Some(stored) = cluster.get(&id).await? else {
            return Ok(Action::Done);
        };
        if let Some(parts) = UpdateRequest::from_kyverno(&stored) {
            return self.take_over(&stored, parts).await.map(|()| Action::Done);
        }
        let work = UpdateRequest::read(&stored);
        let set = self.context.set();
        let since = stored
            .text(&["metadata", "annotations", SINCE])
            .parse()
            .ok();
        let is_complete = match (set.find(&work.policy), since) {
            (Some(policy), _) if policy.is_broken => {
                Err(Error::other("the policy does not compile"))
            }
            (Some(policy), Some(since)) => match self
                .catch_up(&set, policy, since, version(&stored), attempts)
                .await
            {
                Ok(Some(rest)) => return Ok(Action::After(rest)),
                ended => ended.map(|_| true),
            },
            (Some(policy), None) => {
                self.carry_out(
                    update_requests::key_of(name),
                    &work,
                    (&set, policy),
                    attempts,
                    progress,
                )
                .await
            }
            // Another replica may have heard of a new policy sooner.
            (None, _) => match cluster.get(&model::id_of(&work.policy)).await {
                Ok(None) | Err(Error::UnknownKind(_)) => Ok(true),
                found => found.map(|_| false),
            },
        };
        let made: Vec<_> = attempts
            .steps
            .values()
            .flat_map(|step| &step.objects)
            .flatten()
            .collect();
        let status = match is_complete {
            Ok(true) if made.is_empty() && since.is_none() => {
                json!({"state": "Skip", "message": "no rule called for an object"})
            }
            Ok(true) => json!({"state": "Completed", "message": null, "generatedResources": made}),
            Ok(false) => {
                let count = if attempts.waits.0 == version(&stored) {
                    attempts.waits.1
                } else {
                    0
                };
                attempts.waits = (version(&stored), count + 1);
                if let Some(wait) = WAITS.get(count) {
                    return Ok(Action::After(*wait));
                }
                tracing::info!(policy = work.policy, trigger = %work.trigger, "the change was never stored");
                self.context
                    .metrics
                    .drops
                    .with_label_values(&[self.inbox.controller])
                    .inc();
                json!({"state": "Skip", "message": "the change was never stored"})
            }
            Err(error) => {
                let message = error.to_string();
                attempts.failures = attempts
                    .failures
                    .max(stored.at(&["status", "retryCount"]).as_u64().unwrap_or(0))
                    + 1;
                // A failure that lasts is not worth a write each time.
                if attempts.failures < 10
                    || attempts.failures.is_power_of_two()
                    || stored.text(&["status", "message"]) != message
                {
                    let status = json!({"state": "Failed", "message": message, "retryCount": attempts.failures, "generatedResources": made});
                    let _best_effort = cluster.merge_patch_status(&stored, &status).await;
                }
                return Err(Error::Other(format!(
                    "policy {} for {}: {error}",
                    work.policy, work.trigger
                )));
            }
        };
        // A bump since it was read makes this fail, and the newer request gets its own run.
        let removed = async {
            let last = cluster.merge_patch_status(&stored, &status).await?;
            cluster.delete(&id, &Revision::from_object(&last)).await
        };
        match removed.await {
            Err(error) if error.is_conflict() => Ok(Action::After(Duration::ZERO)),
            Err(error) if !error.is_not_found() => Err(error),
            _ => {
                *attempts = Attempts::default();
                Ok(Action::Done)
            }
        }
    }

    /// Stores lintel's own requests in place of one that Kyverno left.
    async fn take_over(&self, left: &Value, parts: Vec<UpdateRequest>) -> Result<(), Error> {
        let cluster = &self.context.cluster;
        for mut part in parts
            .into_iter()
            .filter(|part| !part.trigger.name.is_empty())
        {
            if part.trigger_uid.is_empty() {
                part.trigger_uid = match cluster.get(&part.trigger).await {
                    Err(Error::UnknownKind(_)) => continue,
                    found => found?.unwrap_or_default().uid().into(),
                };
            }
            part.store(cluster, left.namespace()).await?;
        }
        cluster
            .delete(&ObjectId::from_object(left), &Revision::from_object(left))
            .await
    }

    /// Acts on each change that shows. False if one does not yet.
    async fn carry_out(
        &self,
        key: &str,
        work: &UpdateRequest,
        (set, policy): (&PolicySet, &Policy),
        attempts: &mut Attempts,
        progress: &mut Progress,
    ) -> Result<bool, Error> {
        // A bump drops requests, and what was done for those would otherwise pile up.
        attempts.steps.retain(|(uid, _), _| {
            work.changes
                .iter()
                .any(|change| change.request.text(&["uid"]) == uid)
        });
        let mut is_complete = true;
        let mut failures = Vec::new();
        for change in &work.changes {
            let subresource = change.request.text(&["subResource"]);
            let live = match self
                .context
                .cluster
                .read_trigger(&work.trigger, subresource)
                .await
            {
                // Its objects went with its CRD.
                Err(Error::UnknownKind(_)) => Value::Null,
                found => found?,
            };
            let Some(written) = change
                .before
                .outcome(&change.request, &work.trigger_uid, &live)
            else {
                is_complete = false;
                continue;
            };
            let mut request = Request::new(&written)
                .ok_or_else(|| Error::other("the stored request has no operation"))?;
            request.kind = Gvk::new(&work.trigger.api_version, &work.trigger.kind);
            let is_echo = self.context.cluster.is_own_write(&written);
            for rule in policy
                .rules
                .iter()
                .filter(|it| it.phase() == Phase::Background && change.rules.contains(&it.name))
            {
                let step = attempts
                    .steps
                    .entry((written.text(&["uid"]).into(), rule.name.clone()))
                    .or_default();
                if step.objects.is_some() {
                    continue;
                }
                let run = Run {
                    set,
                    policy,
                    rule,
                    request,
                    drifted: &[],
                    is_echo,
                    candidates: None,
                };
                let ran = self
                    .run(run, &mut step.patched, &mut progress.missing)
                    .await;
                step.objects = ran.failures.is_empty().then(|| ran.objects.clone());
                failures.extend(
                    self.complain(&run, &ran, progress)
                        .err()
                        .map(|error| error.to_string()),
                );
            }
            // All that a new trigger has was made from it just now, so it need not be read again.
            self.index.lock().change(key, |group| {
                if request.operation == Operation::Create
                    && subresource.is_empty()
                    && group.trigger_version == UNSETTLED
                {
                    (group.trigger_version, group.trigger.id.name) = (
                        numeric_resource_version(request.object),
                        request.name().into(),
                    );
                }
            });
        }
        if failures.is_empty() {
            Ok(is_complete)
        } else {
            Err(Error::Other(failures.join("; ")))
        }
    }
}
