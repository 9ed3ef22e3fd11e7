//! Watches the policies and exceptions in the cluster, and builds snapshots of them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::{join_all, select_all};
use lintel_engine::dialect::EXCEPTION_KIND;
use lintel_engine::model;
use lintel_engine::model::{Exception, PolicyKind, PolicySet, Scope};
use lintel_object::{Fields, ObjectId, short_hash};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::compile::{compile_exception, compile_policy, is_configuration_policy};
use super::{Position, Positions, Snapshot, Stored, is_watched};
use crate::config::settings::{Features, Settings};
use crate::k8s::Cluster;
use crate::k8s::watch::store::Store;

const EXCEPTION_API_VERSIONS: [&str; 2] = ["kyverno.io/v2", "policies.kyverno.io/v1beta1"];

/// The watches of policies and exceptions, and a cache of their compiled forms.
pub struct PolicyStore {
    cluster: Arc<Cluster>,
    policy_watches: Vec<PolicyWatch>,
    exception_watches: Vec<Store>,
    policies_by_uid: HashMap<String, Stored>,
    exceptions_by_uid: HashMap<String, StoredException>,
}

struct PolicyWatch {
    /// Its key in [`Positions`].
    name: String,
    store: Store,
}

struct StoredException {
    object: Arc<Value>,
    /// `None` if the object does not compile.
    exception: Option<Arc<Exception>>,
}

impl PolicyStore {
    /// Starts the watches, and waits until everything has been listed. A replica with only some of
    /// the policies would admit too much.
    pub async fn open(cluster: &Arc<Cluster>, settings: &Settings) -> Self {
        let policy_watches = policy_scopes(&settings.features)
            .into_iter()
            .map(|scope| PolicyWatch::start(cluster, scope));
        let exception_watches = exception_scopes(&settings.features)
            .into_iter()
            .map(|scope| cluster.reflect(scope));
        let (policy_watches, exception_watches) =
            tokio::join!(join_all(policy_watches), join_all(exception_watches));
        Self {
            cluster: cluster.clone(),
            policy_watches,
            exception_watches,
            policies_by_uid: HashMap::new(),
            exceptions_by_uid: HashMap::new(),
        }
    }

    /// Waits until any policy or exception changes.
    pub async fn changed(&mut self) {
        let policy_stores = self.policy_watches.iter_mut().map(|watch| &mut watch.store);
        let stores = policy_stores.chain(&mut self.exception_watches);
        select_all(stores.map(|store| Box::pin(store.changed()))).await;
    }

    /// Compiles whatever has changed since the last call, and returns the current state.
    pub async fn snapshot(&mut self, features: &Features) -> Snapshot {
        let (all_stored, positions) = self.refresh_policies(features).await;
        let exceptions = self.refresh_exceptions(features).await;

        let policies = all_stored
            .iter()
            .map(|stored| stored.policy.clone())
            .collect();
        let set = block_in_place(|| PolicySet::new(policies, exceptions));
        let digests: String = positions
            .values()
            .map(|position| position.digest.as_str())
            .collect();
        let (configurations, stored) = all_stored
            .into_iter()
            .partition(|stored| is_configuration_policy(stored.object.kind()));
        Snapshot {
            set: set.into(),
            route_transitions: Arc::default(),
            stored,
            configuration_policies: configurations,
            digest: short_hash(&digests),
            positions,
        }
    }

