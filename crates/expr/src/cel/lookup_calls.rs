//! What the text of a call to `resource`, `http`, `globalContext` or `generator` tells about it.

use lintel_object::{FieldError, FieldPath};
use serde_json::Value;

use super::compile::string_literal;
use super::tree::Node;
use super::{Environment, Libraries, ResourceUse, Variable};

const LOOKUP_LIBRARIES: [&str; 4] = ["resource.", "http.", "globalContext.", "image.getMetadata"];

/// Adds a call to the environment's `uses`.
pub fn record(environment: &mut Environment, function: &str, arguments: &[Node], at: &FieldPath) {
    let is_namespaced = environment.libraries != Libraries::ClusterWide;
    let has_namespace = has_namespace_argument(function, arguments, &environment.variables);

    let uses = &mut environment.uses;
    uses.lookups |= LOOKUP_LIBRARIES
        .iter()
        .any(|library| function.starts_with(library));
    uses.http |= function.starts_with("http.");
    uses.resources.extend(resource_use(function, arguments));
    if uses.wrong_overload.is_none() && has_namespace == Some(is_namespaced) {
        let (scope, help) = if is_namespaced {
            (
                "namespaced",
                "leave the namespace out, as it is the policy's",
            )
        } else {
            ("cluster-wide", "give a namespace, which may be ''")
        };
        let message = format!("found no matching overload for `{function}` in a {scope} policy");
        uses.wrong_overload = Some(FieldError::new(at, message).help(help));
    }
}

/// The API permission that a call needs.
fn resource_use(function: &str, arguments: &[Node]) -> Option<ResourceUse> {
    let verb = match function {
        "resource.get" => "get",
        "resource.list" => "list",
        "resource.post" => "create",
        _ => return None,
    };
    // If the first argument is computed, the second may not be the plural at all.
    let (api_version, plural) = match string_literal(arguments, 0) {
        Some(api_version) => (api_version, string_literal(arguments, 1).unwrap_or("*")),
        None => ("*", "*"),
    };
    Some(ResourceUse {
        verb,
        api_version: api_version.into(),
        plural: plural.into(),
    })
}

/// Whether a call names a namespace. It is `None` if only evaluating the call can tell, or if both
/// scopes have this form.
fn has_namespace_argument(
    function: &str,
    arguments: &[Node],
    variables: &[Variable],
) -> Option<bool> {
    let type_of = |index: usize| known_type(arguments.get(index)?, variables);
    // A resource is named by `apiVersion, plural`, or by one result of `resource.toGVR`.
    let after_resource = || match type_of(0)? {
        KnownType::String => arguments.len().checked_sub(2),
        KnownType::Resource => arguments.len().checked_sub(1),
        KnownType::Map => None,
    };
    match function {
        "generator.apply" => Some(arguments.len() == 2),
        "resource.get" => match arguments.len() {
            2 => Some(false),
            4 => Some(true),
            _ => Some(after_resource()? == 2),
        },
        "resource.list" => match after_resource()? {
            0 => Some(false),
            1 => Some(type_of(arguments.len() - 1)? == KnownType::String),
            _ => Some(true),
        },
        // A cluster-wide policy may leave the namespace out here too.
        "resource.post" if after_resource()? == 2 => Some(true),
        _ => None,
    }
}

#[derive(PartialEq)]
enum KnownType {
    String,
    Map,
    Resource,
}

fn known_type(node: &Node, variables: &[Variable]) -> Option<KnownType> {
    match node {
        Node::Json(Value::String(_)) => Some(KnownType::String),
        Node::Json(Value::Object(_)) | Node::Map(_) => Some(KnownType::Map),
        Node::Call { function, .. } => match function.name {
            "string" => Some(KnownType::String),
            "resource.toGVR" => Some(KnownType::Resource),
            _ => None,
        },
        Node::Variable(index) => known_type(&variables.get(*index)?.expression.root, variables),
        _ => None,
    }
}
