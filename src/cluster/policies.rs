//! The policies and exceptions that are stored in the cluster, compiled as they change.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::{join_all, select_all};
use ring::digest;
use serde_json::{Value, json};

use super::Cluster;
use super::follow::Followed;
use super::settings::{Configurations, Features, Settings};
use crate::object::{FieldError, Fields, ObjectId};
use crate::policy::{self, Exception, Moves, Policy, PolicySet, cel, configuration};

/// A stored policy, and why it does not compile, if it does not.
#[derive(Clone)]
pub struct Stored {
    pub object: Arc<Value>,
    pub policy: Arc<Policy>,
    pub fault: Option<FieldError>,
}

/// All stored policies at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub set: Arc<PolicySet>,
    pub moves: Arc<Moves>,
    pub stored: Vec<Stored>,
    /// The ConfigurationPolicies. Of a status they hold only whether it has a verdict.
    pub configurations: Vec<Stored>,
    /// The same on every replica that holds the same versions of the same policies.
    pub digest: String,
}

pub struct Store {
    policies: Vec<Followed>,
    configurations: Vec<Followed>,
    exceptions: Vec<Followed>,
    /// By UID.
    compiled: HashMap<String, Stored>,
    compiled_exceptions: HashMap<String, (Arc<Value>, Option<Arc<Exception>>)>,
}

impl Store {
    /// Waits until everything has been listed, as a replica that knows only part would admit too much.
    pub async fn open(cluster: &Arc<Cluster>, settings: &Settings) -> Self {
        let all =
            |api_version, kind, namespace: &str| ObjectId::new(api_version, kind, namespace.trim_matches('*'), "");
        let Features { exception_namespace, configurations, .. } = &settings.features;
        let namespaces = BTreeSet::from_iter(configurations.namespaces.iter().map(String::as_str));
        let namespaces = if namespaces.contains("*") { ["*"].into() } else { namespaces };
        let configurations = namespaces.into_iter().map(|namespace| {
            cluster.follow_part(all(configuration::API_VERSION, "ConfigurationPolicy", namespace), without_status)
        });
        let older = ["ClusterPolicy", "Policy"].map(|kind| all("kyverno.io/v1", kind, ""));
        // A DeletingPolicy has no part in admission.
        let newer =
            policy::CEL_KINDS.into_iter().filter(|kind| !kind.contains("Deleting") && *kind != "PolicyException");
        let newer = newer.map(|kind| all(cel::STORED_VERSION, kind, ""));
        let versions = ["kyverno.io/v2", cel::STORED_VERSION];
        let exceptions =
            exception_namespace.iter().flat_map(|it| versions.map(|version| all(version, "PolicyException", it)));
        let (policies, configurations, exceptions) = tokio::join!(
            join_all(older.into_iter().chain(newer).map(|kind| cluster.follow(kind))),
            join_all(configurations),
            join_all(exceptions.map(|kind| cluster.follow(kind))),
        );
        Self { policies, configurations, exceptions, compiled: HashMap::new(), compiled_exceptions: HashMap::new() }
    }

    pub async fn changed(&mut self) {
        let all = self.policies.iter_mut().chain(&mut self.configurations).chain(&mut self.exceptions);
        select_all(all.map(|followed| Box::pin(followed.changed()))).await;
    }

    pub fn snapshot(&mut self, features: &Features) -> Snapshot {
        let mut compile = |object: Arc<Value>| match self.compiled.remove(object.uid()) {
            Some(known) if Arc::ptr_eq(&known.object, &object) => known,
            Some(known) if policy::digest(&known.object) == policy::digest(&object) => Stored { object, ..known },
            _ => compile_policy(object, features),
        };
        let [stored, configurations] = [&self.policies, &self.configurations]
            .map(|followed| Vec::from_iter(followed.iter().flat_map(Followed::objects).map(&mut compile)));
        let all = || stored.iter().chain(&configurations);
        self.compiled = all().map(|it| (it.object.uid().to_owned(), it.clone())).collect();

        let compile = |object: Arc<Value>| {
            let known = self.compiled_exceptions.remove(object.uid()).filter(|(known, _)| Arc::ptr_eq(known, &object));
            (
                object.uid().to_owned(),
                known.unwrap_or_else(|| (object.clone(), compile_exception(&object, features.confines_exceptions))),
            )
        };
        let exceptions: Vec<_> = self.exceptions.iter().flat_map(Followed::objects).map(compile).collect();
        let in_force = exceptions.iter().filter_map(|(_, (_, exception))| exception.clone()).collect();
        self.compiled_exceptions = exceptions.into_iter().collect();

        let versions: String = stored
            .iter()
            .map(|it| format!("{} {}\n", it.object.uid(), it.object.at(&["metadata", "generation"])))
            .collect();
        let set = PolicySet::new(all().map(|it| it.policy.clone()).collect(), in_force).into();
        Snapshot {
            set,
            moves: Arc::default(),
            stored,
            configurations,
            digest: hex::encode(digest::digest(&digest::SHA256, versions.as_bytes())),
        }
    }
}

/// A status can be a megabyte, and every evaluation may change it.
fn without_status(mut policy: Value) -> Arc<Value> {
    let has_verdict = !policy.text(&["status", "compliant"]).is_empty();
    policy.map_mut(&[]).insert("status".into(), json!({"hasVerdict": has_verdict}));
    policy.remove_at(&["metadata"], "resourceVersion");
    policy.into()
}

fn compile_policy(object: Arc<Value>, features: &Features) -> Stored {
    let compiled = match object.kind() {
        "ConfigurationPolicy" => {
            let Configurations { admission, are_remote, .. } = &features.configurations;
            let mut document = Value::clone(&object);
            document.map_mut(&["metadata", "annotations"]).entry(configuration::ADMISSION).or_insert(json!(admission));
            let compiled = configuration::compile_stored(&document);
            compiled
                .map(|policy| Policy { admission: policy.admission && !are_remote, ..policy })
                .map_err(|fault| (configuration::broken(&object, &fault), fault))
        }
        _ => policy::compile_kyvernos(&object).map_err(|fault| (policy::broken(&object, &fault), fault)),
    };
    match compiled {
        Ok(policy) => Stored { object, policy: policy.into(), fault: None },
        Err((stand_in, fault)) => {
            tracing::error!(policy = %ObjectId::of(&object), error = %fault, "a stored policy does not compile");
            Stored { object, policy: stand_in.into(), fault: Some(fault) }
        }
    }
}

/// One that does not compile lifts nothing.
fn compile_exception(object: &Value, is_confined: bool) -> Option<Arc<Exception>> {
    let compiled = policy::compile_exception(object).inspect_err(
        |error| tracing::error!(exception = %ObjectId::of(object), %error, "a stored exception does not compile"),
    );
    let mut exception = compiled.ok()?;
    exception.confined_to = is_confined.then(|| object.namespace().into());
    Some(exception.into())
}
