//! The requests in which pinning or verifying an image would keep Kubernetes from working.

use lintel_object::Fields;
use serde_json::Value;

use super::extract::FoundImage;
use crate::eval::scope::Scope;
use crate::model::{Operation, RuleOrigin};

/// Whether an UPDATE does nothing but remove finalizers or owners. If such an update were denied, an
/// unsigned Pod from before the policy could never finish terminating.
pub fn only_releases_object(scope: &Scope) -> bool {
    const RELEASED: [&str; 2] = ["finalizers", "ownerReferences"];
    let (new, old) = (scope.request.object, scope.request.old_object);
    let lists = RELEASED.map(|name| (new.list(&["metadata", name]), old.list(&["metadata", name])));
    let is_equal = |path: &[&str]| new.at(path) == old.at(path);
    let mut fields = new.entries(&[]).chain(old.entries(&[]));

    scope.request.operation == Operation::Update
        && lists.iter().any(|(new, old)| new.len() < old.len())
        && lists.iter().all(|(new, old)| is_subsequence(new, old))
        && is_equal(&["metadata", "labels"])
        && is_equal(&["metadata", "annotations"])
        && fields.all(|(name, _)| name == "metadata" || is_equal(&[name]))
}

fn is_subsequence(part: &[Value], whole: &[Value]) -> bool {
    let mut rest = whole.iter();
    part.iter().all(|item| rest.any(|other| other == item))
}

/// Whether an image is verified by its tag, but neither pinned nor required to have a digest.
pub fn must_stay_unpinned(found: &FoundImage, scope: &Scope) -> bool {
    leaves_pinning_to_pods(scope) || is_immutable_in_pod(found, scope)
}

/// Whether an autogen rule must leave a template unpinned, so that only its Pods are pinned.
///
/// A Deployment whose ReplicaSet differs from it creates new ones without end, and the template of
/// a Job cannot change.
fn leaves_pinning_to_pods(scope: &Scope) -> bool {
    let request = &scope.request;
    let is_immutable_or_owned = match request.kind.kind {
        "ReplicaSet" => {
            let owners = request.object.list(&["metadata", "ownerReferences"]);
            owners.iter().any(|owner| owner.at(&["controller"]) == true)
        }
        "Job" => request.operation == Operation::Update,
        _ => false,
    };
    is_immutable_or_owned && matches!(scope.rule().origin, RuleOrigin::Autogen { .. })
}

/// The API server refuses a change to an existing ephemeral container, and discards a change that a
/// subresource makes to any other container.
fn is_immutable_in_pod(found: &FoundImage, scope: &Scope) -> bool {
    let request = &scope.request;
    if request.kind.kind != "Pod" || request.operation != Operation::Update {
        return false;
    }
    if !found.pointer.starts_with("/spec/ephemeralContainers/") {
        return !request.subresource.is_empty();
    }
    // A request may reorder the list, so an index does not identify a container.
    let container = found.pointer.strip_suffix("/image");
    let container = container.and_then(|pointer| request.object.pointer(pointer));
    let existing = request.old_object.list(&["spec", "ephemeralContainers"]);
    container.is_some_and(|new| existing.iter().any(|old| old["name"] == new["name"]))
}
