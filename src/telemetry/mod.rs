//! Logs and metrics.

mod configuration_policy;
mod metrics;

use tracing_subscriber::EnvFilter;

pub use self::metrics::{Metrics, PolicyChange, forget_series};

/// One JSON object a line, on standard error. `filter` is a level, or directives such as
/// `info,kube=debug`.
pub fn start_logging(filter: &str) -> anyhow::Result<()> {
    let logger = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_target(false);
    logger
        .with_env_filter(EnvFilter::try_new(filter)?)
        .with_writer(std::io::stderr)
        .try_init()
        .map_err(anyhow::Error::from_boxed)
}
