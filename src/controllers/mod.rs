//! Work that no request waits for. Every replica admits, and the one that holds the Lease does all
//! of this.

mod cleanup;
mod configuration_policy;
mod finalizers;
mod generate;
pub mod installation;
mod mutation_annotations;
pub mod runtime;
mod scan;
mod ttl;

use std::sync::Arc;
use std::time::{Duration, Instant};

use lintel_engine::model::PolicySet;
use lintel_expr::EvalContext;
use lintel_expr::memory::Tenant;
use lintel_object::ObjectId;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::installation::{InstallationController, replicas};
use self::mutation_annotations::MutationAnnotations;
use self::runtime::pool;
use self::runtime::queue::Queue;
use crate::config::installation::Installation;
use crate::config::settings::Settings;
use crate::events::{Event, EventRecorder};
use crate::k8s::leader::Election;
use crate::k8s::{Cluster, Error, Resource};
use crate::lookups::Resolver;
use crate::policies::Snapshot;
use crate::reports::Reporter;
use crate::telemetry::Metrics;

/// How many keys each controller may queue. Further work waits in the API server.
const QUEUE_CAPACITY: usize = 20_000;

/// What every reconciler works with.
#[derive(Clone)]
pub struct Context {
    pub cluster: Arc<Cluster>,
    /// Where the objects of ConfigurationPolicies are.
    pub target: Arc<Cluster>,
    pub installation: Installation,
    pub resolver: Arc<Resolver>,
    pub policies: watch::Receiver<Arc<Snapshot>>,
    pub settings: watch::Receiver<Arc<Settings>>,
    pub metrics: Arc<Metrics>,
    pub events: Arc<EventRecorder>,
    pub reporter: Option<Arc<Reporter>>,
}

impl Context {
    fn set(&self) -> Arc<PolicySet> {
        self.policies.borrow().set.clone()
    }

    /// The facts for one run of a rule that no request waits for.
    fn eval_context(&self) -> EvalContext {
        self.eval_context_in("")
    }

    /// The same for work that counts against one namespace's share of the threads and of the
    /// memory.
    fn eval_context_in(&self, namespace: &str) -> EvalContext {
        self.resolver.eval_context(
            Tenant::of_namespace(namespace),
            Instant::now(),
            Duration::from_secs(60),
        )
    }

    /// `policy` is its key.
    fn count_write(&self, policy: &str, verb: &str, object: &ObjectId) {
        tracing::info!(policy, %object, verb, "wrote an object");
        self.metrics.count_write(policy, verb);
    }

    /// While it is, nothing is deleted or enforced.
    fn is_paused(&self) -> bool {
        self.settings.borrow().pause.is_some()
    }

    /// Whether lintel is in Kyverno's place, and Kyverno's account for `role` lacks a right.
    async fn kyverno_lacks(&self, role: &str, right: Value) -> Result<bool, Error> {
        let Installation { namespace, release } = &self.installation;
        let user = json!({"username": format!("system:serviceaccount:{namespace}:{release}-{role}-controller")});
        let is_in_kyvernos_place = self.settings.borrow().features.replaces_kyverno;
        Ok(is_in_kyvernos_place && !self.cluster.allows(Some(&user), right).await?)
    }

    /// Rights that were granted for generating must not make something start to be deleted.
    async fn kyverno_would_spare(&self, kind: &Resource, namespace: &str) -> Result<bool, Error> {
        let right = json!({"verb": "delete", "group": kind.group, "resource": kind.plural, "namespace": namespace});
        self.kyverno_lacks("cleanup", right).await
    }

    fn emit(&self, part: &str, event: &Event) {
        self.events.emit(part, event, &self.settings.borrow());
    }
}

/// Does the leader's work. It never returns, and dropping it stops the work: whatever is cut short
/// is still stored.
pub async fn run_leader(upkeep: InstallationController, workers: usize) {
    let records = MutationAnnotations::open(&upkeep.context).await;
    if upkeep.context.settings.borrow().features.is_shadow {
        return upkeep.run(&records).await;
    }
    let context = &upkeep.context;
    let pool = async {
        let queue = Queue::new(QUEUE_CAPACITY, context.metrics.queue_depth.clone());
        let mut controllers = generate::controllers(context, &queue).await;
        controllers.push(configuration_policy::controller(context, &queue));
        controllers.push(records.clone().controller(&queue));
        controllers.extend(scan::controller(context, &queue));
        controllers.extend(ttl::controller(context, &queue));
        if upkeep.has_stored_policies {
            controllers.push(cleanup::controller(context, &queue));
            controllers.push(finalizers::controller(context, &queue));
        }
        pool::run(controllers, queue, workers, context.metrics.clone()).await;
    };
    tokio::join!(pool, upkeep.clone().run(&records));
}

/// Takes part as one of several replicas until `stop` completes, leading whenever it holds the
/// Lease.
pub async fn run_replica(
    upkeep: InstallationController,
    workers: usize,
    identity: &str,
    owner: &Value,
    stop: impl Future<Output = ()>,
) {
    let Context {
        cluster,
        installation,
        metrics,
        ..
    } = &upkeep.context;
    let election = Election {
        cluster,
        lease: installation.lease(""),
        identity,
        owner,
    };
    let (is_leader, mut leads) = watch::channel(false);
    let terms = async {
        while leads.wait_for(|leads| *leads).await.is_ok() {
            tracing::info!("leading");
            metrics.leader.set(1);
            tokio::select! {
                () = run_leader(upkeep.clone(), workers) => {}
                _ = leads.wait_for(|leads| !*leads) => tracing::warn!("lost the Lease"),
            }
            metrics.leader.set(0);
        }
    };
    tokio::select! {
        () = terms => {}
        () = election.run(&is_leader) => {}
        () = replicas::announce(upkeep.context.clone(), identity, owner) => {}
        () = stop => {}
    }
    if let Err(error) = election.release().await.and(
        cluster
            .delete_without_preconditions(&replicas::lease(installation, identity))
            .await,
    ) {
        tracing::warn!(%error, "cannot give up the Leases; they run out by themselves");
    }
}
