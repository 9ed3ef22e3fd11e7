//! Takes snapshots of a cluster's objects in etcd, and rolls the cluster back to them.
//!
//! Writing to etcd directly bypasses webhooks and finalizers, so it works whatever a test has left
//! behind. The API server keeps running: it sees the changes through its watches.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{elements, http_post, wait_for};

/// The control plane's own state, which it writes at any time and which must not be rolled back.
const IGNORED_PREFIXES: [&str; 3] = [
    "/registry/configmaps/kube-system/",
    "/registry/leases/kube-system/",
    "/registry/serviceaccounts/kube-system/",
];
/// etcd's default limit for one transaction.
const MAX_OPERATIONS: usize = 128;
/// Controllers may react to a rollback with writes of their own, which are then rolled back too.
const MAX_RESTORE_ROUNDS: usize = 10;
/// How long controllers get to react before etcd is read again.
const SETTLE_TIME: Duration = Duration::from_millis(250);

/// A client for etcd's JSON gateway.
pub struct Etcd {
    address: String,
}

/// The objects of a cluster at one revision. Keys and values stay in base64, as etcd sends them.
pub struct Snapshot {
    revision: u64,
    values: BTreeMap<String, Value>,
}

impl Etcd {
    pub fn new(port: u16) -> Self {
        Self {
            address: format!("127.0.0.1:{port}"),
        }
    }

    /// Takes a snapshot once the controllers have stopped writing.
    pub fn snapshot(&self) -> Snapshot {
        wait_for("the controllers to settle", || {
            let (revision, values) = self.read(json!({}));
            let snapshot = Snapshot {
                revision,
                values: values
                    .into_iter()
                    .map(|(key, mut entry)| (key, entry["value"].take()))
                    .collect(),
            };
            std::thread::sleep(SETTLE_TIME);
            let is_settled = self.rollback_operations(&snapshot)?.is_empty();
            is_settled.then_some(snapshot)
        })
    }

    /// Rolls back to a snapshot, and returns whether the cluster matches it afterwards.
    pub fn restore(&self, snapshot: &Snapshot) -> bool {
        for _ in 0..MAX_RESTORE_ROUNDS {
            let Some(operations) = self.rollback_operations(snapshot) else {
                return false;
            };
            if operations.is_empty() {
                return true;
            }
            for batch in operations.chunks(MAX_OPERATIONS) {
                self.call("txn", &json!({"success": batch}));
            }
            std::thread::sleep(SETTLE_TIME);
        }
        false
    }

    /// Returns the writes that undo all changes since the snapshot, or `None` if one of its objects
    /// was deleted. The garbage collector remembers deleted UIDs, so no object may come back.
    fn rollback_operations(&self, snapshot: &Snapshot) -> Option<Vec<Value>> {
        let (_, existing) = self.read(json!({"keys_only": true}));
        for key in snapshot.values.keys() {
            if parse_revision(&existing.get(key)?["create_revision"]) > snapshot.revision {
                return None;
            }
        }

        let (_, changed) = self.read(json!({"min_mod_revision": snapshot.revision + 1}));
        let mut operations = Vec::new();
        for (key, entry) in changed {
            match snapshot.values.get(&key) {
                None => operations.push(json!({"request_delete_range": {"key": key}})),
                Some(value) if *value == entry["value"] => {}
                Some(value) => {
                    operations.push(json!({"request_put": {"key": key, "value": value}}));
                }
            }
        }
        Some(operations)
    }

    /// Returns the current revision and the entries by key.
    fn read(&self, mut options: Value) -> (u64, BTreeMap<String, Value>) {
        options["key"] = BASE64_STANDARD.encode("/registry/").into();
        options["range_end"] = BASE64_STANDARD.encode("/registry0").into();
        let response = self.call("range", &options);

        let mut entries = BTreeMap::new();
        for entry in elements(&response["kvs"]) {
            let key = entry["key"].as_str().unwrap();
            let path = BASE64_STANDARD.decode(key).unwrap();
            let is_ignored = |prefix: &&str| path.starts_with(prefix.as_bytes());
            if !IGNORED_PREFIXES.iter().any(is_ignored) {
                entries.insert(key.to_owned(), entry.clone());
            }
        }
        (parse_revision(&response["header"]["revision"]), entries)
    }

    fn call(&self, method: &str, request: &Value) -> Value {
        let path = format!("/v3/kv/{method}");
        let response = http_post(&self.address, &path, &request.to_string()).unwrap();
        serde_json::from_str(&response).unwrap()
    }
}

fn parse_revision(revision: &Value) -> u64 {
    revision.as_str().unwrap().parse().unwrap()
}
