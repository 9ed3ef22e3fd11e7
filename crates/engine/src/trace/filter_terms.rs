//! The parts of a filter, in words, for a tracer.

use lintel_expr::EvalContext;
use lintel_expr::lookup::Lookup;
use lintel_object::json::abbreviate;
use lintel_object::{Fields, NULL};
use serde_json::Value;

use super::{Site, Topic, Tracer};
use crate::eval::matching::Role;
use crate::eval::{Request, matching};
use crate::model::{Filter, Subject};

#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Kinds,
    Operations,
    Names,
    Namespaces,
    Annotations,
    Selector,
    NamespaceSelector,
    Subjects,
    Roles,
    ClusterRoles,
}

impl Term {
    /// Each with its field in a policy, and the word for what it tests.
    const ALL: [(Self, &str, &str); 10] = [
        (Self::Kinds, "kinds", "kind"),
        (Self::Operations, "operations", "operation"),
        (Self::Names, "names", "name"),
        (Self::Namespaces, "namespaces", "namespace"),
        (Self::Annotations, "annotations", "annotations"),
        (Self::Selector, "selector", "labels"),
        (
            Self::NamespaceSelector,
            "namespaceSelector",
            "namespace labels",
        ),
        (Self::Subjects, "subjects", "requester"),
        (Self::Roles, "roles", "role"),
        (Self::ClusterRoles, "clusterRoles", "cluster role"),
    ];

    /// Empty if the filter does not have this term.
    fn wanted(self, filter: &Filter) -> String {
        let subject = |subject: &Subject| match subject {
            Subject::User(name) => name.clone(),
            Subject::Group(name) => format!("group {name}"),
        };
        let alternatives: Vec<String> = match self {
            Self::Kinds => filter.kinds.iter().map(ToString::to_string).collect(),
            Self::Operations => filter
                .operations
                .iter()
                .map(|it| it.name().into())
                .collect(),
            Self::Names => filter.names.clone(),
            Self::Namespaces => filter.namespaces.clone(),
            Self::Annotations => {
                return filter
                    .annotations
                    .iter()
                    .map(|(key, it)| format!("{key}={it}"))
                    .collect::<Vec<_>>()
                    .join(",");
            }
            Self::Selector => filter.selector.iter().map(ToString::to_string).collect(),
            Self::NamespaceSelector => filter
                .namespace_selector
                .iter()
                .map(ToString::to_string)
                .collect(),
            Self::Subjects => filter.subjects.iter().map(subject).collect(),
            Self::Roles => filter.roles.clone(),
            Self::ClusterRoles => filter.cluster_roles.clone(),
        };
        alternatives.join(" or ")
    }

    fn found(self, request: &Request, cx: &EvalContext) -> String {
        let object = request.subject();
        let listed = |value: &Value| {
            if value.is_null() {
                String::new()
            } else {
                abbreviate(value)
            }
        };
        let held =
            |field| listed(matching::roles(request, cx).map_or(&NULL, |roles| roles.at(&[field])));
        let found = match self {
            Self::Kinds if request.subresource.is_empty() => request.kind.kind.into(),
            Self::Kinds => format!("{}/{}", request.kind.kind, request.subresource),
            Self::Operations => request.operation.name().into(),
            Self::Names => matching::name(object).into(),
            Self::Namespaces => matching::namespace(request).into(),
            // `kubectl apply` keeps a copy of the data there.
            Self::Annotations if object.is_secret() => "hidden values".into(),
            Self::Annotations => listed(object.at(&["metadata", "annotations"])),
            Self::Selector => listed(object.labels()),
            Self::NamespaceSelector if request.is_namespace() => {
                "a Namespace, for which `selector` is the field".into()
            }
            Self::NamespaceSelector => {
                match cx
                    .lookups
                    .get(Lookup::NamespaceLabels(request.namespace().into()))
                {
                    Ok(Ok(labels)) if labels.is_null() && cx.offline => {
                        "none; give the Namespace, or --cluster".into()
                    }
                    Ok(Ok(labels)) => listed(labels),
                    _ => String::new(),
                }
            }
            _ if request.user.is_null() => "unknown without --userinfo".into(),
            Self::Subjects => {
                format!(
                    "{} in groups [{}]",
                    request.username(),
                    Vec::from_iter(request.groups()).join(", ")
                )
            }
            Self::Roles => held("roles"),
            Self::ClusterRoles => held("clusterRoles"),
        };
        if found.is_empty() {
            "none".into()
        } else {
            found
        }
    }
}

/// Notes the term that keeps a filter from holding, or else all that made it hold.
pub fn note(
    tracer: &Tracer,
    (index, filter, role): (usize, &Filter, Role),
    unmet: Option<Term>,
    request: &Request,
    cx: &EvalContext,
) {
    let topic = if role == Role::Exclude {
        Topic::Exclude
    } else {
        Topic::Match
    };
    let (field, text) = match Term::ALL
        .into_iter()
        .find(|(term, ..)| Some(*term) == unmet)
    {
        Some((term, field, word)) => {
            // Where only the group or the version differs, the kind alone would not show it.
            let is_near =
                term == Term::Kinds && filter.kinds.iter().any(|it| it.kind == request.kind.kind);
            let version = if is_near {
                request.kind.api_version() + "/"
            } else {
                String::new()
            };
            (
                field,
                format!(
                    "wanted {word} {}, found {version}{}",
                    term.wanted(filter),
                    term.found(request, cx)
                ),
            )
        }
        None => {
            let given = Term::ALL
                .into_iter()
                .filter(|(term, ..)| !term.wanted(filter).is_empty());
            (
                "",
                given
                    .map(|(term, _, word)| format!("{word} {}", term.found(request, cx)))
                    .collect::<Vec<_>>()
                    .join(", "),
            )
        }
    };
    tracer.note(
        topic,
        Some(unmet.is_none()),
        Site::Filter(index, field),
        text,
    );
}
