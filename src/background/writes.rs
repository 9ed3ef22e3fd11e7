//! The thin half of reconciling: one planned write, made only if the cluster differs from it.

use serde_json::Value;

use super::Context;
use crate::cluster::{Cluster, Error};
use crate::compare::compliance::{Compliance, Template};
use crate::engine::{Change, Finding, Write};
use crate::object::kinds::Gvk;
use crate::object::{Fields, ObjectId};
use crate::policy::{Body, Generation};

pub async fn apply(write: &Write, finding: &Finding<'_>, context: &Context) -> Result<(), Error> {
    let (Finding { policy, rule, .. }, cluster, id) = (finding, &context.cluster, ObjectId::of(&write.object));
    let verb = match (&write.change, &rule.body) {
        (Change::Generate, Body::Generate(generation)) => {
            generate(&write.object, generation, policy.namespace.is_some(), cluster).await
        }
        (Change::Update { api_version, kind, subresource }, _) => {
            let kind = if subresource.is_empty() { kind.clone() } else { format!("{kind}/{subresource}") };
            cluster
                .replace(&ObjectId::new(api_version, &kind, &id.namespace, &id.name), &write.object)
                .await
                .map(|_| Some("update"))
        }
        _ => Ok(None),
    };
    if let Some(verb) = verb.map_err(|error| Error::Other(format!("cannot write {id}: {error}")))? {
        tracing::info!(policy = policy.key, rule = rule.name, object = %id, verb, "wrote an object");
        context
            .metrics
            .writes
            .with_label_values(&[&policy.name, policy.namespace.as_deref().unwrap_or("-"), verb])
            .inc();
    }
    Ok(())
}

/// The verb that it took, if any.
async fn generate(
    wanted: &Value,
    generation: &Generation,
    is_confined: bool,
    cluster: &Cluster,
) -> Result<Option<&'static str>, Error> {
    let mut wanted = wanted.clone();
    if !cluster.resource(Gvk::of(&wanted)).await?.namespaced {
        if is_confined {
            return Err(Error::other("a Policy cannot generate outside its namespace; use a ClusterPolicy"));
        }
        wanted.remove_at(&["metadata"], "namespace");
    }
    let id = ObjectId::of(&wanted);
    let found = cluster.get(&id).await?;
    match &found {
        Some(found) if !generation.synchronizes || has_all_of(&wanted, found) => return Ok(None),
        _ if generation.uses_server_side_apply => cluster.apply(&wanted).await?,
        None => cluster.create(&wanted).await?,
        Some(found) => {
            wanted.map_mut(&["metadata"]).insert("resourceVersion".into(), found.resource_version().into());
            cluster.replace(&id, &wanted).await?
        }
    };
    Ok(Some(if found.is_some() { "update" } else { "create" }))
}

/// What the server has added, such as defaults, is no difference.
fn has_all_of(wanted: &Value, found: &Value) -> bool {
    let template = Template {
        definition: wanted.clone(),
        compliance: Compliance::MustHave,
        metadata_compliance: Compliance::MustHave,
    };
    template.differences(found).is_ok_and(|differences| differences.is_empty())
}
