//! The lookups of a ConfigurationPolicy, straight from the API server.

use http::Method;
use lintel_expr::EvalContext;
use lintel_expr::lookup::{Found, KEY_SECRET, Lookup, MAX_ANSWER};
use lintel_expr::memory::footprint;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::answers::{counted, grow, reserve};
use super::service;
use crate::k8s::api::JSON;
use crate::k8s::{Cluster, Error, FIELD_MANAGER, Pages};

/// It reads no cache and starts no watch. The answer counts against the budget of `facts`.
pub async fn answer_live(
    cluster: &Cluster,
    lookup: &Lookup,
    cx: &EvalContext,
) -> Result<Found, Error> {
    let answer = match lookup {
        Lookup::Object(id) => cluster.get(id).await.map(Option::unwrap_or_default),
        Lookup::EncryptionKey(namespace) => cluster
            .get(&ObjectId::new("v1", "Secret", namespace, KEY_SECRET))
            .await
            .map(Option::unwrap_or_default),
        Lookup::List {
            api_version,
            kind,
            namespace,
        } => {
            return list(cluster, Gvk::new(api_version, kind), namespace, cx).await;
        }
        Lookup::Kind { api_version, kind } => {
            let served = cluster
                .find_resource(|discovery| discovery.find(Gvk::new(api_version, kind)))
                .await;
            served.map(|it| {
                it.map_or(
                    Value::Null,
                    |it| json!({"plural": it.plural, "namespaced": it.namespaced}),
                )
            })
        }
        Lookup::Schema { api_version, kind } => {
            cluster.merge_schema(Gvk::new(api_version, kind)).await
        }
        Lookup::DryRun { id, object } => dry_run(cluster, id, object).await,
        Lookup::Host(host) => service::addresses(host, 0)
            .await
            .map(|found| found.iter().map(|it| it.ip().to_string()).collect()),
        _ => Err(Error::other("a ConfigurationPolicy makes no such lookup")),
    };
    counted(answer?, cx).await
}

async fn dry_run(cluster: &Cluster, id: &ObjectId, object: &str) -> Result<Value, Error> {
    let path = format!(
        "{}?dryRun=All&fieldValidation=Strict&fieldManager={FIELD_MANAGER}",
        cluster.object_path(id).await?
    );
    match cluster
        .request_json(
            Method::PUT,
            &path,
            JSON,
            Some((JSON, object.into())),
            MAX_ANSWER,
        )
        .await
    {
        Err(Error::Api(status)) => Ok(
            json!({"apiVersion": "v1", "kind": "Status", "code": status.code, "message": status.message}),
        ),
        answer => answer,
    }
}

async fn list(
    cluster: &Cluster,
    gvk: Gvk<'_>,
    namespace: &str,
    cx: &EvalContext,
) -> Result<Found, Error> {
    let mut pages = Pages::new(&cluster.resource(gvk).await?, namespace).for_lookup();
    let mut reservation = reserve(cx, 0).await?;
    let mut items = Vec::new();
    let mut length = 0;
    while let Some(page) = pages.next(cluster).await? {
        let mut bytes = 0;
        for mut item in page {
            if !cx.lookups.keep_managed_fields {
                item.remove_at(&["metadata"], "managedFields");
            }
            length += item.to_string().len();
            bytes += footprint(&item);
            items.push(item);
        }
        if length > MAX_ANSWER {
            return Err(Error::Other(format!(
                "the list is over the limit of {MAX_ANSWER} bytes; name a namespace"
            )));
        }
        grow(&mut reservation, bytes).await?;
    }
    Ok(Found::new(items.into(), reservation))
}
