//! A deleted policy's annotation goes with it. The ledger says which kinds may carry each, and a
//! key is one annotation.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lintel_engine::eval::mutation_annotations;
use lintel_engine::model::{Policy, PolicySet};
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{Fields, ObjectId, glob};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use crate::events::policy_reference;
use crate::k8s::{Error, Locked, Pages};
use crate::ledger::Ledger;

/// Another replica may hear of a deletion later, and a request that it admitted may be stored later
/// still.
const STRAGGLERS: Duration = Duration::from_secs(10);
const BETWEEN_PAGES: Duration = Duration::from_millis(100);
/// An entry whose kinds take more room than this names all kinds instead, so that edits cannot grow
/// it without end.
const MAX_KIND_BYTES: usize = 16 << 10;
/// Kubernetes copies an object's annotations to these.
const HEIRS: [(&str, &str); 3] = [
    ("Deployment", "ReplicaSet"),
    ("DaemonSet", "ControllerRevision"),
    ("StatefulSet", "ControllerRevision"),
];

pub struct MutationAnnotations {
    context: Context,
    ledger: Ledger<Recorded>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Recorded {
    /// `None` for a policy from a file.
    policy: Option<ObjectId>,
    /// As in `match`. A kind stays when the rules stop naming it.
    kinds: BTreeSet<String>,
}

struct Remover {
    records: Arc<MutationAnnotations>,
    inbox: QueueHandle,
    passes: Locked<HashMap<String, Pass>>,
}

struct Pass {
    /// When the policy was found to be gone, and when this pass began.
    noticed: Instant,
    began: Instant,
    /// Each with whether lintel must be allowed to clean it.
    lists: Vec<(Pages, bool)>,
    failure: Option<Error>,
    has_found: bool,
}

impl MutationAnnotations {
    pub async fn open(context: &Context) -> Arc<Self> {
        let ledger = Ledger::open(
            context.cluster.clone(),
            context.installation.ledger_config_map(),
            "recorded.v1",
        )
        .await;
        Self {
            context: context.clone(),
            ledger,
        }
        .into()
    }

    pub fn controller(self: Arc<Self>, queue: &Arc<Queue>) -> Arc<dyn AnyController> {
        Arc::new(Remover {
            records: self,
            inbox: queue.handle("mutation-records"),
            passes: Locked::default(),
        })
    }

    /// To be done before a policy is called ready.
    pub async fn note(&self, set: &PolicySet) -> Result<(), Error> {
        let records_all = self.context.settings.borrow().records_mutations;
        for policy in set
            .policies()
            .iter()
            .filter(|it| records_all || it.report.records_mutations)
        {
            let kinds: BTreeSet<_> = policy
                .mutated_kinds()
                .iter()
                .map(KindSelector::to_string)
                .collect();
            let entry = |known: Option<Recorded>| {
                let mut kinds: BTreeSet<_> = known
                    .into_iter()
                    .flat_map(|it| it.kinds)
                    .chain(kinds.clone())
                    .collect();
                if kinds.iter().map(String::len).sum::<usize>() > MAX_KIND_BYTES {
                    kinds = BTreeSet::from(["*".into()]);
                }
                Ok((!kinds.is_empty()).then(|| Recorded {
                    policy: stored_id(policy),
                    kinds,
                }))
            };
            self.ledger
                .update(&mutation_annotations::key(policy), entry)
                .await?;
        }
        Ok(())
    }

    fn is_in_use(&self, key: &str) -> bool {
        self.context
            .set()
            .policies()
            .iter()
            .any(|policy| mutation_annotations::key(policy) == key)
    }

    /// Whether someone chose to remove a policy that is no longer in force.
    async fn was_deleted(&self, Recorded { policy, .. }: &Recorded) -> Result<bool, Error> {
        let cluster = &self.context.cluster;
        let is_from_files = self.context.policies.borrow().digest.is_empty();
        let Some(id) = policy.as_ref().filter(|_| !is_from_files) else {
            return Ok(is_from_files && policy.is_none());
        };
        Ok(cluster
            .definition(Gvk::new(&id.api_version, &id.kind))
            .await?
            .is_some()
            && cluster.get(id).await?.is_none())
    }

    async fn lists(
        &self,
        Recorded { policy, kinds }: &Recorded,
    ) -> Result<Vec<(Pages, bool)>, Error> {
        let discovery = self.context.cluster.refresh_discovery().await?;
        let named: Vec<_> = kinds
            .iter()
            .filter_map(|kind| KindSelector::parse(kind))
            .collect();
        let heirs = HEIRS
            .iter()
            .filter(|(parent, _)| named.iter().any(|it| it.kind == *parent));
        let heirs: Vec<_> = heirs
            .map(|(_, heir)| KindSelector::from_gvk(Gvk::new("apps/v1", heir)))
            .collect();
        // A ConfigurationPolicy has a namespace, but is not confined to it.
        let confined = policy
            .as_ref()
            .filter(|id| id.kind != "ConfigurationPolicy");
        let namespace = confined.map_or("", |id| &id.namespace);
        let mut resources = discovery.listable_kinds(named.iter().chain(&heirs));
        resources.retain(|resource| resource.namespaced || namespace.is_empty());
        let list = |resource: &crate::k8s::Resource| {
            let is_named = named
                .iter()
                .any(|it| !glob::has_wildcard(&it.kind) && it.matches_kind(resource.gvk()));
            (Pages::new(resource, namespace).metadata_only(), is_named)
        };
        Ok(resources.iter().rev().map(list).collect())
    }

