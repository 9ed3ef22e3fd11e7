//! lintel validates, mutates and generates Kubernetes objects by policy. It runs Kyverno's policies
//! and Open Cluster Management's ConfigurationPolicies unchanged.
//!
//! This crate has all network I/O. Policies are compiled and evaluated in `lintel-engine`.
//!
//! ```text
//! cli/ --> server/ --+--> admission/ -----> update_requests/ --+
//!                    |        ^    '--> lookups/ <--.          |
//!                    +--> policies/                 |          |
//!                    |        v                     |          |
//!                    '--> controllers/ -------------' <--------'
//!                             '--> webhook_config/, reports/, events.rs, ledger.rs
//! ```
//!
//! `policies/` watches and compiles the stored policies. `admission/` evaluates them for each
//! request, and `controllers/` does the work that no request waits for. All of them reach the API
//! server through `k8s/`. `docs/architecture.md` follows one request through the files.
//!
//! The product is the `lintel` command, so [`run`] is this library's only public item.

mod admission;
mod cli;
mod config;
mod controllers;
#[cfg(test)]
mod crds;
mod events;
mod images;
mod k8s;
mod ledger;
mod lookups;
mod permissions;
mod policies;
mod policy_resources;
mod reports;
mod server;
mod telemetry;
#[cfg(test)]
mod testing;
mod tls;
mod update_requests;
mod webhook_config;

pub use self::cli::run;
