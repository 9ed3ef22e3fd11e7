//! Reloads files when they change. If a reload fails, what was last loaded stays in use.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lintel_manifest::Fingerprint;

use crate::telemetry::Metrics;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Calls `load` now, and in the background after each change to the files. A change must stay the
/// same for one poll, so that a file is not read while it is being written.
///
/// `label` names the files in metrics and logs. Only an error from the first call is returned.
pub fn load_and_watch(
    label: &'static str,
    paths: Vec<PathBuf>,
    metrics: Arc<Metrics>,
    load: impl Fn() -> anyhow::Result<()> + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let mut loaded = Fingerprint::from_paths(&paths);
    load()?;

    tokio::spawn(async move {
        let mut previous = loaded.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let current = Fingerprint::from_paths(&paths);
            if current != loaded && current == previous {
                loaded = current.clone();
                record_result(label, tokio::task::block_in_place(&load), &metrics);
            }
            previous = current;
        }
    });
    Ok(())
}

/// Counts and logs the result of a reload.
pub fn record_result(label: &str, result: anyhow::Result<()>, metrics: &Metrics) {
    let status = if result.is_ok() { "ok" } else { "error" };
    metrics.reloads.with_label_values(&[label, status]).inc();
    match result {
        Ok(()) => tracing::info!("reloaded the {label}"),
        Err(error) => tracing::error!(
            error = format!("{error:#}"),
            "cannot reload the {label}; the last good ones stay in force"
        ),
    }
}
