//! Checks for the features that delete or patch existing objects: cleanup policies, TTL labels,
//! FinalizerPolicies, and the removal of mutation annotations.

use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use lintel_engine::dialect::classic::cleanup;
use lintel_engine::dialect::finalizer::FinalizerPolicy;
use lintel_engine::eval::Request;
use lintel_engine::model::Policy;
use lintel_engine::model::schedule::Schedule;
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields, glob, ttl};
use serde_json::Value;

use super::{rbac, resources};
use crate::admission::review::Reply;
use crate::config::settings::Settings;
use crate::k8s::{Cluster, Resource};

const INVALID_TTL_WARNING: &str = "cleanup.kyverno.io/ttl label value cannot be parsed as any \
    recognizable format (write 4h, 1d, 2030-01-31 or 2030-01-31T235900Z)";

/// Allows any object, with a warning if its TTL label cannot be parsed.
pub fn check_ttl_label(object: &Value) -> Reply {
    let mut reply = Reply::default();
    if let Some(label) = object.labels().get(ttl::LABEL)
        && ttl::parse(label.text(&[]), Some(Timestamp::now())).is_none()
    {
        reply.warnings.push(INVALID_TTL_WARNING.into());
    }
    reply
}

/// Returns a warning for a schedule that Kyverno could not run. When lintel replaces Kyverno, such
/// a policy is stored, but deletes nothing.
pub fn schedule_warning(object: &Value) -> Option<String> {
    let source = object.at(&["spec", "schedule"]).as_str()?;
    let schedule = Schedule::parse(source, &FieldPath::ROOT).ok()?;
    let error = schedule.check_against_kyverno().err()?;
    Some(format!("this policy will delete nothing: {error}"))
}

/// Checks a CleanupPolicy or a ClusterCleanupPolicy.
pub async fn check_cleanup_policy(
    request: &Request<'_>,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let policy = cleanup::compile(request.object)?.policy;
    // The checks point into `spec.rules`, which this kind does not have.
    let at_match = |error| FieldError {
        path: FieldPath::from_keys(&["spec", "match"]),
        ..error
    };
    resources::check_kinds(&policy, cluster, warnings)
        .await
        .map_err(at_match)?;
    rbac::check(&policy, request, cluster, warnings)
        .await
        .map_err(at_match)
}

/// Checks a DeletingPolicy or a NamespacedDeletingPolicy.
pub async fn check_deleting_policy(
    request: &Request<'_>,
    cluster: &Cluster,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let policy = cleanup::compile(request.object)?.policy;
    super::check_new_spec(&policy, request, settings)?;
    resources::warn_of_unserved_resources(&policy, cluster, warnings).await;
    rbac::check(&policy, request, cluster, warnings).await
}

pub async fn check_finalizer_policy(
    object: &Value,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let policy = FinalizerPolicy::compile(object)?;

    let resource_at = FieldPath::from_keys(&["spec", "resource"]);
    let resource_kind = policy.resource();
    let gvk = Gvk::new(&resource_kind.api_version, &resource_kind.kind);
    let verbs: &[_] = if policy.enforces() {
        &["get", "list", "patch"]
    } else {
        &["get", "list"]
    };
    let resource = check_access(gvk, verbs, &resource_at, cluster, warnings).await?;

    let owner_at = FieldPath::from_keys(&["spec", "owner"]);
    let owner_kind = policy.owner();
    let gvk = Gvk::new(&owner_kind.api_version, &owner_kind.kind);
    let owner = check_access(gvk, &["get"], &owner_at, cluster, warnings).await?;

    if let Some(resource) = resource
        && let Some(owner) = owner
        && !resource.namespaced
        && owner.namespaced
    {
        let message = "an object with no namespace cannot tell where its owner is";
        return Err(FieldError::new(&owner_at, message));
    }
    Ok(())
}

/// Checks that lintel may use `verbs` on a kind, and returns its resource. A kind that is not
/// served only causes a warning, so that a policy can be applied before the CRD.
async fn check_access(
    gvk: Gvk<'_>,
    verbs: &[&str],
    at: &FieldPath,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<Option<Resource>, FieldError> {
    let resource = match cluster.resource(gvk).await {
        Ok(resource) => resource,
        Err(error) => {
            warnings.push(format!("{at}: {error}"));
            return Ok(None);
        }
    };
    match describe_missing_verbs(&resource, "", verbs, at, cluster).await? {
        Some(missing) => {
            Err(FieldError::new(at, missing).help("grant it with the chart's rbac.tidiable"))
        }
        None => Ok(Some(resource)),
    }
}

/// Warns if lintel could not remove a policy's mutation annotations after the policy is deleted.
pub async fn check_mutation_annotations(
    policy: &Policy,
    settings: &Settings,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    if !policy.report.records_mutations && !settings.records_mutations {
        return Ok(());
    }
    let mut kinds = policy.mutated_kinds();
    kinds.retain(|selector| !glob::has_wildcard(&selector.kind));
    let namespace = policy.namespace.as_deref().unwrap_or_default();

    for resource in cluster.discovery().listable_kinds(kinds.iter()) {
        let verbs = ["list", "patch"];
        let at = FieldPath::ROOT;
        if let Some(missing) =
            describe_missing_verbs(&resource, namespace, &verbs, &at, cluster).await?
        {
            warnings.push(format!(
                "{missing} to remove this policy's annotation once it is deleted; see rbac.tidiable"
            ));
        }
    }
    Ok(())
}

/// Returns a message that names the `verbs` that lintel may not use, or `None` if it may use all.
async fn describe_missing_verbs(
    resource: &Resource,
    namespace: &str,
    verbs: &[&str],
    at: &FieldPath,
    cluster: &Cluster,
) -> Result<Option<String>, FieldError> {
    let mut missing = Vec::new();
    for &verb in verbs {
        let attributes = ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(resource.group.clone()),
            resource: Some(resource.plural.clone()),
            namespace: Some(namespace.into()),
            ..ResourceAttributes::default()
        };
        let result = cluster.can_i(attributes).await;
        if !result.map_err(|error| rbac::review_failed(at, &error))? {
            missing.push(verb);
        }
    }

    if missing.is_empty() {
        return Ok(None);
    }
    Ok(Some(rbac::requires_permissions(
        cluster,
        &missing,
        &resource.plural,
    )))
}
