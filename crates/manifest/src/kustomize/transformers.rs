//! What a kustomization does to every object that it has gathered.

use lintel_object::{FieldPath, Fields};
use serde_json::Value;

use super::fields::{self, Field};
use super::folder::Folder;
use super::spec::Pairs;
use super::{images, patches};
use crate::Error;
use crate::kustomize::resource_set::{Resource, ResourceSet};

/// Gives kustomize's name for each step that was taken.
pub fn run(folder: &Folder, set: &mut ResourceSet) -> Result<Vec<&'static str>, Error> {
    let spec = &folder.spec;
    let mut ran = Vec::new();
    for (index, patch) in spec.patches.iter().enumerate() {
        patches::apply(
            folder,
            patch,
            &FieldPath::of(&["patches"]).index(index),
            set,
        )?;
        ran.push("PatchTransformer");
    }
    if !spec.namespace.is_empty() {
        move_to(&spec.namespace, set)?;
        ran.push("NamespaceTransformer");
    }
    if !spec.name_prefix.is_empty() {
        rename_all(set, |resource| {
            resource.prefixes.push(spec.name_prefix.clone());
            format!("{}{}", spec.name_prefix, resource.value.name())
        });
        ran.push("PrefixTransformer");
    }
    if !spec.name_suffix.is_empty() {
        rename_all(set, |resource| {
            resource.suffixes.push(spec.name_suffix.clone());
            format!("{}{}", resource.value.name(), spec.name_suffix)
        });
        ran.push("SuffixTransformer");
    }
    let listed = spec.labels.iter().enumerate().map(|(index, it)| {
        let at = FieldPath::of(&["labels"]).index(index).key("pairs");
        (
            &it.pairs,
            it.include_templates || it.include_selectors,
            it.include_selectors,
            at,
        )
    });
    let common = (
        &spec.common_labels,
        true,
        true,
        FieldPath::of(&["commonLabels"]),
    );
    let has_labels = !spec.labels.is_empty() || !spec.common_labels.is_empty();
    for (pairs, in_templates, in_selectors, at) in listed.chain(has_labels.then_some(common)) {
        let templates = fields::TEMPLATE_LABELS.iter().filter(|_| in_templates);
        let places = fields::OWN_LABELS
            .iter()
            .chain(templates)
            .chain(fields::SELECTORS.iter().filter(|_| in_selectors));
        set_all(folder, (pairs, &at), &Vec::from_iter(places), "labels", set);
        ran.push("LabelTransformer");
    }
    if !spec.common_annotations.is_empty() {
        let at = FieldPath::of(&["commonAnnotations"]);
        let places = Vec::from_iter(&*fields::ANNOTATIONS);
        set_all(
            folder,
            (&spec.common_annotations, &at),
            &places,
            "annotations",
            set,
        );
        ran.push("AnnotationsTransformer");
    }
    images::replace(folder, set)?;
    ran.extend(spec.images.iter().map(|_| "ImageTagTransformer"));
    Ok(ran)
}

fn move_to(namespace: &str, set: &mut ResourceSet) -> Result<(), Error> {
    for at in set.positions() {
        set.rename(at, |resource| {
            if !resource.id().namespace.is_empty() {
                resource
                    .value
                    .map_mut(&["metadata"])
                    .insert("namespace".into(), namespace.into());
            }
            let object = &mut resource.value;
            for field in fields::NAMESPACES.iter() {
                field.visit(object, &mut |value| *value = namespace.into());
            }
            if matches!(object.kind(), "RoleBinding" | "ClusterRoleBinding") {
                let subjects = object
                    .get_mut("subjects")
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flatten();
                for subject in subjects.filter(|subject| subject.text(&["name"]) == "default") {
                    subject
                        .map_mut(&[])
                        .insert("namespace".into(), namespace.into());
                }
            }
        });
        set.check_unique(at, "namespace transformation produces ID conflict")?;
    }
    Ok(())
}

fn rename_all(set: &mut ResourceSet, new_name: impl Fn(&mut Resource) -> String) {
    let has_fixed_name = |resource: &Resource| {
        let gvk = resource.original_id().gvk();
        matches!(
            (gvk.group, gvk.kind),
            (_, "Namespace" | "CustomResourceDefinition")
                | ("apiregistration.k8s.io", "APIService")
        )
    };
    for at in set
        .iter()
        .filter(|(_, resource)| !has_fixed_name(resource))
        .map(|(at, _)| at)
        .collect::<Vec<_>>()
    {
        set.rename(at, |resource| {
            let name = new_name(resource);
            resource
                .value
                .map_mut(&["metadata"])
                .insert("name".into(), name.into());
        });
    }
}

/// Sets pairs in every map at `places`. `own_map` is the one of those that is under `metadata`.
fn set_all(
    folder: &Folder,
    (pairs, at): (&Pairs, &FieldPath),
    places: &[&Field],
    own_map: &str,
    set: &mut ResourceSet,
) {
    let mut insert = |value: &mut Value| {
        if let Value::Object(map) = value {
            map.extend(
                pairs
                    .iter()
                    .map(|(key, text)| (key.clone(), text.as_str().into())),
            );
        }
    };
    for resource in set.iter_mut().filter(|_| !pairs.is_empty()) {
        for field in places.iter() {
            field.visit(&mut resource.value, &mut insert);
        }
        resource
            .origin
            .edit(FieldPath::of(&["metadata", own_map]), folder.origin.at(at));
    }
}
