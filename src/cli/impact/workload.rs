//! Finds the workload that an object belongs to.

use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use crate::cli::offline::Environment;

/// The resource that a user would edit to change an object, such as the Deployment of a Pod.
pub struct Workload {
    pub id: ObjectId,
    /// Whether the object is the workload, and not something that the workload owns.
    pub is_object_itself: bool,
}

impl Workload {
    pub fn find(object: &Value, environment: &Environment) -> Self {
        let Some(owner) = controller_of(object) else {
            return Self {
                id: ObjectId::from_object(object),
                is_object_itself: true,
            };
        };
        // A Deployment's ReplicaSet is named `DEPLOYMENT-HASH`, and its Pods have the hash in a
        // label. That saves a lookup for most Pods.
        let suffix = format!("-{}", object.labels().text(&["pod-template-hash"]));
        let id = match (owner.kind.as_str(), owner.name.strip_suffix(&suffix)) {
            ("ReplicaSet", Some(name)) => {
                ObjectId::new("apps/v1", "Deployment", &owner.namespace, name)
            }
            ("ReplicaSet" | "Job", _) => {
                controller_of(&environment.existing_object(&owner)).unwrap_or(owner)
            }
            _ => owner,
        };
        Self {
            id,
            is_object_itself: false,
        }
    }
}

/// Whether an object is a scaled-down ReplicaSet of a Deployment. Evaluating it would blame the
/// Deployment for violations that a later revision has fixed.
pub fn is_old_revision(object: &Value) -> bool {
    object.kind() == "ReplicaSet"
        && object.at(&["spec", "replicas"]) == 0
        && controller_of(object).is_some()
}

/// The owner whose reference has `controller: true`.
fn controller_of(object: &Value) -> Option<ObjectId> {
    let references = object.list(&["metadata", "ownerReferences"]);
    let owner = references
        .iter()
        .find(|owner| owner.at(&["controller"]) == true)?;
    Some(ObjectId::new(
        owner.api_version(),
        owner.kind(),
        object.namespace(),
        owner.text(&["name"]),
    ))
}
