//! Policies, exceptions and global context entries, judged when they are applied: one that cannot
//! work is refused.

mod cleanup_checks;
mod generate;
mod kyverno_messages;
mod quota;
pub mod rbac;

use std::collections::BTreeSet;

use lintel_engine::dialect;
use lintel_engine::dialect::cel::constraints::ResourceRule;
use lintel_engine::dialect::classic::{check_global_entry, cleanup};
use lintel_engine::dialect::{cel, ocm};
use lintel_engine::eval::Request;
use lintel_engine::model::{Policy, RuleBody};
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::{Value, json};

pub use self::cleanup_checks::ttl;
pub use self::quota::Quota;
use super::review::Reply;
use crate::config::settings::Settings;
use crate::k8s::{Cluster, Discovery};
use crate::webhook_config::dry_run;

pub async fn validate(
    request: &Request<'_>,
    cluster: &Cluster,
    settings: &Settings,
    quota: &Quota,
) -> Reply {
    let Some(tenant) = Quota::tenant(request, settings) else {
        return check(request, cluster, settings).await;
    };
    let place = quota.lanes.join(&tenant);
    let _turn = place.turn().await;
    // Compiling it takes the same memory, so this comes first.
    let bytes = match quota.check(request, cluster, settings).await {
        Ok(bytes) => bytes,
        Err(denial) => {
            return Reply {
                denial: Some(denial),
                ..Reply::default()
            };
        }
    };
    let reply = check(request, cluster, settings).await;
    if reply.denial.is_none() && !request.is_dry_run() {
        quota.note_admitted(request, bytes);
    }
    reply
}

async fn check(request: &Request<'_>, cluster: &Cluster, settings: &Settings) -> Reply {
    let object = request.object;
    let mut warnings = Vec::new();
    // Labels and finalizers can always be changed, or a policy that has gone bad could not be got
    // rid of.
    if object.is_null()
        || !request.old_object.is_null()
            && dialect::digest(request.old_object) == dialect::digest(object)
    {
        return Reply::default();
    }
    let known = tokio::try_join!(cluster.without_unknown_defaults(object), async {
        if request.old_object.is_null() {
            Ok(None)
        } else {
            cluster.without_unknown_defaults(request.old_object).await
        }
    },);
    let (new, old) = match known {
        Ok(known) => known,
        Err(error) => {
            return Reply {
                denial: Some(format!("cannot read the CRD: {error}")),
                ..Reply::default()
            };
        }
    };
    let object = new.as_ref().unwrap_or(object);
    let mut request = request.with_object(object);
    request.old_object = old.as_ref().unwrap_or(request.old_object);
    let request = &request;
    let verdict = match object.kind() {
        kind if dialect::is_unsupported(Gvk::from_object(object).group, kind) => {
            dialect::check_supported(object)
        }
        "PolicyException" => {
            warnings.extend(
                settings
                    .ignored_exception_warning(request.namespace())
                    .map(str::to_owned),
            );
            dialect::compile_exception(object).map(drop)
        }
        "GlobalContextEntry" => check_global_entry(object),
        "ConfigurationPolicy" => {
            warnings.extend(cleanup_checks::objection_to_configuration(
                request.namespace(),
                settings,
            ));
            ocm::compile_stored(object).map(drop)
        }
        "CleanupPolicy" | "ClusterCleanupPolicy" => {
            cleanup_checks::check_cleanup(request, cluster, &mut warnings).await
        }
        "DeletingPolicy" | "NamespacedDeletingPolicy" => match cleanup::compile(object) {
            Ok(cleanup) => {
                warn_of_unserved_resources(&cleanup.policy, cluster, &mut warnings).await;
                rbac::check(&cleanup.policy, request, cluster, &mut warnings).await
            }
            Err(fault) => Err(fault),
        },
        "FinalizerPolicy" => {
            cleanup_checks::check_finalizer_policy(object, cluster, &mut warnings).await
        }
        _ => vet_policy(request, cluster, settings, &mut warnings).await,
    };
    if !settings.features.replaces_kyverno {
        return Reply {
            denial: verdict.err().map(|fault| fault.to_string()),
            warnings,
            patch: None,
        };
    }
    warnings.extend(cleanup_checks::objection_to_schedule(object));
    if object.api_version().starts_with(cel::GROUP) {
        let denial = verdict.err().map(|fault| fault.to_string());
        // Kyverno repeats the refusal of a policy in CEL as a warning.
        warnings.extend(
            denial
                .clone()
                .filter(|_| object.kind() != "PolicyException"),
        );
        return Reply {
            denial,
            warnings,
            patch: None,
        };
    }
    warnings.extend(kyverno_messages::deprecations(object.at(&["spec"])));
    Reply {
        denial: verdict
            .err()
            .map(|fault| kyverno_messages::refusal(&fault, object)),
        warnings,
        patch: None,
    }
}

