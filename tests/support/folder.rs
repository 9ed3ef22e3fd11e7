//! Scratch folders.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{LINTEL, Output, command, repo_path, run, supervisor, unindent};

/// A temporary folder that commands run in. Dropping it removes it.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new_in(supervisor::scratch_root()).unwrap())
    }

    /// Creates a folder from pairs of a file name and its text.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let folder = Self::new();
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file and creates its parent folders. `text` may be an indented raw string.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, unindent(text)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs lintel in this folder. The arguments are split at spaces, and `EXAMPLES` in them stands
    /// for the repository's `examples` folder.
    pub fn lintel(&self, arguments: &str) -> Output {
        self.lintel_with_stdin(arguments, "")
    }

    pub fn lintel_with_stdin(&self, arguments: &str, stdin: &str) -> Output {
        run(&mut self.lintel_command(arguments), stdin)
    }

    pub fn lintel_command(&self, arguments: &str) -> Command {
        let mut lintel = command(LINTEL);
        lintel.current_dir(self.root());
        for argument in arguments.split_whitespace() {
            lintel.arg(argument.replace("EXAMPLES", &repo_path("examples")));
        }
        lintel
    }
}
