//! Validates policies, exceptions and GlobalContextEntries when they are applied, and rejects those
//! that cannot work.
//!
//! [`validate`] checks a tenant's memory quota (`quota.rs`), compiles the document, and then runs
//! the checks that need the cluster:
//!
//! | File | Checks |
//! |---|---|
//! | `resources.rs` | The kinds, resources and fields that a policy names exist |
//! | `generate.rs` | An edit of a generate rule is allowed, and its namespaces suit its kinds |
//! | `rbac.rs` | The author and lintel have the permissions that the rules use |
//! | `cleanup.rs` | Cleanup policies, FinalizerPolicies, mutation annotations and TTL labels |
//!
//! When lintel replaces Kyverno, `kyverno_messages.rs` words the reply as Kyverno does.
//! `protect.rs` is the separate webhook that guards generated resources.

mod cleanup;
mod generate;
mod kyverno_messages;
mod protect;
mod quota;
mod rbac;
mod resources;

use lintel_engine::dialect::classic::check_global_entry;
use lintel_engine::dialect::{EXCEPTION_KIND, GLOBAL_ENTRY_KIND, finalizer, ocm};
use lintel_engine::eval::Request;
use lintel_engine::model::{Policy, PolicyKind, Rule};
use lintel_engine::{dialect, model};
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::json;

pub use self::cleanup::check_ttl_label;
pub use self::protect::protect;
pub use self::quota::Quota;
use super::review::Reply;
use crate::config::settings::Settings;
use crate::k8s::Cluster;
use crate::webhook_config::dry_run;

/// Answers a request that creates or updates a policy, an exception or a GlobalContextEntry.
pub async fn validate(
    request: &Request<'_>,
    cluster: &Cluster,
    settings: &Settings,
    quota: &Quota,
) -> Reply {
    let Some(tenant) = Quota::tenant(request, settings) else {
        return validate_document(request, cluster, settings).await;
    };
    let ticket = quota.checks.enqueue(&tenant);
    let _permit = ticket.acquire().await;

    // The quota comes first, because compiling the policy takes the memory that the quota limits.
    let bytes = match quota.check(request, cluster, settings).await {
        Ok(bytes) => bytes,
        Err(denial) => return Reply::deny(denial),
    };
    let reply = validate_document(request, cluster, settings).await;
    if reply.denial.is_none() && !request.is_dry_run() {
        quota.record_admitted(request, bytes);
    }
    reply
}

async fn validate_document(request: &Request<'_>, cluster: &Cluster, settings: &Settings) -> Reply {
    if request.object.is_null() || changes_only_metadata(request) {
        return Reply::default();
    }

    // A newer CRD may have filled in defaults for fields that lintel does not know.
    let strip_old_object = async {
        if request.old_object.is_null() {
            return Ok(None);
        }
        cluster.without_unknown_defaults(request.old_object).await
    };
    let strip_object = cluster.without_unknown_defaults(request.object);
    let (object, old_object) = match tokio::try_join!(strip_object, strip_old_object) {
        Ok(stripped) => stripped,
        Err(error) => return Reply::deny(format!("cannot read the CRD: {error}")),
    };
    let object = object.as_ref().unwrap_or(request.object);
    let mut request = request.with_object(object);
    request.old_object = old_object.as_ref().unwrap_or(request.old_object);

    let mut warnings = Vec::new();
    let result = check_by_kind(&request, cluster, settings, &mut warnings).await;
    if settings.features.replaces_kyverno {
        warnings.extend(cleanup::schedule_warning(object));
        return kyverno_messages::reply(object, result.err(), warnings);
    }
    Reply {
        denial: result.err().map(|error| error.to_string()),
        warnings,
        patch: None,
    }
}

/// Whether an update cannot affect what the policy does. Labels and finalizers must always be
/// editable, or a policy that has become invalid could not be deleted.
fn changes_only_metadata(request: &Request) -> bool {
    !request.old_object.is_null()
        && model::digest(request.old_object) == model::digest(request.object)
}

