//! The limits on acting for objects that lintel knows only by their labels, as it does after a
//! restart or a switch from Kyverno.
//!
//! Anyone who can write an object can label it. So labels alone can only cause a write or a
//! deletion of that same object. If the rule does generate the object, they can also cause writes
//! of the trigger's other downstream resources in the same namespace.

use std::collections::HashSet;

use lintel_engine::eval::Finding;
use lintel_engine::model::{Output, Outputs, Policy, Rule};
use lintel_object::kinds::Gvk;
use lintel_object::{ObjectId, glob};
use serde_json::Value;

use super::ledger::RuleLedger;
use crate::k8s::Cluster;

/// The objects whose labels name one rule and trigger, and which may be adopted.
pub struct Candidates(pub HashSet<ObjectId>);

impl Candidates {
    /// Removes the planned writes to namespaces in which the rule generates no candidate.
    pub fn restrict_writes(&self, cluster: &Cluster, findings: &mut [Finding]) {
        let planned = findings
            .iter()
            .flat_map(|finding| &finding.writes)
            .map(|write| stored_id(cluster, &write.object));
        let namespaces = self.writable_namespaces(planned);
        for finding in findings {
            finding
                .writes
                .retain(|write| namespaces.contains(&stored_id(cluster, &write.object).namespace));
        }
    }

    fn writable_namespaces(&self, planned: impl Iterator<Item = ObjectId>) -> HashSet<String> {
        planned
            .filter(|id| self.0.contains(id))
            .map(|id| id.namespace)
            .collect()
    }
}

/// Returns the id that a planned object will have once it is stored. A rule may give a namespace to
/// a cluster-scoped object, which is then dropped.
pub fn stored_id(cluster: &Cluster, planned: &Value) -> ObjectId {
    let mut id = ObjectId::from_object(planned);
    if let Some(resource) = cluster.discovery().find(Gvk::from_object(planned))
        && !resource.namespaced
    {
        id.namespace.clear();
    }
    id
}

/// Whether the rule might generate an object with this id for some trigger. The rule is not
/// evaluated: each of its variables is taken to match anything.
pub fn could_generate(ledger: &RuleLedger, policy: &Policy, rule: &Rule, id: &ObjectId) -> bool {
    let Some(generation) = rule.generation() else {
        return false;
    };
    let outputs = generation.static_outputs();
    if outputs.iter().any(|output| fits(output, id)) {
        return true;
    }
    if matches!(generation.outputs, Outputs::One(_)) {
        return false;
    }

    // CEL does not declare its outputs, and a `foreach` may have had other entries in the past. For
    // those, the ledger says which kinds the rule has generated, and where.
    let Some(record) = ledger.find(policy, rule) else {
        return false;
    };
    record.scopes.iter().any(|scope| {
        scope.kind == id.kind && (scope.namespace.is_empty() || scope.namespace == id.namespace)
    })
}

fn fits(output: &Output, id: &ObjectId) -> bool {
    let kinds = output.kinds();
    kinds.iter().any(|(_, kind)| glob::matches(kind, &id.kind))
        && field_fits(
            &output.address.namespace.with_placeholders("*"),
            &id.namespace,
        )
        && field_fits(&output.address.name.with_placeholders("*"), &id.name)
}

fn field_fits(pattern: &str, actual: &str) -> bool {
    pattern.is_empty() || actual.is_empty() || glob::matches(pattern, actual)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::generate::testing::policy_with_rule;

    fn config_map(namespace: &str, name: &str) -> ObjectId {
        ObjectId::new("v1", "ConfigMap", namespace, name)
    }

    #[test]
    fn labels_allow_writes_only_in_the_namespace_of_an_object_that_the_rule_generates() {
        let candidates = Candidates([config_map("a", "made"), config_map("b", "other")].into());
        let planned = ["a", "b", "c"]
            .into_iter()
            .map(|namespace| config_map(namespace, "made"));
        assert_eq!(
            candidates.writable_namespaces(planned),
            ["a".to_owned()].into()
        );
    }

    #[test]
    fn an_object_fits_a_rule_by_its_kind_namespace_and_name() {
        let policy = policy_with_rule(
            r"
name: r
match:
  resources:
    kinds: [Pod]
generate:
  apiVersion: v1
  kind: ConfigMap
  namespace: a
  name: '{{request.name}}-made'
",
        );
        let output = policy.rules[0].generation().unwrap().static_outputs()[0];
        assert!(fits(output, &config_map("a", "x-made")));
        assert!(!fits(output, &config_map("b", "x-made")));
        assert!(!fits(output, &config_map("a", "x")));
        assert!(!fits(output, &ObjectId::new("v1", "Secret", "a", "x-made")));
    }
}
