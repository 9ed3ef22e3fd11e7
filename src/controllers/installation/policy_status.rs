//! The status of stored policies. Nothing else of a policy is ever written.

use std::collections::HashSet;

use lintel_engine::dialect::cel;
use lintel_engine::dialect::classic::autogen;
use lintel_engine::model::Policy;
use lintel_object::Fields;
use serde_json::{Value, json};

use crate::config::settings::Pause;
use crate::controllers::Context;
use crate::k8s::Error;
use crate::k8s::access_review::grants;
use crate::policies::{Snapshot, Stored};
use crate::webhook_config::LeftOut;

/// The reason and message of a condition that is false.
type NotReady = Option<(&'static str, String)>;

/// For the `current` policies that the webhooks were written for. One whose status cannot be
/// written does not hold up the others.
pub async fn write(
    current: &Snapshot,
    registered: &Snapshot,
    left_out: &LeftOut,
    pause: Option<Pause>,
    context: &Context,
) -> Result<(), Error> {
    let cluster = &context.cluster;
    let mut outcome = Ok(());
    let version = |it: &Stored| (it.policy.uid.clone(), it.policy.digest);
    let registered = HashSet::<_>::from_iter(registered.stored.iter().map(version));
    let has_cel = current
        .stored
        .iter()
        .any(|stored| stored.policy.dialect.is_cel());
    let rights = if has_cel {
        cluster.own_rbac_rules().await?
    } else {
        Vec::new()
    };
    for stored in current
        .stored
        .iter()
        .filter(|it| registered.contains(&version(it)))
    {
        let hindrance = hindrance(stored, left_out, pause);
        let status = if stored.policy.dialect.is_cel() {
            change_in_cel(
                stored,
                hindrance,
                &lacks(&stored.policy, &rights, context).await?,
            )
        } else {
            change(stored, hindrance)
        };
        let Some(status) = status else { continue };
        match cluster.merge_patch_status(&stored.object, &status).await {
            // It has changed or gone since, and that brings another round.
            Err(error) if !error.is_conflict() && !error.is_not_found() => outcome = Err(error),
            _ => {}
        }
    }
    outcome
}

/// It keeps its time while it keeps its status.
fn condition(
    object: &Value,
    before: &[Value],
    (kind, success): (&str, &str),
    hindrance: NotReady,
) -> Value {
    let status = if hindrance.is_some() { "False" } else { "True" };
    let (reason, message) = hindrance.unwrap_or(("Succeeded", success.into()));
    let same = before
        .iter()
        .find(|it| [it.text(&["type"]), it.text(&["status"])] == [kind, status]);
    let since = same.and_then(|it| it.get("lastTransitionTime").cloned());
    json!({
        "type": kind,
        "status": status,
        "reason": reason,
        "message": message,
        "observedGeneration": object.at(&["metadata", "generation"]),
        "lastTransitionTime": since.unwrap_or_else(|| format!("{:.0}", jiff::Timestamp::now()).into()),
    })
}

fn hindrance(stored: &Stored, left_out: &LeftOut, pause: Option<Pause>) -> NotReady {
    let no_webhook = left_out
        .get(&(stored.policy.kind.clone(), stored.policy.key.clone()))
        .cloned();
    let paused = pause.map(|pause| ("Paused", format!("lintel is paused: {}", pause.name())));
    stored
        .fault
        .as_ref()
        .map(ToString::to_string)
        .or(no_webhook)
        .map(|message| ("Failed", message))
        .or(paused)
}

/// What keeps lintel from reading a resource that a policy matches, with all that Kyverno would
/// name for it.
async fn lacks(policy: &Policy, rights: &[Value], context: &Context) -> Result<Vec<String>, Error> {
    const VERBS: [&str; 3] = ["get", "list", "watch"];
    let rules = policy
        .rules
        .iter()
        .take(1)
        .flat_map(|rule| &rule.constraints)
        .flat_map(|it| &it.resource_rules);
    let resources: Vec<_> = rules.flat_map(|rule| rule.each_resource()).collect();
    let mut lacks = Vec::new();
    for [group, version, resource] in resources {
        let is_held = |verb| rights.iter().any(|it| grants(it, [verb, group, resource]));
        if resource.contains(['*', '/']) || VERBS.into_iter().all(is_held) {
            continue;
        }
        for verb in VERBS {
            let right = json!({"verb": verb, "group": group, "resource": resource});
            if !is_held(verb) || context.kyverno_lacks("reports", right).await? {
                lacks.push(format!("{verb} {group}/{version}, Resource={resource}: "));
            }
        }
    }
    Ok(lacks)
}

fn change_in_cel(
    Stored { object, policy, .. }: &Stored,
    hindrance: NotReady,
    lacks: &[String],
) -> Option<Value> {
    let before = object.list(&["status", "conditionStatus", "conditions"]);
    let mut conditions = Vec::new();
    if policy.admission || hindrance.is_some() {
        conditions.push(condition(
            object,
            before,
            ("WebhookConfigured", "Webhook configured."),
            hindrance,
        ));
    }
    let lack = format!(
        "Policy is not ready for reporting, missing permissions: {}.",
        lacks.join("; ")
    );
    let reporting = ("RBACPermissionsGranted", "Policy is ready for reporting.");
    conditions.push(condition(
        object,
        before,
        reporting,
        (!lacks.is_empty()).then_some(("Failed", lack)),
    ));
    if before == conditions {
        return None;
    }
    let failure = conditions
        .iter()
        .find(|it| it.text(&["status"]) == "False")
        .map(|it| it.text(&["message"]));
    let mut status = json!({"conditionStatus": {"ready": failure.is_none(), "message": failure.unwrap_or_default(), "conditions": conditions}});
    if policy.kind.ends_with("ValidatingPolicy") || policy.kind.ends_with("MutatingPolicy") {
        let mut configs = cel::autogen::configs(object);
        // A merge would keep the copies that are no longer made.
        for (name, _) in object.entries(&["status", "autogen", "configs"]) {
            configs.map_mut(&[]).entry(name).or_insert(Value::Null);
        }
        let configs = configs
            .entries(&[])
            .any(|(_, config)| !config.is_null())
            .then_some(&configs);
        status.map_mut(&[]).extend([
            ("autogen".into(), json!({"configs": configs})),
            ("generated".into(), false.into()),
        ]);
    }
    Some(status)
}

/// `None` if the status says so already. The rest of it follows from the spec, and so from the
/// generation.
fn change(Stored { object, .. }: &Stored, hindrance: NotReady) -> Option<Value> {
    let before = object.list(&["status", "conditions"]);
    let condition = condition(object, before, ("Ready", "Ready"), hindrance);
    let written = object.list(&["spec", "rules"]);
    let copies: Vec<_> =
        autogen::autogen_rules(written, autogen::controllers(object).unwrap_or_default())
            .into_iter()
            .map(|(_, copy)| with_defaults(copy))
            .collect();
    // An annotation decides on the copies, and changes no generation.
    let kinds = |rules: &[Value]| {
        rules
            .iter()
            .flat_map(|rule| autogen::filters(rule, "match"))
            .flat_map(autogen::kinds)
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    if before.contains(&condition)
        && kinds(&copies) == kinds(object.list(&["status", "autogen", "rules"]))
    {
        return None;
    }
    let count = |body: &str| {
        written
            .iter()
            .filter(|rule| !rule.at(&[body]).is_null())
            .count()
    };
    Some(json!({
        "conditions": [condition],
        "autogen": {"rules": Some(copies).filter(|copies| !copies.is_empty())},
        "rulecount": {"validate": count("validate"), "mutate": count("mutate"), "generate": count("generate"), "verifyimages": count("verifyImages")},
    }))
}

/// Kyverno's schema fills these into every rule, and tools that read the copies expect them.
fn with_defaults(mut rule: Value) -> Value {
    rule.map_mut(&[])
        .entry("skipBackgroundRequests")
        .or_insert(true.into());
    rule.map_mut(&["match"])
        .entry("resources")
        .or_insert(json!({}));
    if let Some(Value::Object(validate)) = rule.get_mut("validate") {
        validate
            .entry("allowExistingViolations")
            .or_insert(true.into());
    }
    rule
}
