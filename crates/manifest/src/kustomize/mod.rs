//! Renders a kustomization as `kustomize build` does.
//!
//! For each folder (`folder.rs`, `spec.rs`), this file does the following to a set of objects
//! (`resource_set.rs`):
//!
//! 1. loads `resources`, building each base recursively;
//! 2. runs the generators (`generators.rs`);
//! 3. builds `components` into the same set;
//! 4. runs the transformers (`transformers.rs`, which calls `patches.rs` and `images.rs`).
//!
//! `finish.rs` then runs once, and calls `references.rs` to update references to renamed objects.
//! `fields.rs` lists the fields that the transformers and references touch.

mod external;
mod fields;
mod finish;
mod folder;
mod generators;
mod images;
mod options;
mod patches;
mod references;
mod resource_set;
mod spec;
mod transformers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lintel_object::{FieldError, FieldPath, Fields, MAX_DEPTH, json, yaml};
use rayon::prelude::*;
use serde_json::{Map, Value, json};

use self::folder::Folder;
pub use self::folder::{has_kustomization, is_component, kustomization_folder, paths_read_by};
pub use self::options::{KustomizeCommand, KustomizeOptions, LoadRestrictor};
use self::resource_set::{Resource, ResourceSet};
use self::spec::{BuildMetadata, Kind};
use crate::documents::flatten_lists;
use crate::origin::RawDocument;
use crate::{Error, Item, files};

/// The most folders that one build may visit. Overlays that each include the next one twice would
/// otherwise double the work at every level.
const MAX_FOLDERS: usize = 20_000;

/// Renders the kustomization at `path`, which is either its folder or its file.
pub fn render(path: &Path, options: &KustomizeOptions) -> Result<Vec<Item>, Error> {
    files::reject_remote(path)?;
    let folder = kustomization_folder(path).unwrap_or_else(|| path.into());
    let result = build(&folder, options.load_restrictor);
    if let Err(error) = &result
        && let Some(cause) = error.needs_kustomize()
        && let Some(command) = &options.command
    {
        return external::render(&folder, command, options.load_restrictor, cause);
    }
    result
}

fn build(path: &Path, load_restrictor: LoadRestrictor) -> Result<Vec<Item>, Error> {
    let root = Folder::open(path, ".", load_restrictor)?;

    let build_metadata = &root.spec.build_metadata;
    let mut build = Build {
        records_transformers: build_metadata.contains(&BuildMetadata::TransformerAnnotations),
        ..Build::default()
    };
    let mut set = ResourceSet::default();
    build.build_folder(&root, &mut set)?;
    finish::finish(&root, set)
}

/// The state of one build, shared by all of its folders.
#[derive(Default)]
struct Build {
    /// The real paths of the folders that are being built, outermost first.
    stack: Vec<PathBuf>,
    folders_visited: usize,
    /// Whether `buildMetadata` includes `transformerAnnotations`.
    records_transformers: bool,
}

impl Build {
    /// Adds a folder's objects to `set`, and then runs its transformers on the whole set.
    fn build_folder(&mut self, folder: &Folder, set: &mut ResourceSet) -> Result<(), Error> {
        self.stack.push(folder.real_path.clone());
        self.add_resources(folder, set)?;
        generators::run(folder, set)?;
        for (index, entry) in folder.spec.components.iter().enumerate() {
            let at = FieldPath::from_keys(&["components"]).index(index);
            let component = self.open_child(folder, entry, &at, Kind::Component)?;
            self.build_folder(&component, set)?;
        }
        self.stack.pop();

        let transformers = transformers::run(folder, set)?;
        if self.records_transformers {
            let annotations: Vec<_> = transformers
                .into_iter()
                .map(|kind| folder.plugin_annotation(kind))
                .collect();
            for resource in set.iter_mut() {
                resource
                    .transformer_annotations
                    .extend_from_slice(&annotations);
            }
        }
        Ok(())
    }

    /// Adds the entries of `resources` in order. The files among them are first loaded in parallel.
    fn add_resources(&mut self, folder: &Folder, set: &mut ResourceSet) -> Result<(), Error> {
        let entries = &folder.spec.resources;
        let entry_path = |index| FieldPath::from_keys(&["resources"]).index(index);
        let loaded_files: Vec<_> = entries
            .par_iter()
            .enumerate()
            .map(|(index, entry)| {
                let is_base = folder.resolve(entry).is_dir();
                (!is_base).then(|| load_file(folder, entry, &entry_path(index)))
            })
            .collect();

        for (index, (entry, loaded)) in entries.iter().zip(loaded_files).enumerate() {
            let resources = match loaded {
                Some(resources) => resources?,
                None => {
                    let base =
                        self.open_child(folder, entry, &entry_path(index), Kind::Kustomization)?;
                    let mut base_set = ResourceSet::default();
                    self.build_folder(&base, &mut base_set)?;
                    base_set.into_resources().collect()
                }
            };
            for resource in resources {
                set.append(resource)?;
            }
        }
        Ok(())
    }

