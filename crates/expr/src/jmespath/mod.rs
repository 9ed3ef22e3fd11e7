//! Kyverno's dialect of JMESPath: the original grammar, with extra functions, and with a missing
//! key as an error.
//!
//! That error propagates through `.` but not through `|`. Other JMESPath parsers produce the same
//! node for both, so lintel has its own.
//!
//! ```text
//! source -> lexer.rs -> parser.rs -> tree.rs -> eval.rs + functions/ -> value.rs
//!                                       '-> reads.rs
//! ```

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
use crate::reads::{Path, Read};
use crate::{Error, Runtime};

/// The variables that an expression sees at its top level.
pub trait Variables {
    /// Loads the variable that `mention` may refer to. This runs before evaluation, so that `||`
    /// cannot hide a failed lookup.
    fn prepare(&self, mention: &Mention) -> Result<(), Error>;

    fn get(&self, name: &str) -> Option<Val<'_>>;

    /// Returns `name.key` if that is cheaper than building the whole of `name`. On `None`, the
    /// evaluator falls back to `get`.
    fn member(&self, name: &str, key: &str) -> Option<&Value>;

    /// Returns all variables loaded so far as one object, for a top-level `@`.
    fn all(&self) -> Value;

    /// Whether this is a DELETE request, in which `{{ request.object }}` means the old object.
    fn is_deletion(&self) -> bool;

    fn runtime(&self) -> &Runtime<'_>;

    /// Whether a query may read a Secret's value, or something derived from one. This is called
    /// after the query's mentions are prepared.
    fn exposes_secret(&self, _query: &Query) -> bool {
        false
    }
}

/// A name in a query that may refer to a variable, such as `request` in `request.userInfo`.
#[derive(Debug, PartialEq)]
pub struct Mention {
    pub name: String,
    /// The key after the dot, such as `userInfo`, or empty.
    pub key: String,
}

/// An error in the source of a query.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{message} at column {column}")]
pub struct SyntaxError {
    message: String,
    column: usize,
}

/// How a query refers to variables.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// By plain names at the top level.
    Standard,
    /// As `$name`.
    WithBindings,
}

/// A compiled JMESPath expression.
#[derive(Debug)]
pub struct Query {
    source: String,
    root: Node,
    mentions: Vec<Mention>,
}

impl Query {
    pub fn compile(source: &str) -> Result<Self, SyntaxError> {
        Self::compile_with_syntax(source, Syntax::Standard)
    }

    /// Compiles a query of an assertion tree, which refers to variables as `$name`.
    pub fn compile_with_bindings(source: &str) -> Result<Self, SyntaxError> {
        Self::compile_with_syntax(source, Syntax::WithBindings)
    }

    fn compile_with_syntax(source: &str, syntax: Syntax) -> Result<Self, SyntaxError> {
        let lexemes = lexer::tokenize(source, syntax)?;
        let mentions = lexer::find_mentions(&lexemes, syntax);
        Ok(Self {
            source: source.into(),
            root: parser::parse(lexemes)?,
            mentions,
        })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn mentions(&self) -> &[Mention] {
        &self.mentions
    }

    /// The names that are certainly variables. Unlike the mentions, they exclude names that may be
    /// keys of another value, such as those inside a filter.
    pub fn root_names(&self) -> Vec<&str> {
        self.root.root_names()
    }

    /// The paths that the query may read. They start at the variables, or at the searched document.
    pub fn reads(&self) -> Vec<Read<'_>> {
        reads::analyze(&self.root)
    }

    /// The paths of the values that the query may return unchanged, and what it reads to find them.
    pub fn results_and_reads(&self) -> (Vec<Path<'_>>, Vec<Read<'_>>) {
        reads::trace(&self.root)
    }

    /// Prints the syntax tree, one node per line.
    pub fn format_tree(&self) -> String {
        self.root.format_tree(0)
    }

    /// Evaluates the query over a rule's variables.
    pub fn evaluate<'a>(&'a self, variables: &'a dyn Variables) -> Result<Val<'a>, Error> {
        let runtime = variables.runtime();
        runtime.secrets.redact_errors(|| {
            self.prepare(variables)?;
            runtime
                .secrets
                .record_read_if(variables.exposes_secret(self));
            Evaluator::new(runtime, Some(variables)).eval(&self.root, None)
        })
    }

    /// Evaluates the query over one document, without variables.
    pub fn search<'a>(
        &'a self,
        document: &'a Value,
        runtime: &'a Runtime,
    ) -> Result<Val<'a>, Error> {
        runtime.secrets.redact_errors(|| {
            if runtime.secrets.is_reachable() {
                runtime.secrets.record_reads_of(document, &self.reads());
            }
            Evaluator::new(runtime, None).eval(&self.root, Some(&Val::Ref(document)))
        })
    }

    /// Evaluates the query over one document, with variables as `$name`. A missing key gives null.
    pub fn search_with_bindings<'a>(
        &'a self,
        document: &'a Value,
        variables: &'a dyn Variables,
    ) -> Result<Val<'a>, Error> {
        self.prepare(variables)?;
        Evaluator::new(variables.runtime(), Some(variables))
            .eval_or_null(&self.root, Some(&Val::Ref(document)))
    }

    fn prepare(&self, variables: &dyn Variables) -> Result<(), Error> {
        for mention in &self.mentions {
            variables.prepare(mention)?;
        }
        Ok(())
    }
}
