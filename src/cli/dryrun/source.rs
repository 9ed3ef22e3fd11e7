//! What answers the lookups of a dry run: files, or the current cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use lintel_expr::lookup::{Answer, Facts, Found, KEY_SECRET, Lookup, Need};
use lintel_object::{ObjectId, json};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::mappings::Kinds;
use crate::k8s::{Access, Cluster};
use crate::lookups::answer_live;
use crate::telemetry::Metrics;

const LOOKUPS_AT_ONCE: usize = 16;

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
        runtime.block_on(Cluster::join(
            Access::Kubeconfig {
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
    pub fn resolve<T>(&self, evaluate: impl Fn(&Facts) -> Result<T, Need>) -> T {
        let mut facts = Facts::at(Timestamp::now());
        facts.patient = true;
        loop {
            let lookups = match evaluate(&facts) {
                Ok(done) => return done,
                Err(need) => need.lookups,
            };
            let answers: Vec<_> = match self {
                Self::Files { objects, kinds } => lookups
                    .iter()
                    .map(|lookup| answer(objects, kinds, lookup))
                    .collect(),
                Self::Cluster(joined) => {
                    let found = |answer: Result<Found, crate::k8s::Error>| {
                        answer.map(|it| it.value).map_err(|it| it.to_string())
                    };
                    let answers = stream::iter(&lookups)
                        .map(|lookup| answer_live(&joined.0, lookup, &facts).map(found));
                    joined
                        .1
                        .block_on(answers.buffered(LOOKUPS_AT_ONCE).collect())
                }
            };
            for (lookup, answer) in lookups.into_iter().zip(answers) {
                facts.learn(lookup, answer);
            }
        }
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
            .map_err(|error| error.to_string())?
            .into(),
        _ => return Err("this lookup needs --from-cluster".into()),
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
