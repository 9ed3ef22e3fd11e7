//! Go's `text/template`, with sprig's functions and Open Cluster Management's.
//!
//! A lookup that has no answer yet gives a pending value, and the run goes on to find the other
//! lookups that do not depend on it. So a loop over a thousand namespaces takes one more round, not
//! a thousand.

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
pub use self::manifest::{Manifest, yaml_fault};
use self::tree::Node;
use crate::lookup::{Lookup, Need};
use crate::{Error, Runtime};

/// Where a template stands, which decides the functions that it has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// An `objectDefinition`: all of them.
    Definition,
    /// `object-templates-raw`: all but `skipObject`.
    Raw,
    /// A `customMessage`: sprig's alone.
    Message,
}

#[derive(Debug)]
pub struct GoTemplate {
    name: &'static str,
    source: String,
    body: Vec<Node>,
    definitions: HashMap<String, Vec<Node>>,
}

/// What a run did beside writing text. It holds even if the run failed.
#[derive(Debug, Default)]
pub struct Trace {
    pub reads: BTreeSet<Lookup>,
    /// It read a Secret, or decrypted a value.
    pub is_sensitive: bool,
    /// It called `skipObject`.
    pub is_skipped: bool,
    need: Need,
}

impl GoTemplate {
    pub fn compile(source: String, dialect: Dialect) -> Result<Self, String> {
        // Upstream's names, which show in errors.
        let name = if dialect == Dialect::Message {
            "custom-msg"
        } else {
            "tmpl"
        };
        match lexer::tokens(&source).and_then(|tokens| parser::parse(&source, tokens, dialect)) {
            Ok((body, definitions)) => Ok(Self {
                name,
                source,
                body,
                definitions,
            }),
            Err(fault) => Err(format!(
                "template: {name}:{}: {}",
                position(&source, fault.at).0,
                fault.message
            )),
        }
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.source.contains(word)
    }

    pub fn render(
        &self,
        dot: &Data,
        runtime: &Runtime,
        trace: &mut Trace,
    ) -> Result<String, Error> {
        let shared = RefCell::new(std::mem::take(trace));
        let text = execute::run(self, dot, runtime, &shared);
        *trace = shared.into_inner();
        // With a lookup missing, neither the text nor an error means anything.
        std::mem::take(&mut trace.need).or(text)?
    }
}

/// The line from 1 and the column from 0, as Go counts them.
fn position(source: &str, at: usize) -> (usize, usize) {
    let before = source.get(..at).unwrap_or(source);
    (
        1 + before.matches('\n').count(),
        before.rsplit('\n').next().map_or(0, str::len),
    )
}
