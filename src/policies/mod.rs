//! The policies and exceptions that are stored in the cluster.
//!
//! `store.rs` watches them, and `compile.rs` compiles each one when it changes. After every change,
//! the store produces an immutable [`Snapshot`], which the webhook and the controllers share.
//! `route_transitions.rs` tracks the policies that an edit has moved to another webhook.

mod compile;
pub mod route_transitions;
mod store;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use lintel_engine::model::{Policy, PolicyId, PolicyKind, PolicySet};
use lintel_object::{FieldError, Fields, short_hash};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::route_transitions::RouteTransitions;
pub use self::store::PolicyStore;

/// Whether the [`PolicyStore`] watches a kind.
pub fn is_watched(kind: PolicyKind) -> bool {
    match kind {
        PolicyKind::Classic(_)
        | PolicyKind::Validating(_)
        | PolicyKind::ImageValidating(_)
        | PolicyKind::Mutating(_)
        | PolicyKind::Generating(_)
        | PolicyKind::Configuration(_) => true,
        // These play no part in admission. The cleanup controller watches them.
        PolicyKind::Cleanup(_) | PolicyKind::Deleting(_) => false,
        // In a cluster, the API server evaluates these.
        PolicyKind::NativeValidating(_) | PolicyKind::NativeMutating(_) => false,
    }
}

/// A policy's object in the cluster, and its compiled form.
#[derive(Clone)]
pub struct Stored {
    pub object: Arc<Value>,
    /// A placeholder if the object does not compile.
    pub policy: Arc<Policy>,
    /// Why the object does not compile.
    pub compile_error: Option<FieldError>,
    /// The `resourceVersion` at which this replica compiled it. A status update does not change it.
    pub compiled_at: u64,
}

/// All policies at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub set: Arc<PolicySet>,
    pub route_transitions: Arc<RouteTransitions>,
    /// The Kyverno policies.
    pub stored: Vec<Stored>,
    /// The ConfigurationPolicies. Their `status` is reduced to `hasVerdict`.
    pub configuration_policies: Vec<Stored>,
    /// A hash that is equal on all replicas with the same versions of the same policies. It is
    /// empty for policies from files.
    pub digest: String,
    pub positions: Positions,
}

/// Where lintel reads its policies from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PolicySource {
    Files,
    Cluster,
}

impl Snapshot {
    pub fn source(&self) -> PolicySource {
        if self.digest.is_empty() {
            PolicySource::Files
        } else {
            PolicySource::Cluster
        }
    }

    pub fn all_stored(&self) -> impl Iterator<Item = &Stored> {
        self.stored.iter().chain(&self.configuration_policies)
    }

    /// Returns the policies whose last edit has not reached the webhook configurations. Their
    /// `Ready` condition is still that of an earlier generation.
    pub fn unregistered(&self) -> HashSet<&PolicyId> {
        self.stored
            .iter()
            .filter(|stored| has_outdated_condition(&stored.object))
            .map(|stored| &stored.policy.id)
            .collect()
    }
}

fn has_outdated_condition(policy: &Value) -> bool {
    let generation = policy.at(&["metadata", "generation"]);
    policy
        .list(&["status", "conditions"])
        .iter()
        .filter_map(|condition| condition.get("observedGeneration"))
        .any(|observed| observed != generation)
}

/// The position of each watch, by `KIND/NAMESPACE`. Replicas publish this on their Leases.
pub type Positions = BTreeMap<String, Position>;

/// How far one watch of policies has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// A hash of the versions of the policies in the watch.
    pub digest: String,
    /// The highest `resourceVersion` that the watch has seen.
    pub version: u64,
}

impl Position {
    fn new(policies: &[Arc<Value>], version: u64) -> Self {
        let mut lines = String::new();
        for policy in policies {
            let generation = policy.at(&["metadata", "generation"]);
            // An annotation can change what a policy does, without changing its generation.
            let annotations = short_hash(&policy.at(&["metadata", "annotations"]).to_string());
            lines += &format!("{} {generation} {annotations}\n", policy.uid());
        }
        Self {
            digest: short_hash(&lines),
            version,
        }
    }

    /// Whether this watch is at least as current as `other`. The versions alone are not enough,
    /// because a watch that started after a deletion never sees the version of that deletion.
    pub fn has_reached(&self, other: &Self) -> bool {
        self.digest == other.digest || self.version >= other.version
    }
}
