//! The `rules` of a webhook: the fewest that match every request that its policies can match.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use lintel_engine::model::{Filter, Operation, Phase, Policy, Rule};
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{glob, kinds};
use serde_json::json;

use super::webhook::strings;
use crate::k8s::{Discovery, Resource};

/// A set of requests, as the API server matches them.
///
/// The `Debug` text of this type and of [`Entry`] is hashed into webhook names, so their names and
/// fields must not change.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rules(BTreeSet<Entry>);

/// One operation on one resource. The group, version, resource and subresource may each be `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    group: String,
    version: String,
    /// `resource` or `resource/subresource`.
    resource: String,
    /// Whether only namespaced objects match. Otherwise objects of both scopes do.
    is_namespaced: bool,
    operation: Operation,
}

/// Entries that can be written as one webhook rule.
struct MergedRule<'a> {
    group: &'a str,
    version: &'a str,
    is_namespaced: bool,
    operations: Vec<&'a str>,
    resources: Vec<&'a str>,
}

/// Returns the rules of a policy that the mutating or the validating webhook serves. Rules that a
/// request only triggers belong to the validating webhook, which sees the final object. Both serve
/// a rule that verifies images.
pub fn rules_served_by(policy: &Policy, phase: Phase) -> impl Iterator<Item = &Rule> {
    let is_mutating_webhook = phase == Phase::Mutate;
    policy.rules.iter().filter(move |rule| match rule.phase() {
        Phase::Mutate => is_mutating_webhook,
        _ => !is_mutating_webhook || rule.runs_in(Phase::VerifyImages),
    })
}

/// Returns the `scope` of a webhook rule.
pub fn scope_name(is_namespaced: bool) -> &'static str {
    if is_namespaced { "Namespaced" } else { "*" }
}

/// Returns each kind and operation that a policy's webhook is called for.
fn selections(policy: &Policy, phase: Phase) -> impl Iterator<Item = (&KindSelector, Operation)> {
    rules_served_by(policy, phase).flat_map(|rule| {
        rule.matches
            .filters
            .iter()
            .flat_map(kinds_and_operations)
            .filter(move |(kind, operation)| !is_excluded(rule, kind, *operation))
    })
}

fn kinds_and_operations(filter: &Filter) -> impl Iterator<Item = (&KindSelector, Operation)> {
    filter.kinds.iter().flat_map(|kind| {
        filter
            .operations
            .iter()
            .map(move |operation| (kind, *operation))
    })
}

/// Whether a rule excludes all requests with this kind and operation. Only an `exclude` filter that
/// tests nothing else can do that.
fn is_excluded(rule: &Rule, kind: &KindSelector, operation: Operation) -> bool {
    let excludes = |filter: &Filter| {
        let kinds_and_operations_only = Filter {
            kinds: filter.kinds.clone(),
            operations: filter.operations.clone(),
            ..Filter::default()
        };
        *filter == kinds_and_operations_only
            && (filter.kinds.is_empty() || filter.kinds.contains(kind))
            && (filter.operations.is_empty() || filter.operations.contains(&operation))
    };
    !rule.excludes.needs_all && rule.excludes.filters.iter().any(excludes)
}

/// Whether a policy matches a kind in exactly this version, so that it needs no conversion.
pub fn matches_exact_version(
    policy: &Policy,
    phase: Phase,
    gvk: Gvk,
    subresource: &str,
    operation: Operation,
) -> bool {
    selections(policy, phase)
        .any(|(kind, selected)| selected == operation && kind.matches(gvk, subresource))
}

impl Rules {
    pub fn from_policy(policy: &Policy, phase: Phase, discovery: &Discovery) -> Self {
        let mut entries = BTreeSet::new();
        for (kind, operation) in selections(policy, phase) {
            entries.extend(entries_for(policy, kind, operation, discovery));
        }
        Self(entries)
    }

