//! Where an object was read, so that an error or a finding about it can name the line.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use lintel_object::yaml::{Outline, SyntaxError};
use lintel_object::{FieldError, FieldPath, Step, yaml};
use serde::Serialize;
use serde_json::Value;

use crate::Item;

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
        Self(
            errors
                .iter()
                .map(|error| error.0.as_str())
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

struct Source {
    name: String,
    text: String,
}

/// One document of a file, not yet parsed.
#[derive(Clone)]
pub struct Piece {
    source: Arc<Source>,
    bytes: Range<usize>,
    first_line: usize,
}

impl Piece {
    pub fn all(name: &str, text: String) -> Vec<Self> {
        Self::all_from(
            &Place {
                file: name.into(),
                line: 1,
            },
            text,
        )
    }

    /// The documents of a text that starts at `start`.
    pub fn all_from(start: &Place, text: String) -> Vec<Self> {
        let source = Arc::new(Source {
            name: start.file.clone(),
            text,
        });
        let stream = source.text.trim_start_matches('\u{FEFF}');
        let mut end = source.text.len() - stream.len();
        let piece = |yaml::Document { text, first_line }| {
            end += text.len();
            Self {
                source: source.clone(),
                bytes: end - text.len()..end,
                first_line: start.line + first_line - 1,
            }
        };
        yaml::split(stream).into_iter().map(piece).collect()
    }

    fn text(&self) -> &str {
        self.source.text.get(self.bytes.clone()).unwrap_or_default()
    }

    /// A warning for each key that takes the place of an earlier one. The document must have been
    /// parsed.
    pub fn repeated_keys(&self) -> Vec<Error> {
        let warning = |(key, line): (&str, usize)| {
            let place = Place {
                file: self.source.name.clone(),
                line: self.first_line + line - 1,
            };
            Error(format!(
                "{place}: `{key}` is given twice; as for kubectl, only this last one counts"
            ))
        };
        Outline::of(self.text())
            .duplicate_keys()
            .into_iter()
            .map(warning)
            .collect()
    }

    pub fn parse(
        &self,
        read: impl Fn(&yaml::Document) -> Result<Value, SyntaxError>,
    ) -> Result<Item, Error> {
        let value = read(&yaml::Document {
            text: self.text(),
            first_line: self.first_line,
        })
        .map_err(|error| Error(format!("{}:{}: {error}", self.source.name, error.line)))?;
        let document = Arc::new((self.clone(), OnceLock::new()));
        Ok(Item {
            value,
            origin: Origin {
                document,
                within: FieldPath::ROOT,
                edits: Vec::new(),
                overlay: None,
            },
        })
    }
}

#[derive(Clone)]
pub struct Origin {
    /// Outlined when a line is first asked for.
    document: Arc<(Piece, OnceLock<Outline>)>,
    /// Its place in that document, if that is a List.
    within: FieldPath,
    /// What a kustomization laid over parts of it, in order.
    edits: Vec<(FieldPath, Origin)>,
    /// The folder of the kustomization that rendered it.
    overlay: Option<Arc<str>>,
}

impl Origin {
    pub fn at(&self, path: &FieldPath) -> Self {
        Self {
            within: self.within.join(path),
            ..self.clone()
        }
    }

    /// Records that what stands at `by` was laid over the part at `path`.
    pub(super) fn edit(&mut self, path: FieldPath, by: Self) {
        self.edits.push((path, by));
    }

    pub(super) fn rendered_by(self, folder: &Arc<str>) -> Self {
        Self {
            overlay: Some(folder.clone()),
            ..self
        }
    }

    pub fn overlay(&self) -> Option<&str> {
        self.overlay.as_deref()
    }

    pub fn explain(&self, error: &FieldError) -> Error {
        Error(format!("{}: {error}", self.place_of(&error.path)))
    }

    /// Where the field at `path` was last written, or else the nearest field above it.
    pub fn place_of(&self, path: &FieldPath) -> Place {
        let (own_lack, own) = self.reach(path.steps());
        let edits = self.edits.iter().rev().filter(|_| !path.is_root());
        let edited = edits
            .filter_map(|(above, by)| Some(by.reach(path.below(above)?)))
            .min_by_key(|(lack, _)| *lack);
        edited
            .filter(|(lack, _)| *lack == 0 || *lack < own_lack)
            .map_or(own, |(_, place)| place)
    }

    /// How many of `steps` are not written here, and where the others lead.
    fn reach(&self, steps: &[Step]) -> (usize, Place) {
        let (piece, outline) = &*self.document;
        let reach = outline
            .get_or_init(|| Outline::of(piece.text()))
            .follow(self.within.steps().iter().chain(steps));
        let place = Place {
            file: piece.source.name.clone(),
            line: piece.first_line + reach.line - 1,
        };
        (self.within.steps().len() + steps.len() - reach.steps, place)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place_of(&FieldPath::ROOT).fmt(f)
    }
}
