//! Go's `text/template`, with the functions of sprig and of Open Cluster Management (OCM).
//!
//! ```text
//! source -> lexer.rs -> parser.rs -> tree.rs -> execute.rs + functions/ (on data.rs) -> text
//! ```
//!
//! `manifest.rs` wraps this for YAML manifests, and `encryption.rs` decrypts the values in them.
//!
//! A lookup that has no answer yet gives [`Data::Pending`], and execution continues, to collect the
//! other lookups that do not depend on it. A loop over a thousand namespaces therefore takes one
//! more round of fetching, not a thousand.

mod data;
mod encryption;
mod execute;
mod functions;
mod lexer;
mod manifest;
mod parser;
#[cfg(test)]
mod tests;
mod tree;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

pub use self::data::Data;
pub use self::encryption::Encryption;
pub use self::manifest::{Manifest, describe_yaml_error};
use self::tree::Node;
use crate::lookup::{Lookup, Need};
use crate::{Error, Runtime};

/// The policy field that a template is in, which decides the functions that it can call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// An `objectDefinition`, which has all functions.
    Definition,
    /// `object-templates-raw`, which has all functions except `skipObject`.
    Raw,
    /// A `customMessage`, which has none of OCM's functions.
    Message,
}

/// A compiled template.
#[derive(Debug)]
pub struct GoTemplate {
    /// The name that errors show.
    name: &'static str,
    source: String,
    body: Vec<Node>,
    /// The bodies of `define` and `block`, by name.
    definitions: HashMap<String, Vec<Node>>,
}

/// The side effects of executing a template. It is filled in even if execution fails.
#[derive(Debug, Default)]
pub struct Trace {
    /// The lookups that the template made.
    pub reads: BTreeSet<Lookup>,
    /// The template read a Secret, or decrypted a value.
    pub is_sensitive: bool,
    /// The template called `skipObject`.
    pub is_skipped: bool,
    /// The lookups that have no answer yet.
    need: Need,
}

impl GoTemplate {
    /// Parses a template. A syntax error is worded as in Go.
    pub fn compile(source: String, dialect: Dialect) -> Result<Self, String> {
        // OCM gives its templates these names.
        let name = match dialect {
            Dialect::Definition | Dialect::Raw => "tmpl",
            Dialect::Message => "custom-msg",
        };
        let parsed = parser::parse(&source, dialect).map_err(|error| {
            let line = Position::from_offset(&source, error.offset).line;
            format!("template: {name}:{line}: {}", error.message)
        })?;
        Ok(Self {
            name,
            source,
            body: parsed.body,
            definitions: parsed.definitions,
        })
    }

    /// Whether `word` occurs anywhere in the template's source.
    pub fn source_contains(&self, word: &str) -> bool {
        self.source.contains(word)
    }

    /// Executes the template with `dot` as `.`, and adds its side effects to `trace`.
    pub fn render(
        &self,
        dot: &Data,
        runtime: &Runtime,
        trace: &mut Trace,
    ) -> Result<String, Error> {
        let shared_trace = RefCell::new(std::mem::take(trace));
        let result = execute::run(self, dot, runtime, &shared_trace);
        *trace = shared_trace.into_inner();

        // While a lookup is missing, both the output and any error are meaningless.
        std::mem::take(&mut trace.need).or(result)?
    }
}

/// A location in a template. As in Go, lines count from 1 and columns from 0.
struct Position {
    line: usize,
    column: usize,
}

impl Position {
    fn from_offset(source: &str, offset: usize) -> Self {
        let before = source.get(..offset).unwrap_or(source);
        Self {
            line: 1 + before.matches('\n').count(),
            column: before.rsplit('\n').next().map_or(0, str::len),
        }
    }
}
