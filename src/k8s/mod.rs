//! A dynamic Kubernetes client: it reads, writes and watches objects of any kind as JSON, and knows
//! nothing about policies.
//!
//! ```text
//! leader, access_review      watch/{store, metadata}
//!          |                           |
//!        write                    watch -> list
//!          |                           |
//!          +----------> api <----------+        one request: retries, time and size limits
//!                        |
//!                   http, proxy                 the connection
//! ```
//!
//! To address an object, `path.rs` needs the resource of its kind. `discovery.rs` caches the served
//! resources, and `definitions.rs` checks them against the CRDs. `schemas.rs` reads OpenAPI
//! schemas, and `object_meta.rs` builds the metadata of lintel's own objects.

pub mod access_review;
pub mod api;
mod definitions;
mod discovery;
mod error;
#[cfg(test)]
pub mod fake;
mod http;
pub mod leader;
mod list;
pub mod object_meta;
mod path;
pub mod proxy;
mod schemas;
pub mod watch;
mod write;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::Client;
use lintel_object::Fields;
use serde_json::{Value, json};

use self::discovery::DiscoveryCache;
pub use self::discovery::{Discovery, Resource};
pub use self::error::{Cause, Error};
use self::list::PageBudgets;
pub use self::list::{Page, Pages};
use self::schemas::SchemaCache;
use self::write::BYPASS_MANAGER;
pub use self::write::{
    BACKGROUND_MANAGER, FIELD_MANAGER, GENERATE_MANAGER, WriteMode, WriteOperation,
};
use crate::telemetry::Metrics;

/// A client for one cluster's API server, with its caches.
pub struct Cluster {
    client: Client,
    discovery: DiscoveryCache,
    schemas: SchemaCache,
    page_budgets: PageBudgets,
    /// State that other modules keep for each cluster, by type.
    extensions: Locked<::http::Extensions>,
    pub metrics: Arc<Metrics>,
    /// The user that lintel authenticates as. It is empty for a read-only connection.
    pub username: String,
}

/// Where the address of the API server and the credentials come from.
pub enum ClusterAccess<'a> {
    /// A kubeconfig. Without a `file`, it is the one that `kubectl` would use.
    Kubeconfig {
        file: Option<&'a Path>,
        context: Option<String>,
    },
    /// The Pod's ServiceAccount.
    InCluster,
}

impl Cluster {
    /// Connects, and asks for lintel's username with a SelfSubjectReview. That is a create request,
    /// so admission webhooks see it.
    pub async fn connect_and_identify(
        access: ClusterAccess<'_>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let mut cluster = Self::connect(access, metrics).await?;
        let review = cluster
            .create(&json!(SelfSubjectReview::default()))
            .await
            .context("the API server does not say who lintel is")?;
        cluster.username = review.text(&["status", "userInfo", "username"]).into();
        Ok(cluster)
    }

    /// Connects and runs discovery. This only reads, so it works while an admission webhook is
    /// down.
    pub async fn connect(access: ClusterAccess<'_>, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let (client, address) = http::connect(access).await?;
        let cluster = Self::new(client, metrics);
        cluster
            .refresh_discovery()
            .await
            .with_context(|| format!("cannot use the API server at {address}"))?;
        Ok(cluster)
    }

    fn new(client: Client, metrics: Arc<Metrics>) -> Self {
        Self {
            client,
            discovery: DiscoveryCache::default(),
            schemas: SchemaCache::default(),
            page_budgets: PageBudgets::default(),
            extensions: Locked::default(),
            metrics,
            username: String::new(),
        }
    }

    /// Returns this cluster's value of type `T`, which is created on first use.
    pub fn extension<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut extensions = self.extensions.lock();
        extensions.get_or_insert_default::<Arc<T>>().clone()
    }

    /// Whether an AdmissionRequest is for one of lintel's own writes. Both the user and the field
    /// manager must match: anyone can claim the field manager, and an operator may share lintel's
    /// credentials.
    pub fn is_own_write(&self, request: &Value) -> bool {
        self.is_own_user(request)
            && matches!(
                field_manager(request),
                FIELD_MANAGER | GENERATE_MANAGER | BACKGROUND_MANAGER
            )
    }

    /// Whether an AdmissionRequest is for one of lintel's writes as [`BACKGROUND_MANAGER`].
    pub fn is_background_write(&self, request: &Value) -> bool {
        field_manager(request) == BACKGROUND_MANAGER && self.is_own_user(request)
    }

    /// Whether an AdmissionRequest is for a write that another program makes as lintel's user. A
    /// deletion has no field manager, so it never counts.
    pub fn is_foreign_write_by_own_user(&self, request: &Value) -> bool {
        self.is_own_user(request)
            && !field_manager(request).is_empty()
            && !self.is_own_write(request)
    }

    /// Whether an AdmissionRequest is for a write by [`Self::patch_bypassing_policies`].
    pub fn is_policy_bypass(&self, request: &Value) -> bool {
        field_manager(request) == BYPASS_MANAGER && self.is_own_user(request)
    }

    fn is_own_user(&self, request: &Value) -> bool {
        request.text(&["userInfo", "username"]) == self.username
    }
}

fn field_manager(request: &Value) -> &str {
    request.text(&["options", "fieldManager"])
}

/// Returns the TLS provider that kube uses, so that the binary contains only one.
#[allow(
    deprecated,
    reason = "rustls marks ring for its lack of post-quantum key exchange"
)]
pub fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A mutex for short critical sections. It ignores poisoning, so a panic in one task does not
/// spread to the others.
#[derive(Default)]
pub struct Locked<T>(Mutex<T>);

impl<T> Locked<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_write_is_told_by_its_user_and_its_field_manager_together() {
        let mut cluster = fake::FakeApiServer::new().cluster();
        cluster.username = "own".into();
        // Each is whether the write is lintel's, a background write, and one in lintel's name.
        let cases = [
            ("own", FIELD_MANAGER, [true, false, false]),
            ("own", GENERATE_MANAGER, [true, false, false]),
            ("own", BACKGROUND_MANAGER, [true, true, false]),
            ("own", "kubectl", [false, false, true]),
            ("own", "", [false; 3]),
            ("ada", BACKGROUND_MANAGER, [false; 3]),
        ];
        for (user, manager, expected) in cases {
            let request =
                json!({"userInfo": {"username": user}, "options": {"fieldManager": manager}});
            let found = [
                cluster.is_own_write(&request),
                cluster.is_background_write(&request),
                cluster.is_foreign_write_by_own_user(&request),
            ];
            assert_eq!(found, expected, "{user} as {manager}");
        }
    }
}
