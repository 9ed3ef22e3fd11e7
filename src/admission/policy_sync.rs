//! Keeps a replica from answering for policies that it has not loaded yet.
//!
//! The leader waits for every live replica before it registers a policy, but the API server may
//! still call a replica that the leader has not heard from. So the path of a webhook starts with
//! the version of its newest policy, and a replica waits until it has that version:
//!
//! ```text
//! /holding/KIND.UID.GENERATION/NAMESPACE/NAME/validate/fail
//! ```

use std::collections::HashSet;
use std::time::Duration;

use http::StatusCode;
use lintel_engine::model::{PolicyKind, Scope};
use lintel_object::{Fields, ObjectId, digest};
use serde_json::Value;

use super::Webhook;
use super::refusal::Refusal;
use crate::k8s::{self, Cluster, Locked};
use crate::policies::{self, PolicySource, Snapshot, Stored};
use crate::webhook_config::cel;

/// The router's pattern for what [`prefix`] returns.
pub const PREFIX_PATTERN: &str = "/holding/{version}/{namespace}/{name}";
const MAX_SYNCED_PATHS: usize = 8192;

/// Returns the path prefix that names the current version of a policy.
pub fn prefix(stored: &Stored) -> String {
    let policy = &stored.object;
    // Each segment of a webhook's path must be a DNS name, so it cannot be empty.
    let namespace = match policy.namespace() {
        "" => "all",
        namespace => namespace,
    };
    let kind = policy.kind().to_lowercase();
    let version = format!("{kind}.{}.{}", policy.uid(), generation(policy));
    format!("/holding/{version}/{namespace}/{}", policy.name())
}

/// Returns a path without its [`prefix`], if it has one, and without the leading slash.
pub fn without_prefix(path: &str) -> &str {
    match path.strip_prefix("/holding/") {
        Some(rest) => rest.splitn(4, '/').last().unwrap_or_default(),
        None => path.trim_start_matches('/'),
    }
}

fn generation(policy: &Value) -> u64 {
    policy
        .at(&["metadata", "generation"])
        .as_u64()
        .unwrap_or_default()
}

/// A cache of the paths whose policies this replica has already waited for, as hashes.
#[derive(Default)]
pub struct SyncedPaths(Locked<HashSet<u64>>);

impl SyncedPaths {
    fn contains(&self, path: &str) -> bool {
        self.0.lock().contains(&digest(path))
    }

    fn insert(&self, path: &str) {
        let mut paths = self.0.lock();
        if paths.len() >= MAX_SYNCED_PATHS {
            paths.clear();
        }
        paths.insert(digest(path));
    }
}

impl Webhook {
    /// Waits until this replica has the policies that a path names, for at most half of the API
    /// server's timeout.
    pub async fn wait_for_policies(&self, path: &str, timeout: Duration) -> Result<(), Refusal> {
        let is_from_files = self.policies.borrow().source() == PolicySource::Files;
        let Some(cluster) = self.cluster() else {
            return Ok(());
        };
        if is_from_files || self.synced_paths.contains(path) {
            return Ok(());
        }

        let waiting = self.wait_until_loaded_or_deleted(path, cluster);
        if tokio::time::timeout(timeout / 2, waiting).await.is_err() {
            let message = "this replica of lintel does not hold the newest policies yet; try again";
            return Err(Refusal {
                status: StatusCode::SERVICE_UNAVAILABLE,
                reason: "behind",
                message: message.into(),
            });
        }
        self.synced_paths.insert(path);
        Ok(())
    }

    /// A webhook outlives its policy for a moment, so a deleted policy also ends the wait.
    async fn wait_until_loaded_or_deleted(&self, path: &str, cluster: &Cluster) {
        let mut snapshots = self.policies.clone();
        for expected in ExpectedPolicy::all_in_path(path) {
            let is_loaded = async {
                let snapshot = snapshots
                    .wait_for(|snapshot| expected.is_in(snapshot))
                    .await;
                snapshot.is_ok()
            };
            tokio::select! {
                biased;
                true = is_loaded => {}
                true = expected.is_deleted(cluster) => {}
                else => std::future::pending().await,
            }
        }
    }
}

/// A policy that a path names.
struct ExpectedPolicy<'a> {
    id: ObjectId,
    /// `None` if the path gives only the name.
    version: Option<Version<'a>>,
}

#[derive(Clone, Copy)]
struct Version<'a> {
    uid: &'a str,
    generation: u64,
}

impl<'a> ExpectedPolicy<'a> {
    /// Returns the policy in the prefix. Without a prefix, returns those that a CEL route lists.
    fn all_in_path(path: &'a str) -> Vec<Self> {
        let segments: Vec<_> = path.split('/').skip(1).collect();
        match segments.as_slice() {
            ["holding", version, namespace, name, ..] => {
                Self::from_prefix(version, namespace, name)
                    .into_iter()
                    .collect()
            }
            [route, names @ ..] => match kind_of_cel_route(route) {
                Some(kind) => names
                    .iter()
                    .map(|name| Self::from_segment(kind, name))
                    .collect(),
                None => Vec::new(),
            },
            [] => Vec::new(),
        }
    }

    /// Parses the segments of a prefix, in which `version` is `KIND.UID.GENERATION`.
    fn from_prefix(version: &'a str, namespace: &str, name: &str) -> Option<Self> {
        let (kind_name, rest) = version.split_once('.')?;
        let (uid, generation) = rest.rsplit_once('.')?;
        let kind = PolicyKind::all().find(|kind| {
            policies::is_watched(*kind) && kind.name().eq_ignore_ascii_case(kind_name)
        })?;
        Some(Self {
            id: ObjectId::new(kind.api_version(), kind.name(), namespace, name),
            version: Some(Version {
                uid,
                generation: generation.parse().ok()?,
            }),
        })
    }

    /// Parses a segment of a CEL route: `NAME`, or `NAMESPACE.NAME` for a namespaced kind.
    fn from_segment(kind: PolicyKind, segment: &str) -> Self {
        let (namespace, name) = match kind.scope() {
            Scope::Namespaced => segment.split_once('.').unwrap_or(("", segment)),
            Scope::Cluster => ("", segment),
        };
        Self {
            id: ObjectId::new(kind.api_version(), kind.name(), namespace, name),
            version: None,
        }
    }

    fn is_in(&self, snapshot: &Snapshot) -> bool {
        snapshot
            .all_stored()
            .any(|stored| self.is_satisfied_by(&stored.object))
    }

    fn is_satisfied_by(&self, policy: &Value) -> bool {
        match self.version {
            Some(version) => {
                policy.uid() == version.uid && generation(policy) >= version.generation
            }
            // The name is compared first because building an `ObjectId` allocates.
            None => policy.name() == self.id.name && ObjectId::from_object(policy) == self.id,
        }
    }

    /// Whether the API server says that the policy is gone, or has been recreated.
    async fn is_deleted(&self, cluster: &Cluster) -> bool {
        match cluster.get(&self.id).await {
            Ok(Some(policy)) => self
                .version
                .is_some_and(|version| policy.uid() != version.uid),
            Ok(None) | Err(k8s::Error::UnknownKind(_)) => true,
            Err(_) => false,
        }
    }
}

/// Returns the kind of policy that a first segment such as `vpol` stands for.
fn kind_of_cel_route(segment: &str) -> Option<PolicyKind> {
    let route = cel::Route::all()
        .iter()
        .find(|route| route.prefix == segment)?;
    Some(route.kind)
}
