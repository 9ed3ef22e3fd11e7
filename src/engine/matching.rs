//! Whether a rule is about a request. A lookup that fails here is an error, never "does not match".

use serde_json::Value;

use super::Request;
use crate::expr::Error;
use crate::facts::{Facts, Lookup};
use crate::object::selector::{self, Selector};
use crate::object::{Fields, NULL, glob};
use crate::policy::{Body, Filter, Filters, Policy, Rule, Subject};

/// Whose filters these are. They differ in a few corners.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Match,
    Exclude,
    Exception,
}

pub fn selects(policy: &Policy, rule: &Rule, request: &Request, facts: &Facts) -> Result<bool, Error> {
    let is_abroad = policy.namespace.as_ref().is_some_and(|own| request.is_namespace() || request.namespace() != own);
    let is_exempt =
        request.is_own && rule.skips_own_writes && !matches!(rule.body, Body::Validate(_) | Body::Mutate(_));
    Ok(!is_abroad
        && !is_exempt
        && holds(&rule.matches, Role::Match, request, facts)?
        && !holds(&rule.excludes, Role::Exclude, request, facts)?)
}

pub fn holds(filters: &Filters, role: Role, request: &Request, facts: &Facts) -> Result<bool, Error> {
    for filter in &filters.filters {
        let fits = fits_object(filter, request)
            && fits_namespace(filter, role, request, facts)?
            && fits_user(filter, role, request, facts)?;
        if fits != filters.needs_all {
            return Ok(fits);
        }
    }
    Ok(filters.needs_all && !filters.filters.is_empty())
}

fn fits_object(filter: &Filter, request: &Request) -> bool {
    let object = request.subject();
    let name =
        || Some(object.name()).filter(|name| !name.is_empty()).unwrap_or(object.text(&["metadata", "generateName"]));
    let namespace = || if request.is_namespace() { object.name() } else { request.namespace() };
    (filter.kinds.is_empty() || filter.kinds.iter().any(|kind| kind.matches(request.kind, request.subresource)))
        && (filter.operations.is_empty() || filter.operations.contains(&request.operation))
        && (filter.names.is_empty() || glob::any_matches(&filter.names, name()))
        && (filter.namespaces.is_empty() || glob::any_matches(&filter.namespaces, namespace()))
        && (filter.annotations.is_empty()
            || selector::has_all(&filter.annotations, object.at(&["metadata", "annotations"])))
        && filter.selector.as_ref().is_none_or(|selector| selector.matches(object.labels()))
}

fn fits_namespace(filter: &Filter, role: Role, request: &Request, facts: &Facts) -> Result<bool, Error> {
    match &filter.namespace_selector {
        None => Ok(true),
        Some(_) if request.is_namespace() => Ok(role == Role::Exception),
        Some(selector) => namespace_matches(selector, request, facts),
    }
}

/// A cluster-scoped object is in a namespace without labels.
pub fn namespace_matches(selector: &Selector, request: &Request, facts: &Facts) -> Result<bool, Error> {
    if selector.is_empty() || request.namespace().is_empty() || request.is_namespace() {
        return Ok(selector.matches(&NULL));
    }
    let labels = facts.get(Lookup::NamespaceLabels(request.namespace().into()))?.as_ref();
    Ok(selector
        .matches(labels.map_err(|error| Error::invalid(format!("failed to read the namespace's labels: {error}")))?))
}

fn fits_user(filter: &Filter, role: Role, request: &Request, facts: &Facts) -> Result<bool, Error> {
    if !filter.reads_user() {
        return Ok(true);
    }
    if request.user.is_null() {
        return Ok(role == Role::Match);
    }
    let is_subject = |subject: &Subject| match subject {
        Subject::User(name) => glob::matches(name, request.username()),
        Subject::Group(name) => request.groups().any(|group| glob::matches(name, group)),
    };
    let has_one = |wanted: &[String], field: &str| -> Result<bool, Error> {
        Ok(wanted.is_empty()
            || roles(request, facts)?.list(&[field]).iter().any(|held| wanted.iter().any(|name| held == name)))
    };
    Ok((filter.subjects.is_empty() || filter.subjects.iter().any(is_subject))
        && has_one(&filter.roles, "roles")?
        && has_one(&filter.cluster_roles, "clusterRoles")?)
}

/// `{roles, clusterRoles}` of the requester.
pub fn roles<'a>(request: &Request<'a>, facts: &'a Facts) -> Result<&'a Value, Error> {
    if let Some(given) = request.roles.or(request.user.is_null().then_some(&NULL)) {
        return Ok(given);
    }
    let lookup =
        Lookup::Roles { user: request.username().into(), groups: request.groups().map(str::to_owned).collect() };
    facts
        .get(lookup)?
        .as_deref()
        .map_err(|error| Error::invalid(format!("failed to read the requester's roles: {error}")))
}