    /// Opens the folder that an `entry` of `resources` or `components` names, and checks it for
    /// cycles, limits and the `expected` kind.
    fn open_child(
        &mut self,
        parent: &Folder,
        entry: &str,
        at: &FieldPath,
        expected: Kind,
    ) -> Result<Folder, Error> {
        let path = parent.resolve(entry);
        let shown = path.display();
        if !path.is_dir() {
            // This gives a more specific error if the path is missing or remote.
            parent.resolve_file(entry, at)?;
            return Err(parent.error(
                at,
                format!("{shown} is a file; name the Component's folder"),
            ));
        }
        let child = match Folder::open(&path, &parent.path_from_root(entry), parent.load_restrictor)
        {
            Ok(child) => child,
            Err(error) if has_kustomization(&path) => return Err(error),
            // The child has no file to point at, so point at the parent's entry.
            Err(error) => return Err(parent.error(at, error)),
        };
        self.folders_visited += 1;

        let message = if self
            .stack
            .iter()
            .any(|open| open.starts_with(&child.real_path))
        {
            format!("cycle detected: {shown} is or holds a kustomization that uses it")
        } else if self.folders_visited > MAX_FOLDERS || self.stack.len() > MAX_DEPTH {
            format!("a build may enter {MAX_FOLDERS} folders, {MAX_DEPTH} deep; split it")
        } else if child.spec.kind == expected {
            return Ok(child);
        } else if expected == Kind::Component {
            format!("expected kind 'Component' for {shown}; list it under `resources`")
        } else {
            format!("expected kind != 'Component' for {shown}; list it under `components`")
        };
        Err(parent.error(at, message))
    }
}

fn load_file(folder: &Folder, entry: &str, at: &FieldPath) -> Result<Vec<Resource>, Error> {
    let annotation: Arc<str> = yaml::write(&json!({"path": folder.path_from_root(entry)})).into();
    let objects = parse_objects(&folder.read_documents(entry, at)?)?;
    Ok(objects
        .into_iter()
        .map(|object| Resource::new(object, annotation.clone()))
        .collect())
}

/// Parses documents that hold objects or strategic merge patches, and skips empty ones.
fn parse_objects(documents: &[RawDocument]) -> Result<Vec<Item>, Error> {
    let parsed: Vec<_> = documents
        .par_iter()
        .map(|document| document.parse_for_kustomize().map(flatten_lists))
        .collect();
    let mut objects = Vec::new();
    for items in parsed {
        objects.extend(items?);
    }

    objects.retain(|item| !item.value.as_object().is_some_and(Map::is_empty));
    for item in &objects {
        require_kind_and_name(&item.value).map_err(|error| item.origin.error_at_line(&error))?;
    }
    Ok(objects)
}

fn require_kind_and_name(object: &Value) -> Result<(), FieldError> {
    if !object.is_object() {
        let message = format!("wanted an object, found {}", json::type_name(object));
        return Err(FieldError::new(&FieldPath::ROOT, message));
    }
    if object.kind().is_empty() {
        return Err(FieldError::new(&FieldPath::ROOT, "missing kind"));
    }
    let name = object.at(&["metadata", "name"]);
    if name.is_number() || name.is_boolean() {
        let at = FieldPath::from_keys(&["metadata", "name"]);
        return Err(FieldError::new(&at, "wanted a string; put it in quotes"));
    }
    if object.name().is_empty() {
        let message = format!("missing metadata.name in {}", object.kind());
        return Err(FieldError::new(&FieldPath::ROOT, message));
    }
    Ok(())
}

/// Converts every value of `metadata.<field>` to a string. `field` is `labels` or `annotations`.
fn stringify_metadata(object: &mut Value, field: &str) {
    let map = object
        .get_mut("metadata")
        .and_then(|metadata| metadata.get_mut(field));
    let Some(Value::Object(map)) = map else {
        return;
    };
    for value in map.values_mut().filter(|value| !value.is_string()) {
        *value = json::text(value).into();
    }
}

fn set_metadata(object: &mut Value, field: &str, value: impl Into<Value>) {
    object
        .map_mut(&["metadata"])
        .insert(field.into(), value.into());
}

fn non_empty_or<'a>(text: &'a str, fallback: &'a str) -> &'a str {
    if text.is_empty() { fallback } else { text }
}
