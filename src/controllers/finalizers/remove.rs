//! Looks up the owners that an object's finalizers name, and removes the orphaned finalizers.

use std::collections::HashSet;

use jiff::Timestamp;
use lintel_engine::dialect::finalizer::FinalizerPolicy;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::decide::{self, Finalizers, ObjectAction, Observation};
use super::state::PolicyState;
use super::{Error, EventReason, FinalizerController, gvk};
use crate::k8s;

const MAX_PATCH_ATTEMPTS: usize = 10;
/// How many finalizers of one object are listed in the status and in events. Without a limit,
/// anyone who can write the object could make the status too large to store.
const MAX_FINALIZERS_SHOWN: usize = 10;

/// What is known about the owners during one step.
struct Owners {
    /// The UID that their CRD had before any owner was read.
    crd_uid: String,
    /// The owners that were found. A missing owner is never cached, and is read again for each
    /// object.
    existing: HashSet<ObjectId>,
}

impl FinalizerController {
    /// An error for one object is recorded in `state`, and does not stop the others.
    pub(super) async fn process_objects(
        &self,
        stored: &Value,
        policy: &FinalizerPolicy,
        objects: Vec<Value>,
        state: &mut PolicyState,
    ) -> Result<(), Error> {
        if !objects.iter().any(|object| policy.concerns(object)) {
            for object in &objects {
                state.forget_object(&ObjectId::from_object(object));
            }
            return Ok(());
        }

        let mut owners = Owners {
            crd_uid: self.owner_crd_uid(policy).await?,
            existing: HashSet::new(),
        };
        for object in objects {
            match self
                .process_object(stored, policy, object.clone(), &mut owners)
                .await
            {
                Ok(orphaned) => self.record(stored, policy, &object, orphaned, state),
                Err(error) if self.must_stop(stored) => return Err(error),
                Err(error) => {
                    state.record_failure(format!("{}: {error}", ObjectId::from_object(&object)));
                }
            }
        }
        Ok(())
    }

    /// Puts an object's orphaned finalizers into the state, the metrics and events.
    fn record(
        &self,
        stored: &Value,
        policy: &FinalizerPolicy,
        object: &Value,
        mut orphaned: Vec<String>,
        state: &mut PolicyState,
    ) {
        let id = ObjectId::from_object(object);
        let count = orphaned.len() as u64;
        orphaned.truncate(MAX_FINALIZERS_SHOWN);
        let names = orphaned.join(", ");

        if orphaned.is_empty() {
            state.forget_object(&id);
        } else if policy.enforces() {
            state.record_removal(&id, orphaned, count, Timestamp::now());
            let removed = &self.context.metrics.finalizers_removed;
            removed.with_label_values(&[stored.name()]).inc_by(count);
            let note = format!("removed {names} from {id}, as the owner is gone");
            self.emit(stored, Some(object), EventReason::FinalizerRemoved, note);
        } else if state.record_orphan(&id, orphaned) {
            let note = format!("would remove {names} from {id}, as the owner is gone");
            self.emit(stored, Some(object), EventReason::FinalizerOrphaned, note);
        }
    }

    /// Returns the finalizers that were removed, or that `enforce` would remove.
    async fn process_object(
        &self,
        stored: &Value,
        policy: &FinalizerPolicy,
        mut object: Value,
        owners: &mut Owners,
    ) -> Result<Vec<String>, Error> {
        let cluster = &self.context.cluster;
        let id = ObjectId::from_object(&object);
        for _ in 0..MAX_PATCH_ATTEMPTS {
            if !policy.concerns(&object) {
                return Ok(Vec::new());
            }
            let finalizers = self.classify_finalizers(policy, &object, owners).await?;
            // The CRD is read after the owners, to show that it existed while they were missing.
            let is_owner_crd_replaced = !finalizers.orphaned.is_empty()
                && self.owner_crd_uid(policy).await? != owners.crd_uid;
            let observation = Observation {
                resource_version: object.resource_version(),
                finalizers: &finalizers,
                is_owner_crd_replaced,
                must_stop: self.must_stop(stored),
            };
            let metadata = match decide::object_action(policy, &observation) {
                ObjectAction::OwnerCrdReplaced => return Err(Error::OwnerCrdReplaced),
                ObjectAction::Stop => return Err(Error::Stopped),
                ObjectAction::Leave => return Ok(finalizers.orphaned),
                ObjectAction::PatchMetadata(metadata) => metadata,
            };

            match cluster.patch_bypassing_policies(&id, metadata).await {
                Ok(_) => return Ok(finalizers.orphaned),
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => return Err(Error::Patch(error)),
            }
            match cluster.get(&id).await? {
                Some(current) => object = current,
                None => return Ok(Vec::new()),
            }
        }
        Err(Error::TooManyConflicts)
    }

    async fn classify_finalizers(
        &self,
        policy: &FinalizerPolicy,
        object: &Value,
        owners: &mut Owners,
    ) -> Result<Finalizers, Error> {
        let mut finalizers = Finalizers::default();
        for finalizer in object.list(&["metadata", "finalizers"]) {
            let finalizer = finalizer.text(&[]);
            if !finalizers.is_at_limit()
                && self
                    .is_orphaned(policy, finalizer, object.namespace(), owners)
                    .await?
            {
                finalizers.orphaned.push(finalizer.into());
            } else {
                finalizers.kept.push(finalizer.into());
            }
        }
        Ok(finalizers)
    }

    /// Whether a finalizer names at least one possible owner, and a live read finds none of them.
    async fn is_orphaned(
        &self,
        policy: &FinalizerPolicy,
        finalizer: &str,
        namespace: &str,
        owners: &mut Owners,
    ) -> Result<bool, Error> {
        let cluster = &self.context.cluster;
        let names = policy.owners_named(finalizer);
        let owner_kind = policy.owner();
        for name in &names {
            let resource = cluster.resource(gvk(&owner_kind)).await?;
            let owner = ObjectId {
                name: (*name).into(),
                ..resource.scope(namespace)
            };
            if owners.existing.contains(&owner) || cluster.get(&owner).await?.is_some() {
                owners.existing.insert(owner);
                return Ok(false);
            }
        }
        Ok(!names.is_empty())
    }

    /// Returns the UID of the owners' CRD, or `""` for a kind without a CRD.
    ///
    /// A CRD that is missing or being deleted is an error. Its objects disappear with it, which
    /// must not be taken for a user deleting them.
    async fn owner_crd_uid(&self, policy: &FinalizerPolicy) -> Result<String, k8s::Error> {
        let owner_kind = policy.owner();
        match self.context.cluster.definition(gvk(&owner_kind)).await? {
            Some(crd) => Ok(crd.uid().into()),
            None => {
                let ObjectId {
                    api_version, kind, ..
                } = owner_kind;
                Err(k8s::Error::UnknownKind(format!("{api_version} {kind}")))
            }
        }
    }
}
