//! Carries out stored UpdateRequests.
//!
//! Admitted does not mean stored, and a caller may not be the API server. So nothing is done for a request
//! until its change can be read from the cluster, and then the live object is what the rules see.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Triggers;
use super::index::UNSETTLED;
use super::plan::Run;
use super::sweep::CatchUp;
use crate::background::queue::{Lane, Next};
use crate::cluster::Error;
use crate::cluster::backlog::SINCE;
use crate::cluster::update_request::{self, Change, UpdateRequest};
use crate::cluster::watches::{Sighting, Watches, version_of};
use crate::engine::Request;
use crate::object::kinds::Gvk;
use crate::object::{Fields, ObjectId, Revision};
use crate::policy::{self, Operation, Phase, Policy, PolicySet};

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
    (stored.uid().into(), stored.at(&["metadata", "generation"]).as_u64().unwrap_or_default())
}

pub struct Stored {
    version: Version,
    created: Option<Timestamp>,
}

/// What the runs of a key have done so far. A crash loses it, and some of that is then done again.
#[derive(Default)]
pub struct Progress {
    /// How often this version has been waited for.
    waits: (Version, usize),
    failures: u64,
    /// By the request's UID and the rule.
    steps: HashMap<(String, String), Step>,
    /// By rule: the targets that it has patched for a sweep.
    pub patched: HashMap<String, HashSet<ObjectId>>,
    /// By rule: the failure that an event has told of.
    pub told: HashMap<String, String>,
    pub missing: Vec<ObjectId>,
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
        let (watches, mut sightings) = Watches::new(self.context.cluster.clone());
        watches.keep_to(&[update_request::id(&self.context.installation.namespace, "")].into());
        while let Some(Sighting { object, is_gone, .. }) = sightings.recv().await {
            let (name, created) = (object.name(), object.text(&["metadata", "creationTimestamp"]).parse().ok());
            if is_gone {
                let mut stored = self.stored.lock();
                stored.get(name).is_some_and(|it| it.version.0 == object.uid()).then(|| stored.remove(name));
                continue;
            }
            let before = self.stored.lock().insert(name.into(), Stored { version: version(&object), created });
            if before.is_none_or(|before| before.version != version(&object)) {
                self.inbox.add(name, Lane::Urgent).await;
            }
        }
    }

    pub(super) fn oldest_request_age(&self) -> i64 {
        let oldest = self.stored.lock().values().filter_map(|it| it.created).min();
        oldest.map_or(0, |oldest| Timestamp::now().duration_since(oldest).as_secs().max(0))
    }

    pub(super) async fn carry_out_request(&self, name: &str, progress: &mut Progress) -> Result<Next, Error> {
        if !self.stored.lock().contains_key(name) {
            return Ok(Next::Done);
        }
        let (cluster, id) = (&self.context.cluster, update_request::id(&self.context.installation.namespace, name));
        let Some(stored) = cluster.get(&id).await? else { return Ok(Next::Done) };
        if let Some(parts) = UpdateRequest::from_kyverno(&stored) {
            return self.take_over(&stored, parts).await.map(|()| Next::Done);
        }
        let (work, set) = (UpdateRequest::read(&stored), self.context.set());
        let since = stored.text(&["metadata", "annotations", SINCE]).parse().ok();
        let is_complete = match (set.find(&work.policy), since) {
            (Some(policy), _) if policy.is_broken => Err(Error::other("the policy does not compile")),
            (Some(policy), Some(since)) => match self.catch_up(&set, policy, since, version(&stored), progress).await {
                Ok(Some(rest)) => return Ok(Next::After(rest)),
                ended => ended.map(|_| true),
            },
            (Some(policy), None) => self.carry_out(name, &work, policy, &set, progress).await,
            // Another replica may have heard of a new policy sooner.
            (None, _) => match cluster.get(&policy::id_of(&work.policy)).await {
                Ok(None) | Err(Error::UnknownKind(_)) => Ok(true),
                found => found.map(|_| false),
            },
        };
        let made = Vec::from_iter(progress.steps.values().flat_map(|step| &step.objects).flatten());
        let status = match is_complete {
            Ok(true) if made.is_empty() && since.is_none() => {
                json!({"state": "Skip", "message": "no rule called for an object"})
            }
            Ok(true) => json!({"state": "Completed", "message": null, "generatedResources": made}),
            Ok(false) => {
                let count = if progress.waits.0 == version(&stored) { progress.waits.1 } else { 0 };
                progress.waits = (version(&stored), count + 1);
                if let Some(wait) = WAITS.get(count) {
                    return Ok(Next::After(*wait));
                }
                tracing::info!(policy = work.policy, trigger = %work.trigger, "the change was never stored");
                self.context.metrics.drops.with_label_values(&[self.inbox.controller]).inc();
                json!({"state": "Skip", "message": "the change was never stored"})
            }
            Err(error) => {
                let message = error.to_string();
                progress.failures =
                    progress.failures.max(stored.at(&["status", "retryCount"]).as_u64().unwrap_or(0)) + 1;
                // A failure that lasts is not worth a write each time.
                if progress.failures < 10
                    || progress.failures.is_power_of_two()
                    || stored.text(&["status", "message"]) != message
                {
                    let status = json!({"state": "Failed", "message": message, "retryCount": progress.failures, "generatedResources": made});
                    let _best_effort = cluster.merge_status(&stored, &status).await;
                }
                return Err(Error::Other(format!("policy {} for {}: {error}", work.policy, work.trigger)));
            }
        };
        // A bump since it was read makes this fail, and the newer request gets its own run.
        let removed = async {
            let last = cluster.merge_status(&stored, &status).await?;
            cluster.delete(&id, &Revision::of(&last)).await
        };
        match removed.await {
            Err(error) if error.has_code(409) => Ok(Next::After(Duration::ZERO)),
            Err(error) if !error.has_code(404) => Err(error),
            _ => {
                (progress.steps, progress.failures, progress.catch_up) = Default::default();
                Ok(Next::Done)
            }
        }
    }

    /// Stores lintel's own requests in place of one that Kyverno left.
    async fn take_over(&self, left: &Value, parts: Vec<UpdateRequest>) -> Result<(), Error> {
        let cluster = &self.context.cluster;
        for mut part in parts.into_iter().filter(|part| !part.trigger.name.is_empty()) {
            if part.trigger_uid.is_empty() {
                part.trigger_uid = match cluster.get(&part.trigger).await {
                    Err(Error::UnknownKind(_)) => continue,
                    found => found?.unwrap_or_default().uid().into(),
                };
            }
            part.store(cluster, left.namespace()).await?;
        }
        cluster.delete(&ObjectId::of(left), &Revision::of(left)).await
    }

    /// Acts on each change that shows. False if one does not yet.
    async fn carry_out(
        &self,
        key: &str,
        work: &UpdateRequest,
        policy: &Policy,
        set: &PolicySet,
        progress: &mut Progress,
    ) -> Result<bool, Error> {
        let live = match self.context.cluster.get(&work.trigger).await {
            // Its objects went with its CRD.
            Err(Error::UnknownKind(_)) => None,
            found => found?,
        };
        let (mut is_complete, mut failures) = (true, Vec::new());
        for change in &work.changes {
            let Some(written) = as_it_happened(change, &work.trigger_uid, live.as_ref()) else {
                is_complete = false;
                continue;
            };
            let mut request =
                Request::new(&written).ok_or_else(|| Error::other("the stored request has no operation"))?;
            request.kind = Gvk::new(&work.trigger.api_version, &work.trigger.kind);
            let is_echo = self.context.cluster.is_author_of(&written);
            for rule in
                policy.rules.iter().filter(|it| it.phase() == Phase::Background && change.rules.contains(&it.name))
            {
                let step = progress.steps.entry((written.text(&["uid"]).into(), rule.name.clone())).or_default();
                if step.objects.is_some() {
                    continue;
                }
                let run = Run { set, policy, rule, request, drifted: &[], is_echo };
                let ran = self.run(run, &mut step.patched, &mut progress.missing).await;
                step.objects = ran.failures.is_empty().then(|| ran.objects.clone());
                failures.extend(self.complain(&run, &ran, progress).err().map(|error| error.to_string()));
            }
            // All that a new trigger has was made from it just now, so it need not be read again.
            self.index.lock().change(key, |group| {
                if request.operation == Operation::Create && group.trigger_version == UNSETTLED {
                    (group.trigger_version, group.trigger.id.name) =
                        (version_of(request.object), request.name().into());
                }
            });
        }
        if failures.is_empty() { Ok(is_complete) } else { Err(Error::Other(failures.join("; "))) }
    }
}

