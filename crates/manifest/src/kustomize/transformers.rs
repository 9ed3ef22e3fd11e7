//! Runs the transformers that the fields of a kustomization stand for. They change all the objects
//! that it has gathered.

use serde_json::Value;

use super::budget::Budget;
use super::configuration::Configuration;
use super::field_spec::{Create, FieldSpec, require_scalar, visit_all};
use super::folder::Folder;
use super::images::{self, Override};
use super::names::{self, Affix, Move, MoveOptions};
use super::resource_set::{Resource, ResourceSet};
use super::setting::Setting;
use super::spec::Replicas;
use super::{labels, patches, replacements};
use crate::Error;

/// Runs a folder's transformers in kustomize's order. Returns kustomize's name for each one that
/// ran.
pub fn run(
    folder: &Folder,
    fields: &Configuration,
    set: &mut ResourceSet,
    budget: &mut Budget,
) -> Result<Vec<&'static str>, Error> {
    let spec = &folder.spec;
    let mut ran = Vec::new();

    if !spec.patches_strategic_merge.is_empty() {
        let at = folder.setting("patchesStrategicMerge");
        let patches = patches::read_strategic_merges(&spec.patches_strategic_merge, &at)?;
        patches::apply_strategic_merges(patches, &at, set)?;
        ran.push("PatchStrategicMergeTransformer");
    }
    for (patch, at) in folder.setting("patches").items(&spec.patches) {
        patches::apply(patch, &at, set)?;
        ran.push("PatchTransformer");
    }

    ran.extend(change_names(folder, fields, set)?);
    ran.extend(add_metadata(folder, fields, set)?);

    for (patch, at) in folder
        .setting("patchesJson6902")
        .items(&spec.patches_json6902)
    {
        patches::apply_json_6902(patch, "patch", &at, set)?;
        ran.push("PatchJson6902Transformer");
    }
    for (replicas, at) in folder.setting("replicas").items(&spec.replicas) {
        set_replicas(replicas, &fields.replicas, &at, set)?;
        ran.push("ReplicaCountTransformer");
    }

    let mut overrides = Vec::new();
    let older_images = folder.setting("imageTags").items(&spec.image_tags);
    for (image, at) in folder
        .setting("images")
        .items(&spec.images)
        .chain(older_images)
    {
        overrides.push(Override::compile(image, &at)?);
        ran.push("ImageTagTransformer");
    }
    images::replace(&overrides, &fields.images, set)?;

    if !spec.replacements.is_empty() {
        replacements::apply_all(
            &spec.replacements,
            &folder.setting("replacements"),
            set,
            budget,
        )?;
        ran.push("ReplacementTransformer");
    }
    Ok(ran)
}

fn change_names(
    folder: &Folder,
    fields: &Configuration,
    set: &mut ResourceSet,
) -> Result<Vec<&'static str>, Error> {
    let spec = &folder.spec;
    let mut ran = Vec::new();
    if !spec.namespace.is_empty() {
        let to_namespace = Move {
            namespace: &spec.namespace,
            fields: &fields.namespace,
            options: MoveOptions::default(),
            origin: folder.setting("namespace").origin(),
        };
        to_namespace.apply_to_all(set)?;
        ran.push("NamespaceTransformer");
    }
    if !spec.name_prefix.is_empty() {
        names::add_affix(Affix::Prefix, &spec.name_prefix, &fields.name_prefix, set)?;
        ran.push("PrefixTransformer");
    }
    if !spec.name_suffix.is_empty() {
        names::add_affix(Affix::Suffix, &spec.name_suffix, &fields.name_suffix, set)?;
        ran.push("SuffixTransformer");
    }
    Ok(ran)
}

fn add_metadata(
    folder: &Folder,
    fields: &Configuration,
    set: &mut ResourceSet,
) -> Result<Vec<&'static str>, Error> {
    let spec = &folder.spec;
    let mut ran = Vec::new();
    for (entry, at) in folder.setting("labels").items(&spec.labels) {
        labels::apply(entry, fields, &at, set)?;
        ran.push("LabelTransformer");
    }
    // If there are `labels`, this counts as having run even without any `commonLabels`.
    if !spec.labels.is_empty() || !spec.common_labels.is_empty() {
        let at = folder.setting("commonLabels");
        labels::add_pairs(&spec.common_labels, &fields.common_labels, &at, set)?;
        ran.push("LabelTransformer");
    }
    if !spec.common_annotations.is_empty() {
        let at = folder.setting("commonAnnotations");
        labels::add_pairs(
            &spec.common_annotations,
            &fields.common_annotations,
            &at,
            set,
        )?;
        ran.push("AnnotationsTransformer");
    }
    Ok(ran)
}

/// Applies an entry of `replicas`. It must name at least one object, by any name that it has had.
pub fn set_replicas(
    replicas: &Replicas,
    fields: &[FieldSpec],
    at: &Setting,
    set: &mut ResourceSet,
) -> Result<(), Error> {
    let is_scalable = |resource: &Resource| {
        let mut named_ids = resource.ids().filter(|id| id.name == replicas.name);
        named_ids.any(|id| fields.iter().any(|field| field.types.matches(id.gvk())))
    };
    let mut targets = Vec::new();
    for (index, resource) in set.find_by_any_name(&replicas.name) {
        if is_scalable(resource) {
            targets.push(index);
        }
    }
    if targets.is_empty() {
        return Err(at.error(format!(
            "resource with name {} does not match a kind that has replicas; check the name, or add its kind under `configurations`",
            replicas.name
        )));
    }

    let set_count = |value: &mut Value| {
        require_scalar(value)?;
        *value = replicas.count.into();
        Ok(())
    };
    let scale = |resource: &mut Resource| -> Result<(), Error> {
        for path in visit_all(fields, resource, Create::Scalar, set_count)? {
            resource
                .origin
                .record_overwrite(path, at.key("count").origin());
        }
        Ok(())
    };
    for index in targets {
        set.edit(index, scale).transpose()?;
    }
    Ok(())
}
