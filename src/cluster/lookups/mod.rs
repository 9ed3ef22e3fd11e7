//! Answers what rules need, and runs them again until they need nothing.

mod global;
mod live;
mod mirror;
mod roles;
mod service;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use http::Method;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use self::global::Globals;
pub use self::live::answer_live;
use self::mirror::{Keep, Mirrors, Selection};
pub use self::service::Outbound;
use super::api::JSON;
use super::settings::Settings;
use super::{Cluster, Error};
use crate::facts::{Answer, Facts, LARGEST_ANSWER, Lookup, Need};
use crate::object::{Fields, ObjectId};
use crate::telemetry::Metrics;

const LOOKUPS_AT_ONCE: usize = 8;
const MOST_LOOKUPS: usize = 1_000;
const WAITING_PER_LANE: usize = 8;

pub struct Resolver {
    cluster: Option<Arc<Cluster>>,
    mirrors: Mirrors,
    globals: Globals,
    outbound: Outbound,
    settings: watch::Receiver<Arc<Settings>>,
    metrics: Arc<Metrics>,
    /// Bounds the evaluations that have a thread to themselves.
    slow_lanes: Semaphore,
    /// Bounds the requests that are on such a thread or wait for one.
    slow_queue: Semaphore,
}

/// There is more slow work than lintel has room for.
pub struct Busy;

impl Resolver {
    pub fn new(
        cluster: Option<Arc<Cluster>>,
        outbound: Outbound,
        settings: watch::Receiver<Arc<Settings>>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let lanes = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            cluster,
            mirrors: Mirrors::default(),
            globals: Globals::default(),
            outbound,
            settings,
            metrics,
            slow_lanes: Semaphore::new(lanes),
            slow_queue: Semaphore::new(lanes * WAITING_PER_LANE),
        }
    }

    /// The facts for work that began at `start` and must be answered within `timeout`.
    pub fn facts(&self, start: Instant, timeout: Duration) -> Facts {
        let (mut facts, settings) = (Facts::at(Timestamp::now()), self.settings.borrow());
        facts.default_registry.clone_from(&settings.default_registry);
        facts.policies_may_call = settings.features.lets_policies_call;
        facts.denied_functions.clone_from(&settings.features.configurations.denied_functions);
        facts.records_mutations = settings.records_mutations;
        facts.deadline = Some(start + timeout.mul_f64(0.9));
        facts
    }

    /// Runs `evaluate` until it has what it needs. It always ends: what cannot be had in time becomes a failed
    /// lookup, and a rule that starts after the deadline an error.
    pub async fn settle<T>(&self, facts: &mut Facts, evaluate: impl FnMut(&Facts) -> Result<T, Need>) -> T {
        let Ok(done) = self.settle_if(facts, evaluate, || Ok::<_, Infallible>(())).await;
        done
    }

    /// The same for a request, which is better refused at once than kept waiting until it times out. That can
    /// happen only as it proves slow: later, its wait and the work that it has had would be wasted.
    pub async fn try_settle<T>(
        &self,
        facts: &mut Facts,
        evaluate: impl FnMut(&Facts) -> Result<T, Need>,
    ) -> Result<T, Busy> {
        let mut is_taken = facts.patient;
        let queue_up = move || match (self.join_slow_queue(), std::mem::replace(&mut is_taken, true)) {
            (Err(Busy), false) => Err(Busy),
            (place, _) => Ok(place.ok()),
        };
        self.settle_if(facts, evaluate, queue_up).await
    }

    pub fn join_slow_queue(&self) -> Result<SemaphorePermit<'_>, Busy> {
        self.slow_queue.try_acquire().map_err(|_| Busy)
    }

    async fn settle_if<T, Place, E>(
        &self,
        facts: &mut Facts,
        mut evaluate: impl FnMut(&Facts) -> Result<T, Need>,
        mut queue_up: impl FnMut() -> Result<Place, E>,
    ) -> Result<T, E> {
        // Lookups give up early enough for the rules that wanted them, and the others, to still be run.
        let patience = facts.deadline.map(|deadline| deadline - deadline.saturating_duration_since(Instant::now()) / 8);
        let mut made = 0;
        loop {
            let place = facts.patient.then(&mut queue_up).transpose()?;
            let need = match self.run(facts.patient, facts.deadline, || evaluate(facts)).await {
                Ok(done) => return Ok(done),
                Err(need) => need,
            };
            drop(place);
            facts.patient |= need.time;
            let numbered = need.lookups.into_iter().zip(made..);
            let answers = stream::iter(numbered)
                .map(|(lookup, number)| async move { (self.answer_by(&lookup, number, patience).await, lookup) });
            for (answer, lookup) in answers.buffer_unordered(LOOKUPS_AT_ONCE).collect::<Vec<_>>().await {
                facts.learn(lookup, answer);
                made += 1;
            }
        }
    }

    /// Runs quick work where it is, and slow work where it holds up no other request.
    pub async fn run<T>(&self, is_slow: bool, deadline: Option<Instant>, work: impl FnOnce() -> T) -> T {
        if !is_slow {
            return work();
        }
        let _lane = before(deadline, self.slow_lanes.acquire()).await;
        tokio::task::block_in_place(work)
    }

    async fn answer_by(&self, lookup: &Lookup, number: usize, deadline: Option<Instant>) -> Answer {
        if number >= MOST_LOOKUPS {
            return Err(format!("the request needs more than {MOST_LOOKUPS} lookups"));
        }
        let started = Instant::now();
        let answer = before(deadline, self.answer(lookup))
            .await
            .unwrap_or_else(|| Err("there was no answer before the request's deadline".into()));
        let labels = [lookup.kind(), if answer.is_ok() { "ok" } else { "error" }];
        self.metrics.lookup_seconds.with_label_values(&labels).observe(started.elapsed().as_secs_f64());
        answer
    }

    pub async fn answer(&self, lookup: &Lookup) -> Answer {
        let answer = match (lookup, &self.cluster) {
            (Lookup::Host(host), _) => service::addresses(host, 0)
                .await
                .map(|found| Value::from_iter(found.iter().map(|it| it.ip().to_string())).into()),
            (Lookup::Service(call), _) => self.outbound.call(call).await.map(Arc::new),
            (_, None) => Err(Error::other("lintel has joined no cluster; start it with --kubeconfig or --in-cluster")),
            (Lookup::Object(id), Some(cluster)) => self.object(cluster, id).await,
            (Lookup::Namespace(name), Some(cluster)) => {
                let all = Selection { id: ObjectId::new("v1", "Namespace", "", ""), keep: Keep::Everything };
                match self.mirrors.start(cluster, all).and_then(|mirror| mirror.get("", name)) {
                    Some(cached) => Ok(cached),
                    None => self.object(cluster, &ObjectId::new("v1", "Namespace", "", name)).await,
                }
            }
            (Lookup::NamespaceLabels(name), Some(cluster)) => self.namespace_labels(cluster, name).await,
            (Lookup::Api { path, body }, Some(cluster)) => api(cluster, path, body.clone()).await.map(Arc::new),
            (Lookup::Global(name), Some(cluster)) => self.global(cluster, name).await,
            (Lookup::Roles { user, groups }, Some(cluster)) => {
                roles::of(&self.mirrors, cluster, user, groups).await.map(Arc::new)
            }
            (_, Some(cluster)) => return answer_live(cluster, lookup).await,
        };
        answer.map_err(|error| error.to_string())
    }

    /// Each ConfigMap that is read gets a watch of its own. Other objects are read live.
    async fn object(&self, cluster: &Arc<Cluster>, id: &ObjectId) -> Result<Arc<Value>, Error> {
        let is_watched =
            id.kind == "ConfigMap" && id.api_version == "v1" && !id.namespace.is_empty() && !id.name.is_empty();
        let selection = Selection { id: id.clone(), keep: Keep::Everything };
        if let Some(cached) = self.mirrors.running(&selection).and_then(|mirror| mirror.get(&id.namespace, &id.name)) {
            return Ok(cached);
        }
        let found = cluster.get(id).await?;
        // Only what exists is watched, so names that a requester makes up start nothing.
        if is_watched && found.is_some() {
            self.mirrors.start(cluster, selection);
        }
        Ok(found.unwrap_or_default().into())
    }

    async fn namespace_labels(&self, cluster: &Arc<Cluster>, name: &str) -> Result<Arc<Value>, Error> {
        let all = Selection { id: ObjectId::new("v1", "Namespace", "", ""), keep: Keep::Labels };
        if let Some(cached) = self.mirrors.start(cluster, all).and_then(|mirror| mirror.get("", name)) {
            return Ok(cached);
        }
        let found = cluster.get(&ObjectId::new("v1", "Namespace", "", name)).await?;
        Ok(found.ok_or_else(|| Error::Other(format!("Namespace {name} does not exist")))?.labels().clone().into())
    }
}

