//! Describes why a `match` or `exclude` filter does or does not match a request.

use lintel_expr::EvalContext;
use lintel_expr::lookup::Lookup;
use lintel_object::Fields;
use lintel_object::json::abbreviate;
use serde_json::Value;

use crate::eval::{Request, matching};
use crate::model::{Filter, Subject};

/// One field of a filter.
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

/// Describes the `unmet` term of a filter. If there is none, lists all the terms that matched.
pub fn describe(
    filter: &Filter,
    unmet: Option<Term>,
    request: &Request,
    cx: &EvalContext,
) -> String {
    let Some(term) = unmet else {
        let matched: Vec<_> = Term::ALL
            .into_iter()
            .filter(|term| !term.expected(filter).is_empty())
            .map(|term| format!("{} {}", term.label(), term.actual(request, cx)))
            .collect();
        return matched.join(", ");
    };

    let mut actual = term.actual(request, cx);
    // If only the group or the version differs, the kind alone would not show the mismatch.
    if term == Term::Kinds
        && filter
            .kinds
            .iter()
            .any(|selector| selector.kind == request.kind.kind)
    {
        actual = format!("{}/{actual}", request.kind.api_version());
    }
    format!(
        "wanted {} {}, found {actual}",
        term.label(),
        term.expected(filter)
    )
}

impl Term {
    const ALL: [Self; 10] = [
        Self::Kinds,
        Self::Operations,
        Self::Names,
        Self::Namespaces,
        Self::Annotations,
        Self::Selector,
        Self::NamespaceSelector,
        Self::Subjects,
        Self::Roles,
        Self::ClusterRoles,
    ];

    /// The name of the field in a policy.
    pub fn field(self) -> &'static str {
        match self {
            Self::Kinds => "kinds",
            Self::Operations => "operations",
            Self::Names => "names",
            Self::Namespaces => "namespaces",
            Self::Annotations => "annotations",
            Self::Selector => "selector",
            Self::NamespaceSelector => "namespaceSelector",
            Self::Subjects => "subjects",
            Self::Roles => "roles",
            Self::ClusterRoles => "clusterRoles",
        }
    }

    /// The part of the request that the term tests, as a note names it.
    fn label(self) -> &'static str {
        match self {
            Self::Kinds => "kind",
            Self::Operations => "operation",
            Self::Names => "name",
            Self::Namespaces => "namespace",
            Self::Annotations => "annotations",
            Self::Selector => "labels",
            Self::NamespaceSelector => "namespace labels",
            Self::Subjects => "requester",
            Self::Roles => "role",
            Self::ClusterRoles => "cluster role",
        }
    }

    /// The filter's value for this term. It is empty if the filter does not have the term.
    fn expected(self, filter: &Filter) -> String {
        match self {
            Self::Kinds => join_with_or(&filter.kinds),
            Self::Operations => {
                join_with_or(filter.operations.iter().map(|operation| operation.name()))
            }
            Self::Names => join_with_or(&filter.names),
            Self::Namespaces => join_with_or(&filter.namespaces),
            Self::Annotations => {
                let pairs: Vec<_> = filter
                    .annotations
                    .iter()
                    .map(|(key, value)| format!("{key}={value}"))
                    .collect();
                pairs.join(",")
            }
            Self::Selector => join_with_or(&filter.selector),
            Self::NamespaceSelector => join_with_or(&filter.namespace_selector),
            Self::Subjects => join_with_or(filter.subjects.iter().map(describe_subject)),
            Self::Roles => join_with_or(&filter.roles),
            Self::ClusterRoles => join_with_or(&filter.cluster_roles),
        }
    }

    /// The request's value for this term.
    fn actual(self, request: &Request, cx: &EvalContext) -> String {
        let object = request.subject();
        let actual = match self {
            Self::Kinds if request.subresource.is_empty() => request.kind.kind.into(),
            Self::Kinds => format!("{}/{}", request.kind.kind, request.subresource),
            Self::Operations => request.operation.name().into(),
            Self::Names => matching::name_to_match(object).into(),
            Self::Namespaces => matching::namespace_to_match(request).into(),
            // `kubectl apply` keeps a copy of a Secret's data in an annotation.
            Self::Annotations if object.is_secret() => "hidden values".into(),
            Self::Annotations => describe_value(object.at(&["metadata", "annotations"])),
            Self::Selector => describe_value(object.labels()),
            Self::NamespaceSelector => describe_namespace_labels(request, cx),
            Self::Subjects | Self::Roles | Self::ClusterRoles if request.user.is_null() => {
                "unknown without --userinfo".into()
            }
            Self::Subjects => {
                let groups: Vec<_> = request.groups().collect();
                format!("{} in groups [{}]", request.username(), groups.join(", "))
            }
            Self::Roles | Self::ClusterRoles => match matching::requester_roles(request, cx) {
                Ok(roles) => describe_value(roles.at(&[self.field()])),
                Err(_) => String::new(),
            },
        };
        if actual.is_empty() {
            "none".into()
        } else {
            actual
        }
    }
}

fn join_with_or(alternatives: impl IntoIterator<Item = impl ToString>) -> String {
    let texts: Vec<_> = alternatives
        .into_iter()
        .map(|item| item.to_string())
        .collect();
    texts.join(" or ")
}

fn describe_subject(subject: &Subject) -> String {
    match subject {
        Subject::User(name) => name.clone(),
        Subject::Group(name) => format!("group {name}"),
    }
}

/// Null gives an empty string.
fn describe_value(value: &Value) -> String {
    if value.is_null() {
        String::new()
    } else {
        abbreviate(value)
    }
}

fn describe_namespace_labels(request: &Request, cx: &EvalContext) -> String {
    if request.is_namespace() {
        return "a Namespace, for which `selector` is the field".into();
    }
    match cx
        .lookups
        .get(Lookup::NamespaceLabels(request.namespace().into()))
    {
        Ok(Ok(labels)) if labels.is_null() && cx.offline => {
            "none; give the Namespace, or --cluster".into()
        }
        Ok(Ok(labels)) => describe_value(labels),
        _ => String::new(),
    }
}
