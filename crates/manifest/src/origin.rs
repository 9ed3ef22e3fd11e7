//! Tracks where an object was read from, so that an error or a finding can name the file and line.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use lintel_object::yaml::{DuplicateKeys, Outline, SyntaxError};
use lintel_object::{FieldError, FieldPath, Step, yaml};
use serde::Serialize;
use serde_json::Value;

use crate::Item;

/// An error or warning about an input. It prints as `FILE:LINE: MESSAGE`, which editors and CI logs
/// turn into a link.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    text: String,
    /// The line of a kustomization that only kustomize can render, if that is what the error is.
    needs_kustomize: Option<Box<Location>>,
}

impl Error {
    fn new(text: String) -> Self {
        Self {
            text,
            needs_kustomize: None,
        }
    }

    pub fn in_file(file: &Path, message: impl fmt::Display) -> Self {
        Self::new(format!("{}: {message}", file.display()))
    }

    /// Combines several errors into one, with a line for each.
    pub fn join(errors: &[Self]) -> Self {
        let lines: Vec<_> = errors.iter().map(|error| error.text.as_str()).collect();
        Self::new(lines.join("\n"))
    }

    pub(super) fn needs_kustomize(&self) -> Option<&Location> {
        self.needs_kustomize.as_deref()
    }
}

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Location {
    pub file: String,
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

struct SourceFile {
    name: String,
    text: String,
}

/// One YAML document of a file, not yet parsed.
#[derive(Clone)]
pub struct RawDocument {
    file: Arc<SourceFile>,
    bytes: Range<usize>,
    first_line: usize,
}

impl RawDocument {
    /// Splits the text of the file `name` into its documents.
    pub fn split(name: &str, text: String) -> Vec<Self> {
        let start = Location {
            file: name.into(),
            line: 1,
        };
        Self::split_embedded(&start, text)
    }

    /// Splits text that begins at `start` in its file, such as an inline patch.
    pub fn split_embedded(start: &Location, text: String) -> Vec<Self> {
        let file = Arc::new(SourceFile {
            name: start.file.clone(),
            text,
        });
        let stream = file.text.trim_start_matches('\u{FEFF}');
        let mut offset = file.text.len() - stream.len();

        let mut documents = Vec::new();
        for document in yaml::split(stream) {
            let end = offset + document.text.len();
            documents.push(Self {
                file: file.clone(),
                bytes: offset..end,
                first_line: start.line + document.first_line - 1,
            });
            offset = end;
        }
        documents
    }

    fn text(&self) -> &str {
        self.file.text.get(self.bytes.clone()).unwrap_or_default()
    }

    /// Converts a line of this document, counting from 1, to a line of its file.
    fn line_in_file(&self, line: usize) -> Location {
        Location {
            file: self.file.name.clone(),
            line: self.first_line + line - 1,
        }
    }

    /// Returns a warning for each key that overrides an earlier one. The document must already have
    /// been parsed successfully.
    pub fn duplicate_key_warnings(&self) -> Vec<Error> {
        let mut warnings = Vec::new();
        for (key, line) in Outline::parse(self.text()).duplicate_keys() {
            let location = self.line_in_file(line);
            warnings.push(Error::new(format!(
                "{location}: `{key}` is given twice; as for kubectl, only this last one counts"
            )));
        }
        warnings
    }

    /// Parses the document as `kubectl` does.
    pub fn parse(&self, duplicates: DuplicateKeys) -> Result<Item, Error> {
        self.to_item(self.as_yaml().parse(duplicates))
    }

    /// Parses the document as kustomize parses a resource.
    pub fn parse_for_kustomize(&self) -> Result<Item, Error> {
        self.to_item(self.as_yaml().parse_for_kustomize())
    }

    fn as_yaml(&self) -> yaml::Document<'_> {
        yaml::Document {
            text: self.text(),
            first_line: self.first_line,
        }
    }

    fn to_item(&self, parsed: Result<Value, SyntaxError>) -> Result<Item, Error> {
        let value = parsed
            .map_err(|error| Error::new(format!("{}:{}: {error}", self.file.name, error.line)))?;
        let origin = Origin::new(self.clone());
        Ok(Item { value, origin })
    }
}

struct SourceDocument {
    raw: RawDocument,
    /// Built the first time that a line number is needed.
    outline: OnceLock<Outline>,
}

/// The source of a value, which can map any of its fields to a file and line.
#[derive(Clone)]
pub struct Origin {
    document: Arc<SourceDocument>,
    /// The path of the value in that document, such as `items[2]` in a List.
    path: FieldPath,
    /// The changes that kustomizations have made to the value, oldest first.
    edits: Vec<Edit>,
    /// The folder of the kustomization that rendered the value.
    overlay: Option<Arc<str>>,
}

