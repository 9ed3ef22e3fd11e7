//! Bounds the memory that one namespace's policies take, as every replica holds all of them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use lintel_engine::dialect::{cel, size};
use lintel_engine::eval::Request;
use lintel_expr::memory::Tenant;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};

use crate::config::settings::Settings;
use crate::k8s::{Cluster, Error, Locked};
use crate::lookups::Lanes;

/// By then, a policy that was admitted is either stored or will never be.
const UNTIL_STORED: Duration = Duration::from_secs(10);
const CHECKS_AT_ONCE: usize = 4;

pub struct Quota {
    /// For each namespace, by [`size::estimate`].
    bytes: usize,
    /// Policies that have been admitted, and that a list may not show yet.
    admitted: Locked<HashMap<Key, (usize, Instant)>>,
    /// A namespace's policies are checked one at a time, so that they cannot all take the same
    /// room.
    pub lanes: Lanes,
}

/// The namespace, the group, the kind and the name.
type Key = [String; 4];

fn key(id: ObjectId) -> Key {
    let group = Gvk::new(&id.api_version, "").group.to_owned();
    [id.namespace, group, id.kind, id.name]
}

impl Quota {
    pub fn new(bytes: usize) -> Self {
        Self {
            bytes,
            admitted: Locked::default(),
            lanes: Lanes::new(CHECKS_AT_ONCE, 1),
        }
    }

    /// `None` for a policy that is not a tenant's.
    pub fn tenant(request: &Request, settings: &Settings) -> Option<Tenant> {
        let object = request.object;
        is_counted(Gvk::from_object(object).group, object.kind(), settings)
            .then(|| Tenant::of_namespace(request.namespace()))
            .filter(|tenant| *tenant != Tenant::Cluster)
    }

    /// Gives the policy's size, or why it does not fit. A policy that does not grow always fits.
    pub async fn check(
        &self,
        request: &Request<'_>,
        cluster: &Cluster,
        settings: &Settings,
    ) -> Result<usize, String> {
        let own = size::estimate(request.object);
        if !request.old_object.is_null() && own <= size::estimate(request.old_object) {
            return Ok(own);
        }
        let namespace = request.namespace();
        let stored = stored_sizes(namespace, cluster, settings).await;
        let mut sizes = stored.map_err(|error| {
            format!("cannot list the policies of namespace {namespace}: {error}")
        })?;
        for (key, (bytes, _)) in self
            .admitted
            .lock()
            .iter()
            .filter(|(key, _)| key.first().is_some_and(|it| it == namespace))
        {
            let size = sizes.entry(key.clone()).or_default();
            *size = *bytes.max(size);
        }
        sizes.insert(key(ObjectId::from_object(request.object)), own);
        let total: usize = sizes.values().sum();
        if total > self.bytes {
            return Err(format!(
                "with this one, the policies of namespace {namespace} could take {} MiB of lintel's memory, and may take \
                 {} MiB; shorten or delete some, or have lintel's memory limit raised",
                total.div_ceil(1 << 20),
                self.bytes >> 20
            ));
        }
        Ok(own)
    }

    pub fn note_admitted(&self, request: &Request, bytes: usize) {
        let mut admitted = self.admitted.lock();
        admitted.retain(|_, (_, when)| when.elapsed() < UNTIL_STORED);
        admitted.insert(
            key(ObjectId::from_object(request.object)),
            (bytes, Instant::now()),
        );
    }
}

/// Exceptions that are not confined are the operator's, who may keep all of a cluster's in one
/// namespace.
fn is_counted(group: &str, kind: &str, settings: &Settings) -> bool {
    match kind {
        "PolicyException" => settings.features.confines_exceptions,
        "Policy" | "CleanupPolicy" => group == "kyverno.io",
        _ => group == cel::GROUP && kind.starts_with("Namespaced"),
    }
}

async fn stored_sizes(
    namespace: &str,
    cluster: &Cluster,
    settings: &Settings,
) -> Result<HashMap<Key, usize>, Error> {
    let discovery = cluster.discovery();
    let mut resources: Vec<_> = discovery
        .0
        .iter()
        .filter(|it| is_counted(&it.group, &it.kind, settings))
        .collect();
    resources.sort_by_key(|it| (&it.group, &it.kind));
    resources.dedup_by_key(|it| (&it.group, &it.kind));
    let mut sizes = HashMap::new();
    for resource in resources {
        let measure = |page: Vec<serde_json::Value>| {
            sizes.extend(
                page.iter()
                    .map(|policy| (key(ObjectId::from_object(policy)), size::estimate(policy))),
            );
            Ok(())
        };
        match cluster.list(resource, namespace, measure).await {
            // What lintel cannot list, it does not hold either.
            Err(error) if error.is_forbidden() || error.is_not_found() => {}
            listed => listed?,
        }
    }
    Ok(sizes)
}
