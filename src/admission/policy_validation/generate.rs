//! What only a cluster can tell about generate rules: whether an edit is allowed, and whether a
//! kind is namespaced.

use lintel_engine::dialect::classic;
use lintel_engine::model::{Outputs, Policy};
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use crate::k8s::Cluster;

const STALE_TARGETS: &str = "no synchronization will be performed to the old target resource upon policy updates: \
    changes in the generate rule pattern could result in stale targets";

/// What a rule made was made for the triggers that it had, so these cannot change under it. Rules
/// may be added or removed, but not both at once: that could be a rename, which would delete all
/// that the rule made.
pub fn check_edit(old: &Value, new: &Value, warnings: &mut Vec<String>) -> Result<(), FieldError> {
    let Ok(before) = classic::compile(old) else {
        return Ok(());
    };
    let synchronizes = before
        .rules
        .iter()
        .filter_map(|rule| rule.generation())
        .any(|it| it.synchronize);
    let frames = |policy: &Value| {
        let rules = policy
            .list(&["spec", "rules"])
            .iter()
            .filter(|rule| rule.get("generate").is_some());
        let is_fixed = |(field, value): &(&String, &Value)| match field.as_str() {
            "generate" => false,
            "match" => synchronizes,
            "skipBackgroundRequests" => **value == false,
            _ => true,
        };
        rules
            .map(|rule| {
                rule.entries(&[])
                    .filter(is_fixed)
                    .map(|(key, it)| (key, it.clone()))
                    .collect::<Value>()
            })
            .collect::<Vec<_>>()
    };
    let old_frames = frames(old);
    let new_frames = frames(new);
    let (fewer, more) = if old_frames.len() <= new_frames.len() {
        (&old_frames, &new_frames)
    } else {
        (&new_frames, &old_frames)
    };
    if let Some(changed) = fewer.iter().find(|frame| !more.contains(frame)) {
        let message = "changes of immutable fields of a rule spec in a generate rule is disallowed";
        let help = format!(
            "remove rule {} and add it again in a second step",
            changed.text(&["name"])
        );
        return Err(FieldError::new(&FieldPath::from_keys(&["spec", "rules"]), message).help(help));
    }
    let after = classic::compile(new)?;
    let target =
        |policy: &Policy, name: &str| Some(policy.rule(name)?.generation()?.target.clone());
    let is_stale = before.rules.iter().any(|it| {
        it.generation().is_some() && target(&before, &it.name) != target(&after, &it.name)
    });
    warnings.extend(is_stale.then(|| STALE_TARGETS.into()));
    Ok(())
}

/// A Policy must say that it generates into its own namespace, as Kyverno has it.
pub async fn check_confined(policy: &Policy, cluster: &Cluster) -> Result<(), FieldError> {
    let Some(own) = &policy.namespace else {
        return Ok(());
    };
    for (index, generation) in policy
        .rules
        .iter()
        .enumerate()
        .filter_map(|(index, rule)| Some((index, rule.generation()?)))
    {
        let at = FieldPath::from_keys(&["spec", "rules"])
            .index(index)
            .key("generate");
        let refusal = |why: String| {
            Err(FieldError::new(
                &at,
                format!("a Policy cannot generate outside its namespace: {why}"),
            ))
        };
        if let Outputs::One(output) = &generation.outputs
            && [&output.address.namespace]
                .into_iter()
                .chain(output.source_namespace())
                .any(|it| it.sketch("*") != *own)
        {
            return refusal(format!("set each `namespace` to {own}"));
        }
        for (api_version, kind) in generation
            .each_output()
            .iter()
            .flat_map(|output| output.kinds())
        {
            let served = cluster
                .find_resource(|discovery| discovery.find(Gvk::new(&api_version, &kind)))
                .await;
            if served
                .map_err(|error| FieldError::new(&at, error))?
                .is_some_and(|it| !it.namespaced)
            {
                return refusal(format!("{kind} is cluster-scoped"));
            }
        }
    }
    Ok(())
}
