//! Where an object was read, so that an error about it can name the line.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::object::{FieldError, FieldPath, yaml};

/// Prints as `FILE:LINE: MESSAGE`, which editors and CI logs turn into a link.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub fn in_file(file: &Path, message: impl fmt::Display) -> Self {
        Self(format!("{}: {message}", file.display()))
    }

    /// Several at once, a line each.
    pub fn all(errors: &[Self]) -> Self {
        Self(errors.iter().map(|error| error.0.as_str()).collect::<Vec<_>>().join("\n"))
    }
}

pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn error(&self, line: usize, message: impl fmt::Display) -> Error {
        Error(format!("{}:{line}: {message}", self.name))
    }
}

#[derive(Clone)]
pub struct Origin {
    source: Arc<Source>,
    /// The first line of its document.
    first_line: usize,
    /// Its place in that document, if that is a List.
    within: FieldPath,
}

impl Origin {
    pub fn new(source: &Arc<Source>, first_line: usize) -> Self {
        Self { source: source.clone(), first_line, within: FieldPath::ROOT }
    }

    pub fn at(&self, path: &FieldPath) -> Self {
        Self { within: self.within.join(path), ..self.clone() }
    }

    pub fn explain(&self, error: &FieldError) -> Error {
        self.source.error(self.line_of(&error.path), error)
    }

    fn line_of(&self, path: &FieldPath) -> usize {
        let documents = yaml::split(self.source.text.trim_start_matches('\u{FEFF}'));
        let document = documents.iter().rfind(|document| document.first_line == self.first_line);
        document.map_or(self.first_line, |document| document.line_of(&self.within.join(path)))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.source.name, self.line_of(&FieldPath::ROOT))
    }
}
