//! The API server: discovery, reads, writes and watches of objects as JSON, and lookups for rules.

mod api;
#[cfg(test)]
mod crds;
mod discovery;
pub mod election;
pub mod events;
pub mod follow;
pub mod installation;
pub mod lookups;
pub mod policies;
mod prepare;
pub mod settings;
pub mod update_request;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::json;

pub use self::api::{Error, FIELD_MANAGER};
use self::discovery::Discovery;
pub use self::discovery::{Catalog, Resource};
use crate::object::Fields;
use crate::telemetry::Metrics;

pub struct Cluster {
    client: Client,
    discovery: Discovery,
    metrics: Arc<Metrics>,
    /// Who the API server takes lintel for.
    pub username: String,
}

/// How to find the cluster.
pub enum Access<'a> {
    /// Without a file, the one that `kubectl` would use.
    Kubeconfig {
        file: Option<&'a Path>,
        context: Option<String>,
    },
    InCluster,
}

impl Cluster {
    pub async fn join(access: Access<'_>, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let config = match access {
            Access::InCluster => Config::incluster().context("cannot find the cluster from inside a Pod")?,
            Access::Kubeconfig { file, context } => {
                let kubeconfig = file.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
                Config::from_custom_kubeconfig(
                    kubeconfig,
                    &KubeConfigOptions { context, ..KubeConfigOptions::default() },
                )
                .await?
            }
        };
        let address = config.cluster_url.clone();
        let mut cluster = Self {
            client: Client::try_from(config)?,
            discovery: Discovery::default(),
            metrics,
            username: String::new(),
        };
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let review =
            cluster.create(&review).await.with_context(|| format!("cannot use the API server at {address}"))?;
        cluster.username = review.text(&["status", "userInfo", "username"]).into();
        Ok(cluster)
    }
}

/// The one that kube uses, so that the binary holds no second.
#[allow(deprecated, reason = "rustls marks ring for its lack of post-quantum key exchange")]
pub fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
