//! Tracks which objects and lists each policy has read, and which of them have changed since.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lintel_engine::model::PolicyId;
use lintel_expr::lookup::Lookup;
use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;
use tokio::sync::mpsc;

use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent, numeric_resource_version};
use crate::k8s::{Cluster, Locked};

/// A kind is watched in up to this many namespaces separately, which needs permissions only there.
/// Beyond that, it gets one watch for all namespaces.
const MAX_NAMESPACED_WATCHES: usize = 4;
/// The version of something that no longer exists. It is later than any version that was read.
const GONE: u64 = u64::MAX;

/// A numeric `resourceVersion` for each object.
pub type Versions = HashMap<ObjectId, u64>;

/// The dependencies of all policies, with the watches on them.
///
/// A dependency is an [`ObjectId`]. Without a name, it stands for a list.
pub struct Dependencies {
    cluster: Arc<Cluster>,
    watches: MetadataWatches,
    index: Locked<Index>,
}

#[derive(Default)]
struct Index {
    /// Most objects have one reader, for which a set would take a kilobyte.
    readers: BTreeMap<ObjectId, Vec<PolicyId>>,
    by_policy: HashMap<PolicyId, BTreeSet<ObjectId>>,
    /// The changed objects that each policy has yet to evaluate, with their latest versions. An ID
    /// without a name means that the kind is no longer served.
    changes: HashMap<PolicyId, Versions>,
}

/// Whether changes to a dependency will be reported.
#[derive(Clone, Copy, PartialEq)]
pub enum WatchStatus {
    Watched,
    /// No watch covers it at present, so it must be polled.
    NeedsPolling,
    /// Its kind has no watch verb.
    Unwatchable,
}

/// Returns the object or list that a lookup reads.
pub fn dependency_of(lookup: &Lookup) -> Option<ObjectId> {
    match lookup {
        Lookup::Object(id) => Some(id.clone()),
        Lookup::List {
            api_version,
            kind,
            namespace,
        } => Some(ObjectId::collection(api_version, kind, namespace)),
        _ => None,
    }
}

impl Index {
    fn add(&mut self, policy: &PolicyId, dependency: &ObjectId) {
        let dependencies = self.by_policy.entry(policy.clone()).or_default();
        if dependencies.insert(dependency.clone()) {
            let readers = self.readers.entry(dependency.clone());
            readers
                .or_insert_with(|| Vec::with_capacity(1))
                .push(policy.clone());
        }
    }

    fn retain(&mut self, policy: &PolicyId, needed: &BTreeSet<ObjectId>) {
        let mut dependencies = self.by_policy.remove(policy).unwrap_or_default();
        for unneeded in dependencies.extract_if(.., |dependency| !needed.contains(dependency)) {
            if let Some(readers) = self.readers.get_mut(&unneeded) {
                readers.retain(|reader| reader != policy);
                if readers.is_empty() {
                    self.readers.remove(&unneeded);
                }
            }
        }
        if dependencies.is_empty() {
            self.changes.remove(policy);
        } else {
            self.by_policy.insert(policy.clone(), dependencies);
        }
    }

    /// Returns the policies that have read the object, or a list that includes it.
    fn readers_of(&self, id: &ObjectId) -> BTreeSet<PolicyId> {
        let list_in = |namespace| ObjectId::collection(&id.api_version, &id.kind, namespace);
        [id, &list_in(&id.namespace), &list_in("")]
            .into_iter()
            .filter_map(|dependency| self.readers.get(dependency))
            .flatten()
            .cloned()
            .collect()
    }

    /// Returns the readers of each dependency that a watch with this scope covers.
    fn readers_within<'a>(&'a self, scope: &'a ObjectId) -> impl Iterator<Item = &'a PolicyId> {
        let is_within = |dependency: &ObjectId| {
            dependency.api_version == scope.api_version
                && dependency.kind == scope.kind
                && (scope.namespace.is_empty() || scope.namespace == dependency.namespace)
        };
        self.readers
            .range(scope..)
            .take_while(move |(dependency, _)| is_within(dependency))
            .flat_map(|(_, readers)| readers)
    }

    fn record_change(&mut self, policy: &PolicyId, id: ObjectId, version: u64) {
        self.changes
            .entry(policy.clone())
            .or_default()
            .insert(id, version);
    }
}

impl Dependencies {
    pub fn new(cluster: Arc<Cluster>) -> (Self, mpsc::Receiver<WatchEvent>) {
        let (watches, events) = MetadataWatches::new(cluster.clone());
        (
            Self {
                cluster,
                watches,
                index: Locked::default(),
            },
            events,
        )
    }

