//! The policies and exceptions that are stored in the cluster, compiled as they change.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::OptionFuture;
use ring::digest;
use serde_json::Value;

use super::Cluster;
use super::follow::Followed;
use super::settings::Settings;
use crate::object::{FieldError, Fields, ObjectId};
use crate::policy::{self, Exception, Policy, PolicySet};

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
    pub stored: Vec<Stored>,
    /// The same on every replica that holds the same versions of the same policies.
    pub digest: String,
}

pub struct Store {
    cluster_policies: Followed,
    policies: Followed,
    exceptions: Option<Followed>,
    /// By UID.
    compiled: HashMap<String, Stored>,
    compiled_exceptions: HashMap<String, (Arc<Value>, Option<Arc<Exception>>)>,
}

impl Store {
    /// Waits until everything has been listed, as a replica that knows only part would admit too much.
    pub async fn open(cluster: &Arc<Cluster>, settings: &Settings) -> Self {
        let all = |api_version, kind, namespace| cluster.follow(ObjectId::new(api_version, kind, namespace, ""));
        let (cluster_policies, policies) =
            tokio::join!(all("kyverno.io/v1", "ClusterPolicy", ""), all("kyverno.io/v1", "Policy", ""));
        let exceptions = match &settings.features.exception_namespace {
            Some(namespace) => Some(all("kyverno.io/v2", "PolicyException", namespace.trim_matches('*')).await),
            None => None,
        };
        Self { cluster_policies, policies, exceptions, compiled: HashMap::new(), compiled_exceptions: HashMap::new() }
    }

    pub async fn changed(&mut self) {
        let exceptions = OptionFuture::from(self.exceptions.as_mut().map(Followed::changed));
        tokio::select! {
            () = self.cluster_policies.changed() => {}
            () = self.policies.changed() => {}
            Some(()) = exceptions => {}
        }
    }

    pub fn snapshot(&mut self, confines_exceptions: bool) -> Snapshot {
        let objects = [self.cluster_policies.objects(), self.policies.objects()].concat();
        let compile = |object: Arc<Value>| match self.compiled.remove(object.uid()) {
            Some(known) if known.policy.digest == policy::digest(&object) => Stored { object, ..known },
            _ => compile_policy(object),
        };
        let stored: Vec<_> = objects.into_iter().map(compile).collect();
        self.compiled = stored.iter().map(|it| (it.object.uid().to_owned(), it.clone())).collect();

        let compile = |object: Arc<Value>| {
            let known = self.compiled_exceptions.remove(object.uid()).filter(|(known, _)| Arc::ptr_eq(known, &object));
            (
                object.uid().to_owned(),
                known.unwrap_or_else(|| (object.clone(), compile_exception(&object, confines_exceptions))),
            )
        };
        let exceptions: Vec<_> = self.exceptions.iter().flat_map(Followed::objects).map(compile).collect();
        let in_force = exceptions.iter().filter_map(|(_, (_, exception))| exception.clone()).collect();
        self.compiled_exceptions = exceptions.into_iter().collect();

        let versions: String = stored
            .iter()
            .map(|it| format!("{} {}\n", it.object.uid(), it.object.at(&["metadata", "generation"])))
            .collect();
        let set = PolicySet::new(stored.iter().map(|it| it.policy.clone()).collect(), in_force).into();
        Snapshot { set, stored, digest: hex::encode(digest::digest(&digest::SHA256, versions.as_bytes())) }
    }
}

fn compile_policy(object: Arc<Value>) -> Stored {
    match policy::kyverno::compile(&object) {
        Ok(policy) => Stored { object, policy: policy.into(), fault: None },
        Err(fault) => {
            tracing::error!(policy = %ObjectId::of(&object), error = %fault, "a stored policy does not compile");
            Stored { policy: policy::broken(&object, &fault).into(), object, fault: Some(fault) }
        }
    }
}

/// One that does not compile lifts nothing.
fn compile_exception(object: &Value, is_confined: bool) -> Option<Arc<Exception>> {
    let compiled = Exception::compile(object).inspect_err(
        |error| tracing::error!(exception = %ObjectId::of(object), %error, "a stored exception does not compile"),
    );
    let mut exception = compiled.ok()?;
    exception.confined_to = is_confined.then(|| object.namespace().into());
    Some(exception.into())
}
