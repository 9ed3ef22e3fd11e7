//! Counts the objects that several policies relate to. Two policies that enforce on one object may
//! keep undoing each other's writes.

use std::collections::{BTreeSet, HashMap};

use lintel_engine::model::PolicyId;
use lintel_engine::ocm::NO_NAME;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use crate::k8s::Locked;
use crate::telemetry::Metrics;

/// The limit keeps the metric from growing with the number of objects.
const MAX_SERIES_PER_POLICY: usize = 10;

/// The related objects of every policy.
#[derive(Default)]
pub struct SharedObjects(Locked<State>);

#[derive(Default)]
struct State {
    /// The objects are in the form of their metric label.
    by_policy: HashMap<PolicyId, BTreeSet<String>>,
    is_metric_current: bool,
}

impl SharedObjects {
    /// Takes a policy's related objects from the status in `stored`.
    pub fn update(&self, policy: &PolicyId, stored: &Value) {
        let objects = stored
            .list(&["status", "relatedObjects"])
            .iter()
            .map(|related| ObjectId::from_object(related.at(&["object"])))
            .filter(|id| id.name != NO_NAME)
            .map(|id| id.to_string())
            .collect();
        self.replace(policy, objects);
    }

    pub fn remove(&self, policy: &PolicyId) {
        self.replace(policy, BTreeSet::new());
    }

    fn replace(&self, policy: &PolicyId, objects: BTreeSet<String>) {
        let mut state = self.0.lock();
        if state.by_policy.remove(policy).unwrap_or_default() != objects {
            state.is_metric_current = false;
        }
        if !objects.is_empty() {
            state.by_policy.insert(policy.clone(), objects);
        }
    }

    pub fn update_metric(&self, metrics: &Metrics) {
        let mut state = self.0.lock();
        if state.is_metric_current {
            return;
        }
        state.is_metric_current = true;

        let mut policy_counts = HashMap::<_, i64>::new();
        for object in state.by_policy.values().flatten() {
            *policy_counts.entry(object).or_default() += 1;
        }

        let gauge = &metrics.configuration_policies.policies_sharing_object;
        gauge.reset();
        for (policy, objects) in &state.by_policy {
            let shared = objects
                .iter()
                .filter_map(|object| Some((object, *policy_counts.get(object)?)))
                .filter(|(_, count)| *count > 1);
            for (object, count) in shared.take(MAX_SERIES_PER_POLICY) {
                gauge
                    .with_label_values(&[&policy.qualified_name(), object])
                    .set(count);
            }
        }
    }
}
