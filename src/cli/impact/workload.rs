//! What people would edit to change an object: a Pod's Deployment, and not the Pod.

use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use crate::cli::offline::Environment;

pub struct Workload {
    pub id: ObjectId,
    /// Whether the object is the workload, and not something that it owns.
    pub is_itself: bool,
}

fn controller(object: &Value) -> Option<ObjectId> {
    let owner = object
        .list(&["metadata", "ownerReferences"])
        .iter()
        .find(|it| it.at(&["controller"]) == true)?;
    Some(ObjectId::new(
        owner.api_version(),
        owner.kind(),
        object.namespace(),
        owner.text(&["name"]),
    ))
}

pub fn of(object: &Value, environment: &Environment) -> Workload {
    let Some(owner) = controller(object) else {
        return Workload {
            id: ObjectId::from_object(object),
            is_itself: true,
        };
    };
    // A Deployment names its ReplicaSets by a label of their Pods, which saves a lookup for most
    // Pods.
    let suffix = format!("-{}", object.labels().text(&["pod-template-hash"]));
    let id = match (owner.kind.as_str(), owner.name.strip_suffix(&suffix)) {
        ("ReplicaSet", Some(name)) => {
            ObjectId::new("apps/v1", "Deployment", &owner.namespace, name)
        }
        ("ReplicaSet" | "Job", _) => controller(&environment.stored(&owner)).unwrap_or(owner),
        _ => owner,
    };
    Workload {
        id,
        is_itself: false,
    }
}

/// An old revision of a Deployment, which would blame it for what it has long put right.
pub fn is_history(object: &Value) -> bool {
    object.kind() == "ReplicaSet"
        && object.at(&["spec", "replicas"]) == 0
        && controller(object).is_some()
}
