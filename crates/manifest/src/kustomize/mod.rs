//! Renders a kustomization as `kustomize build` does.
//!
//! For each folder (`folder.rs`, `spec.rs`, `setting.rs`), this file does the following to a set of
//! objects (`resource_set.rs`):
//!
//! 1. loads `resources`, building each base recursively;
//! 2. adds `configurations` (`configuration.rs`) to the default field specs (`fields.rs`);
//! 3. runs the generators (`generators.rs`);
//! 4. builds `components` into the same set;
//! 5. runs the transformers (`transformers.rs`);
//! 6. declares `vars` (`vars.rs`).
//!
//! `plugins.rs` runs the same generators and transformers from files of their own. `finish.rs` then
//! runs once, and calls `references.rs` to update references to renamed objects. A tree that needs
//! more than this goes to `external.rs`, if the user has asked for that.

mod budget;
mod configuration;
mod dotted_path;
mod external;
mod field_spec;
mod fields;
mod finish;
mod folder;
mod generators;
mod images;
mod inputs;
mod labels;
mod names;
mod options;
mod order;
mod patches;
mod plugins;
mod references;
mod replacements;
mod resource_set;
mod selection;
mod setting;
mod spec;
mod transformers;
mod value_add;
mod vars;

use std::path::{Path, PathBuf};

use lintel_object::{FieldError, FieldPath, Fields, MAX_DEPTH, json};
use rayon::prelude::*;
use serde_json::{Map, Value};

use self::budget::Budget;
use self::configuration::GatheredConfiguration;
use self::folder::Folder;
pub use self::folder::{has_kustomization, is_component, kustomization_folder};
pub use self::inputs::paths_read_by;
pub use self::options::{KustomizeCommand, KustomizeOptions, LoadRestrictor};
use self::resource_set::{Provenance, Resource, ResourceSet};
use self::setting::{Setting, is_inline};
use self::spec::{BuildMetadata, Kind};
use self::vars::Vars;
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
    let mut gathered = Gathered::default();
    build.build_folder(&root, &mut gathered)?;
    finish::finish(&root, gathered, &mut build.budget)
}

/// What a folder has gathered, and passes on to the folder that uses it.
#[derive(Default)]
struct Gathered {
    set: ResourceSet,
    configuration: GatheredConfiguration,
    vars: Vars,
}

impl Gathered {
    /// Adds all that the base at `at` has gathered.
    fn append(&mut self, base: Self, at: &Setting) -> Result<(), Error> {
        for resource in base.set.into_resources() {
            self.set.append(resource)?;
        }
        self.configuration
            .append(base.configuration)
            .map_err(|error| at.error(error))?;
        self.vars.append(base.vars)
    }
}

/// The state of one build, shared by all of its folders.
#[derive(Default)]
struct Build {
    /// The real paths of the folders that are being built, outermost first.
    stack: Vec<PathBuf>,
    folders_visited: usize,
    budget: Budget,
    /// Whether `buildMetadata` includes `transformerAnnotations`.
    records_transformers: bool,
}

impl Build {
    /// Adds a folder's objects to `gathered`, and then runs its transformers on all that is there.
    fn build_folder(&mut self, folder: &Folder, gathered: &mut Gathered) -> Result<(), Error> {
        let spec = &folder.spec;
        spec.reject_unsupported()
            .map_err(|error| folder.origin.needs_kustomize_error(&error))?;
        self.stack.push(folder.real_path.clone());

        let resources = folder.setting("resources").items(&spec.resources);
        let bases = folder.setting("bases").items(&spec.bases);
        self.add_resources(resources.chain(bases).collect(), gathered)?;
        gathered.configuration.add_folder(folder)?;

        generators::run(folder, &mut gathered.set)?;
        for plugin in self.load_plugins(&spec.generators, &folder.setting("generators"))? {
            plugins::generate(folder, &plugin, &mut gathered.set)?;
        }
        for (entry, at) in folder.setting("components").items(&spec.components) {
            let component = self.open_child(entry, &at, Kind::Component)?;
            self.build_folder(&component, gathered)?;
        }
        self.transform(folder, gathered)?;
        gathered.vars.declare(folder, &mut gathered.set)?;

        self.stack.pop();
        Ok(())
    }

