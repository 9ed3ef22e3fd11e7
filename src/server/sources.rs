//! Loads the server's policies and settings, from files or from the cluster, and keeps them
//! current.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use lintel_engine::model::PolicySet;
use lintel_manifest::{Documents, KustomizeOptions, Policies};
use lintel_object::yaml::DuplicateKeys;
use serde_json::Value;
use tokio::sync::watch;

use super::{Arguments, reload};
use crate::config::settings::{Features, Pause, Settings};
use crate::k8s::Cluster;
use crate::policies::{PolicyStore, Snapshot};
use crate::telemetry::{Metrics, PolicyChange};

/// A policy file that is compiled into the binary.
struct EmbeddedFile {
    name: &'static str,
    text: &'static str,
}

/// The policies that are served if there are no policy files and no cluster.
const DEFAULT_POLICIES: [EmbeddedFile; 2] = [
    EmbeddedFile {
        name: "pod-security-baseline.yaml",
        text: include_str!("../../policies/pod-security-baseline.yaml"),
    },
    EmbeddedFile {
        name: "label-admitted-pods.yaml",
        text: include_str!("../../policies/label-admitted-pods.yaml"),
    },
];

/// A handle to the latest version of a value.
type Current<T> = watch::Receiver<Arc<T>>;

/// Loads the policy files, and reloads them when they change. Returns `None` if the policies come
/// from the cluster.
pub fn policies_from_files(
    arguments: &Arguments,
    metrics: &Arc<Metrics>,
) -> anyhow::Result<Option<Current<Snapshot>>> {
    let paths = arguments.policies.clone();
    let options = arguments.load_restrictor.options();
    let embedded: &[_] = if arguments.uses_default_policies() {
        &DEFAULT_POLICIES
    } else {
        &[]
    };
    if paths.is_empty() && embedded.is_empty() {
        return Ok(None);
    }

    let (sender, receiver) = watch::channel(Arc::default());
    let load_metrics = metrics.clone();
    reload::load_and_watch("policies", paths.clone(), metrics.clone(), move || {
        let snapshot = Snapshot {
            set: read_policies(&paths, &options, embedded)?.into(),
            ..Snapshot::default()
        };
        publish_policies(snapshot, &sender, &load_metrics);
        Ok(())
    })?;
    Ok(Some(receiver))
}

fn read_policies(
    paths: &[PathBuf],
    options: &KustomizeOptions,
    embedded: &[EmbeddedFile],
) -> anyhow::Result<PolicySet> {
    let mut loaded = Policies::for_server(Documents::read_with(paths, options)?)?;
    for file in embedded {
        let documents = lintel_manifest::parse(file.name, file.text.into(), DuplicateKeys::Reject)?;
        loaded.add(&documents)?;
    }
    ensure!(
        !loaded.policies.is_empty(),
        "there is no policy in {paths:?}; name files or folders that hold some"
    );
    for warning in &loaded.warnings {
        tracing::warn!("{warning}");
    }
    Ok(loaded.into_set())
}

/// Loads the policies that are stored in the cluster, and follows their changes.
pub async fn stored_policies(
    cluster: &Arc<Cluster>,
    settings: &Current<Settings>,
    metrics: &Arc<Metrics>,
) -> Current<Snapshot> {
    let settings = settings.borrow().clone();
    let metrics = metrics.clone();
    let (sender, receiver) = watch::channel(Arc::default());

    let mut store = PolicyStore::open(cluster, &settings).await;
    publish_policies(store.snapshot(&settings.features).await, &sender, &metrics);
    tokio::spawn(async move {
        loop {
            store.changed().await;
            publish_policies(store.snapshot(&settings.features).await, &sender, &metrics);
        }
    });
    receiver
}

/// Makes a snapshot the current one. It inherits the route transitions of the previous snapshot.
fn publish_policies(
    mut snapshot: Snapshot,
    sender: &watch::Sender<Arc<Snapshot>>,
    metrics: &Metrics,
) {
    let set = snapshot.set.clone();
    let previous = sender.borrow().clone();

    let mut transitions = (*previous.route_transitions).clone();
    transitions.update(
        &previous.set,
        &set,
        &snapshot.unregistered(),
        Instant::now(),
    );
    snapshot.route_transitions = transitions.into();
    sender.send_replace(snapshot.into());

    if count_changes(&previous.set, &set, metrics) > 0 {
        metrics.set_rules(&set);
        tracing::info!(
            policies = set.policies().len(),
            exceptions = set.exceptions.len(),
            "loaded the policies"
        );
    }
}

/// Counts each policy that was created, updated or deleted in the metrics, and returns the total.
fn count_changes(before: &PolicySet, after: &PolicySet, metrics: &Metrics) -> usize {
    let mut remaining: HashMap<_, _> = before
        .policies()
        .iter()
        .map(|policy| (&policy.id, policy))
        .collect();

    let mut created_or_updated = 0;
    for policy in after.policies() {
        let change = match remaining.remove(&policy.id) {
            Some(old) if old.digest == policy.digest => continue,
            Some(_) => PolicyChange::Updated,
            None => PolicyChange::Created,
        };
        metrics.count_change(policy, change);
        created_or_updated += 1;
    }
    for policy in remaining.values() {
        metrics.count_change(policy, PolicyChange::Deleted);
    }
    created_or_updated + remaining.len()
}

/// Loads the settings from the flags and, in a cluster, follows the settings and pause ConfigMaps.
pub async fn settings(
    arguments: &Arguments,
    cluster: Option<&Arc<Cluster>>,
    metrics: &Arc<Metrics>,
) -> Current<Settings> {
    let (sender, receiver) = watch::channel(Arc::default());
    let publisher = SettingsPublisher {
        features: arguments.features(),
        metrics: metrics.clone(),
        sender,
    };
    let Some(cluster) = cluster else {
        publisher.publish(&Value::Null, &Value::Null);
        return receiver;
    };

    let installation = arguments.installation();
    let (mut settings_store, mut pause_store) = tokio::join!(
        cluster.reflect(installation.settings_config_map()),
        cluster.reflect(installation.pause_config_map())
    );
    publisher.publish(&settings_store.object(), &pause_store.object());
    tokio::spawn(async move {
        loop {
            tokio::select! {
                () = settings_store.changed() => {}
                () = pause_store.changed() => {}
            }
            publisher.publish(&settings_store.object(), &pause_store.object());
        }
    });
    receiver
}

struct SettingsPublisher {
    features: Features,
    metrics: Arc<Metrics>,
    sender: watch::Sender<Arc<Settings>>,
}

impl SettingsPublisher {
    /// Each ConfigMap is null if it does not exist.
    fn publish(&self, settings_config_map: &Value, pause_config_map: &Value) {
        let (settings, errors) = Settings::from_config_maps(
            self.features.clone(),
            settings_config_map,
            pause_config_map,
        );
        for error in &errors {
            tracing::warn!("in the settings, {error}");
        }

        if let Some(pause) = settings.pause {
            tracing::warn!(
                mode = pause.name(),
                "paused: no request is denied or patched"
            );
        }
        for mode in [Pause::Audit, Pause::Off] {
            let gauge = self.metrics.paused.with_label_values(&[mode.name()]);
            gauge.set(i64::from(settings.pause == Some(mode)));
        }
        self.sender.send_replace(settings.into());
    }
}
