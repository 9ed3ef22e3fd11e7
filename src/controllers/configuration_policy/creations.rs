//! Knowing which objects a policy created, even if lintel stops before it hears the API server's
//! answer.
//!
//! The status names each object before it is created, and the object carries the policy's UID. It
//! takes both to count as the policy's: someone else may have created the object meanwhile, and
//! anyone can copy an annotation.

use lintel_compare::compliance::CREATED_BY;
use lintel_engine::dialect::ocm::{ConfigurationPolicy, Pruning};
use lintel_engine::ocm::write::{Pending, Write};
use lintel_object::Fields;
use serde_json::json;

use super::{Configurations, Run};
use crate::k8s::Error;

impl Configurations {
    /// If this fails, the objects must not be created.
    pub(super) async fn record_creations(
        &self,
        run: &mut Run,
        policy: &ConfigurationPolicy,
        writes: &mut [Pending<'_>],
    ) -> Result<(), Error> {
        if policy.pruning == Pruning::None || run.loaded.object.is_none() {
            return Ok(());
        }
        let mut has_creations = false;
        for pending in writes {
            let object = match &mut pending.write {
                Write::Create(object) => object,
                Write::Recreate { evaluated, object }
                    if run.report.has_created(&pending.id, &evaluated.uid) =>
                {
                    object
                }
                _ => continue,
            };
            if policy.pruning == Pruning::DeleteIfCreated {
                object
                    .map_mut(&["metadata", "annotations"])
                    .insert(CREATED_BY.into(), run.stored.uid().into());
            }
            run.report.expect_creation(&pending.id);
            has_creations = true;
        }
        if has_creations {
            let related = run.report.related_objects(policy, &run.stored);
            self.write_status(run, &json!({"relatedObjects": related}))
                .await?;
        }
        Ok(())
    }

    /// Finds out what became of the creations whose result is not known. One that cannot be read
    /// stays unconfirmed.
    pub(super) async fn confirm_creations(&self, run: &mut Run) -> Result<(), Error> {
        let mut outcome = Ok(());
        for id in run.report.unconfirmed() {
            let found = match self.context.target.get(&id).await {
                Ok(found) => found,
                Err(Error::UnknownKind(_)) if self.is_kind_gone(&id).await => None,
                Err(error) => {
                    outcome = Err(Error::Other(format!(
                        "cannot tell whether {id} was created: {error}"
                    )));
                    continue;
                }
            };
            let own = found
                .filter(|it| it.text(&["metadata", "annotations", CREATED_BY]) == run.stored.uid());
            run.report.confirm(&id, own.as_ref().map(Fields::uid));
            run.is_unpublished = true;
        }
        outcome
    }
}
