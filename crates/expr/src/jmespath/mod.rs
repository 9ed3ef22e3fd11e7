//! Kyverno's dialect of JMESPath: the original grammar, a missing key as an error, and its own
//! functions.
//!
//! The parser is ours because that error crosses `.` but not `|`, and other parsers give both one
//! node.

mod eval;
pub mod functions;
mod lexer;
mod parser;
mod reads;
#[cfg(test)]
mod tests;
mod tree;
mod value;

use serde_json::Value;

use self::eval::Evaluator;
use self::tree::Node;
pub use self::value::Val;
use crate::reads::Read;
use crate::{Error, Runtime};

/// The variables that an expression sees at its top level.
pub trait Variables {
    /// Loads what a mention stands for. It runs before evaluation, so that `||` cannot hide a
    /// failed lookup.
    fn prepare(&self, mention: &Mention) -> Result<(), Error>;

    fn get(&self, name: &str) -> Option<Val<'_>>;

    /// `name.key`, where that is cheaper than the whole of `name`.
    fn member(&self, name: &str, key: &str) -> Option<&Value>;

    /// Everything loaded so far, for `@`.
    fn all(&self) -> Value;

    /// Whether `{{ request.object }}` means the old object.
    fn is_deletion(&self) -> bool;

    fn runtime(&self) -> &Runtime<'_>;

    /// Whether a query, once it is prepared, may read a value of a Secret or something that is
    /// derived from one.
    fn exposes_secret(&self, _query: &Query) -> bool {
        false
    }
}

/// A name that may be a variable, with the key that follows it: `request` and `userInfo`.
#[derive(Debug, PartialEq)]
pub struct Mention {
    pub name: String,
    pub key: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{message} at column {column}")]
pub struct SyntaxError {
    message: String,
    column: usize,
}

#[derive(Debug)]
pub struct Query {
    source: String,
    root: Node,
    mentions: Vec<Mention>,
}

impl Query {
    pub fn compile(source: &str) -> Result<Self, SyntaxError> {
        Self::compile_in(source, false)
    }

    /// The dialect of assertion trees, which reaches variables as `$name`.
    pub fn compile_with_bindings(source: &str) -> Result<Self, SyntaxError> {
        Self::compile_in(source, true)
    }

    fn compile_in(source: &str, has_bindings: bool) -> Result<Self, SyntaxError> {
        let tokens = lexer::tokens(source, has_bindings)?;
        let mentions = lexer::mentions(&tokens, has_bindings);
        Ok(Self {
            source: source.into(),
            root: parser::parse(tokens)?,
            mentions,
        })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn mentions(&self) -> &[Mention] {
        &self.mentions
    }

    /// The names that it certainly reads from the variables, as opposed to from some value.
    pub fn roots(&self) -> Vec<&str> {
        self.root.roots()
    }

    /// Each path starts at the variables, or at the document that is searched.
    pub fn reads(&self) -> Vec<Read<'_>> {
        reads::of(&self.root)
    }

    /// The syntax tree, one node a line.
    pub fn outline(&self) -> String {
        self.root.outline(0)
    }

    pub fn evaluate<'a>(&'a self, variables: &'a dyn Variables) -> Result<Val<'a>, Error> {
        let runtime = variables.runtime();
        runtime.secrets.screen(|| {
            self.mentions
                .iter()
                .try_for_each(|mention| variables.prepare(mention))?;
            runtime.secrets.note_if(variables.exposes_secret(self));
            Evaluator::new(runtime, Some(variables)).eval(&self.root, None)
        })
    }

    /// Evaluates over one document.
    pub fn search<'a>(
        &'a self,
        document: &'a Value,
        runtime: &'a Runtime,
    ) -> Result<Val<'a>, Error> {
        runtime.secrets.screen(|| {
            if runtime.secrets.is_in_reach() {
                runtime.secrets.note_reads_of(document, &self.reads());
            }
            Evaluator::new(runtime, None).eval(&self.root, Some(&Val::Ref(document)))
        })
    }

    /// Evaluates over one document with variables as bindings. A missing key is null here.
    pub fn search_with_bindings<'a>(
        &'a self,
        document: &'a Value,
        variables: &'a dyn Variables,
    ) -> Result<Val<'a>, Error> {
        self.mentions
            .iter()
            .try_for_each(|mention| variables.prepare(mention))?;
        Evaluator::new(variables.runtime(), Some(variables))
            .soft(&self.root, Some(&Val::Ref(document)))
    }
}
