//! The vetting of what acts on stored objects alone: cleanups, expiry, finalizers and the records
//! of mutations.

use lintel_engine::dialect::classic::cleanup;
use lintel_engine::dialect::finalizer::FinalizerPolicy;
use lintel_engine::eval::Request;
use lintel_engine::model::Policy;
use lintel_engine::model::schedule::Schedule;
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields, glob};
use serde_json::{Value, json};

use super::{check_kinds, rbac};
use crate::admission::review::Reply;
use crate::config::settings::Settings;
use crate::k8s::{Cluster, Resource};

pub fn ttl(object: &Value) -> Reply {
    let written = object
        .labels()
        .get(lintel_object::ttl::LABEL)
        .map(|label| label.text(&[]));
    let is_bad = written
        .is_some_and(|ttl| lintel_object::ttl::parse(ttl, Some(jiff::Timestamp::now())).is_none());
    let warning = "cleanup.kyverno.io/ttl label value cannot be parsed as any recognizable format (write 4h, 1d, \
                   2030-01-31 or 2030-01-31T235900Z)";
    Reply {
        warnings: Vec::from_iter(is_bad.then(|| warning.into())),
        ..Reply::default()
    }
}

pub fn objection_to_configuration(namespace: &str, settings: &Settings) -> Option<String> {
    let allowed = &settings.features.configuration_policies.namespaces;
    (!allowed.iter().any(|it| it == "*" || it == namespace)).then(|| {
        format!(
            "lintel runs only the ConfigurationPolicies in {}; see configurationPolicies.namespaces",
            allowed.join(", ")
        )
    })
}

/// In Kyverno's place, a schedule that Kyverno could not run is stored, and deletes nothing.
pub fn objection_to_schedule(object: &Value) -> Option<String> {
    let schedule =
        Schedule::parse(object.at(&["spec", "schedule"]).as_str()?, &FieldPath::ROOT).ok()?;
    schedule
        .check_against_kyverno()
        .err()
        .map(|fault| format!("this policy will delete nothing: {fault}"))
}

pub async fn check_cleanup(
    request: &Request<'_>,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let policy = cleanup::compile(request.object)?.policy;
    let checked = async {
        check_kinds(&policy, cluster, warnings).await?;
        rbac::check(&policy, request, cluster, warnings).await
    };
    checked.await.map_err(|fault| FieldError {
        path: FieldPath::from_keys(&["spec", "match"]),
        ..fault
    })
}

/// A kind that is not served yet only warns, so that a policy can be applied before the CRD.
pub async fn check_finalizer_policy(
    object: &Value,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let policy = FinalizerPolicy::compile(object)?;
    let mut is_namespaced = Vec::new();
    let own: &[_] = if policy.enforces() {
        &["get", "list", "patch"]
    } else {
        &["get", "list"]
    };
    for (kind, verbs, field) in [
        (policy.resource(), own, "resource"),
        (policy.owner(), &["get"], "owner"),
    ] {
        let at = FieldPath::from_keys(&["spec", field]);
        match cluster
            .resource(Gvk::new(&kind.api_version, &kind.kind))
            .await
        {
            Err(error) => warnings.push(format!("{at}: {error}")),
            Ok(resource) => {
                is_namespaced.push(resource.namespaced);
                if let Some(lack) = lack(&resource, "", verbs, cluster)
                    .await
                    .map_err(|it| FieldError::new(&at, it))?
                {
                    return Err(
                        FieldError::new(&at, lack).help("grant it with the chart's rbac.tidiable")
                    );
                }
            }
        }
    }
    if is_namespaced == [false, true] {
        return Err(FieldError::new(
            &FieldPath::from_keys(&["spec", "owner"]),
            "an object with no namespace cannot tell where its owner is",
        ));
    }
    Ok(())
}

/// Warns if lintel could not take a policy's annotation off again.
pub async fn check_records(
    policy: &Policy,
    settings: &Settings,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let kinds = policy.mutated_kinds();
    let is_recorded = policy.report.records_mutations || settings.records_mutations;
    for resource in cluster.discovery().listable_kinds(
        kinds
            .iter()
            .filter(|it| is_recorded && !glob::has_wildcard(&it.kind)),
    ) {
        let lack = lack(
            &resource,
            policy.namespace.as_deref().unwrap_or_default(),
            &["list", "patch"],
            cluster,
        )
        .await;
        let lack = lack.map_err(|error| FieldError::new(&FieldPath::ROOT, error))?;
        warnings.extend(lack.map(|it| {
            format!("{it} to remove this policy's annotation once it is deleted; see rbac.tidiable")
        }));
    }
    Ok(())
}

async fn lack(
    resource: &Resource,
    namespace: &str,
    verbs: &[&str],
    cluster: &Cluster,
) -> Result<Option<String>, String> {
    let mut lacking = Vec::new();
    for verb in verbs {
        let right = json!({"verb": verb, "group": resource.group, "resource": resource.plural, "namespace": namespace});
        let is_held = cluster
            .allows(None, right)
            .await
            .map_err(|error| format!("cannot check rights: {error}"))?;
        lacking.extend((!is_held).then_some(*verb));
    }
    let user = &cluster.username;
    let verbs = lacking.join(",");
    Ok((!verbs.is_empty()).then(|| {
        format!(
            "{user} requires permissions {verbs} for resource {}",
            resource.plural
        )
    }))
}
