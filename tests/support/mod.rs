//! Helpers for both test targets, `tests/cli` and `tests/cluster`.
//!
//! A test writes manifests (`manifests.rs`) into a scratch folder (`folder.rs`), runs a command
//! (`process.rs`) or a server (`server.rs`) there, and polls for the result (`wait.rs`, `net.rs`).
//! `supervisor.rs` removes all processes and folders when the test process ends.
//! `images/` has a real registry and signatures, and `http.rs` runs the tests' own servers.
#![allow(
    dead_code,
    unused_imports,
    reason = "each target uses only some of the helpers"
)]

mod folder;
pub mod gadgets;
mod http;
pub mod images;
mod manifests;
mod net;
mod process;
mod server;
mod supervisor;
mod wait;

pub use self::folder::Folder;
pub use self::http::{PrivateCa, serve};
pub use self::manifests::{
    AUDIT_EVERYTHING, DENY_EVERYTHING, admission_review, cluster_policy, documents, indent,
    manifest, one_rule_policy, unindent, yaml,
};
pub use self::net::{free_address, http_get, http_post, reserve_ports, sum_metric};
pub use self::process::{LINTEL, Output, command, helm, kill, run, tool, tools_path};
pub use self::server::Server;
pub use self::wait::{repeat_while, wait_for, wait_until};

/// Returns the absolute form of a path in the repository.
pub fn repo_path(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn read_repo_file(path: &str) -> String {
    std::fs::read_to_string(repo_path(path)).unwrap()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_contains_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert_contains(text, part);
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

/// Returns the elements of a JSON array. An absent (null) array has none.
#[track_caller]
pub fn elements(array: &serde_json::Value) -> &[serde_json::Value] {
    if array.is_null() {
        return &[];
    }
    array.as_array().unwrap()
}
