//! Tests of the built binary against a real etcd, API server and controller manager.
//!
//! `harness/` says how a test gets a cluster. The tests spend most of their time waiting, so they
//! finish soonest with about six threads, even on two cores.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "a test fails by panicking"
)]

mod harness;
#[path = "../support/mod.rs"]
mod support;

mod availability;
mod background;
mod cel;
mod chart;
mod cleanup;
mod commands;
mod configuration_policy;
mod faults;
mod file_policies;
mod images;
mod monitoring;
mod reports;
mod stored_policies;
