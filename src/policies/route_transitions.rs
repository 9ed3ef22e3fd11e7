//! Policies that an edit has moved off a shared webhook.
//!
//! The API server goes on calling that webhook until it has the new configuration. If the policy
//! did not answer there meanwhile, it would be in force nowhere.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use lintel_engine::model::{FailurePolicy, Policy, PolicySet};

/// Long enough for every API server to have the new configuration.
const OVERLAP: Duration = Duration::from_secs(60);

#[derive(Clone)]
struct Transition {
    left: FailurePolicy,
    /// When the new webhook was first known to be written.
    since: Option<Instant>,
}

impl Transition {
    fn is_recent(&self, now: Instant) -> bool {
        self.since.is_none_or(|since| now - since < OVERLAP)
    }
}

/// By the policy's key.
#[derive(Clone, Default)]
pub struct RouteTransitions(HashMap<String, Vec<Transition>>);

impl RouteTransitions {
    /// Adds the moves between two sets, and forgets the old ones. `unregistered` has the keys of
    /// the policies whose last edit has not reached the webhook configurations.
    pub fn note(
        &mut self,
        before: &PolicySet,
        after: &PolicySet,
        unregistered: &HashSet<&str>,
        now: Instant,
    ) {
        let webhooks = before
            .policies()
            .iter()
            .filter_map(|policy| Some((&policy.key, policy.webhook.shared()?)));
        let webhooks = HashMap::<_, _>::from_iter(webhooks);
        for policy in after.policies() {
            if let Some(&left) = webhooks
                .get(&policy.key)
                .filter(|it| policy.webhook.shared() != Some(**it))
            {
                let moves = self.0.entry(policy.key.clone()).or_default();
                moves.retain(|earlier| earlier.left != left);
                moves.push(Transition { left, since: None });
            }
        }
        self.0.retain(|key, moves| {
            if !unregistered.contains(key.as_str()) {
                for it in moves.iter_mut() {
                    it.since = it.since.or(Some(now));
                }
            }
            moves.retain(|it| it.is_recent(now));
            !moves.is_empty()
        });
    }

    /// Whether a policy runs on the shared webhook of a failure policy.
    pub fn answers_on(&self, policy: &Policy, webhook: FailurePolicy, now: Instant) -> bool {
        let has_just_left = |moves: &Vec<Transition>| {
            moves
                .iter()
                .any(|it| it.left == webhook && it.is_recent(now))
        };
        policy.webhook.shared() == Some(webhook)
            || self.0.get(&policy.key).is_some_and(has_just_left)
    }
}

#[cfg(test)]
mod tests {
    use lintel_engine::dialect::compile_kyverno_policy;
    use serde_json::{Value, json};

    use super::*;

    fn set(webhook: Value) -> PolicySet {
        let rule = json!({"name": "r", "match": {"resources": {"kinds": ["Pod"]}}, "validate": {"deny": {}}});
        let policy = json!({
            "apiVersion": "kyverno.io/v1",
            "kind": "ClusterPolicy",
            "metadata": {"name": "p"},
            "spec": {"rules": [rule], "webhookConfiguration": webhook},
        });
        PolicySet::new(
            vec![compile_kyverno_policy(&policy).unwrap().into()],
            Vec::new(),
        )
    }

    #[test]
    fn a_policy_answers_for_a_while_on_the_webhook_that_it_left() {
        let conditions = json!({"matchConditions": [{"name": "c", "expression": "true"}]});
        for (webhook, is_on_ignore) in [
            (json!({"failurePolicy": "Ignore"}), true),
            (conditions, false),
        ] {
            let before = set(json!({}));
            let after = set(webhook);
            let now = Instant::now();
            let mut moves = RouteTransitions::default();
            let unregistered = HashSet::from(["p"]);
            let none = HashSet::new();
            moves.note(&before, &after, &unregistered, now);
            // The time runs only once the new webhook is written.
            let now = now + OVERLAP * 10;
            assert!(moves.answers_on(&after.policies()[0], FailurePolicy::Fail, now));
            moves.note(&after, &after, &none, now);
            moves.note(&after, &after, &none, now + OVERLAP / 2);
            let answers = |when| {
                [FailurePolicy::Fail, FailurePolicy::Ignore]
                    .map(|it| moves.answers_on(&after.policies()[0], it, when))
            };
            assert_eq!(answers(now + OVERLAP / 2), [true, is_on_ignore]);
            assert_eq!(answers(now + OVERLAP), [false, is_on_ignore]);
            moves.note(&after, &after, &none, now + OVERLAP);
            assert!(moves.0.is_empty());
        }
    }
}
