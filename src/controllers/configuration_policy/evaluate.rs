//! Plans parts of a policy, and makes the writes in the plans.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use lintel_engine::model::PolicyId;
use lintel_engine::model::ocm::{ConfigurationPolicy, Interval};
use lintel_engine::ocm::write::{PendingWrite, Write, WriteError};
use lintel_engine::ocm::{Part, Plan, Report, RetryClass};
use lintel_expr::EvalContext;
use lintel_expr::lookup::Need;
use lintel_object::ObjectId;
use serde_json::Value;

use super::reads::{LiveReads, Watching};
use super::{ConfigurationController, Error, PolicyState, schedule};
use crate::k8s::{self, WriteMode, WriteOperation};

const MAX_CONCURRENT_WRITES: usize = 8;
/// The objects that were read for a batch of parts are all in memory until it is planned.
const MAX_BATCH_PARTS: usize = 500;
/// How often a part is planned in one reconcile if its object keeps changing between the read and
/// the write.
const MAX_ROUNDS: usize = 3;
/// No further round starts once an evaluation has taken this long.
const ROUNDS_TIME_LIMIT: Duration = Duration::from_secs(3);
/// How often a recreate tries to create its object, while the deleted one may still be terminating.
const MAX_RECREATE_ATTEMPTS: usize = 3;
const RECREATE_DELAY: Duration = Duration::from_secs(1);

fn watching(stored: &Value, policy: &ConfigurationPolicy) -> Watching {
    let watches_when = |is_compliant| *policy.intervals.for_state(is_compliant) == Interval::Watch;
    if schedule::interval(stored, policy) == Interval::Watch {
        Watching::Required
    } else if watches_when(true) || watches_when(false) {
        Watching::IfPossible
    } else {
        Watching::Never
    }
}

/// Returns the parts whose objects changed between the read and the write.
fn stale_parts(report: &Report, policy: &ConfigurationPolicy) -> Vec<Part> {
    let stale = report
        .errors()
        .filter(|(_, class, _)| *class == RetryClass::Stale)
        .map(|(part, ..)| part.clone());
    report.plannable_parts(stale, policy)
}

/// The code is 0 if the API server did not answer.
fn to_refusal(error: k8s::Error) -> WriteError {
    match error {
        k8s::Error::Api(status) => WriteError::Status {
            code: status.code,
            message: status.message,
        },
        other => WriteError::Status {
            code: 0,
            message: other.to_string(),
        },
    }
}

impl ConfigurationController {
    /// Evaluates and enforces `parts`, and merges the results into the policy's report.
    pub(super) async fn evaluate(
        &self,
        state: &mut PolicyState,
        policy: &ConfigurationPolicy,
        parts: Vec<Part>,
    ) {
        let started = Instant::now();
        let mut round = parts.clone();
        for _ in 0..MAX_ROUNDS {
            for batch in round.chunks(MAX_BATCH_PARTS) {
                let reads =
                    LiveReads::new(self, state.id().clone(), watching(&state.stored, policy));
                let mut plans = reads
                    .resolve(|cx| self.plan_parts(batch, &state.report, policy, cx))
                    .await;
                self.apply_plans(state, policy, &mut plans).await;
                for plan in plans {
                    state.report.merge(plan);
                }

                // Only a round over the whole policy makes changes obsolete. What a smaller round
                // has read may still be new to the other parts.
                if round == parts && parts == [Part::POLICY] {
                    self.dependencies
                        .discard_changes_up_to(state.id(), &reads.versions.lock());
                }
            }

            round = stale_parts(&state.report, policy);
            if round.is_empty() || started.elapsed() > ROUNDS_TIME_LIMIT || self.must_stop(state) {
                break;
            }
        }

        let errors = state.report.errors().map(|(_, class, _)| class).collect();
        state
            .schedule
            .record_evaluation(&parts, policy.digest, &errors, Instant::now());
        state.needs_publishing = true;
        let metrics = &self.context.metrics.configuration_policies;
        metrics.count_evaluation(&state.loaded.policy, started.elapsed());
    }

