//! The steps that run once, at the end of a build: hash suffixes, references, sorting and
//! `buildMetadata`.

use std::sync::Arc;

use lintel_object::Fields;

use super::folder::Folder;
use super::resource_set::{Resource, ResourceSet};
use super::spec::{BuildMetadata, Order, SortOptions};
use super::{generators, non_empty_or, references, set_metadata, stringify_metadata};
use crate::{Error, Item};

const ORIGIN: &str = "config.kubernetes.io/origin";
const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
/// The value of the `managed-by` label. It names the version of kustomize whose output lintel
/// matches. Any other value would change every object of a user who switches to lintel.
const MANAGED_BY: &str = "kustomize-v5.8.1";

/// The kinds that come first in kustomize's default (`legacy`) order.
const FIRST_KINDS: &[&str] = &[
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "ConfigMap",
    "Secret",
    "Endpoints",
    "Service",
    "LimitRange",
    "PriorityClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
const LAST_KINDS: &[&str] = &[
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// Turns the resource set of the `root` folder into the output of the build.
pub fn finish(root: &Folder, mut set: ResourceSet) -> Result<Vec<Item>, Error> {
    for index in set.indexes_where(|resource| resource.needs_hash_suffix) {
        set.rename(index, |resource| {
            let object = &mut resource.value;
            let name = format!("{}-{}", object.name(), generators::content_hash(object));
            set_metadata(object, "name", name);
        });
    }
    references::update_all(&mut set)?;

    for (index, resource) in set.iter() {
        if resource.id().name.is_empty() || resource.id().kind.is_empty() {
            return Err(resource.error("a patch has left this object without a kind or a name"));
        }
        set.check_unique(index, ResourceSet::DUPLICATE_ID)?;
    }

    let mut resources: Vec<_> = set.into_resources().collect();
    for resource in &mut resources {
        stringify_metadata(&mut resource.value, "annotations");
    }
    resources.retain(|resource| !is_local_config(resource));
    sort(&mut resources, root.spec.sort_options.as_ref());

    let folder: Arc<str> = root.path.to_string_lossy().into();
    let into_item = |mut resource: Resource| {
        add_build_metadata(&mut resource, &root.spec.build_metadata);
        Item {
            value: resource.value,
            origin: resource.origin.rendered_by(&folder),
        }
    };
    Ok(resources.into_iter().map(into_item).collect())
}

/// Whether an object is marked as input for the build only, and so is left out of the output.
fn is_local_config(resource: &Resource) -> bool {
    let annotations = resource.value.at(&["metadata", "annotations"]);
    annotations
        .get(LOCAL_CONFIG)
        .is_some_and(|value| value != "false")
}

fn sort(resources: &mut [Resource], options: Option<&SortOptions>) {
    if options.is_some_and(|options| options.order == Order::Fifo) {
        return;
    }
    match options.and_then(|options| options.legacy_sort_options.as_ref()) {
        Some(kinds) => sort_legacy(resources, &kinds.order_first, &kinds.order_last),
        None => sort_legacy(resources, FIRST_KINDS, LAST_KINDS),
    }
}

/// Puts the `first` kinds first and the `last` kinds last. Ties are broken by group, version and
/// kind, and then by namespace and name.
fn sort_legacy<S: AsRef<str>>(resources: &mut [Resource], first: &[S], last: &[S]) {
    resources.sort_by_cached_key(|resource| {
        let gvk = resource.id().gvk();
        let position = |kinds: &[S]| kinds.iter().rposition(|kind| kind.as_ref() == gvk.kind);
        let rank = match position(last) {
            Some(index) => first.len() + 1 + index,
            None => position(first).unwrap_or(first.len()),
        };

        // The `~` placeholders sort after any real value. So the core group comes last, except that
        // its Namespace kind comes before that of any other group.
        let core_group = if gvk.kind == "Namespace" { "" } else { "~G" };
        let group = non_empty_or(gvk.group, core_group);
        let version = non_empty_or(gvk.version, "~V");
        let namespace = non_empty_or(resource.value.namespace(), "~X");
        let type_key = format!("{group}_{version}_{}", gvk.kind);
        let name_key = format!("{namespace}|{}", resource.id().name);
        (rank, type_key, name_key)
    });
}

/// Adds the annotations and the label that `buildMetadata` requests. Any such annotations that came
/// with the input are removed.
fn add_build_metadata(resource: &mut Resource, requested: &[BuildMetadata]) {
    let annotations = resource.value.map_mut(&["metadata", "annotations"]);
    annotations.retain(|key, _| key != ORIGIN && key != TRANSFORMATIONS);
    if requested.contains(&BuildMetadata::OriginAnnotations) {
        annotations.insert(ORIGIN.into(), (*resource.origin_annotation).into());
    }
    if !resource.transformer_annotations.is_empty() {
        let list_item = |yaml: &Arc<str>| format!("- {}\n", yaml.trim_end().replace('\n', "\n  "));
        let list: String = resource
            .transformer_annotations
            .iter()
            .map(list_item)
            .collect();
        annotations.insert(TRANSFORMATIONS.into(), list.into());
    }
    if annotations.is_empty() {
        resource.value.remove_at(&["metadata"], "annotations");
    }

    if requested.contains(&BuildMetadata::ManagedByLabel) {
        let labels = resource.value.map_mut(&["metadata", "labels"]);
        labels.insert("app.kubernetes.io/managed-by".into(), MANAGED_BY.into());
    }
}
