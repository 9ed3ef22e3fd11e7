//! Taking the finalizers of owners that are gone off one object.

use std::collections::HashSet;

use lintel_engine::dialect::finalizer::FinalizerPolicy;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::{Finalizers, MAX_FINALIZERS_SHOWN, Sweep};
use crate::events::{Event, reference_to};
use crate::k8s::Error;

const MAX_CONFLICTS: usize = 10;
/// Of one object in one visit, as each costs a request. The write brings the object back for the
/// rest.
const MAX_ORPHANED: usize = 100;

/// What is known of the owners, for one page of objects.
struct Owners {
    /// The UID of their CRD before any of them was read.
    definition: String,
    /// That an owner is gone is not remembered, but asked anew for each object.
    living: HashSet<ObjectId>,
}

impl Finalizers {
    /// An object that fails does not stop the others.
    pub(super) async fn free_all(
        &self,
        stored: &Value,
        policy: &FinalizerPolicy,
        objects: Vec<Value>,
        sweep: &mut Sweep,
    ) -> Result<(), Error> {
        if !objects.iter().any(|object| policy.concerns(object)) {
            for object in &objects {
                sweep.orphans.remove(&ObjectId::from_object(object));
            }
            return Ok(());
        }
        let mut owners = Owners {
            definition: self.owners_definition(policy).await?,
            living: HashSet::new(),
        };
        for object in objects {
            let id = ObjectId::from_object(&object);
            let mut finalizers = match self.free(stored, policy, object.clone(), &mut owners).await
            {
                Ok(finalizers) => finalizers,
                Err(error) if self.must_stop(stored) => return Err(error),
                Err(error) => {
                    sweep
                        .failure
                        .get_or_insert_with(|| format!("{id}: {error}"));
                    continue;
                }
            };
            let count = finalizers.len() as u64;
            finalizers.truncate(MAX_FINALIZERS_SHOWN);
            let before = sweep.orphans.remove(&id);
            let names = finalizers.join(", ");
            if finalizers.is_empty() {
                continue;
            } else if policy.enforces() {
                let time = format!("{:.0}", jiff::Timestamp::now());
                sweep
                    .removed
                    .push_front(json!({"object": id, "finalizers": finalizers, "time": time}));
                sweep.removed_count += count;
                self.context
                    .metrics
                    .finalizers_removed
                    .with_label_values(&[stored.name()])
                    .inc_by(count);
                self.announce(
                    stored,
                    Some(&object),
                    "FinalizerRemoved",
                    format!("removed {names} from {id}, as the owner is gone"),
                );
                continue;
            } else if before.as_ref() != Some(&finalizers) {
                self.announce(
                    stored,
                    Some(&object),
                    "FinalizerOrphaned",
                    format!("would remove {names} from {id}, as the owner is gone"),
                );
            }
            if sweep.pages.is_some() {
                sweep.listed.insert(id.clone());
            }
            sweep.orphans.insert(id, finalizers);
        }
        Ok(())
    }

    /// Gives the finalizers that were removed, or would be.
    async fn free(
        &self,
        stored: &Value,
        policy: &FinalizerPolicy,
        mut object: Value,
        owners: &mut Owners,
    ) -> Result<Vec<String>, Error> {
        let cluster = &self.context.cluster;
        let id = ObjectId::from_object(&object);
        for _ in 0..MAX_CONFLICTS {
            if !policy.concerns(&object) {
                return Ok(Vec::new());
            }
            let mut orphaned = Vec::new();
            let mut kept = Vec::new();
            for finalizer in object
                .list(&["metadata", "finalizers"])
                .iter()
                .map(|it| it.text(&[]))
            {
                let is_orphaned = orphaned.len() < MAX_ORPHANED
                    && self
                        .are_gone(
                            policy,
                            &id,
                            policy.owners_named(finalizer),
                            &mut owners.living,
                        )
                        .await?;
                if is_orphaned {
                    &mut orphaned
                } else {
                    &mut kept
                }
                .push(finalizer.to_owned());
            }
            if !orphaned.is_empty() && self.owners_definition(policy).await? != owners.definition {
                return Err(Error::other(
                    "the CRD of the owners was removed during the sweep",
                ));
            }
            if !policy.enforces() || orphaned.is_empty() && policy.mark_annotation.is_none() {
                return Ok(orphaned);
            }
            if self.must_stop(stored) {
                return Err(Error::other("the policy has changed, or lintel is paused"));
            }
            // The version keeps whatever another writer has added since.
            let mut metadata =
                json!({"resourceVersion": object.resource_version(), "finalizers": kept});
            if let Some(key) = policy
                .mark_annotation
                .as_ref()
                .filter(|_| orphaned.len() < MAX_ORPHANED)
            {
                metadata
                    .map_mut(&[])
                    .insert("annotations".into(), json!({key: "true"}));
            }
            match cluster.patch_bypassing_policies(&id, metadata).await {
                Err(error) if error.is_conflict() || error.is_not_found() => {
                    object = cluster.get(&id).await?.unwrap_or_default()
                }
                written => return written.map(|_| orphaned),
            }
            if object.is_null() {
                return Ok(Vec::new());
            }
        }
        Err(Error::other("it keeps changing"))
    }

    /// False if there are no `names`.
    async fn are_gone(
        &self,
        policy: &FinalizerPolicy,
        object: &ObjectId,
        names: Vec<&str>,
        living: &mut HashSet<ObjectId>,
    ) -> Result<bool, Error> {
        let cluster = &self.context.cluster;
        let kind = policy.owner();
        let gvk = Gvk::new(&kind.api_version, &kind.kind);
        for name in &names {
            let owner = ObjectId {
                name: name.to_string(),
                ..cluster.resource(gvk).await?.scope(&object.namespace)
            };
            if living.contains(&owner) || cluster.get(&owner).await?.is_some() {
                living.insert(owner);
                return Ok(false);
            }
        }
        Ok(!names.is_empty())
    }

    /// The UID of the owners' CRD, or nothing for a kind without one. Owners that go with their CRD
    /// were not deleted by anyone's choice, so a CRD that is going is an error.
    async fn owners_definition(&self, policy: &FinalizerPolicy) -> Result<String, Error> {
        let ObjectId {
            api_version, kind, ..
        } = policy.owner();
        match self
            .context
            .cluster
            .definition(Gvk::new(&api_version, &kind))
            .await?
        {
            Some(definition) => Ok(definition.uid().into()),
            None => Err(Error::UnknownKind(format!("{api_version} {kind}"))),
        }
    }

    pub(super) fn announce(
        &self,
        stored: &Value,
        object: Option<&Value>,
        reason: &'static str,
        note: String,
    ) {
        tracing::info!(policy = stored.name(), reason, "{note}");
        let regarding = &reference_to(stored);
        let related = object.map(reference_to);
        let event = Event {
            reason,
            action: "Sweep",
            regarding,
            related: related.as_ref(),
            note,
        };
        self.context.events.emit_as(
            "finalizers",
            &event,
            reason != "FinalizerRemoved",
            &self.context.settings.borrow(),
        );
    }
}
