//! The webhook behind `protectManagedResources`: only lintel may change what it generated.

use lintel_engine::eval::Request;
use lintel_object::Fields;
use serde_json::Value;

use crate::admission::review::Reply;
use crate::k8s::Cluster;

/// The service accounts in `kube-system` with which Kubernetes itself deletes objects.
const CLEANUP_ACCOUNTS: [&str; 2] = ["namespace-controller", "generic-garbage-collector"];

/// Denies a change to a generated resource, unless it comes from lintel or Kubernetes' own cleanup.
pub fn protect(request: &Request, cluster: &Cluster) -> Reply {
    let is_protected = is_managed(request.object) || is_managed(request.old_object);
    let username = request.username();
    if !is_protected || username == cluster.username || is_cleanup_account(username) {
        return Reply::default();
    }
    Reply::deny("A kyverno managed resource can only be modified by kyverno".into())
}

fn is_managed(object: &Value) -> bool {
    object.labels().text(&["app.kubernetes.io/managed-by"]) == "kyverno"
}

fn is_cleanup_account(username: &str) -> bool {
    username
        .strip_prefix("system:serviceaccount:kube-system:")
        .is_some_and(|name| CLEANUP_ACCOUNTS.contains(&name))
}
