//! The status of stored policies. Nothing else of a policy is ever written.

use serde_json::{Value, json};

use crate::cluster::policies::Stored;
use crate::cluster::settings::Pause;
use crate::cluster::{Cluster, Error};
use crate::object::Fields;
use crate::policy::kyverno::autogen;

/// One policy whose status cannot be written does not hold up the others.
pub async fn write(policies: &[Stored], pause: Option<Pause>, cluster: &Cluster) -> Result<(), Error> {
    let mut outcome = Ok(());
    for stored in policies {
        let Some(status) = change(stored, pause) else { continue };
        match cluster.merge_status(&stored.object, &status).await {
            // It has changed or gone since, and that brings another round.
            Err(error) if !error.has_code(409) && !error.has_code(404) => outcome = Err(error),
            _ => {}
        }
    }
    outcome
}

/// `None` if the status says so already. The rest of it follows from the spec, and so from the generation.
fn change(Stored { object, fault, .. }: &Stored, pause: Option<Pause>) -> Option<Value> {
    let (status, reason, message) = match (fault, pause) {
        (Some(fault), _) => ("False", "Failed", fault.to_string()),
        (_, Some(pause)) => ("False", "Paused", format!("lintel is paused: {}", pause.name())),
        _ => ("True", "Succeeded", "Ready".into()),
    };
    let generation = object.at(&["metadata", "generation"]);
    let mut condition = json!({"type": "Ready", "status": status, "reason": reason, "message": message, "observedGeneration": generation});
    let before = object.list(&["status", "conditions"]).iter().find(|it| it.text(&["type"]) == "Ready");
    let written = object.list(&["spec", "rules"]);
    let copies = Vec::from_iter(
        autogen::copies(written, autogen::controllers(object).unwrap_or_default())
            .into_iter()
            .map(|(_, copy)| with_defaults(copy)),
    );
    // An annotation decides on the copies, and changes no generation.
    let kinds = |rules: &[Value]| {
        Vec::from_iter(
            rules.iter().flat_map(|rule| autogen::filters(rule, "match")).flat_map(autogen::kinds).map(str::to_owned),
        )
    };
    let is_told =
        before.is_some_and(|before| condition.entries(&[]).all(|(key, value)| before.get(key) == Some(value)));
    if is_told && kinds(&copies) == kinds(object.list(&["status", "autogen", "rules"])) {
        return None;
    }
    let since = before
        .filter(|before| before.text(&["status"]) == status)
        .and_then(|before| before.get("lastTransitionTime").cloned());
    condition
        .map_mut(&[])
        .insert("lastTransitionTime".into(), since.unwrap_or_else(|| format!("{:.0}", jiff::Timestamp::now()).into()));
    let count = |body: &str| written.iter().filter(|rule| !rule.at(&[body]).is_null()).count();
    Some(json!({
        "conditions": [condition],
        "autogen": {"rules": Some(copies).filter(|copies| !copies.is_empty())},
        "rulecount": {"validate": count("validate"), "mutate": count("mutate"), "generate": count("generate"), "verifyimages": count("verifyImages")},
    }))
}

/// Kyverno's schema fills this into every rule, and tools that read the copies expect it.
fn with_defaults(mut rule: Value) -> Value {
    rule.map_mut(&[]).entry("skipBackgroundRequests").or_insert(true.into());
    rule
}
