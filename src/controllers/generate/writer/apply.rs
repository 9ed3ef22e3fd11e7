//! Making one planned write.

use lintel_compare::compliance::{Compliance, Template};
use lintel_compare::diff;
use lintel_engine::eval::{Write, WriteKind};
use lintel_engine::model::Generation;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::decide::{self, Comparison, Owner, WriteDecision, writable_content};
use super::notify::{self, Verb};
use super::{RuleRun, Writer};
use crate::controllers::generate::error::Error;
use crate::controllers::generate::index::SyncedVersion;
use crate::controllers::generate::labels::{Evidence, Lineage};
use crate::controllers::generate::ledger::Destination;
use crate::controllers::generate::provenance::Provenance;
use crate::k8s::{self, BACKGROUND_MANAGER, Cluster, FIELD_MANAGER, WriteMode, WriteOperation};

/// A write of a generated object that is ready to be sent.
struct PreparedWrite<'a> {
    operation: WriteOperation,
    manager: &'static str,
    id: &'a ObjectId,
    desired: &'a Value,
    live: Option<&'a Value>,
}

impl PreparedWrite<'_> {
    async fn send(&self, cluster: &Cluster, mode: WriteMode) -> Result<Value, k8s::Error> {
        cluster
            .write_as(self.manager, self.operation, self.id, self.desired, mode)
            .await
    }
}

impl Writer {
    /// Replaces the target of a mutate-existing rule with its patched form.
    pub(super) async fn mutate(&self, run: &RuleRun<'_>, write: &Write) -> Result<(), Error> {
        let mut id = ObjectId::from_object(&write.object);
        if let WriteKind::Update {
            api_version,
            kind,
            subresource,
        } = &write.kind
        {
            id.api_version = api_version.clone();
            id.kind = format!("{kind}/{subresource}").trim_end_matches('/').into();
        }
        let context = &self.state.context;
        let manager = field_manager(run);
        let stored = context
            .cluster
            .write_as(
                manager,
                WriteOperation::Replace,
                &id,
                &write.object,
                WriteMode::Normal,
            )
            .await?;
        notify::object_written(context, run, Verb::Update, &stored);
        Ok(())
    }

    /// Creates or updates a downstream resource, unless that would change nothing. Returns its id.
    pub(super) async fn generate(
        &self,
        run: &RuleRun<'_>,
        planned: &Value,
        provenance: Provenance,
        source_version: SyncedVersion,
    ) -> Result<ObjectId, Error> {
        let state = &*self.state;
        let cluster = &state.context.cluster;
        let Some(generation) = run.rule.generation() else {
            return Ok(ObjectId::from_object(planned));
        };
        let resource = cluster.resource(Gvk::from_object(planned)).await?;
        let mut desired = desired_object(run, planned, &resource, provenance)?;
        let id = ObjectId::from_object(&desired);

        let live = cluster.get(&id).await?;
        // An UpdateRequest may have written it from a newer trigger than this run has read.
        if run.evidence() == Evidence::Labels && state.index.lock().is_generated(&id) {
            return Ok(id);
        }
        if let Some(live) = &live
            && !self.may_overwrite(run, generation, live, &desired)
        {
            return Ok(id);
        }
        let operation = decide::choose_operation(generation, live.as_ref());
        decide::prepare_for(operation, &mut desired, live.as_ref());
        let write = PreparedWrite {
            operation,
            manager: field_manager(run),
            id: &id,
            desired: &desired,
            live: live.as_ref(),
        };
        let comparison = self.compare(&write).await?;

        // The ledger is written first, so that no downstream resource exists without a record.
        let destination = Destination {
            resource: &resource,
            namespace: &id.namespace,
        };
        state
            .ledger
            .record(run.policy, run.rule, Some(destination))
            .await?;

        let has_drifted = run.drifted.contains(&id);
        let allow_repair = || self.repair_backoff.try_repair(&id);
        let stored = match decide::decide_write(comparison, has_drifted, allow_repair) {
            WriteDecision::UpToDate => live,
            WriteDecision::Write => self.send(run, &write, provenance).await?,
            WriteDecision::BackOff(fields) => return Err(Error::RepairBackoff { fields }),
        };
        if let Some(stored) = stored {
            state
                .generated
                .remember(&id, Some(stored.uid()), provenance);
            if generation.synchronize
                && let Some(lineage) = Lineage::from_labels(&desired)
            {
                let mut index = state.index.lock();
                index.mark_synced(&stored, lineage, run.evidence(), source_version);
            }
        }
        Ok(id)
    }

