//! The lookups of ConfigurationPolicies, which are read straight from the API server.

use http::Method;
use lintel_expr::EvalContext;
use lintel_expr::lookup::{Found, KEY_SECRET, Lookup, MAX_ANSWER};
use lintel_expr::memory::footprint;
use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;
use serde_json::{Value, json};

use super::answers::{charge_to_budget, grow, reserve};
use super::{Error, service};
use crate::k8s::api::JSON;
use crate::k8s::{self, Cluster, FIELD_MANAGER, Pages};

/// Fetches a lookup without reading a cache or starting a watch. The answer is charged to the
/// memory account of `cx`.
pub async fn fetch_live(
    cluster: &Cluster,
    lookup: &Lookup,
    cx: &EvalContext,
) -> Result<Found, Error> {
    let answer = match lookup {
        Lookup::List {
            api_version,
            kind,
            namespace,
        } => {
            return list(cluster, Gvk::new(api_version, kind), namespace, cx).await;
        }
        Lookup::Object(id) => cluster.get(id).await?.unwrap_or_default(),
        Lookup::EncryptionKey(namespace) => {
            let id = ObjectId::new("v1", "Secret", namespace, KEY_SECRET);
            cluster.get(&id).await?.unwrap_or_default()
        }
        Lookup::Kind { api_version, kind } => {
            describe_kind(cluster, Gvk::new(api_version, kind)).await?
        }
        Lookup::Schema { api_version, kind } => {
            cluster.merge_schema(Gvk::new(api_version, kind)).await?
        }
        Lookup::DryRun { id, object } => dry_run_update(cluster, id, object).await?,
        Lookup::Host(host) => service::ip_addresses(host).await?,
        _ => return Err(Error::Unsupported),
    };
    charge_to_budget(answer, cx).await
}

/// Returns the plural and the scope of a kind, or null if the cluster does not serve it.
async fn describe_kind(cluster: &Cluster, gvk: Gvk<'_>) -> Result<Value, k8s::Error> {
    let resource = cluster
        .find_resource(|discovery| discovery.find(gvk))
        .await?;
    Ok(match resource {
        Some(resource) => json!({"plural": resource.plural, "namespaced": resource.namespaced}),
        None => Value::Null,
    })
}

/// Returns the object as the API server would store it, or the Status with which it is rejected.
async fn dry_run_update(
    cluster: &Cluster,
    id: &ObjectId,
    object: &str,
) -> Result<Value, k8s::Error> {
    let path = cluster.object_path(id).await?;
    let path = format!("{path}?dryRun=All&fieldValidation=Strict&fieldManager={FIELD_MANAGER}");
    let body = Some((JSON, object.into()));
    let result = cluster
        .request_json(Method::PUT, &path, JSON, body, MAX_ANSWER)
        .await;
    match result {
        Err(k8s::Error::Api(status)) => Ok(json!({
            "apiVersion": "v1",
            "kind": "Status",
            "code": status.code,
            "message": status.message,
        })),
        result => result,
    }
}

/// Lists objects, and checks the size limit and the memory budget after each page.
async fn list(
    cluster: &Cluster,
    gvk: Gvk<'_>,
    namespace: &str,
    cx: &EvalContext,
) -> Result<Found, Error> {
    let mut pages = Pages::new(&cluster.resource(gvk).await?, namespace).for_lookup();
    if !cx.lookups.keep_managed_fields {
        pages = pages.without_managed_fields();
    }
    let mut reservation = reserve(cx, 0).await?;
    let mut items = Vec::new();
    let mut total_json_bytes = 0;

    while let Some(page) = pages.next(cluster).await? {
        let mut page_memory_bytes = 0;
        for item in page {
            total_json_bytes += item.to_string().len();
            page_memory_bytes += footprint(&item);
            items.push(item);
        }
        if total_json_bytes > MAX_ANSWER {
            return Err(Error::ListTooLarge);
        }
        grow(&mut reservation, page_memory_bytes).await?;
    }
    Ok(Found::new(items.into(), reservation))
}
