//! Finds the Roles and ClusterRoles that are bound to a user.

use std::collections::BTreeSet;
use std::sync::Arc;

use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::Error;
use super::lazy_store::{Keep, LazyStores, Selection};
use crate::k8s::Cluster;
use crate::k8s::watch::store::StoreContents;

/// Returns the `roles`, each as `namespace:name`, and the `clusterRoles` of a user.
///
/// A ClusterRole from a RoleBinding counts only for requests in that binding's namespace. Otherwise
/// the `admin` of one namespace would pass for `admin` in all of them.
pub async fn bound_to(
    stores: &LazyStores,
    cluster: &Arc<Cluster>,
    user: &str,
    groups: &[String],
    request_namespace: &str,
) -> Result<Value, Error> {
    let mut roles = BTreeSet::new();
    let mut cluster_roles = BTreeSet::new();
    for kind in ["RoleBinding", "ClusterRoleBinding"] {
        let selection = Selection {
            id: ObjectId::collection("rbac.authorization.k8s.io/v1", kind, ""),
            keep: Keep::Binding,
        };
        let collect = |bindings: &StoreContents| {
            for ((namespace, _), binding) in &bindings.items {
                if !has_subject(binding, user, groups) {
                    continue;
                }
                let name = binding.text(&["roleRef", "name"]);
                if binding.text(&["roleRef", "kind"]) == "Role" {
                    roles.insert(format!("{namespace}:{name}"));
                } else if namespace.is_empty() || namespace == request_namespace {
                    cluster_roles.insert(name.to_owned());
                }
            }
        };
        stores.read(cluster, selection, collect).await?;
    }
    Ok(json!({"roles": roles, "clusterRoles": cluster_roles}))
}

/// Reduces a binding to its `roleRef`, and the names of its `users` and `groups`.
pub fn summarize_binding(binding: &Value) -> Value {
    let mut users = Vec::new();
    let mut groups = Vec::new();
    for subject in binding.list(&["subjects"]) {
        let name = subject.text(&["name"]);
        match subject.kind() {
            "Group" => groups.push(name),
            "ServiceAccount" => {
                let namespace = match subject.text(&["namespace"]) {
                    "" => binding.namespace(),
                    namespace => namespace,
                };
                users.push(format!("system:serviceaccount:{namespace}:{name}"));
            }
            _ => users.push(name.to_owned()),
        }
    }
    json!({"roleRef": binding.at(&["roleRef"]), "users": users, "groups": groups})
}

/// Whether a [summarized](summarize_binding) binding names the user or one of the groups.
fn has_subject(binding: &Value, user: &str, groups: &[String]) -> bool {
    let is_own_group = |bound: &Value| groups.iter().any(|group| bound == group);
    binding.list(&["users"]).iter().any(|bound| bound == user)
        || binding.list(&["groups"]).iter().any(is_own_group)
}
