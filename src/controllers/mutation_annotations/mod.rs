//! Removes a deleted policy's mutation annotation from all objects.
//!
//! While a policy exists, [`MutationAnnotations`] records in the ledger which kinds may carry its
//! annotation. A key is a ledger entry that no policy uses any more. Its kinds are listed and
//! patched in passes, one page for each reconcile, until `decide.rs` says that the entry can go.

mod decide;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use lintel_engine::eval::mutation_annotations;
use lintel_engine::model::PolicySet;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::json;

use self::decide::{DeletionCheck, LedgerEntry, Next, PassProgress, Target};
use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use crate::k8s::{self, Locked, Pages};
use crate::ledger::Ledger;

const LEDGER_SECTION: &str = "recorded.v1";

/// A failed step of a reconcile.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    ReadPolicy(k8s::Error),
    #[error(transparent)]
    Discovery(k8s::Error),
    #[error(transparent)]
    UpdateLedger(k8s::Error),
    #[error("cannot remove the annotation {key}: {cause}")]
    Remove { key: String, cause: k8s::Error },
}

/// The key of a policy's annotation, which is also the key of its ledger entry.
#[derive(Clone, PartialEq, Eq, Hash)]
struct AnnotationKey(String);

impl fmt::Display for AnnotationKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// The ledger of the annotations that policies may have put on objects.
pub struct MutationAnnotations {
    context: Context,
    ledger: Ledger<LedgerEntry>,
}

impl MutationAnnotations {
    pub async fn open(context: &Context) -> Arc<Self> {
        let first_shard = context.installation.ledger_config_map();
        let ledger = Ledger::open(context.cluster.clone(), first_shard, LEDGER_SECTION).await;
        Arc::new(Self {
            context: context.clone(),
            ledger,
        })
    }

    /// Records the kinds that each policy may annotate. This must succeed before a policy is marked
    /// as ready.
    pub async fn record(&self, set: &PolicySet) -> Result<(), k8s::Error> {
        let records_all = self.context.settings.borrow().records_mutations;
        for policy in set.policies() {
            if records_all || policy.report.records_mutations {
                let current = LedgerEntry::from_policy(policy);
                let key = mutation_annotations::key(policy);
                self.ledger
                    .update(&key, |stored| Ok(current.merged_with(stored)))
                    .await?;
            }
        }
        Ok(())
    }

    fn is_in_use(&self, key: &str) -> bool {
        let set = self.context.policy_set();
        set.policies()
            .iter()
            .any(|policy| mutation_annotations::key(policy) == key)
    }

    fn unused_keys(&self, mut keys: BTreeSet<String>) -> BTreeSet<String> {
        for policy in self.context.policy_set().policies() {
            if keys.is_empty() {
                break;
            }
            keys.remove(&mutation_annotations::key(policy));
        }
        keys
    }
}

struct AnnotationRemover {
    annotations: Arc<MutationAnnotations>,
    queue: QueueHandle<AnnotationKey>,
    /// A key's entry is taken out while it is being reconciled.
    passes: Locked<HashMap<AnnotationKey, Pass>>,
}

/// One list of all objects that may carry an annotation.
struct Pass {
    /// When the policy was first found to be deleted.
    deletion_noticed: Instant,
    started: Instant,
    /// The lists that are not finished. The last one is the current one.
    lists: Vec<(Target, Pages)>,
    /// The latest error.
    failure: Option<Error>,
    has_removed_any: bool,
}

pub fn controller(
    annotations: Arc<MutationAnnotations>,
    queue: &Arc<Queue>,
) -> Arc<dyn AnyController> {
    Arc::new(AnnotationRemover {
        annotations,
        queue: queue.handle("mutation-records"),
        passes: Locked::default(),
    })
}

impl Controller for AnnotationRemover {
    type Key = AnnotationKey;
    type Error = Error;

    fn queue(&self) -> &QueueHandle<AnnotationKey> {
        &self.queue
    }

    async fn watch(&self) {
        let mut policies = self.context().policies.clone();
        let mut entries = self.annotations.ledger.entries();
        let mut queued = BTreeSet::new();
        loop {
            let keys = entries.borrow().keys().cloned().collect();
            let unused = self.annotations.unused_keys(keys);
            for key in unused.difference(&queued) {
                self.queue.push(AnnotationKey(key.clone()), Priority::Bulk);
            }
            queued = unused;
            tokio::select! {
                Ok(()) = policies.changed() => {}
                Ok(()) = entries.changed() => {}
                else => std::future::pending().await,
            }
        }
    }

