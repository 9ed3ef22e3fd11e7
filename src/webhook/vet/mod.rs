//! Policies, exceptions and global context entries, judged when they are applied: one that cannot work is refused.

mod generation;
mod kyverno_words;
pub mod rights;
mod upkeep;

use serde_json::{Value, json};

pub use self::upkeep::ttl;
use super::registration;
use super::review::Reply;
use crate::cluster::Cluster;
use crate::cluster::settings::Settings;
use crate::engine::Request;
use crate::object::{FieldError, FieldPath, Fields};
use crate::policy::kyverno::{check_global_entry, cleanup};
use crate::policy::{self, Body, Policy, configuration};

pub async fn vet(request: &Request<'_>, cluster: &Cluster, settings: &Settings) -> Reply {
    let (object, mut warnings) = (request.object, Vec::new());
    // Labels and finalizers can always be changed, or a policy that has gone bad could not be got rid of.
    if object.is_null() || !request.old_object.is_null() && policy::digest(request.old_object) == policy::digest(object)
    {
        return Reply::default();
    }
    let verdict = match object.kind() {
        "PolicyException" => {
            warnings.extend(settings.objection_to_exception(request.namespace()).map(str::to_owned));
            policy::compile_exception(object).map(drop)
        }
        "GlobalContextEntry" => check_global_entry(object),
        "ConfigurationPolicy" => {
            warnings.extend(upkeep::objection_to_configuration(request.namespace(), settings));
            configuration::compile_stored(object).map(drop)
        }
        "CleanupPolicy" | "ClusterCleanupPolicy" => upkeep::check_cleanup(request, cluster).await,
        "DeletingPolicy" | "NamespacedDeletingPolicy" => match cleanup::compile(object) {
            Ok(cleanup) => rights::check(&cleanup.policy, request, cluster, &mut warnings).await,
            Err(fault) => Err(fault),
        },
        "FinalizerPolicy" => upkeep::check_finalizer_policy(object, cluster, &mut warnings).await,
        _ => vet_policy(request, cluster, settings, &mut warnings).await,
    };
    if !settings.features.is_in_kyvernos_place {
        return Reply { denial: verdict.err().map(|fault| fault.to_string()), warnings, patch: None };
    }
    if object.api_version().starts_with(policy::cel::GROUP) {
        let denial = verdict.err().map(|fault| fault.to_string());
        // Kyverno repeats the refusal of a policy in CEL as a warning.
        warnings.extend(denial.clone().filter(|_| object.kind() != "PolicyException"));
        return Reply { denial, warnings, patch: None };
    }
    warnings.extend(kyverno_words::deprecations(object.at(&["spec"])));
    Reply { denial: verdict.err().map(|fault| kyverno_words::refusal(&fault, object)), warnings, patch: None }
}

async fn vet_policy(
    request: &Request<'_>,
    cluster: &Cluster,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let policy = policy::compile_kyvernos(request.object)?;
    warn_of_undefined_fields(&policy, cluster, warnings).await;
    if policy.dialect.is_cel() {
        rights::check(&policy, request, cluster, warnings).await?;
        return upkeep::check_records(&policy, settings, cluster, warnings).await;
    }
    generation::check_edit(request.old_object, request.object, warnings)?;
    check_kinds(&policy, cluster).await?;
    generation::check_confined(&policy, cluster).await?;
    check_match_conditions(&policy, cluster).await?;
    rights::check(&policy, request, cluster, warnings).await?;
    upkeep::check_records(&policy, settings, cluster, warnings).await
}

