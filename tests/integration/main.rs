//! The built binary, as its users meet it. One crate, to keep linking short.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "a test fails by panicking"
)]

mod apply;
mod availability;
mod build;
mod cel;
mod cel_in_cluster;
mod chart;
mod cleanup;
mod cluster;
mod configuration;
mod deletion_faults;
mod dryrun;
mod environments;
mod explain;
mod faults;
mod generate;
mod impact;
mod monitoring;
mod reports;
mod serve;
mod stored_policies;
mod support;
mod switching;
mod tenants;
mod test_and_jp;
mod walkthrough;
