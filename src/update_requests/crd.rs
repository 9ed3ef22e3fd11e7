//! Creating lintel's namespace and the UpdateRequest CRD, in a cluster that has no chart.

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use lintel_object::{ObjectId, yaml};
use serde_json::{Value, json};

use super::KIND;
use crate::k8s::{self, Cause, Cluster};

const CRD: &str = include_str!("../../charts/lintel/files/crds/updaterequests.kyverno.io.yaml");

/// How long the API server may take to start serving the new CRD.
const SERVED_TIMEOUT: Duration = Duration::from_secs(30);

/// A failure to create the namespace or the CRD.
#[derive(Debug, thiserror::Error)]
pub enum PrepareError {
    #[error("{0}")]
    ParseCrd(Cause),
    #[error(transparent)]
    Cluster(#[from] k8s::Error),
}

impl Cluster {
    /// Creates the namespace and the UpdateRequest CRD, and waits until the CRD is served. An
    /// existing namespace or CRD, including Kyverno's, is left unchanged.
    pub async fn ensure_namespace_and_crd(&self, namespace: &str) -> Result<(), PrepareError> {
        let crd = yaml::parse(CRD).map_err(|error| PrepareError::ParseCrd(Cause::new(error)))?;
        let namespace = Namespace {
            metadata: ObjectMeta {
                name: Some(namespace.into()),
                ..ObjectMeta::default()
            },
            ..Namespace::default()
        };
        create_if_missing(self, &json!(namespace)).await?;
        create_if_missing(self, &crd).await?;

        let served =
            async { while let Err(k8s::Error::UnknownKind(_)) = self.resource(KIND).await {} };
        tokio::time::timeout(SERVED_TIMEOUT, served)
            .await
            .map_err(|_| k8s::Error::UnknownKind("kyverno.io/v2 UpdateRequest".into()))?;
        Ok(())
    }
}

async fn create_if_missing(cluster: &Cluster, object: &Value) -> Result<(), k8s::Error> {
    if cluster.get(&ObjectId::from_object(object)).await?.is_some() {
        return Ok(());
    }
    match cluster.create(object).await {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}
