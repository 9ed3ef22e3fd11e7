//! Logs and Prometheus metrics.
//!
//! `metrics.rs` defines the metrics and renders them for `/metrics`, with helpers from
//! `registry.rs`. `policy_metrics.rs` builds the labels for policies, rules and reviews.
//! `configuration_policy.rs` has the metrics of ConfigurationPolicies.

mod configuration_policy;
mod metrics;
mod policy_metrics;
mod registry;

use tracing_subscriber::EnvFilter;

pub use self::metrics::Metrics;
pub use self::policy_metrics::PolicyChange;
pub use self::registry::forget_series;

/// Logs to standard error, one JSON object on each line. `filter` is a level, or directives such as
/// `info,kube=debug`.
pub fn start_logging(filter: &str) -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_target(false)
        .with_env_filter(EnvFilter::try_new(filter)?)
        .with_writer(std::io::stderr)
        .try_init()
        .map_err(anyhow::Error::from_boxed)
}
