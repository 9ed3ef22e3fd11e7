//! Decides whether `matchConstraints` select a request.

use lintel_expr::{Error, EvalContext};
use lintel_object::kinds::KindSelector;
use lintel_object::selector::{NAMESPACE_NAME_LABEL, Selector};
use lintel_object::{FieldPath, Fields, kinds};
use serde_json::Value;

use crate::eval::{Request, matching};
use crate::model::constraints::{Constraints, ResourceRule, ResourceScope};
use crate::trace::{Site, Topic};

/// The reason why constraints do not select a request. The variants are in the order of testing, so
/// a greater one came closer to matching.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mismatch {
    Resource,
    Operation,
    Scope,
    Name,
    Exclusion,
    Labels,
    NamespaceLabels,
}

/// Whether all the constraints select the request. The first are the policy's own, and any second
/// are its binding's.
pub fn all_match(
    all_constraints: &[Constraints],
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    for (index, constraints) in all_constraints.iter().enumerate() {
        let Some(mismatch) = find_mismatch(constraints, request, cx)? else {
            continue;
        };
        if let Some(tracer) = request.tracer {
            let text = mismatch.describe(constraints, request);
            if index == 0 {
                tracer.record(Topic::Match, Some(false), mismatch.site(), text);
            } else {
                let text = format!("its binding: {text}");
                tracer.record(Topic::Match, Some(false), Site::Rule, text);
            }
        }
        return Ok(false);
    }

    if let Some(tracer) = request.tracer {
        let resource = describe_resource(request);
        let text = format!(
            "resource {resource}, operation {}",
            request.operation.name()
        );
        tracer.record(Topic::Match, Some(true), field_site("resourceRules"), text);
    }
    Ok(true)
}

/// Whether the request is for a cluster-scoped object.
///
/// A request without a `uid` did not come from an API server, and may give a namespace to an object
/// of a cluster-scoped kind. For such a request, the kind decides.
pub fn is_cluster_scoped(request: &Request) -> bool {
    request.namespace().is_empty()
        || request.is_namespace()
        || (request.field("uid").is_none()
            && kinds::is_cluster_scoped(&KindSelector::from_gvk(request.kind)))
}

fn find_mismatch(
    constraints: &Constraints,
    request: &Request,
    cx: &EvalContext,
) -> Result<Option<Mismatch>, Error> {
    let plural = request.plural();
    if let Some(mismatch) = closest_mismatch(&constraints.resource_rules, &plural, request) {
        return Ok(Some(mismatch));
    }

    let is_excluded = constraints
        .exclude_resource_rules
        .iter()
        .any(|rule| rule_mismatch(rule, &plural, request).is_none());
    if is_excluded {
        return Ok(Some(Mismatch::Exclusion));
    }

    let selector = &constraints.object_selector;
    let is_selected = |object: &Value| !object.is_null() && selector.matches(object.labels());
    if !selector.is_empty() && !is_selected(request.object) && !is_selected(request.old_object) {
        return Ok(Some(Mismatch::Labels));
    }

    if !namespace_matches(&constraints.namespace_selector, request, cx)? {
        return Ok(Some(Mismatch::NamespaceLabels));
    }
    Ok(None)
}

/// The mismatch of the rule that came closest. It is `None` if a rule matches, or there are no
/// rules.
fn closest_mismatch(rules: &[ResourceRule], plural: &str, request: &Request) -> Option<Mismatch> {
    let mut closest = None;
    for rule in rules {
        let mismatch = rule_mismatch(rule, plural, request)?;
        closest = closest.max(Some(mismatch));
    }
    closest
}

fn rule_mismatch(rule: &ResourceRule, plural: &str, request: &Request) -> Option<Mismatch> {
    if !names_resource(rule, plural, request) {
        return Some(Mismatch::Resource);
    }
    if !rule.covers(request.operation) {
        return Some(Mismatch::Operation);
    }
    match rule.scope {
        ResourceScope::Cluster if !is_cluster_scoped(request) => return Some(Mismatch::Scope),
        ResourceScope::Namespaced if is_cluster_scoped(request) => return Some(Mismatch::Scope),
        _ => {}
    }
    let names = &rule.resource_names;
    if !names.is_empty() && !names.iter().any(|name| has_name(request, name)) {
        return Some(Mismatch::Name);
    }
    None
}

fn names_resource(rule: &ResourceRule, plural: &str, request: &Request) -> bool {
    let matches = |pattern: &str, actual: &str| pattern == "*" || pattern == actual;
    let matches_resource = |pattern: &String| {
        let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
        matches(resource, plural) && matches(subresource, request.subresource)
    };
    rule.resources.iter().any(matches_resource)
        && rule
            .api_groups
            .iter()
            .any(|group| matches(group, request.kind.group))
        && rule
            .api_versions
            .iter()
            .any(|version| matches(version, request.kind.version))
}

/// An object that has no name yet matches if its `generateName` starts with `name`.
fn has_name(request: &Request, name: &str) -> bool {
    match request.name() {
        "" => {
            let generate_name = request.subject().text(&["metadata", "generateName"]);
            !name.is_empty() && generate_name.starts_with(name)
        }
        actual => actual == name,
    }
}

/// A Namespace is matched by its own labels, and any other cluster-scoped object always matches.
fn namespace_matches(
    selector: &Selector,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    if selector.is_empty() {
        return Ok(true);
    }
    let (name, labels) = if request.is_namespace() {
        (request.name(), request.subject().labels())
    } else if is_cluster_scoped(request) {
        return Ok(true);
    } else {
        let name = request.namespace();
        (name, matching::namespace_labels(name, cx)?)
    };

    if labels.get(NAMESPACE_NAME_LABEL).is_some() {
        return Ok(selector.matches(labels));
    }
    let mut labels = labels.clone();
    labels
        .map_mut(&[])
        .insert(NAMESPACE_NAME_LABEL.into(), name.into());
    Ok(selector.matches(&labels))
}

impl Mismatch {
    /// The place in the policy that a trace points to.
    fn site(self) -> Site {
        match self {
            Self::Resource => Site::Rule,
            Self::Operation | Self::Scope | Self::Name => field_site("resourceRules"),
            Self::Exclusion => field_site("excludeResourceRules"),
            Self::Labels => field_site("objectSelector"),
            Self::NamespaceLabels => field_site("namespaceSelector"),
        }
    }

    fn describe(self, constraints: &Constraints, request: &Request) -> String {
        let found = describe_resource(request);
        match self {
            Self::Resource => {
                let expected: Vec<_> = constraints
                    .resource_rules
                    .iter()
                    .flat_map(ResourceRule::combinations)
                    .map(|resource| resource.to_string())
                    .collect();
                format!("wanted resource {}, found {found}", expected.join(" or "))
            }
            Self::Operation => format!("no rule for {found} lists {}", request.operation.name()),
            Self::Scope => format!("the rule for {found} has another scope"),
            Self::Name => format!("no rule for {found} lists the name {}", request.name()),
            Self::Exclusion => "a rule excludes it".into(),
            Self::Labels => format!("wanted labels {}", constraints.object_selector),
            Self::NamespaceLabels => {
                format!("wanted namespace labels {}", constraints.namespace_selector)
            }
        }
    }
}

fn field_site(field: &str) -> Site {
    Site::Condition(FieldPath::from_keys(&["spec", "matchConstraints", field]))
}

/// For example, `apps/v1/deployments` or `v1/pods/exec`.
fn describe_resource(request: &Request) -> String {
    let api_version = request.kind.api_version();
    let resource = format!("{api_version}/{}/{}", request.plural(), request.subresource);
    resource.trim_end_matches('/').into()
}
