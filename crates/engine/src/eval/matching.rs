//! Decides whether a rule selects a request, by its `match` and `exclude` blocks.
//!
//! A lookup that fails here is an error. It never counts as "does not match", which would let the
//! request bypass the rule.

use lintel_expr::lookup::Lookup;
use lintel_expr::{Error, EvalContext};
use lintel_object::kinds::KindSelector;
use lintel_object::selector::Selector;
use lintel_object::{Fields, NULL, glob, selector};
use serde_json::Value;

use super::Request;
use super::cel::constraints;
use crate::model::{Filter, Filters, Policy, Rule, RuleBody, Subject};
use crate::trace::filter_terms::{self, Term};
use crate::trace::{Site, Topic};

/// The block that a list of filters comes from. The blocks differ in a few corner cases.
#[derive(Clone, Copy, PartialEq)]
pub enum Block {
    Match,
    Exclude,
    /// The `match` of a PolicyException.
    Exception,
}

pub fn rule_selects(
    policy: &Policy,
    rule: &Rule,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    let mut is_outside_namespace = false;
    if let Some(own) = &policy.namespace
        && (request.is_namespace() || request.namespace() != own)
    {
        is_outside_namespace = true;
        if let Some(tracer) = request.tracer {
            let kind = policy.id.kind();
            let text = format!("a {kind} sees only the objects in its own namespace, {own}");
            tracer.record(Topic::Match, Some(false), Site::Rule, text);
        }
    }

    // Such a policy names no kinds, so it is only reached by a caller that has a JSON payload.
    if policy.is_for_json_payloads {
        return Ok(true);
    }
    let skips_own_write = request.is_from_lintel
        && rule.skip_background_requests
        && !matches!(rule.body, RuleBody::Validate(_) | RuleBody::Mutate(_));
    if is_outside_namespace || skips_own_write {
        return Ok(false);
    }

    if rule.constraints.is_empty() {
        is_matched_and_not_excluded(rule, request, cx)
    } else {
        constraints::all_match(&rule.constraints, request, cx)
    }
}

pub fn is_matched_and_not_excluded(
    rule: &Rule,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    Ok(filters_match(&rule.matches, Block::Match, request, cx)?
        && !filters_match(&rule.excludes, Block::Exclude, request, cx)?)
}

/// Whether the `any` or `all` list of a block matches. An empty list never does.
pub fn filters_match(
    filters: &Filters,
    block: Block,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    for (index, filter) in filters.filters.iter().enumerate() {
        let unmet = first_unmet_term(filter, block, request, cx)?;
        if let Some(tracer) = request.tracer {
            let topic = match block {
                Block::Exclude => Topic::Exclude,
                Block::Match | Block::Exception => Topic::Match,
            };
            let site = Site::Filter(index, unmet.map_or("", Term::field));
            let text = filter_terms::describe(filter, unmet, request, cx);
            tracer.record(topic, Some(unmet.is_none()), site, text);
        }

        match unmet {
            Some(_) if filters.needs_all => return Ok(false),
            None if !filters.needs_all => return Ok(true),
            _ => {}
        }
    }
    Ok(filters.needs_all && !filters.filters.is_empty())
}

/// The name that `names` is compared with: `generateName` if the object has no name yet.
pub fn name_to_match(object: &Value) -> &str {
    match object.name() {
        "" => object.text(&["metadata", "generateName"]),
        name => name,
    }
}

/// The name that `namespaces` is compared with. For a Namespace, that is its own name.
pub fn namespace_to_match<'a>(request: &Request<'a>) -> &'a str {
    if request.is_namespace() {
        request.subject().name()
    } else {
        request.namespace()
    }
}

/// Returns `None` if the filter matches. Terms that need no lookup are tested first.
fn first_unmet_term(
    filter: &Filter,
    block: Block,
    request: &Request,
    cx: &EvalContext,
) -> Result<Option<Term>, Error> {
    if let Some(term) = first_unmet_object_term(filter, request) {
        return Ok(Some(term));
    }

    let is_namespace_selected = match &filter.namespace_selector {
        None => true,
        Some(_) if request.is_namespace() => block == Block::Exception,
        Some(selector) => namespace_matches(selector, request, cx)?,
    };
    if !is_namespace_selected {
        return Ok(Some(Term::NamespaceSelector));
    }

    first_unmet_user_term(filter, block, request, cx)
}

