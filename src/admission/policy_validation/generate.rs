//! The checks of generate rules that need the old policy or the cluster's discovery.

use lintel_engine::dialect::classic;
use lintel_engine::model::{Generation, Output, Outputs, Policy, Rule};
use lintel_expr::variables::Text;
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use crate::k8s::Cluster;

const STALE_TARGETS_WARNING: &str = "no synchronization will be performed to the old target \
    resource upon policy updates: changes in the generate rule pattern could result in stale \
    targets";

/// Rejects an edit that changes the triggers of a generate rule, because its downstream resources
/// were generated for the old ones.
///
/// An edit may add rules or remove rules, but not both. That could be a rename, which would delete
/// everything that the rule generated.
pub fn check_edit(old: &Value, new: &Value, warnings: &mut Vec<String>) -> Result<(), FieldError> {
    let Ok(old_policy) = classic::compile(old) else {
        return Ok(());
    };
    let synchronizes = old_policy
        .rules
        .iter()
        .filter_map(Rule::generation)
        .any(|generation| generation.synchronize);

    let old_rules = immutable_parts(old, synchronizes);
    let new_rules = immutable_parts(new, synchronizes);
    let (fewer, more) = if old_rules.len() <= new_rules.len() {
        (&old_rules, &new_rules)
    } else {
        (&new_rules, &old_rules)
    };
    if let Some(changed) = fewer.iter().find(|rule| !more.contains(rule)) {
        let message = "changes of immutable fields of a rule spec in a generate rule is disallowed";
        let name = changed.text(&["name"]);
        let help = format!("remove rule {name} and add it again in a second step");
        return Err(FieldError::new(&FieldPath::from_keys(&["spec", "rules"]), message).help(help));
    }

    if changes_a_target(&old_policy, &classic::compile(new)?) {
        warnings.push(STALE_TARGETS_WARNING.into());
    }
    Ok(())
}

/// Returns each generate rule of a policy document, reduced to the fields that must not change.
fn immutable_parts(policy: &Value, synchronizes: bool) -> Vec<Value> {
    let is_immutable = |field: &str, value: &Value| match field {
        "generate" => false,
        "match" => synchronizes,
        // `true` is the default, so it is treated like an absent field.
        "skipBackgroundRequests" => *value == false,
        _ => true,
    };

    let mut parts = Vec::new();
    for rule in policy.list(&["spec", "rules"]) {
        if rule.get("generate").is_none() {
            continue;
        }
        let fields = rule
            .entries(&[])
            .filter(|(field, value)| is_immutable(field, value));
        parts.push(
            fields
                .map(|(field, value)| (field, value.clone()))
                .collect(),
        );
    }
    parts
}

/// Whether a generate rule of `old` is gone from `new`, or has another target there.
fn changes_a_target(old: &Policy, new: &Policy) -> bool {
    old.rules.iter().any(|rule| {
        let Some(before) = rule.generation() else {
            return false;
        };
        let after = new.rule(&rule.name).and_then(Rule::generation);
        after.is_none_or(|after| after.target != before.target)
    })
}

/// Checks that a namespaced Policy generates only in its own namespace. As in Kyverno, it must name
/// that namespace explicitly.
pub async fn check_stays_in_namespace(
    policy: &Policy,
    cluster: &Cluster,
) -> Result<(), FieldError> {
    let Some(namespace) = &policy.namespace else {
        return Ok(());
    };
    for (index, rule) in policy.rules.iter().enumerate() {
        if let Some(generation) = rule.generation() {
            let at = FieldPath::from_keys(&["spec", "rules"])
                .index(index)
                .key("generate");
            check_generation(generation, namespace, &at, cluster).await?;
        }
    }
    Ok(())
}

async fn check_generation(
    generation: &Generation,
    namespace: &str,
    at: &FieldPath,
    cluster: &Cluster,
) -> Result<(), FieldError> {
    let outside = |detail: String| {
        let message = format!("a Policy cannot generate outside its namespace: {detail}");
        FieldError::new(at, message)
    };

    if let Outputs::One(output) = &generation.outputs
        && !names_only_namespace(output, namespace)
    {
        return Err(outside(format!("set each `namespace` to {namespace}")));
    }
    for output in generation.static_outputs() {
        for (api_version, kind) in output.kinds() {
            let resource = cluster
                .find_resource(|discovery| discovery.find(Gvk::new(&api_version, &kind)))
                .await
                .map_err(|error| FieldError::new(at, error))?;
            if resource.is_some_and(|resource| !resource.namespaced) {
                return Err(outside(format!("{kind} is cluster-scoped")));
            }
        }
    }
    Ok(())
}

/// Whether the downstream resource, and the source of a clone, are literally in `namespace`.
fn names_only_namespace(output: &Output, namespace: &str) -> bool {
    let is_namespace = |text: &Text| text.with_placeholders("*") == namespace;
    is_namespace(&output.address.namespace) && output.source_namespace().is_none_or(is_namespace)
}
