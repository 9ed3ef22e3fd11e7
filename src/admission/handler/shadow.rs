//! Shadow mode: lintel allows every request, and only logs and counts what it would have done.

use lintel_engine::eval::Request;
use lintel_engine::model::{Policy, Rule};

use super::{Admission, object_for_logs};
use crate::admission::review::Reply;

impl Admission {
    pub(super) fn record_shadow_reply(&self, reply: &Reply, request: &Request) {
        let elapsed = self.arrived_at.elapsed();
        let decision = if reply.denial.is_some() {
            "deny"
        } else if reply.patch.is_some() {
            "patch"
        } else {
            return self.count_shadow_decision("allow");
        };
        self.count_shadow_decision(decision);

        // Only the paths are logged, because a value may be a secret.
        let operations = reply.patch.iter().flat_map(|patch| &patch.0);
        let paths: Vec<_> = operations
            .map(|operation| operation.path().as_str())
            .collect();
        tracing::info!(
            object = %object_for_logs(request),
            operation = request.operation.name(),
            reason = reply.denial.as_deref(),
            paths = paths.join(" "),
            microseconds = elapsed.as_micros() as u64,
            "would {decision}"
        );
    }

    /// Records the background rules for which an UpdateRequest would have been stored.
    pub(super) fn record_shadow_work(&self, policy: &Policy, rules: &[&Rule], request: &Request) {
        let trigger = object_for_logs(request);
        for rule in rules {
            tracing::info!(
                policy = policy.id.storage_key(),
                rule = rule.name,
                %trigger,
                "would {}",
                rule.body.rule_type()
            );
        }
        self.count_shadow_decision("queue");
    }

    fn count_shadow_decision(&self, decision: &str) {
        let decisions = &self.webhook.metrics.shadow_reviews;
        decisions.with_label_values(&[decision]).inc();
    }
}
