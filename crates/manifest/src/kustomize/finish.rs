//! The steps that run once, at the end of a build: hash suffixes, references, `vars`, sorting and
//! `buildMetadata`.

use std::sync::Arc;

use lintel_object::Fields;

use super::budget::Budget;
use super::folder::Folder;
use super::resource_set::{Resource, ResourceSet};
use super::spec::BuildMetadata;
use super::{Gathered, generators, order, references, stringify_metadata};
use crate::{Error, Item};

const ORIGIN: &str = "config.kubernetes.io/origin";
const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
/// The value of the `managed-by` label. It names the version of kustomize whose output lintel
/// matches. Any other value would change every object of a user who switches to lintel.
const MANAGED_BY: &str = "kustomize-v5.8.1";

/// Turns what the `root` folder has gathered into the output of the build.
pub fn finish(root: &Folder, gathered: Gathered, budget: &mut Budget) -> Result<Vec<Item>, Error> {
    let Gathered {
        mut set,
        configuration,
        vars,
    } = gathered;
    let fields = configuration.fields();
    generators::add_hash_suffixes(&mut set);
    references::update_all(&fields.name_reference, &mut set)?;
    vars.expand_all(&fields.var_reference, &mut set, budget)?;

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
    order::sort(&mut resources, root.spec.sort_options.as_ref());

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

/// Adds the annotations and the label that `buildMetadata` requests. Any such annotations that came
/// with the input are removed.
fn add_build_metadata(resource: &mut Resource, requested: &[BuildMetadata]) {
    let annotations = resource.value.map_mut(&["metadata", "annotations"]);
    annotations.retain(|key, _| key != ORIGIN && key != TRANSFORMATIONS);
    if requested.contains(&BuildMetadata::OriginAnnotations) {
        annotations.insert(ORIGIN.into(), resource.provenance.annotation().into());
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
