//! The objects that several policies are about. That is where two of them can fight.

use std::collections::{BTreeSet, HashMap};

use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use crate::k8s::Locked;
use crate::telemetry::Metrics;

/// For each policy, so that the series do not grow with the objects.
const MAX_SHOWN: usize = 10;

#[derive(Default)]
pub struct Sharing(Locked<State>);

#[derive(Default)]
struct State {
    by_policy: HashMap<String, BTreeSet<String>>,
    is_counted: bool,
}

impl Sharing {
    /// `stored` is the policy with its status, or null once it is gone.
    pub fn note(&self, policy: &str, stored: &Value) {
        let related = stored
            .list(&["status", "relatedObjects"])
            .iter()
            .map(|it| ObjectId::from_object(it.at(&["object"])));
        let objects: BTreeSet<_> = related
            .filter(|id| id.name != "-")
            .map(|id| id.to_string())
            .collect();
        let mut state = self.0.lock();
        state.is_counted &= state.by_policy.remove(policy).unwrap_or_default() == objects;
        state
            .by_policy
            .extend((!objects.is_empty()).then(|| (policy.into(), objects)));
    }

    pub fn count(&self, metrics: &Metrics) {
        let mut state = self.0.lock();
        let gauge = &metrics.configurations.sharing;
        if std::mem::replace(&mut state.is_counted, true) {
            return;
        }
        let mut counts = HashMap::<_, i64>::new();
        for object in state.by_policy.values().flatten() {
            *counts.entry(object).or_default() += 1;
        }
        gauge.reset();
        for (policy, objects) in &state.by_policy {
            let counted = objects
                .iter()
                .filter_map(|object| Some((object, *counts.get(object)?)));
            for (object, count) in counted.filter(|(_, count)| *count > 1).take(MAX_SHOWN) {
                gauge.with_label_values(&[policy, object]).set(count);
            }
        }
    }
}
