//! Helpers for the unit tests of the server.

use lintel_engine::dialect;
use lintel_engine::model::{Policy, PolicySet};
use lintel_object::yaml;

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
