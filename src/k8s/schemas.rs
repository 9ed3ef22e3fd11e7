//! The reduced schemas of the kinds that are not built in, by which apply configurations are
//! merged.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use lintel_compare::merge::{reduce_definition, reduce_openapi};
use lintel_expr::lookup::MAX_ANSWER;
use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::api::JSON;
use super::{Cluster, Error, Locked};

/// How soon an edited CRD counts.
const LIFETIME: Duration = Duration::from_secs(5);

/// By API version and kind. A CRD may be a megabyte, so requests that come together share one read.
#[derive(Default)]
pub struct Schemas(Locked<HashMap<(String, String), Cached>>);

struct Cached {
    since: Instant,
    schema: Arc<OnceCell<Value>>,
}

impl Cluster {
    pub async fn merge_schema(&self, gvk: Gvk<'_>) -> Result<Value, Error> {
        let cell = {
            let mut schemas = self.schemas.0.lock();
            schemas.retain(|_, cached| cached.since.elapsed() < LIFETIME);
            let fresh = || Cached {
                since: Instant::now(),
                schema: Arc::default(),
            };
            schemas
                .entry((gvk.api_version(), gvk.kind.into()))
                .or_insert_with(fresh)
                .schema
                .clone()
        };
        cell.get_or_try_init(|| self.read_schema(gvk))
            .await
            .cloned()
    }

    async fn read_schema(&self, gvk: Gvk<'_>) -> Result<Value, Error> {
        let resource = self.resource(gvk).await?;
        let name = format!("{}.{}", resource.plural, resource.group);
        let id = ObjectId::new(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "",
            &name,
        );
        let definition = match self.get(&id).await {
            Err(error) if error.is_forbidden() => None,
            definition => definition?,
        };
        let schema = match definition {
            Some(definition) => reduce_definition(&definition, gvk),
            // An aggregated API has no CRD, and anyone may read this. But it holds a whole group,
            // and lags behind.
            None => {
                let root = if resource.group.is_empty() {
                    "api"
                } else {
                    "apis"
                };
                let path = format!("/openapi/v3/{root}/{}", resource.gvk().api_version());
                reduce_openapi(
                    &self
                        .call(Method::GET, &path, JSON, None, MAX_ANSWER)
                        .await?,
                    gvk,
                )
            }
        };
        schema.ok_or_else(|| Error::other("the API server has no schema for it"))
    }
}
