//! The ValueAddTransformer, which sets a field to one value or inserts that value into a file path.

use lintel_object::decode::Strictness;
use serde::Deserialize;

use super::dotted_path::split_escaped;
use super::field_spec::require_scalar;
use super::names::{Move, MoveOptions};
use super::replacements::{Filters, TargetPath, infer_type, scalar_text};
use super::resource_set::{Resource, ResourceSet};
use super::selection::Selection;
use super::setting::Setting;
use super::spec::Target;
use crate::Error;

/// The transformer, or the file that its `targetFilePath` names.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ValueAdd {
    /// By default, the name of the kustomization's folder.
    value: String,
    targets: Vec<ValueTarget>,
    target_file_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ValueTarget {
    selector: Target,
    field_path: String,
    /// If not 0, the field is a file path, and the value becomes this part of it, counted from 1.
    file_path_position: usize,
}

pub fn apply(config: &ValueAdd, at: &Setting, set: &mut ResourceSet) -> Result<(), Error> {
    let folder_name = at
        .folder
        .real_path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let value = super::non_empty_or(config.value.trim(), &folder_name);
    if config.targets.is_empty() && config.target_file_path.is_empty() {
        return Err(at.error("must specify at least one target in `targets`"));
    }
    apply_targets(value, &config.targets, at, set)?;

    if !config.target_file_path.is_empty()
        && let Some(document) = at
            .key("targetFilePath")
            .read_first_document(&config.target_file_path)?
    {
        let at = Setting::root(at.folder, &document.origin);
        let shared: ValueAdd = at.decode(&document.value, Strictness::Loose)?;
        apply_targets(value, &shared.targets, &at, set)?;
    }
    Ok(())
}

fn apply_targets(
    value: &str,
    targets: &[ValueTarget],
    at: &Setting,
    set: &mut ResourceSet,
) -> Result<(), Error> {
    for (target, at) in at.key("targets").items(targets) {
        if target.field_path.is_empty() {
            return Err(at.error("`fieldPath` is required"));
        }
        for index in Selection::compile(&target.selector, &at.key("selector"))?.patch_targets(set) {
            set.edit(index, |resource| target.write(value, resource, &at))
                .transpose()?;
        }
    }
    Ok(())
}

impl ValueTarget {
    fn write(&self, value: &str, resource: &mut Resource, at: &Setting) -> Result<(), Error> {
        if self.field_path == "metadata/namespace" {
            let to_namespace = Move {
                namespace: value,
                fields: &[],
                options: MoveOptions::default(),
                origin: at.origin(),
            };
            return to_namespace.apply(resource);
        }

        let error = |message: String| at.key("fieldPath").error(message);
        let parts = split_escaped(&self.field_path, '/');
        let path = TargetPath::compile(&parts, Filters::Exact).map_err(error)?;
        let Some(found) = path
            .find(&mut resource.value, true)
            .map_err(error)?
            .into_iter()
            .flatten()
            .next()
        else {
            return Ok(());
        };
        if let Some(field) = resource.value.pointer_mut(&found.path.pointer()) {
            require_scalar(field).map_err(error)?;
            *field = match self.file_path_position.checked_sub(1) {
                Some(position) => {
                    infer_type(&insert_into_path(&scalar_text(field), position, value))
                }
                None => infer_type(value),
            };
            resource.origin.record_overwrite(found.path, at.origin());
        }
        Ok(())
    }
}

/// Inserts `part` before the part of `path` at `position`, or at its end. A leading `/` stays.
fn insert_into_path(path: &str, position: usize, part: &str) -> String {
    let mut parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    parts.insert(position.min(parts.len()), part);
    let root = if path.starts_with('/') { "/" } else { "" };
    format!("{root}{}", parts.join("/"))
}
