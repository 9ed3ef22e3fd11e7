//! The metrics of ConfigurationPolicies, under upstream's names.

use std::time::Duration;

use lintel_engine::model::Policy;
use lintel_object::Fields;
use prometheus::{CounterVec, IntCounterVec, IntGaugeVec, Opts, Registry};
use serde_json::Value;

use super::metrics::{add, forget_series};

pub struct Configurations {
    states: IntGaugeVec,
    evaluations: IntCounterVec,
    seconds: CounterVec,
    user_errors: IntCounterVec,
    system_errors: IntCounterVec,
    pub sharing: IntGaugeVec,
}

fn namespace(policy: &Policy) -> &str {
    policy
        .key
        .split_once('/')
        .map_or("", |(namespace, _)| namespace)
}

impl Configurations {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name, help, labels: &[&str]| {
            add(registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let gauge = |name, help, labels: &[&str]| {
            add(registry, IntGaugeVec::new(Opts::new(name, help), labels)?)
        };
        let seconds = Opts::new(
            "config_policy_evaluation_seconds_total",
            "Time spent on a policy's evaluations.",
        );
        let errors = &["policy", "template", "type"];
        Ok(Self {
            states: gauge(
                "cluster_policy_governance_info",
                "0 for Compliant, 1 for NonCompliant, and -1 otherwise.",
                &["kind", "policy", "policy_namespace", "severity"],
            )?,
            evaluations: counter(
                "config_policy_evaluation_total",
                "Evaluations of a policy or a part of it.",
                &["name"],
            )?,
            seconds: add(registry, CounterVec::new(seconds, &["name"])?)?,
            user_errors: counter(
                "policy_user_errors_total",
                "Faults that a policy's author can mend.",
                errors,
            )?,
            system_errors: counter(
                "policy_system_errors_total",
                "Other faults in evaluating a policy.",
                errors,
            )?,
            sharing: gauge(
                "lintel_policies_sharing_object",
                "How many ConfigurationPolicies are about an object, where that is more than one.",
                &["policy", "object"],
            )?,
        })
    }

    pub fn set_state(&self, policy: &Policy, state: &str) {
        let labels = [
            "ConfigurationPolicy",
            &policy.name,
            namespace(policy),
            &policy.report.severity,
        ];
        if let Err(_is_new) = self.states.remove_label_values(&labels) {
            self.forget_state(policy);
        }
        let value = ["Compliant", "NonCompliant"]
            .iter()
            .position(|known| *known == state);
        self.states
            .with_label_values(&labels)
            .set(value.map_or(-1, |value| value as i64));
    }

    pub fn count_evaluation(&self, policy: &Policy, took: Duration) {
        self.evaluations.with_label_values(&[&policy.name]).inc();
        self.seconds
            .with_label_values(&[&policy.name])
            .inc_by(took.as_secs_f64());
    }

    pub fn count_error(&self, policy: &Value, kind: &str) {
        let owner = policy
            .list(&["metadata", "ownerReferences"])
            .first()
            .map_or("", |owner| owner.text(&["name"]));
        let errors = if kind == "status-update-failed" {
            &self.system_errors
        } else {
            &self.user_errors
        };
        errors
            .with_label_values(&[owner, policy.name(), kind])
            .inc();
    }

    pub fn forget(&self, policy: &Policy) {
        self.forget_state(policy);
        let _never_evaluated = [
            self.evaluations.remove_label_values(&[&policy.name]),
            self.seconds.remove_label_values(&[&policy.name]),
        ];
        for errors in [&self.user_errors, &self.system_errors] {
            forget_series(errors, ["template"], |[name]| name == policy.name);
        }
    }

    fn forget_state(&self, policy: &Policy) {
        forget_series(&self.states, ["policy", "policy_namespace"], |labels| {
            labels == [&policy.name, namespace(policy)]
        });
    }
}
