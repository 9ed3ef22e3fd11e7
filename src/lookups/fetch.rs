//! Sends each kind of lookup to its source: a watch, the API server, a registry or another service.

use std::sync::Arc;

use http::Method;
use jiff::Timestamp;
use lintel_expr::EvalContext;
use lintel_expr::lookup::{Answer, Found, Lookup, ServiceCall};
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::answers::{Format, charge_to_budget};
use super::destinations::Caller;
use super::lazy_store::{Keep, Selection};
use super::{Error, Resolver, fetch_live, roles, service};
use crate::k8s::Cluster;
use crate::k8s::api::{JSON, none_if_not_found};

impl Resolver {
    /// Fetches one lookup for the command line, with no deadline and no memory budget.
    pub async fn fetch_unlimited(&self, lookup: &Lookup) -> Answer {
        let mut cx = EvalContext::at(Timestamp::now());
        cx.lookups.keep_managed_fields = true;
        let found = self.fetch(lookup, &cx).await?;
        Ok(found.value)
    }

    /// Fetches one lookup. The answer is charged to the memory account of `cx`, unless it comes
    /// from a shared cache.
    pub(super) async fn fetch(&self, lookup: &Lookup, cx: &EvalContext) -> Result<Found, Error> {
        match (lookup, &self.cluster) {
            (Lookup::Host(host), _) => {
                charge_to_budget(service::ip_addresses(host).await?, cx).await
            }
            (Lookup::Service(call), _) => self.call_service(call, Caller::ApiCall, cx).await,
            (Lookup::Http(call), _) => self.call_service(call, Caller::Http, cx).await,
            (Lookup::Image(image), _) => {
                let images = self.images.as_ref().ok_or(Error::NoRegistries)?;
                Ok(images.fetch(image, cx.memory.account()).await?)
            }
            (_, None) => Err(Error::NoCluster),
            (Lookup::Object(id), Some(cluster)) => self.get_object(cluster, id, cx).await,
            (Lookup::Namespace(name), Some(cluster)) => {
                match self.cached_namespace(cluster, name, Keep::Everything) {
                    Some(namespace) => Ok(namespace.into()),
                    None => self.get_object(cluster, &namespace_id(name), cx).await,
                }
            }
            (Lookup::NamespaceLabels(name), Some(cluster)) => {
                Ok(self.namespace_labels(cluster, name).await?.into())
            }
            (Lookup::Api { path, body }, Some(cluster)) => {
                self.call_api(cluster, path, body.clone(), cx).await
            }
            (Lookup::ObjectAt(path), Some(cluster)) => {
                match self.call_api(cluster, path, None, cx).await {
                    Err(Error::Cluster(error)) if error.is_not_found() => Ok(Found::default()),
                    result => result,
                }
            }
            (Lookup::Global(name), Some(cluster)) => self.fetch_global(cluster, name, cx).await,
            (
                Lookup::Roles {
                    user,
                    groups,
                    namespace,
                },
                Some(cluster),
            ) => {
                let roles = roles::bound_to(&self.stores, cluster, user, groups, namespace).await?;
                charge_to_budget(roles, cx).await
            }
            (_, Some(cluster)) => fetch_live(cluster, lookup, cx).await,
        }
    }

    /// Reads one object, or null if it does not exist. Each ConfigMap that is read gets its own
    /// watch. Other objects are read from the API server every time.
    async fn get_object(
        &self,
        cluster: &Arc<Cluster>,
        id: &ObjectId,
        cx: &EvalContext,
    ) -> Result<Found, Error> {
        let selection = Selection {
            id: id.clone(),
            keep: Keep::Everything,
        };
        if let Some(store) = self.stores.get(&selection)
            && let Some(cached) = store.get(&id.namespace, &id.name)
        {
            return Ok(cached.into());
        }

        let path = cluster.object_path(id).await?;
        let found = match self.call_api(cluster, &path, None, cx).await {
            Ok(found) => Some(found),
            Err(Error::Cluster(error)) => none_if_not_found(id, Err(error))?,
            Err(error) => return Err(error),
        };
        // Missing objects are not watched, so a requester cannot start watches by inventing names.
        let Some(found) = found else {
            return Ok(Found::default());
        };
        if is_one_config_map(id) && self.stores.has_room_for(&found.value) {
            self.stores.get_or_start(cluster, selection);
        }
        Ok(found)
    }

    /// Looks for a Namespace in the watch of all Namespaces, which it starts if necessary.
    fn cached_namespace(
        &self,
        cluster: &Arc<Cluster>,
        name: &str,
        keep: Keep,
    ) -> Option<Arc<Value>> {
        let all_namespaces = Selection {
            id: namespace_id(""),
            keep,
        };
        self.stores
            .get_or_start(cluster, all_namespaces)?
            .get("", name)
    }

