//! Turns a report into a ConfigurationPolicy's `status`, in upstream's format.

use lintel_expr::lookup::Need;
use lintel_object::{Fields, digest};
use serde_json::{Value, json};

use super::events::{compliance_message, truncate};
use super::message::{COMPLIANT, Condition, compliance_state, summarize};
use super::{Part, Planner, Report};
use crate::model::ocm::{ConfigurationPolicy, Interval};

const MAX_HISTORY_ENTRIES: usize = 10;
/// The limit for a policy with its status. etcd accepts 1.5 MiB, and the rest of that is left for
/// `managedFields`.
const MAX_POLICY_BYTES: usize = 1_300_000;
/// The limit for the messages of all conditions together.
const MAX_CONDITION_MESSAGES_BYTES: usize = 300_000;

/// A value of `status.compliancyDetails`: one entry for each template.
type Details = Vec<Value>;

/// One write of the status.
#[derive(Debug)]
pub struct StatusUpdate {
    pub status: Value,
    /// The compliance message, if an event is due because a condition, the compliance state or the
    /// generation has changed.
    pub event: Option<String>,
    /// Whether the status differs from the previous one in more than `lastEvaluated`.
    pub has_changes: bool,
    /// How many objects that pruning needs did not fit in the status. The report still has them,
    /// but they would be forgotten at a restart.
    pub unrecorded_count: usize,
}

impl Report {
    /// Builds only `relatedObjects`, to replace that field in the status of `document`.
    pub fn related_objects(&self, policy: &ConfigurationPolicy, document: &Value) -> Vec<Value> {
        let details = document.at(&["status", "compliancyDetails"]);
        self.related_status(policy, free_bytes(document, details))
            .entries
    }
}

/// The `compliancyDetails` of one status that is to be written.
pub struct StatusStep(Details);

/// The status that an update replaces.
#[derive(Clone, Copy)]
pub struct PreviousStatus<'a> {
    /// Its `relatedObjects` are not read, so the caller need not keep that long list.
    pub status: &'a Value,
    /// From [`related_digest`].
    pub related_digest: u64,
}

/// A hash of the `relatedObjects` of a status.
pub fn related_digest(status: &Value) -> u64 {
    digest(status.get("relatedObjects"))
}

impl Planner<'_> {
    /// Returns all the updates of [`Self::status_steps`], as if each had been written.
    pub fn status_updates(
        self,
        report: &Report,
        document: &Value,
    ) -> Result<Vec<StatusUpdate>, Need> {
        let mut updates: Vec<StatusUpdate> = Vec::new();
        for step in self.status_steps(report, document) {
            let status = match updates.last() {
                Some(update) => &update.status,
                None => document.at(&["status"]),
            };
            let previous = PreviousStatus {
                status,
                related_digest: related_digest(status),
            };
            updates.push(self.status_update(report, document, previous, &step)?);
        }
        Ok(updates)
    }

    /// Returns the statuses to write, in order, to the policy's stored `document`. There is more
    /// than one after enforcement, which reports the violation before the result of the write.
    pub fn status_steps(self, report: &Report, document: &Value) -> Vec<StatusStep> {
        let stored_details = document.list(&["status", "compliancyDetails"]);
        let steps = self.details_by_step(report, stored_details);
        steps.into_iter().map(StatusStep).collect()
    }

    /// Returns the `compliancyDetails` of each status to write, without timestamps.
    fn details_by_step(self, report: &Report, stored: &[Value]) -> Vec<Details> {
        let Some(policy_entry) = report.entries.get(&Part::POLICY) else {
            return Vec::new();
        };
        if let Some(error) = policy_entry.outcome() {
            let condition = summarize("", error.steps.iter().map(|step| (error, step)));
            return vec![vec![self.build_detail(condition, 1)]];
        }
        let template_count = report.templates.len();
        if template_count == 0 {
            let condition = Condition {
                is_compliant: true,
                reason: "No object templates".into(),
                message: format!(
                    "{} contains no object templates to check, and thus has no violations",
                    self.policy.name
                ),
            };
            return vec![vec![self.build_detail(condition, 1)]];
        }

        let stored: Details = stored
            .iter()
            .take(template_count)
            .map(without_timestamps)
            .collect();
        let mut steps_by_template = Vec::new();
        for (index, template) in report.templates.iter().enumerate() {
            let mut steps: Vec<_> = report
                .conditions(index, template)
                .into_iter()
                .map(|condition| self.build_detail(condition, template_count))
                .collect();
            // If the status already reports the final failure, repeating the steps before it would
            // make the status flap at each evaluation.
            if let Some(last) = steps.last()
                && !is_compliant(last)
                && stored.get(index) == Some(last)
            {
                steps.drain(..steps.len() - 1);
            }
            steps_by_template.push(steps);
        }
        sequence_steps(&steps_by_template, &stored)
    }

    /// Builds one entry of `compliancyDetails`. All `detail_count` entries get an equal share of
    /// the space for messages.
    fn build_detail(self, condition: Condition, detail_count: usize) -> Value {
        let is_compliant = condition.is_compliant;
        let state = compliance_state(is_compliant);
        let max_bytes = MAX_CONDITION_MESSAGES_BYTES / detail_count;
        let mut message = truncate(condition.message, max_bytes);
        if *self.policy.intervals.for_state(is_compliant) == Interval::Never {
            message += &format!(
                ". This policy will not be evaluated again due to spec.evaluationInterval.{} \
                 being set to \"never\".",
                state.to_lowercase()
            );
        }

        let condition_type = if is_compliant {
            "notification"
        } else {
            "violation"
        };
        let mut fields = json!({"type": condition_type, "status": "True", "message": message});
        if !condition.reason.is_empty() {
            set_field(&mut fields, "reason", condition.reason);
        }
        json!({"Compliant": state, "Validity": {}, "conditions": [fields]})
    }

    /// Builds the whole status for one step.
    pub fn status_update(
        self,
        report: &Report,
        document: &Value,
        previous: PreviousStatus,
        step: &StatusStep,
    ) -> Result<StatusUpdate, Need> {
        let PreviousStatus {
            status: previous,
            related_digest: previous_related,
        } = previous;
        let mut details = step.0.clone();
        let now = self.cx.now;
        let timestamp = format!("{now:.0}");
        let previous_details = previous.list(&["compliancyDetails"]);
        set_transition_times(&mut details, previous_details, &timestamp);

        let state = if document.at(&["metadata", "deletionTimestamp"]).is_null() {
            compliance_state(details.iter().all(is_compliant))
        } else {
            "Terminating"
        };
        let mut status = json!({
            "compliant": state,
            "compliancyDetails": details,
            "lastEvaluated": timestamp,
        });
        if let Some(generation) = document.at(&["metadata"]).get("generation") {
            set_field(&mut status, "lastEvaluatedGeneration", generation.clone());
        }
        let related = report.related_status(self.policy, free_bytes(document, &status));
        if !related.entries.is_empty() {
            set_field(&mut status, "relatedObjects", related.entries);
        }

        let has_changed = |status: &Value, field: &str| status.get(field) != previous.get(field);
        let is_event_due = has_changed(&status, "compliant")
            || has_changed(&status, "compliancyDetails")
            || has_changed(&status, "lastEvaluatedGeneration");

        let message = compliance_message(self, document, &status)?;
        let mut history = previous.list(&["history"]).to_vec();
        let is_new_message = history
            .first()
            .is_none_or(|latest| latest.text(&["message"]) != message);
        if is_event_due || is_new_message {
            let entry = json!({"lastTimestamp": format!("{now:.6}"), "message": message});
            history.insert(0, entry);
            history.truncate(MAX_HISTORY_ENTRIES);
        }
        set_field(&mut status, "history", history);

        Ok(StatusUpdate {
            has_changes: is_event_due
                || has_changed(&status, "history")
                || related_digest(&status) != previous_related,
            status,
            event: is_event_due.then_some(message),
            unrecorded_count: related.unrecorded_count,
        })
    }
}

