//! Policies that an edit has moved off a shared webhook.
//!
//! The API server goes on calling that webhook until it has the new configuration. If the policy did not answer there
//! meanwhile, it would be in force nowhere.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::{FailurePolicy, Policy, PolicySet};

/// Long enough for a new leader to write the configuration.
const OVERLAP: Duration = Duration::from_secs(60);

/// The webhook that each left and when, by the policy's key.
#[derive(Clone, Default)]
pub struct Moves(HashMap<String, Vec<(FailurePolicy, Instant)>>);

impl Moves {
    /// Adds the moves between two sets, and forgets the old ones.
    pub fn note(&mut self, before: &PolicySet, after: &PolicySet, now: Instant) {
        self.0.retain(|_, left| {
            left.retain(|(_, when)| now - *when < OVERLAP);
            !left.is_empty()
        });
        let webhooks = before.policies().iter().filter_map(|policy| Some((&policy.key, policy.webhook.shared()?)));
        let webhooks = HashMap::<_, _>::from_iter(webhooks);
        for policy in after.policies() {
            if let Some(&left) = webhooks.get(&policy.key).filter(|it| policy.webhook.shared() != Some(**it)) {
                self.0.entry(policy.key.clone()).or_default().push((left, now));
            }
        }
    }

    /// Whether a policy runs on the shared webhook of a failure policy.
    pub fn answers_on(&self, policy: &Policy, webhook: FailurePolicy, now: Instant) -> bool {
        let is_recent = |(left, when): &(FailurePolicy, Instant)| *left == webhook && now - *when < OVERLAP;
        policy.webhook.shared() == Some(webhook) || self.0.get(&policy.key).is_some_and(|it| it.iter().any(is_recent))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::compile_kyvernos;

    fn set(webhook: Value) -> PolicySet {
        let rule = json!({"name": "r", "match": {"resources": {"kinds": ["Pod"]}}, "validate": {"deny": {}}});
        let policy = json!({
            "apiVersion": "kyverno.io/v1",
            "kind": "ClusterPolicy",
            "metadata": {"name": "p"},
            "spec": {"rules": [rule], "webhookConfiguration": webhook},
        });
        PolicySet::new(vec![compile_kyvernos(&policy).unwrap().into()], Vec::new())
    }

    #[test]
    fn a_policy_answers_for_a_while_on_the_webhook_that_it_left() {
        let conditions = json!({"matchConditions": [{"name": "c", "expression": "true"}]});
        for (webhook, is_on_ignore) in [(json!({"failurePolicy": "Ignore"}), true), (conditions, false)] {
            let (before, after, now, mut moves) = (set(json!({})), set(webhook), Instant::now(), Moves::default());
            moves.note(&before, &after, now);
            moves.note(&after, &after, now + OVERLAP / 2);
            let answers = |when| {
                [FailurePolicy::Fail, FailurePolicy::Ignore].map(|it| moves.answers_on(&after.policies()[0], it, when))
            };
            assert_eq!(answers(now + OVERLAP / 2), [true, is_on_ignore]);
            assert_eq!(answers(now + OVERLAP), [false, is_on_ignore]);
            moves.note(&after, &after, now + OVERLAP);
            assert!(moves.0.is_empty());
        }
    }
}
