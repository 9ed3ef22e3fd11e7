//! Lists what a kustomization reads, without rendering it. A command then reads no file twice, and
//! the server notices when one changes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::folder::{FILE_NAMES, Folder};
use super::options::LoadRestrictor;
use super::{Build, plugins};
use crate::files::real_path;

/// Returns the files and folders that rendering `folder` would read, whether or not they exist.
pub fn paths_read_by(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut pending = vec![folder.to_owned()];
    let mut seen = HashSet::from([real_path(folder)]);
    let mut build = Build::default();
    while let Some(folder) = pending.pop() {
        paths.extend(FILE_NAMES.map(|name| folder.join(name)));
        // The list has to be complete under either restrictor.
        let Ok(opened) = Folder::open(&folder, ".", LoadRestrictor::None) else {
            continue;
        };
        for entry in opened.spec.paths() {
            let path = opened.resolve(entry);
            if path.is_dir() && seen.insert(real_path(&path)) {
                pending.push(path.clone());
            }
            paths.push(path);
        }
        paths.extend(paths_read_by_plugins(&opened, &mut build));
    }
    paths
}

/// Plugins that cannot be loaded are left out. Rendering reports them.
fn paths_read_by_plugins(folder: &Folder, build: &mut Build) -> Vec<PathBuf> {
    let spec = &folder.spec;
    let mut paths = Vec::new();
    for (field, entries) in [
        ("generators", &spec.generators),
        ("transformers", &spec.transformers),
    ] {
        build.stack = vec![folder.real_path.clone()];
        for plugin in build
            .load_plugins(entries, &folder.setting(field))
            .unwrap_or_default()
        {
            paths.extend(
                plugins::paths(&plugin.value)
                    .iter()
                    .map(|entry| folder.resolve(entry)),
            );
        }
    }
    paths
}
