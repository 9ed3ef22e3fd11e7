//! The checks of generate rules that need the old policy or the cluster's discovery.

use lintel_engine::model::{Content, Generation, Output, Outputs, Policy};
use lintel_expr::variables::Text;
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use crate::k8s::Cluster;

const STALE_TARGETS_WARNING: &str = "no synchronization will be performed to the old target \
    resource upon policy updates: changes in the generate rule pattern could result in stale \
    targets";

/// The fields of `generate` that say where a rule writes, and what it clones.
const TARGET_FIELDS: [&[&str]; 9] = [
    &["apiVersion"],
    &["kind"],
    &["namespace"],
    &["name"],
    &["clone", "namespace"],
    &["clone", "name"],
    &["cloneList", "namespace"],
    &["cloneList", "kinds"],
    &["cloneList", "selector"],
];

/// Rejects an edit that changes the triggers of a generate rule, because its downstream resources
/// were generated for the old ones. A rule that gets another target starts afresh, so it may change
/// in any way, with a warning.
///
/// An edit may add rules or remove rules, but not both. That could be a rename, which would delete
/// everything that the rule generated.
pub fn check_edit(old: &Value, new: &Value, warnings: &mut Vec<String>) -> Result<(), FieldError> {
    let synchronizes =
        generate_rules(old).any(|rule| rule.at(&["generate", "synchronize"]) == true);
    let (kept, retargeted): (Vec<_>, Vec<_>) = generate_rules(old)
        .partition(|rule| generate_rules(new).any(|other| have_same_target(rule, other)));
    if !retargeted.is_empty() {
        warnings.push(STALE_TARGETS_WARNING.into());
    }

    let reduce = |rule| immutable_part(rule, synchronizes);
    let old_rules: Vec<_> = kept.into_iter().map(reduce).collect();
    let new_rules: Vec<_> = generate_rules(new).map(reduce).collect();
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
    Ok(())
}

fn generate_rules(policy: &Value) -> impl Iterator<Item = &Value> {
    let rules = policy.list(&["spec", "rules"]).iter();
    rules.filter(|rule| !rule.at(&["generate"]).is_null())
}

fn have_same_target(left: &Value, right: &Value) -> bool {
    TARGET_FIELDS.iter().all(|keys| {
        let [left, right] = [left, right].map(|rule| rule.at(&["generate"]).at(keys));
        let is_unset = |value: &Value| value.is_null() || value == "";
        left == right || is_unset(left) && is_unset(right)
    })
}

/// Reduces a generate rule to the fields that must not change.
fn immutable_part(rule: &Value, synchronizes: bool) -> Value {
    let is_immutable = |field: &str, value: &Value| match field {
        "generate" | "context" => false,
        "match" => synchronizes,
        // `true` is the default, so it is treated like an absent field.
        "skipBackgroundRequests" => *value == false,
        _ => true,
    };
    rule.entries(&[])
        .filter(|(field, value)| is_immutable(field, value))
        .map(|(field, value)| (field, value.clone()))
        .collect()
}

/// Checks that each `namespace` of a generate rule suits the scope of its kinds, and that a
/// namespaced Policy stays in its own.
pub async fn check_namespaces(policy: &Policy, cluster: &Cluster) -> Result<(), FieldError> {
    for (index, rule) in policy.rules.iter().enumerate() {
        let Some(generation) = rule.generation() else {
            continue;
        };
        let at = FieldPath::from_keys(&["spec", "rules"])
            .index(index)
            .key("generate");
        for output in generation.static_outputs() {
            let kinds = served_kinds(output, cluster)
                .await
                .map_err(|error| FieldError::new(&at, error))?;
            if let Some(namespace) = &policy.namespace {
                check_confined(generation, &kinds, namespace).map_err(|detail| {
                    FieldError::new(
                        &at,
                        format!("a Policy cannot generate outside its namespace: {detail}"),
                    )
                })?;
            }
            check_scope(output, &kinds, &at)?;
        }
    }
    Ok(())
}

struct ServedKind {
    name: String,
    is_namespaced: bool,
}