/// A change that a kustomization made to the field at `path`.
#[derive(Clone)]
struct Edit {
    path: FieldPath,
    /// The origin of the patch or setting that supplied the new value.
    source: Origin,
    extent: Extent,
}

/// How much of a field an edit set.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// The parts that the source has, as for a patch.
    AsInSource,
    /// All of it, although the source only names it, as for a replacement.
    Whole,
}

/// The closest that one source gets to a field.
struct Nearest {
    /// The number of steps at the end of the field's path that the source does not have.
    missing_steps: usize,
    location: Location,
}

impl Edit {
    /// Returns `None` if `path` is not in the edited field.
    fn nearest(&self, path: &FieldPath) -> Option<Nearest> {
        let steps = path.strip_prefix(&self.path)?;
        Some(match self.extent {
            Extent::AsInSource => self.source.nearest(steps),
            Extent::Whole => Nearest {
                missing_steps: 0,
                ..self.source.nearest(&[])
            },
        })
    }
}

impl Origin {
    fn new(raw: RawDocument) -> Self {
        let outline = OnceLock::new();
        Self {
            document: Arc::new(SourceDocument { raw, outline }),
            path: FieldPath::ROOT,
            edits: Vec::new(),
            overlay: None,
        }
    }

    /// Returns an origin that maps every field to one line.
    pub(super) fn from_location(location: &Location) -> Self {
        let file = SourceFile {
            name: location.file.clone(),
            text: String::new(),
        };
        Self::new(RawDocument {
            file: Arc::new(file),
            bytes: 0..0,
            first_line: location.line,
        })
    }

    /// Returns the origin of the field at `path`.
    pub fn at(&self, path: &FieldPath) -> Self {
        Self {
            path: self.path.join(path),
            ..self.clone()
        }
    }

    /// Records that the value at `source` was written to, or merged into, the field at `path`.
    pub(super) fn record_edit(&mut self, path: FieldPath, source: Self) {
        self.push_edit(path, source, Extent::AsInSource);
    }

    /// Records that the setting at `source` overwrote the field at `path`, and all below it.
    pub(super) fn record_overwrite(&mut self, path: FieldPath, source: Self) {
        self.push_edit(path, source, Extent::Whole);
    }

    fn push_edit(&mut self, path: FieldPath, mut source: Self, extent: Extent) {
        // Only the source's own document is ever searched.
        source.edits = Vec::new();
        self.edits.push(Edit {
            path,
            source,
            extent,
        });
    }

    pub(super) fn rendered_by(self, folder: &Arc<str>) -> Self {
        Self {
            overlay: Some(folder.clone()),
            ..self
        }
    }

    /// Returns the folder of the kustomization that rendered the value, if any.
    pub fn overlay(&self) -> Option<&str> {
        self.overlay.as_deref()
    }

    /// Prefixes an error with the file and line of its field.
    pub fn error_at_line(&self, error: &FieldError) -> Error {
        Error::new(format!("{}: {error}", self.locate(&error.path)))
    }

    /// Builds the error for a field of a kustomization that only kustomize can render.
    pub(super) fn needs_kustomize_error(&self, error: &FieldError) -> Error {
        Error {
            needs_kustomize: Some(self.locate(&error.path).into()),
            ..self.error_at_line(error)
        }
    }

    /// Builds an error about the value as a whole.
    pub(super) fn root_error(&self, message: impl fmt::Display) -> Error {
        self.error_at_line(&FieldError::new(&FieldPath::ROOT, message))
    }

    /// Returns the line that last set the field at `path`. If no source has that field, returns the
    /// line of its nearest ancestor.
    pub fn locate(&self, path: &FieldPath) -> Location {
        let original = self.nearest(path.steps());
        if path.is_root() {
            return original.location;
        }
        // In reverse, so that the latest edit wins a tie.
        let edited = self
            .edits
            .iter()
            .rev()
            .filter_map(|edit| edit.nearest(path))
            .min_by_key(|nearest| nearest.missing_steps);
        match edited {
            Some(edited)
                if edited.missing_steps == 0 || edited.missing_steps < original.missing_steps =>
            {
                edited.location
            }
            _ => original.location,
        }
    }

    /// Follows `steps` in this origin's own document, ignoring edits.
    fn nearest(&self, steps: &[Step]) -> Nearest {
        let SourceDocument { raw, outline } = &*self.document;
        let outline = outline.get_or_init(|| Outline::parse(raw.text()));
        let reached = outline.locate(self.path.steps().iter().chain(steps));
        Nearest {
            missing_steps: self.path.steps().len() + steps.len() - reached.steps,
            location: raw.line_in_file(reached.line),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.locate(&FieldPath::ROOT).fmt(f)
    }
}
