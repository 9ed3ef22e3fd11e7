//! The Common Expression Language (CEL), with the libraries of Kubernetes and Kyverno.
//!
//! The `cel` crate only parses. Names are resolved once, into a tree that is evaluated over
//! borrowed JSON. There is no static type check: types are checked during evaluation.
//!
//! ```text
//! load:     environment.rs -> compile.rs + macros.rs + lookup_calls.rs -> tree.rs -> reads.rs
//! request:  activation.rs -> eval.rs + comprehensions.rs -> operators.rs, functions/ -> value.rs
//! ```
//!
//! `explain/` evaluates a false expression again, to find the fields that made it false.
//! `template.rs` is YAML with expressions in it. Every step of an evaluation is charged to
//! `meter.rs`.

mod activation;
mod compile;
mod comprehensions;
mod environment;
mod eval;
mod explain;
mod functions;
mod lookup_calls;
mod macros;
mod meter;
mod operators;
mod reads;
#[cfg(test)]
mod recorded_tests;
mod template;
#[cfg(test)]
mod tests;
mod tree;
mod value;

use std::collections::BTreeSet;

use lintel_object::FieldError;

pub use self::activation::{Activation, Host, SavedVariables};
pub use self::environment::{Environment, Libraries};
pub use self::explain::{ComputedKeys, Seen, Wanted};
pub use self::functions::ImageCall;
pub use self::template::Template;
use self::tree::Node;
pub use self::value::Val;
use crate::reads::Read;

/// A compiled CEL expression.
#[derive(Debug)]
pub struct Expression {
    pub source: String,
    root: Node,
    /// How deep its evaluation recurses, including the variables that it reads.
    depth: usize,
}

impl Expression {
    /// The paths that the expression may read. Each starts with the name of an [`Input`].
    pub fn reads(&self) -> Vec<Read<'_>> {
        reads::analyze(&self.root)
    }

    /// What is known of the result without a request. The rest is
    /// [`UNKNOWN`](lintel_object::UNKNOWN), and a list that a macro builds has one item.
    pub fn outline(&self) -> serde_json::Value {
        reads::outline(&self.root)
    }
}

/// An entry of a policy's `variables`.
#[derive(Debug)]
pub struct Variable {
    name: String,
    expression: Expression,
}

/// A top-level name whose value the engine supplies, such as `object`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Object,
    OldObject,
    Request,
    Namespace,
    Parameters,
    Exceptions,
    Authorizer,
    Images,
    Attestors,
    Attestations,
    /// The image that an entry of `matchImageReferences` is asked about.
    Reference,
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
            Self::Images => "images",
            Self::Attestors => "attestors",
            Self::Attestations => "attestations",
            Self::Reference => "ref",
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

/// The further fields of `request` in a policy that has Kyverno's libraries.
const REQUEST_OBJECTS: [&str; 2] = ["object", "oldObject"];

/// The inputs and lookups that a policy's expressions may use, according to static analysis.
#[derive(Clone, Debug, Default)]
pub struct Uses {
    pub old_object: bool,
    /// `request.object`.
    pub request_object: bool,
    /// The requesting user, through `request.userInfo` or `authorizer`.
    pub user: bool,
    /// The `metadata.managedFields` of `object` or `oldObject`.
    pub managed_fields: bool,
    /// The `status` of `object` or `oldObject`.
    pub status: bool,
    /// `params.items`.
    pub parameter_list: bool,
    /// Data that lintel fetches with its own permissions.
    pub lookups: bool,
    pub resources: Vec<ResourceUse>,
    /// The `http` library.
    pub http: bool,
    /// The first call that has a namespace argument in a namespaced policy, or lacks one in a
    /// cluster-wide policy.
    pub wrong_overload: Option<FieldError>,
    /// The top-level fields of `object` that the expressions name.
    pub object_fields: BTreeSet<String>,
}

/// A call to the `resource` library. An argument that is not a literal is recorded as `*`.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceUse {
    pub verb: &'static str,
    pub api_version: String,
    pub plural: String,
}
