//! What is kept of a FinalizerPolicy between reconciles, and the status that follows from it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use jiff::Timestamp;
use lintel_object::{Fields, ObjectId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::PAGE_DELAY;
use crate::controllers::condition::ConditionState;
use crate::controllers::runtime::queue::Action;
use crate::k8s::Pages;

/// The limit on each of the two lists in the status.
const MAX_STATUS_ENTRIES: usize = 100;

/// The `status` of a FinalizerPolicy.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    observed_generation: &'a Value,
    conditions: [Value; 1],
    orphaned_count: usize,
    would_remove: Vec<Orphan>,
    removed_count: u64,
    removed: &'a VecDeque<Value>,
}

/// An entry of `status.wouldRemove`.
#[derive(Serialize, Deserialize)]
struct Orphan {
    object: ObjectId,
    finalizers: Vec<String>,
}

/// An entry of `status.removed`.
#[derive(Serialize)]
struct Removal<'a> {
    object: &'a ObjectId,
    finalizers: Vec<String>,
    time: String,
}

/// How one step ended.
pub enum StepResult {
    Completed,
    /// lintel is paused, or the policy was edited or deleted.
    Stopped,
    Failed(String),
}

/// The progress and the results of one policy. A sweep is one list of all its objects.
#[derive(Default)]
pub struct PolicyState {
    uid: String,
    /// The spec for which the current sweep was started.
    spec: Value,
    /// The remaining pages of the current sweep.
    pub sweep: Option<Pages>,
    /// Whether to start a sweep as soon as none is running.
    pub needs_sweep: bool,
    /// When to start a sweep even if no event asks for one.
    pub next_sweep: Option<Instant>,
    /// The finalizers that `enforce` would remove from each object.
    orphans: BTreeMap<ObjectId, Vec<String>>,
    /// The keys of `orphans` that the current sweep has confirmed.
    confirmed_orphans: BTreeSet<ObjectId>,
    /// The entries of `status.removed`, latest first. They are JSON because stored ones are kept
    /// unchanged.
    removed: VecDeque<Value>,
    removed_count: u64,
    /// The error that makes the policy not ready. The next sweep clears it.
    failure: Option<String>,
    /// The status as it was last read or written.
    pub written_status: Value,
}

impl PolicyState {
    /// Returns the state for the policy `stored`. That is `previous` if it has the same UID, and is
    /// otherwise read from the policy's status.
    pub fn resume(previous: Option<Self>, stored: &Value) -> Self {
        let mut state = match previous {
            Some(state) if state.uid == stored.uid() => state,
            _ => Self::from_status(stored),
        };
        let spec = stored.at(&["spec"]);
        if state.spec != *spec {
            // The current sweep may list a kind that the edited policy does not name.
            state.sweep = None;
            state.spec = spec.clone();
        }
        state
    }

    fn from_status(stored: &Value) -> Self {
        let status = stored.at(&["status"]);
        let orphans = status
            .list(&["wouldRemove"])
            .iter()
            .filter_map(|entry| Orphan::deserialize(entry).ok())
            .map(|orphan| (orphan.object, orphan.finalizers));
        Self {
            uid: stored.uid().into(),
            orphans: orphans.collect(),
            removed: status.list(&["removed"]).iter().cloned().collect(),
            removed_count: stored_removed_count(status),
            written_status: status.clone(),
            ..Self::default()
        }
    }

    pub fn is_sweep_due(&self, now: Instant) -> bool {
        self.sweep.is_none() && (self.needs_sweep || self.next_sweep.is_some_and(|due| due <= now))
    }

    pub fn reset_for_sweep(&mut self) {
        self.needs_sweep = false;
        self.next_sweep = None;
        self.failure = None;
        self.confirmed_orphans.clear();
    }

    /// Ends the sweep after its last page, and drops the orphans that it has not confirmed.
    pub fn finish_sweep(&mut self) {
        let confirmed = std::mem::take(&mut self.confirmed_orphans);
        self.orphans.retain(|id, _| confirmed.contains(id));
        self.sweep = None;
    }

    /// Records that an object is gone, or has no orphaned finalizers.
    pub fn forget_object(&mut self, id: &ObjectId) {
        self.orphans.remove(id);
    }

