//! Logs, Prometheus metrics and traces.
//!
//! ```text
//! scope.rs     the request of the current task --+--> log.rs
//!                                                '--> spans.rs --> otlp.rs --> a collector
//!
//! policy_metrics.rs, cel_results.rs, --> metrics.rs --> exposure.rs --> /metrics
//! configuration_policy.rs                (registry.rs)
//! ```
//!
//! `metrics.rs` defines the metrics, and the three files before it build their labels.
//! `exposure.rs` leaves out what the metrics ConfigMap hides.

mod cel_results;
mod configuration_policy;
mod exposure;
mod log;
mod metrics;
mod otlp;
mod policy_metrics;
mod registry;
mod scope;
pub mod spans;

pub use self::log::start_logging;
pub use self::metrics::Metrics;
pub use self::otlp::{Collector, TraceExport};
pub use self::policy_metrics::PolicyChange;
pub use self::registry::forget_series;
pub use self::scope::RequestScope;
