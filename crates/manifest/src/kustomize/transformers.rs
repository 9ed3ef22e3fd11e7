//! The transformers, which change all the objects that a kustomization has collected.

use lintel_object::{FieldPath, Fields};
use serde_json::Value;

use super::fields::{self, Field};
use super::folder::Folder;
use super::resource_set::{Resource, ResourceSet};
use super::spec::{Labels, Pairs};
use super::{images, patches, set_metadata};
use crate::{Error, Origin};

/// Runs a folder's transformers in kustomize's order. Returns kustomize's name for each one that
/// ran.
pub fn run(folder: &Folder, set: &mut ResourceSet) -> Result<Vec<&'static str>, Error> {
    let spec = &folder.spec;
    let mut ran = Vec::new();

    for (index, patch) in spec.patches.iter().enumerate() {
        let at = FieldPath::from_keys(&["patches"]).index(index);
        patches::apply(folder, patch, &at, set)?;
        ran.push("PatchTransformer");
    }

    if !spec.namespace.is_empty() {
        for index in set.indexes() {
            set.rename(index, |resource| set_namespace(resource, &spec.namespace));
            set.check_unique(index, "namespace transformation produces ID conflict")?;
        }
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

    for (index, labels) in spec.labels.iter().enumerate() {
        let source = folder
            .origin
            .at(&FieldPath::from_keys(&["labels"]).index(index).key("pairs"));
        let fields = LabelScope::from_options(labels).fields();
        add_pairs(&labels.pairs, &source, &fields, "labels", set);
        ran.push("LabelTransformer");
    }
    // If there are `labels`, this counts as having run even without any `commonLabels`.
    if !spec.labels.is_empty() || !spec.common_labels.is_empty() {
        let source = folder.origin.at(&FieldPath::from_keys(&["commonLabels"]));
        let fields = LabelScope::Selectors.fields();
        add_pairs(&spec.common_labels, &source, &fields, "labels", set);
        ran.push("LabelTransformer");
    }
    if !spec.common_annotations.is_empty() {
        let source = folder
            .origin
            .at(&FieldPath::from_keys(&["commonAnnotations"]));
        let fields: Vec<_> = fields::ANNOTATIONS.iter().collect();
        add_pairs(
            &spec.common_annotations,
            &source,
            &fields,
            "annotations",
            set,
        );
        ran.push("AnnotationsTransformer");
    }

    images::replace(folder, set)?;
    ran.extend(spec.images.iter().map(|_| "ImageTagTransformer"));
    Ok(ran)
}

fn set_namespace(resource: &mut Resource, namespace: &str) {
    let is_namespaced = !resource.id().namespace.is_empty();
    let object = &mut resource.value;
    if is_namespaced {
        set_metadata(object, "namespace", namespace);
    }
    for field in fields::NAMESPACES.iter() {
        field.visit(object, &mut |value| *value = namespace.into());
    }

    // Only subjects named `default` move here. `references.rs` updates the subjects that name a
    // ServiceAccount of the build.
    if matches!(object.kind(), "RoleBinding" | "ClusterRoleBinding")
        && let Some(Value::Array(subjects)) = object.get_mut("subjects")
    {
        for subject in subjects {
            if subject.text(&["name"]) == "default" {
                subject
                    .map_mut(&[])
                    .insert("namespace".into(), namespace.into());
            }
        }
    }
}

/// Renames every object that can take a prefix or suffix.
fn rename_all(set: &mut ResourceSet, new_name: impl Fn(&mut Resource) -> String) {
    for index in set.indexes_where(|resource| !has_fixed_name(resource)) {
        set.rename(index, |resource| {
            let name = new_name(resource);
            set_metadata(&mut resource.value, "name", name);
        });
    }
}

fn has_fixed_name(resource: &Resource) -> bool {
    let gvk = resource.original_id().gvk();
    matches!(
        (gvk.group, gvk.kind),
        (_, "Namespace" | "CustomResourceDefinition") | ("apiregistration.k8s.io", "APIService")
    )
}

/// Where labels are added. Each scope includes the ones before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum LabelScope {
    Metadata,
    Templates,
    Selectors,
}

impl LabelScope {
    fn from_options(labels: &Labels) -> Self {
        if labels.include_selectors {
            Self::Selectors
        } else if labels.include_templates {
            Self::Templates
        } else {
            Self::Metadata
        }
    }

    fn fields(self) -> Vec<&'static Field> {
        let mut fields = vec![&*fields::METADATA_LABELS];
        if self >= Self::Templates {
            fields.extend(fields::TEMPLATE_LABELS.iter());
        }
        if self >= Self::Selectors {
            fields.extend(fields::SELECTORS.iter());
        }
        fields
    }
}

/// Adds `pairs` to the maps at `fields` in every object, and records `source` as the origin of
/// `metadata.<metadata_field>`.
fn add_pairs(
    pairs: &Pairs,
    source: &Origin,
    fields: &[&Field],
    metadata_field: &str,
    set: &mut ResourceSet,
) {
    if pairs.is_empty() {
        return;
    }
    let mut insert_pairs = |value: &mut Value| {
        if let Value::Object(map) = value {
            for (key, text) in pairs {
                map.insert(key.clone(), text.as_str().into());
            }
        }
    };
    for resource in set.iter_mut() {
        for field in fields {
            field.visit(&mut resource.value, &mut insert_pairs);
        }
        let path = FieldPath::from_keys(&["metadata", metadata_field]);
        resource.origin.record_edit(path, source.clone());
    }
}
