//! Publishes a policy's report as its status, and in events, metrics and the log.

use jiff::Timestamp;
use lintel_engine::model::ocm::{ConfigurationPolicy, Interval};
use lintel_engine::ocm::{Part, PreviousStatus, RetryClass, StatusUpdate};
use lintel_object::Fields;
use serde_json::Value;

use super::reads::{LiveReads, Watching};
use super::{ConfigurationController, Error, PolicyState, schedule};
use crate::events::{Event, EventType, reference_to};
use crate::k8s;

/// Returns the `type` label in `policy_user_errors_total`, if the policy's author can fix the
/// error.
fn user_error_type(class: RetryClass) -> Option<&'static str> {
    match class {
        RetryClass::UnknownKind => Some("no-object-CRD"),
        RetryClass::Template | RetryClass::Invalid | RetryClass::Selector => {
            Some("invalid-template")
        }
        RetryClass::Stale | RetryClass::Refused | RetryClass::Read => None,
    }
}

impl ConfigurationController {
    pub(super) async fn publish(
        &self,
        state: &mut PolicyState,
        policy: &ConfigurationPolicy,
    ) -> Result<(), Error> {
        let metrics = &self.context.metrics.configuration_policies;
        let name = state.id().qualified_name();
        for (id, diff) in state.report.diffs_to_log() {
            tracing::info!(policy = name, object = %id, "Logging the diff:\n{diff}");
        }

        // Only an interval is scheduled from `lastEvaluated`. Otherwise a new time alone is not
        // worth a write.
        let is_periodic = matches!(
            schedule::interval(&state.stored, policy),
            Interval::Every(_)
        );
        let cx = self.context.eval_context();
        let planner = self.planner(policy, &cx);
        // Each status can take 15 MB, so it is built only when the one before it has been written.
        for step in planner.status_steps(&state.report, &state.stored) {
            let previous = PreviousStatus {
                status: state.stored.at(&["status"]),
                related_digest: state.related_digest,
            };
            let mut update = LiveReads::new(self, state.id().clone(), Watching::Never)
                .resolve(|cx| {
                    let planner = self.planner(policy, cx);
                    planner.status_update(&state.report, &state.stored, previous, &step)
                })
                .await;
            if !update.has_changes && !is_periodic {
                continue;
            }
            if let Err(error) = self.store_update(state, &mut update).await {
                metrics.count_error(&state.stored, "status-update-failed");
                return Err(Error::WriteStatus(error));
            }
            self.report_update(&name, state, &update);
        }

        for (_, class, _) in state.report.errors() {
            if let Some(error_type) = user_error_type(class) {
                metrics.count_error(&state.stored, error_type);
            }
        }
        state.report.mark_published();
        self.update_metrics(state);
        Ok(())
    }

    async fn store_update(
        &self,
        state: &mut PolicyState,
        update: &mut StatusUpdate,
    ) -> Result<(), k8s::Error> {
        if !state.loaded.is_stored() {
            let mut stored = state.stored.take();
            stored
                .map_mut(&[])
                .insert("status".into(), update.status.clone());
            self.set_stored(state, stored);
            return Ok(());
        }

        // A parent policy learns of compliance only from this event, so the event is written first.
        let instance = &self.context.events.instance;
        if let Some(event) = update.parent_event(&state.stored, instance, Timestamp::now()) {
            self.context.cluster.create(&event).await?;
        }
        // A merge patch removes a field only if it is null.
        update
            .status
            .map_mut(&[])
            .entry("relatedObjects")
            .or_insert(Value::Null);
        // The answer has the list again, so the parsed one is dropped first.
        let status = update.status.to_string();
        update.status.remove_at(&[], "relatedObjects");
        self.write_status(state, &status).await
    }

    /// Merges JSON into the policy's status. After a conflict it tries once more, if the live policy is
    /// still the version that was evaluated.
    pub(super) async fn write_status(
        &self,
        state: &mut PolicyState,
        status: &str,
    ) -> Result<(), k8s::Error> {
        let cluster = &self.context.cluster;
        let stored = match cluster.merge_patch_status(&state.stored, status).await {
            Err(conflict) if conflict.is_conflict() => {
                let live = self.read_policy(&state.loaded).await?.ok_or(conflict)?;
                cluster.merge_patch_status(&live, status).await?
            }
            result => result?,
        };
        self.set_stored(state, stored);
        Ok(())
    }

    /// Logs a status update, and emits its events.
    fn report_update(&self, name: &str, state: &PolicyState, update: &StatusUpdate) {
        if update.unrecorded_count > 0 {
            tracing::warn!(
                policy = name,
                objects = update.unrecorded_count,
                "the status is full, so a restart would not prune these; split the policy"
            );
        }
        let Some(message) = &update.event else {
            return;
        };
        tracing::info!(policy = name, status = message, "compliance changed");
        if !state.loaded.is_stored() {
            return;
        }

        let regarding = &reference_to(&state.stored);
        let settings = self.context.settings.borrow();
        let event_type = if update.is_compliant() {
            EventType::Normal
        } else {
            EventType::Warning
        };
        let emit = |reason, note| {
            let event = Event {
                reason,
                action: "Policy status updated",
                regarding,
                related: None,
                note,
            };
            self.context
                .events
                .emit_as("configuration", &event, event_type, &settings);
        };
        emit("PolicyUpdate", update.summary());
        if state
            .report
            .errors()
            .any(|(part, ..)| *part == Part::POLICY)
        {
            emit("PolicyInfo", message.clone());
        }
    }

    pub(super) fn update_metrics(&self, state: &PolicyState) {
        let compliance = state.stored.text(&["status", "compliant"]);
        self.context
            .metrics
            .configuration_policies
            .set_state(&state.loaded.policy, compliance);
    }
}
