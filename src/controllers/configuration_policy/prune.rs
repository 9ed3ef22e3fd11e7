//! `pruneObjectBehavior`: the finalizer, and deleting what a policy no longer wants.

use futures::future::join_all;
use lintel_engine::dialect::ocm::{ConfigurationPolicy, FINALIZER};
use lintel_engine::ocm::related::Removal;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::{Value, json};

use super::{Configurations, Run, STOPPED};
use crate::controllers::runtime::queue::Action;
use crate::k8s::Error;

const AT_ONCE: usize = 8;

fn is_held(policy: &Value) -> bool {
    policy
        .list(&["metadata", "finalizers"])
        .iter()
        .any(|it| it == FINALIZER)
}

impl Configurations {
    /// Puts the finalizer on, or takes it off.
    pub(super) async fn hold(&self, run: &mut Run, holds: bool) -> Result<(), Error> {
        if run.loaded.object.is_none() || is_held(&run.stored) == holds {
            return Ok(());
        }
        let Some(stored) = self.read(&run.loaded).await? else {
            return Ok(());
        };
        let others = stored
            .list(&["metadata", "finalizers"])
            .iter()
            .filter(|it| *it != FINALIZER)
            .cloned();
        let finalizers: Value = others.chain(holds.then(|| FINALIZER.into())).collect();
        let metadata =
            json!({"resourceVersion": stored.resource_version(), "finalizers": finalizers});
        run.stored = self
            .context
            .cluster
            .patch_bypassing_policies(&ObjectId::from_object(&stored), metadata)
            .await?;
        Ok(())
    }

    pub(super) async fn prune_detached(
        &self,
        key: &str,
        run: &mut Run,
        policy: &ConfigurationPolicy,
    ) -> Result<(), Error> {
        let removals = run.report.detached(policy);
        let left = self.remove_all(key, run, &removals).await;
        // One that a finalizer holds has been told to go, and is no longer the policy's concern.
        for (id, _) in left.iter().filter(|(_, failure)| failure.is_none()) {
            run.report.release(id);
        }
        left.into_iter()
            .find_map(|(id, failure)| {
                Some(Error::Other(format!("cannot prune {id}: {}", failure?)))
            })
            .map_or(Ok(()), Err)
    }

    /// For a policy that is being deleted.
    pub(super) async fn finalize(
        &self,
        key: &str,
        run: &mut Run,
        policy: &ConfigurationPolicy,
    ) -> Result<Action, Error> {
        // Policies that go with their CRD were not deleted by anyone's choice.
        if is_held(&run.stored)
            && self
                .context
                .cluster
                .definition(Gvk::from_object(&run.stored))
                .await?
                .is_some()
        {
            let confirmed = self.confirm_creations(run).await;
            let removals = run.report.remains(policy);
            let left = self.remove_all(key, run, &removals).await;
            if self.must_stop(key, run) {
                return Ok(Action::Retry);
            }
            if !left.is_empty() {
                run.report
                    .note_lingering(&left.iter().map(|(id, _)| id.clone()).collect::<Vec<_>>());
                self.publish(key, run, policy).await?;
                return left
                    .into_iter()
                    .find_map(|(_, failure)| failure)
                    .map_or(Ok(Action::Retry), Err);
            }
            confirmed?;
        }
        self.hold(run, false).await.map(|()| Action::Done)
    }

    /// Gives the objects that are still there, each with the failure, if it could not be deleted.
    async fn remove_all(
        &self,
        key: &str,
        run: &mut Run,
        removals: &[Removal],
    ) -> Vec<(ObjectId, Option<Error>)> {
        let mut left = Vec::new();
        for some in removals.chunks(AT_ONCE) {
            if self.must_stop(key, run) {
                left.extend(
                    some.iter()
                        .map(|removal| (removal.id.clone(), Some(Error::other(STOPPED)))),
                );
                continue;
            }
            let results = join_all(
                some.iter()
                    .map(|removal| self.remove(key, removal))
                    .collect::<Vec<_>>(),
            )
            .await;
            for (Removal { id, .. }, result) in some.iter().zip(results) {
                match result {
                    Ok(true) => run.report.release(id),
                    Err(Error::UnknownKind(_)) if self.is_kind_gone(id).await => {
                        run.report.release(id)
                    }
                    other => left.push((id.clone(), other.err())),
                }
            }
        }
        left
    }

    /// One refused path proves nothing: an API server that is starting does not serve custom kinds
    /// yet.
    pub(super) async fn is_kind_gone(&self, id: &ObjectId) -> bool {
        let gvk = Gvk::new(&id.api_version, &id.kind);
        self.context
            .target
            .refresh_discovery()
            .await
            .is_ok_and(|discovery| discovery.find(gvk).is_none())
    }

    /// Whether the object is gone.
    async fn remove(&self, key: &str, Removal { id, uid }: &Removal) -> Result<bool, Error> {
        let target = &self.context.target;
        let is_meant = |found: &Value| uid.as_ref().is_none_or(|uid| uid == found.uid());
        let Some(found) = target.get(id).await?.filter(is_meant) else {
            return Ok(true);
        };
        if !found.at(&["metadata", "deletionTimestamp"]).is_null() {
            return Ok(false);
        }
        target
            .delete_with_propagation(id, &Revision::from_object(&found), None)
            .await?;
        self.context.count_write(key, "delete", id);
        Ok(target
            .get(id)
            .await?
            .is_none_or(|now| now.uid() != found.uid()))
    }
}