/// A kind that is not served, or that has a variable, is left out.
async fn served_kinds(
    output: &Output,
    cluster: &Cluster,
) -> Result<Vec<ServedKind>, crate::k8s::Error> {
    let mut served = Vec::new();
    for (api_version, name) in output.kinds() {
        let gvk = Gvk::new(&api_version, &name);
        if let Some(resource) = cluster
            .find_resource(|discovery| discovery.find(gvk))
            .await?
        {
            served.push(ServedKind {
                name,
                is_namespaced: resource.namespaced,
            });
        }
    }
    Ok(served)
}

/// As in Kyverno, a Policy must name its namespace explicitly.
fn check_confined(
    generation: &Generation,
    kinds: &[ServedKind],
    namespace: &str,
) -> Result<(), String> {
    let is_own = |text: &Text| text.with_placeholders("*") == namespace;
    if let Outputs::One(output) = &generation.outputs
        && !(is_own(&output.address.namespace) && output.source_namespace().is_none_or(is_own))
    {
        return Err(format!("set each `namespace` to {namespace}"));
    }
    match kinds.iter().find(|kind| !kind.is_namespaced) {
        Some(kind) => Err(format!("{} is cluster-scoped", kind.name)),
        None => Ok(()),
    }
}

/// The messages start with Kyverno's.
fn check_scope(output: &Output, kinds: &[ServedKind], at: &FieldPath) -> Result<(), FieldError> {
    let Some(ServedKind {
        name,
        is_namespaced,
    }) = kinds.first()
    else {
        return Ok(());
    };
    if kinds
        .iter()
        .any(|kind| kind.is_namespaced != *is_namespaced)
    {
        let error = FieldError::new(
            &at.key("cloneList").key("kinds"),
            "mixed scope of target resources is forbidden",
        );
        return Err(error.help("clone namespaced and cluster-scoped kinds in separate rules"));
    }

    let (namespace, at, [if_missing, if_set]) = match &output.content {
        Content::CloneList { namespace, .. } => (
            namespace,
            at.key("cloneList"),
            [
                "namespace is required for namespaced target resources",
                "namespace is forbidden for cluster-wide target resources",
            ],
        ),
        Content::Data(_) | Content::Clone { .. } => (
            &output.address.namespace,
            at.clone(),
            [
                "target namespace must be set for a namespaced resource",
                "target namespace must not be set for a cluster-wide resource",
            ],
        ),
    };
    let message = match (is_namespaced, namespace.with_placeholders("*").is_empty()) {
        (true, true) => if_missing,
        (false, false) => if_set,
        _ => return Ok(()),
    };
    Err(FieldError::new(
        &at.key("namespace"),
        format!("{message}, such as {name}"),
    ))
}

#[cfg(test)]
mod tests {
    use lintel_object::{json, yaml};
    use serde_json::json;

    use super::*;

    /// Returns a policy with one rule for each change to a common rule.
    fn policy(changes: &[&str]) -> Value {
        let rule = |change: &&str| {
            let mut rule = json!({
                "name": "copy",
                "match": {"any": [{"resources": {"kinds": ["Namespace"]}}]},
                "generate": {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "synchronize": true},
            });
            json::overlay(&mut rule, &yaml::parse(change).unwrap());
            rule
        };
        json!({"spec": {"rules": changes.iter().map(rule).collect::<Value>()}})
    }

    #[test]
    fn the_triggers_of_a_rule_may_change_only_with_its_target() {
        let other_triggers = "match: {any: [{resources: {kinds: [Secret]}}]}";
        let other_target = "generate: {name: b}";
        let both = format!("{{{other_triggers}, {other_target}}}");
        // The new rules, whether they are allowed, and whether there is a warning.
        let cases: [(&[&str], _, _); 9] = [
            (&["generate: {data: {a: b}, namespace: ''}"], true, false),
            (&["context: [{name: a, variable: {value: 1}}]"], true, false),
            (&["{}", "name: second"], true, false),
            (&["name: renamed"], false, false),
            (&["preconditions: {all: []}"], false, false),
            (&[other_triggers], false, false),
            (&[other_target], true, true),
            (&[&both], true, true),
            (&[], true, true),
        ];
        for (rules, is_allowed, warns) in cases {
            let mut warnings = Vec::new();
            let result = check_edit(&policy(&["{}"]), &policy(rules), &mut warnings);
            assert_eq!(
                (result.is_ok(), !warnings.is_empty()),
                (is_allowed, warns),
                "{rules:?}"
            );
        }
    }
}
