//! lintel admits, corrects and generates Kubernetes objects by policy. It runs Kyverno's policies
//! and Open Cluster Management's ConfigurationPolicies as they are.
//!
//! The product is the `lintel` command, and [`run`] is all that this library offers.
//! `docs/architecture.md` explains the modules.

mod admission;
mod cli;
mod config;
mod controllers;
#[cfg(test)]
mod crds;
mod events;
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
