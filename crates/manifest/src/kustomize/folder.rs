//! A folder with a kustomization, and the files that it may read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lintel_object::yaml::Repeats;
use lintel_object::{FieldError, FieldPath, clean_path, yaml};

use super::spec::{Kind, Spec};
use crate::files::{NO_FETCHING, real};
use crate::origin::Piece;
use crate::{Error, Item, Origin, text_of};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub struct Folder {
    /// As the user would write it.
    pub path: PathBuf,
    pub real_path: PathBuf,
    /// From the folder that is being built, as annotations name it.
    pub from_top: String,
    file_name: &'static str,
    pub spec: Spec,
    pub origin: Origin,
}

fn file_names(folder: &Path) -> impl Iterator<Item = &'static str> {
    FILE_NAMES
        .into_iter()
        .filter(|name| folder.join(name).is_file())
}

pub fn is_in(folder: &Path) -> bool {
    file_names(folder).next().is_some()
}

pub fn is_component(folder: &Path) -> bool {
    Folder::open(folder, ".").is_ok_and(|folder| folder.spec.kind == Kind::Component)
}

/// The folder of `file`, if that is a kustomization.
pub fn folder_of(file: &Path) -> Option<PathBuf> {
    let is_one = file
        .file_name()
        .is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
        && file.is_file();
    is_one.then(|| beside(file, ".."))
}

/// The files and folders that rendering `folder` would read, whether or not they exist.
pub fn paths_read_by(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut waiting = vec![folder.to_owned()];
    let mut seen = HashSet::from([real(folder)]);
    while let Some(folder) = waiting.pop() {
        paths.extend(FILE_NAMES.map(|name| folder.join(name)));
        let Ok(opened) = Folder::open(&folder, ".") else {
            continue;
        };
        for path in opened.spec.paths().map(|written| opened.locate(written)) {
            waiting.extend((path.is_dir() && seen.insert(real(&path))).then(|| path.clone()));
            paths.push(path);
        }
    }
    paths
}

fn beside(path: &Path, relative: &str) -> PathBuf {
    clean_path(&path.join(relative).to_string_lossy()).into()
}

impl Folder {
    pub fn open(path: &Path, from_top: &str) -> Result<Self, Error> {
        let file_name = match *file_names(path).collect::<Vec<_>>() {
            [only] => only,
            [] if path.is_dir() => {
                return Err(Error::in_file(
                    path,
                    "there is no kustomization.yaml in this folder",
                ));
            }
            [] => return Err(Error::in_file(path, "there is no such folder")),
            ref names => {
                return Err(Error::in_file(
                    path,
                    format!("found {}; keep only one", names.join(" and ")),
                ));
            }
        };
        let file = beside(path, file_name);
        let pieces = Piece::all(&file.to_string_lossy(), text_of(&file)?);
        let documents = pieces
            .iter()
            .map(|piece| piece.parse(|document| document.parse(Repeats::Refused)));
        let mut documents = documents.collect::<Result<Vec<_>, _>>()?;
        documents.sort_by_key(|document| document.value.is_null());
        let mut documents = documents.into_iter();
        let Item { value, origin } = documents
            .next()
            .ok_or_else(|| Error::in_file(&file, "the file is empty"))?;
        if let Some(second) = documents.find(|document| !document.value.is_null()) {
            return Err(second.origin.explain(&FieldError::new(
                &FieldPath::ROOT,
                "a kustomization is one document",
            )));
        }
        let spec = Spec::read(&value).map_err(|error| origin.explain(&error))?;
        Ok(Self {
            path: path.into(),
            real_path: real(path),
            from_top: from_top.into(),
            file_name,
            spec,
            origin,
        })
    }

    pub fn error(&self, at: &FieldPath, message: impl std::fmt::Display) -> Error {
        self.origin.explain(&FieldError::new(at, message))
    }

    /// The short path for something that it names, unless a link on the way makes that another
    /// place.
    pub fn locate(&self, written: &str) -> PathBuf {
        let short = beside(&self.path, written);
        let is_true = !written.contains("..") || real(&short) == real(&self.path.join(written));
        if is_true {
            short
        } else {
            beside(&self.real_path, written)
        }
    }

    pub fn path_from_top(&self, written: &str) -> String {
        clean_path(&format!("{}/{written}", self.from_top))
    }

    /// A file that the field at `at` names. It must be inside the folder, so that a base reads
    /// nothing of its user's.
    pub fn file(&self, written: &str, at: &FieldPath) -> Result<PathBuf, Error> {
        let path = self.locate(written);
        let host = written.split('/').next().unwrap_or_default();
        let looks_remote = written.contains("://")
            || ["?ref=", "?version=", ".git/"]
                .iter()
                .any(|mark| written.contains(mark))
            || host.starts_with("git@")
            || ["github.com", "gitlab.com", "bitbucket.org"].contains(&host);
        match path.canonicalize() {
            Err(_) if looks_remote => Err(self.error(at, format!("{written}: {NO_FETCHING}"))),
            Err(error) => Err(self.error(at, format!("cannot read {}: {error}", path.display()))),
            Ok(found) if !found.is_file() => Err(self.error(at, format!("{} is not a file", path.display()))),
            Ok(found) if !found.starts_with(&self.real_path) => Err(self.error(
                at,
                format!(
                    "{} is not in or below {}; move it there, or give its folder a kustomization and name that",
                    path.display(),
                    self.path.display()
                ),
            )),
            Ok(_) => Ok(path),
        }
    }

    pub fn documents(&self, written: &str, at: &FieldPath) -> Result<Vec<Piece>, Error> {
        let file = self.file(written, at)?;
        Ok(Piece::all(&file.to_string_lossy(), text_of(&file)?))
    }

    /// How annotations name one of its generators or transformers.
    pub fn plugin(&self, kind: &str) -> Arc<str> {
        let file =
            yaml::write(&serde_json::json!({"configuredIn": self.path_from_top(self.file_name)}));
        format!("{file}configuredBy:\n  apiVersion: builtin\n  kind: {kind}\n").into()
    }
}
