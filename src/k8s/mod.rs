//! The API server: discovery, reads, writes and watches of objects as JSON, and lookups for rules.

pub mod access_review;
pub mod api;
mod definitions;
mod discovery;
mod error;
#[cfg(test)]
mod fake;
mod http;
pub mod leader;
mod list;
pub mod proxy;
mod schemas;
pub mod watch;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use kube::Client;
use lintel_object::Fields;
use serde_json::json;

pub use self::api::{FIELD_MANAGER, GENERATE_MANAGER, Put};
use self::discovery::DiscoveryCache;
pub use self::discovery::{Discovery, Resource};
pub use self::error::Error;
use self::list::PageBudgets;
pub use self::list::{Page, Pages};
use self::schemas::Schemas;
use crate::telemetry::Metrics;

pub struct Cluster {
    client: Client,
    discovery: DiscoveryCache,
    schemas: Schemas,
    defaults: definitions::KnownDefaults,
    page_budgets: PageBudgets,
    pub metrics: Arc<Metrics>,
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
    /// Also learns its `username`, by a request that webhooks see.
    pub async fn join(access: Access<'_>, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let mut cluster = Self::connect(access, metrics).await?;
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let review = cluster
            .create(&review)
            .await
            .context("the API server does not say who lintel is")?;
        cluster.username = review.text(&["status", "userInfo", "username"]).into();
        Ok(cluster)
    }

    /// It only reads, so no webhook that is down can stand in its way.
    pub async fn connect(access: Access<'_>, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let (client, address) = http::connect(access).await?;
        let cluster = Self::over(client, metrics);
        cluster
            .discover()
            .await
            .with_context(|| format!("cannot use the API server at {address}"))?;
        Ok(cluster)
    }

    fn over(client: Client, metrics: Arc<Metrics>) -> Self {
        Self {
            client,
            discovery: DiscoveryCache::default(),
            schemas: Schemas::default(),
            defaults: Default::default(),
            page_budgets: PageBudgets::default(),
            metrics,
            username: String::new(),
        }
    }

    /// Whether lintel made an AdmissionRequest. Anyone can claim the field manager, and an operator
    /// may share lintel's credentials, so it takes both.
    pub fn is_author_of(&self, request: &serde_json::Value) -> bool {
        request.text(&["userInfo", "username"]) == self.username
            && [FIELD_MANAGER, GENERATE_MANAGER]
                .contains(&request.text(&["options", "fieldManager"]))
    }

    pub fn is_tidying(&self, request: &serde_json::Value) -> bool {
        request.text(&["options", "fieldManager"]) == api::TIDY_MANAGER
            && request.text(&["userInfo", "username"]) == self.username
    }
}

/// The one that kube uses, so that the binary holds no second.
#[allow(
    deprecated,
    reason = "rustls marks ring for its lack of post-quantum key exchange"
)]
pub fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A mutex for brief work. A panic while it was held does not take its other users down.
#[derive(Default)]
pub struct Locked<T>(std::sync::Mutex<T>);

impl<T> Locked<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    pub fn lock(&self) -> std::sync::MutexGuard<'_, T> {
        self.0
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
