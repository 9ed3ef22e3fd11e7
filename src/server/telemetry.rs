//! Starts the parts of the metrics and the traces that depend on the flags and on the cluster.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::{Fields, ObjectId};
use tokio::time::Instant;

use super::Arguments;
use crate::config::metrics::MetricsSettings;
use crate::k8s::Cluster;
use crate::k8s::watch::store::Store;
use crate::telemetry::{Collector, Metrics, TraceExport};

/// The keys of a Secret that may hold the collector's CA: Kyverno's, and then cert-manager's.
const CA_KEYS: [&str; 2] = ["ca.pem", "ca.crt"];

/// Puts the metrics ConfigMap in force, and follows its changes.
pub async fn follow_metrics_config(
    arguments: &Arguments,
    cluster: &Arc<Cluster>,
    metrics: &Arc<Metrics>,
) {
    let mut id = arguments.installation().metrics_config_map();
    if let Some(name) = &arguments.telemetry.metrics_config {
        id.name.clone_from(name);
    }
    let mut config_map = cluster.reflect(id).await;
    let mut refresh_interval = configure(&config_map, metrics);

    let metrics = metrics.clone();
    tokio::spawn(async move {
        let mut last_reset = Instant::now();
        loop {
            let next_reset = last_reset + refresh_interval.unwrap_or_default();
            tokio::select! {
                () = config_map.changed() => refresh_interval = configure(&config_map, &metrics),
                () = tokio::time::sleep_until(next_reset), if refresh_interval.is_some() => {
                    metrics.reset_counts();
                    last_reset = Instant::now();
                }
            }
        }
    });
}

/// Returns the ConfigMap's `metricsRefreshInterval`.
fn configure(config_map: &Store, metrics: &Metrics) -> Option<Duration> {
    let (settings, warnings) = MetricsSettings::from_config_map(&config_map.object());
    for warning in warnings {
        tracing::warn!("in the settings for metrics, {warning}");
    }
    let refresh_interval = settings.refresh_interval;
    if let Err(error) = metrics.configure(settings) {
        tracing::error!(%error, "cannot change the settings for metrics");
    }
    refresh_interval
}

/// Starts sending spans, if tracing is on. A failure is only logged, because the cluster needs its
/// webhook more than its traces.
pub async fn start_tracing(
    arguments: &Arguments,
    cluster: Option<&Cluster>,
    metrics: &Metrics,
) -> Option<TraceExport> {
    let authority = arguments.telemetry.collector_authority()?;
    let installation = arguments.installation();
    let start = async {
        let mut collector = Collector {
            authority,
            ca_bundle: None,
        };
        if let Some(name) = arguments.telemetry.collector_ca_secret() {
            let cluster = cluster.context("--tracing-creds needs a cluster")?;
            collector.ca_bundle = Some(read_ca(cluster, &installation.secret(name)).await?);
        }
        TraceExport::start(collector, &installation.release, metrics)
    };
    match start.await {
        Ok(export) => Some(export),
        Err(error) => {
            let error = format!("{error:#}");
            tracing::error!(error, "tracing is off until lintel is restarted");
            None
        }
    }
}

async fn read_ca(cluster: &Cluster, id: &ObjectId) -> anyhow::Result<Vec<u8>> {
    let secret = cluster.get(id).await?;
    let secret = secret.with_context(|| format!("{id} of --tracing-creds does not exist"))?;
    let mut values = CA_KEYS.iter().map(|key| secret.text(&["data", key]));
    let encoded = values
        .find(|value| !value.is_empty())
        .with_context(|| format!("{id} has no key {}", CA_KEYS.join(" or ")))?;
    Ok(BASE64_STANDARD.decode(encoded)?)
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::json;

    use super::*;
    use crate::k8s::fake::FakeApiServer;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        arguments: Arguments,
    }

    #[tokio::test(start_paused = true)]
    async fn counts_start_again_at_each_refresh_interval() {
        let server = FakeApiServer::new();
        server.insert(json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": "ops", "name": "chosen"},
            "data": {"metricsRefreshInterval": "1m"},
        }));
        let flags = "serve --in-cluster --namespace=ops --metrics-config=chosen";
        let arguments = Command::parse_from(flags.split(' ')).arguments;
        let metrics = Arc::new(Metrics::new().unwrap());
        follow_metrics_config(&arguments, &server.cluster().into(), &metrics).await;

        metrics.leader.set(1);
        for _ in 0..2 {
            metrics.count_write("copier", "create");
            tokio::time::sleep(Duration::from_secs(50)).await;
            assert!(metrics.render().unwrap().contains("copier"));
            tokio::time::sleep(Duration::from_secs(11)).await;
            assert!(!metrics.render().unwrap().contains("copier"));
        }
        assert_eq!(metrics.leader.get(), 1);
    }
}
