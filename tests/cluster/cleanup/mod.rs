//! What lintel removes: objects (by cleanup policy or ttl label), orphaned finalizers, and the
//! annotations of deleted policies.

mod annotations;
mod finalizers;
mod policies;
mod ttl;

use crate::harness::Client;
use crate::harness::fixtures::object;
use crate::support::{Server, indent, wait_until};

/// Returns a ConfigMap. `metadata` holds the fields of its metadata other than the name.
fn config_map(name: &str, metadata: &str) -> String {
    object("v1", "ConfigMap", name) + &indent(metadata, 2)
}

fn pause_and_wait(cluster: &Client, server: &Server) {
    cluster.pause_lintel();
    wait_until("lintel to pause", || {
        server.metric("lintel_paused", &[]) == 1.0
    });
}
