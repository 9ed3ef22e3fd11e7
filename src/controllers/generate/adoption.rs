//! What lintel may do for objects that it knows only by their labels, as after a restart or a
//! switch from Kyverno.
//!
//! Anyone who can write an object can label it. So labels only ever lead to a write or a deletion
//! of that object, and once the rule is seen to call for it, to writes of the trigger's other
//! objects in the same namespace.

use std::collections::HashSet;

use lintel_engine::model::{Output, Outputs, Policy, Rule};
use lintel_object::kinds::Gvk;
use lintel_object::{ObjectId, glob};
use serde_json::Value;

use super::{Triggers, rules};

/// The objects whose labels name one rule and trigger.
pub struct Candidates(pub HashSet<ObjectId>);

impl Candidates {
    /// The namespaces that may be written to, given all that the rule calls for.
    pub fn namespaces(&self, planned: impl Iterator<Item = ObjectId>) -> HashSet<String> {
        planned
            .filter(|id| self.0.contains(id))
            .map(|id| id.namespace)
            .collect()
    }
}

impl Triggers {
    /// The id that a planned object has once it is stored.
    pub(super) fn stored_id(&self, planned: &Value) -> ObjectId {
        let mut id = ObjectId::from_object(planned);
        if self
            .context
            .cluster
            .discovery()
            .find(Gvk::from_object(planned))
            .is_some_and(|resource| !resource.namespaced)
        {
            id.namespace.clear();
        }
        id
    }

    /// Whether a rule gives an object of this id for some trigger, as far as that shows without
    /// one.
    pub(super) fn could_generate(&self, policy: &Policy, rule: &Rule, id: &ObjectId) -> bool {
        let Some(generation) = rule.generation() else {
            return false;
        };
        if generation
            .each_output()
            .iter()
            .any(|output| fits(output, id))
        {
            return true;
        }
        // CEL does not say what it makes, and a `foreach` may have had other entries.
        let marks = self.ledger.get(&rules::key(&policy.key, &rule.name));
        let is_in = |scope: &ObjectId| {
            scope.kind == id.kind && ["", &id.namespace].contains(&scope.namespace.as_str())
        };
        !matches!(generation.outputs, Outputs::One(_))
            && marks.is_some_and(|marks| marks.scopes.iter().any(is_in))
    }
}

fn fits(output: &Output, id: &ObjectId) -> bool {
    let fits = |written: String, found: &str| {
        written.is_empty() || found.is_empty() || glob::matches(&written, found)
    };
    output
        .kinds()
        .iter()
        .any(|(_, kind)| glob::matches(kind, &id.kind))
        && fits(output.address.namespace.sketch("*"), &id.namespace)
        && fits(output.address.name.sketch("*"), &id.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::policy_set;

    fn config_map(namespace: &str, name: &str) -> ObjectId {
        ObjectId::new("v1", "ConfigMap", namespace, name)
    }

    #[test]
    fn labels_open_only_the_namespace_of_an_object_that_the_rule_calls_for() {
        let labelled = Candidates([config_map("a", "made"), config_map("b", "other")].into());
        let planned = ["a", "b", "c"].map(|namespace| config_map(namespace, "made"));
        assert_eq!(
            labelled.namespaces(planned.into_iter()),
            ["a".to_owned()].into()
        );
    }

    #[test]
    fn an_object_fits_a_rule_by_its_kind_namespace_and_name() {
        let set = policy_set(
            "{name: r, match: {resources: {kinds: [Pod]}},
              generate: {apiVersion: v1, kind: ConfigMap, namespace: a, name: '{{request.name}}-made'}}",
        );
        let output = set.policies()[0].rules[0]
            .generation()
            .unwrap()
            .each_output()[0];
        let secret = ObjectId::new("v1", "Secret", "a", "x-made");
        let ids = [
            config_map("a", "x-made"),
            config_map("b", "x-made"),
            config_map("a", "x"),
            secret,
        ];
        assert_eq!(ids.map(|id| fits(output, &id)), [true, false, false, false]);
    }
}
