//! A field of a kustomization, or of a file that configures one. Errors and edits point at it, and
//! the paths in it are resolved from it.

use std::fmt::Display;
use std::path::PathBuf;

use lintel_object::decode::{Strictness, decode_with};
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldError, FieldPath, Step};
use serde::Deserialize;
use serde_json::Value;

use super::folder::Folder;
use super::options::LoadRestrictor;
use super::spec::RUN_KUSTOMIZE;
use crate::origin::RawDocument;
use crate::{Error, Item, Origin, read_text};

/// The place of a field.
#[derive(Clone)]
pub struct Setting<'a> {
    /// The folder whose kustomization uses the field. Paths are relative to it, even if the field is in a file elsewhere.
    pub folder: &'a Folder,
    document: &'a Origin,
    path: FieldPath,
}

impl<'a> Setting<'a> {
    pub fn root(folder: &'a Folder, document: &'a Origin) -> Self {
        Self {
            folder,
            document,
            path: FieldPath::ROOT,
        }
    }

    pub fn key(&self, key: &str) -> Self {
        Self {
            path: self.path.key(key),
            ..*self
        }
    }

    pub fn index(&self, index: usize) -> Self {
        Self {
            path: self.path.index(index),
            ..*self
        }
    }

    /// Pairs each of `items`, which is the value of this field, with its place.
    pub fn items<'i, T>(
        &self,
        items: &'i [T],
    ) -> impl Iterator<Item = (&'i T, Self)> + use<'a, 'i, T> {
        let list = self.clone();
        items
            .iter()
            .enumerate()
            .map(move |(index, item)| (item, list.index(index)))
    }

    pub fn origin(&self) -> Origin {
        self.document.at(&self.path)
    }

    pub fn error(&self, message: impl Display) -> Error {
        self.document
            .error_at_line(&FieldError::new(&self.path, message))
    }

    /// Builds the error for a field that only kustomize can render.
    pub fn needs_kustomize(&self, message: impl Display, help: &str) -> Error {
        self.document
            .needs_kustomize_error(&FieldError::new(&self.path, message).help(help))
    }

    /// Deserializes `value`, which is the value of this field.
    pub fn decode<'v, T: Deserialize<'v>>(
        &self,
        value: &'v Value,
        strictness: Strictness,
    ) -> Result<T, Error> {
        decode_with(value, &self.path, strictness)
            .map_err(|error| self.document.error_at_line(&error))
    }

    /// Resolves the file that this field names, if the load restrictor allows it.
    pub fn resolve_file(&self, entry: &str) -> Result<PathBuf, Error> {
        let folder = self.folder;
        let path = folder.resolve(entry);
        let shown = path.display();
        let message = match path.canonicalize() {
            Err(_) if looks_remote(entry) => {
                let message = format!("{entry}: lintel does not fetch URLs or Git repositories");
                return Err(self.needs_kustomize(message, RUN_KUSTOMIZE));
            }
            Err(error) => format!("cannot read {shown}: {error}"),
            Ok(real) if !real.is_file() => format!("{shown} is not a file"),
            Ok(_) if folder.load_restrictor == LoadRestrictor::None => return Ok(path),
            Ok(real) if !real.starts_with(&folder.real_path) => format!(
                "{shown} is not in or below {}; move it there, name a folder with a \
                 kustomization, or add `--load-restrictor LoadRestrictionsNone`",
                folder.path.display()
            ),
            Ok(_) => return Ok(path),
        };
        Err(self.error(message))
    }

    /// Returns the documents of the file that this field names.
    pub fn read_documents(&self, entry: &str) -> Result<Vec<RawDocument>, Error> {
        let file = self.resolve_file(entry)?;
        Ok(RawDocument::split(
            &file.to_string_lossy(),
            read_text(&file)?,
        ))
    }

    /// Parses the first document that is not empty in the file that this field names.
    pub fn read_first_document(&self, entry: &str) -> Result<Option<Item>, Error> {
        first_document(&self.read_documents(entry)?)
    }

    /// Returns the documents in `text`, which is the value of this field.
    pub fn inline_documents(&self, text: &str) -> Vec<RawDocument> {
        let mut start = self.document.locate(&self.path);
        // A block scalar starts on the line after its key. As an item of a list, it has no key.
        if text.contains('\n') && matches!(self.path.steps().last(), Some(Step::Key(_))) {
            start.line += 1;
        }
        RawDocument::split_embedded(&start, text.into())
    }
}

/// Parses the first of `documents` that is not empty.
pub fn first_document(documents: &[RawDocument]) -> Result<Option<Item>, Error> {
    for document in documents {
        let item = document.parse(DuplicateKeys::Reject)?;
        if !item.value.is_null() {
            return Ok(Some(item));
        }
    }
    Ok(None)
}

/// Whether an entry that may be a path or YAML text is the latter.
pub fn is_inline(entry: &str) -> bool {
    entry.trim().contains('\n') || entry.trim_start().starts_with('{')
}

/// Whether kustomize would probably treat `entry` as a URL or a Git repository.
fn looks_remote(entry: &str) -> bool {
    let host = entry.split('/').next().unwrap_or_default();
    ["://", "?ref=", "?version=", ".git/"]
        .iter()
        .any(|marker| entry.contains(marker))
        || host.starts_with("git@")
        || ["github.com", "gitlab.com", "bitbucket.org"].contains(&host)
}
