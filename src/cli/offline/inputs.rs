//! The objects under evaluation, as answers to lookups.
//!
//! They never give a request its namespace's labels, or a kind its plural. They are loaded only if
//! some rule looks objects up, and that must not change the results of the other rules.

use std::collections::{BTreeMap, HashSet};

use lintel_engine::model::{Dialect, Phase, PolicySet};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::OfflineCluster;

/// There may be many, so a lookup passes over those of other types without looking at each.
#[derive(Default)]
pub struct Inputs {
    by_type: BTreeMap<Type, Vec<Value>>,
    ids: HashSet<ObjectId>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Type {
    api_version: String,
    kind: String,
}

impl Inputs {
    pub fn of_type<F: Fn(Gvk) -> bool>(
        &self,
        is_wanted: F,
    ) -> impl Iterator<Item = &Value> + use<'_, F> {
        self.by_type
            .iter()
            .filter(move |(key, _)| is_wanted(Gvk::new(&key.api_version, &key.kind)))
            .flat_map(|(_, objects)| objects)
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn contains(&self, object: &Value) -> bool {
        self.ids.contains(&ObjectId::from_object(object))
    }
}

impl OfflineCluster {
    /// Lets lookups find `objects`. Of two with the same identity, the one given earlier counts.
    pub fn add_inputs(&mut self, objects: impl IntoIterator<Item = Value>) {
        let given: HashSet<_> = self.objects.iter().map(ObjectId::from_object).collect();
        for object in objects {
            let id = ObjectId::from_object(&object);
            if given.contains(&id) || !self.inputs.ids.insert(id) {
                continue;
            }
            let key = Type {
                api_version: object.api_version().into(),
                kind: object.kind().into(),
            };
            self.inputs.by_type.entry(key).or_default().push(object);
        }
    }
}

/// Whether a rule may read objects other than its request's: by an expression, as its parameters,
/// or as its sources and targets. If none may, manifests need not all be parsed at once.
pub fn may_look_up_objects(set: &PolicySet) -> bool {
    set.policies().iter().any(|policy| {
        let mut rules = policy.rules.iter();
        matches!(policy.id.kind().dialect(), Dialect::Native | Dialect::Ocm)
            || rules.any(|rule| rule.has_lookups || rule.phase() == Phase::Background)
    })
}