async fn before<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => tokio::time::timeout_at(deadline.into(), work).await.ok(),
        None => Some(work.await),
    }
}

async fn api(cluster: &Cluster, path: &str, body: Option<String>) -> Result<Value, Error> {
    let method = if body.is_some() { Method::POST } else { Method::GET };
    cluster
        .call(
            method,
            &format!("/{}", path.trim_start_matches('/')),
            JSON,
            body.map(|body| (JSON, body)),
            LARGEST_ANSWER,
        )
        .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn only_new_slow_requests_are_refused_while_the_queue_for_them_is_full() {
        let resolver =
            Resolver::new(None, Outbound::default(), watch::channel(Arc::default()).1, Metrics::new().unwrap().into());
        let is_served = async |is_slow: bool| {
            let evaluate = |facts: &Facts| Need { time: is_slow && !facts.patient, ..Need::default() }.or(());
            resolver.try_settle(&mut Facts::at(Timestamp::now()), evaluate).await.is_ok()
        };
        let places = Vec::from_iter(std::iter::from_fn(|| resolver.join_slow_queue().ok()));
        assert_eq!([is_served(false).await, is_served(true).await], [true, false]);
        let mut taken = Facts::at(Timestamp::now());
        taken.patient = true;
        assert!(resolver.try_settle(&mut taken, |_| Ok(())).await.is_ok());
        drop(places);
        assert!(is_served(true).await);
    }
}
