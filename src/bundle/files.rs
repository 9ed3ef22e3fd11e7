//! Which files a list of paths stands for.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use super::Error;

pub const STDIN: &str = "-";

/// Each file that is named, and the YAML and JSON files below each folder, by name. Hidden entries are passed
/// over: a mounted ConfigMap keeps a second copy of every file in one.
pub fn files_in(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>, Error> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    let is_manifest = |path: &Path| {
        path.extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known)))
    };
    let mut files = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        if path.to_string_lossy().contains("://") {
            return Err(Error::in_file(path, "lintel does not fetch URLs or Git repositories; give it a local copy"));
        }
        if !path.is_dir() {
            files.push(path.into());
            continue;
        }
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let entry = entry.map_err(|error| Error::in_file(path, error))?;
            files.extend((entry.file_type().is_file() && is_manifest(entry.path())).then(|| entry.into_path()));
        }
    }
    Ok(files)
}

pub fn text_of(file: &Path) -> Result<String, Error> {
    let text = if file == STDIN { io::read_to_string(io::stdin()) } else { std::fs::read_to_string(file) };
    text.map_err(|error| match error.kind() {
        ErrorKind::InvalidData => Error::in_file(file, "the file is not UTF-8; save it as UTF-8"),
        _ => Error::in_file(file, error),
    })
}

/// Differs whenever a file below some paths is added, removed or changed.
#[derive(Clone, PartialEq)]
pub struct Fingerprint(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl Fingerprint {
    pub fn of(paths: &[impl AsRef<Path>]) -> Self {
        let stamp = |file: &Path| file.metadata().and_then(|found| Ok((found.modified()?, found.len()))).ok();
        Self(files_in(paths).unwrap_or_default().into_iter().map(|file| (file.clone(), stamp(&file))).collect())
    }
}
