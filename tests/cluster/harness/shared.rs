//! The installed cluster that tests share when they need only a namespace.

use std::sync::LazyLock;

use super::{Client, Installed};

/// The first test that needs it starts it, and the supervisor stops it.
static CLUSTER: LazyLock<Installed> = LazyLock::new(|| {
    let cluster = Installed::with_values("--set configurationPolicies.namespaces={*}");
    cluster.bind_cluster_role("cluster-admin");
    cluster
});

/// Creates a namespace in the shared cluster, and returns a client that defaults to it.
///
/// lintel is a cluster administrator there, and runs the ConfigurationPolicies of every namespace.
/// The test must pick a name that no other test uses, and must not affect other namespaces. A test
/// of lintel's permissions, metrics or restarts needs an [`Installed`] of its own.
pub fn shared_namespace(name: &str) -> Client {
    CLUSTER.kubectl(&format!("create namespace {name}"));
    let client = CLUSTER.in_namespace(name);
    client.wait_for_field("serviceaccount default", "/metadata/name", "default");
    client
}
