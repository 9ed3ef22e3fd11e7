//! Answers what rules need, and runs them again until they need nothing.

mod answers;
mod global;
mod lanes;
mod lazy_store;
mod live;
mod resolve;
mod roles;
mod service;

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use jiff::Timestamp;
use lintel_expr::EvalContext;
use lintel_expr::lookup::{Answer, Found, Lookup, LookupError, ServiceCall};
use lintel_expr::memory::{Account, DEFAULT_LIMIT, MemoryBudget, Tenant};
use lintel_object::{Fields, ObjectId};
use serde_json::Value;
use tokio::sync::watch;

use self::answers::{Answers, counted};
use self::global::Globals;
pub use self::lanes::Lanes;
use self::lazy_store::{Keep, LazyStores, Selection};
pub use self::live::answer_live;
use self::resolve::Threads;
pub use self::resolve::{Authors, Busy, in_turn, make_room};
pub use self::service::Outbound;
use crate::config::settings::Settings;
use crate::k8s::api::{JSON, none_if_not_found};
use crate::k8s::{Cluster, Error};
use crate::telemetry::Metrics;

/// Each holds a connection and its buffers.
const CALLS_AT_ONCE: usize = 256;
const CALLS_PER_TENANT: usize = 64;

pub struct Resolver {
    cluster: Option<Arc<Cluster>>,
    mirrors: LazyStores,
    globals: Globals,
    outbound: Outbound,
    settings: watch::Receiver<Arc<Settings>>,
    metrics: Arc<Metrics>,
    pub budget: Arc<MemoryBudget>,
    threads: Threads,
    calls: Lanes,
    answers: Answers,
}