fn first_unmet_object_term(filter: &Filter, request: &Request) -> Option<Term> {
    let object = request.subject();
    let Filter {
        kinds,
        operations,
        names,
        namespaces,
        annotations,
        ..
    } = filter;

    let is_request_kind = |kind: &KindSelector| kind.matches(request.kind, request.subresource);
    if !kinds.is_empty() && !kinds.iter().any(is_request_kind) {
        return Some(Term::Kinds);
    }
    if !operations.is_empty() && !operations.contains(&request.operation) {
        return Some(Term::Operations);
    }
    if !names.is_empty() && !glob::any_matches(names, name_to_match(object)) {
        return Some(Term::Names);
    }
    if !namespaces.is_empty() && !glob::any_matches(namespaces, namespace_to_match(request)) {
        return Some(Term::Namespaces);
    }
    if !annotations.is_empty()
        && !selector::matches_all(annotations, object.at(&["metadata", "annotations"]))
    {
        return Some(Term::Annotations);
    }
    if let Some(selector) = &filter.selector
        && !selector.matches(object.labels())
    {
        return Some(Term::Selector);
    }
    None
}

/// Without a requester, as in a scan, these terms hold in `match` and fail in the other blocks.
fn first_unmet_user_term(
    filter: &Filter,
    block: Block,
    request: &Request,
    cx: &EvalContext,
) -> Result<Option<Term>, Error> {
    if !filter.reads_user() || (request.user.is_null() && block == Block::Match) {
        return Ok(None);
    }
    if !filter.subjects.is_empty() && !is_any_subject(&filter.subjects, request) {
        return Ok(Some(Term::Subjects));
    }
    if !filter.roles.is_empty() && !has_any_role(&filter.roles, "roles", request, cx)? {
        return Ok(Some(Term::Roles));
    }
    if !filter.cluster_roles.is_empty()
        && !has_any_role(&filter.cluster_roles, "clusterRoles", request, cx)?
    {
        return Ok(Some(Term::ClusterRoles));
    }
    Ok(None)
}

fn is_any_subject(subjects: &[Subject], request: &Request) -> bool {
    !request.user.is_null()
        && subjects.iter().any(|subject| match subject {
            Subject::User(pattern) => glob::matches(pattern, request.username()),
            Subject::Group(pattern) => request.groups().any(|group| glob::matches(pattern, group)),
        })
}

/// `field` is `roles` or `clusterRoles`.
fn has_any_role(
    names: &[String],
    field: &str,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    if request.user.is_null() {
        return Ok(false);
    }
    let roles = requester_roles(request, cx)?.list(&[field]);
    Ok(roles
        .iter()
        .any(|role| names.iter().any(|name| role == name)))
}

/// Whether the labels of the request's namespace match. A cluster-scoped object is treated as if it
/// were in a namespace without labels.
pub fn namespace_matches(
    selector: &Selector,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    if selector.is_empty() || request.namespace().is_empty() || request.is_namespace() {
        return Ok(selector.matches(&NULL));
    }
    Ok(selector.matches(namespace_labels(request.namespace(), cx)?))
}

pub fn namespace_labels<'a>(namespace: &str, cx: &'a EvalContext) -> Result<&'a Value, Error> {
    cx.lookups
        .get(Lookup::NamespaceLabels(namespace.into()))?
        .as_deref()
        .map_err(|error| Error::invalid(format!("failed to read the namespace's labels: {error}")))
}

/// The requester's `{roles, clusterRoles}`, or null if there is no requester.
pub fn requester_roles<'a>(request: &Request<'a>, cx: &'a EvalContext) -> Result<&'a Value, Error> {
    if let Some(roles) = request.roles {
        return Ok(roles);
    }
    if request.user.is_null() {
        return Ok(&NULL);
    }
    cx.lookups
        .get(request.roles_lookup())?
        .as_deref()
        .map_err(|error| Error::invalid(format!("failed to read the requester's roles: {error}")))
}
