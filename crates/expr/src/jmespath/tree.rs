//! The compiled form of an expression.

use serde_json::Value;

use super::functions::Function;

#[derive(Debug)]
pub enum Node {
    Current,
    Field(String),
    Binding(String),
    Literal(Value),
    Index(i64),
    Slice([Option<i64>; 3]),
    /// `left.right` and `left[right]`.
    Child(Box<Node>, Box<Node>),
    Pipe(Box<Node>, Box<Node>),
    Or(Box<Node>, Box<Node>),
    And(Box<Node>, Box<Node>),
    Not(Box<Node>),
    Compare(&'static str, Box<Node>, Box<Node>),
    Flatten(Box<Node>),
    Values(Box<Node>),
    /// The right side for each item of the left.
    Project(Box<Node>, Box<Node>),
    Filter {
        list: Box<Node>,
        test: Box<Node>,
        then: Box<Node>,
    },
    List(Vec<Node>),
    Hash(Vec<(String, Node)>),
    Call {
        function: &'static Function,
        arguments: Vec<Node>,
    },
    /// `&expression`, which a function evaluates itself.
    Deferred(Box<Node>),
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
            Self::Not(only) | Self::Flatten(only) | Self::Values(only) | Self::Deferred(only) => {
                vec![only]
            }
            Self::Child(left, right)
            | Self::Pipe(left, right)
            | Self::Or(left, right)
            | Self::And(left, right)
            | Self::Compare(_, left, right)
            | Self::Project(left, right) => vec![left, right],
            Self::Filter { list, test, then } => vec![list, test, then],
            Self::List(nodes)
            | Self::Call {
                arguments: nodes, ..
            } => nodes.iter().collect(),
            Self::Hash(entries) => entries.iter().map(|(_, node)| node).collect(),
        }
    }

    pub fn roots(&self) -> Vec<&str> {
        match self {
            Self::Field(name) => vec![name],
            Self::Child(left, _)
            | Self::Pipe(left, _)
            | Self::Project(left, _)
            | Self::Filter { list: left, .. } => left.roots(),
            Self::Deferred(_) => Vec::new(),
            _ => self.children().into_iter().flat_map(Self::roots).collect(),
        }
    }

    pub fn outline(&self, depth: usize) -> String {
        let label = match self {
            Self::Current => "Current".into(),
            Self::Field(name) => format!("Field {name:?}"),
            Self::Binding(name) => format!("Binding ${name}"),
            Self::Literal(value) => format!("Literal {value}"),
            Self::Index(index) => format!("Index {index}"),
            Self::Slice(parts) => {
                format!(
                    "Slice {}",
                    parts
                        .map(|part| part.map(|n| n.to_string()).unwrap_or_default())
                        .join(":")
                )
            }
            Self::Child(..) => "Subexpression".into(),
            Self::Pipe(..) => "Pipe".into(),
            Self::Or(..) => "Or".into(),
            Self::And(..) => "And".into(),
            Self::Not(_) => "Not".into(),
            Self::Compare(sign, ..) => format!("Comparator {sign}"),
            Self::Flatten(_) => "Flatten".into(),
            Self::Values(_) => "Values".into(),
            Self::Project(..) => "Projection".into(),
            Self::Filter { .. } => "FilterProjection".into(),
            Self::List(_) => "MultiSelectList".into(),
            Self::Hash(entries) => {
                format!(
                    "MultiSelectHash {:?}",
                    entries.iter().map(|(key, _)| key).collect::<Vec<_>>()
                )
            }
            Self::Call { function, .. } => format!("Function {}", function.name()),
            Self::Deferred(_) => "ExpressionReference".into(),
        };
        let below: String = self
            .children()
            .iter()
            .map(|child| child.outline(depth + 1))
            .collect();
        format!("{}{label}\n{below}", "  ".repeat(depth))
    }
}
