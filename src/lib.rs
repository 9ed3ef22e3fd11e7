//! lintel admits, corrects and generates Kubernetes objects by policy. It runs Kyverno's policies
//! and Open Cluster Management's ConfigurationPolicies as they are.
//!
//! The product is the `lintel` command, and [`run`] is all that this library offers.
//! `docs/architecture.md` explains the modules.

mod background;
mod bundle;
mod cli;
mod cluster;
mod compare;
mod engine;
mod expr;
mod facts;
#[cfg(test)]
mod fuzz;
mod object;
mod policy;
mod telemetry;
mod webhook;

pub use crate::cli::run;

/// Room for every recursive walk at [`object::MAX_DEPTH`], even in a debug build. Only what is used
/// takes memory.
const STACK_SIZE: usize = 32 << 20;
