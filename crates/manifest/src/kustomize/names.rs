//! The transformers that move and rename objects: `namespace`, `namePrefix` and `nameSuffix`.

use lintel_object::{Fields, json};
use serde::Deserialize;
use serde_json::Value;

use super::field_spec::{Create, FieldSpec, require_scalar, visit_all};
use super::resource_set::{Resource, ResourceSet};
use crate::{Error, Origin};

const NAME: &str = "metadata/name";
const NAMESPACE: &str = "metadata/namespace";
const SUBJECT_NAMESPACE: &str = "subjects/namespace";

/// Moves objects to a namespace.
pub struct Move<'a> {
    pub namespace: &'a str,
    /// The fields to set in addition to `metadata.namespace`.
    pub fields: &'a [FieldSpec],
    pub options: MoveOptions,
    pub origin: Origin,
}

/// The options that only a NamespaceTransformer in its own file can set.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MoveOptions {
    /// Whether a field that already has a value keeps it.
    unset_only: bool,
    set_role_binding_subjects: Subjects,
}

/// The subjects of a binding that get the namespace. `references.rs` also updates those that name a
/// ServiceAccount of the build.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Subjects {
    /// Those named `default`.
    #[default]
    DefaultOnly,
    AllServiceAccounts,
    None,
}

impl Move<'_> {
    pub fn apply_to_all(&self, set: &mut ResourceSet) -> Result<(), Error> {
        for index in set.indexes() {
            set.rename(index, |resource| self.apply(resource))
                .transpose()?;
            set.check_unique(index, "namespace transformation produces ID conflict")?;
        }
        Ok(())
    }

    pub fn apply(&self, resource: &mut Resource) -> Result<(), Error> {
        let id = resource.id().clone();
        if is_binding(&id.kind) {
            self.move_subjects(&mut resource.value);
        }

        let own_namespace =
            (!id.namespace.is_empty()).then(|| FieldSpec::or_create("*", NAMESPACE));
        let applies = |field: &&FieldSpec| match field.path.as_str() {
            NAMESPACE => false,
            // This is meant for Namespaces, and another group may have a kind of that name.
            NAME => id.api_version == "v1",
            SUBJECT_NAMESPACE => !is_binding(&field.types.kind),
            _ => true,
        };
        let fields = own_namespace
            .iter()
            .chain(self.fields.iter().filter(applies));

        let mut changed = Vec::new();
        let paths = visit_all(fields, resource, Create::Scalar, |value| {
            require_scalar(value)?;
            changed.push(self.set(value));
            Ok(())
        })?;
        for (path, is_changed) in paths.into_iter().zip(changed) {
            if is_changed {
                resource.origin.record_overwrite(path, self.origin.clone());
            }
        }
        Ok(())
    }

    fn move_subjects(&self, binding: &mut Value) {
        let Some(Value::Array(subjects)) = binding.get_mut("subjects") else {
            return;
        };
        for subject in subjects {
            let moves = match self.options.set_role_binding_subjects {
                Subjects::DefaultOnly => subject.text(&["name"]) == "default",
                Subjects::AllServiceAccounts => subject.kind() == "ServiceAccount",
                Subjects::None => false,
            };
            if moves {
                self.set(
                    subject
                        .map_mut(&[])
                        .entry("namespace")
                        .or_insert(Value::Null),
                );
            }
        }
    }

    /// Returns whether the field was set.
    fn set(&self, field: &mut Value) -> bool {
        let is_set = !self.options.unset_only || field.is_null() || *field == "";
        if is_set {
            *field = self.namespace.into();
        }
        is_set
    }
}

fn is_binding(kind: &str) -> bool {
    matches!(kind, "RoleBinding" | "ClusterRoleBinding")
}

/// The end of a name to which text is added.
#[derive(Clone, Copy)]
pub enum Affix {
    Prefix,
    Suffix,
}

/// Adds `text` to `fields`, in every object that can be renamed.
pub fn add_affix(
    affix: Affix,
    text: &str,
    fields: &[FieldSpec],
    set: &mut ResourceSet,
) -> Result<(), Error> {
    if text.is_empty() {
        return Ok(());
    }
    let extend = |value: &mut Value| {
        require_scalar(value)?;
        let old = if value.is_null() {
            "".into()
        } else {
            json::text(value)
        };
        *value = match affix {
            Affix::Prefix => format!("{text}{old}").into(),
            Affix::Suffix => format!("{old}{text}").into(),
        };
        Ok(())
    };

    for field in fields {
        let applies = |resource: &Resource| {
            field.types.matches(resource.original_id().gvk()) && !has_fixed_name(resource)
        };
        let change = |resource: &mut Resource| visit_all([field], resource, Create::Scalar, extend);
        for index in set.indexes_where(applies) {
            if field.path == NAME {
                set.rename(index, |resource| match affix {
                    Affix::Prefix => resource.prefixes.push(text.into()),
                    Affix::Suffix => resource.suffixes.push(text.into()),
                });
            }
            set.edit(index, change).transpose()?;
        }
    }
    Ok(())
}

fn has_fixed_name(resource: &Resource) -> bool {
    let gvk = resource.original_id().gvk();
    matches!(
        (gvk.group, gvk.kind),
        (_, "Namespace" | "CustomResourceDefinition") | ("apiregistration.k8s.io", "APIService")
    )
}
