//! Tracks the policies that an edit has moved off a shared webhook.
//!
//! The API server keeps calling the old webhook until it has loaded the new configuration. The
//! policy must keep running there in the meantime, or it would not be enforced at all.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use lintel_engine::model::{FailurePolicy, Policy, PolicyId, PolicySet};

/// How long a policy runs on both webhooks. By then, every API server has the new configuration.
const OVERLAP: Duration = Duration::from_secs(60);

/// The move of one policy away from one shared webhook.
#[derive(Clone)]
struct Transition {
    /// The `failurePolicy` of the webhook that the policy left.
    from: FailurePolicy,
    /// When this replica learned that the new webhook is registered.
    registered_at: Option<Instant>,
}

impl Transition {
    fn is_active(&self, now: Instant) -> bool {
        self.registered_at
            .is_none_or(|registered_at| now - registered_at < OVERLAP)
    }
}

/// The recent moves of all policies.
#[derive(Clone, Default)]
pub struct RouteTransitions(HashMap<PolicyId, Vec<Transition>>);

impl RouteTransitions {
    /// Records the moves between two sets, and drops those that have expired. `unregistered` has
    /// the policies whose last edit has not reached the webhook configurations.
    pub fn update(
        &mut self,
        before: &PolicySet,
        after: &PolicySet,
        unregistered: &HashSet<&PolicyId>,
        now: Instant,
    ) {
        self.record_moves(before, after);
        self.0.retain(|id, transitions| {
            if !unregistered.contains(id) {
                for transition in transitions.iter_mut() {
                    transition.registered_at.get_or_insert(now);
                }
            }
            transitions.retain(|transition| transition.is_active(now));
            !transitions.is_empty()
        });
    }

    fn record_moves(&mut self, before: &PolicySet, after: &PolicySet) {
        let old_webhooks: HashMap<_, _> = before
            .policies()
            .iter()
            .filter_map(|policy| Some((&policy.id, policy.webhook.shared()?)))
            .collect();

        for policy in after.policies() {
            if let Some(&from) = old_webhooks.get(&policy.id)
                && policy.webhook.shared() != Some(from)
            {
                let transitions = self.0.entry(policy.id.clone()).or_default();
                transitions.retain(|earlier| earlier.from != from);
                transitions.push(Transition {
                    from,
                    registered_at: None,
                });
            }
        }
    }

    /// Whether a policy belongs to the shared webhook for a `failurePolicy`, or recently did.
    pub fn runs_on(&self, policy: &Policy, webhook: FailurePolicy, now: Instant) -> bool {
        if policy.webhook.shared() == Some(webhook) {
            return true;
        }
        let Some(transitions) = self.0.get(&policy.id) else {
            return false;
        };
        transitions
            .iter()
            .any(|transition| transition.from == webhook && transition.is_active(now))
    }
}

#[cfg(test)]
mod tests {
    use lintel_engine::model::FailurePolicy::{Fail, Ignore};

    use super::*;
    use crate::testing::compile_policies;

    const POLICY: &str = r"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: p
spec:
  webhookConfiguration: WEBHOOK
  rules:
    - name: r
      match:
        resources:
          kinds: [Pod]
      validate:
        deny: {}
";

    fn set_with_webhook(webhook: &str) -> PolicySet {
        compile_policies(&[&POLICY.replace("WEBHOOK", webhook)])
    }

    #[test]
    fn a_policy_runs_for_a_while_on_the_webhook_that_it_left() {
        let cases = [
            ("{failurePolicy: Ignore}", true),
            ("{matchConditions: [{name: c, expression: 'true'}]}", false),
        ];
        for (webhook, moves_to_ignore) in cases {
            let before = set_with_webhook("{}");
            let after = set_with_webhook(webhook);
            let policy = &after.policies()[0];
            let mut transitions = RouteTransitions::default();
            let edited_at = Instant::now();
            transitions.update(&before, &after, &HashSet::from([&policy.id]), edited_at);

            // The overlap starts only when the new webhook is registered.
            let registered_at = edited_at + OVERLAP * 10;
            assert!(transitions.runs_on(policy, Fail, registered_at));
            let none = HashSet::new();
            transitions.update(&after, &after, &none, registered_at);

            let halfway = registered_at + OVERLAP / 2;
            transitions.update(&after, &after, &none, halfway);
            assert!(transitions.runs_on(policy, Fail, halfway));
            assert_eq!(
                transitions.runs_on(policy, Ignore, halfway),
                moves_to_ignore
            );

            let end = registered_at + OVERLAP;
            assert!(!transitions.runs_on(policy, Fail, end));
            assert_eq!(transitions.runs_on(policy, Ignore, end), moves_to_ignore);
            transitions.update(&after, &after, &none, end);
            assert!(transitions.0.is_empty());
        }
    }
}
