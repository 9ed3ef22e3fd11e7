//! A parsed template. Variables are numbered, and functions found, when it is compiled.

use std::ops::Range;
use std::sync::Arc;

use super::functions::Function;

#[derive(Debug)]
pub enum Node {
    Text(String),
    Action(Pipeline),
    If(Branch),
    With(Branch),
    Range(Branch),
    Template {
        name: Arc<str>,
        argument: Option<Pipeline>,
        span: Span,
    },
    Break,
    Continue,
}

#[derive(Debug)]
pub struct Branch {
    pub pipeline: Pipeline,
    pub body: Vec<Node>,
    pub otherwise: Vec<Node>,
}

#[derive(Debug)]
pub struct Pipeline {
    /// The variables that it declares or assigns.
    pub slots: Vec<usize>,
    pub commands: Vec<Command>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Command {
    pub head: Operand,
    pub arguments: Vec<Operand>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Operand {
    pub term: Term,
    pub fields: Vec<String>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Term {
    Dot,
    Constant(Constant),
    Variable(usize),
    Function(&'static str, &'static Function),
    Pipeline(Box<Pipeline>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
}

/// What an error quotes, and where it points.
#[derive(Clone, Debug)]
pub struct Span {
    pub text: Range<usize>,
    pub at: usize,
}

impl From<Range<usize>> for Span {
    fn from(text: Range<usize>) -> Self {
        Self {
            at: text.start,
            text,
        }
    }
}

pub struct SyntaxError {
    pub at: usize,
    pub message: String,
}