    fn may_overwrite(
        &self,
        run: &RuleRun,
        generation: &Generation,
        live: &Value,
        desired: &Value,
    ) -> bool {
        if !run.policy.semantics().updates_own_downstream {
            return generation.synchronize;
        }
        // Removing the labels of a synchronized object is a change like any other.
        let is_synchronized = Lineage::from_labels(desired).is_some_and(|lineage| {
            let index = self.state.index.lock();
            index.is_member(
                &lineage.key(run.evidence()),
                &ObjectId::from_object(desired),
            )
        });
        let owner = if is_synchronized {
            Owner::ThisTrigger
        } else {
            Owner::from_labels(live, desired)
        };
        owner.allows_update(generation, run.has_fired)
    }

    /// Finds the fields that a write would change. It uses a dry run, because only the API server
    /// can tell its own defaults from fields that someone added.
    async fn compare(&self, write: &PreparedWrite<'_>) -> Result<Comparison, Error> {
        let Some(live) = write.live else {
            return Ok(Comparison::Absent);
        };
        let desired_content = writable_content(write.desired);
        let live_content = writable_content(live);
        if desired_content == live_content {
            return Ok(Comparison::Exists(Vec::new()));
        }

        let differences = match write
            .send(&self.state.context.cluster, WriteMode::DryRun)
            .await
        {
            Ok(result) => diff(&live_content, &writable_content(&result)),
            // The API server may have filled in fields that cannot be removed again. Then only the
            // fields that the rule sets are compared.
            Err(error) if error.is_invalid() => {
                let template = Template {
                    definition: desired_content,
                    compliance: Compliance::MustHave,
                    metadata_compliance: Compliance::MustHave,
                };
                template.differences(live).map_err(Error::Compare)?
            }
            Err(error) => return Err(error.into()),
        };
        let paths = differences
            .iter()
            .map(|difference| difference.path.to_string());
        Ok(Comparison::Exists(paths.collect()))
    }

    /// Makes the write. Returns the stored object, or `None` if its namespace is being deleted.
    async fn send(
        &self,
        run: &RuleRun<'_>,
        write: &PreparedWrite<'_>,
        provenance: Provenance,
    ) -> Result<Option<Value>, k8s::Error> {
        // The write can trigger rules before its response arrives, so it is remembered first.
        let generated = &self.state.generated;
        generated.remember(write.id, write.live.map(Value::uid), provenance);

        match write
            .send(&self.state.context.cluster, WriteMode::Normal)
            .await
        {
            Ok(stored) => {
                let verb = match write.live {
                    Some(_) => Verb::Update,
                    None => Verb::Create,
                };
                notify::object_written(&self.state.context, run, verb, &stored);
                Ok(Some(stored))
            }
            Err(error) => {
                generated.forget(write.id);
                if error.is_namespace_terminating() {
                    return Ok(None);
                }
                Err(error)
            }
        }
    }
}

fn field_manager(run: &RuleRun) -> &'static str {
    match run.policy.namespace {
        Some(_) => FIELD_MANAGER,
        None => BACKGROUND_MANAGER,
    }
}

/// Returns a planned object in the form that the API server accepts for its `resource`.
fn desired_object(
    run: &RuleRun,
    planned: &Value,
    resource: &k8s::Resource,
    provenance: Provenance,
) -> Result<Value, Error> {
    let mut desired = planned.clone();
    decide::set_depth_annotation(&mut desired, provenance.depth);
    if !resource.namespaced {
        if run.policy.namespace.is_some() {
            return Err(Error::ClusterScopedDownstream);
        }
        desired.remove_at(&["metadata"], "namespace");
    }
    decide::stringify_metadata(&mut desired);
    Ok(desired)
}
