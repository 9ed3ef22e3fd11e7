//! Carries out stored UpdateRequests.
//!
//! Admitted does not mean stored, and a caller may not be the API server. So nothing is done for a request
//! until its change can be read from the cluster, and then the live object is what the rules see.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};

use super::queue::{Next, Queue};
use super::{Context, writes};
use crate::cluster::Error;
use crate::cluster::update_request::{self, Change, UpdateRequest};
use crate::engine::{Engine, Outcome, Request, Verdict};
use crate::facts::Facts;
use crate::object::kinds::Gvk;
use crate::object::{Fields, ObjectId};
use crate::policy::{Phase, Policy, PolicySet};

pub const CONTROLLER: &str = "update-requests";
/// Together they outlast the minute that the API server gives a request.
const WAITS: [Duration; 5] = [
    Duration::from_millis(50),
    Duration::from_millis(500),
    Duration::from_secs(3),
    Duration::from_secs(15),
    Duration::from_secs(45),
];
const PLANNING_TIME: Duration = Duration::from_secs(60);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// A stored request's UID and generation, which a bump changes and a new status does not.
type Version = (String, Value);

fn version(stored: &Value) -> Version {
    (stored.uid().into(), stored.at(&["metadata", "generation"]).clone())
}

pub struct UpdateRequests {
    pub context: Context,
    /// How often each has been waited for.
    waits: Mutex<HashMap<String, (Version, usize)>>,
}

impl UpdateRequests {
    pub fn new(context: Context) -> Self {
        Self { context, waits: Mutex::default() }
    }

    /// Queues each stored request, and again when it is bumped. It never returns.
    pub async fn feed(&self, queue: &Queue<String>) {
        loop {
            if let Err(error) = self.follow(queue).await {
                tracing::warn!(%error, "cannot watch UpdateRequests; trying again");
            }
            tokio::time::sleep(REST_AFTER_FAILURE).await;
        }
    }

    async fn follow(&self, queue: &Queue<String>) -> Result<(), Error> {
        let (cluster, namespace) = (&self.context.cluster, &self.context.installation.namespace);
        let (mut events, mut seen) =
            (pin!(cluster.watch(&cluster.resource(update_request::KIND).await?, namespace, "")), HashMap::new());
        while let Some(event) = events.next().await {
            match event? {
                Event::Apply(stored) | Event::InitApply(stored) => {
                    if seen.insert(stored.name().to_owned(), version(&stored)) != Some(version(&stored)) {
                        queue.add(stored.name().into()).await;
                    }
                }
                Event::Delete(stored) => drop(seen.remove(stored.name())),
                Event::Init => seen.clear(),
                Event::InitDone => {}
            }
        }
        Ok(())
    }

    pub async fn reconcile(&self, name: &str) -> Result<Next, Error> {
        let (cluster, id) = (&self.context.cluster, update_request::id(&self.context.installation.namespace, name));
        let Some(stored) = cluster.get(&id).await? else { return Ok(self.forget(name)) };
        let (work, set) = (UpdateRequest::read(&stored), self.context.policies.borrow().set.clone());
        let is_complete = match set.find(&work.policy) {
            Some(policy) if policy.is_broken => Err(Error::other("the policy does not compile")),
            Some(policy) => self.carry_out(&work, policy, &set).await,
            // Another replica may have heard of a new policy sooner.
            None => Ok(false),
        };
        match is_complete {
            Ok(true) => {}
            Ok(false) => {
                if let Some(wait) = self.next_wait(name, version(&stored)) {
                    return Ok(Next::After(wait));
                }
                tracing::info!(policy = work.policy, trigger = %work.trigger, "the change was never stored, or its policy is gone");
                self.context.metrics.drops.with_label_values(&[CONTROLLER]).inc();
            }
            Err(error) => {
                let retries = stored.at(&["status", "retryCount"]).as_u64().unwrap_or(0).saturating_add(1);
                let status =
                    json!({"status": {"state": "Failed", "message": error.to_string(), "retryCount": retries}});
                let _best_effort =
                    cluster.merge(&ObjectId { kind: format!("{}/status", id.kind), ..id }, &status).await;
                return Err(Error::Other(format!("policy {} for {}: {error}", work.policy, work.trigger)));
            }
        }
        // A bump since it was read makes this fail, and the newer request gets its own run.
        match cluster.delete(&id, json!({"uid": stored.uid(), "resourceVersion": stored.resource_version()})).await {
            Err(error) if error.has_code(409) => Ok(Next::After(Duration::ZERO)),
            deleted => deleted.map(|()| self.forget(name)),
        }
    }

    fn next_wait(&self, name: &str, current: Version) -> Option<Duration> {
        let mut waits = self.waits.lock().unwrap_or_else(PoisonError::into_inner);
        let count = waits.get(name).filter(|(waited_for, _)| *waited_for == current).map_or(0, |(_, count)| *count);
        waits.insert(name.into(), (current, count + 1));
        WAITS.get(count).copied()
    }

    fn forget(&self, name: &str) -> Next {
        self.waits.lock().unwrap_or_else(PoisonError::into_inner).remove(name);
        Next::Done
    }

    /// Acts on each change that shows. False if one does not yet.
    async fn carry_out(&self, work: &UpdateRequest, policy: &Policy, set: &PolicySet) -> Result<bool, Error> {
        let live = match self.context.cluster.get(&work.trigger).await {
            // Its objects went with its CRD.
            Err(Error::UnknownKind(_)) => None,
            found => found?,
        };
        let mut is_complete = true;
        for change in &work.changes {
            match as_it_happened(change, &work.trigger_uid, live.as_ref()) {
                Some(written) => {
                    self.run(change, &written, Gvk::new(&work.trigger.api_version, &work.trigger.kind), policy, set)
                        .await?
                }
                None => is_complete = false,
            }
        }
        Ok(is_complete)
    }

    async fn run(
        &self,
        change: &Change,
        written: &Value,
        kind: Gvk<'_>,
        policy: &Policy,
        set: &PolicySet,
    ) -> Result<(), Error> {
        let mut request = Request::new(written).ok_or_else(|| Error::other("the stored request has no operation"))?;
        request.kind = kind;
        let plan = |facts: &Facts| {
            let (engine, mut outcome) = (Engine { set, facts, plans: true }, Outcome::default());
            let rules = policy
                .rules
                .iter()
                .filter(|rule| rule.phase() == Phase::Background && change.rules.contains(&rule.name));
            engine.run_policy(policy, rules, &request, &mut outcome).map(|()| outcome.findings)
        };
        let mut failures = Vec::new();
        for finding in
            self.context.resolver.settle(&mut self.context.resolver.facts(Instant::now(), PLANNING_TIME), plan).await
        {
            let mut causes =
                Vec::from_iter(if let Verdict::Error(cause) = &finding.verdict { Some(cause.clone()) } else { None });
            for write in &finding.writes {
                causes.extend(writes::apply(write, &finding, &self.context).await.err().map(|error| error.to_string()));
            }
            failures.extend(causes.iter().map(|cause| format!("rule {}: {cause}", finding.rule.name)));
        }
        if failures.is_empty() { Ok(()) } else { Err(Error::Other(failures.join("; "))) }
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
