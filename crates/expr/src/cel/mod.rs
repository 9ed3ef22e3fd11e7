//! The Common Expression Language, with the libraries of Kubernetes and Kyverno.
//!
//! The `cel` crate parses. Names are then resolved once, into a tree that is evaluated over
//! borrowed JSON. Types are checked as values meet, and not before.

mod activation;
mod compile;
mod eval;
mod functions;
mod loops;
mod macros;
mod operators;
mod reads;
#[cfg(test)]
mod tests;
mod tree;
mod value;

pub use self::activation::{Activation, Host};
pub use self::compile::{Environment, Libraries};
use self::tree::Node;
pub use self::value::Val;
use crate::reads::Read;

#[derive(Debug)]
pub struct Expression {
    pub source: String,
    root: Node,
    /// How deep evaluation recurses, through the variables that it reads too.
    depth: usize,
}

impl Expression {
    /// Each path starts with the name of an [`Input`].
    pub fn reads(&self) -> Vec<Read<'_>> {
        reads::of(&self.root)
    }
}

/// An entry of `variables`.
#[derive(Debug)]
pub struct Variable {
    name: String,
    expression: Expression,
}

/// What a policy is handed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Object,
    OldObject,
    Request,
    Namespace,
    Parameters,
    Exceptions,
    Authorizer,
}

impl Input {
    pub fn name(self) -> &'static str {
        match self {
            Self::Object => "object",
            Self::OldObject => "oldObject",
            Self::Request => "request",
            Self::Namespace => "namespaceObject",
            Self::Parameters => "params",
            Self::Exceptions => "exceptions",
            Self::Authorizer => "authorizer",
        }
    }
}

/// The fields of `request`.
pub const REQUEST_FIELDS: [&str; 12] = [
    "kind",
    "resource",
    "subResource",
    "requestKind",
    "requestResource",
    "requestSubResource",
    "name",
    "namespace",
    "operation",
    "userInfo",
    "dryRun",
    "options",
];

/// What some expressions may read, as far as their text tells.
#[derive(Clone, Debug, Default)]
pub struct Uses {
    pub old_object: bool,
    pub user: bool,
    /// Of `object` or `oldObject`.
    pub managed_fields: bool,
    pub status: bool,
    /// `params.items`.
    pub parameter_list: bool,
    /// Something that lintel fetches with its own rights.
    pub lookups: bool,
    pub resources: Vec<ResourceUse>,
    /// The top-level fields of `object` that are named.
    pub object_fields: std::collections::BTreeSet<String>,
}

/// A call of the `resource` library. What is not written as a literal is `*`.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceUse {
    pub verb: &'static str,
    pub api_version: String,
    pub plural: String,
}
