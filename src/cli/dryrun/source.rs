//! What answers the lookups of a dry run: files, or the current cluster.

use std::collections::BTreeMap;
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

use super::mappings::Kinds;
use crate::k8s::{Cluster, ClusterAccess};
use crate::lookups::answer_live;
use crate::telemetry::Metrics;

pub enum Source {
    Files {
        objects: BTreeMap<ObjectId, Arc<Value>>,
        kinds: Kinds,
    },
    Cluster(Box<(Cluster, Runtime)>),
}

/// The cluster that `kubectl` would use.
pub fn join() -> anyhow::Result<(Cluster, Runtime)> {
    let runtime = crate::cli::runtime()?;
    let metrics = Arc::new(Metrics::new()?);
    Ok((
        runtime.block_on(Cluster::connect_and_identify(
            ClusterAccess::Kubeconfig {
                file: None,
                context: None,
            },
            metrics,
        ))?,
        runtime,
    ))
}

impl Source {
    pub fn files(objects: BTreeMap<ObjectId, Arc<Value>>, kinds: Kinds) -> Self {
        Self::Files { objects, kinds }
    }

    pub fn cluster() -> anyhow::Result<Self> {
        Ok(Self::Cluster(join()?.into()))
    }

    /// Runs `evaluate`, from fresh facts, until it needs nothing more.
    pub fn resolve<T>(&self, evaluate: impl Fn(&EvalContext) -> Result<T, Need>) -> T {
        let mut cx = EvalContext::at(Timestamp::now());
        cx.budget = Budget::Full;
        match self {
            Self::Files { objects, kinds } => {
                resolve_blocking(&mut cx, |lookup| answer(objects, kinds, lookup), evaluate)
            }
            Self::Cluster(joined) => {
                let (cluster, runtime) = &**joined;
                let Ok(result) =
                    runtime.block_on(resolve(&mut cx, &Live(cluster), &CurrentThread, evaluate));
                result
            }
        }
    }
}

struct Live<'a>(&'a Cluster);

impl Fetch for Live<'_> {
    const CONCURRENCY: usize = 16;

    async fn fetch(&self, lookup: &Lookup, cx: &EvalContext) -> Result<Found, LookupError> {
        answer_live(self.0, lookup, cx)
            .await
            .map_err(LookupError::failed)
    }
}

fn answer(objects: &BTreeMap<ObjectId, Arc<Value>>, kinds: &Kinds, lookup: &Lookup) -> Answer {
    let get = |id: &ObjectId| objects.get(id).cloned().unwrap_or_default();
    Ok(match lookup {
        Lookup::Object(id) => get(id),
        Lookup::EncryptionKey(namespace) => {
            get(&ObjectId::new("v1", "Secret", namespace, KEY_SECRET))
        }
        Lookup::List {
            api_version,
            kind,
            namespace,
        } => {
            let is_in = |id: &ObjectId| {
                (&id.api_version, &id.kind) == (api_version, kind)
                    && ["", &id.namespace].contains(&&**namespace)
            };
            let listed = objects
                .range(ObjectId::new(api_version, kind, namespace, "")..)
                .take_while(|(id, _)| is_in(id));
            listed
                .map(|(_, object)| Value::clone(object))
                .collect::<Value>()
                .into()
        }
        Lookup::Kind { api_version, kind } => {
            let known = kinds.get(&(api_version.clone(), kind.clone()));
            known
                .map_or(
                    Value::Null,
                    |(plural, namespaced)| json!({"plural": plural, "namespaced": namespaced}),
                )
                .into()
        }
        // With no server there are no defaults and no validation: what is sent is what would be
        // stored.
        Lookup::DryRun { object, .. } => json::parse(object.as_bytes())
            .map_err(LookupError::failed)?
            .into(),
        _ => {
            return Err(LookupError::NeedsCluster {
                flag: "--from-cluster",
            });
        }
    })
}

pub fn describe(lookup: &Lookup) -> String {
    match lookup {
        Lookup::Object(id) => id.to_string(),
        Lookup::List {
            kind, namespace, ..
        } if namespace.is_empty() => format!("every {kind}"),
        Lookup::List {
            kind, namespace, ..
        } => format!("every {kind} in {namespace}"),
        _ => format!("Secret {KEY_SECRET}"),
    }
}
