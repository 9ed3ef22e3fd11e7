//! Whether `matchConstraints` select a request.

use lintel_expr::lookup::Lookup;
use lintel_expr::{Error, EvalContext};
use lintel_object::kinds::KindSelector;
use lintel_object::selector::Selector;
use lintel_object::{FieldPath, Fields, kinds};
use serde_json::Value;

use crate::dialect::cel::Constraints;
use crate::dialect::cel::constraints::{ResourceRule, ResourceScope};
use crate::eval::Request;
use crate::trace::{Site, Topic};

/// The field that keeps a request out.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Unmet {
    Resource,
    Operation,
    Scope,
    Name,
    Exclusion,
    Labels,
    NamespaceLabels,
}

/// All must. The first are a policy's own, and the second its binding's.
pub fn select(all: &[Constraints], request: &Request, cx: &EvalContext) -> Result<bool, Error> {
    for (index, constraints) in all.iter().enumerate() {
        if let Some(unmet) = unmet(constraints, request, cx)? {
            if let Some(tracer) = request.tracer {
                let (site, text) = told(unmet, constraints, request);
                let (site, text) = if index == 0 {
                    (site, text)
                } else {
                    (Site::Rule, format!("its binding: {text}"))
                };
                tracer.note(Topic::Match, Some(false), site, text);
            }
            return Ok(false);
        }
    }
    if let Some(tracer) = request.tracer {
        let text = format!(
            "resource {}, operation {}",
            resource_of(request),
            request.operation.name()
        );
        tracer.note(Topic::Match, Some(true), site("resourceRules"), text);
    }
    Ok(true)
}

/// Without a cluster, even the object of such a kind may have been given a namespace.
pub fn is_cluster_scoped(request: &Request) -> bool {
    request.namespace().is_empty()
        || request.is_namespace()
        || request.field("uid").is_none()
            && kinds::is_cluster_scoped(&KindSelector::from_gvk(request.kind))
}

fn unmet(
    constraints: &Constraints,
    request: &Request,
    cx: &EvalContext,
) -> Result<Option<Unmet>, Error> {
    let Constraints {
        resource_rules,
        exclude_resource_rules,
        object_selector,
        namespace_selector,
        ..
    } = constraints;
    let plural = request.plural();
    let mut nearest = None;
    for rule in resource_rules {
        let Some(unmet) = unmet_in(rule, &plural, request) else {
            nearest = None;
            break;
        };
        nearest = nearest.filter(|nearest| *nearest > unmet).or(Some(unmet));
    }
    let has_labels = |object: &Value| !object.is_null() && object_selector.matches(object.labels());
    Ok(if nearest.is_some() {
        nearest
    } else if exclude_resource_rules
        .iter()
        .any(|rule| unmet_in(rule, &plural, request).is_none())
    {
        Some(Unmet::Exclusion)
    } else if !object_selector.is_empty()
        && !has_labels(request.object)
        && !has_labels(request.old_object)
    {
        Some(Unmet::Labels)
    } else if !fits_namespace(namespace_selector, request, cx)? {
        Some(Unmet::NamespaceLabels)
    } else {
        None
    })
}

fn unmet_in(rule: &ResourceRule, plural: &str, request: &Request) -> Option<Unmet> {
    let fits = |wanted: &str, found: &str| wanted == "*" || wanted == found;
    let is_resource = |written: &String| {
        let (resource, subresource) = written.split_once('/').unwrap_or((written, ""));
        fits(resource, plural) && fits(subresource, request.subresource)
    };
    let is_named = |name: &String| match request.name() {
        "" => {
            !name.is_empty()
                && request
                    .subject()
                    .text(&["metadata", "generateName"])
                    .starts_with(name)
        }
        own => own == name,
    };
    let is_of_kind = rule.resources.iter().any(is_resource)
        && rule
            .api_groups
            .iter()
            .any(|group| fits(group, request.kind.group))
        && rule
            .api_versions
            .iter()
            .any(|version| fits(version, request.kind.version));
    Some(match rule.scope {
        _ if !is_of_kind => Unmet::Resource,
        _ if !rule.covers(request.operation) => Unmet::Operation,
        ResourceScope::Cluster if !is_cluster_scoped(request) => Unmet::Scope,
        ResourceScope::Namespaced if is_cluster_scoped(request) => Unmet::Scope,
        _ if !rule.resource_names.is_empty() && !rule.resource_names.iter().any(is_named) => {
            Unmet::Name
        }
        _ => return None,
    })
}

/// A Namespace is judged by its own labels, and any other cluster-scoped object always fits.
fn fits_namespace(selector: &Selector, request: &Request, cx: &EvalContext) -> Result<bool, Error> {
    const NAME: &str = "kubernetes.io/metadata.name";
    let (name, labels) = if selector.is_empty() {
        return Ok(true);
    } else if request.is_namespace() {
        (request.name(), request.subject().labels())
    } else if is_cluster_scoped(request) {
        return Ok(true);
    } else {
        let labels = cx
            .lookups
            .get(Lookup::NamespaceLabels(request.namespace().into()))?
            .as_deref();
        let failed =
            |error| Error::invalid(format!("failed to read the namespace's labels: {error}"));
        (request.namespace(), labels.map_err(failed)?)
    };
    if labels.get(NAME).is_some() {
        return Ok(selector.matches(labels));
    }
    let mut labels = labels.clone();
    labels.map_mut(&[]).insert(NAME.into(), name.into());
    Ok(selector.matches(&labels))
}

fn site(field: &str) -> Site {
    Site::Condition(FieldPath::from_keys(&["spec", "matchConstraints", field]))
}

fn resource_of(request: &Request) -> String {
    [
        &request.kind.api_version(),
        &*request.plural(),
        request.subresource,
    ]
    .join("/")
    .trim_end_matches('/')
    .into()
}

fn told(unmet: Unmet, constraints: &Constraints, request: &Request) -> (Site, String) {
    let rules = site("resourceRules");
    let found = resource_of(request);
    match unmet {
        Unmet::Resource => {
            let wanted = constraints
                .resource_rules
                .iter()
                .flat_map(ResourceRule::each_resource);
            let wanted: Vec<_> = wanted
                .map(|it| it.join("/").trim_start_matches('/').to_owned())
                .collect();
            (
                Site::Rule,
                format!("wanted resource {}, found {found}", wanted.join(" or ")),
            )
        }
        Unmet::Operation => (
            rules,
            format!("no rule for {found} lists {}", request.operation.name()),
        ),
        Unmet::Scope => (rules, format!("the rule for {found} has another scope")),
        Unmet::Name => (
            rules,
            format!("no rule for {found} lists the name {}", request.name()),
        ),
        Unmet::Exclusion => (site("excludeResourceRules"), "a rule excludes it".into()),
        Unmet::Labels => (
            site("objectSelector"),
            format!("wanted labels {}", constraints.object_selector),
        ),
        Unmet::NamespaceLabels => (
            site("namespaceSelector"),
            format!("wanted namespace labels {}", constraints.namespace_selector),
        ),
    }
}
