//! The controllers for generate and mutate-existing rules.
//!
//! A *trigger* is a resource that a rule matches. A *downstream* resource is one that the rule
//! generates for it, and a *source* is a resource that the rule clones.
//!
//! ```text
//! UpdateRequests ---------------------------+
//! watches (watch_scopes.rs) --> index/ -----+--> triggers.rs    one policy and trigger at a time
//! policies --> sweep.rs ------> index/ -----+        |
//!    |                                               +--> processor/ -----+--> writer/
//!    |                                               +--> synchronizer/ --+
//!    +-------> rules/    keeps ledger.rs current, and cleans up after a rule
//! ```
//!
//! Each folder has a `decide.rs` with its decisions as pure functions. All parts share `state.rs`,
//! and use these modules:
//!
//! - `evaluate.rs` evaluates a rule, and `matching.rs` checks whether a live trigger still matches.
//! - `labels.rs` reads a downstream resource's labels, and `adoption.rs` limits the trust in them.
//! - `origins.rs` finds the trigger or source that labels name.
//! - `provenance.rs` detects rules that trigger each other in a loop.

mod adoption;
mod error;
mod evaluate;
mod index;
mod labels;
mod ledger;
mod matching;
mod origins;
mod processor;
mod provenance;
mod rules;
mod state;
mod sweep;
mod synchronizer;
#[cfg(test)]
mod testing;
mod triggers;
mod watch_scopes;
mod writer;

use std::sync::Arc;

use self::rules::RuleController;
use self::state::SharedState;
use self::sweep::SweepController;
use self::triggers::TriggerController;
use super::Context;
use super::runtime::controller::AnyController;
use super::runtime::queue::Queue;
use crate::k8s::watch::metadata::MetadataWatches;

/// Opens the ledger, and returns the three controllers.
pub async fn controllers(context: &Context, queue: &Arc<Queue>) -> Vec<Arc<dyn AnyController>> {
    let (watches, events) = MetadataWatches::new(context.cluster.clone());
    let state = SharedState::open(context, queue.handle("update-requests"), watches).await;
    let state = Arc::new(state);

    let rules = RuleController::new(state.clone(), queue.handle("generate-rules"));
    let sweeps = SweepController::new(state.clone(), queue.handle("existing-triggers"));
    let triggers = TriggerController::new(state, events);
    vec![Arc::new(rules), Arc::new(sweeps), Arc::new(triggers)]
}
