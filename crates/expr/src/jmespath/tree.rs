//! The syntax tree of a compiled expression.

use serde_json::Value;

use super::functions::Function;

/// A node of the syntax tree. The names follow the JMESPath specification.
#[derive(Debug)]
pub enum Node {
    /// `@`.
    Current,
    Field(String),
    /// `$name`.
    Binding(String),
    Literal(Value),
    Index(i64),
    Slice(Slice),
    /// `left.right` and `left[right]`.
    Subexpression(Box<Node>, Box<Node>),
    Pipe(Box<Node>, Box<Node>),
    Or(Box<Node>, Box<Node>),
    And(Box<Node>, Box<Node>),
    Not(Box<Node>),
    Compare(Comparator, Box<Node>, Box<Node>),
    /// `list[]`.
    Flatten(Box<Node>),
    /// `object.*`.
    Values(Box<Node>),
    /// Evaluates the right side for each item of the left side.
    Projection(Box<Node>, Box<Node>),
    /// `list[?condition].each`.
    Filter {
        list: Box<Node>,
        condition: Box<Node>,
        each: Box<Node>,
    },
    /// `[a, b]`.
    MultiSelectList(Vec<Node>),
    /// `{key: value}`.
    MultiSelectHash(Vec<(String, Node)>),
    Call {
        function: &'static Function,
        arguments: Vec<Node>,
    },
    /// `&expression`, which a function evaluates itself.
    ExpressionReference(Box<Node>),
}

/// The parts of `[start:stop:step]`.
#[derive(Debug)]
pub struct Slice {
    pub start: Option<i64>,
    pub stop: Option<i64>,
    pub step: Option<i64>,
}

/// A comparison operator.
#[derive(Clone, Copy, Debug)]
pub enum Comparator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparator {
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        match symbol {
            "==" => Some(Self::Equal),
            "!=" => Some(Self::NotEqual),
            "<" => Some(Self::Less),
            "<=" => Some(Self::LessOrEqual),
            ">" => Some(Self::Greater),
            ">=" => Some(Self::GreaterOrEqual),
            _ => None,
        }
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

impl Node {
    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Current
            | Self::Field(_)
            | Self::Binding(_)
            | Self::Literal(_)
            | Self::Index(_)
            | Self::Slice(_) => Vec::new(),
            Self::Not(child)
            | Self::Flatten(child)
            | Self::Values(child)
            | Self::ExpressionReference(child) => vec![child],
            Self::Subexpression(left, right)
            | Self::Pipe(left, right)
            | Self::Or(left, right)
            | Self::And(left, right)
            | Self::Compare(_, left, right)
            | Self::Projection(left, right) => vec![left, right],
            Self::Filter {
                list,
                condition,
                each,
            } => vec![list, condition, each],
            Self::MultiSelectList(items) => items.iter().collect(),
            Self::MultiSelectHash(entries) => entries.iter().map(|(_, node)| node).collect(),
            Self::Call { arguments, .. } => arguments.iter().collect(),
        }
    }

    /// The field names that are looked up at the top level of the expression.
    pub fn root_names(&self) -> Vec<&str> {
        match self {
            Self::Field(name) => vec![name],
            Self::Subexpression(left, _)
            | Self::Pipe(left, _)
            | Self::Projection(left, _)
            | Self::Filter { list: left, .. } => left.root_names(),
            Self::ExpressionReference(_) => Vec::new(),
            _ => self
                .children()
                .into_iter()
                .flat_map(Self::root_names)
                .collect(),
        }
    }

    /// Prints this node and its descendants, one per line, indented by `depth` levels.
    pub fn format_tree(&self, depth: usize) -> String {
        let mut text = format!("{}{}\n", "  ".repeat(depth), self.label());
        for child in self.children() {
            text += &child.format_tree(depth + 1);
        }
        text
    }

    fn label(&self) -> String {
        match self {
            Self::Current => "Current".into(),
            Self::Field(name) => format!("Field {name:?}"),
            Self::Binding(name) => format!("Binding ${name}"),
            Self::Literal(value) => format!("Literal {value}"),
            Self::Index(index) => format!("Index {index}"),
            Self::Slice(Slice { start, stop, step }) => {
                let text = |part: &Option<i64>| part.map(|n| n.to_string()).unwrap_or_default();
                format!("Slice {}:{}:{}", text(start), text(stop), text(step))
            }
            Self::Subexpression(..) => "Subexpression".into(),
            Self::Pipe(..) => "Pipe".into(),
            Self::Or(..) => "Or".into(),
            Self::And(..) => "And".into(),
            Self::Not(_) => "Not".into(),
            Self::Compare(comparator, ..) => format!("Comparator {}", comparator.symbol()),
            Self::Flatten(_) => "Flatten".into(),
            Self::Values(_) => "Values".into(),
            Self::Projection(..) => "Projection".into(),
            Self::Filter { .. } => "FilterProjection".into(),
            Self::MultiSelectList(_) => "MultiSelectList".into(),
            Self::MultiSelectHash(entries) => {
                let keys: Vec<_> = entries.iter().map(|(key, _)| key).collect();
                format!("MultiSelectHash {keys:?}")
            }
            Self::Call { function, .. } => format!("Function {}", function.name()),
            Self::ExpressionReference(_) => "ExpressionReference".into(),
        }
    }
}
