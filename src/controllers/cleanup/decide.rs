//! The decisions of the cleanup controller, without I/O.

use std::time::Duration;

use jiff::Timestamp;
use lintel_engine::eval::CleanupVerdict;
use lintel_engine::model::Policy;
use lintel_engine::model::schedule::Schedule;
use lintel_object::Fields;
use serde_json::Value;

use crate::k8s::{Discovery, Resource};

/// After this many failed attempts, a run is given up until its next scheduled time. Nothing is
/// then deleted long after it was due.
const MAX_ATTEMPTS: u32 = 3;
/// A waiting policy checks its schedule at least this often, because the wall clock may be changed.
const MAX_SLEEP: Duration = Duration::from_secs(60);

/// One version of a policy's spec.
pub struct PolicyVersion {
    pub uid: String,
    generation: Value,
}

impl PolicyVersion {
    pub fn from_document(policy: &Value) -> Self {
        Self {
            uid: policy.uid().into(),
            generation: policy.at(&["metadata", "generation"]).clone(),
        }
    }

    /// Whether `policy` is this version, and so has been neither edited nor recreated.
    pub fn matches(&self, policy: &Value) -> bool {
        self.uid == policy.uid() && self.generation == *policy.at(&["metadata", "generation"])
    }
}

/// When a policy starts its next attempt.
#[derive(Debug, PartialEq)]
pub enum Start {
    Now,
    CheckAgainIn(Duration),
    /// The schedule has no further time.
    Never,
}

/// A policy is due at the first scheduled time after its creation and after its last run. If lintel
/// was down at several scheduled times, the policy therefore runs once.
pub fn start(
    schedule: &Schedule,
    stored: &Value,
    last_run_ended: Option<Timestamp>,
    now: Timestamp,
) -> Start {
    let created = stored.text(&["metadata", "creationTimestamp"]).parse().ok();
    let last_success = stored.text(&["status", "lastExecutionTime"]).parse().ok();
    let since = last_run_ended.max(created).max(last_success).unwrap_or(now);

    match schedule.after(since) {
        None => Start::Never,
        Some(due) if due > now => {
            Start::CheckAgainIn(due.duration_since(now).unsigned_abs().min(MAX_SLEEP))
        }
        Some(_) => Start::Now,
    }
}

/// Returns the resources whose objects a policy evaluates.
pub fn resources_to_list(policy: &Policy, discovery: &Discovery) -> Vec<Resource> {
    let mut resources = discovery.kinds_matched_by(policy.rules.iter());
    if policy.namespace.is_some() {
        resources.retain(|resource| resource.namespaced);
    }
    // Kyverno does not list a resource that a DeletingPolicy matches only by a wildcard. lintel
    // must not start to delete its objects.
    if policy.semantics().has_match_constraints {
        resources.retain(|resource| names_literally(policy, &resource.plural));
    }
    resources
}

fn names_literally(policy: &Policy, plural: &str) -> bool {
    policy
        .rules
        .iter()
        .flat_map(|rule| &rule.constraints)
        .flat_map(|constraints| &constraints.resource_rules)
        .flat_map(|rule| &rule.resources)
        .any(|named| named == plural)
}

/// What is known right after an object was evaluated.
pub struct ObjectObservation {
    pub verdict: CleanupVerdict,
    /// Whether the policy has been neither edited nor deleted.
    pub is_policy_current: bool,
    pub is_paused: bool,
}

/// What to do with an evaluated object.
#[derive(Debug, PartialEq)]
pub enum ObjectAction {
    Delete,
    Keep,
    /// Keep the object, and report this error.
    Fail(String),
    /// Keep the object, and abandon the attempt.
    StopRun,
}

pub fn object_action(observed: ObjectObservation) -> ObjectAction {
    if observed.is_paused || !observed.is_policy_current {
        return ObjectAction::StopRun;
    }
    match observed.verdict {
        CleanupVerdict::Delete => ObjectAction::Delete,
        CleanupVerdict::Keep => ObjectAction::Keep,
        CleanupVerdict::Error(message) => ObjectAction::Fail(message),
    }
}

/// What to do when an attempt has processed all its pages.
#[derive(Debug, PartialEq)]
pub enum AttemptEnd {
    /// Write `status.lastExecutionTime`, and wait for the next scheduled time.
    RecordSuccess,
    Retry,
    /// Wait for the next scheduled time, and leave the status as it is.
    GiveUp,
}

pub fn end_attempt(has_failed: bool, earlier_failures: u32) -> AttemptEnd {
    if !has_failed {
        AttemptEnd::RecordSuccess
    } else if earlier_failures + 1 < MAX_ATTEMPTS {
        AttemptEnd::Retry
    } else {
        AttemptEnd::GiveUp
    }
}

#[cfg(test)]
mod tests {
    use lintel_engine::dialect::classic::cleanup::compile;
    use lintel_object::{FieldPath, yaml};
    use serde_json::json;

    use super::*;
    use crate::k8s::fake::config_maps;