    /// Records the finalizers that `enforce` would remove. Returns whether they have changed.
    pub fn record_orphan(&mut self, id: &ObjectId, finalizers: Vec<String>) -> bool {
        if self.sweep.is_some() {
            self.confirmed_orphans.insert(id.clone());
        }
        let has_changed = self.orphans.get(id) != Some(&finalizers);
        self.orphans.insert(id.clone(), finalizers);
        has_changed
    }

    /// Records that `count` finalizers were removed, of which `finalizers` are to be shown.
    pub fn record_removal(
        &mut self,
        object: &ObjectId,
        finalizers: Vec<String>,
        count: u64,
        now: Timestamp,
    ) {
        self.orphans.remove(object);
        let time = format!("{now:.0}");
        self.removed.push_front(json!(Removal {
            object,
            finalizers,
            time
        }));
        self.removed_count += count;
    }

    /// Records an error for one object. The first error of a sweep is the one that is reported.
    pub fn record_failure(&mut self, message: String) {
        self.failure.get_or_insert(message);
    }

    pub fn end_step(&mut self, result: StepResult) {
        self.removed.truncate(MAX_STATUS_ENTRIES);
        match result {
            StepResult::Completed => {}
            StepResult::Stopped => {
                self.sweep = None;
                self.needs_sweep = true;
            }
            StepResult::Failed(message) => {
                self.sweep = None;
                self.needs_sweep = false;
                self.failure = Some(message);
            }
        }
    }

    /// After a failure, schedules a sweep for `time` unless one is scheduled already.
    pub fn schedule_retry_if_failed(&mut self, time: Instant) {
        if self.failure.is_some() {
            self.next_sweep.get_or_insert(time);
        }
    }

    pub fn next_action(&self, now: Instant) -> Action {
        if self.sweep.is_some() || self.needs_sweep {
            return Action::After(PAGE_DELAY);
        }
        match self.next_sweep {
            Some(due) => Action::After(due.saturating_duration_since(now)),
            None => Action::Done,
        }
    }

    pub fn orphan_count(&self) -> usize {
        self.orphans.len()
    }

    /// Returns the status to write, or `None` if no write is needed.
    pub fn status_update(&self, stored: &Value, now: Timestamp) -> Option<Value> {
        // During a sweep, only a removal is worth a write. It is the only result that could not be
        // found again after a restart.
        if self.sweep.is_some() && stored_removed_count(&self.written_status) == self.removed_count
        {
            return None;
        }

        let would_remove = self
            .orphans
            .iter()
            .take(MAX_STATUS_ENTRIES)
            .map(|(id, finalizers)| Orphan {
                object: id.clone(),
                finalizers: finalizers.clone(),
            });
        let status = json!(Status {
            observed_generation: stored.at(&["metadata", "generation"]),
            conditions: [self.ready_condition(now)],
            orphaned_count: self.orphans.len(),
            would_remove: would_remove.collect(),
            removed_count: self.removed_count,
            removed: &self.removed,
        });
        (status != self.written_status).then_some(status)
    }

    fn ready_condition(&self, now: Timestamp) -> Value {
        let ready = match &self.failure {
            Some(message) => ConditionState::failed(message.clone()),
            None => ConditionState::succeeded("Ready"),
        };
        let unchanged_since = self
            .written_status
            .list(&["conditions"])
            .first()
            .filter(|written| written.text(&["status"]) == ready.status())
            .map(|written| written.text(&["lastTransitionTime"]).into());
        ready.into_json("Ready", None, unchanged_since, now)
    }

    /// Returns the failure in the new `status`, unless the stored conditions already show it.
    pub fn unreported_failure(&self, status: &Value) -> Option<&str> {
        if status.get("conditions") == self.written_status.get("conditions") {
            return None;
        }
        self.failure.as_deref()
    }
}

