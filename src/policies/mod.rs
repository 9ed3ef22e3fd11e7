//! The policies and exceptions that are stored in the cluster, compiled as they change.

pub mod route_transitions;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, select_all};
use lintel_engine::dialect;
use lintel_engine::dialect::{cel, crd_defaults, ocm, size};
use lintel_engine::model::{Exception, Policy, PolicySet};
use lintel_expr::memory::DEFAULT_LIMIT;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId, short_hash};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::route_transitions::RouteTransitions;
use crate::config::settings::{ConfigurationPolicyOptions, Features, Settings};
use crate::k8s::Cluster;
use crate::k8s::watch::metadata::numeric_resource_version;
use crate::k8s::watch::store::Store;

const RETRY: Duration = Duration::from_secs(1);

/// A stored policy, and why it does not compile, if it does not.
#[derive(Clone)]
pub struct Stored {
    pub object: Arc<Value>,
    pub policy: Arc<Policy>,
    pub fault: Option<FieldError>,
    /// The `resourceVersion` at which this replica compiled it. A change of its status leaves that
    /// alone.
    pub compiled_at: u64,
}

/// All stored policies at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub set: Arc<PolicySet>,
    pub moves: Arc<RouteTransitions>,
    pub stored: Vec<Stored>,
    /// The ConfigurationPolicies. Of a status they hold only whether it has a verdict.
    pub configurations: Vec<Stored>,
    /// The same on every replica that holds the same versions of the same policies. Empty for
    /// policies from files.
    pub digest: String,
    /// By the kind and namespace of each watch.
    pub positions: Positions,
}

impl Snapshot {
    pub fn all_stored(&self) -> impl Iterator<Item = &Stored> {
        self.stored.iter().chain(&self.configurations)
    }

    /// The keys of the policies whose `Ready` condition is that of an earlier generation.
    pub fn unregistered(&self) -> HashSet<&str> {
        let is_behind = |policy: &Value| {
            let mut observed = policy
                .list(&["status", "conditions"])
                .iter()
                .filter_map(|it| it.get("observedGeneration"));
            observed.any(|observed| observed != policy.at(&["metadata", "generation"]))
        };
        self.stored
            .iter()
            .filter(|it| is_behind(&it.object))
            .map(|it| it.policy.key.as_str())
            .collect()
    }
}

pub type Positions = BTreeMap<String, Position>;

/// How far one watch of policies has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub digest: String,
    pub version: u64,
}

impl Position {
    fn of(policies: &[Arc<Value>], version: u64) -> Self {
        // An annotation can change what a policy does, and changes no generation.
        let line = |it: &Arc<Value>| {
            let annotations = short_hash(&it.at(&["metadata", "annotations"]).to_string());
            format!(
                "{} {} {annotations}\n",
                it.uid(),
                it.at(&["metadata", "generation"])
            )
        };
        Self {
            digest: short_hash(&policies.iter().map(line).collect::<String>()),
            version,
        }
    }

    /// Versions alone cannot tell, as a watch that began after a deletion never sees the version of
    /// that deletion.
    pub fn has_reached(&self, other: &Self) -> bool {
        self.digest == other.digest || self.version >= other.version
    }
}

pub struct PolicyStore {
    cluster: Arc<Cluster>,
    /// With the name of each watch.
    policies: Vec<(String, Store)>,
    exceptions: Vec<Store>,
    /// By UID.
    compiled: HashMap<String, Stored>,
    compiled_exceptions: HashMap<String, (Arc<Value>, Option<Arc<Exception>>)>,
}

