//! Reads manifests, policies and kustomizations from files, and remembers the line of every field.
//!
//! ```text
//! paths --files.rs--+--> files ------------------------+--documents.rs--> Items
//!                   +--> kustomizations --kustomize/ --+
//!
//! Items --policies.rs--> compiled policies
//! ```
//!
//! Each [`Item`] carries an [`Origin`] (`origin.rs`), which maps a field path to a file and line.
//! `sources.rs` keeps the source documents of compiled policies.

mod documents;
mod files;
mod kustomize;
mod origin;
mod policies;
mod sources;

use std::path::Path;

use lintel_object::yaml::DuplicateKeys;
use serde_json::Value;

pub use self::documents::Documents;
pub use self::files::{Fingerprint, STDIN, read_text};
pub use self::kustomize::{KustomizeCommand, KustomizeOptions, LoadRestrictor, render};
pub use self::origin::{Error, Location, Origin};
pub use self::policies::Policies;
pub use self::sources::{PolicySources, SourceNode};

/// A parsed document, or an item of a List, with its origin.
#[derive(Clone)]
pub struct Item {
    pub value: Value,
    pub origin: Origin,
}

/// The result of reading some inputs, with warnings about anything that was skipped.
pub struct Bundle<T = Item> {
    pub items: Vec<T>,
    pub warnings: Vec<Error>,
}

/// Reads every document in the given files and folders, in order. Empty documents are dropped, and
/// Lists are replaced by their items.
pub fn read(paths: &[impl AsRef<Path>], duplicates: DuplicateKeys) -> Result<Bundle, Error> {
    Documents::read(paths)?.into_items(duplicates)
}

/// Like [`read`], but for text in memory. `name` is the file name for error messages.
pub fn parse(name: &str, text: String, duplicates: DuplicateKeys) -> Result<Vec<Item>, Error> {
    let mut documents = Documents::default();
    documents.add(name, text);
    Ok(documents.into_items(duplicates)?.items)
}

/// Like [`read`], but validates `apiVersion` and `kind`, and skips documents that have neither.
pub fn read_objects(paths: &[impl AsRef<Path>]) -> Result<Bundle, Error> {
    Documents::read(paths)?.map_objects(|objects| objects)
}
