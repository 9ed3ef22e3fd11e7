//! Tracks which objects a policy has created, even if lintel stops before the API server answers.
//!
//! The status names each object before it is created, and the object is annotated with the policy's
//! UID. An object counts as created by the policy only if both agree. Someone else may have created
//! the object meanwhile, and anyone can copy an annotation.

use lintel_compare::compliance::CREATED_BY;
use lintel_engine::model::ocm::{ConfigurationPolicy, Pruning};
use lintel_engine::ocm::write::{PendingWrite, Write};
use lintel_object::Fields;
use serde_json::Value;

use super::{ConfigurationController, Error, PolicyState, decide};
use crate::k8s;

impl ConfigurationController {
    /// Annotates the objects that `writes` will create, and names them in the status. If this
    /// fails, they must not be created.
    pub(super) async fn record_creations(
        &self,
        state: &mut PolicyState,
        policy: &ConfigurationPolicy,
        writes: &mut [PendingWrite<'_>],
    ) -> Result<(), k8s::Error> {
        if policy.pruning == Pruning::None || !state.loaded.is_stored() {
            return Ok(());
        }

        let mut has_creations = false;
        for pending in writes {
            let object = match &mut pending.write {
                Write::Create(object) => object,
                // Recreating someone else's object does not make it the policy's.
                Write::Recreate { evaluated, object }
                    if state.report.has_created(&pending.id, &evaluated.uid) =>
                {
                    object
                }
                _ => continue,
            };
            if policy.pruning == Pruning::DeleteIfCreated {
                let annotations = object.map_mut(&["metadata", "annotations"]);
                annotations.insert(CREATED_BY.into(), state.stored.uid().into());
            }
            state.report.expect_creation(&pending.id);
            has_creations = true;
        }

        if has_creations {
            let related = state.report.related_objects(policy, &state.stored);
            let status = Value::from_iter([("relatedObjects", related)]).to_string();
            self.write_status(state, &status).await?;
        }
        Ok(())
    }

    /// Reads the objects whose creation has no known result. One that cannot be read stays
    /// unconfirmed, and the last such error is returned.
    pub(super) async fn confirm_creations(&self, state: &mut PolicyState) -> Result<(), Error> {
        let mut result = Ok(());
        for id in state.report.unconfirmed_creations() {
            let live = match self.context.target.get(&id).await {
                Ok(live) => live,
                Err(k8s::Error::UnknownKind(_)) if self.is_kind_gone(&id).await => None,
                Err(cause) => {
                    result = Err(Error::ConfirmCreation {
                        id: id.into(),
                        cause,
                    });
                    continue;
                }
            };
            let created_uid = decide::uid_if_created_by(state.stored.uid(), live.as_ref());
            state.report.confirm_creation(&id, created_uid);
            state.needs_publishing = true;
        }
        result
    }
}
