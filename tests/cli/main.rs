//! Tests of the built binary and the chart that need no API server.
//!
//! Whole outputs are compared with the files in `snapshots/`. After an intended change, run the
//! tests with `INSTA_UPDATE=always` and review the diff.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "a test fails by panicking"
)]

#[path = "../support/mod.rs"]
mod support;

mod apply;
mod architecture;
mod build;
mod cel;
mod chart;
mod create;
mod dryrun;
mod examples;
mod exceptions;
mod explain;
mod fixtures;
mod git;
mod images;
mod impact;
mod jp;
mod kustomize;
mod offline_lookups;
mod serve;
mod test;

use crate::support::{Output, repo_path};

/// Formats a command's result for a snapshot, with paths relative to the repository.
fn transcript(output: &Output) -> String {
    let Output {
        code,
        stdout,
        stderr,
    } = output;
    format!("exit code: {code}\n--- stdout\n{stdout}--- stderr\n{stderr}")
        .replace(&repo_path(""), "")
}

/// The container image has no time zone files.
#[test]
fn time_zones_are_bundled() {
    let database = jiff::tz::TimeZoneDatabase::bundled();
    assert!(database.get("Asia/Tokyo").is_ok());
}
