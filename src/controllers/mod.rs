//! The background work, which no admission request waits for. Every replica serves requests, and
//! only the one that holds the Lease runs these controllers.
//!
//! ```text
//! run_replica -> leader election -> run_leader
//!                                     +-> installation/   certificates, webhooks, policy status
//!                                     +-> runtime/pool    watches -> queue -> workers -> reconcile
//!                                           generate/, configuration_policy/, scan/, cleanup/,
//!                                           ttl/, finalizers/, mutation_annotations/
//! ```
//!
//! Each controller keeps its decisions in functions without I/O, which have the unit tests, and its
//! async code only reads and writes.

mod cleanup;
mod condition;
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

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use lintel_engine::model::PolicySet;
use lintel_expr::EvalContext;
use lintel_expr::memory::Tenant;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;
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
/// The time limit on the lookups of one background evaluation.
const EVALUATION_TIMEOUT: Duration = Duration::from_secs(60);

/// The clients, policies and settings that all controllers share.
#[derive(Clone)]
pub struct Context {
    pub cluster: Arc<Cluster>,
    /// The cluster that ConfigurationPolicies act on. By default it is `cluster`.
    pub target: Arc<Cluster>,
    pub installation: Installation,
    pub resolver: Arc<Resolver>,
    pub policies: watch::Receiver<Arc<Snapshot>>,
    pub settings: watch::Receiver<Arc<Settings>>,
    pub metrics: Arc<Metrics>,
    pub events: Arc<EventRecorder>,
    /// `None` if reports are turned off.
    pub reporter: Option<Arc<Reporter>>,
}

/// One of Kyverno's controllers. Each has its own ServiceAccount.
#[derive(Clone, Copy)]
enum KyvernoController {
    Cleanup,
    Reports,
}

impl Context {
    /// Returns the current policies.
    fn policy_set(&self) -> Arc<PolicySet> {
        self.policies.borrow().set.clone()
    }

    /// Returns the context for one background evaluation.
    fn eval_context(&self) -> EvalContext {
        self.eval_context_in("")
    }

    /// Like [`Self::eval_context`], for an evaluation that counts against a namespace's share of
    /// threads and memory.
    fn eval_context_in(&self, namespace: &str) -> EvalContext {
        let tenant = Tenant::from_namespace(namespace);
        self.resolver
            .eval_context(tenant, Instant::now(), EVALUATION_TIMEOUT)
    }

    /// Logs and counts a write that a policy made. `policy` is the text for the log and the metric:
    /// the storage key of a Kyverno policy, or the qualified name of a ConfigurationPolicy.
    fn count_write(&self, policy: &str, verb: &str, object: &ObjectId) {
        tracing::info!(policy, %object, verb, "wrote an object");
        self.metrics.count_write(policy, verb);
    }

    /// Whether lintel is paused. Controllers must then delete nothing and enforce nothing.
    fn is_paused(&self) -> bool {
        self.settings.borrow().pause.is_some()
    }

    fn replaces_kyverno(&self) -> bool {
        self.settings.borrow().features.replaces_kyverno
    }

    /// Whether lintel replaces Kyverno, and the ServiceAccount of Kyverno's controller lacks a
    /// permission.
    async fn kyverno_lacks(
        &self,
        controller: KyvernoController,
        permission: ResourceAttributes,
    ) -> Result<bool, Error> {
        if !self.replaces_kyverno() {
            return Ok(false);
        }
        let Installation { namespace, release } = &self.installation;
        let role = match controller {
            KyvernoController::Cleanup => "cleanup",
            KyvernoController::Reports => "reports",
        };
        let username = format!("system:serviceaccount:{namespace}:{release}-{role}-controller");
        let user = UserInfo {
            username: Some(username),
            ..UserInfo::default()
        };
        Ok(!self.cluster.can_user(user, permission).await?)
    }

    /// Whether lintel replaces Kyverno, and Kyverno's cleanup controller may not delete the named
    /// object or, without a `name`, all objects of the resource.
    ///
    /// lintel has one ServiceAccount for all its work. Permissions that were granted for generate
    /// rules must not make it delete objects that Kyverno left alone.
    async fn kyverno_cannot_delete(
        &self,
        resource: &Resource,
        namespace: &str,
        name: Option<&str>,
    ) -> Result<bool, Error> {
        let permission = ResourceAttributes {
            verb: Some("delete".into()),
            group: Some(resource.group.clone()),
            resource: Some(resource.plural.clone()),
            namespace: Some(namespace.into()),
            name: name.map(str::to_owned),
            ..ResourceAttributes::default()
        };
        self.kyverno_lacks(KyvernoController::Cleanup, permission)
            .await
    }

    /// Emits a Kubernetes event. `component` ends the name of its `reportingController`.
    fn emit(&self, component: &str, event: &Event) {
        self.events.emit(component, event, &self.settings.borrow());
    }
}

/// Whether an object has been deleted, and is waiting for its finalizers or its grace period.
fn is_terminating(object: &Value) -> bool {
    !object.at(&["metadata", "deletionTimestamp"]).is_null()
}

/// Runs the controllers. It never returns. Dropping it stops them, and loses no work, because all
/// pending work can be derived from the API server.
pub async fn run_leader(installation: InstallationController, workers: usize) {
    let context = &installation.context;
    let annotations = MutationAnnotations::open(context).await;
    if context.settings.borrow().features.is_shadow {
        return installation.run(&annotations).await;
    }

    let run_pool = async {
        let queue = Queue::new(QUEUE_CAPACITY, context.metrics.queue_depth.clone());
        let mut controllers = generate::controllers(context, &queue).await;
        controllers.push(configuration_policy::controller(context, &queue));
        controllers.push(mutation_annotations::controller(
            annotations.clone(),
            &queue,
        ));
        controllers.extend(scan::controller(context, &queue));
        controllers.extend(ttl::controller(context, &queue));
        if installation.has_stored_policies {
            controllers.push(cleanup::controller(context, &queue));
            controllers.push(finalizers::controller(context, &queue));
        }
        pool::run(controllers, queue, workers, context.metrics.clone()).await;
    };
    tokio::join!(run_pool, installation.clone().run(&annotations));
}

/// Runs as one of several replicas until `stop` completes, and leads whenever it holds the Lease.
pub async fn run_replica(
    installation: InstallationController,
    workers: usize,
    identity: &str,
    owner: Option<&OwnerReference>,
    stop: impl Future<Output = ()>,
) {
    let context = &installation.context;
    let election = Election {
        cluster: &context.cluster,
        lease: context.installation.lease(""),
        identity,
        owner,
    };
    let (leadership_sender, mut leadership) = watch::channel(false);
    let lead_while_elected = async {
        while leadership.wait_for(|is_leader| *is_leader).await.is_ok() {
            tracing::info!("leading");
            context.metrics.leader.set(1);
            tokio::select! {
                () = run_leader(installation.clone(), workers) => {}
                _ = leadership.wait_for(|is_leader| !*is_leader) => {
                    tracing::warn!("lost the Lease");
                }
            }
            context.metrics.leader.set(0);
        }
    };
    tokio::select! {
        () = lead_while_elected => {}
        () = election.run(&leadership_sender) => {}
        () = replicas::publish_own_lease(context.clone(), identity, owner) => {}
        () = stop => {}
    }

    let released = election.release().await;
    let own_lease = replicas::lease_id(&context.installation, identity);
    let deleted = context
        .cluster
        .delete_without_preconditions(&own_lease)
        .await;
    if let Err(error) = released.and(deleted) {
        tracing::warn!(%error, "cannot release the Leases; they will expire");
    }
}
