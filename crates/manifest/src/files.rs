//! Which files a list of paths stands for.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use crate::{Error, kustomize};

pub const STDIN: &str = "-";

pub enum Input {
    File(PathBuf),
    /// Its folder.
    Kustomization(PathBuf),
    UnusedComponent(PathBuf),
}

/// What to read for some paths. What a kustomization among them reads, such as its base, is left to
/// it.
pub fn inputs(paths: &[impl AsRef<Path>]) -> Result<Vec<Input>, Error> {
    let mut inputs = found_in(paths)?;
    let folders = inputs.iter().filter_map(|it| {
        if let Input::Kustomization(folder) = it {
            Some(folder)
        } else {
            None
        }
    });
    let mut taken = HashSet::new();
    for folder in folders {
        let read: HashSet<_> = kustomize::paths_read_by(folder)
            .iter()
            .map(|path| real(path))
            .collect();
        // One that reads itself must stay, to be refused.
        if read.contains(&real(folder)) {
            return Ok(vec![Input::Kustomization(folder.clone())]);
        }
        taken.extend(read);
    }
    if !taken.is_empty() {
        inputs.retain(|input| !taken.contains(&real(input.path())));
    }
    Ok(inputs)
}

impl Input {
    fn path(&self) -> &Path {
        let (Self::File(path) | Self::Kustomization(path) | Self::UnusedComponent(path)) = self;
        path
    }
}

/// Without links and `..`, if it exists.
pub fn real(path: &Path) -> PathBuf {
    Path::new(".")
        .join(path)
        .canonicalize()
        .unwrap_or_else(|_| path.into())
}

/// Each file that is named, and the kustomizations and the other YAML and JSON files below each
/// folder, by name. Hidden entries are passed over: a mounted ConfigMap keeps a second copy of
/// every file in one.
fn found_in(paths: &[impl AsRef<Path>]) -> Result<Vec<Input>, Error> {
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
    };
    let is_manifest = |path: &Path| {
        path.extension().is_some_and(|it| {
            ["yaml", "yml", "json"]
                .iter()
                .any(|known| it.eq_ignore_ascii_case(known))
        })
    };
    let mut inputs = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        refuse_remote(path)?;
        if !path.is_dir() {
            inputs.push(
                kustomize::folder_of(path)
                    .map_or_else(|| Input::File(path.into()), Input::Kustomization),
            );
            continue;
        }
        let mut entries = WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_visible);
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|error| Error::in_file(path, error))?;
            if entry.file_type().is_dir() && kustomize::is_in(entry.path()) {
                entries.skip_current_dir();
                let is_part = entry.depth() > 0 && kustomize::is_component(entry.path());
                inputs.push(if is_part {
                    Input::UnusedComponent
                } else {
                    Input::Kustomization
                }(entry.into_path()));
            } else if entry.file_type().is_file() && is_manifest(entry.path()) {
                inputs.push(Input::File(entry.into_path()));
            }
        }
    }
    Ok(inputs)
}

pub const NO_FETCHING: &str =
    "lintel does not fetch URLs or Git repositories; give it a local copy";

pub fn refuse_remote(path: &Path) -> Result<(), Error> {
    if path.to_string_lossy().contains("://") {
        Err(Error::in_file(path, NO_FETCHING))
    } else {
        Ok(())
    }
}

pub fn text_of(file: &Path) -> Result<String, Error> {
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

/// Differs whenever a file below some paths, or one that a kustomization there reads, is added,
/// removed or changed.
#[derive(Clone, PartialEq)]
pub struct Fingerprint(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl Fingerprint {
    pub fn of(paths: &[impl AsRef<Path>]) -> Self {
        let stamp = |file: &Path| {
            file.metadata()
                .and_then(|found| Ok((found.modified()?, found.len())))
                .ok()
        };
        let files = found_in(paths)
            .unwrap_or_default()
            .into_iter()
            .flat_map(|input| match input {
                Input::Kustomization(folder) => kustomize::paths_read_by(&folder),
                Input::File(path) | Input::UnusedComponent(path) => vec![path],
            });
        // A folder's own stamp also moves for files that nothing reads.
        Self(
            files
                .filter(|path| !path.is_dir())
                .map(|file| (file.clone(), stamp(&file)))
                .collect(),
        )
    }
}