/// The request with the live object in it, if the cluster shows that it took effect.
fn as_it_happened(change: &Change, uid: &str, live: Option<&Value>) -> Option<Value> {
    let mut request = change.request.clone();
    // An `exec` and the like leave no trace, but what they were for must exist.
    if !request.text(&["subResource"]).is_empty() {
        return (live.is_some() || request.text(&["subResource"]) == "eviction").then_some(request);
    }
    let live = live.filter(|live| live.uid() == uid);
    match request.text(&["operation"]) {
        "DELETE" => {
            return live.is_none_or(|live| !live.at(&["metadata", "deletionTimestamp"]).is_null()).then_some(request);
        }
        "UPDATE" if live?.resource_version() == request.at(&["oldObject"]).resource_version() => return None,
        _ => request.map_mut(&[]).insert("object".into(), live?.clone()),
    };
    Some(request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_counts_once_the_cluster_shows_it() {
        let shows = |operation: &str, live: Value| {
            let request = json!({"operation": operation, "oldObject": {"metadata": {"resourceVersion": "1"}}});
            let live = (!live.is_null()).then(|| json!({"metadata": live}));
            as_it_happened(&Change { rules: Vec::new(), request }, "u", live.as_ref()).is_some()
        };
        assert!(shows("CREATE", json!({"uid": "u"})));
        assert!(!shows("CREATE", json!({"uid": "an older one of that name"})) && !shows("CREATE", Value::Null));
        assert!(shows("UPDATE", json!({"uid": "u", "resourceVersion": "2"})));
        assert!(!shows("UPDATE", json!({"uid": "u", "resourceVersion": "1"})));
        assert!(shows("DELETE", Value::Null) && shows("DELETE", json!({"uid": "u", "deletionTimestamp": "now"})));
        assert!(!shows("DELETE", json!({"uid": "u"})));
    }
}