/// Arranges the steps of all templates into a sequence of statuses. The last one has the final step
/// of every template.
fn sequence_steps(steps_by_template: &[Vec<Value>], stored: &[Value]) -> Vec<Details> {
    let final_details: Details = steps_by_template
        .iter()
        .filter_map(|steps| steps.last().cloned())
        .collect();
    let intermediate_count: usize = steps_by_template
        .iter()
        .map(|steps| steps.len().saturating_sub(1))
        .sum();

    // The history could not hold a status for each step, so all violations share one.
    if intermediate_count >= MAX_HISTORY_ENTRIES {
        let first_details = steps_by_template
            .iter()
            .filter_map(|steps| steps.first().cloned())
            .collect();
        return vec![first_details, final_details];
    }

    // While one template goes through its steps, earlier templates show their final result, and
    // later templates still show their stored one.
    let mut sequence = Vec::new();
    for (index, steps) in steps_by_template.iter().enumerate() {
        let Some((_, intermediate_steps)) = steps.split_last() else {
            continue;
        };
        for step in intermediate_steps {
            let earlier = final_details.iter().take(index);
            let later = stored.iter().skip(index + 1);
            sequence.push(earlier.chain([step]).chain(later).cloned().collect());
        }
    }
    sequence.push(final_details);
    sequence
}

/// Sets each `lastTransitionTime`. An entry that has not changed keeps its previous time.
fn set_transition_times(details: &mut [Value], previous_details: &[Value], timestamp: &str) {
    for (index, detail) in details.iter_mut().enumerate() {
        match previous_details.get(index) {
            Some(previous) if without_timestamps(previous) == *detail => *detail = previous.clone(),
            _ => {
                for condition in conditions_mut(detail) {
                    set_field(condition, "lastTransitionTime", timestamp);
                }
            }
        }
    }
}

/// The space that is left for `relatedObjects`, beside the policy and the rest of its status.
fn free_bytes(document: &Value, rest_of_status: &Value) -> usize {
    let used = document.at(&["spec"]).to_string().len()
        + document.at(&["metadata"]).to_string().len()
        + rest_of_status.to_string().len();
    MAX_POLICY_BYTES.saturating_sub(used)
}

fn set_field(map: &mut Value, field: &str, value: impl Into<Value>) {
    map.map_mut(&[]).insert(field.into(), value.into());
}

fn is_compliant(detail: &Value) -> bool {
    detail.text(&["Compliant"]) == COMPLIANT
}

fn conditions_mut(detail: &mut Value) -> &mut [Value] {
    match detail.get_mut("conditions") {
        Some(Value::Array(conditions)) => conditions,
        _ => &mut [],
    }
}

fn without_timestamps(detail: &Value) -> Value {
    let mut detail = detail.clone();
    for condition in conditions_mut(&mut detail) {
        condition.remove_at(&[], "lastTransitionTime");
    }
    detail
}
