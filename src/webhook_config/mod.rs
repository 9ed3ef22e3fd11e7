//! The webhook configurations that make the API server call lintel, only for the requests that its
//! policies match.
//!
//! ```text
//! policies -> rules -> classic, cel -> plan --+
//!                                             +-> builder -> registrar -> API server
//! settings ------------> builtin -------------+      ^           |
//!                                                    +- dry_run <+  after a refusal
//! ```
//!
//! `rules.rs` turns a policy's kinds into webhook rules. `classic.rs` and `cel.rs` group policies
//! into candidate webhooks, and `plan.rs` picks the candidates that fit into one configuration.
//! `builtin.rs` has the webhooks that no policy asks for. `webhook.rs` renders each of them.
//! Everything up to `builder.rs` is free of I/O.

mod builder;
mod builtin;
pub mod cel;
mod classic;
pub mod dry_run;
mod plan;
mod registrar;
mod rules;
#[cfg(test)]
mod tests;
mod webhook;

pub use self::builder::{ConfigBuilder, Endpoint};
pub use self::plan::LeftOut;
pub use self::registrar::Registrar;
pub use self::rules::matches_exact_version;
use crate::config::installation::Installation;
use crate::k8s::{Cluster, Error};

/// Managed clouds add selector requirements on these labels to every webhook, and restore them if
/// they are removed.
const CLOUD_LABELS: [&str; 2] = ["kubernetes.azure.com/managedby", "control-plane"];

/// Deletes all webhook configurations of an installation.
pub async fn unregister(installation: &Installation, cluster: &Cluster) -> Result<(), Error> {
    for id in installation.all_webhook_configs() {
        cluster.delete_without_preconditions(&id).await?;
    }
    Ok(())
}
