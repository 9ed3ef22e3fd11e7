//! API discovery: which kinds the API server serves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{Fields, ObjectId};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{Cluster, Error};

/// The media type of aggregated discovery, which returns all groups in one response. A group that
/// is down is marked stale and does not delay the others.
const AGGREGATED_DISCOVERY: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// The shortest time between two refreshes. Any request for an unknown kind causes one.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(250);

/// An API resource: one version of a kind, as the API server serves it.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub can_list: bool,
    pub can_watch: bool,
    pub subresources: Vec<String>,
}

impl Resource {
    /// Reads an `APIResourceDiscovery`.
    fn from_discovery(group: &str, version: &str, entry: &Value) -> Self {
        let has_verb = |name: &str| entry.list(&["verbs"]).iter().any(|verb| verb == name);
        let subresources = entry
            .list(&["subresources"])
            .iter()
            .map(|subresource| subresource.text(&["subresource"]).into())
            .collect();
        Self {
            group: group.into(),
            version: version.into(),
            kind: entry.text(&["responseKind", "kind"]).into(),
            plural: entry.text(&["resource"]).into(),
            namespaced: entry.text(&["scope"]) == "Namespaced",
            can_list: has_verb("list"),
            can_watch: has_verb("watch"),
            subresources,
        }
    }

    pub fn gvk(&self) -> Gvk<'_> {
        Gvk {
            group: &self.group,
            version: &self.version,
            kind: &self.kind,
        }
    }

    /// Returns an ID without a name, which stands for the objects in `namespace`, or in all
    /// namespaces if it is empty.
    pub fn scope(&self, namespace: &str) -> ObjectId {
        let namespace = if self.namespaced { namespace } else { "" };
        ObjectId::collection(&self.gvk().api_version(), &self.kind, namespace)
    }

    /// Whether both have the same group and kind, in any version.
    pub fn is_same_kind(&self, other: &Self) -> bool {
        self.group == other.group && self.kind == other.kind
    }

    /// Whether this is Events, which two groups serve from the same storage.
    fn is_events(&self) -> bool {
        self.plural == "events" && matches!(self.group.as_str(), "" | "events.k8s.io")
    }
}

/// Every served version of every kind. The preferred version of a kind comes before its others.
#[derive(Debug, Default, PartialEq)]
pub struct Discovery {
    pub resources: Vec<Resource>,
}

impl Discovery {
    /// Finds the resource of a kind. An empty or `*` version matches any version, and in that case
    /// an empty or `*` group matches any group.
    pub fn find(&self, gvk: Gvk) -> Option<&Resource> {
        let is_any_version = matches!(gvk.version, "" | "*");
        let is_any_group = matches!(gvk.group, "" | "*");
        self.resources.iter().find(|resource| {
            if is_any_version {
                resource.kind == gvk.kind && (is_any_group || resource.group == gvk.group)
            } else {
                resource.kind == gvk.kind && resource.gvk() == gvk
            }
        })
    }

    pub fn find_by_plural(&self, group: &str, version: &str, plural: &str) -> Option<&Resource> {
        self.resources.iter().find(|resource| {
            resource.plural == plural && resource.group == group && resource.version == version
        })
    }

    /// Returns the resources whose kind `selector` names, ignoring its subresource.
    pub fn resources_named_by<'a>(
        &'a self,
        selector: &KindSelector,
    ) -> impl Iterator<Item = &'a Resource> {
        self.resources
            .iter()
            .filter(|resource| selector.matches_kind(resource.gvk()))
    }

    /// Returns the other groups and versions that serve the same objects as `resource`. The API
    /// server converts between them for a webhook with `matchPolicy: Equivalent`.
    pub fn equivalents<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = &'a Resource> {
        self.resources.iter().filter(move |other| {
            let is_same_resource = other.plural == resource.plural && other.group == resource.group;
            let are_both_events = other.is_events() && resource.is_events();
            (is_same_resource || are_both_events) && other.gvk() != resource.gvk()
        })
    }

    /// Returns the kinds that the selectors match and that can be listed. Each kind appears once,
    /// in the most preferred version that matches.
    pub fn listable_kinds<'a>(
        &self,
        selectors: impl Iterator<Item = &'a KindSelector>,
    ) -> Vec<Resource> {
        let mut kinds: Vec<Resource> = Vec::new();
        for selector in selectors {
            for resource in self.resources_named_by(selector) {
                if selector.matches(resource.gvk(), "")
                    && resource.can_list
                    && !kinds.iter().any(|kind| kind.is_same_kind(resource))
                {
                    kinds.push(resource.clone());
                }
            }
        }
        kinds
    }

    /// Adds the resources of an `APIGroupDiscoveryList`.
    fn add_groups(&mut self, list: &Value, previous: &Self) {
        for group in list.list(&["items"]) {
            for version in group.list(&["versions"]) {
                self.add_group_version(group.name(), version, previous);
            }
        }
    }

    /// Adds the resources of an `APIVersionDiscovery`.
    fn add_group_version(&mut self, group: &str, entry: &Value, previous: &Self) {
        let version = entry.text(&["version"]);
        if entry.text(&["freshness"]) == "Stale" {
            // The group is down. Forgetting its kinds would remove their policies from the webhook
            // configurations, so the previous ones are kept.
            let known = previous
                .resources
                .iter()
                .filter(|resource| resource.group == group && resource.version == version);
            self.resources.extend(known.cloned());
            return;
        }
        for resource in entry.list(&["resources"]) {
            self.resources
                .push(Resource::from_discovery(group, version, resource));
        }
    }
}

