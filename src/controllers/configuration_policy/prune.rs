//! `pruneObjectBehavior`: manages the policy's finalizer, and deletes the objects that the policy
//! no longer wants.

use futures::future::join_all;
use lintel_engine::model::PolicyId;
use lintel_engine::model::ocm::ConfigurationPolicy;
use lintel_engine::ocm::related::Removal;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};

use super::decide::{self, AfterPruning, Finalizer, PruneAction};
use super::{ConfigurationController, Error, PolicyState};
use crate::controllers::runtime::queue::Action;
use crate::k8s;

const MAX_CONCURRENT_DELETES: usize = 8;

/// The state of an object after a successful attempt to prune it.
enum Pruned {
    Gone,
    Terminating,
}

/// An object that may still exist after an attempt to prune it.
struct Remaining {
    id: ObjectId,
    /// `None` if the object has been deleted, and is terminating.
    error: Option<Error>,
}

impl ConfigurationController {
    pub(super) async fn set_finalizer(
        &self,
        state: &mut PolicyState,
        desired: Finalizer,
    ) -> Result<(), Error> {
        if !state.loaded.is_stored() || Finalizer::from_policy(&state.stored) == desired {
            return Ok(());
        }
        let Some(live) = self
            .read_policy(&state.loaded)
            .await
            .map_err(Error::ReadPolicy)?
        else {
            return Ok(());
        };
        let patched = self
            .context
            .cluster
            .patch_bypassing_policies(&ObjectId::from_object(&live), desired.metadata_patch(&live))
            .await
            .map_err(Error::PatchFinalizer)?;
        self.set_stored(state, patched);
        Ok(())
    }

    /// Deletes the objects that have dropped out of a policy's targets. Returns the first error.
    pub(super) async fn prune_detached(
        &self,
        state: &mut PolicyState,
        policy: &ConfigurationPolicy,
    ) -> Result<(), Error> {
        let removals = state.report.removals_for_detached(policy);
        let mut result = Ok(());
        for Remaining { id, error } in self.prune_all(state, &removals).await {
            match error {
                // The policy does not wait for the finalizers of a detached object.
                None => state.report.release(&id),
                Some(cause) if result.is_ok() => {
                    result = Err(Error::Prune {
                        id: id.into(),
                        cause: cause.into(),
                    });
                }
                Some(_) => {}
            }
        }
        result
    }

    /// Prunes the objects of a policy that is being deleted, and then removes its finalizer.
    pub(super) async fn finalize(
        &self,
        state: &mut PolicyState,
        policy: &ConfigurationPolicy,
    ) -> Result<Action, Error> {
        if self.must_prune_on_deletion(state).await? {
            let confirmed = self.confirm_creations(state).await;
            let removals = state.report.removals_on_deletion(policy);
            let remaining = self.prune_all(state, &removals).await;
            match decide::after_pruning(self.must_stop(state), remaining.len()) {
                AfterPruning::Retry => return Ok(Action::Retry),
                AfterPruning::ReportRemaining => {
                    return self.report_remaining(state, policy, remaining).await;
                }
                AfterPruning::Release => confirmed?,
            }
        }
        self.set_finalizer(state, Finalizer::Absent).await?;
        Ok(Action::Done)
    }

    /// A policy prunes only if it has the finalizer, and if its CRD is not being deleted. Removing
    /// the CRD deletes all policies, which must not be taken for a user deleting this one.
    async fn must_prune_on_deletion(&self, state: &PolicyState) -> Result<bool, Error> {
        if Finalizer::from_policy(&state.stored) == Finalizer::Absent {
            return Ok(false);
        }
        let gvk = Gvk::from_object(&state.stored);
        let crd = self
            .context
            .cluster
            .definition(gvk)
            .await
            .map_err(Error::ReadCrd)?;
        Ok(crd.is_some())
    }

    async fn report_remaining(
        &self,
        state: &mut PolicyState,
        policy: &ConfigurationPolicy,
        remaining: Vec<Remaining>,
    ) -> Result<Action, Error> {
        let ids: Vec<_> = remaining.iter().map(|object| object.id.clone()).collect();
        state.report.record_undeleted(&ids);
        self.publish(state, policy).await?;
        match remaining.into_iter().find_map(|object| object.error) {
            Some(error) => Err(error),
            None => Ok(Action::Retry),
        }
    }

    /// Deletes objects, and takes those that are gone out of the report. Returns the others.
    async fn prune_all(&self, state: &mut PolicyState, removals: &[Removal]) -> Vec<Remaining> {
        let mut remaining = Vec::new();
        for batch in removals.chunks(MAX_CONCURRENT_DELETES) {
            if self.must_stop(state) {
                for removal in batch {
                    remaining.push(Remaining {
                        id: removal.id.clone(),
                        error: Some(Error::Stopped),
                    });
                }
                continue;
            }

            let deletes: Vec<_> = batch
                .iter()
                .map(|removal| self.prune(state.id(), removal))
                .collect();
            let results = join_all(deletes).await;
            for (Removal { id, .. }, result) in batch.iter().zip(results) {
                match result {
                    Ok(Pruned::Gone) => state.report.release(id),
                    Ok(Pruned::Terminating) => remaining.push(Remaining {
                        id: id.clone(),
                        error: None,
                    }),
                    Err(k8s::Error::UnknownKind(_)) if self.is_kind_gone(id).await => {
                        state.report.release(id);
                    }
                    Err(error) => {
                        remaining.push(Remaining {
                            id: id.clone(),
                            error: Some(Error::Delete(error)),
                        });
                    }
                }
            }
        }
        remaining
    }

    /// Whether a fresh discovery confirms that an object's kind is gone. One failed request does
    /// not prove that, because an API server that is starting does not serve custom kinds yet.
    pub(super) async fn is_kind_gone(&self, id: &ObjectId) -> bool {
        let gvk = Gvk::new(&id.api_version, &id.kind);
        let discovery = self.context.target.refresh_discovery().await;
        discovery.is_ok_and(|discovery| discovery.find(gvk).is_none())
    }

    async fn prune(&self, policy: &PolicyId, removal: &Removal) -> Result<Pruned, k8s::Error> {
        let target = &self.context.target;
        let id = &removal.id;
        let revision = match decide::prune_action(removal, target.get(id).await?.as_ref()) {
            PruneAction::AlreadyGone => return Ok(Pruned::Gone),
            PruneAction::AlreadyTerminating => return Ok(Pruned::Terminating),
            PruneAction::Delete(revision) => revision,
        };
        target.delete_with_propagation(id, &revision, None).await?;
        self.context
            .count_write(&policy.qualified_name(), "delete", id);

        match target.get(id).await? {
            Some(live) if live.uid() == revision.uid => Ok(Pruned::Terminating),
            _ => Ok(Pruned::Gone),
        }
    }
}