impl PolicyStore {
    /// Waits until everything has been listed, as a replica that knows only part would admit too
    /// much.
    pub async fn open(cluster: &Arc<Cluster>, settings: &Settings) -> Self {
        let all = |api_version, kind, namespace: &str| {
            ObjectId::new(api_version, kind, namespace.trim_matches('*'), "")
        };
        let Features {
            exception_namespace,
            configuration_policies: configurations,
            ..
        } = &settings.features;
        let namespaces: BTreeSet<_> = configurations
            .namespaces
            .iter()
            .map(String::as_str)
            .collect();
        let namespaces = if namespaces.contains("*") {
            ["*"].into()
        } else {
            namespaces
        };
        let configurations = namespaces
            .into_iter()
            .map(|it| all(ocm::API_VERSION, "ConfigurationPolicy", it));
        let older = ["ClusterPolicy", "Policy"].map(|kind| all("kyverno.io/v1", kind, ""));
        // A DeletingPolicy has no part in admission.
        let newer = dialect::CEL_KINDS
            .into_iter()
            .filter(|kind| !kind.contains("Deleting") && *kind != "PolicyException");
        let newer = newer.map(|kind| all(cel::STORED_VERSION, kind, ""));
        let versions = ["kyverno.io/v2", cel::STORED_VERSION];
        let exceptions = exception_namespace
            .iter()
            .flat_map(|it| versions.map(|version| all(version, "PolicyException", it)));
        let follow = |id: ObjectId| async move {
            let keep = if id.kind == "ConfigurationPolicy" {
                without_status
            } else {
                Arc::new
            };
            (
                format!("{}/{}", id.kind, id.namespace),
                cluster.reflect_with(id, keep).await,
            )
        };
        let (policies, exceptions) = tokio::join!(
            join_all(
                older
                    .into_iter()
                    .chain(newer)
                    .chain(configurations)
                    .map(follow)
            ),
            join_all(exceptions.map(|kind| cluster.reflect(kind))),
        );
        Self {
            cluster: cluster.clone(),
            policies,
            exceptions,
            compiled: HashMap::new(),
            compiled_exceptions: HashMap::new(),
        }
    }

    pub async fn changed(&mut self) {
        let all = self
            .policies
            .iter_mut()
            .map(|(_, followed)| followed)
            .chain(&mut self.exceptions);
        select_all(all.map(|followed| Box::pin(followed.changed()))).await;
    }

    pub async fn snapshot(&mut self, features: &Features) -> Snapshot {
        let mut positions = Positions::new();
        let mut all = Vec::new();
        for (name, followed) in &self.policies {
            let (objects, version) = followed.objects_and_version();
            positions.insert(
                name.clone(),
                tokio::task::block_in_place(|| Position::of(&objects, version)),
            );
            for object in objects {
                all.push(match self.compiled.remove(object.uid()) {
                    Some(known) if Arc::ptr_eq(&known.object, &object) => known,
                    Some(known) if dialect::digest(&known.object) == dialect::digest(&object) => {
                        Stored { object, ..known }
                    }
                    _ => load_policy(object, version, features, &self.cluster).await,
                });
            }
        }
        self.compiled = all
            .iter()
            .map(|it| (it.object.uid().to_owned(), it.clone()))
            .collect();

        let mut known = std::mem::take(&mut self.compiled_exceptions);
        let mut in_force = Vec::new();
        for object in self
            .exceptions
            .iter()
            .flat_map(Store::objects)
            .collect::<Vec<_>>()
        {
            let exception = match known.remove(object.uid()) {
                Some((known, exception)) if Arc::ptr_eq(&known, &object) => exception,
                _ => load_exception(&object, features.confines_exceptions, &self.cluster).await,
            };
            in_force.extend(exception.clone());
            self.compiled_exceptions
                .insert(object.uid().to_owned(), (object, exception));
        }

        let policies = all.iter().map(|it| it.policy.clone()).collect();
        let set = tokio::task::block_in_place(|| PolicySet::new(policies, in_force)).into();
        let digest = short_hash(
            &positions
                .values()
                .map(|it| it.digest.as_str())
                .collect::<String>(),
        );
        let (configurations, stored) = all
            .into_iter()
            .partition(|it| it.object.kind() == "ConfigurationPolicy");
        Snapshot {
            set,
            moves: Arc::default(),
            stored,
            configurations,
            digest,
            positions,
        }
    }
}