    pub fn from_webhook_rules(rules: &[RuleWithOperations]) -> Self {
        let mut entries = BTreeSet::new();
        for rule in rules {
            let is_namespaced = rule.scope.as_deref() == Some("Namespaced");
            let operations = Operation::ALL.into_iter().filter(|operation| {
                rule.operations
                    .iter()
                    .flatten()
                    .any(|name| name == operation.name())
            });
            for operation in operations {
                for group in rule.api_groups.iter().flatten() {
                    for version in rule.api_versions.iter().flatten() {
                        entries.extend(rule.resources.iter().flatten().map(|resource| Entry {
                            group: group.clone(),
                            version: version.clone(),
                            resource: resource.clone(),
                            is_namespaced,
                            operation,
                        }));
                    }
                }
            }
        }
        Self(entries)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    fn filter(&self, keep: impl Fn(&Entry) -> bool) -> Self {
        Self(self.0.iter().filter(|entry| keep(entry)).cloned().collect())
    }

    /// Returns a test for whether some entry of this set covers a given entry.
    fn coverage(&self) -> impl Fn(&Entry) -> bool {
        let wide: Vec<_> = self
            .0
            .iter()
            .filter(|entry| entry.can_cover_others())
            .collect();
        move |entry| self.0.contains(entry) || wide.iter().any(|wider| wider.covers(entry))
    }

    /// Returns the entries that `other` does not cover. A wildcard that `other` covers only in part
    /// is kept whole.
    pub fn not_covered_by(&self, other: &Self) -> Self {
        let is_covered = other.coverage();
        self.filter(|entry| !is_covered(entry))
    }

    /// Returns the entries that have some request in common with `other`.
    pub fn overlapping(&self, other: &Self) -> Self {
        self.filter(|entry| other.0.iter().any(|candidate| candidate.overlaps(entry)))
    }

    /// Returns the entries that match a served resource. Their number is bounded by discovery,
    /// whatever policies name.
    pub fn served(&self, discovery: &Discovery) -> Self {
        self.filter(|entry| entry.expand(discovery).next().is_some())
    }

    /// Returns the entries for resources that are named in only some of their served versions. The
    /// API server converts a request from another version only if the webhook does not also list
    /// that version.
    pub fn pinned(&self, discovery: &Discovery) -> Self {
        let is_covered = self.coverage();
        let mut pinned = BTreeSet::new();
        for entry in &self.0 {
            if entry.group == "*" && entry.version == "*" {
                continue;
            }
            for (resource, served) in entry.expand(discovery) {
                let mut versions = discovery.equivalents(resource);
                if versions.any(|other| !is_covered(&served.in_version_of(other))) {
                    pinned.insert(served);
                }
            }
        }
        Self(pinned)
    }

    /// Returns the same requests in the other served versions of their resources.
    pub fn in_other_versions(&self, discovery: &Discovery) -> Self {
        let mut entries = BTreeSet::new();
        for (resource, served) in self.0.iter().flat_map(|entry| entry.expand(discovery)) {
            let versions = discovery.equivalents(resource);
            entries.extend(versions.map(|other| served.in_version_of(other)));
        }
        Self(entries)
    }

    /// Splits the set by group and version.
    pub fn by_version(self) -> BTreeMap<(String, String), Self> {
        let mut parts = BTreeMap::<_, Self>::new();
        for entry in self.0 {
            let group_version = (entry.group.clone(), entry.version.clone());
            parts.entry(group_version).or_default().0.insert(entry);
        }
        parts
    }

    /// Returns a CEL expression that is true for the requests that these rules match without
    /// conversion.
    pub fn to_cel_expression(&self) -> String {
        let tests: Vec<_> = self
            .merged()
            .iter()
            .map(MergedRule::to_cel_expression)
            .collect();
        tests.join(" || ")
    }

    pub fn to_webhook_rules(&self) -> Vec<RuleWithOperations> {
        self.merged()
            .iter()
            .map(MergedRule::to_webhook_rule)
            .collect()
    }

    /// Merges the resources that have the same group, version, scope and operations. Entries that a
    /// wildcard covers are dropped, because the API server refuses a rule that lists both.
    fn merged(&self) -> Vec<MergedRule<'_>> {
        let wildcards: Vec<_> = self
            .0
            .iter()
            .filter(|entry| entry.group == "*" || entry.resource.contains('*'))
            .collect();

        let mut operations_by_resource = BTreeMap::<_, Vec<&str>>::new();
        for entry in &self.0 {
            if !wildcards
                .iter()
                .any(|wider| *wider != entry && wider.covers(entry))
            {
                let key = (
                    &entry.group,
                    &entry.version,
                    entry.is_namespaced,
                    &entry.resource,
                );
                operations_by_resource
                    .entry(key)
                    .or_default()
                    .push(entry.operation.name());
            }
        }

        let mut resources_by_rule = BTreeMap::<_, Vec<&str>>::new();
        for ((group, version, is_namespaced, resource), operations) in operations_by_resource {
            let key = (group, version, is_namespaced, operations);
            resources_by_rule.entry(key).or_default().push(resource);
        }

        let mut rules = Vec::new();
        for ((group, version, is_namespaced, operations), resources) in resources_by_rule {
            rules.push(MergedRule {
                group,
                version,
                is_namespaced,
                operations,
                resources,
            });
        }
        // This is Kyverno's order, which has shorter lists first.
        rules.sort_by_cached_key(|rule| {
            let resources = (rule.resources.len(), rule.resources.clone());
            (rule.group, rule.version, resources, rule.operations.len())
        });
        rules
    }
}

