//! Whether a rule is about a request. A lookup that fails here is an error, never "does not match".

use lintel_expr::lookup::Lookup;
use lintel_expr::{Error, EvalContext};
use lintel_object::selector::Selector;
use lintel_object::{Fields, NULL, glob, selector};
use serde_json::Value;

use super::Request;
use crate::model::{Filter, Filters, Policy, Rule, RuleBody, Subject};
use crate::trace::filter_terms::Term;
use crate::trace::{Site, Topic, filter_terms};

/// Whose filters these are. They differ in a few corners.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Match,
    Exclude,
    Exception,
}

pub fn selects(
    policy: &Policy,
    rule: &Rule,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    let is_abroad = policy
        .namespace
        .as_ref()
        .is_some_and(|own| request.is_namespace() || request.namespace() != own);
    let is_exempt = request.is_own
        && rule.skip_background_requests
        && !matches!(rule.body, RuleBody::Validate(_) | RuleBody::Mutate(_));
    if let Some((tracer, own)) = request
        .tracer
        .zip(policy.namespace.as_ref())
        .filter(|_| is_abroad)
    {
        let text = format!(
            "a {} sees only the objects in its own namespace, {own}",
            policy.kind
        );
        tracer.note(Topic::Match, Some(false), Site::Rule, text);
    }
    Ok(match () {
        // It has no kinds, so only a caller with a payload comes here.
        () if policy.is_for_json_payloads => true,
        () if is_abroad || is_exempt => false,
        () if !rule.constraints.is_empty() => {
            super::cel::constraints::select(&rule.constraints, request, cx)?
        }
        () => {
            holds(&rule.matches, Role::Match, request, cx)?
                && !holds(&rule.excludes, Role::Exclude, request, cx)?
        }
    })
}

pub fn holds(
    filters: &Filters,
    role: Role,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    for (index, filter) in filters.filters.iter().enumerate() {
        let unmet = match unmet_by_object(filter, request) {
            None if !fits_namespace(filter, role, request, cx)? => Some(Term::NamespaceSelector),
            None => unmet_by_user(filter, role, request, cx)?,
            unmet => unmet,
        };
        if let Some(tracer) = request.tracer {
            filter_terms::note(tracer, (index, filter, role), unmet, request, cx);
        }
        if unmet.is_none() != filters.needs_all {
            return Ok(unmet.is_none());
        }
    }
    Ok(filters.needs_all && !filters.filters.is_empty())
}

pub fn name(object: &Value) -> &str {
    Some(object.name())
        .filter(|name| !name.is_empty())
        .unwrap_or(object.text(&["metadata", "generateName"]))
}

/// A Namespace counts as being in itself.
pub fn namespace<'a>(request: &Request<'a>) -> &'a str {
    if request.is_namespace() {
        request.subject().name()
    } else {
        request.namespace()
    }
}

/// The first term that does not hold.
fn unmet_by_object(filter: &Filter, request: &Request) -> Option<Term> {
    let object = request.subject();
    let Filter {
        kinds,
        operations,
        names,
        namespaces,
        annotations,
        selector,
        ..
    } = filter;
    Some(
        if !kinds.is_empty()
            && !kinds
                .iter()
                .any(|kind| kind.matches(request.kind, request.subresource))
        {
            Term::Kinds
        } else if !operations.is_empty() && !operations.contains(&request.operation) {
            Term::Operations
        } else if !names.is_empty() && !glob::any_matches(names, name(object)) {
            Term::Names
        } else if !namespaces.is_empty() && !glob::any_matches(namespaces, namespace(request)) {
            Term::Namespaces
        } else if !annotations.is_empty()
            && !selector::matches_all(annotations, object.at(&["metadata", "annotations"]))
        {
            Term::Annotations
        } else if selector
            .as_ref()
            .is_some_and(|selector| !selector.matches(object.labels()))
        {
            Term::Selector
        } else {
            return None;
        },
    )
}

fn fits_namespace(
    filter: &Filter,
    role: Role,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    match &filter.namespace_selector {
        None => Ok(true),
        Some(_) if request.is_namespace() => Ok(role == Role::Exception),
        Some(selector) => namespace_matches(selector, request, cx),
    }
}

/// A cluster-scoped object is in a namespace without labels.
pub fn namespace_matches(
    selector: &Selector,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    if selector.is_empty() || request.namespace().is_empty() || request.is_namespace() {
        return Ok(selector.matches(&NULL));
    }
    let labels = cx
        .lookups
        .get(Lookup::NamespaceLabels(request.namespace().into()))?
        .as_ref();
    Ok(selector.matches(labels.map_err(|error| {
        Error::invalid(format!("failed to read the namespace's labels: {error}"))
    })?))
}

fn unmet_by_user(
    filter: &Filter,
    role: Role,
    request: &Request,
    cx: &EvalContext,
) -> Result<Option<Term>, Error> {
    if !filter.reads_user() || request.user.is_null() && role == Role::Match {
        return Ok(None);
    }
    let is_subject = |subject: &Subject| match subject {
        Subject::User(name) => glob::matches(name, request.username()),
        Subject::Group(name) => request.groups().any(|group| glob::matches(name, group)),
    };
    let has_one = |wanted: &[String], field: &str| -> Result<bool, Error> {
        Ok(wanted.is_empty()
            || !request.user.is_null()
                && roles(request, cx)?
                    .list(&[field])
                    .iter()
                    .any(|held| wanted.iter().any(|name| held == name)))
    };
    let is_named = !request.user.is_null() && filter.subjects.iter().any(is_subject);
    Ok(if !filter.subjects.is_empty() && !is_named {
        Some(Term::Subjects)
    } else if !has_one(&filter.roles, "roles")? {
        Some(Term::Roles)
    } else if !has_one(&filter.cluster_roles, "clusterRoles")? {
        Some(Term::ClusterRoles)
    } else {
        None
    })
}

/// `{roles, clusterRoles}` of the requester.
pub fn roles<'a>(request: &Request<'a>, cx: &'a EvalContext) -> Result<&'a Value, Error> {
    if let Some(given) = request.roles.or(request.user.is_null().then_some(&NULL)) {
        return Ok(given);
    }
    cx.lookups
        .get(request.roles_lookup())?
        .as_deref()
        .map_err(|error| Error::invalid(format!("failed to read the requester's roles: {error}")))
}