/// The result of the last discovery.
#[derive(Default)]
pub(super) struct DiscoveryCache {
    current: ArcSwap<Discovery>,
    /// When the last successful refresh began. The lock is held during a refresh, so that
    /// concurrent callers share one.
    last_refresh: Mutex<Option<Instant>>,
}

impl Cluster {
    /// Returns the cached result of the last discovery.
    pub fn discovery(&self) -> Arc<Discovery> {
        self.discovery.current.load_full()
    }

    /// Refreshes the cache. The result is from a discovery that began after this call.
    pub async fn refresh_discovery(&self) -> Result<Arc<Discovery>, Error> {
        let called_at = Instant::now();
        let mut last_refresh = self.discovery.last_refresh.lock().await;
        if let Some(began_at) = *last_refresh {
            if began_at >= called_at {
                return Ok(self.discovery());
            }
            tokio::time::sleep(MIN_REFRESH_INTERVAL.saturating_sub(began_at.elapsed())).await;
        }

        let began_at = Instant::now();
        let discovery = self.fetch_discovery().await?;
        self.discovery.current.store(discovery.into());
        *last_refresh = Some(began_at);
        Ok(self.discovery())
    }

    async fn fetch_discovery(&self) -> Result<Discovery, Error> {
        let previous = self.discovery();
        let mut discovery = Discovery::default();
        for path in ["/api", "/apis"] {
            let groups = self
                .get_json(path, AGGREGATED_DISCOVERY, usize::MAX)
                .await
                .map_err(|error| Error::Discovery(Box::new(error)))?;
            discovery.add_groups(&groups, &previous);
        }
        self.restore_omitted_kinds(&mut discovery, &previous)
            .await?;
        Ok(discovery)
    }

    /// Returns the resource of a kind, or [`Error::UnknownKind`] if it is not served.
    pub async fn resource(&self, gvk: Gvk<'_>) -> Result<Resource, Error> {
        self.find_resource(|discovery| discovery.find(gvk))
            .await?
            .ok_or_else(|| Error::UnknownKind(format!("{} {}", gvk.api_version(), gvk.kind)))
    }

    /// Searches the cache with `find`. On a miss the kind may be new, so this refreshes the cache
    /// and searches again.
    pub async fn find_resource(
        &self,
        find: impl for<'d> Fn(&'d Discovery) -> Option<&'d Resource>,
    ) -> Result<Option<Resource>, Error> {
        if let Some(resource) = find(&self.discovery()) {
            return Ok(Some(resource.clone()));
        }
        let refreshed = self.refresh_discovery().await?;
        Ok(find(&refreshed).cloned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::fake::FakeApiServer;

    async fn discover_kinds(cluster: &Cluster) -> Vec<String> {
        let discovery = cluster.refresh_discovery().await.unwrap();
        discovery
            .resources
            .iter()
            .map(|resource| resource.kind.clone())
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_stale_group_keeps_its_kinds_and_a_removed_group_loses_them() {
        let server = FakeApiServer::new();
        server.serve("metrics.k8s.io/v1beta1", "PodMetrics", "pods");
        server.serve("example.com/v1", "Widget", "widgets");
        let cluster = server.cluster();
        assert_eq!(
            discover_kinds(&cluster).await,
            ["ConfigMap", "Widget", "PodMetrics"]
        );

        server.mark_stale("metrics.k8s.io");
        assert_eq!(
            discover_kinds(&cluster).await,
            ["ConfigMap", "Widget", "PodMetrics"]
        );
        assert!(server.take_requests().is_empty());

        server.stop_serving("Widget");
        assert_eq!(discover_kinds(&cluster).await, ["ConfigMap", "PodMetrics"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_kind_that_a_starting_api_server_omits_is_kept() {
        let server = FakeApiServer::new();
        server.serve("example.com/v1", "Widget", "widgets");
        let cluster = server.cluster();
        cluster.refresh_discovery().await.unwrap();

        server.stop_serving("Widget");
        server.respond_once(503, "");
        assert_eq!(discover_kinds(&cluster).await, ["ConfigMap", "Widget"]);
        assert_eq!(server.take_requests()[0].uri(), "/apis/example.com/v1");
    }

    #[tokio::test(start_paused = true)]
    async fn an_unknown_kind_refreshes_the_cache() {
        let server = FakeApiServer::new();
        let cluster = server.cluster();
        let widget = Gvk::new("example.com/v1", "Widget");
        let result = cluster.resource(widget).await;
        assert!(matches!(result, Err(Error::UnknownKind(_))));

        server.serve("example.com/v1", "Widget", "widgets");
        assert_eq!(cluster.resource(widget).await.unwrap().plural, "widgets");
    }
}