async fn vet_policy(
    request: &Request<'_>,
    cluster: &Cluster,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let policy = tokio::task::block_in_place(|| dialect::compile_kyverno_policy(request.object))?;
    warn_of_undefined_fields(&policy, cluster, warnings).await;
    if policy.dialect.is_cel() {
        warn_of_unserved_resources(&policy, cluster, warnings).await;
        rbac::check(&policy, request, cluster, warnings).await?;
        return cleanup_checks::check_records(&policy, settings, cluster, warnings).await;
    }
    generate::check_edit(request.old_object, request.object, warnings)?;
    check_kinds(&policy, cluster, warnings).await?;
    generate::check_confined(&policy, cluster).await?;
    check_match_conditions(&policy, cluster).await?;
    rbac::check(&policy, request, cluster, warnings).await?;
    cleanup_checks::check_records(&policy, settings, cluster, warnings).await
}

/// An expression that reads a field which none of its kinds has would be an error on every object.
async fn warn_of_undefined_fields(policy: &Policy, cluster: &Cluster, warnings: &mut Vec<String>) {
    const MAX_KINDS: usize = 4;
    const USUAL: [&str; 6] = ["apiVersion", "kind", "metadata", "spec", "status", "data"];
    for (rule, uses) in policy
        .rules
        .iter()
        .filter_map(|rule| Some((rule, rule.cel_uses()?)))
    {
        let mut unknown: Vec<_> = uses
            .object_fields
            .iter()
            .filter(|field| !USUAL.contains(&field.as_str()))
            .collect();
        let kinds = cluster.discovery().kinds_matched_by([rule].into_iter());
        let is_plain = matches!(rule.body, RuleBody::Validate(_))
            && rule.matches.kinds().all(|it| it.subresource.is_empty());
        if unknown.is_empty() || !is_plain || !(1..=MAX_KINDS).contains(&kinds.len()) {
            continue;
        }
        for kind in &kinds {
            let fields = cluster.top_level_fields(kind).await.ok().flatten();
            unknown.retain(|field| {
                fields
                    .as_ref()
                    .is_some_and(|fields| !fields.contains(field))
            });
        }
        warnings.extend(unknown.iter().map(|field| {
            format!(
                "rule {}: undefined field '{field}'; check its spelling",
                rule.name
            )
        }));
    }
}

fn unserved(what: impl std::fmt::Display) -> String {
    format!(
        "the cluster does not serve {what}; check its spelling. The policy applies to it once it is served"
    )
}

async fn warn_of_unserved_resources(
    policy: &Policy,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) {
    const MAX_WARNINGS: usize = 10;
    let rules = policy
        .rules
        .iter()
        .take(1)
        .flat_map(|rule| &rule.constraints)
        .flat_map(|it| &it.resource_rules);
    let named: BTreeSet<_> = rules
        .flat_map(ResourceRule::each_resource)
        .map(|[group, _, resource]| {
            (
                group,
                resource
                    .split_once('/')
                    .map_or(resource, |(plural, _)| plural),
            )
        })
        .collect();
    let missing = |discovery: &Discovery| {
        let is_served = |group, plural| {
            discovery
                .0
                .iter()
                .any(|it| it.group == group && it.plural == plural)
        };
        let missing = named.iter().filter(|(group, plural)| {
            *group != "*" && *plural != "*" && !is_served(*group, *plural)
        });
        missing
            .take(MAX_WARNINGS)
            .map(|(group, plural)| format!("{plural}.{group}"))
            .collect::<Vec<_>>()
    };
    if !missing(&cluster.discovery()).is_empty()
        && let Ok(discovery) = cluster.refresh_discovery().await
    {
        warnings.extend(
            missing(&discovery)
                .iter()
                .map(|name| unserved(name.trim_end_matches('.'))),
        );
    }
}

