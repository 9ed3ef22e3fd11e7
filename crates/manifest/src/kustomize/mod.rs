//! Renders a kustomization as kustomize does.

mod fields;
mod finish;
mod folder;
mod generators;
mod images;
mod patches;
mod references;
pub mod resource_set;
mod spec;
mod transformers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lintel_object::{FieldError, FieldPath, Fields, MAX_DEPTH, json, yaml};
use rayon::prelude::*;
use serde_json::{Value, json};

use self::folder::Folder;
pub use self::folder::{folder_of, is_component, is_in, paths_read_by};
use self::resource_set::{Resource, ResourceSet};
use self::spec::{BuildMetadata, Kind};
use crate::documents::unpacked;
use crate::origin::Piece;
use crate::{Error, Item, files};

/// Overlays that each use the next one twice double the work at every level.
const MAX_FOLDERS: usize = 20_000;

/// The objects of the kustomization in a folder.
pub fn render(path: &Path) -> Result<Vec<Item>, Error> {
    files::refuse_remote(path)?;
    let top = Folder::open(&folder_of(path).unwrap_or_else(|| path.into()), ".")?;
    let mut set = ResourceSet::default();
    let records_transformers = top
        .spec
        .build_metadata
        .contains(&BuildMetadata::TransformerAnnotations);
    Build {
        records_transformers,
        ..Build::default()
    }
    .gather(&top, &mut set)?;
    finish::finish(&top, set)
}

#[derive(Default)]
struct Build {
    /// The folders on the way from the top.
    open: Vec<PathBuf>,
    folders: usize,
    records_transformers: bool,
}

impl Build {
    /// Adds a folder's objects to `set`, and transforms all that is then in it.
    fn gather(&mut self, folder: &Folder, set: &mut ResourceSet) -> Result<(), Error> {
        self.open.push(folder.real_path.clone());
        let listed = |index| FieldPath::of(&["resources"]).index(index);
        let load = |(index, written): (usize, &String)| {
            (!folder.locate(written).is_dir()).then(|| load(folder, written, &listed(index)))
        };
        let files: Vec<_> = folder
            .spec
            .resources
            .par_iter()
            .enumerate()
            .map(load)
            .collect();
        for (index, (written, file)) in folder.spec.resources.iter().zip(files).enumerate() {
            let resources = match file {
                Some(loaded) => loaded?,
                None => {
                    let base = self.enter(folder, written, &listed(index))?;
                    let mut own = ResourceSet::default();
                    self.gather(&base, &mut own)?;
                    own.into_resources().collect()
                }
            };
            resources
                .into_iter()
                .try_for_each(|resource| set.append(resource))?;
        }
        generators::run(folder, set)?;
        for (index, written) in folder.spec.components.iter().enumerate() {
            let component = self.enter(
                folder,
                written,
                &FieldPath::of(&["components"]).index(index),
            )?;
            self.gather(&component, set)?;
        }
        self.open.pop();
        let ran = transformers::run(folder, set)?;
        if self.records_transformers {
            let ran: Vec<_> = ran.into_iter().map(|kind| folder.plugin(kind)).collect();
            for resource in set.iter_mut() {
                resource.transformed_by.extend_from_slice(&ran);
            }
        }
        Ok(())
    }

    /// The folder that an entry of `resources` or `components` names.
    fn enter(&mut self, from: &Folder, written: &str, at: &FieldPath) -> Result<Folder, Error> {
        let path = from.locate(written);
        if !path.is_dir() {
            from.file(written, at)?;
            return Err(from.error(
                at,
                format!("{} is a file; name the Component's folder", path.display()),
            ));
        }
        let folder = Folder::open(&path, &from.path_from_top(written));
        let folder = folder.map_err(|error| {
            if is_in(&path) {
                error
            } else {
                from.error(at, error)
            }
        })?;
        self.folders += 1;
        let is_listed_as_component = at.parent() == FieldPath::of(&["components"]);
        let fault = match folder.spec.kind {
            _ if self
                .open
                .iter()
                .any(|open| open.starts_with(&folder.real_path)) =>
            {
                format!(
                    "cycle detected: {} is or holds a kustomization that uses it",
                    path.display()
                )
            }
            _ if self.folders > MAX_FOLDERS || self.open.len() > MAX_DEPTH => {
                format!("a build may enter {MAX_FOLDERS} folders, {MAX_DEPTH} deep; split it")
            }
            Kind::Component if !is_listed_as_component => {
                format!(
                    "expected kind != 'Component' for {}; list it under `components`",
                    path.display()
                )
            }
            Kind::Kustomization if is_listed_as_component => {
                format!(
                    "expected kind 'Component' for {}; list it under `resources`",
                    path.display()
                )
            }
            _ => return Ok(folder),
        };
        Err(from.error(at, fault))
    }
}

fn load(folder: &Folder, written: &str, at: &FieldPath) -> Result<Vec<Resource>, Error> {
    let made_by: Arc<str> = yaml::write(&json!({"path": folder.path_from_top(written)})).into();
    let objects = objects(&folder.documents(written, at)?)?;
    Ok(objects
        .into_iter()
        .map(|object| Resource::new(object, made_by.clone()))
        .collect())
}

/// The objects, or the strategic merge patches, of some documents.
fn objects(pieces: &[Piece]) -> Result<Vec<Item>, Error> {
    let parsed: Vec<_> = pieces
        .par_iter()
        .map(|piece| piece.parse(|it| it.parse_strictly()).map(unpacked))
        .collect();
    let mut objects = Vec::new();
    for item in parsed
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .flatten()
    {
        let value = &item.value;
        let name = item.value.at(&["metadata", "name"]);
        let (at, fault) = match value.as_object() {
            Some(map) if map.is_empty() => continue,
            None => (
                FieldPath::ROOT,
                format!("wanted an object, found {}", json::shape(value)),
            ),
            _ if value.kind().is_empty() => (FieldPath::ROOT, "missing kind".into()),
            _ if name.is_number() || name.is_boolean() => (
                FieldPath::of(&["metadata", "name"]),
                "wanted a string; put it in quotes".into(),
            ),
            _ if value.name().is_empty() => (
                FieldPath::ROOT,
                format!("missing metadata.name in {}", value.kind()),
            ),
            _ => {
                objects.push(item);
                continue;
            }
        };
        return Err(item.origin.explain(&FieldError::new(&at, fault)));
    }
    Ok(objects)
}

/// Makes strings of all an object's `labels` or `annotations`.
fn as_texts(object: &mut Value, map: &str) {
    let entries = object
        .get_mut("metadata")
        .and_then(|metadata| metadata.get_mut(map)?.as_object_mut());
    for value in entries
        .into_iter()
        .flat_map(|map| map.values_mut())
        .filter(|value| !value.is_string())
    {
        *value = json::text(value).into();
    }
}
