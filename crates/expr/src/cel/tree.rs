//! An expression with its names resolved and its macros recognised.

use serde_json::Value;

use super::Input;
use super::functions::Function;
use super::operators::Operator;

#[derive(Debug)]
pub enum Node {
    /// A literal, or a list or map of nothing else, so that evaluating it allocates nothing.
    Json(Value),
    Uint(u64),
    Bytes(Vec<u8>),
    Type(&'static str),
    Input(Input),
    Variable(usize),
    /// What a macro has bound, counted from the innermost.
    Local(usize),
    Path(Box<Node>, Vec<Step>),
    Has(Box<Node>, String),
    /// `||` if `decisive` is true, else `&&`.
    Logic {
        decisive: bool,
        operands: Box<[Node; 2]>,
    },
    Choice(Box<[Node; 3]>),
    Binary(Operator, Box<[Node; 2]>),
    /// `orValue` if it `unwraps`, else `or`.
    Or {
        unwraps: bool,
        operands: Box<[Node; 2]>,
    },
    /// `optFlatMap` if it `flattens`, else `optMap`.
    MapOptional {
        flattens: bool,
        operands: Box<[Node; 2]>,
    },
    List(Vec<Item>),
    Map(Vec<(Node, Item)>),
    Call {
        function: &'static Function,
        /// A method's receiver is the first.
        arguments: Vec<Node>,
    },
    Loop(Box<Loop>),
    Bind(Box<[Node; 2]>),
}

#[derive(Debug)]
pub struct Step {
    pub key: Key,
    /// From here on, what is absent gives `optional.none()`.
    pub is_optional: bool,
}

#[derive(Debug)]
pub enum Key {
    Field(String),
    Computed(Node),
}

#[derive(Debug)]
pub struct Item {
    pub value: Node,
    /// Written with `?`: it is left out if it is `optional.none()`.
    pub is_optional: bool,
}

#[derive(Debug)]
pub struct Loop {
    pub fold: Fold,
    pub range: Node,
    /// Whether it binds the index or key, and then the value. Otherwise it binds a list's item or a
    /// map's key.
    pub binds_two: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    All,
    Exists,
    ExistsOne,
    Filter,
    List,
    Map,
    MapEntries,
    SortBy,
}
