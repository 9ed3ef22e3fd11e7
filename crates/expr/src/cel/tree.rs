//! The compiled form of an expression, with its names resolved and its macros expanded.

use serde_json::Value;

use super::Input;
use super::functions::Function;
use super::operators::Operator;

/// A node of a compiled expression.
#[derive(Debug)]
pub enum Node {
    /// A literal, or a list or map of literals. Evaluating it allocates nothing.
    Json(Value),
    Uint(u64),
    Bytes(Vec<u8>),
    Type(&'static str),
    Input(Input),
    /// An index into the policy's `variables`.
    Variable(usize),
    /// A name that a macro binds. The innermost one has index 0.
    Local(usize),
    /// A chain of selections, such as `start.a[0].?b`.
    Path(Box<Node>, Vec<Step>),
    /// `has(operand.field)`.
    Has(Box<Node>, String),
    Logic(LogicOperator, Box<Operands>),
    Conditional(Box<Conditional>),
    Binary(Operator, Box<Operands>),
    /// `left.or(right)`.
    OptionalOr(Box<Operands>),
    /// `left.orValue(right)`.
    OptionalOrValue(Box<Operands>),
    /// `value.optMap(name, body)`.
    OptMap(Box<Binding>),
    /// `value.optFlatMap(name, body)`.
    OptFlatMap(Box<Binding>),
    /// `cel.bind(name, value, body)`.
    Bind(Box<Binding>),
    List(Vec<Item>),
    Map(Vec<MapEntry>),
    Call {
        function: &'static Function,
        /// For a method, the receiver comes first.
        arguments: Vec<Node>,
    },
    Comprehension(Box<Comprehension>),
}

/// `&&` or `||`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogicOperator {
    And,
    Or,
}

/// The two sides of an operator.
#[derive(Debug)]
pub struct Operands {
    pub left: Node,
    pub right: Node,
}

/// `condition ? then : otherwise`.
#[derive(Debug)]
pub struct Conditional {
    pub condition: Node,
    pub then: Node,
    pub otherwise: Node,
}

/// A value, and a body in which that value is the innermost local.
#[derive(Debug)]
pub struct Binding {
    pub value: Node,
    pub body: Node,
}

/// One selection in a path.
#[derive(Debug)]
pub struct Step {
    pub key: Key,
    /// Set for `.?` and `[?]`. From this step on, a missing key gives `optional.none()`.
    pub is_optional: bool,
}

/// The key of a selection.
#[derive(Debug)]
pub enum Key {
    /// `.name`, or an index that is a string literal.
    Field(String),
    Computed(Node),
}

/// An item of a list literal, or a value of a map literal.
#[derive(Debug)]
pub struct Item {
    pub value: Node,
    /// Set for the `?` prefix: the item is left out if it is `optional.none()`.
    pub is_optional: bool,
}

/// An entry of a map literal.
#[derive(Debug)]
pub struct MapEntry {
    pub key: Node,
    pub item: Item,
}

/// A macro that loops over a list or a map.
#[derive(Debug)]
pub struct Comprehension {
    pub fold: Fold,
    /// The list or map.
    pub range: Node,
    /// Two variables are the index or key, and the value. A single variable is a list's item or a
    /// map's key.
    pub has_two_variables: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

/// How a comprehension combines the results of its body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    All,
    Exists,
    ExistsOne,
    Filter,
    /// `map` and `transformList`.
    List,
    /// `transformMap`.
    Map,
    /// `transformMapEntry`.
    MapEntries,
    SortBy,
}
