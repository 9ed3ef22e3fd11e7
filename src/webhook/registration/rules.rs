//! The `rules` of one webhook: the fewest that bring it every request that its policies are about.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::cluster::Catalog;
use crate::object::glob;
use crate::object::kinds::KindSelector;
use crate::policy::{Filter, Operation, Phase, Policy, Rule};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    group: String,
    version: String,
    /// `resource` or `resource/subresource`.
    resource: String,
    is_namespaced: bool,
    operation: Operation,
}

pub struct Rules(BTreeSet<Entry>);

impl Rules {
    /// Rules that a request only triggers are served by the validating webhook, which sees the final object.
    pub fn of(policies: &[&Policy], phase: Phase, catalog: &Catalog) -> Self {
        let mut entries = BTreeSet::new();
        for (policy, rule) in policies.iter().flat_map(|policy| policy.rules.iter().map(move |rule| (policy, rule))) {
            let filters =
                rule.matches.filters.iter().filter(|_| (rule.phase() == Phase::Mutate) == (phase == Phase::Mutate));
            for (filter, kind) in filters.flat_map(|filter| filter.kinds.iter().map(move |kind| (filter, kind))) {
                let operations = filter.operations.iter().filter(|operation| !is_excluded(rule, kind, **operation));
                for &operation in operations {
                    entries.extend(resources(kind, policy.namespace.is_some(), operation, catalog));
                }
            }
        }
        Self(entries)
    }

    pub fn listed(&self) -> Vec<Value> {
        let wide: Vec<_> = self.0.iter().filter(|entry| entry.group == "*" || entry.resource.contains('*')).collect();
        let mut operations = BTreeMap::<_, Vec<_>>::new();
        for entry in self.0.iter().filter(|entry| !wide.iter().any(|wider| wider != entry && wider.covers(entry))) {
            operations
                .entry((&entry.group, &entry.version, entry.is_namespaced, &entry.resource))
                .or_default()
                .push(entry.operation.name());
        }
        let mut resources = BTreeMap::<_, Vec<_>>::new();
        for ((group, version, is_namespaced, resource), operations) in operations {
            resources.entry((group, version, is_namespaced, operations)).or_default().push(resource);
        }
        let mut rules: Vec<_> = resources.into_iter().collect();
        // Kyverno's order, shorter lists first.
        rules.sort_by_cached_key(|((group, version, _, operations), resources)| {
            (*group, *version, resources.len(), resources.clone(), operations.len())
        });
        let rule = |((group, version, is_namespaced, operations), resources): ((_, _, bool, _), _)| {
            let scope = if is_namespaced { "Namespaced" } else { "*" };
            json!({"apiGroups": [group], "apiVersions": [version], "resources": resources, "operations": operations, "scope": scope})
        };
        rules.into_iter().map(rule).collect()
    }
}

impl Entry {
    /// The API server refuses a rule that lists both.
    fn covers(&self, other: &Self) -> bool {
        let fits = |wide: &str, narrow: &str| wide == "*" || wide == narrow;
        let [wide, narrow] = [self, other].map(|entry| entry.resource.split_once('/').unwrap_or((&entry.resource, "")));
        (self.operation == other.operation && (!self.is_namespaced || other.is_namespaced))
            && (fits(&self.group, &other.group) && fits(&self.version, &other.version))
            && (fits(wide.0, narrow.0) && fits(wide.1, narrow.1))
    }
}

/// Whether an `exclude` filter that looks at nothing but kinds and operations takes this pair away.
fn is_excluded(rule: &Rule, kind: &KindSelector, operation: Operation) -> bool {
    let excludes = |filter: &Filter| {
        let is_plain = *filter
            == Filter { kinds: filter.kinds.clone(), operations: filter.operations.clone(), ..Filter::default() };
        is_plain
            && (filter.kinds.is_empty() || filter.kinds.contains(kind))
            && (filter.operations.is_empty() || filter.operations.contains(&operation))
    };
    !rule.excludes.needs_all && rule.excludes.filters.iter().any(excludes)
}

fn resources(selector: &KindSelector, is_confined: bool, operation: Operation, catalog: &Catalog) -> Vec<Entry> {
    let entry = |group: &str, version: &str, resource: String, is_namespaced| Entry {
        group: group.into(),
        version: version.into(),
        resource,
        is_namespaced,
        operation,
    };
    let is_plain = |part: &str| part == "*" || !glob::has_wildcard(part);
    if selector.kind == "*"
        && [&selector.group, &selector.version, &selector.subresource].iter().all(|part| is_plain(part))
    {
        let names = match selector.subresource.as_str() {
            "" => vec!["*".into(), "pods/ephemeralcontainers".into()],
            subresource => vec![format!("*/{subresource}")],
        };
        return names.into_iter().map(|name| entry(&selector.group, &selector.version, name, is_confined)).collect();
    }
    let mut entries = Vec::new();
    for resource in catalog.selected(selector).filter(|resource| resource.namespaced || !is_confined) {
        let parts = resource
            .subresources
            .iter()
            .map(String::as_str)
            .chain([""])
            .filter(|part| selector.matches(resource.gvk(), part));
        let names = parts
            .map(|part| if part.is_empty() { resource.plural.clone() } else { format!("{}/{part}", resource.plural) });
        entries.extend(names.map(|name| entry(&resource.group, &resource.version, name, resource.namespaced)));
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Resource;
    use crate::engine::tests::policy_set;
    use crate::object::Fields;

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
        let catalog =
            Catalog(vec![resource("Pod", &["exec", "ephemeralcontainers", "status"]), resource("Secret", &[])]);
        let set = policy_set(&format!("{{name: r, validate: {{deny: {{}}}}, {selection}}}"));
        let words =
            |rule: &Value, field| rule.list(&[field]).iter().map(|word| word.text(&[])).collect::<Vec<_>>().join(",");
        let rules = Rules::of(&[&set.policies()[0]], Phase::Validate, &catalog).listed();
        rules.iter().map(|rule| format!("{} {}", words(rule, "resources"), words(rule, "operations"))).collect()
    }

    #[test]
    fn only_what_is_named() {
        assert_eq!(
            listed("match: {resources: {kinds: [Pod, Widget], operations: [CREATE]}}"),
            ["pods,pods/ephemeralcontainers CREATE"]
        );
        assert_eq!(
            listed(
                "match: {resources: {kinds: [Secret, Pod/exec]}}, exclude: {any: [{resources: {kinds: [Secret], operations: [DELETE]}}]}"
            ),
            ["pods/exec CONNECT,CREATE,DELETE,UPDATE", "secrets CONNECT,CREATE,UPDATE"]
        );
    }

    #[test]
    fn a_wildcard_swallows_what_it_covers() {
        let selection = "match: {any: [{resources: {kinds: ['*'], operations: [CREATE]}}, {resources: {kinds: [Secret], operations: [CREATE, UPDATE]}}]}";
        assert_eq!(listed(selection), ["secrets UPDATE", "*,pods/ephemeralcontainers CREATE"]);
    }
}
