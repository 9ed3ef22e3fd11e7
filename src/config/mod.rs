//! What the operator has configured.
//!
//! - `installation.rs` derives the names of lintel's own objects from the Helm release and its
//!   namespace.
//! - `settings.rs` combines the flags in `features.rs` with the settings ConfigMap and the pause
//!   ConfigMap. The server builds a new `Settings` whenever one of those ConfigMaps changes.
//! - `exclusions.rs` has the settings that exempt a request from all policies.
//! - `metrics.rs` has the settings of the metrics ConfigMap.
//! - `data.rs` reads the values of either ConfigMap.

mod data;
mod exclusions;
mod features;
pub mod installation;
pub mod metrics;
pub mod settings;
