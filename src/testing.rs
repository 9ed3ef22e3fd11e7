//! Helpers for the unit tests of the server.

use lintel_engine::dialect;
use lintel_engine::model::PolicySet;
use lintel_object::yaml;
use serde_json::json;

/// A set of one ClusterPolicy, named `p`, with these rules.
pub fn policy_set(rules: &str) -> PolicySet {
    let rules = yaml::parse(&format!("[{rules}]")).unwrap();
    let document = json!({
        "apiVersion": "kyverno.io/v1",
        "kind": "ClusterPolicy",
        "metadata": {"name": "p"},
        "spec": {"background": false, "rules": rules},
    });
    let policy = dialect::compile_kyverno_policy(&document).unwrap();
    PolicySet::new(vec![policy.into()], Vec::new())
}