    async fn refresh_policies(&mut self, features: &Features) -> (Vec<Stored>, Positions) {
        let watches = self.policy_watches.iter();
        let lists: Vec<_> = watches
            .clone()
            .map(|watch| watch.store.objects_and_version())
            .collect();
        // One call for all. Each call may start a thread, and each thread holds megabytes.
        let positions = block_in_place(|| {
            let named = watches.zip(&lists).map(|(watch, (objects, version))| {
                (watch.name.clone(), Position::new(objects, *version))
            });
            named.collect()
        });

        let mut policies = Vec::new();
        for (objects, version) in lists {
            for object in objects {
                let stored = match self.policies_by_uid.remove(object.uid()) {
                    Some(cached) if Arc::ptr_eq(&cached.object, &object) => cached,
                    // The change, such as a status update, does not affect the compiled policy.
                    Some(cached) if model::digest(&cached.object) == model::digest(&object) => {
                        Stored { object, ..cached }
                    }
                    _ => compile_policy(object, version, features, &self.cluster).await,
                };
                policies.push(stored);
            }
        }

        self.policies_by_uid = policies
            .iter()
            .map(|stored| (stored.object.uid().to_owned(), stored.clone()))
            .collect();
        (policies, positions)
    }

    /// Returns the exceptions that compile.
    async fn refresh_exceptions(&mut self, features: &Features) -> Vec<Arc<Exception>> {
        let mut previous = std::mem::take(&mut self.exceptions_by_uid);
        let objects: Vec<_> = self
            .exception_watches
            .iter()
            .flat_map(Store::objects)
            .collect();

        let mut exceptions = Vec::new();
        for object in objects {
            let exception = match previous.remove(object.uid()) {
                Some(cached) if Arc::ptr_eq(&cached.object, &object) => cached.exception,
                _ => compile_exception(&object, features, &self.cluster).await,
            };
            exceptions.extend(exception.clone());
            let uid = object.uid().to_owned();
            self.exceptions_by_uid
                .insert(uid, StoredException { object, exception });
        }
        exceptions
    }
}

impl PolicyWatch {
    async fn start(cluster: &Arc<Cluster>, scope: ObjectId) -> Self {
        let name = format!("{}/{}", scope.kind, scope.namespace);
        let store = if is_configuration_policy(&scope.kind) {
            cluster.reflect_with(scope, without_status).await
        } else {
            cluster.reflect(scope).await
        };
        Self { name, store }
    }
}

/// Returns the policies to watch: the classic kinds, the CEL kinds, and then ConfigurationPolicies.
fn policy_scopes(features: &Features) -> Vec<ObjectId> {
    let configuration = PolicyKind::Configuration(Scope::Namespaced);
    let mut kyverno_kinds: Vec<_> = PolicyKind::all()
        .filter(|kind| is_watched(*kind) && *kind != configuration)
        .collect();
    kyverno_kinds.sort_by_key(|kind| kind.dialect().semantics().order);

    let configured = &features.configuration_policies.namespaces;
    let mut namespaces: BTreeSet<_> = configured.iter().map(String::as_str).collect();
    if namespaces.contains("*") {
        namespaces = BTreeSet::from(["*"]);
    }

    let mut scopes = Vec::new();
    for kind in kyverno_kinds {
        scopes.push(watch_scope(kind.api_version(), kind.name(), "*"));
    }
    for namespace in namespaces {
        scopes.push(watch_scope(
            configuration.api_version(),
            configuration.name(),
            namespace,
        ));
    }
    scopes
}

fn exception_scopes(features: &Features) -> Vec<ObjectId> {
    let Some(namespace) = &features.exception_namespace else {
        return Vec::new();
    };
    EXCEPTION_API_VERSIONS
        .iter()
        .map(|api_version| watch_scope(api_version, EXCEPTION_KIND, namespace))
        .collect()
}

/// Selects all objects of a kind in one namespace, or for `*` in all namespaces.
fn watch_scope(api_version: &str, kind: &str, namespace: &str) -> ObjectId {
    ObjectId::collection(api_version, kind, namespace.trim_matches('*'))
}

/// Reduces the status of a ConfigurationPolicy to `hasVerdict`, and drops its `resourceVersion`. A
/// status can be a megabyte long, and every evaluation may change it.
fn without_status(mut policy: Value) -> Arc<Value> {
    let has_verdict = !policy.text(&["status", "compliant"]).is_empty();
    let status = json!({"hasVerdict": has_verdict});
    policy.map_mut(&[]).insert("status".into(), status);
    policy.remove_at(&["metadata"], "resourceVersion");
    policy.into()
}
