//! The `rules` of one webhook: the fewest that bring it every request that its policies are about.

use std::collections::{BTreeMap, BTreeSet};

use lintel_engine::model::{Filter, Operation, Phase, Policy, Rule};
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{Fields, glob, kinds};
use serde_json::{Value, json};

use crate::k8s::{Discovery, Resource};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    group: String,
    version: String,
    /// `resource` or `resource/subresource`.
    resource: String,
    is_namespaced: bool,
    operation: Operation,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rules(BTreeSet<Entry>);

/// The kinds and operations that a policy's webhook is called for. Rules that a request only
/// triggers are served by the validating webhook, which sees the final object.
fn selections(policy: &Policy, phase: Phase) -> impl Iterator<Item = (&KindSelector, Operation)> {
    let rules = policy
        .rules
        .iter()
        .filter(move |rule| (rule.phase() == Phase::Mutate) == (phase == Phase::Mutate));
    rules.flat_map(|rule| {
        let all = rule.matches.filters.iter().flat_map(|filter| {
            filter.kinds.iter().flat_map(|kind| {
                filter
                    .operations
                    .iter()
                    .map(move |operation| (kind, *operation))
            })
        });
        all.filter(move |(kind, operation)| !is_excluded(rule, kind, *operation))
    })
}

/// Whether a policy names a kind in this very version, so that it needs no conversion.
pub fn names_version(
    policy: &Policy,
    phase: Phase,
    gvk: Gvk,
    subresource: &str,
    operation: Operation,
) -> bool {
    selections(policy, phase)
        .any(|(kind, named)| named == operation && kind.matches(gvk, subresource))
}

impl Rules {
    pub fn of(policy: &Policy, phase: Phase, discovery: &Discovery) -> Self {
        let entries =
            |(kind, operation)| resources(kind, policy.namespace.is_some(), operation, discovery);
        Self(selections(policy, phase).flat_map(entries).collect())
    }

