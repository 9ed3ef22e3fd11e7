//! Keeps a replica from answering for policies that it does not hold yet.
//!
//! The leader waits for every live replica before it registers a policy, but the API server may
//! still reach one that the leader has not heard from. So a webhook's path starts with the version
//! of its newest policy.

use std::collections::HashSet;
use std::time::Duration;

use http::StatusCode;
use lintel_engine::dialect::cel::STORED_VERSION;
use lintel_engine::dialect::ocm;
use lintel_object::{Fields, ObjectId, digest};

use super::Webhook;
use super::limits::body::Refusal;
use crate::k8s::{Cluster, Locked};
use crate::policies::{Snapshot, Stored};
use crate::webhook_config::cel;

pub const PREFIX: &str = "/holding/{version}/{namespace}/{name}";
const MAX_CONFIRMED: usize = 8192;
const OLDER_KINDS: [(&str, &str); 3] = [
    ("kyverno.io/v1", "ClusterPolicy"),
    ("kyverno.io/v1", "Policy"),
    (ocm::API_VERSION, "ConfigurationPolicy"),
];

/// The digests of the paths whose policies this replica has held.
#[derive(Default)]
pub struct Confirmed(Locked<HashSet<u64>>);

/// Each segment of a webhook's path must be a DNS name, so a cluster-wide policy is in `all`.
pub fn prefix(stored: &Stored) -> String {
    let policy = &stored.object;
    let namespace = if policy.namespace().is_empty() {
        "all"
    } else {
        policy.namespace()
    };
    let version = format!(
        "{}.{}.{}",
        policy.kind().to_lowercase(),
        policy.uid(),
        generation(stored)
    );
    format!("/holding/{version}/{namespace}/{}", policy.name())
}

/// The rest of a path, without its first slash.
pub fn without_prefix(path: &str) -> &str {
    match path.strip_prefix("/holding/") {
        Some(rest) => rest.splitn(4, '/').last().unwrap_or_default(),
        None => path.trim_start_matches('/'),
    }
}

fn generation(stored: &Stored) -> u64 {
    stored
        .object
        .at(&["metadata", "generation"])
        .as_u64()
        .unwrap_or_default()
}

/// A policy that a path names.
struct Expected<'a> {
    id: ObjectId,
    /// The UID and generation, unless the path gives only the name.
    version: Option<(&'a str, u64)>,
}

impl<'a> Expected<'a> {
    fn in_path(path: &'a str) -> Vec<Self> {
        match path.split('/').skip(1).collect::<Vec<_>>().as_slice() {
            ["holding", version, namespace, name, ..] => {
                Vec::from_iter(Self::in_prefix(version, namespace, name))
            }
            [route, segments @ ..] => {
                let Some((_, kind, _)) = cel::ROUTES.iter().find(|it| it.0 == *route) else {
                    return Vec::new();
                };
                let named = |segment: &&str| {
                    let parts = segment
                        .split_once('.')
                        .filter(|_| kind.starts_with("Namespaced"));
                    let (namespace, name) = parts.unwrap_or(("", segment));
                    Self {
                        id: ObjectId::new(STORED_VERSION, kind, namespace, name),
                        version: None,
                    }
                };
                segments.iter().map(named).collect()
            }
            [] => Vec::new(),
        }
    }

    fn in_prefix(version: &'a str, namespace: &str, name: &str) -> Option<Self> {
        let (kind, rest) = version.split_once('.')?;
        let (uid, generation) = rest.rsplit_once('.')?;
        let mut kinds = OLDER_KINDS
            .into_iter()
            .chain(cel::ROUTES.map(|(_, kind, _)| (STORED_VERSION, kind)));
        let (api_version, kind) = kinds.find(|(_, known)| known.eq_ignore_ascii_case(kind))?;
        let id = ObjectId::new(api_version, kind, namespace, name);
        Some(Self {
            id,
            version: Some((uid, generation.parse().ok()?)),
        })
    }

    fn is_in(&self, snapshot: &Snapshot) -> bool {
        snapshot.all_stored().any(|stored| match self.version {
            Some((uid, least)) => stored.object.uid() == uid && generation(stored) >= least,
            None => {
                stored.object.name() == self.id.name
                    && ObjectId::from_object(&stored.object) == self.id
            }
        })
    }

    /// Its webhook outlives a policy for a moment.
    async fn is_deleted(&self, cluster: &Cluster) -> bool {
        match cluster.get(&self.id).await {
            Ok(Some(found)) => self.version.is_some_and(|(uid, _)| found.uid() != uid),
            Ok(None) | Err(crate::k8s::Error::UnknownKind(_)) => true,
            Err(_) => false,
        }
    }
}

impl Webhook {
    /// Waits, for half of the API server's timeout at most, until this replica holds the policies
    /// that a path names.
    pub async fn catch_up(&self, path: &str, timeout: Duration) -> Result<(), Refusal> {
        let is_from_files = self.policies.borrow().digest.is_empty();
        let Some(home) = self.home.as_ref().filter(|_| !is_from_files) else {
            return Ok(());
        };
        if self.confirmed.0.lock().contains(&digest(path)) {
            return Ok(());
        }
        let mut policies = self.policies.clone();
        let waiting = async {
            for expected in Expected::in_path(path) {
                tokio::select! {
                    biased;
                    true = async { policies.wait_for(|it| expected.is_in(it)).await.is_ok() } => {}
                    true = expected.is_deleted(&home.cluster) => {}
                    else => std::future::pending().await,
                }
            }
        };
        tokio::time::timeout(timeout / 2, waiting)
            .await
            .map_err(|_| Refusal {
                status: StatusCode::SERVICE_UNAVAILABLE,
                reason: "behind",
                message: "this replica of lintel does not hold the newest policies yet; try again"
                    .into(),
            })?;
        let mut confirmed = self.confirmed.0.lock();
        if confirmed.len() >= MAX_CONFIRMED {
            confirmed.clear();
        }
        confirmed.insert(digest(path));
        Ok(())
    }
}