fn stored_removed_count(status: &Value) -> u64 {
    status.at(&["removedCount"]).as_u64().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use lintel_object::yaml;

    use super::*;
    use crate::k8s::fake::{config_map_id, config_maps};

    const NOW: Timestamp = Timestamp::constant(60, 900_000_000);
    const STORED: &str = r"
metadata:
  uid: u
  generation: 2
spec: {}
status:
  observedGeneration: 2
  conditions:
    - type: Ready
      status: 'True'
      reason: Succeeded
      message: Ready
      lastTransitionTime: '1970-01-01T00:00:00Z'
  orphanedCount: 1
  wouldRemove:
    - object: {apiVersion: v1, kind: ConfigMap, namespace: default, name: a}
      finalizers: [f]
  removedCount: 3
  removed: []
";

    fn stored() -> Value {
        yaml::parse(STORED).unwrap()
    }

    fn sweeping() -> PolicyState {
        let mut state = PolicyState::resume(None, &stored());
        state.sweep = Some(Pages::new(&config_maps(), ""));
        state
    }

    #[test]
    fn a_restart_rewrites_nothing() {
        let state = PolicyState::resume(None, &stored());
        assert_eq!(state.status_update(&stored(), NOW), None);
    }

    #[test]
    fn an_edit_or_a_new_uid_ends_the_sweep() {
        let mut edited = stored();
        edited["spec"]["finalizerPrefix"] = json!("other");
        let mut recreated = stored();
        recreated["metadata"]["uid"] = json!("other");
        for (policy, goes_on) in [(stored(), true), (edited, false), (recreated, false)] {
            assert_eq!(
                PolicyState::resume(Some(sweeping()), &policy)
                    .sweep
                    .is_some(),
                goes_on
            );
        }
    }

    #[test]
    fn during_a_sweep_only_a_removal_is_written() {
        let mut state = sweeping();
        state.record_orphan(&config_map_id("b"), vec!["f".into()]);
        assert_eq!(state.status_update(&stored(), NOW), None);

        state.record_removal(&config_map_id("a"), vec!["f".into()], 12, NOW);
        let status = state.status_update(&stored(), NOW).unwrap();
        let removal = json!({
            "object": config_map_id("a"),
            "finalizers": ["f"],
            "time": "1970-01-01T00:01:00Z",
        });
        assert_eq!(status["removed"], json!([removal]));
        assert_eq!(status["removedCount"], 15);
        assert_eq!(status["orphanedCount"], 1);
    }

    #[test]
    fn a_sweep_drops_the_orphans_that_it_does_not_find_again() {
        let mut state = sweeping();
        assert!(state.record_orphan(&config_map_id("b"), vec!["f".into()]));
        assert!(!state.record_orphan(&config_map_id("b"), vec!["f".into()]));
        state.finish_sweep();
        assert!(state.orphans.keys().eq([&config_map_id("b")]));
    }

    #[test]
    fn the_first_failure_is_reported_once() {
        let mut state = PolicyState::resume(None, &stored());
        state.record_failure("first".into());
        state.record_failure("second".into());
        let status = state.status_update(&stored(), NOW).unwrap();
        let condition = json!({
            "type": "Ready",
            "status": "False",
            "reason": "Failed",
            "message": "first",
            "lastTransitionTime": "1970-01-01T00:01:00Z",
        });
        assert_eq!(status["conditions"], json!([condition]));
        assert_eq!(state.unreported_failure(&status), Some("first"));

        state.written_status = status.clone();
        assert_eq!(state.unreported_failure(&status), None);
    }

    #[test]
    fn a_stopped_sweep_restarts_at_once_and_a_failed_one_after_a_delay() {
        let now = Instant::now();
        let delay = Duration::from_secs(10);
        let cases = [
            // result, next action, is a new sweep due now, and after the delay
            (
                StepResult::Completed,
                Action::After(PAGE_DELAY),
                false,
                false,
            ),
            (StepResult::Stopped, Action::After(PAGE_DELAY), true, true),
            (
                StepResult::Failed("no".into()),
                Action::After(delay),
                false,
                true,
            ),
        ];
        for (result, action, is_due_now, is_due_later) in cases {
            let mut state = sweeping();
            state.end_step(result);
            state.schedule_retry_if_failed(now + delay);
            assert_eq!(state.next_action(now), action);
            assert_eq!(state.is_sweep_due(now), is_due_now);
            assert_eq!(state.is_sweep_due(now + delay), is_due_later);
        }
        assert_eq!(PolicyState::default().next_action(now), Action::Done);
    }
}
