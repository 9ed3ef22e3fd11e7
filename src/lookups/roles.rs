//! The roles that bindings give a user.

use std::collections::BTreeSet;
use std::sync::Arc;

use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::lazy_store::{Keep, LazyStores, Selection};
use crate::k8s::watch::store::StoreContents;
use crate::k8s::{Cluster, Error};

/// A role is named with its namespace. A ClusterRole that a RoleBinding grants counts only in that
/// binding's namespace, or whoever is `admin` in one would be taken for `admin` in all.
pub async fn of(
    mirrors: &LazyStores,
    cluster: &Arc<Cluster>,
    (user, groups): (&str, &[String]),
    request_namespace: &str,
) -> Result<Value, Error> {
    let mut roles = BTreeSet::new();
    let mut cluster_roles = BTreeSet::new();
    for kind in ["RoleBinding", "ClusterRoleBinding"] {
        let selection = Selection {
            id: ObjectId::new("rbac.authorization.k8s.io/v1", kind, "", ""),
            keep: Keep::Binding,
        };
        let collect = |bindings: &StoreContents| {
            for ((namespace, _), binding) in bindings
                .items
                .iter()
                .filter(|(_, binding)| binds(binding, user, groups))
            {
                let name = binding.text(&["roleRef", "name"]);
                if binding.text(&["roleRef", "kind"]) == "Role" {
                    roles.insert(format!("{namespace}:{name}"));
                } else if namespace.is_empty() || namespace == request_namespace {
                    cluster_roles.insert(name.to_owned());
                }
            }
        };
        mirrors.read(cluster, selection, collect).await?;
    }
    Ok(json!({"roles": roles, "clusterRoles": cluster_roles}))
}

pub fn essentials(binding: &Value) -> Value {
    let subjects = |is_wanted: fn(&str) -> bool| {
        let name = |subject: &Value| match (subject.kind(), subject.text(&["namespace"])) {
            ("ServiceAccount", "") => {
                format!(
                    "system:serviceaccount:{}:{}",
                    binding.namespace(),
                    subject.text(&["name"])
                )
            }
            ("ServiceAccount", namespace) => format!(
                "system:serviceaccount:{namespace}:{}",
                subject.text(&["name"])
            ),
            _ => subject.text(&["name"]).into(),
        };
        binding
            .list(&["subjects"])
            .iter()
            .filter(|subject| is_wanted(subject.kind()))
            .map(name)
            .collect::<Value>()
    };
    json!({"roleRef": binding.at(&["roleRef"]), "users": subjects(|kind| kind != "Group"), "groups": subjects(|kind| kind == "Group")})
}

fn binds(binding: &Value, user: &str, groups: &[String]) -> bool {
    binding.list(&["users"]).iter().any(|bound| bound == user)
        || binding
            .list(&["groups"])
            .iter()
            .any(|bound| groups.iter().any(|group| bound == group))
}
