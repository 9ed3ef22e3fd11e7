//! What is done once, at the top: hash suffixes, references, the order and `buildMetadata`.

use std::sync::Arc;

use lintel_object::Fields;

use super::folder::Folder;
use super::spec::{BuildMetadata, Order, SortOptions};
use super::{as_texts, generators, references};
use crate::kustomize::resource_set::{Resource, ResourceSet};
use crate::{Error, Item};

const ORIGIN: &str = "config.kubernetes.io/origin";
const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
/// The version whose output this is. Another text would change every object of those who switch.
const MANAGER: &str = "kustomize-v5.8.1";

const FIRST_KINDS: &str = "Namespace ResourceQuota StorageClass CustomResourceDefinition ServiceAccount \
     PodSecurityPolicy Role ClusterRole RoleBinding ClusterRoleBinding ConfigMap Secret Endpoints Service LimitRange \
     PriorityClass PersistentVolume PersistentVolumeClaim Deployment StatefulSet CronJob PodDisruptionBudget";
const LAST_KINDS: &str = "MutatingWebhookConfiguration ValidatingWebhookConfiguration";

pub fn finish(top: &Folder, mut set: ResourceSet) -> Result<Vec<Item>, Error> {
    for at in set
        .iter()
        .filter(|(_, resource)| resource.wants_hash)
        .map(|(at, _)| at)
        .collect::<Vec<_>>()
    {
        set.rename(at, |Resource { value, .. }| {
            let name = format!("{}-{}", value.name(), generators::hash(value));
            value
                .map_mut(&["metadata"])
                .insert("name".into(), name.into());
        });
    }
    references::follow(&mut set)?;
    for (at, resource) in set.iter() {
        if resource.id().name.is_empty() || resource.id().kind.is_empty() {
            return Err(resource.error("a patch has left this object without a kind or a name"));
        }
        set.check_unique(at, ResourceSet::TAKEN)?;
    }
    let mut resources: Vec<_> = set.into_resources().collect();
    for resource in resources.iter_mut() {
        as_texts(&mut resource.value, "annotations");
    }
    resources.retain(|it| {
        it.value
            .at(&["metadata", "annotations"])
            .get(LOCAL_CONFIG)
            .is_none_or(|it| it == "false")
    });
    sort(&mut resources, top.spec.sort_options.as_ref());
    let folder: Arc<str> = top.path.to_string_lossy().into();
    let item = |mut resource: Resource| {
        annotate(&mut resource, &top.spec.build_metadata);
        Item {
            value: resource.value,
            origin: resource.origin.rendered_by(&folder),
        }
    };
    Ok(resources.into_iter().map(item).collect())
}

fn sort(resources: &mut [Resource], options: Option<&SortOptions>) {
    let (first, last): (Vec<&str>, Vec<&str>) = match options {
        Some(SortOptions {
            order: Order::Fifo, ..
        }) => return,
        Some(SortOptions {
            legacy_sort_options: Some(kinds),
            ..
        }) => [&kinds.order_first, &kinds.order_last]
            .map(|list| list.iter().map(String::as_str).collect())
            .into(),
        _ => [FIRST_KINDS, LAST_KINDS]
            .map(|list| list.split(' ').collect())
            .into(),
    };
    resources.sort_by_cached_key(|resource| {
        let gvk = resource.id().gvk();
        let position = |kinds: &[&str]| kinds.iter().rposition(|kind| *kind == gvk.kind);
        let rank = position(&last)
            .map(|at| first.len() + 1 + at)
            .or(position(&first))
            .unwrap_or(first.len());
        let or = |text: &str, blank: &str| {
            if text.is_empty() {
                blank.to_owned()
            } else {
                text.to_owned()
            }
        };
        // The core group sorts last, except that its Namespaces come before any other group's.
        let group = or(gvk.group, if gvk.kind == "Namespace" { "" } else { "~G" });
        let kind = format!("{group}_{}_{}", or(gvk.version, "~V"), gvk.kind);
        (
            rank,
            kind,
            format!(
                "{}|{}",
                or(resource.value.namespace(), "~X"),
                resource.id().name
            ),
        )
    });
}

fn annotate(resource: &mut Resource, asked: &[BuildMetadata]) {
    let annotations = resource.value.map_mut(&["metadata", "annotations"]);
    annotations.retain(|key, _| key != ORIGIN && key != TRANSFORMATIONS);
    if asked.contains(&BuildMetadata::OriginAnnotations) {
        annotations.insert(ORIGIN.into(), (*resource.made_by).into());
    }
    if !resource.transformed_by.is_empty() {
        let entry = |text: &Arc<str>| format!("- {}\n", text.trim_end().replace('\n', "\n  "));
        annotations.insert(
            TRANSFORMATIONS.into(),
            resource
                .transformed_by
                .iter()
                .map(entry)
                .collect::<String>()
                .into(),
        );
    }
    if annotations.is_empty() {
        resource.value.remove_at(&["metadata"], "annotations");
    }
    if asked.contains(&BuildMetadata::ManagedByLabel) {
        resource
            .value
            .map_mut(&["metadata", "labels"])
            .insert("app.kubernetes.io/managed-by".into(), MANAGER.into());
    }
}
