//! Limits the memory that one namespace's policies take, because every replica holds all of them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use lintel_engine::dialect::{EXCEPTION_KIND, KYVERNO_GROUPS, cel, size};
use lintel_engine::eval::Request;
use lintel_engine::model::{PolicyKind, Scope};
use lintel_expr::memory::Tenant;
use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;
use serde_json::Value;

use crate::config::settings::Settings;
use crate::k8s::{Cluster, Error, Locked};
use crate::lookups::FairSemaphore;

/// After this long, a policy that was admitted has either been stored or never will be.
const STORE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONCURRENT_CHECKS: usize = 4;

/// The limit on each namespace's policies, measured by [`size::estimate`].
pub struct Quota {
    max_bytes: usize,
    /// Policies that were admitted so recently that a list may not show them yet.
    admitted: Locked<HashMap<DocumentKey, Admitted>>,
    /// A namespace's policies are checked one at a time, so that two cannot claim the same space.
    pub(super) checks: FairSemaphore,
}

struct Admitted {
    bytes: usize,
    at: Instant,
}

/// The identity of a policy or an exception, in any API version.
#[derive(Clone, PartialEq, Eq, Hash)]
struct DocumentKey {
    namespace: String,
    group: String,
    kind: String,
    name: String,
}

impl DocumentKey {
    fn new(document: &Value) -> Self {
        let id = ObjectId::from_object(document);
        Self {
            group: Gvk::new(&id.api_version, "").group.to_owned(),
            namespace: id.namespace,
            kind: id.kind,
            name: id.name,
        }
    }
}

impl Quota {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            admitted: Locked::default(),
            checks: FairSemaphore::new(MAX_CONCURRENT_CHECKS, 1),
        }
    }

    /// Returns the tenant whose quota the request's object counts against, if any.
    pub fn tenant(request: &Request, settings: &Settings) -> Option<Tenant> {
        if !is_counted(Gvk::from_object(request.object), settings) {
            return None;
        }
        match Tenant::from_namespace(request.namespace()) {
            Tenant::Cluster => None,
            tenant => Some(tenant),
        }
    }

    /// Returns the policy's size in bytes, or the denial if it does not fit. A policy that does not
    /// grow always fits.
    pub async fn check(
        &self,
        request: &Request<'_>,
        cluster: &Cluster,
        settings: &Settings,
    ) -> Result<usize, String> {
        let bytes = size::estimate(request.object);
        if !request.old_object.is_null() && bytes <= size::estimate(request.old_object) {
            return Ok(bytes);
        }

        let namespace = request.namespace();
        let mut sizes = stored_sizes(namespace, cluster, settings)
            .await
            .map_err(|error| {
                format!("cannot list the policies of namespace {namespace}: {error}")
            })?;
        for (key, admitted) in self.admitted.lock().iter() {
            if key.namespace == namespace {
                let size = sizes.entry(key.clone()).or_default();
                *size = admitted.bytes.max(*size);
            }
        }
        sizes.insert(DocumentKey::new(request.object), bytes);

        let total_bytes: usize = sizes.values().sum();
        if total_bytes > self.max_bytes {
            return Err(format!(
                "with this one, the policies of namespace {namespace} could take {} MiB of \
                 lintel's memory, and may take {} MiB; shorten or delete some, or have lintel's \
                 memory limit raised",
                total_bytes.div_ceil(1 << 20),
                self.max_bytes >> 20
            ));
        }
        Ok(bytes)
    }

    pub fn record_admitted(&self, request: &Request, bytes: usize) {
        let mut admitted = self.admitted.lock();
        admitted.retain(|_, earlier| earlier.at.elapsed() < STORE_TIMEOUT);
        let at = Instant::now();
        admitted.insert(DocumentKey::new(request.object), Admitted { bytes, at });
    }
}

/// Whether the objects of a kind count against the quota of their namespace.
fn is_counted(gvk: Gvk, settings: &Settings) -> bool {
    // Unless exceptions are confined, they belong to the cluster's operator, who may keep all of
    // them in one namespace.
    if gvk.kind == EXCEPTION_KIND {
        return settings.features.confines_exceptions;
    }
    let Some(kind) = PolicyKind::from_gvk(gvk) else {
        // The namespaced CEL kinds that lintel does not run count too.
        return gvk.group == cel::GROUP && gvk.kind.starts_with("Namespaced");
    };
    kind.scope() == Scope::Namespaced && KYVERNO_GROUPS.contains(&kind.group())
}

/// Lists the counted objects in a namespace, and returns the size of each in bytes.
async fn stored_sizes(
    namespace: &str,
    cluster: &Cluster,
    settings: &Settings,
) -> Result<HashMap<DocumentKey, usize>, Error> {
    let discovery = cluster.discovery();
    let mut resources: Vec<_> = discovery
        .resources
        .iter()
        .filter(|resource| is_counted(resource.gvk(), settings))
        .collect();
    // One version of each kind is enough.
    resources.sort_by_key(|resource| (&resource.group, &resource.kind));
    resources.dedup_by_key(|resource| (&resource.group, &resource.kind));

    let mut sizes = HashMap::new();
    for resource in resources {
        let measure_page = |page: Vec<Value>| {
            for document in &page {
                sizes.insert(DocumentKey::new(document), size::estimate(document));
            }
            Ok(())
        };
        match cluster.list(resource, namespace, measure_page).await {
            // If lintel cannot list a kind, it does not hold its objects either.
            Err(error) if error.is_forbidden() || error.is_not_found() => {}
            result => result?,
        }
    }
    Ok(sizes)
}
