//! The lookups of a ConfigurationPolicy, straight from the API server.

use http::Method;
use serde_json::{Value, json};

use super::service;
use crate::cluster::api::JSON;
use crate::cluster::{Cluster, Error, FIELD_MANAGER};
use crate::facts::{Answer, KEY_SECRET, LARGEST_ANSWER, Lookup};
use crate::object::ObjectId;
use crate::object::kinds::Gvk;

/// It reads no cache and starts no watch.
pub async fn answer_live(cluster: &Cluster, lookup: &Lookup) -> Answer {
    let answer = match lookup {
        Lookup::Object(id) => cluster.get(id).await.map(Option::unwrap_or_default),
        Lookup::EncryptionKey(namespace) => {
            cluster.get(&ObjectId::new("v1", "Secret", namespace, KEY_SECRET)).await.map(Option::unwrap_or_default)
        }
        Lookup::List { api_version, kind, namespace } => list(cluster, Gvk::new(api_version, kind), namespace).await,
        Lookup::Kind { api_version, kind } => {
            let served = cluster.resource_by(|catalog| catalog.find(Gvk::new(api_version, kind))).await;
            served.map(|it| it.map_or(Value::Null, |it| json!({"plural": it.plural, "namespaced": it.namespaced})))
        }
        Lookup::DryRun { id, object } => dry_run(cluster, id, object).await,
        Lookup::Host(host) => {
            service::addresses(host, 0).await.map(|found| found.iter().map(|it| it.ip().to_string()).collect())
        }
        _ => Err(Error::other("a ConfigurationPolicy makes no such lookup")),
    };
    answer.map(Into::into).map_err(|error| error.to_string())
}

async fn dry_run(cluster: &Cluster, id: &ObjectId, object: &str) -> Result<Value, Error> {
    let path = format!("{}?dryRun=All&fieldValidation=Strict&fieldManager={FIELD_MANAGER}", cluster.path_of(id).await?);
    match cluster.call(Method::PUT, &path, JSON, Some((JSON, object.into())), LARGEST_ANSWER).await {
        Err(Error::Status { code, message }) => {
            Ok(json!({"apiVersion": "v1", "kind": "Status", "code": code, "message": message}))
        }
        answer => answer,
    }
}

async fn list(cluster: &Cluster, gvk: Gvk<'_>, namespace: &str) -> Result<Value, Error> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    let take = |page: Vec<Value>| {
        bytes += page.iter().map(|item| item.to_string().len()).sum::<usize>();
        items.extend(page);
        if bytes > LARGEST_ANSWER {
            Err(Error::Other(format!("the list is over the limit of {LARGEST_ANSWER} bytes; name a namespace")))
        } else {
            Ok(())
        }
    };
    cluster.list(&cluster.resource(gvk).await?, namespace, take).await?;
    Ok(items.into())
}