    /// Plans all parts. If any needs lookups, it returns the lookups of all of them together.
    fn plan_parts(
        &self,
        parts: &[Part],
        report: &Report,
        policy: &ConfigurationPolicy,
        cx: &EvalContext,
    ) -> Result<Vec<Plan>, Need> {
        let mut plans = Vec::new();
        let mut need = Need::default();
        for part in parts {
            match self.planner(policy, cx).plan(part, report) {
                Ok(plan) => plans.push(plan),
                Err(more) => need.add(more),
            }
        }
        need.or(plans)
    }

    /// Makes the writes of the plans in the order of their templates, and records each result in
    /// its plan.
    async fn apply_plans(
        &self,
        state: &mut PolicyState,
        policy: &ConfigurationPolicy,
        plans: &mut [Plan],
    ) {
        let mut writes: Vec<_> = plans.iter_mut().flat_map(Plan::take_writes).collect();
        if let Err(error) = self.record_creations(state, policy, &mut writes).await {
            let message = format!("cannot write the policy's status: {error}");
            let refusal = WriteError::Status { code: 0, message };
            let creations = writes.extract_if(.., |pending| {
                matches!(pending.write, Write::Create(_) | Write::Recreate { .. })
            });
            for creation in creations {
                creation.finish(Err(refusal.clone()));
            }
        }

        let mut by_template = BTreeMap::<_, Vec<PendingWrite>>::new();
        for pending in writes {
            by_template
                .entry(pending.template_index)
                .or_default()
                .push(pending);
        }
        for writes in by_template.into_values() {
            self.write_in_batches(state, writes).await;
        }
    }

    async fn write_in_batches(&self, state: &PolicyState, mut writes: Vec<PendingWrite<'_>>) {
        while !writes.is_empty() {
            if self.must_stop(state) {
                for pending in writes {
                    pending.finish(Err(WriteError::Changed(Error::Stopped.to_string())));
                }
                return;
            }

            let batch = writes.split_off(writes.len().saturating_sub(MAX_CONCURRENT_WRITES));
            let requests: Vec<_> = batch
                .iter()
                .map(|pending| self.write(state.id(), &pending.id, &pending.write))
                .collect();
            let results = join_all(requests).await;
            for (pending, result) in batch.into_iter().zip(results) {
                pending.finish(result);
            }
        }
    }

    /// Returns the stored object, or null after a delete.
    async fn write(
        &self,
        policy: &PolicyId,
        id: &ObjectId,
        write: &Write,
    ) -> Result<Value, WriteError> {
        let target = &self.context.target;
        let (verb, result) = match write {
            Write::Create(object) => (
                "create",
                target
                    .write(WriteOperation::Create, id, object, WriteMode::Strict)
                    .await,
            ),
            Write::Update(object) => (
                "update",
                target
                    .write(WriteOperation::Replace, id, object, WriteMode::Strict)
                    .await,
            ),
            Write::Delete { evaluated } => {
                let deleted = target.delete_with_propagation(id, evaluated, None).await;
                ("delete", deleted.map(|()| Value::Null))
            }
            Write::Recreate { evaluated, object } => {
                match target.delete_with_propagation(id, evaluated, None).await {
                    Ok(()) => ("create", self.create_after_delete(id, object).await),
                    Err(error) if error.is_conflict() => {
                        return Err(WriteError::Changed(error.to_string()));
                    }
                    Err(error) => return Err(WriteError::NotDeleted(error.to_string())),
                }
            }
        };
        let stored = result.map_err(to_refusal)?;
        self.context.count_write(&policy.qualified_name(), verb, id);
        Ok(stored)
    }

    async fn create_after_delete(
        &self,
        id: &ObjectId,
        object: &Value,
    ) -> Result<Value, k8s::Error> {
        let mut attempts = 1;
        loop {
            match self
                .context
                .target
                .write(WriteOperation::Create, id, object, WriteMode::Strict)
                .await
            {
                Err(error) if error.is_conflict() && attempts < MAX_RECREATE_ATTEMPTS => {}
                result => return result,
            }
            tokio::time::sleep(RECREATE_DELAY).await;
            attempts += 1;
        }
    }
}