/// A status can be a megabyte, and every evaluation may change it.
fn without_status(mut policy: Value) -> Arc<Value> {
    let has_verdict = !policy.text(&["status", "compliant"]).is_empty();
    policy
        .map_mut(&[])
        .insert("status".into(), json!({"hasVerdict": has_verdict}));
    policy.remove_at(&["metadata"], "resourceVersion");
    policy.into()
}

/// Compiles a stored document, and passes over unknown fields that hold the defaults of its CRD. It
/// waits for the CRD rather than call the document broken.
async fn compile_stored<T>(
    object: &Value,
    compile: impl Fn(&Value) -> Result<T, FieldError>,
    cluster: &Cluster,
) -> Result<T, FieldError> {
    // It would take the process down at every start. Such a one can be stored only while lintel is
    // paused.
    if !object.namespace().is_empty() && size::estimate(object) > DEFAULT_LIMIT {
        return Err(FieldError::new(
            &FieldPath::from_keys(&["spec"]),
            "it is too large to compile",
        )
        .help("split it"));
    }
    let fault = match tokio::task::block_in_place(|| compile(object)) {
        Err(fault) if crd_defaults::is_unknown_field(&fault) => fault,
        compiled => return compiled,
    };
    loop {
        match cluster.without_unknown_defaults(object).await {
            Ok(None) => return Err(fault),
            Ok(Some(document)) => return tokio::task::block_in_place(|| compile(&document)),
            Err(error) => {
                tracing::warn!(kind = object.kind(), %error, "cannot read the CRD; trying again")
            }
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn load_policy(
    object: Arc<Value>,
    watch_version: u64,
    features: &Features,
    cluster: &Cluster,
) -> Stored {
    let is_configuration = object.kind() == "ConfigurationPolicy";
    // A ConfigurationPolicy is held without its own version.
    let compiled_at = if is_configuration {
        watch_version
    } else {
        numeric_resource_version(&object)
    };
    let compile = |document: &Value| {
        if is_configuration {
            compile_configuration(document, &features.configuration_policies)
        } else {
            dialect::compile_kyverno_policy(document)
        }
    };
    let compiled = compile_stored(&object, compile, cluster).await;
    match compiled {
        Ok(policy) => Stored {
            object,
            policy: policy.into(),
            fault: None,
            compiled_at,
        },
        Err(fault) => {
            tracing::error!(policy = %ObjectId::from_object(&object), error = %fault, "a stored policy does not compile");
            let broken = if is_configuration {
                ocm::broken
            } else {
                dialect::broken
            };
            Stored {
                policy: broken(&object, &fault).into(),
                object,
                fault: Some(fault),
                compiled_at,
            }
        }
    }
}

fn compile_configuration(
    document: &Value,
    settings: &ConfigurationPolicyOptions,
) -> Result<Policy, FieldError> {
    let mut document = document.clone();
    let annotations = document.map_mut(&["metadata", "annotations"]);
    annotations
        .entry(ocm::ADMISSION)
        .or_insert(json!(settings.default_admission));
    let policy = ocm::compile_stored(&document)?;
    Ok(Policy {
        admission: policy.admission && !settings.has_remote_target,
        ..policy
    })
}

/// One that does not compile lifts nothing.
async fn load_exception(
    object: &Value,
    is_confined: bool,
    cluster: &Cluster,
) -> Option<Arc<Exception>> {
    let compiled = compile_stored(object, dialect::compile_exception, cluster).await.inspect_err(
        |error| tracing::error!(exception = %ObjectId::from_object(object), %error, "a stored exception does not compile"),
    );
    let mut exception = compiled.ok()?;
    exception.confined_to = is_confined.then(|| object.namespace().into());
    Some(exception.into())
}
