//! ClusterPolicies and Policies that are applied with kubectl.

mod lifecycle;
mod lookups;
mod settings;
mod tenants;

use crate::support::one_rule_policy;

/// Returns a namespaced Policy with one rule, named `r`, that matches one kind.
fn namespaced_policy(name: &str, kind: &str, rule: &str) -> String {
    one_rule_policy(name, kind, rule).replace("kind: ClusterPolicy", "kind: Policy")
}
