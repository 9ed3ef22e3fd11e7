//! The metrics of ConfigurationPolicies. All but one have the names that OCM's controller uses.

use std::time::Duration;

use lintel_engine::model::Policy;
use lintel_object::Fields;
use prometheus::{CounterVec, IntCounterVec, IntGaugeVec};
use serde_json::Value;

use super::registry::{Registry, forget_series};

/// `policy` is the parent policy, and `template` is the ConfigurationPolicy.
const ERROR_LABELS: [&str; 3] = ["policy", "template", "type"];

/// The compliance, evaluations and errors of each ConfigurationPolicy.
pub struct ConfigurationPolicyMetrics {
    states: IntGaugeVec,
    evaluations: IntCounterVec,
    evaluation_seconds: CounterVec,
    user_errors: IntCounterVec,
    system_errors: IntCounterVec,
    pub policies_sharing_object: IntGaugeVec,
}

impl ConfigurationPolicyMetrics {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        Ok(Self {
            states: registry.gauge(
                "cluster_policy_governance_info",
                "0 for Compliant, 1 for NonCompliant, and -1 otherwise.",
                &["kind", "policy", "policy_namespace", "severity"],
            )?,
            evaluations: registry.counter(
                "config_policy_evaluation_total",
                "Full or partial evaluations of a ConfigurationPolicy.",
                &["name"],
            )?,
            evaluation_seconds: registry.float_counter(
                "config_policy_evaluation_seconds_total",
                "Time spent evaluating a ConfigurationPolicy.",
                &["name"],
            )?,
            user_errors: registry.counter(
                "policy_user_errors_total",
                "Errors that a policy's author can fix.",
                &ERROR_LABELS,
            )?,
            system_errors: registry.counter(
                "policy_system_errors_total",
                "Errors that are not caused by the policy, such as a failed status update.",
                &ERROR_LABELS,
            )?,
            policies_sharing_object: registry.gauge(
                "lintel_policies_sharing_object",
                "Number of ConfigurationPolicies that manage an object, if more than one does.",
                &["policy", "object"],
            )?,
        })
    }

    /// Records a policy's `status.compliant`.
    pub fn set_state(&self, policy: &Policy, compliance: &str) {
        let labels = [
            policy.id.kind().name(),
            policy.id.name(),
            namespace(policy),
            &policy.report.severity,
        ];
        // If there is no series with these labels, there may be one with an earlier severity.
        if self.states.remove_label_values(&labels).is_err() {
            self.forget_state(policy);
        }
        let value = match compliance {
            "Compliant" => 0,
            "NonCompliant" => 1,
            _ => -1,
        };
        self.states.with_label_values(&labels).set(value);
    }

    pub fn count_evaluation(&self, policy: &Policy, duration: Duration) {
        let labels = [policy.id.name()];
        self.evaluations.with_label_values(&labels).inc();
        let seconds = self.evaluation_seconds.with_label_values(&labels);
        seconds.inc_by(duration.as_secs_f64());
    }

    pub fn count_error(&self, policy: &Value, error_type: &str) {
        let parent = match policy.list(&["metadata", "ownerReferences"]).first() {
            Some(owner) => owner.text(&["name"]),
            None => "",
        };
        let counter = match error_type {
            "status-update-failed" => &self.system_errors,
            _ => &self.user_errors,
        };
        counter
            .with_label_values(&[parent, policy.name(), error_type])
            .inc();
    }

    /// Removes the series of a policy that has been deleted.
    pub fn forget(&self, policy: &Policy) {
        let name = policy.id.name();
        self.forget_state(policy);
        // These fail if the policy was never evaluated.
        let _ = self.evaluations.remove_label_values(&[name]);
        let _ = self.evaluation_seconds.remove_label_values(&[name]);
        for errors in [&self.user_errors, &self.system_errors] {
            forget_series(errors, ["template"], |labels| labels == [name]);
        }
    }

    fn forget_state(&self, policy: &Policy) {
        let own_labels = [policy.id.name(), namespace(policy)];
        forget_series(&self.states, ["policy", "policy_namespace"], |labels| {
            labels == own_labels
        });
    }
}

fn namespace(policy: &Policy) -> &str {
    policy.id.namespace().unwrap_or_default()
}