/// A kind that is not served only warns, so that a policy can be applied before the CRD or the
/// cluster's upgrade.
async fn check_kinds(
    policy: &Policy,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let is_served = |selector: &KindSelector, discovery: &Discovery| {
        discovery.resources_named_by(selector).any(|it| {
            it.subresources
                .iter()
                .map(String::as_str)
                .chain([""])
                .any(|part| selector.matches(it.gvk(), part))
        })
    };
    let mut discovery = cluster.discovery();
    if !policy
        .rules
        .iter()
        .flat_map(|rule| rule.matches.kinds())
        .all(|selector| is_served(selector, &discovery))
    {
        discovery = cluster
            .refresh_discovery()
            .await
            .map_err(|error| FieldError::new(&FieldPath::ROOT, error))?;
    }
    // The copies for Pod controllers come last, and are not the author's.
    for (index, rule) in policy
        .rules
        .iter()
        .enumerate()
        .filter(|(_, rule)| !rule.name.starts_with("autogen-"))
    {
        let at = FieldPath::from_keys(&["spec", "rules"])
            .index(index)
            .key("match");
        for selector in rule.matches.kinds() {
            let is_served = is_served(selector, &discovery);
            let meant = selector.subresource_selector().filter(|_| !is_served);
            let is_subresource = !selector.subresource.is_empty() || meant.is_some();
            if policy.background && matches!(rule.body, RuleBody::Validate(_)) && is_subresource {
                return Err(FieldError::new(
                    &at,
                    format!("a background scan cannot cover {selector}"),
                )
                .help("set `spec.background: false`"));
            }
            if let Some(meant) = meant {
                warnings
                    .push(format!("{at}: {selector} belongs to a subresource, so it matches nothing; write {meant}"));
            } else if !is_served {
                warnings.push(format!("{at}: {}", unserved(selector)));
            } else if policy.namespace.is_some()
                && !discovery
                    .resources_named_by(selector)
                    .any(|it| it.namespaced)
            {
                return Err(FieldError::new(
                    &at,
                    format!("{selector} is cluster-scoped, so a Policy never sees it"),
                )
                .help("use a ClusterPolicy"));
            }
        }
    }
    Ok(())
}

/// The API server is the one to evaluate them, so it is asked.
async fn check_match_conditions(policy: &Policy, cluster: &Cluster) -> Result<(), FieldError> {
    if policy.webhook.match_conditions.is_empty() {
        return Ok(());
    }
    let at = FieldPath::from_keys(&["spec", "webhookConfiguration", "matchConditions"]);
    let tried = dry_run::try_webhook(
        &json!({"matchConditions": policy.webhook.match_conditions}),
        cluster,
    )
    .await;
    tried.map_err(|error| FieldError::new(&at, dry_run::reason(&error)))
}

/// Keeps what lintel generated for lintel to change. Kubernetes' own cleanup may still delete it.
pub fn protect(request: &Request, cluster: &Cluster) -> Reply {
    const CLEANERS: [&str; 2] = ["namespace-controller", "generic-garbage-collector"];
    let is_managed =
        |object: &Value| object.labels().text(&["app.kubernetes.io/managed-by"]) == "kyverno";
    let is_cleaner = request
        .username()
        .strip_prefix("system:serviceaccount:kube-system:")
        .is_some_and(|name| CLEANERS.contains(&name));
    let is_refused = [request.object, request.old_object]
        .into_iter()
        .any(is_managed)
        && request.username() != cluster.username
        && !is_cleaner;
    Reply {
        denial: is_refused
            .then(|| "A kyverno managed resource can only be modified by kyverno".into()),
        ..Reply::default()
    }
}