    /// Records a dependency and watches it. Call this before the read, so that no change can fall
    /// between the read and the watch.
    pub async fn add(&self, policy: &PolicyId, dependency: &ObjectId) -> WatchStatus {
        self.index.lock().add(policy, dependency);
        let gvk = Gvk::new(&dependency.api_version, &dependency.kind);
        let Ok(resource) = self.cluster.resource(gvk).await else {
            return WatchStatus::NeedsPolling;
        };
        if !resource.can_watch {
            return WatchStatus::Unwatchable;
        }

        let narrow = resource.scope(&dependency.namespace);
        // If a dependency gives a namespace for a cluster-scoped kind, no event can match it.
        let events_can_match = narrow.namespace == dependency.namespace;
        let watched = self.watches.watched_namespaces(dependency);
        let prefers_all_namespaces =
            watched.len() >= MAX_NAMESPACED_WATCHES || watched.iter().any(String::is_empty);
        let scope = if prefers_all_namespaces && !watched.contains(&narrow.namespace) {
            resource.scope("")
        } else {
            narrow
        };

        if self.watches.ensure_watched(&scope).await && events_can_match {
            WatchStatus::Watched
        } else {
            WatchStatus::NeedsPolling
        }
    }

    /// Drops all of a policy's dependencies except the `needed` ones.
    pub fn retain(&self, policy: &PolicyId, needed: &BTreeSet<ObjectId>) {
        self.index.lock().retain(policy, needed);
    }

    /// Records a change for the policies that depend on the event's object, and returns them.
    pub fn record_event(&self, event: &WatchEvent) -> BTreeSet<PolicyId> {
        let id = ObjectId::from_object(&event.object);
        let version = if event.is_deleted {
            GONE
        } else {
            numeric_resource_version(&event.object)
        };

        let mut index = self.index.lock();
        let policies = index.readers_of(&id);
        for policy in &policies {
            index.record_change(policy, id.clone(), version);
        }
        policies
    }

    pub fn take_changes(&self, policy: &PolicyId) -> Versions {
        self.index.lock().changes.remove(policy).unwrap_or_default()
    }

    /// Drops the changes that are no newer than the versions that the policy has `read`.
    pub fn discard_changes_up_to(&self, policy: &PolicyId, read: &Versions) {
        if let Some(changes) = self.index.lock().changes.get_mut(policy) {
            changes.retain(|id, changed| read.get(id).is_none_or(|read| read < changed));
        }
    }

    /// Stops the watches that no policy needs, and those whose kind is no longer served. Returns
    /// the policies that depend on such a kind, for which that counts as a change.
    pub fn stop_unneeded_watches(&self) -> BTreeSet<PolicyId> {
        let discovery = self.cluster.discovery();
        let mut index = self.index.lock();
        let unserved_scopes = RefCell::new(Vec::new());
        self.watches.retain(|scope| {
            if discovery
                .find(Gvk::new(&scope.api_version, &scope.kind))
                .is_none()
            {
                unserved_scopes.borrow_mut().push(scope.clone());
                return false;
            }
            index.readers_within(scope).next().is_some()
        });

        let mut affected = BTreeSet::new();
        for scope in unserved_scopes.into_inner() {
            let readers: BTreeSet<_> = index.readers_within(&scope).cloned().collect();
            for policy in &readers {
                index.record_change(policy, scope.clone(), GONE);
            }
            affected.extend(readers);
        }
        affected
    }
}

#[cfg(test)]
mod tests {
    use lintel_engine::model::{PolicyKind, Scope};

    use super::*;

    fn policy(name: &str) -> PolicyId {
        PolicyId::new(PolicyKind::Configuration(Scope::Namespaced), "lintel", name)
    }

    fn secret(namespace: &str, name: &str) -> ObjectId {
        ObjectId::new("v1", "Secret", namespace, name)
    }

    fn index() -> Index {
        let mut index = Index::default();
        index.add(&policy("all"), &secret("", ""));
        index.add(&policy("list"), &secret("a", ""));
        index.add(&policy("object"), &secret("a", "x"));
        index
    }

    #[test]
    fn a_change_affects_the_readers_of_the_object_and_of_its_lists() {
        let index = index();
        let cases = [
            (secret("a", "x"), vec!["all", "list", "object"]),
            (secret("a", "y"), vec!["all", "list"]),
            (secret("b", "x"), vec!["all"]),
            (ObjectId::new("v1", "Service", "a", "x"), vec![]),
        ];
        for (id, expected) in cases {
            assert_eq!(
                index.readers_of(&id),
                expected.into_iter().map(policy).collect()
            );
        }
    }

    #[test]
    fn a_watch_has_readers_until_its_last_dependency_is_dropped() {
        let mut index = index();
        assert_eq!(index.readers_within(&secret("", "")).count(), 3);
        assert_eq!(index.readers_within(&secret("a", "")).count(), 2);

        index.retain(&policy("list"), &BTreeSet::new());
        index.retain(&policy("object"), &[secret("a", "x")].into());
        assert_eq!(index.readers_within(&secret("a", "")).count(), 1);

        index.retain(&policy("object"), &BTreeSet::new());
        assert_eq!(index.readers_within(&secret("a", "")).count(), 0);
    }
}