    /// Does one page. An object that fails does not stop the others.
    async fn remove(&self, key: &str, pass: &mut Pass) {
        let Context {
            cluster, metrics, ..
        } = &self.context;
        let Some((mut pages, is_owed)) = pass.lists.pop() else {
            return;
        };
        let mut fail = |error: Error| {
            if (is_owed
                || !error.is_forbidden() && !error.has_code(http::StatusCode::METHOD_NOT_ALLOWED))
                && !error.is_not_found()
            {
                pass.failure = Some(Error::Other(format!(
                    "cannot remove the annotation {key}: {error}"
                )));
            }
        };
        let Some(page) = pages.next(cluster).await.map_err(&mut fail).ok().flatten() else {
            return;
        };
        for object in page
            .iter()
            .filter(|it| it.at(&["metadata", "annotations"]).get(key).is_some())
        {
            match cluster
                .patch_bypassing_policies(
                    &ObjectId::from_object(object),
                    json!({"annotations": {key: null}}),
                )
                .await
            {
                Err(error) => fail(error),
                Ok(_) => {
                    pass.has_found = true;
                    metrics
                        .records_removed
                        .with_label_values(&[object.kind()])
                        .inc();
                }
            }
        }
        pass.lists.push((pages, is_owed));
    }
}

fn stored_id(policy: &Policy) -> Option<ObjectId> {
    serde_json::from_value(policy_reference(policy))
        .ok()
        .filter(|_| !policy.uid.is_empty())
}

impl Controller for Remover {
    type Key = String;
    type Error = Error;

    fn queue(&self) -> &QueueHandle {
        &self.inbox
    }

    fn watch(&self) -> impl Future<Output = ()> + Send {
        Box::pin(async {
            let mut policies = self.records.context.policies.clone();
            let mut ledger = self.records.ledger.entries();
            let mut queued = BTreeSet::new();
            loop {
                let mut unused: BTreeSet<_> = ledger.borrow().keys().cloned().collect();
                for policy in self.records.context.set().policies() {
                    if !unused.is_empty() {
                        unused.remove(&mutation_annotations::key(policy));
                    }
                }
                for key in unused.difference(&queued) {
                    self.inbox.push(key, Priority::Bulk);
                }
                queued = unused;
                tokio::select! {
                    Ok(()) = policies.changed() => {}
                    Ok(()) = ledger.changed() => {}
                    else => std::future::pending().await,
                }
            }
        })
    }

    fn reconcile(&self, key: &String) -> impl Future<Output = Result<Action, Error>> + Send {
        Box::pin(async move {
            let records = &self.records;
            let pass = self.passes.lock().remove(key);
            let Some(recorded) = records.ledger.get(key).filter(|_| !records.is_in_use(key)) else {
                return Ok(Action::Done);
            };
            let mut pass = match pass {
                Some(pass) if !pass.lists.is_empty() => pass,
                _ if !records.was_deleted(&recorded).await? => return Ok(Action::Done),
                earlier => Pass {
                    noticed: earlier.map_or_else(Instant::now, |pass| pass.noticed),
                    began: Instant::now(),
                    lists: records.lists(&recorded).await?,
                    failure: None,
                    has_found: false,
                },
            };
            records.remove(key, &mut pass).await;
            let next = match pass.failure.take_if(|_| pass.lists.is_empty()) {
                Some(failure) => {
                    tracing::warn!(error = %failure, "cannot remove a deleted policy's annotation; trying again");
                    records
                        .context
                        .metrics
                        .requeues
                        .with_label_values(&[self.inbox.controller])
                        .inc();
                    pass.noticed
                        .elapsed()
                        .clamp(Duration::from_secs(2), STRAGGLERS * 30)
                }
                None if !pass.lists.is_empty() => BETWEEN_PAGES,
                None if pass.has_found || pass.began < pass.noticed + STRAGGLERS => STRAGGLERS,
                None => {
                    let gone =
                        |known: Option<Recorded>| Ok(known.filter(|_| records.is_in_use(key)));
                    return records
                        .ledger
                        .update(key, gone)
                        .await
                        .map(|()| Action::Done);
                }
            };
            self.passes.lock().insert(key.into(), pass);
            Ok(Action::After(next))
        })
    }
}