    /// Runs the transformers that the fields of the kustomization stand for, and then those that
    /// its `transformers` lists.
    fn transform(&mut self, folder: &Folder, gathered: &mut Gathered) -> Result<(), Error> {
        let Gathered {
            set, configuration, ..
        } = gathered;
        let plugins =
            self.load_plugins(&folder.spec.transformers, &folder.setting("transformers"))?;
        let kinds = transformers::run(folder, configuration.fields(), set, &mut self.budget)?;
        for plugin in &plugins {
            plugins::transform(folder, plugin, set, &mut self.budget)?;
        }

        if self.records_transformers {
            let annotations: Vec<_> = kinds
                .into_iter()
                .map(|kind| folder.plugin_annotation(kind))
                .chain(plugins.iter().map(plugins::annotation))
                .collect();
            for resource in set.iter_mut() {
                resource
                    .transformer_annotations
                    .extend_from_slice(&annotations);
            }
        }
        Ok(())
    }

    /// Returns the objects that the `entries` of `generators` or `transformers` give. As in
    /// kustomize, the inline ones come first.
    fn load_plugins(&mut self, entries: &[String], at: &Setting) -> Result<Vec<Resource>, Error> {
        let (inline, paths): (Vec<_>, _) =
            at.items(entries).partition(|(entry, _)| is_inline(entry));
        let mut gathered = Gathered::default();
        for (entry, at) in inline {
            for plugin in parse_resources(&at.inline_documents(entry), at.folder.file_from_root())?
            {
                gathered.set.append(plugin)?;
            }
        }
        self.add_resources(paths, &mut gathered)?;
        Ok(gathered.set.into_resources().collect())
    }

    /// Adds files and folders in order. The files are first loaded in parallel.
    fn add_resources(
        &mut self,
        entries: Vec<(&String, Setting)>,
        gathered: &mut Gathered,
    ) -> Result<(), Error> {
        let loaded_files: Vec<_> = entries
            .par_iter()
            .map(|(entry, at)| {
                let is_base = at.folder.resolve(entry).is_dir();
                (!is_base).then(|| load_file(entry, at))
            })
            .collect();

        for ((entry, at), loaded) in entries.into_iter().zip(loaded_files) {
            if let Some(resources) = loaded {
                for resource in resources? {
                    gathered.set.append(resource)?;
                }
            } else {
                let base = self.open_child(entry, &at, Kind::Kustomization)?;
                let mut from_base = Gathered::default();
                self.build_folder(&base, &mut from_base)?;
                gathered.append(from_base, &at)?;
            }
        }
        Ok(())
    }

    /// Opens the folder that `entry` names, and checks it for cycles, limits and the `expected`
    /// kind.
    fn open_child(&mut self, entry: &str, at: &Setting, expected: Kind) -> Result<Folder, Error> {
        let parent = at.folder;
        let path = parent.resolve(entry);
        let shown = path.display();
        if !path.is_dir() {
            // This gives a more specific error if the path is missing or remote.
            at.resolve_file(entry)?;
            return Err(at.error(format!("{shown} is a file; name the Component's folder")));
        }
        let child = match Folder::open(&path, &parent.path_from_root(entry), parent.load_restrictor)
        {
            Ok(child) => child,
            Err(error) if has_kustomization(&path) => return Err(error),
            // The child has no file to point at, so point at the parent's entry.
            Err(error) => return Err(at.error(error)),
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
        Err(at.error(message))
    }
}

fn load_file(entry: &str, at: &Setting) -> Result<Vec<Resource>, Error> {
    parse_resources(&at.read_documents(entry)?, at.folder.path_from_root(entry))
}

/// Parses the documents of `file`, which is relative to the root folder of the build.
fn parse_resources(documents: &[RawDocument], file: String) -> Result<Vec<Resource>, Error> {
    let provenance = Provenance::File(file.into());
    Ok(parse_objects(documents)?
        .into_iter()
        .map(|object| Resource::new(object, provenance.clone()))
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

/// Whether a value is null, an empty map or an empty list.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => false,
    }
}

fn is_scalar(value: &Value) -> bool {
    !value.is_object() && !value.is_array()
}

fn non_empty_or<'a>(text: &'a str, fallback: &'a str) -> &'a str {
    if text.is_empty() { fallback } else { text }
}
