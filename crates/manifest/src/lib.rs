//! Files, folders and kustomizations into objects that know where they came from.

mod documents;
mod files;
mod kustomize;
mod origin;
mod policies;
mod sources;

use std::path::Path;

use lintel_object::yaml::Repeats;
use serde_json::Value;

pub use self::documents::Documents;
pub use self::files::{Fingerprint, STDIN, text_of};
pub use self::kustomize::render;
pub use self::origin::{Error, Origin, Place};
pub use self::policies::{Policies, read_policies, read_served_policies};
pub use self::sources::{PolicySources, SourceNode};

#[derive(Clone)]
pub struct Item {
    pub value: Value,
    pub origin: Origin,
}

/// What was read, and what was passed over that the user should hear of.
pub struct Bundle<T = Item> {
    pub items: Vec<T>,
    pub warnings: Vec<Error>,
}

/// Every document of the files and folders, in order. Empty ones are dropped and Lists unpacked.
pub fn read(paths: &[impl AsRef<Path>], repeats: Repeats) -> Result<Bundle, Error> {
    Documents::read(paths)?.items(repeats)
}

pub fn parse(name: &str, text: String, repeats: Repeats) -> Result<Vec<Item>, Error> {
    let mut documents = Documents::default();
    documents.add(name, text);
    Ok(documents.items(repeats)?.items)
}

pub fn read_objects(paths: &[impl AsRef<Path>]) -> Result<Bundle, Error> {
    Documents::read(paths)?.objects(|objects| objects)
}
