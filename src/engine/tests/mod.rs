//! Rules against requests, from YAML to verdict.

use serde_json::json;

use crate::object::yaml::parse;
use crate::policy::{self, Document, PolicySet};

/// One ClusterPolicy named `p` with these rules.
pub fn policy_set(rules: &str) -> PolicySet {
    let spec = json!({"background": false, "rules": parse(&format!("[{rules}]")).unwrap()});
    let Ok(Some(Document::Policy(policy))) = policy::compile(
        &json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": spec}),
    ) else {
        panic!()
    };
    PolicySet::new(vec![policy.into()], Vec::new())
}
