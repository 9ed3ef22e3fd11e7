//! Where the server's policies and settings come from, and keeping them current.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use lintel_manifest::Policies;
use lintel_object::yaml::DuplicateKeys;
use serde_json::Value;
use tokio::sync::watch;

use super::{Arguments, reload};
use crate::config::settings::{Pause, Settings};
use crate::k8s::Cluster;
use crate::policies::{PolicyStore, Snapshot};
use crate::telemetry::{Metrics, PolicyChange};

const EMBEDDED: [(&str, &str); 2] = [
    (
        "pod-security-baseline.yaml",
        include_str!("../../policies/pod-security-baseline.yaml"),
    ),
    (
        "label-admitted-pods.yaml",
        include_str!("../../policies/label-admitted-pods.yaml"),
    ),
];

type Current<T> = watch::Receiver<Arc<T>>;

/// `None` if the policies are to come from the cluster.
pub fn policies_from_files(
    arguments: &Arguments,
    metrics: &Arc<Metrics>,
) -> anyhow::Result<Option<Current<Snapshot>>> {
    let paths = arguments.policies.clone();
    let is_embedded = arguments.uses_default_policies();
    if paths.is_empty() && !is_embedded {
        return Ok(None);
    }
    let (current, receiver) = watch::channel(Arc::default());
    let counted = metrics.clone();
    reload::load_and_watch("policies", paths.clone(), metrics.clone(), move || {
        let mut policies: Policies = lintel_manifest::read_served_policies(&paths)?;
        for (name, text) in EMBEDDED.iter().filter(|_| is_embedded) {
            policies.add(&lintel_manifest::parse(
                name,
                (*text).into(),
                DuplicateKeys::Reject,
            )?)?;
        }
        ensure!(
            !policies.policies.is_empty(),
            "there is no policy in {paths:?}; name files or folders that hold some"
        );
        for warning in policies.warnings.iter() {
            tracing::warn!("{warning}");
        }
        publish(
            Snapshot {
                set: policies.into_set().into(),
                ..Snapshot::default()
            },
            &current,
            &counted,
        );
        Ok(())
    })?;
    Ok(Some(receiver))
}

pub async fn stored_policies(
    cluster: &Arc<Cluster>,
    settings: &Current<Settings>,
    metrics: &Arc<Metrics>,
) -> Current<Snapshot> {
    let settings = settings.borrow().clone();
    let metrics = metrics.clone();
    let (current, receiver) = watch::channel(Arc::default());
    let mut store = PolicyStore::open(cluster, &settings).await;
    publish(store.snapshot(&settings.features).await, &current, &metrics);
    tokio::spawn(async move {
        loop {
            store.changed().await;
            publish(store.snapshot(&settings.features).await, &current, &metrics);
        }
    });
    receiver
}

fn publish(snapshot: Snapshot, current: &watch::Sender<Arc<Snapshot>>, metrics: &Metrics) {
    let set = snapshot.set.clone();
    let before = current.borrow().clone();
    let mut moves = before.moves.clone();
    Arc::make_mut(&mut moves).note(&before.set, &set, &snapshot.unregistered(), Instant::now());
    current.send_replace(Snapshot { moves, ..snapshot }.into());
    let mut gone = HashMap::<_, _>::from_iter(
        before
            .set
            .policies()
            .iter()
            .map(|policy| (&policy.key, policy)),
    );
    let mut has_changed = false;
    for policy in set.policies() {
        match gone.remove(&policy.key) {
            Some(old) if old.digest == policy.digest => continue,
            old => metrics.count_change(
                policy,
                if old.is_some() {
                    PolicyChange::Updated
                } else {
                    PolicyChange::Created
                },
            ),
        }
        has_changed = true;
    }
    for policy in gone.values() {
        metrics.count_change(policy, PolicyChange::Deleted);
    }
    if has_changed || !gone.is_empty() {
        metrics.describe(&set);
        tracing::info!(
            policies = set.policies().len(),
            exceptions = set.exceptions.len(),
            "loaded the policies"
        );
    }
}

pub async fn settings(
    arguments: &Arguments,
    cluster: Option<&Arc<Cluster>>,
    metrics: &Arc<Metrics>,
) -> Current<Settings> {
    let features = arguments.features();
    let installation = arguments.installation();
    let metrics = metrics.clone();
    let (current, receiver) = watch::channel(Arc::<Settings>::default());
    let refresh = move |config_map: &Value, pause: &Value| {
        let (settings, faults) = Settings::from_config_maps(features.clone(), config_map, pause);
        for fault in faults.iter() {
            tracing::warn!("in the settings, {fault}");
        }
        if let Some(pause) = settings.pause {
            tracing::warn!(
                mode = pause.name(),
                "paused: no request is denied or patched"
            )
        }
        for mode in [Pause::Audit, Pause::Off] {
            metrics
                .paused
                .with_label_values(&[mode.name()])
                .set((settings.pause == Some(mode)).into());
        }
        current.send_replace(settings.into());
    };
    let Some(cluster) = cluster else {
        refresh(&Value::Null, &Value::Null);
        return receiver;
    };
    let (mut config_map, mut pause) = tokio::join!(
        cluster.reflect(installation.settings_config_map()),
        cluster.reflect(installation.pause_config_map())
    );
    refresh(&config_map.object(), &pause.object());
    tokio::spawn(async move {
        loop {
            tokio::select! {
                () = config_map.changed() => {}
                () = pause.changed() => {}
            }
            refresh(&config_map.object(), &pause.object());
        }
    });
    receiver
}
