//! The OpenAPI schemas of kinds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lintel_compare::merge::{reduce_crd, reduce_openapi};
use lintel_expr::lookup::MAX_ANSWER;
use lintel_object::Fields;
use lintel_object::kinds::Gvk;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::api::JSON;
use super::{Cluster, Error, Locked, Resource};

/// How long a schema is cached, and so how long an edit of a CRD may take to have an effect.
const CACHE_TTL: Duration = Duration::from_secs(5);

/// Merge schemas by `apiVersion` and kind.
#[derive(Default)]
pub(super) struct SchemaCache(Locked<HashMap<(String, String), CachedSchema>>);

struct CachedSchema {
    created_at: Instant,
    /// A CRD may be a megabyte, so concurrent callers share one read through this cell.
    cell: Arc<OnceCell<Value>>,
}

impl SchemaCache {
    /// Evicts the expired schemas, and returns the cell for `gvk`, which may still be empty.
    fn cell(&self, gvk: Gvk<'_>) -> Arc<OnceCell<Value>> {
        let mut schemas = self.0.lock();
        schemas.retain(|_, cached| cached.created_at.elapsed() < CACHE_TTL);
        let cached = schemas
            .entry((gvk.api_version(), gvk.kind.into()))
            .or_insert_with(|| CachedSchema {
                created_at: Instant::now(),
                cell: Arc::default(),
            });
        cached.cell.clone()
    }
}

impl Cluster {
    /// Returns the schema of a kind that is not built in, reduced to the parts that are needed to
    /// merge an apply configuration.
    pub async fn merge_schema(&self, gvk: Gvk<'_>) -> Result<Value, Error> {
        let cell = self.schemas.cell(gvk);
        let schema = cell
            .get_or_try_init(|| self.fetch_merge_schema(gvk))
            .await?;
        Ok(schema.clone())
    }

    async fn fetch_merge_schema(&self, gvk: Gvk<'_>) -> Result<Value, Error> {
        let resource = self.resource(gvk).await?;
        let crd = match self.get(&resource.crd_id()).await {
            Err(error) if error.is_forbidden() => None,
            result => result?,
        };
        let schema = match crd {
            Some(crd) => reduce_crd(&crd, gvk),
            // The OpenAPI document covers aggregated APIs too, and anyone may read it. It is the
            // second choice because it holds a whole group, and lags behind edits of a CRD.
            None => reduce_openapi(&self.openapi_document(&resource).await?, gvk),
        };
        schema.ok_or(Error::NoSchema)
    }

    /// Returns the top-level fields of a kind. Returns `None` if it has no schema, or if the schema
    /// allows unknown fields.
    pub async fn top_level_fields(
        &self,
        resource: &Resource,
    ) -> Result<Option<Vec<String>>, Error> {
        let document = self.openapi_document(resource).await?;
        let gvk = json!({
            "group": resource.group,
            "version": resource.version,
            "kind": resource.kind,
        });
        let schema = document
            .entries(&["components", "schemas"])
            .map(|(_, schema)| schema)
            .find(|schema| {
                schema
                    .list(&["x-kubernetes-group-version-kind"])
                    .contains(&gvk)
            });
        let Some(schema) = schema else {
            return Ok(None);
        };
        if schema.at(&["x-kubernetes-preserve-unknown-fields"]) == true {
            return Ok(None);
        }

        let fields = schema
            .entries(&["properties"])
            .map(|(field, _)| field.clone());
        Ok(Some(fields.collect()))
    }

    /// Reads the OpenAPI v3 document for the group and version of `resource`.
    async fn openapi_document(&self, resource: &Resource) -> Result<Value, Error> {
        let path = format!("/openapi/v3{}", resource.group_version_path());
        self.get_json(&path, JSON, MAX_ANSWER).await
    }
}
