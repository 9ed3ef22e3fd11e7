//! Checks the kinds, resources and fields that a policy names against the cluster's API.
//!
//! A kind that is not served only causes a warning, so that a policy can be applied before its CRD
//! is installed or the cluster is upgraded.

use std::collections::BTreeSet;
use std::fmt::Display;

use lintel_engine::model::constraints::GroupVersionResource;
use lintel_engine::model::{Policy, Rule, RuleBody};
use lintel_object::kinds::KindSelector;
use lintel_object::{FieldError, FieldPath};

use crate::k8s::{Cluster, Discovery};

/// Top-level fields that are accepted without reading any schema.
const COMMON_FIELDS: [&str; 6] = ["apiVersion", "kind", "metadata", "spec", "status", "data"];
/// The fields of a rule that matches more kinds than this are not checked.
const MAX_SCHEMAS_PER_RULE: usize = 4;
const MAX_UNSERVED_WARNINGS: usize = 10;

/// Warns if a CEL expression reads a top-level field that none of its kinds has. It would fail on
/// every object.
pub async fn warn_of_undefined_fields(
    policy: &Policy,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) {
    for rule in &policy.rules {
        for field in undefined_fields(rule, cluster).await {
            let rule = &rule.name;
            warnings.push(format!(
                "rule {rule}: undefined field '{field}'; check its spelling"
            ));
        }
    }
}

async fn undefined_fields<'a>(rule: &'a Rule, cluster: &Cluster) -> Vec<&'a String> {
    let Some(uses) = rule.cel_uses() else {
        return Vec::new();
    };
    let mut undefined: Vec<_> = uses
        .object_fields
        .iter()
        .filter(|field| !COMMON_FIELDS.contains(&field.as_str()))
        .collect();
    let kinds = cluster.discovery().kinds_matched_by([rule].into_iter());
    let can_check = matches!(rule.body, RuleBody::Validate(_))
        && rule.matches.kinds().all(|kind| kind.subresource.is_empty())
        && (1..=MAX_SCHEMAS_PER_RULE).contains(&kinds.len());
    if undefined.is_empty() || !can_check {
        return Vec::new();
    }

    for kind in &kinds {
        match cluster.top_level_fields(kind).await {
            Ok(Some(defined)) => undefined.retain(|field| !defined.contains(field)),
            // Without a schema, any field may exist.
            Ok(None) | Err(_) => undefined.clear(),
        }
    }
    undefined
}

/// An API group and a plural.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupResource<'a> {
    group: &'a str,
    plural: &'a str,
}

impl GroupResource<'_> {
    fn is_unserved(&self, discovery: &Discovery) -> bool {
        if self.group == "*" || self.plural == "*" {
            return false;
        }
        let mut served = discovery.resources.iter();
        !served.any(|resource| resource.group == self.group && resource.plural == self.plural)
    }
}

/// Warns of the resources in a policy's `matchConstraints` that the cluster does not serve.
pub async fn warn_of_unserved_resources(
    policy: &Policy,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) {
    // Any further rules are generated from the first.
    let Some(rule) = policy.rules.first() else {
        return;
    };
    let named = resources_in_constraints(rule);
    if !named
        .iter()
        .any(|resource| resource.is_unserved(&cluster.discovery()))
    {
        return;
    }

    // The cached discovery may be out of date.
    let Ok(discovery) = cluster.refresh_discovery().await else {
        return;
    };
    let unserved = named
        .iter()
        .filter(|resource| resource.is_unserved(&discovery));
    for GroupResource { group, plural } in unserved.take(MAX_UNSERVED_WARNINGS) {
        let name = format!("{plural}.{group}");
        warnings.push(unserved_warning(name.trim_end_matches('.')));
    }
}

fn resources_in_constraints(rule: &Rule) -> BTreeSet<GroupResource<'_>> {
    let mut resources = BTreeSet::new();
    for constraints in &rule.constraints {
        for resource_rule in &constraints.resource_rules {
            for GroupVersionResource {
                group, resource, ..
            } in resource_rule.combinations()
            {
                let (plural, _subresource) = resource.split_once('/').unwrap_or((resource, ""));
                resources.insert(GroupResource { group, plural });
            }
        }
    }
    resources
}

/// Checks the kinds in the `match` of each rule.
pub async fn check_kinds(
    policy: &Policy,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let mut discovery = cluster.discovery();
    let all_served = policy
        .rules
        .iter()
        .flat_map(|rule| rule.matches.kinds())
        .all(|selector| is_served(selector, &discovery));
    if !all_served {
        discovery = cluster
            .refresh_discovery()
            .await
            .map_err(|error| FieldError::new(&FieldPath::ROOT, error))?;
    }

    for (index, rule) in policy.rules.iter().enumerate() {
        // The copies for Pod controllers come last, and have no place in the document. This goes by
        // name, so it also skips a rule to which its author gave such a name.
        if rule.name.starts_with("autogen-") {
            continue;
        }
        let at = FieldPath::from_keys(&["spec", "rules"])
            .index(index)
            .key("match");
        for selector in rule.matches.kinds() {
            warnings.extend(check_kind(policy, rule, selector, &discovery, &at)?);
        }
    }
    Ok(())
}

/// Checks one kind of a rule, and returns any warning.
fn check_kind(
    policy: &Policy,
    rule: &Rule,
    selector: &KindSelector,
    discovery: &Discovery,
    at: &FieldPath,
) -> Result<Option<String>, FieldError> {
    let is_served = is_served(selector, discovery);
    // For the kind of a subresource, such as `PodExecOptions`, this is the form `Pod/exec`.
    let correction = if is_served {
        None
    } else {
        selector.subresource_selector()
    };

    let is_subresource = !selector.subresource.is_empty() || correction.is_some();
    let is_scanned = policy.background && matches!(rule.body, RuleBody::Validate(_));
    if is_scanned && is_subresource {
        let message = format!("a background scan cannot cover {selector}");
        return Err(FieldError::new(at, message).help("set `spec.background: false`"));
    }
    if let Some(correction) = correction {
        return Ok(Some(format!(
            "{at}: {selector} belongs to a subresource, so it matches nothing; write {correction}"
        )));
    }
    if !is_served {
        return Ok(Some(format!("{at}: {}", unserved_warning(selector))));
    }

    let mut resources = discovery.resources_named_by(selector);
    if policy.namespace.is_some() && !resources.any(|resource| resource.namespaced) {
        let message = format!("{selector} is cluster-scoped, so a Policy never sees it");
        return Err(FieldError::new(at, message).help("use a ClusterPolicy"));
    }
    Ok(None)
}

/// Whether the selector matches any served resource or subresource.
fn is_served(selector: &KindSelector, discovery: &Discovery) -> bool {
    discovery.resources_named_by(selector).any(|resource| {
        let matches = |subresource: &str| selector.matches(resource.gvk(), subresource);
        matches("") || resource.subresources.iter().any(|name| matches(name))
    })
}

fn unserved_warning(name: impl Display) -> String {
    format!(
        "the cluster does not serve {name}; check its spelling. The policy applies to it once it \
         is served"
    )
}