    async fn namespace_labels(
        &self,
        cluster: &Arc<Cluster>,
        name: &str,
    ) -> Result<Arc<Value>, Error> {
        if let Some(labels) = self.cached_namespace(cluster, name, Keep::Labels) {
            return Ok(labels);
        }
        match cluster.get(&namespace_id(name)).await? {
            Some(namespace) => Ok(namespace.labels().clone().into()),
            None => Err(Error::NoSuchNamespace(name.into())),
        }
    }

    /// Sends a GET to the API server, or a POST if there is a body.
    pub(super) async fn call_api(
        &self,
        cluster: &Cluster,
        path: &str,
        body: Option<String>,
        cx: &EvalContext,
    ) -> Result<Found, Error> {
        let method = match body {
            Some(_) => Method::POST,
            None => Method::GET,
        };
        let path = format!("/{}", path.trim_start_matches('/'));
        let ticket = self.calls.enqueue(cx.memory.tenant());
        let _permit = ticket.acquire().await;

        let body = body.map(|text| (JSON, text));
        let response = cluster.request(method, &path, JSON, body).await?;
        if !response.status().is_success() {
            return Err(response.into_error().await.into());
        }
        let found = self
            .answers
            .read(response.into_body(), Format::Json, cx)
            .await?;

        // A Secret is normally recognized by its `kind`. A watch event has none, so the path
        // decides.
        let is_secret = found.value.kind().is_empty() && is_secrets_path(&path);
        Ok(Found { is_secret, ..found })
    }

    pub(super) async fn call_service(
        &self,
        call: &ServiceCall,
        caller: Caller,
        cx: &EvalContext,
    ) -> Result<Found, Error> {
        let ticket = self.calls.enqueue(cx.memory.tenant());
        let _permit = ticket.acquire().await;

        let exchange = async {
            let response = self.outbound.call(call, caller).await?;
            let format = match caller {
                Caller::ApiCall => Format::Json,
                Caller::Http => Format::WithStatus(response.status()),
            };
            self.answers.read(response.into_body(), format, cx).await
        };
        match self.outbound.timeout {
            Some(limit) => tokio::time::timeout(limit, exchange)
                .await
                .map_err(|_| Error::CallTimeout(limit))?,
            None => exchange.await,
        }
    }
}

fn namespace_id(name: &str) -> ObjectId {
    ObjectId::new("v1", "Namespace", "", name)
}

fn is_one_config_map(id: &ObjectId) -> bool {
    id.kind == "ConfigMap"
        && id.api_version == "v1"
        && !id.namespace.is_empty()
        && !id.name.is_empty()
}

/// Whether a path of the API server has a `secrets` segment.
pub(super) fn is_secrets_path(path: &str) -> bool {
    percent_encoding::percent_decode_str(path)
        .decode_utf8_lossy()
        .split(['/', '?'])
        .any(|segment| segment == "secrets")
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::sync::watch;

    use super::*;
    use crate::lookups::Outbound;
    use crate::telemetry::Metrics;

    const PATH: &str = "/apis/example.com/v1/namespaces/shop/widgets/w";

    /// Fetches a lookup that the API server answers with `code`.
    async fn fetch(lookup: &Lookup, code: u16) -> Result<Value, String> {
        let cluster = Cluster::stub(move |_| (code, json!({"message": "no"})));
        let (_, settings) = watch::channel(Arc::default());
        let metrics = Metrics::new().unwrap().into();
        let resolver = Resolver::new(Some(cluster.into()), Outbound::default(), settings, metrics);
        match resolver.fetch_unlimited(lookup).await {
            Ok(value) => Ok(Arc::unwrap_or_clone(value)),
            Err(error) => Err(error.to_string()),
        }
    }

    #[tokio::test]
    async fn a_missing_object_is_null_and_a_forbidden_one_is_an_error() {
        let lookup = Lookup::ObjectAt(PATH.into());
        assert_eq!(fetch(&lookup, 404).await, Ok(Value::Null));
        assert_eq!(
            fetch(&lookup, 403).await.unwrap_err(),
            "permission denied: no"
        );
    }

    #[tokio::test]
    async fn an_api_call_says_permission_denied_only_if_it_was_not_allowed() {
        let lookup = Lookup::Api {
            path: PATH.into(),
            body: None,
        };
        for code in [401, 403] {
            assert_eq!(
                fetch(&lookup, code).await.unwrap_err(),
                "permission denied: no"
            );
        }
        assert_eq!(fetch(&lookup, 404).await.unwrap_err(), "no");
    }
}
