//! Which kinds and namespaces must be watched for the synchronized rules.

use std::collections::BTreeSet;

use lintel_engine::model::{Generation, Policy, Rule};
use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;

use super::rules::generate_rules;
use super::state::SharedState;
use crate::k8s::Discovery;

/// If a rule matches more kinds than this, its triggers are polled instead of watched.
const MAX_WATCHED_TRIGGER_KINDS: usize = 20;

/// Returns the scopes that hold the downstream resources, sources and triggers of all synchronized
/// rules.
pub fn watch_scopes(state: &SharedState) -> BTreeSet<ObjectId> {
    let set = state.context.policy_set();
    let discovery = state.context.cluster.discovery();
    let mut scopes = BTreeSet::new();
    for (policy, rule, generation) in generate_rules(&set) {
        if !generation.synchronize {
            continue;
        }
        if let Some(record) = state.ledger.find(policy, rule) {
            let sources = source_namespaces(policy, generation);
            for scope in &record.scopes {
                let Some(resource) = discovery.find(Gvk::new(&scope.api_version, &scope.kind))
                else {
                    continue;
                };
                scopes.insert(resource.scope(&scope.namespace));
                // A source has the same kind as its clone.
                scopes.extend(sources.iter().map(|namespace| resource.scope(namespace)));
            }
        }
        scopes.extend(trigger_scopes(&discovery, policy, rule));
    }

    scopes
        .iter()
        .filter(|scope| !is_covered_by_cluster_wide_scope(scope, &scopes))
        .cloned()
        .collect()
}

fn source_namespaces(policy: &Policy, generation: &Generation) -> Vec<String> {
    generation
        .static_outputs()
        .into_iter()
        .filter_map(|output| output.source_namespace())
        .map(|namespace| policy.literal_namespace(namespace))
        .collect()
}

fn trigger_scopes(discovery: &Discovery, policy: &Policy, rule: &Rule) -> Vec<ObjectId> {
    let resources = discovery.kinds_matched_by([rule].into_iter());
    if resources.len() > MAX_WATCHED_TRIGGER_KINDS {
        return Vec::new();
    }
    let namespace = policy.namespace.as_deref().unwrap_or_default();
    resources
        .iter()
        .map(|resource| resource.scope(namespace))
        .collect()
}

fn is_covered_by_cluster_wide_scope(scope: &ObjectId, scopes: &BTreeSet<ObjectId>) -> bool {
    let cluster_wide = ObjectId {
        namespace: String::new(),
        ..scope.clone()
    };
    !scope.namespace.is_empty() && scopes.contains(&cluster_wide)
}
