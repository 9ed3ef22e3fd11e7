//! The `replacements` field, which copies a value from one object to fields of others.
//!
//! This file finds the source and the target objects. `target_path.rs` finds or creates the fields
//! in a target, `write.rs` sets each of them, and `embedded.rs` sets a field of a document that is
//! in a string.

mod embedded;
mod target_path;
mod write;

use lintel_object::decode::Strictness;
use lintel_object::{FieldPath, json};
use serde::Deserialize;
use serde_json::Value;

pub use self::target_path::{Filters, TargetPath};
use self::write::{Destination, Writer};
pub use self::write::{infer_type, scalar_text};
use super::budget::Budget;
use super::field_spec::TypeSelector;
use super::resource_set::{Id, Resource, ResourceSet, display_id};
use super::selection::Selection;
use super::setting::Setting;
use super::spec::Target;
use super::{dotted_path, is_empty, is_scalar, non_empty_or};
use crate::Error;

/// An entry of `replacements`. It has either the `path` of a file of replacements, or the rest.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Replacement {
    pub path: String,
    source: Option<Source>,
    source_value: Option<String>,
    targets: Option<Vec<Targets>>,
}

/// One field of one object.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Source {
    group: String,
    version: String,
    kind: String,
    name: String,
    namespace: String,
    field_path: String,
    options: Options,
}

/// An entry of `targets`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Targets {
    select: Option<Target>,
    reject: Vec<Target>,
    field_paths: Vec<String>,
    options: Options,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    /// If set, only the piece at `index` of a string that is split at this is read or written.
    delimiter: String,
    index: i64,
    create: bool,
    /// kustomize accepts this, and does nothing with it.
    encoding: String,
}

/// The value that a replacement copies.
struct Copied {
    value: Value,
    /// The object and the field that hold it. As in kustomize, a write to that field changes what
    /// the later targets get.
    home: Option<(usize, FieldPath)>,
}

/// Applies the `entries` of `replacements` in order.
pub fn apply_all(
    entries: &[Replacement],
    at: &Setting,
    set: &mut ResourceSet,
    budget: &mut Budget,
) -> Result<(), Error> {
    for (entry, at) in at.items(entries) {
        if entry.path.is_empty() {
            entry.apply(&at, set, budget)?;
        } else if entry.source.is_none() && entry.targets.as_ref().is_none_or(Vec::is_empty) {
            apply_file(&entry.path, &at.key("path"), set, budget)?;
        } else {
            return Err(at.error("cannot specify both path and inline replacement"));
        }
    }
    Ok(())
}

/// Applies a file that has one replacement or a list of them.
fn apply_file(
    path: &str,
    at: &Setting,
    set: &mut ResourceSet,
    budget: &mut Budget,
) -> Result<(), Error> {
    let document = at
        .read_first_document(path)?
        .ok_or_else(|| at.error(format!("{path} is empty")))?;
    let root = Setting::root(at.folder, &document.origin);
    let entries = match &document.value {
        Value::Array(items) => root.items(items).collect(),
        one => vec![(one, root)],
    };
    for (entry, at) in entries {
        let replacement: Replacement = at.decode(entry, Strictness::Loose)?;
        replacement.apply(&at, set, budget)?;
    }
    Ok(())
}

impl Replacement {
    fn apply(&self, at: &Setting, set: &mut ResourceSet, budget: &mut Budget) -> Result<(), Error> {
        let mut copied = match (&self.source, &self.source_value) {
            (Some(source), None) => source.read(&at.key("source"), set)?,
            (None, Some(text)) => Copied {
                value: infer_type(text),
                home: None,
            },
            _ => {
                return Err(
                    at.error("a replacement needs exactly one of `source` and `sourceValue`")
                );
            }
        };
        let targets = self
            .targets
            .as_ref()
            .ok_or_else(|| at.error("a replacement needs `targets`"))?;
        for (targets, at) in at.key("targets").items(targets) {
            targets.write(&mut copied, &at, set, budget)?;
        }
        Ok(())
    }
}