async fn check_by_kind(
    request: &Request<'_>,
    cluster: &Cluster,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let object = request.object;
    if dialect::is_unsupported(Gvk::from_object(object).group, object.kind()) {
        return dialect::check_supported(object);
    }

    match PolicyKind::from_name(object.kind()) {
        Some(PolicyKind::Configuration(_)) => {
            warnings.extend(ignored_configuration_warning(request.namespace(), settings));
            ocm::compile_stored(object)?;
            Ok(())
        }
        Some(PolicyKind::Cleanup(_)) => {
            cleanup::check_cleanup_policy(request, cluster, warnings).await
        }
        Some(PolicyKind::Deleting(_)) => {
            cleanup::check_deleting_policy(request, cluster, settings, warnings).await
        }
        Some(
            PolicyKind::Classic(_)
            | PolicyKind::Validating(_)
            | PolicyKind::ImageValidating(_)
            | PolicyKind::Mutating(_)
            | PolicyKind::Generating(_)
            | PolicyKind::NativeValidating(_)
            | PolicyKind::NativeMutating(_),
        ) => check_admission_policy(request, cluster, settings, warnings).await,
        None => match object.kind() {
            EXCEPTION_KIND => {
                if let Some(warning) = settings.ignored_exception_warning(request.namespace()) {
                    warnings.push(warning.to_owned());
                }
                dialect::compile_exception(object)?;
                Ok(())
            }
            GLOBAL_ENTRY_KIND => check_global_entry(object),
            finalizer::KIND => cleanup::check_finalizer_policy(object, cluster, warnings).await,
            _ => check_admission_policy(request, cluster, settings, warnings).await,
        },
    }
}

async fn check_admission_policy(
    request: &Request<'_>,
    cluster: &Cluster,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    // This comes first, so that its warning is there even if the new policy is refused.
    let edit = generate::check_edit(request.old_object, request.object, warnings);
    let policy = tokio::task::block_in_place(|| dialect::compile_kyverno_policy(request.object))?;
    edit?;
    check_new_spec(&policy, request, settings)?;
    warnings.extend(policy.warnings.iter().map(ToString::to_string));
    resources::warn_of_undefined_fields(&policy, cluster, warnings).await;
    if policy.semantics().has_match_constraints {
        resources::warn_of_unserved_resources(&policy, cluster, warnings).await;
    } else {
        resources::check_kinds(&policy, cluster, warnings).await?;
        generate::check_namespaces(&policy, cluster).await?;
        check_match_conditions(&policy, cluster).await?;
    }
    rbac::check(&policy, request, cluster, warnings).await?;
    cleanup::check_mutation_annotations(&policy, settings, cluster, warnings).await
}

/// Makes the checks that a policy is spared while its `spec` stays as it was stored.
fn check_new_spec(
    policy: &Policy,
    request: &Request,
    settings: &Settings,
) -> Result<(), FieldError> {
    if request.old_object.at(&["spec"]) == request.object.at(&["spec"]) {
        return Ok(());
    }
    if let Some(error) = &policy.apply_error {
        return Err(error.clone());
    }
    let mut uses = policy.rules_with_sweep_rule().filter_map(Rule::cel_uses);
    if policy.namespace.is_some()
        && !settings.features.allows_policy_calls
        && uses.any(|uses| uses.http)
    {
        let message = "http.* is not allowed in namespaced policies";
        let error = FieldError::new(&FieldPath::from_keys(&["spec"]), message);
        return Err(error.help("an operator can allow it with serviceCalls.fromPolicies"));
    }
    Ok(())
}

/// The API server evaluates `matchConditions`, so it is asked to check them, with a dry run.
async fn check_match_conditions(policy: &Policy, cluster: &Cluster) -> Result<(), FieldError> {
    if policy.webhook.match_conditions.is_empty() {
        return Ok(());
    }
    let at = FieldPath::from_keys(&["spec", "webhookConfiguration", "matchConditions"]);
    let webhook = json!({"matchConditions": policy.webhook.match_conditions});
    dry_run::try_webhook(&webhook, cluster)
        .await
        .map_err(|error| FieldError::new(&at, dry_run::refusal_message(&error)))
}

/// Returns a warning if lintel does not run the ConfigurationPolicies in `namespace`.
fn ignored_configuration_warning(namespace: &str, settings: &Settings) -> Option<String> {
    let watched = &settings.features.configuration_policies.namespaces;
    if watched.iter().any(|name| name == "*" || name == namespace) {
        return None;
    }
    Some(format!(
        "lintel runs only the ConfigurationPolicies in {}; see configurationPolicies.namespaces",
        watched.join(", ")
    ))
}