    /// From the `rules` of a webhook.
    pub fn read(rules: &[Value]) -> Self {
        let mut entries = BTreeSet::new();
        for rule in rules {
            let words = |field| rule.list(&[field]).iter().map(|word| word.text(&[]));
            let is_namespaced = rule.text(&["scope"]) == "Namespaced";
            for operation in Operation::ALL
                .into_iter()
                .filter(|it| words("operations").any(|word| word == it.name()))
            {
                for group in words("apiGroups") {
                    for version in words("apiVersions") {
                        entries.extend(words("resources").map(|resource| Entry {
                            group: group.into(),
                            version: version.into(),
                            resource: resource.into(),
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

    /// The part that `other` does not cover. A wildcard that it covers only in part stays whole.
    pub fn beyond(&self, other: &Self) -> Self {
        let wide = other.wide();
        let is_covered = |entry: &&Entry| {
            other.0.contains(entry) || wide.iter().any(|wider| wider.covers(entry))
        };
        Self(
            self.0
                .iter()
                .filter(|entry| !is_covered(entry))
                .cloned()
                .collect(),
        )
    }

    /// The part that has some request in common with `other`.
    pub fn overlapping(&self, other: &Self) -> Self {
        Self(
            self.0
                .iter()
                .filter(|entry| other.0.iter().any(|it| it.overlaps(entry)))
                .cloned()
                .collect(),
        )
    }

    /// The part that is about something that the cluster serves. Its size does not depend on what
    /// policies say.
    pub fn served(&self, discovery: &Discovery) -> Self {
        Self(
            self.0
                .iter()
                .filter(|entry| entry.each_served(discovery).next().is_some())
                .cloned()
                .collect(),
        )
    }

    /// What is named in only some of the versions in which it is served. The API server converts a
    /// request in another version only if the webhook does not list that version too.
    pub fn pinned(&self, discovery: &Discovery) -> Self {
        let wide = self.wide();
        let is_named =
            |entry: &Entry| self.0.contains(entry) || wide.iter().any(|wider| wider.covers(entry));
        let mut pinned = BTreeSet::new();
        for entry in self
            .0
            .iter()
            .filter(|entry| entry.group != "*" || entry.version != "*")
        {
            for (resource, served) in entry.each_served(discovery) {
                if discovery
                    .equivalents(resource)
                    .any(|other| !is_named(&served.in_version_of(other)))
                {
                    pinned.insert(served);
                }
            }
        }
        Self(pinned)
    }

    /// The same requests in the other versions in which they are served.
    pub fn in_other_versions(&self, discovery: &Discovery) -> Self {
        let mut entries = BTreeSet::new();
        for (resource, served) in self.0.iter().flat_map(|entry| entry.each_served(discovery)) {
            entries.extend(
                discovery
                    .equivalents(resource)
                    .map(|other| served.in_version_of(other)),
            );
        }
        Self(entries)
    }

    /// By group and version.
    pub fn by_version(self) -> BTreeMap<(String, String), Self> {
        let mut parts = BTreeMap::<_, Self>::new();
        for entry in self.0 {
            parts
                .entry((entry.group.clone(), entry.version.clone()))
                .or_default()
                .0
                .insert(entry);
        }
        parts
    }

    /// A match condition that is true for a request that these rules match without conversion.
    pub fn as_condition(&self) -> String {
        let mut tests = Vec::new();
        for rule in self.listed() {
            let mut terms = vec![format!("request.operation in {}", rule.at(&["operations"]))];
            for (field, part) in [("apiGroups", "group"), ("apiVersions", "version")] {
                if rule.list(&[field]) != ["*"] {
                    terms.push(format!("request.resource.{part} in {}", rule.at(&[field])));
                }
            }
            let resources: Vec<_> = rule
                .list(&["resources"])
                .iter()
                .map(|it| resource_test(it.text(&[])))
                .collect();
            terms.push(format!("({})", resources.join(" || ")));
            tests.push(terms.join(" && "));
        }
        tests.join(" || ")
    }

    /// The entries that can cover another than themselves.
    fn wide(&self) -> Vec<&Entry> {
        let is_wide = |it: &&Entry| {
            it.group == "*" || it.version == "*" || it.resource.contains('*') || !it.is_namespaced
        };
        self.0.iter().filter(is_wide).collect()
    }

    pub fn listed(&self) -> Vec<Value> {
        let wide: Vec<_> = self
            .0
            .iter()
            .filter(|entry| entry.group == "*" || entry.resource.contains('*'))
            .collect();
        let mut operations = BTreeMap::<_, Vec<_>>::new();
        for entry in self.0.iter().filter(|entry| {
            !wide
                .iter()
                .any(|wider| wider != entry && wider.covers(entry))
        }) {
            operations
                .entry((
                    &entry.group,
                    &entry.version,
                    entry.is_namespaced,
                    &entry.resource,
                ))
                .or_default()
                .push(entry.operation.name());
        }
        let mut resources = BTreeMap::<_, Vec<_>>::new();
        for ((group, version, is_namespaced, resource), operations) in operations {
            resources
                .entry((group, version, is_namespaced, operations))
                .or_default()
                .push(resource);
        }
        let mut rules: Vec<_> = resources.into_iter().collect();
        // Kyverno's order, shorter lists first.
        rules.sort_by_cached_key(|((group, version, _, operations), resources)| {
            (
                *group,
                *version,
                resources.len(),
                resources.clone(),
                operations.len(),
            )
        });
        let rule = |((group, version, is_namespaced, operations), resources): (
            (_, _, bool, _),
            _,
        )| {
            let scope = if is_namespaced { "Namespaced" } else { "*" };
            json!({"apiGroups": [group], "apiVersions": [version], "resources": resources, "operations": operations, "scope": scope})
        };
        rules.into_iter().map(rule).collect()
    }
}

fn resource_test(name: &str) -> String {
    let (resource, subresource) = name.split_once('/').unwrap_or((name, ""));
    let parts = [
        ("request.resource.resource", resource),
        ("request.?subResource.orValue('')", subresource),
    ];
    let terms = parts.iter().filter(|(_, wanted)| *wanted != "*");
    let terms: Vec<_> = terms
        .map(|(field, wanted)| format!("{field} == {}", json!(wanted)))
        .collect();
    if terms.is_empty() {
        "true".into()
    } else {
        terms.join(" && ")
    }
}

impl Entry {
    /// Group, version, resource and subresource.
    fn parts(&self) -> [&str; 4] {
        let (resource, subresource) = self
            .resource
            .split_once('/')
            .unwrap_or((&self.resource, ""));
        [&self.group, &self.version, resource, subresource]
    }

    /// The API server refuses a rule that lists both.
    fn covers(&self, other: &Self) -> bool {
        self.operation == other.operation
            && (!self.is_namespaced || other.is_namespaced)
            && self
                .parts()
                .into_iter()
                .zip(other.parts())
                .all(|(wide, narrow)| wide == "*" || wide == narrow)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.operation == other.operation
            && self
                .parts()
                .into_iter()
                .zip(other.parts())
                .all(|(own, its)| own == "*" || its == "*" || own == its)
    }

    fn in_version_of(&self, resource: &Resource) -> Self {
        Self {
            group: resource.group.clone(),
            version: resource.version.clone(),
            ..self.clone()
        }
    }

    /// Each resource and subresource that it covers, without wildcards.
    fn each_served<'a>(
        &'a self,
        discovery: &'a Discovery,
    ) -> impl Iterator<Item = (&'a Resource, Self)> {
        let [group, version, plural, subresource] = self.parts();
        let fits = |wide: &str, narrow: &str| wide == "*" || wide == narrow;
        let resources = discovery.0.iter().filter(move |it| {
            fits(plural, &it.plural)
                && fits(group, &it.group)
                && fits(version, &it.version)
                && (it.namespaced || !self.is_namespaced)
        });
        resources.flat_map(move |resource| {
            let parts = resource.subresources.iter().map(String::as_str).chain([""]);
            parts
                .filter(move |part| fits(subresource, part))
                .map(move |part| (resource, Self::of(resource, part, self.operation)))
        })
    }

    fn of(resource: &Resource, subresource: &str, operation: Operation) -> Self {
        Self {
            group: resource.group.clone(),
            version: resource.version.clone(),
            resource: [&resource.plural, subresource]
                .join("/")
                .trim_end_matches('/')
                .into(),
            is_namespaced: resource.namespaced,
            operation,
        }
    }
}

/// Whether an `exclude` filter that looks at nothing but kinds and operations takes this pair away.
fn is_excluded(rule: &Rule, kind: &KindSelector, operation: Operation) -> bool {
    let excludes = |filter: &Filter| {
        let is_plain = *filter
            == Filter {
                kinds: filter.kinds.clone(),
                operations: filter.operations.clone(),
                ..Filter::default()
            };
        is_plain
            && (filter.kinds.is_empty() || filter.kinds.contains(kind))
            && (filter.operations.is_empty() || filter.operations.contains(&operation))
    };
    !rule.excludes.needs_all && rule.excludes.filters.iter().any(excludes)
}

fn resources(
    selector: &KindSelector,
    is_confined: bool,
    operation: Operation,
    discovery: &Discovery,
) -> Vec<Entry> {
    let entry = |group: &str, version: &str, resource: String, is_namespaced| Entry {
        group: group.into(),
        version: version.into(),
        resource,
        is_namespaced,
        operation,
    };
    let is_plain = |part: &str| part == "*" || !glob::has_wildcard(part);
    if selector.kind == "*"
        && [&selector.group, &selector.version, &selector.subresource]
            .iter()
            .all(|part| is_plain(part))
    {
        let names = match selector.subresource.as_str() {
            "" => vec!["*".into(), "pods/ephemeralcontainers".into()],
            subresource => vec![format!("*/{subresource}")],
        };
        return names
            .into_iter()
            .map(|name| entry(&selector.group, &selector.version, name, is_confined))
            .collect();
    }
    let is_word =
        selector.kind.chars().all(|c| c.is_ascii_alphanumeric()) && selector.subresource.is_empty();
    if is_word
        && is_plain(&selector.group)
        && is_plain(&selector.version)
        && discovery.resources_named_by(selector).next().is_none()
    {
        // With the usual plural, the first object after the CRD is covered without waiting for
        // discovery.
        return vec![entry(
            &selector.group,
            &selector.version,
            kinds::plural_of(&selector.kind),
            is_confined,
        )];
    }
    let mut entries = Vec::new();
    for resource in discovery
        .resources_named_by(selector)
        .filter(|resource| resource.namespaced || !is_confined)
    {
        let parts = resource.subresources.iter().map(String::as_str).chain([""]);
        let parts = parts.filter(|part| selector.matches(resource.gvk(), part));
        entries.extend(parts.map(|part| Entry::of(resource, part, operation)));
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::policy_set;

    /// Each rule as `resources operations`.
    fn listed(selection: &str) -> Vec<String> {
        let resource = |kind: &str, subresources: &[&str]| Resource {
            group: String::new(),
            version: "v1".into(),
            kind: kind.into(),
            plural: kind.to_lowercase() + "s",
            namespaced: true,
            can_list: true,
            can_watch: true,
            subresources: subresources.iter().map(|name| name.to_string()).collect(),
        };
        let discovery = Discovery(vec![
            resource("Pod", &["exec", "ephemeralcontainers", "status"]),
            resource("Secret", &[]),
        ]);
        let set = policy_set(&format!(
            "{{name: r, validate: {{deny: {{}}}}, {selection}}}"
        ));
        let words = |rule: &Value, field| {
            rule.list(&[field])
                .iter()
                .map(|word| word.text(&[]))
                .collect::<Vec<_>>()
                .join(",")
        };
        let rules = Rules::of(&set.policies()[0], Phase::Validate, &discovery).listed();
        rules
            .iter()
            .map(|rule| format!("{} {}", words(rule, "resources"), words(rule, "operations")))
            .collect()
    }

    #[test]
    fn only_what_is_named() {
        assert_eq!(
            listed("match: {resources: {kinds: [Pod, Widget], operations: [CREATE]}}"),
            ["pods,pods/ephemeralcontainers CREATE", "widgets CREATE"]
        );
        assert_eq!(
            listed(
                "match: {resources: {kinds: [Secret, Pod/exec]}}, exclude: {any: [{resources: {kinds: [Secret], operations: [DELETE]}}]}"
            ),
            [
                "pods/exec CONNECT,CREATE,DELETE,UPDATE",
                "secrets CONNECT,CREATE,UPDATE"
            ]
        );
    }

    #[test]
    fn a_wildcard_swallows_what_it_covers() {
        let selection = "match: {any: [{resources: {kinds: ['*'], operations: [CREATE]}}, {resources: {kinds: [Secret], operations: [CREATE, UPDATE]}}]}";
        assert_eq!(
            listed(selection),
            ["secrets UPDATE", "*,pods/ephemeralcontainers CREATE"]
        );
    }
}