/// An expression that reads a field which none of its kinds has would be an error on every object.
async fn warn_of_undefined_fields(policy: &Policy, cluster: &Cluster, warnings: &mut Vec<String>) {
    const MOST_KINDS: usize = 4;
    const USUAL: [&str; 6] = ["apiVersion", "kind", "metadata", "spec", "status", "data"];
    for (rule, uses) in policy.rules.iter().filter_map(|rule| Some((rule, rule.cel_uses()?))) {
        let mut unknown = Vec::from_iter(uses.object_fields.iter().filter(|field| !USUAL.contains(&field.as_str())));
        let kinds = cluster.catalog().matched_by([rule].into_iter());
        let is_plain =
            matches!(rule.body, Body::Validate(_)) && rule.matches.kinds().all(|it| it.subresource.is_empty());
        if unknown.is_empty() || !is_plain || !(1..=MOST_KINDS).contains(&kinds.len()) {
            continue;
        }
        for kind in &kinds {
            let fields = cluster.fields_of(kind).await.ok().flatten();
            unknown.retain(|field| fields.as_ref().is_some_and(|fields| !fields.contains(field)));
        }
        warnings.extend(
            unknown.iter().map(|field| format!("rule {}: undefined field '{field}'; check its spelling", rule.name)),
        );
    }
}

async fn check_kinds(policy: &Policy, cluster: &Cluster) -> Result<(), FieldError> {
    // The copies for Pod controllers come last, and are not the author's.
    for (index, rule) in policy.rules.iter().enumerate().filter(|(_, rule)| !rule.name.starts_with("autogen-")) {
        let at = FieldPath::of(&["spec", "rules"]).index(index).key("match");
        for selector in rule.matches.kinds() {
            if policy.background && matches!(rule.body, Body::Validate(_)) && !selector.subresource.is_empty() {
                return Err(FieldError::new(&at, format!("a background scan cannot cover {selector}"))
                    .help("set `spec.background: false`"));
            }
            let served = cluster.resource_by(|catalog| {
                catalog.selected(selector).find(|it| {
                    it.subresources.iter().map(String::as_str).chain([""]).any(|part| selector.matches(it.gvk(), part))
                })
            });
            match served.await.map_err(|error| FieldError::new(&at, error))? {
                None => return Err(FieldError::new(&at, crate::cluster::Error::UnknownKind(selector.to_string()))),
                Some(_)
                    if policy.namespace.is_some() && !cluster.catalog().selected(selector).any(|it| it.namespaced) =>
                {
                    return Err(FieldError::new(
                        &at,
                        format!("{selector} is cluster-scoped, so a Policy never sees it"),
                    )
                    .help("use a ClusterPolicy"));
                }
                Some(_) => {}
            }
        }
    }
    Ok(())
}

/// The API server is the one to evaluate them, so it is asked. One that it refused would hold up every policy's webhook.
async fn check_match_conditions(policy: &Policy, cluster: &Cluster) -> Result<(), FieldError> {
    if policy.webhook.match_conditions.is_empty() {
        return Ok(());
    }
    let at = FieldPath::of(&["spec", "webhookConfiguration", "matchConditions"]);
    registration::try_webhook(&json!({"matchConditions": policy.webhook.match_conditions}), cluster).await.map_err(
        |error| {
            FieldError::new(
                &at,
                error.to_string().split_once("webhooks[0].").map_or(error.to_string(), |(_, why)| why.into()),
            )
        },
    )
}

/// Keeps what lintel generated for lintel to change. Kubernetes' own cleanup may still delete it.
pub fn protect(request: &Request, cluster: &Cluster) -> Reply {
    const CLEANERS: [&str; 2] = ["namespace-controller", "generic-garbage-collector"];
    let is_managed = |object: &Value| object.labels().text(&["app.kubernetes.io/managed-by"]) == "kyverno";
    let is_cleaner = request
        .username()
        .strip_prefix("system:serviceaccount:kube-system:")
        .is_some_and(|name| CLEANERS.contains(&name));
    let is_refused = [request.object, request.old_object].into_iter().any(is_managed)
        && request.username() != cluster.username
        && !is_cleaner;
    Reply {
        denial: is_refused.then(|| "A kyverno managed resource can only be modified by kyverno".into()),
        ..Reply::default()
    }
}