impl MergedRule<'_> {
    fn to_webhook_rule(&self) -> RuleWithOperations {
        RuleWithOperations {
            api_groups: Some(strings(&[self.group])),
            api_versions: Some(strings(&[self.version])),
            resources: Some(strings(&self.resources)),
            operations: Some(strings(&self.operations)),
            scope: Some(scope_name(self.is_namespaced).into()),
        }
    }

    fn to_cel_expression(&self) -> String {
        let mut tests = vec![format!("request.operation in {}", json!(self.operations))];
        if self.group != "*" {
            tests.push(format!("request.resource.group in {}", json!([self.group])));
        }
        if self.version != "*" {
            tests.push(format!(
                "request.resource.version in {}",
                json!([self.version])
            ));
        }
        let resources: Vec<_> = self.resources.iter().copied().map(resource_test).collect();
        tests.push(format!("({})", resources.join(" || ")));
        tests.join(" && ")
    }
}

/// Returns a CEL expression that tests a request for `resource` or `resource/subresource`.
fn resource_test(name: &str) -> String {
    let (resource, subresource) = split_subresource(name);
    let mut tests = Vec::new();
    if resource != "*" {
        tests.push(format!("request.resource.resource == {}", json!(resource)));
    }
    if subresource != "*" {
        tests.push(format!(
            "request.?subResource.orValue('') == {}",
            json!(subresource)
        ));
    }
    if tests.is_empty() {
        "true".into()
    } else {
        tests.join(" && ")
    }
}

fn split_subresource(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((name, ""))
}

/// Whether `pattern` is `*` or equals `name`.
fn part_covers(pattern: &str, name: &str) -> bool {
    pattern == "*" || pattern == name
}

/// Returns the subresources of a resource, and `""` for the resource itself.
fn subresources_and_self(resource: &Resource) -> impl Iterator<Item = &str> {
    resource.subresources.iter().map(String::as_str).chain([""])
}

impl Entry {
    fn new(resource: &Resource, subresource: &str, operation: Operation) -> Self {
        let name = format!("{}/{subresource}", resource.plural);
        Self {
            group: resource.group.clone(),
            version: resource.version.clone(),
            resource: name.trim_end_matches('/').into(),
            is_namespaced: resource.namespaced,
            operation,
        }
    }

    /// Whether `test` holds between the two groups, versions, resources and subresources.
    fn all_parts(&self, other: &Self, test: impl Fn(&str, &str) -> bool) -> bool {
        let (resource, subresource) = split_subresource(&self.resource);
        let (other_resource, other_subresource) = split_subresource(&other.resource);
        test(&self.group, &other.group)
            && test(&self.version, &other.version)
            && test(resource, other_resource)
            && test(subresource, other_subresource)
    }

    /// Whether this entry matches every request that `other` matches.
    fn covers(&self, other: &Self) -> bool {
        self.operation == other.operation
            && (!self.is_namespaced || other.is_namespaced)
            && self.all_parts(other, part_covers)
    }

    fn can_cover_others(&self) -> bool {
        self.group == "*"
            || self.version == "*"
            || self.resource.contains('*')
            || !self.is_namespaced
    }

    /// Whether some request matches both entries.
    fn overlaps(&self, other: &Self) -> bool {
        self.operation == other.operation
            && self.all_parts(other, |left, right| {
                part_covers(left, right) || right == "*"
            })
    }

    fn in_version_of(&self, resource: &Resource) -> Self {
        Self {
            group: resource.group.clone(),
            version: resource.version.clone(),
            ..self.clone()
        }
    }

    /// Returns an entry without wildcards for each served resource and subresource that this entry
    /// covers.
    fn expand<'a>(
        &'a self,
        discovery: &'a Discovery,
    ) -> impl Iterator<Item = (&'a Resource, Self)> {
        let (plural, subresource) = split_subresource(&self.resource);
        let resources = discovery.resources.iter().filter(move |resource| {
            part_covers(plural, &resource.plural)
                && part_covers(&self.group, &resource.group)
                && part_covers(&self.version, &resource.version)
                && (resource.namespaced || !self.is_namespaced)
        });
        resources.flat_map(move |resource| {
            subresources_and_self(resource)
                .filter(move |served| part_covers(subresource, served))
                .map(move |served| (resource, Self::new(resource, served, self.operation)))
        })
    }
}