impl Source {
    fn read(&self, at: &Setting, set: &ResourceSet) -> Result<Copied, Error> {
        let (index, resource) = self.find_object(set).map_err(|error| at.error(error))?;
        let field_path = non_empty_or(&self.field_path, dotted_path::DEFAULT);
        let (path, value) = dotted_path::look_up(&resource.value, &dotted_path::split(field_path))
            .map_err(|error| at.key("fieldPath").error(error))?
            .filter(|(_, value)| !is_empty(value))
            .ok_or_else(|| {
                at.key("fieldPath").error(format!(
                    "fieldPath `{field_path}` is missing for replacement source {}",
                    display_id(&resource.value)
                ))
            })?;

        if self.options.delimiter.is_empty() {
            return Ok(Copied {
                value: value.clone(),
                home: Some((index, path)),
            });
        }
        let piece = self
            .options
            .piece_of(value)
            .map_err(|error| at.key("options").error(error))?;
        Ok(Copied {
            value: piece.into(),
            home: None,
        })
    }

    /// Returns the only object that matches, by its current ID or by any former one.
    fn find_object<'a>(&self, set: &'a ResourceSet) -> Result<(usize, &'a Resource), String> {
        let types = TypeSelector {
            group: self.group.clone(),
            version: self.version.clone(),
            kind: self.kind.clone(),
        };
        let name = Some(self.name.as_str()).filter(|name| !name.is_empty());
        let matches = |id: &Id| {
            types.matches(id.gvk())
                && name.is_none_or(|name| name == id.name)
                && (self.namespace.is_empty()
                    || self.namespace == non_empty_or(&id.namespace, "default"))
        };
        let mut found = set.candidates(name);
        found.retain(|(_, resource)| resource.ids().any(matches));
        match *found.as_slice() {
            [only] => Ok(only),
            [] => Err("nothing selected by it; check its `kind` and `name`".into()),
            [(_, first), (_, second), ..] => Err(format!(
                "multiple matches for selector: {} and {}; it must select one object",
                display_id(&first.value),
                display_id(&second.value)
            )),
        }
    }
}

impl Options {
    /// Errors never include the value, because it may belong to a Secret.
    fn piece_of(&self, value: &Value) -> Result<String, String> {
        if !is_scalar(value) {
            return Err(write::DELIMITER_NEEDS_SCALAR.into());
        }
        let text = json::text(value);
        let mut pieces = text.split(&self.delimiter);
        match usize::try_from(self.index)
            .ok()
            .and_then(|index| pieces.nth(index))
        {
            Some(piece) => Ok(piece.into()),
            None => Err(format!(
                "options.index {} is out of bounds for the value",
                self.index
            )),
        }
    }
}

impl Targets {
    fn write(
        &self,
        copied: &mut Copied,
        at: &Setting,
        set: &mut ResourceSet,
        budget: &mut Budget,
    ) -> Result<(), Error> {
        let indexes = self.select_objects(at, set)?;
        let mut field_paths: Vec<_> = at
            .key("fieldPaths")
            .items(&self.field_paths)
            .map(|(text, at)| (dotted_path::split(text), at))
            .collect();
        if field_paths.is_empty() {
            field_paths.push((dotted_path::split(dotted_path::DEFAULT), at.clone()));
        }

        let destinations = field_paths
            .iter()
            .map(|(parts, at)| Destination::compile(parts, at))
            .collect::<Result<Vec<_>, _>>()?;
        let mut writer = Writer {
            copied,
            options: &self.options,
            budget,
        };
        for index in indexes {
            for destination in &destinations {
                set.edit(index, |resource| writer.write(destination, index, resource))
                    .transpose()?;
            }
        }
        Ok(())
    }

    fn select_objects(&self, at: &Setting, set: &ResourceSet) -> Result<Vec<usize>, Error> {
        let select = self
            .select
            .as_ref()
            .ok_or_else(|| at.error("a target needs `select`"))?;
        let rejections = at
            .key("reject")
            .items(&self.reject)
            .map(|(reject, at)| Selection::compile(reject, &at))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Selection::compile(select, &at.key("select"))?.replacement_targets(&rejections, set))
    }
}
