//! Answers the lookups of a dry run, from files or from the current cluster.

use std::sync::Arc;

use jiff::Timestamp;
use lintel_expr::lookup::{
    Answer, CurrentThread, Fetch, Found, KEY_SECRET, Lookup, LookupError, Need, resolve,
    resolve_blocking,
};
use lintel_expr::{Budget, EvalContext};
use lintel_object::{ObjectId, json};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::input::Objects;
use super::mappings::Mappings;
use crate::k8s::{Cluster, ClusterAccess};
use crate::lookups::fetch_live;
use crate::telemetry::Metrics;

/// Where a dry run reads objects from.
pub enum LookupSource {
    Files {
        objects: Objects,
        mappings: Mappings,
    },
    Cluster(Box<Connection>),
}

/// A cluster client, and the runtime that drives it.
pub struct Connection {
    pub cluster: Cluster,
    pub runtime: Runtime,
}

impl Connection {
    /// Connects to the cluster that `kubectl` would use.
    pub fn open() -> anyhow::Result<Self> {
        let runtime = crate::cli::new_runtime()?;
        let metrics = Arc::new(Metrics::new()?);
        let access = ClusterAccess::Kubeconfig {
            file: None,
            context: None,
        };
        let cluster = runtime.block_on(Cluster::connect_and_identify(access, metrics))?;
        Ok(Self { cluster, runtime })
    }
}

impl Fetch for Connection {
    const CONCURRENCY: usize = 16;

    async fn fetch(&self, lookup: &Lookup, cx: &EvalContext) -> Result<Found, LookupError> {
        fetch_live(&self.cluster, lookup, cx)
            .await
            .map_err(LookupError::failed)
    }
}

impl LookupSource {
    /// Runs `evaluate` repeatedly, answering its lookups, until it needs no more. Each call starts
    /// with no answers, so it sees the current state of the cluster.
    pub fn resolve<T>(&self, evaluate: impl Fn(&EvalContext) -> Result<T, Need>) -> T {
        let mut cx = EvalContext::at(Timestamp::now());
        cx.budget = Budget::Full;
        match self {
            Self::Files { objects, mappings } => {
                let answer = |lookup: &Lookup| answer_from_files(objects, mappings, lookup);
                resolve_blocking(&mut cx, answer, evaluate)
            }
            Self::Cluster(connection) => {
                let resolving = resolve(&mut cx, connection.as_ref(), &CurrentThread, evaluate);
                let Ok(result) = connection.runtime.block_on(resolving);
                result
            }
        }
    }
}

fn answer_from_files(objects: &Objects, mappings: &Mappings, lookup: &Lookup) -> Answer {
    let get = |id: &ObjectId| objects.get(id).cloned().unwrap_or_default();
    match lookup {
        Lookup::Object(id) => Ok(get(id)),
        Lookup::EncryptionKey(namespace) => {
            Ok(get(&ObjectId::new("v1", "Secret", namespace, KEY_SECRET)))
        }
        Lookup::List {
            api_version,
            kind,
            namespace,
        } => Ok(list(objects, api_version, kind, namespace).into()),
        Lookup::Kind { api_version, kind } => {
            let Some(mapping) = mappings.get(api_version, kind) else {
                return Ok(Value::Null.into());
            };
            Ok(json!({"plural": mapping.plural, "namespaced": mapping.is_namespaced}).into())
        }
        // Without an API server there is no defaulting or validation, so the object is unchanged.
        Lookup::DryRun { object, .. } => {
            let object = json::parse(object.as_bytes()).map_err(LookupError::failed)?;
            Ok(object.into())
        }
        _ => Err(LookupError::NeedsFlag("--from-cluster")),
    }
}

/// Lists the objects of a kind. An empty `namespace` means all namespaces.
fn list(objects: &Objects, api_version: &str, kind: &str, namespace: &str) -> Value {
    let is_in_list = |id: &ObjectId| {
        id.api_version == api_version
            && id.kind == kind
            && (namespace.is_empty() || id.namespace == namespace)
    };
    // The ids are sorted, so the objects of one list are adjacent.
    objects
        .range(ObjectId::new(api_version, kind, namespace, "")..)
        .take_while(|(id, _)| is_in_list(id))
        .map(|(_, object)| Value::clone(object))
        .collect()
}

/// Describes a lookup that the policy would watch, for the log.
pub fn describe(lookup: &Lookup) -> String {
    match lookup {
        Lookup::Object(id) => id.to_string(),
        Lookup::List {
            kind, namespace, ..
        } if namespace.is_empty() => format!("every {kind}"),
        Lookup::List {
            kind, namespace, ..
        } => format!("every {kind} in {namespace}"),
        // The only other watched lookup is that of the encryption key.
        _ => format!("Secret {KEY_SECRET}"),
    }
}