impl Resolver {
    pub fn new(
        cluster: Option<Arc<Cluster>>,
        outbound: Outbound,
        settings: watch::Receiver<Arc<Settings>>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            cluster,
            mirrors: LazyStores::for_process_limit(DEFAULT_LIMIT),
            globals: Globals::default(),
            outbound,
            settings,
            metrics,
            budget: MemoryBudget::for_process_limit(DEFAULT_LIMIT),
            threads: Threads::default(),
            calls: Lanes::new(CALLS_AT_ONCE, CALLS_PER_TENANT),
            answers: Answers::default(),
        }
    }

    /// `limit` is that of the whole process, in bytes.
    pub fn with_memory_limit(self, limit: usize) -> Self {
        Self {
            budget: MemoryBudget::for_process_limit(limit),
            mirrors: LazyStores::for_process_limit(limit),
            ..self
        }
    }

    /// The facts for work that began at `start` and must be answered within `timeout`.
    pub fn eval_context(&self, tenant: Tenant, start: Instant, timeout: Duration) -> EvalContext {
        self.eval_context_for(self.budget.account(tenant), start, timeout)
    }

    pub fn eval_context_for(
        &self,
        account: Arc<Account>,
        start: Instant,
        timeout: Duration,
    ) -> EvalContext {
        let mut cx = EvalContext::at(Timestamp::now());
        let settings = self.settings.borrow();
        cx.memory.charge_to(account);
        cx.config
            .default_registry
            .clone_from(&settings.default_registry);
        cx.config.policies_may_call = settings.features.allows_policy_calls;
        cx.config
            .denied_functions
            .clone_from(&settings.features.configuration_policies.denied_functions);
        cx.config.records_mutations = settings.records_mutations;
        cx.deadline = Some(deadline(start, timeout));
        cx
    }

    /// For the command line, where no budget applies.
    pub async fn answer(&self, lookup: &Lookup) -> Answer {
        let mut cx = EvalContext::at(Timestamp::now());
        cx.lookups.keep_managed_fields = true;
        self.fetch(lookup, &cx)
            .await
            .map(|found| found.value)
            .map_err(LookupError::failed)
    }

    /// The answer counts against the budget of `facts`, unless a watch holds it anyway.
    async fn fetch(&self, lookup: &Lookup, cx: &EvalContext) -> Result<Found, Error> {
        match (lookup, &self.cluster) {
            (Lookup::Host(host), _) => {
                let found = service::addresses(host, 0).await?;
                counted(found.iter().map(|it| it.ip().to_string()).collect(), cx).await
            }
            (Lookup::Service(call), _) => self.service(call, cx).await,
            (_, None) => Err(Error::other(
                "lintel has joined no cluster; start it with --kubeconfig or --in-cluster",
            )),
            (Lookup::Object(id), Some(cluster)) => self.object(cluster, id, cx).await,
            (Lookup::Namespace(name), Some(cluster)) => {
                let all = Selection {
                    id: ObjectId::new("v1", "Namespace", "", ""),
                    keep: Keep::Everything,
                };
                match self
                    .mirrors
                    .start(cluster, all)
                    .and_then(|mirror| mirror.get("", name))
                {
                    Some(cached) => Ok(cached.into()),
                    None => {
                        self.object(cluster, &ObjectId::new("v1", "Namespace", "", name), cx)
                            .await
                    }
                }
            }
            (Lookup::NamespaceLabels(name), Some(cluster)) => {
                Ok(self.namespace_labels(cluster, name).await?.into())
            }
            (Lookup::Api { path, body }, Some(cluster)) => {
                self.api(cluster, path, body.clone(), cx).await
            }
            (Lookup::Global(name), Some(cluster)) => self.global(cluster, name, cx).await,
            (
                Lookup::Roles {
                    user,
                    groups,
                    namespace,
                },
                Some(cluster),
            ) => {
                counted(
                    roles::of(&self.mirrors, cluster, (user, groups), namespace).await?,
                    cx,
                )
                .await
            }
            (_, Some(cluster)) => answer_live(cluster, lookup, cx).await,
        }
    }

    /// Each ConfigMap that is read gets a watch of its own. Other objects are read live.
    async fn object(
        &self,
        cluster: &Arc<Cluster>,
        id: &ObjectId,
        cx: &EvalContext,
    ) -> Result<Found, Error> {
        let is_watched = id.kind == "ConfigMap"
            && id.api_version == "v1"
            && !id.namespace.is_empty()
            && !id.name.is_empty();
        let selection = Selection {
            id: id.clone(),
            keep: Keep::Everything,
        };
        if let Some(cached) = self
            .mirrors
            .running(&selection)
            .and_then(|mirror| mirror.get(&id.namespace, &id.name))
        {
            return Ok(cached.into());
        }
        let found = none_if_not_found(
            id,
            self.api(cluster, &cluster.object_path(id).await?, None, cx)
                .await,
        )?;
        // Only what exists is watched, so names that a requester makes up start nothing.
        if is_watched
            && found
                .as_ref()
                .is_some_and(|found| self.mirrors.has_room_for(&found.value))
        {
            self.mirrors.start(cluster, selection);
        }
        Ok(found.unwrap_or_default())
    }

    async fn namespace_labels(
        &self,
        cluster: &Arc<Cluster>,
        name: &str,
    ) -> Result<Arc<Value>, Error> {
        let all = Selection {
            id: ObjectId::new("v1", "Namespace", "", ""),
            keep: Keep::Labels,
        };
        if let Some(cached) = self
            .mirrors
            .start(cluster, all)
            .and_then(|mirror| mirror.get("", name))
        {
            return Ok(cached);
        }
        let found = cluster
            .get(&ObjectId::new("v1", "Namespace", "", name))
            .await?;
        Ok(found
            .ok_or_else(|| Error::Other(format!("Namespace {name} does not exist")))?
            .labels()
            .clone()
            .into())
    }

    async fn api(
        &self,
        cluster: &Cluster,
        path: &str,
        body: Option<String>,
        cx: &EvalContext,
    ) -> Result<Found, Error> {
        let method = if body.is_some() {
            Method::POST
        } else {
            Method::GET
        };
        let path = format!("/{}", path.trim_start_matches('/'));
        let place = self.calls.join(cx.memory.tenant());
        let _turn = place.turn().await;
        let reply = cluster
            .request(method, &path, JSON, body.map(|body| (JSON, body)))
            .await?;
        if !reply.status().is_success() {
            return Err(reply.into_error().await);
        }
        let found = self.answers.read(reply.into_body(), cx).await?;
        // An event of a watch has no kind to tell what it holds.
        Ok(Found {
            is_secret: found.value.kind().is_empty() && names_secrets(&path),
            ..found
        })
    }

    async fn service(&self, call: &ServiceCall, cx: &EvalContext) -> Result<Found, Error> {
        let place = self.calls.join(cx.memory.tenant());
        let _turn = place.turn().await;
        self.answers.read(self.outbound.call(call).await?, cx).await
    }
}

/// No rule starts later, so that the reply is there before the caller gives up.
pub fn deadline(start: Instant, timeout: Duration) -> Instant {
    start + timeout * 9 / 10
}

fn names_secrets(api_path: &str) -> bool {
    percent_encoding::percent_decode_str(api_path)
        .decode_utf8_lossy()
        .split(['/', '?'])
        .any(|part| part == "secrets")
}
