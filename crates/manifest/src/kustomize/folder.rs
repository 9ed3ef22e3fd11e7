//! A folder that holds a kustomization, and the files that the kustomization may read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lintel_object::yaml::DuplicateKeys;
use lintel_object::{Fields, clean_path, yaml};
use serde_json::{Value, json};

use super::options::LoadRestrictor;
use super::setting::Setting;
use super::spec::{Kind, Spec};
use crate::files::real_path;
use crate::origin::RawDocument;
use crate::{Error, Item, Origin, read_text};

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// A folder with its parsed kustomization.
pub struct Folder {
    /// The path as it is shown to the user.
    pub path: PathBuf,
    /// The path with symbolic links resolved.
    pub real_path: PathBuf,
    /// The path relative to the root folder of the build, as it appears in annotations.
    from_root: String,
    file_name: &'static str,
    pub load_restrictor: LoadRestrictor,
    pub spec: Spec,
    pub origin: Origin,
}

fn kustomization_files(folder: &Path) -> impl Iterator<Item = &'static str> {
    FILE_NAMES
        .into_iter()
        .filter(|name| folder.join(name).is_file())
}

pub fn has_kustomization(folder: &Path) -> bool {
    kustomization_files(folder).next().is_some()
}

pub fn is_component(folder: &Path) -> bool {
    Folder::open(folder, ".", LoadRestrictor::default())
        .is_ok_and(|folder| folder.spec.kind == Kind::Component)
}

/// If `file` is a kustomization file, returns its folder.
pub fn kustomization_folder(file: &Path) -> Option<PathBuf> {
    let name = file.file_name()?;
    let is_kustomization = FILE_NAMES.iter().any(|known| name == *known) && file.is_file();
    is_kustomization.then(|| join_clean(file, ".."))
}

/// Joins two paths, and removes `.` and `..` without looking at the file system.
fn join_clean(path: &Path, relative: &str) -> PathBuf {
    clean_path(&path.join(relative).to_string_lossy()).into()
}

impl Folder {
    /// Reads the kustomization in `path`. `from_root` is that path relative to the root folder of
    /// the build.
    pub fn open(
        path: &Path,
        from_root: &str,
        load_restrictor: LoadRestrictor,
    ) -> Result<Self, Error> {
        let file_name = only_kustomization_file(path)?;
        let Item { value, origin } = read_only_document(&join_clean(path, file_name))?;
        let spec = Spec::parse(&value).map_err(|error| origin.error_at_line(&error))?;
        Ok(Self {
            path: path.into(),
            real_path: real_path(path),
            from_root: from_root.into(),
            file_name,
            load_restrictor,
            spec,
            origin,
        })
    }

    /// Returns a top-level field of the kustomization.
    pub fn setting(&self, field: &str) -> Setting<'_> {
        Setting::root(self, &self.origin).key(field)
    }

    /// Resolves a path in the kustomization. The result is based on the path that the user gave,
    /// unless a `..` after a symbolic link would make that point to the wrong place.
    pub fn resolve(&self, entry: &str) -> PathBuf {
        let short = join_clean(&self.path, entry);
        if entry.contains("..") && real_path(&short) != real_path(&self.path.join(entry)) {
            return join_clean(&self.real_path, entry);
        }
        short
    }

    /// Makes a path in the kustomization relative to the root folder of the build.
    pub fn path_from_root(&self, entry: &str) -> String {
        clean_path(&format!("{}/{entry}", self.from_root))
    }

    /// Returns the path of the kustomization file, relative to the root folder of the build.
    pub fn file_from_root(&self) -> String {
        self.path_from_root(self.file_name)
    }

    /// Returns the YAML that identifies one of this folder's generators or transformers in a
    /// `buildMetadata` annotation.
    pub fn plugin_annotation(&self, kind: &str) -> Arc<str> {
        plugin_annotation(&self.file_from_root(), &json!({"kind": kind}))
    }
}

/// Returns the YAML that identifies a built-in `plugin` that is configured in `file`.
pub fn plugin_annotation(file: &str, plugin: &Value) -> Arc<str> {
    let mut identity = json!({"apiVersion": "builtin", "kind": plugin.kind()});
    for field in ["name", "namespace"] {
        let text = plugin.text(&["metadata", field]);
        if !text.is_empty() {
            identity.map_mut(&[]).insert(field.into(), text.into());
        }
    }
    // Written one by one, because kustomize does not sort these two keys.
    let file = yaml::write(&json!({"configuredIn": file}));
    (file + &yaml::write(&json!({"configuredBy": identity}))).into()
}

/// Returns the name of the kustomization file in `folder`. There must be exactly one.
fn only_kustomization_file(folder: &Path) -> Result<&'static str, Error> {
    let names: Vec<_> = kustomization_files(folder).collect();
    let message = match names.as_slice() {
        [name] => return Ok(name),
        [] if folder.is_dir() => "there is no kustomization.yaml in this folder".to_owned(),
        [] => "there is no such folder".to_owned(),
        _ => format!("found {}; keep only one", names.join(" and ")),
    };
    Err(Error::in_file(folder, message))
}

/// Parses a kustomization file, which may have only one document that is not empty.
fn read_only_document(file: &Path) -> Result<Item, Error> {
    let mut documents = RawDocument::split(&file.to_string_lossy(), read_text(file)?)
        .iter()
        .map(|document| document.parse(DuplicateKeys::Reject))
        .collect::<Result<Vec<_>, _>>()?;
    // Move the empty documents to the end.
    documents.sort_by_key(|document| document.value.is_null());

    let mut documents = documents.into_iter();
    let first = documents
        .next()
        .ok_or_else(|| Error::in_file(file, "the file is empty"))?;
    if let Some(second) = documents.find(|document| !document.value.is_null()) {
        return Err(second.origin.root_error("a kustomization is one document"));
    }
    Ok(first)
}
