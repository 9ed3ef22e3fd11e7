//! Taking files up again when they change. A bad change leaves the last good state in force.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lintel_manifest::Fingerprint;

use crate::telemetry::Metrics;

const POLL: Duration = Duration::from_millis(500);

/// Calls `load` now, and whenever the files have changed and then stayed the same for one poll, so
/// that a file is not read while it is being written.
pub fn follow(
    what: &'static str,
    paths: Vec<PathBuf>,
    metrics: Arc<Metrics>,
    load: impl Fn() -> anyhow::Result<()> + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let mut loaded = Fingerprint::of(&paths);
    load()?;
    tokio::spawn(async move {
        let mut previous = loaded.clone();
        loop {
            tokio::time::sleep(POLL).await;
            let current = Fingerprint::of(&paths);
            if current != loaded && current == previous {
                loaded = current.clone();
                report(what, tokio::task::block_in_place(&load), &metrics);
            }
            previous = current;
        }
    });
    Ok(())
}

pub fn report(what: &str, reloaded: anyhow::Result<()>, metrics: &Metrics) {
    metrics
        .reloads
        .with_label_values(&[what, if reloaded.is_ok() { "ok" } else { "error" }])
        .inc();
    match reloaded {
        Ok(()) => tracing::info!("reloaded the {what}"),
        Err(error) => {
            tracing::error!(
                error = format!("{error:#}"),
                "cannot reload the {what}; the last good ones stay in force"
            )
        }
    }
}
