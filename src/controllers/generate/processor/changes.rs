//! Running the rules of an UpdateRequest for each of its changes that the cluster confirms.

use std::collections::{HashMap, HashSet};

use lintel_engine::eval::Request;
use lintel_engine::model::{Operation, Phase};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::Processor;
use super::decide::Outcome;
use crate::controllers::generate::error::Error;
use crate::controllers::generate::evaluate::LoadedPolicy;
use crate::controllers::generate::index::SyncedVersion;
use crate::controllers::generate::writer::{RuleFailures, RuleRun};
use crate::k8s;
use crate::update_requests::{Change, TriggerKey, UpdateRequest};

/// The progress of each rule for each change of one UpdateRequest. A retry skips finished steps.
#[derive(Default)]
pub struct Steps(HashMap<StepKey, Step>);

#[derive(PartialEq, Eq, Hash)]
struct StepKey {
    request_uid: String,
    rule: String,
}

#[derive(Default)]
struct Step {
    /// The rule's objects, once it has succeeded.
    objects: Option<Vec<ObjectId>>,
    /// The targets that a mutate-existing rule has patched so far.
    patched: HashSet<ObjectId>,
}

impl Steps {
    /// Returns the objects of all finished steps.
    pub fn objects(&self) -> Vec<&ObjectId> {
        self.0
            .values()
            .filter_map(|step| step.objects.as_ref())
            .flatten()
            .collect()
    }

    /// Drops the steps of changes that a bump has removed, which would otherwise accumulate.
    fn retain_changes_of(&mut self, work: &UpdateRequest) {
        self.0.retain(|key, _| {
            work.changes()
                .any(|change| change.request_uid() == key.request_uid)
        });
    }

    fn get_or_insert(&mut self, change: &Change, rule: &str) -> &mut Step {
        let key = StepKey {
            request_uid: change.request_uid().into(),
            rule: rule.into(),
        };
        self.0.entry(key).or_default()
    }
}

impl Processor {
    /// Runs the rules for every confirmed change, oldest first. A failed rule does not stop others.
    pub(super) async fn process_changes(
        &self,
        key: &TriggerKey,
        work: &UpdateRequest,
        loaded: LoadedPolicy<'_>,
        steps: &mut Steps,
        failures: &mut RuleFailures,
    ) -> Result<Outcome, Error> {
        steps.retain_changes_of(work);
        let mut outcome = Outcome::Processed;
        let mut errors = Vec::new();
        for change in work.changes() {
            let Some(raw_request) = self.confirm(work, change).await? else {
                outcome = Outcome::Unconfirmed;
                continue;
            };
            let mut request = Request::new(&raw_request).ok_or(Error::MissingOperation)?;
            request.kind = Gvk::new(&work.trigger.api_version, &work.trigger.kind);
            let is_caused_by_lintel = self.state.context.cluster.is_own_write(&raw_request);

            for rule in &loaded.policy.rules {
                if rule.phase() != Phase::Background || !change.rules.contains(&rule.name) {
                    continue;
                }
                let step = steps.get_or_insert(change, &rule.name);
                if step.objects.is_some() {
                    continue;
                }
                let run = RuleRun {
                    set: loaded.set,
                    policy: loaded.policy,
                    rule,
                    request,
                    drifted: &[],
                    has_fired: true,
                    is_caused_by_lintel,
                    candidates: None,
                };
                let result = self
                    .writer
                    .run_rule(&run, &mut step.patched, failures)
                    .await;
                match result.error {
                    Some(error) => errors.push(error),
                    None => step.objects = Some(result.objects),
                }
            }
            if request.operation == Operation::Create && subresource(change).is_empty() {
                self.mark_new_trigger_synced(key, &request);
            }
        }
        if !errors.is_empty() {
            return Err(Error::Rules(errors));
        }
        Ok(outcome)
    }

    /// Reads the trigger. If it shows that a change took effect, returns the request to evaluate.
    async fn confirm(
        &self,
        work: &UpdateRequest,
        change: &Change,
    ) -> Result<Option<Value>, k8s::Error> {
        let cluster = &self.state.context.cluster;
        let live = match cluster
            .read_trigger(&work.trigger, subresource(change))
            .await
        {
            // The trigger was deleted with its CRD.
            Err(k8s::Error::UnknownKind(_)) => Value::Null,
            result => result?,
        };
        let trigger_uid = work.trigger_uid.as_deref();
        Ok(change
            .before
            .confirm_effect(&change.request, trigger_uid, &live))
    }

    /// All downstream resources of a new trigger were just generated from its live state. This
    /// saves the synchronizer from reading the trigger again.
    fn mark_new_trigger_synced(&self, key: &TriggerKey, request: &Request) {
        self.state.index.lock().update(key, |set| {
            if set.trigger_version == SyncedVersion::Unverified {
                set.trigger_version = SyncedVersion::from_object(request.object);
                set.trigger.id.name = request.name().into();
            }
        });
    }
}

fn subresource(change: &Change) -> &str {
    change.request.text(&["subResource"])
}
