//! Telling of a policy's report: its status, events, metrics and logs.

use jiff::Timestamp;
use lintel_engine::dialect::ocm::{ConfigurationPolicy, Interval};
use lintel_engine::ocm::{Part, RetryClass, Update};
use lintel_object::Fields;
use serde_json::Value;

use super::evaluate::Reading;
use super::schedule::interval;
use super::{Configurations, Run};
use crate::events::{Event, reference_to};
use crate::k8s::Error;

impl Configurations {
    pub(super) async fn publish(
        &self,
        key: &str,
        run: &mut Run,
        policy: &ConfigurationPolicy,
    ) -> Result<(), Error> {
        let Run { report, stored, .. } = &*run;
        let updates = Reading::new(self, key)
            .resolve(|cx| self.planner(policy, cx).updates(report, stored))
            .await;
        for (id, diff) in run.report.diffs_to_log() {
            tracing::info!(policy = key, object = %id, "Logging the diff:\n{diff}");
        }
        // Under a watch `lastEvaluated` schedules nothing, so it alone is not worth a write.
        let is_periodic = matches!(interval(&run.stored, policy), Interval::Every(_));
        for update in updates
            .iter()
            .filter(|update| update.is_news || is_periodic)
        {
            if let Err(error) = self.store(run, update).await {
                self.context
                    .metrics
                    .configurations
                    .count_error(&run.stored, "status-update-failed");
                return Err(Error::Other(format!("cannot write the status: {error}")));
            }
            self.announce(key, run, update);
        }
        for (_, trouble, _) in run.report.troubles() {
            match trouble {
                RetryClass::UnknownKind => self
                    .context
                    .metrics
                    .configurations
                    .count_error(&run.stored, "no-object-CRD"),
                RetryClass::Template | RetryClass::Invalid | RetryClass::Selector => {
                    self.context
                        .metrics
                        .configurations
                        .count_error(&run.stored, "invalid-template");
                }
                _ => {}
            }
        }
        run.report.mark_published();
        self.tell_metrics(key, run);
        Ok(())
    }

    async fn store(&self, run: &mut Run, update: &Update) -> Result<(), Error> {
        let cluster = &self.context.cluster;
        if run.loaded.object.is_none() {
            run.stored
                .map_mut(&[])
                .insert("status".into(), update.status.clone());
            return Ok(());
        }
        // A parent learns of compliance from this event alone, so the status must not get ahead of
        // it.
        if let Some(event) =
            update.parent_event(&run.stored, &self.context.events.instance, Timestamp::now())
        {
            cluster.create(&event).await?;
        }
        let mut status = update.status.clone();
        status
            .map_mut(&[])
            .entry("relatedObjects")
            .or_insert(Value::Null);
        self.write_status(run, &status).await
    }

    pub(super) async fn write_status(&self, run: &mut Run, status: &Value) -> Result<(), Error> {
        let cluster = &self.context.cluster;
        run.stored = match cluster.merge_patch_status(&run.stored, status).await {
            Err(error) if error.is_conflict() => {
                let current = self.read(&run.loaded).await?.ok_or(error)?;
                cluster.merge_patch_status(&current, status).await?
            }
            written => written?,
        };
        Ok(())
    }

    fn announce(&self, key: &str, run: &Run, update: &Update) {
        if update.unrecorded > 0 {
            let objects = update.unrecorded;
            tracing::warn!(
                policy = key,
                objects,
                "the status is full, so a restart would not prune these; split the policy"
            );
        }
        let Some(message) = &update.event else { return };
        tracing::info!(policy = key, status = message, "compliance changed");
        if run.loaded.object.is_none() {
            return;
        }
        let regarding = &reference_to(&run.stored);
        let settings = self.context.settings.borrow();
        let emit = |reason, action, note| {
            let event = Event {
                reason,
                action,
                regarding,
                related: None,
                note,
            };
            self.context
                .events
                .emit_as("configuration", &event, !update.is_compliant(), &settings);
        };
        emit("PolicyUpdate", "Policy status updated", update.summary());
        if run
            .report
            .troubles()
            .any(|(part, ..)| *part == Part::POLICY)
        {
            emit("PolicyInfo", "Policy status updated", message.clone());
        }
    }

    pub(super) fn tell_metrics(&self, key: &str, run: &Run) {
        self.context.metrics.configurations.set_state(
            &run.loaded.policy,
            run.stored.text(&["status", "compliant"]),
        );
        self.sharing.note(key, &run.stored);
    }
}
