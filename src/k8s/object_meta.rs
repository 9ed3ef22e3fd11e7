//! The metadata of the objects that lintel creates for its own use.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use lintel_object::ObjectId;

/// Returns the metadata for a new object, with the label that says that lintel manages it.
pub fn managed_by_lintel(id: &ObjectId, owner: Option<&OwnerReference>) -> ObjectMeta {
    let labels = BTreeMap::from([("app.kubernetes.io/managed-by".into(), "lintel".into())]);
    ObjectMeta {
        name: Some(id.name.clone()),
        namespace: (!id.namespace.is_empty()).then(|| id.namespace.clone()),
        labels: Some(labels),
        owner_references: owner.map(|owner| vec![owner.clone()]),
        ..ObjectMeta::default()
    }
}
