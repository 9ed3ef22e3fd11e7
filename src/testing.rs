//! Helpers for the unit tests of the server.

use lintel_engine::dialect;
use lintel_engine::model::{Policy, PolicySet};
use lintel_object::yaml;
use serde_json::json;

/// Compiles a whole Kyverno policy, classic or CEL, from YAML.
pub fn compile_policy(document: &str) -> Policy {
    dialect::compile_kyverno_policy(&yaml::parse(document).unwrap()).unwrap()
}

/// Compiles whole Kyverno policies from YAML, and puts them in a set.
pub fn compile_policies(documents: &[&str]) -> PolicySet {
    let policies = documents
        .iter()
        .map(|document| compile_policy(document).into());
    PolicySet::new(policies.collect(), Vec::new())
}

/// Returns a set of one ClusterPolicy, named `p`, with `background: false`. `rules` is the YAML of
/// a list of rules, or of a single rule.
pub fn policy_set(rules: &str) -> PolicySet {
    let mut rules = yaml::parse(rules).unwrap();
    if !rules.is_array() {
        rules = json!([rules]);
    }
    let document = json!({
        "apiVersion": "kyverno.io/v1",
        "kind": "ClusterPolicy",
        "metadata": {"name": "p"},
        "spec": {"background": false, "rules": rules},
    });
    let policy = dialect::compile_kyverno_policy(&document).unwrap();
    PolicySet::new(vec![policy.into()], Vec::new())
}
