//! Expands the paths on a command line into the files and kustomizations to read.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use crate::{Error, kustomize};

/// The path that means standard input.
pub const STDIN: &str = "-";

const REMOTE_NOT_SUPPORTED: &str = "lintel does not fetch URLs here; give it a local copy";

/// Something to read, found at or below one of the given paths.
pub enum Input {
    File(PathBuf),
    /// A folder with a kustomization.
    Kustomization(PathBuf),
    /// A folder with a kustomize Component, which is skipped with a warning.
    UnusedComponent(PathBuf),
}

impl Input {
    fn path(&self) -> &Path {
        let (Self::File(path) | Self::Kustomization(path) | Self::UnusedComponent(path)) = self;
        path
    }
}

/// Returns the inputs for `paths`. Anything that one of the kustomizations reads, such as its base,
/// is left out so that it is not read twice.
pub fn find_inputs(paths: &[impl AsRef<Path>]) -> Result<Vec<Input>, Error> {
    let mut inputs = walk_paths(paths)?;

    let mut read_by_kustomizations = HashSet::new();
    for input in &inputs {
        let Input::Kustomization(folder) = input else {
            continue;
        };
        let read: HashSet<_> = kustomize::paths_read_by(folder)
            .iter()
            .map(|path| real_path(path))
            .collect();
        // A kustomization that reads itself must not be left out. Rendering it reports the cycle.
        if read.contains(&real_path(folder)) {
            return Ok(vec![Input::Kustomization(folder.clone())]);
        }
        read_by_kustomizations.extend(read);
    }

    if !read_by_kustomizations.is_empty() {
        inputs.retain(|input| !read_by_kustomizations.contains(&real_path(input.path())));
    }
    Ok(inputs)
}

/// Resolves symbolic links and `..`. A path that does not exist is returned unchanged.
pub fn real_path(path: &Path) -> PathBuf {
    Path::new(".")
        .join(path)
        .canonicalize()
        .unwrap_or_else(|_| path.into())
}

fn walk_paths(paths: &[impl AsRef<Path>]) -> Result<Vec<Input>, Error> {
    let mut inputs = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        reject_remote(path)?;
        if path.is_dir() {
            walk_folder(path, &mut inputs)?;
        } else if let Some(folder) = kustomize::kustomization_folder(path) {
            inputs.push(Input::Kustomization(folder));
        } else {
            inputs.push(Input::File(path.into()));
        }
    }
    Ok(inputs)
}

/// Collects the kustomizations and the other YAML and JSON files below `folder`, sorted by name.
/// Hidden entries are skipped, because a mounted ConfigMap keeps a second copy of every file in a
/// hidden folder.
fn walk_folder(folder: &Path, inputs: &mut Vec<Input>) -> Result<(), Error> {
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
    };
    let mut entries = WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_visible);

    while let Some(entry) = entries.next() {
        let entry = entry.map_err(|error| Error::in_file(folder, error))?;
        if entry.file_type().is_dir() && kustomize::has_kustomization(entry.path()) {
            entries.skip_current_dir();
            if entry.depth() > 0 && kustomize::is_component(entry.path()) {
                inputs.push(Input::UnusedComponent(entry.into_path()));
            } else {
                inputs.push(Input::Kustomization(entry.into_path()));
            }
        } else if entry.file_type().is_file() && has_manifest_extension(entry.path()) {
            inputs.push(Input::File(entry.into_path()));
        }
    }
    Ok(())
}

fn has_manifest_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

pub fn reject_remote(path: &Path) -> Result<(), Error> {
    if path.to_string_lossy().contains("://") {
        return Err(Error::in_file(path, REMOTE_NOT_SUPPORTED));
    }
    Ok(())
}

/// Reads a UTF-8 file, or standard input if the path is [`STDIN`].
pub fn read_text(file: &Path) -> Result<String, Error> {
    let text = if file == STDIN {
        io::read_to_string(io::stdin())
    } else {
        std::fs::read_to_string(file)
    };
    text.map_err(|error| match error.kind() {
        ErrorKind::InvalidData => Error::in_file(file, "the file is not UTF-8; save it as UTF-8"),
        _ => Error::in_file(file, error),
    })
}

/// A snapshot of file metadata, for detecting changes. It changes whenever an input file, or a file
/// that a kustomization reads, is added, removed or modified.
#[derive(Clone, PartialEq)]
pub struct Fingerprint(Vec<FileState>);

#[derive(Clone, PartialEq)]
struct FileState {
    path: PathBuf,
    /// `None` if the file is missing or its metadata cannot be read.
    version: Option<FileVersion>,
}

#[derive(Clone, PartialEq)]
struct FileVersion {
    modified: SystemTime,
    size_bytes: u64,
}

impl Fingerprint {
    pub fn from_paths(paths: &[impl AsRef<Path>]) -> Self {
        let mut files = Vec::new();
        for input in walk_paths(paths).unwrap_or_default() {
            match input {
                Input::Kustomization(folder) => files.extend(kustomize::paths_read_by(&folder)),
                Input::File(path) | Input::UnusedComponent(path) => files.push(path),
            }
        }
        // A folder's modification time also changes for files that are not inputs.
        files.retain(|path| !path.is_dir());
        Self(files.into_iter().map(FileState::read).collect())
    }
}

impl FileState {
    fn read(path: PathBuf) -> Self {
        let version = path.metadata().ok().and_then(|metadata| {
            Some(FileVersion {
                modified: metadata.modified().ok()?,
                size_bytes: metadata.len(),
            })
        });
        Self { path, version }
    }
}