    #[test]
    fn only_a_match_under_a_current_and_unpaused_policy_deletes() {
        use ObjectAction::{Delete, Fail, Keep, StopRun};
        let error = || CleanupVerdict::Error("lookup failed".to_owned());
        let cases = [
            // verdict, is_policy_current, is_paused, expected
            (CleanupVerdict::Delete, true, false, Delete),
            (CleanupVerdict::Keep, true, false, Keep),
            (error(), true, false, Fail("lookup failed".into())),
            (CleanupVerdict::Delete, false, false, StopRun),
            (CleanupVerdict::Delete, true, true, StopRun),
            (CleanupVerdict::Keep, true, true, StopRun),
            (error(), false, false, StopRun),
        ];
        for (row, (verdict, is_policy_current, is_paused, expected)) in
            cases.into_iter().enumerate()
        {
            let observed = ObjectObservation {
                verdict,
                is_policy_current,
                is_paused,
            };
            assert_eq!(object_action(observed), expected, "row {row}");
        }
    }

    #[test]
    fn an_edited_or_recreated_policy_is_another_version() {
        let policy = |uid, generation| json!({"metadata": {"uid": uid, "generation": generation}});
        let version = PolicyVersion::from_document(&policy("a", 1));
        assert!(version.matches(&policy("a", 1)));
        assert!(!version.matches(&policy("a", 2)));
        assert!(!version.matches(&policy("b", 1)));
    }

    #[test]
    fn a_policy_is_due_at_the_first_scheduled_time_after_its_creation_and_last_run() {
        let hourly = Schedule::parse("0 * * * *", &FieldPath::ROOT).unwrap();
        let time = |clock: &str| format!("2030-01-01T{clock}Z");
        let wait = |seconds| Start::CheckAgainIn(Duration::from_secs(seconds));
        let cases = [
            // created, lastExecutionTime, last run ended, now, expected
            ("01:30:00", "", "", "01:59:50", wait(10)),
            ("01:30:00", "", "", "01:31:00", wait(60)),
            ("01:30:00", "", "", "02:00:00", Start::Now),
            ("01:30:00", "02:00:05", "", "02:59:40", wait(20)),
            ("01:30:00", "02:00:05", "", "09:30:00", Start::Now),
            ("01:30:00", "02:00:05", "09:30:00", "09:59:30", wait(30)),
            ("", "", "", "09:59:59", wait(1)),
        ];
        for (created, last_success, ended, now, expected) in cases {
            let stored = json!({
                "metadata": {"creationTimestamp": time(created)},
                "status": {"lastExecutionTime": time(last_success)},
            });
            let ended = time(ended).parse().ok();
            assert_eq!(
                start(&hourly, &stored, ended, time(now).parse().unwrap()),
                expected,
                "{now}"
            );
        }

        let end_of_time = Timestamp::MAX;
        assert_eq!(
            start(&hourly, &Value::Null, None, end_of_time),
            Start::Never
        );
    }

    #[test]
    fn a_failing_run_gets_three_attempts_and_records_no_success() {
        assert_eq!(end_attempt(false, 0), AttemptEnd::RecordSuccess);
        assert_eq!(end_attempt(false, 2), AttemptEnd::RecordSuccess);
        assert_eq!(end_attempt(true, 0), AttemptEnd::Retry);
        assert_eq!(end_attempt(true, 1), AttemptEnd::Retry);
        assert_eq!(end_attempt(true, 2), AttemptEnd::GiveUp);
    }

    fn listed_plurals(document: &str) -> Vec<String> {
        let nodes = Resource {
            kind: "Node".into(),
            plural: "nodes".into(),
            namespaced: false,
            ..config_maps()
        };
        let discovery = Discovery {
            resources: vec![config_maps(), nodes],
        };
        let cleanup = compile(&yaml::parse(document).unwrap()).unwrap();
        let resources = resources_to_list(&cleanup.policy, &discovery);
        resources
            .into_iter()
            .map(|resource| resource.plural)
            .collect()
    }

    #[test]
    fn a_namespaced_policy_lists_no_cluster_scoped_resource() {
        let policy = r"
apiVersion: kyverno.io/v2
kind: KIND
metadata:
  name: p
spec:
  schedule: 0 3 * * *
  match:
    any:
      - resources:
          kinds: [ConfigMap, Node]
";
        let listed = |kind| listed_plurals(&policy.replace("KIND", kind));
        assert_eq!(listed("ClusterCleanupPolicy"), ["configmaps", "nodes"]);
        assert_eq!(listed("CleanupPolicy"), ["configmaps"]);
    }

    #[test]
    fn a_deleting_policy_lists_nothing_for_a_wildcard() {
        let policy = r"
apiVersion: policies.kyverno.io/v1
kind: DeletingPolicy
metadata:
  name: p
spec:
  schedule: 0 3 * * *
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: ['*']
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [configmaps]
";
        assert_eq!(listed_plurals(policy), ["configmaps"]);
    }
}