/// Whether a webhook rule can express a part of a kind selector. It has `*`, but no other globs.
fn is_expressible(part: &str) -> bool {
    part == "*" || !glob::has_wildcard(part)
}

/// Returns the entries for one kind and operation that a policy selects.
fn entries_for(
    policy: &Policy,
    selector: &KindSelector,
    operation: Operation,
    discovery: &Discovery,
) -> Vec<Entry> {
    let is_namespaced = policy.namespace.is_some();
    let entry = |resource: String| Entry {
        group: selector.group.clone(),
        version: selector.version.clone(),
        resource,
        is_namespaced,
        operation,
    };
    let has_expressible_version =
        is_expressible(&selector.group) && is_expressible(&selector.version);

    if selector.kind == "*" && has_expressible_version && is_expressible(&selector.subresource) {
        return match selector.subresource.as_str() {
            "" => vec![entry("*".into()), entry("pods/ephemeralcontainers".into())],
            subresource => vec![entry(format!("*/{subresource}"))],
        };
    }

    // For a kind that is not served yet, guess the plural. If the guess is right, the first object
    // after the CRD is installed is covered without waiting for discovery.
    let is_plain_kind =
        selector.kind.chars().all(|c| c.is_ascii_alphanumeric()) && selector.subresource.is_empty();
    if is_plain_kind
        && has_expressible_version
        && discovery.resources_named_by(selector).next().is_none()
    {
        return vec![entry(kinds::plural_of(&selector.kind))];
    }

    let mut entries = Vec::new();
    for resource in discovery.resources_named_by(selector) {
        if is_namespaced && !resource.namespaced {
            continue;
        }
        for subresource in subresources_and_self(resource) {
            if selector.matches(resource.gvk(), subresource) {
                entries.push(Entry::new(resource, subresource, operation));
            }
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::webhook_config::tests::{classic_policy, compile, join, resource};

    /// Returns each webhook rule as `resources operations`. `selection` has a policy rule's `match`
    /// and `exclude`.
    fn webhook_rules(selection: &str) -> Vec<String> {
        let pods = Resource {
            subresources: strings(&["exec", "ephemeralcontainers", "status"]),
            ..resource("v1", "Pod")
        };
        let discovery = Discovery {
            resources: vec![pods, resource("v1", "Secret")],
        };
        let mut document = classic_policy("p", "Pod", "{}");
        let rule = &mut document["spec"]["rules"][0];
        rule["match"].take();
        lintel_object::json::overlay(rule, &lintel_object::yaml::parse(selection).unwrap());

        Rules::from_policy(&compile(&document), Phase::Validate, &discovery)
            .to_webhook_rules()
            .iter()
            .map(|rule| {
                format!(
                    "{} {}",
                    join(&json!(rule.resources)),
                    join(&json!(rule.operations))
                )
            })
            .collect()
    }

    #[test]
    fn rules_list_only_the_matched_kinds_and_operations() {
        let selection = r"
match:
  resources:
    kinds: [Pod, Widget]
    operations: [CREATE]
";
        assert_eq!(
            webhook_rules(selection),
            ["pods,pods/ephemeralcontainers CREATE", "widgets CREATE"]
        );
    }

    #[test]
    fn an_excluded_operation_is_not_listed() {
        let selection = r"
match:
  resources:
    kinds: [Secret, Pod/exec]
exclude:
  any:
    - resources:
        kinds: [Secret]
        operations: [DELETE]
";
        assert_eq!(
            webhook_rules(selection),
            [
                "pods/exec CONNECT,CREATE,DELETE,UPDATE",
                "secrets CONNECT,CREATE,UPDATE"
            ]
        );
    }

    #[test]
    fn a_wildcard_replaces_the_entries_that_it_covers() {
        let selection = r"
match:
  any:
    - resources:
        kinds: ['*']
        operations: [CREATE]
    - resources:
        kinds: [Secret]
        operations: [CREATE, UPDATE]
";
        assert_eq!(
            webhook_rules(selection),
            ["secrets UPDATE", "*,pods/ephemeralcontainers CREATE"]
        );
    }
}
