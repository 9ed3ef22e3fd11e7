//! The syntax tree of a template. The parser has already resolved variables to numbered slots, and
//! function names to functions.

use std::ops::Range;
use std::sync::Arc;

use super::functions::NamedFunction;

/// A piece of text or an action.
#[derive(Debug)]
pub enum Node {
    Text(String),
    /// `{{ pipeline }}`.
    Action(Pipeline),
    If(Branch),
    With(Branch),
    Range(Branch),
    /// `{{ template "name" argument }}`.
    Template {
        name: Arc<str>,
        argument: Option<Pipeline>,
        span: Span,
    },
    Break,
    Continue,
}

/// The parts of `if`, `with` or `range`.
#[derive(Debug)]
pub struct Branch {
    pub pipeline: Pipeline,
    pub body: Vec<Node>,
    /// The nodes after `else`.
    pub otherwise: Vec<Node>,
}

/// Commands that are joined by `|`.
#[derive(Debug)]
pub struct Pipeline {
    /// The variables that the pipeline declares or assigns.
    pub slots: Vec<usize>,
    pub commands: Vec<Command>,
    pub span: Span,
}

/// A value, or a function or method with its arguments.
#[derive(Debug)]
pub struct Command {
    pub head: Operand,
    pub arguments: Vec<Operand>,
    pub span: Span,
}

/// A term, followed by any number of `.field` selections.
#[derive(Debug)]
pub struct Operand {
    pub term: Term,
    pub fields: Vec<String>,
    pub span: Span,
}

/// The start of an operand.
#[derive(Debug)]
pub enum Term {
    Dot,
    Constant(Constant),
    /// The slot of a variable.
    Variable(usize),
    Function(NamedFunction),
    /// A pipeline in parentheses.
    Pipeline(Box<Pipeline>),
}

/// A literal.
#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
}

/// The location of a node in the source, for error messages.
#[derive(Clone, Debug)]
pub struct Span {
    /// The bytes that an error quotes.
    pub range: Range<usize>,
    /// The byte whose line and column an error reports.
    pub offset: usize,
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self {
            offset: range.start,
            range,
        }
    }
}

/// An error from the lexer or the parser.
pub struct SyntaxError {
    /// In bytes, from the start of the source.
    pub offset: usize,
    pub message: String,
}