    async fn reconcile(&self, key: &AnnotationKey) -> Result<Action, Error> {
        let previous = self.passes.lock().remove(key);
        let Some(entry) = self.annotations.ledger.get(&key.0) else {
            return Ok(Action::Done);
        };
        if self.annotations.is_in_use(&key.0) {
            return Ok(Action::Done);
        }
        let mut pass = match previous {
            Some(pass) if !pass.lists.is_empty() => pass,
            finished => {
                if !self
                    .was_policy_deleted(&entry)
                    .await
                    .map_err(Error::ReadPolicy)?
                {
                    return Ok(Action::Done);
                }
                self.start_pass(&entry, finished).await?
            }
        };

        self.process_next_page(&key.0, &mut pass).await;

        let progress = PassProgress {
            is_finished: pass.lists.is_empty(),
            has_failed: pass.failure.is_some(),
            has_removed_any: pass.has_removed_any,
            started_after: pass
                .started
                .saturating_duration_since(pass.deletion_noticed),
            time_since_deletion: pass.deletion_noticed.elapsed(),
        };
        let Next::ContinueAfter(delay) = decide::next(&progress) else {
            self.remove_entry(&key.0).await?;
            return Ok(Action::Done);
        };
        if progress.is_finished
            && let Some(error) = pass.failure.take()
        {
            tracing::warn!(%error, "cannot remove a deleted policy's annotation; trying again");
            self.context()
                .metrics
                .requeues
                .with_label_values(&[self.queue.controller])
                .inc();
        }
        self.passes.lock().insert(key.clone(), pass);
        Ok(Action::After(delay))
    }
}

impl AnnotationRemover {
    fn context(&self) -> &Context {
        &self.annotations.context
    }

    /// Whether a user removed the policy of an unused entry. A policy that disappeared with its CRD
    /// does not count.
    async fn was_policy_deleted(&self, entry: &LedgerEntry) -> Result<bool, k8s::Error> {
        let cluster = &self.context().cluster;
        let source = self.context().policies.borrow().source();
        match decide::deletion_check(entry, source) {
            DeletionCheck::Deleted => Ok(true),
            DeletionCheck::Unknown => Ok(false),
            DeletionCheck::ReadLive(id) => {
                let crd = cluster
                    .definition(Gvk::new(&id.api_version, &id.kind))
                    .await?;
                Ok(crd.is_some() && cluster.get(id).await?.is_none())
            }
        }
    }

    async fn start_pass(&self, entry: &LedgerEntry, previous: Option<Pass>) -> Result<Pass, Error> {
        let started = Instant::now();
        let discovery = self
            .context()
            .cluster
            .refresh_discovery()
            .await
            .map_err(Error::Discovery)?;
        let mut lists = Vec::new();
        for target in entry.targets(&discovery).into_iter().rev() {
            let pages = Pages::new(&target.resource, entry.namespace()).metadata_only();
            lists.push((target, pages));
        }
        Ok(Pass {
            deletion_noticed: previous.map_or(started, |pass| pass.deletion_noticed),
            started,
            lists,
            failure: None,
            has_removed_any: false,
        })
    }

    /// An error for one object does not stop the others. A failed list is dropped from this pass.
    async fn process_next_page(&self, key: &str, pass: &mut Pass) {
        let Context {
            cluster, metrics, ..
        } = self.context();
        let Some((target, mut pages)) = pass.lists.pop() else {
            return;
        };
        let mut record_error = |cause: k8s::Error| {
            if target.counts_as_failure(&cause) {
                pass.failure = Some(Error::Remove {
                    key: key.into(),
                    cause,
                });
            }
        };
        let page = match pages.next(cluster).await {
            Ok(Some(page)) => page,
            Ok(None) => return,
            Err(error) => return record_error(error),
        };

        for object in page.iter() {
            if object.at(&["metadata", "annotations"]).get(key).is_none() {
                continue;
            }
            let id = ObjectId::from_object(object);
            match cluster
                .patch_bypassing_policies(&id, json!({"annotations": {key: null}}))
                .await
            {
                Ok(_) => {
                    pass.has_removed_any = true;
                    metrics
                        .mutation_annotations_removed
                        .with_label_values(&[object.kind()])
                        .inc();
                }
                Err(error) => record_error(error),
            }
        }
        pass.lists.push((target, pages));
    }

    /// Removes a ledger entry, unless its policy has been created again meanwhile.
    async fn remove_entry(&self, key: &str) -> Result<(), Error> {
        let annotations = &self.annotations;
        let keep_if_in_use = |entry| {
            Ok(if annotations.is_in_use(key) {
                entry
            } else {
                None
            })
        };
        annotations
            .ledger
            .update(key, keep_if_in_use)
            .await
            .map_err(Error::UpdateLedger)
    }
}
