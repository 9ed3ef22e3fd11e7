//! `matchConstraints`, with which Kubernetes selects requests by the plural names of resources.

use std::fmt;

use lintel_object::kinds::{self, KindSelector};
use lintel_object::selector::Selector;
use serde::Deserialize;

use super::{Filter, Filters, Operation};

/// A policy's `matchConstraints`, or a binding's `matchResources`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Constraints {
    /// A request must match one of them. Only a binding may have none, which then matches all.
    pub resource_rules: Vec<ResourceRule>,
    pub exclude_resource_rules: Vec<ResourceRule>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    /// It is passed on to the API server, which converts objects to the version that a webhook
    /// lists.
    pub match_policy: Option<MatchPolicy>,
}

impl Constraints {
    /// The same constraints for every operation. They are for existing objects, which have none.
    pub fn for_any_operation(self) -> Self {
        self.for_operations(Operations::All)
    }

    /// The same constraints, whatever operations they list, for these operations only.
    pub fn for_operations(mut self, operations: Operations) -> Self {
        let included = self.resource_rules.iter_mut();
        for rule in included.chain(&mut self.exclude_resource_rules) {
            rule.operations = vec![operations];
        }
        self
    }

    /// Filters that match at least the same kinds and operations. They serve the index of a policy
    /// set, and tell which kinds to list.
    pub fn filters(&self) -> Filters {
        let rules = self.resource_rules.iter();
        Filters {
            filters: rules.map(ResourceRule::filter).collect(),
            needs_all: false,
        }
    }
}

/// An entry of `resourceRules`. In each of its lists, `*` matches everything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ResourceRule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    /// Each is `plural` or `plural/subresource`.
    pub resources: Vec<String>,
    pub operations: Vec<Operations>,
    pub resource_names: Vec<String>,
    pub scope: ResourceScope,
}

impl ResourceRule {
    /// Whether it lists the operation, by name or with `*`.
    pub fn covers(&self, operation: Operation) -> bool {
        let exact = match operation {
            Operation::Connect => Operations::Connect,
            Operation::Create => Operations::Create,
            Operation::Delete => Operations::Delete,
            Operation::Update => Operations::Update,
        };
        self.operations
            .iter()
            .any(|&listed| listed == exact || listed == Operations::All)
    }

    /// Every combination of its groups, versions and resources.
    pub fn combinations(&self) -> impl Iterator<Item = GroupVersionResource<'_>> {
        self.api_groups.iter().flat_map(move |group| {
            self.api_versions.iter().flat_map(move |version| {
                self.resources
                    .iter()
                    .map(move |resource| GroupVersionResource {
                        group,
                        version,
                        resource,
                    })
            })
        })
    }

    fn filter(&self) -> Filter {
        let mut selectors = Vec::new();
        for GroupVersionResource {
            group,
            version,
            resource,
        } in self.combinations()
        {
            let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            // Only a cluster knows the kind of a custom resource, so match any kind of its group.
            let kind = kinds::by_plural(group, plural).map_or("*", |known| known.kind);
            selectors.push(KindSelector {
                group: group.into(),
                version: version.into(),
                kind: kind.into(),
                subresource: subresource.into(),
            });
        }
        let operations = Operation::ALL.into_iter();
        Filter {
            kinds: selectors,
            operations: operations
                .filter(|&operation| self.covers(operation))
                .collect(),
            ..Filter::default()
        }
    }
}

/// One resource that a [`ResourceRule`] names. Each field may be `*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupVersionResource<'a> {
    pub group: &'a str,
    pub version: &'a str,
    /// `plural` or `plural/subresource`.
    pub resource: &'a str,
}

impl fmt::Display for GroupVersionResource<'_> {
    /// Such as `apps/v1/deployments`, or `v1/pods` in the core group.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let path = format!("{}/{}/{}", self.group, self.version, self.resource);
        formatter.write_str(path.trim_start_matches('/'))
    }
}

/// Whether a rule also matches requests for other versions of its resources.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum MatchPolicy {
    Exact,
    Equivalent,
}

/// An entry of a resource rule's `operations`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operations {
    #[serde(rename = "*")]
    All,
    Connect,
    Create,
    Delete,
    Update,
}

/// A resource rule's `scope`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum ResourceScope {
    #[default]
    #[serde(rename = "*")]
    All,
    Cluster,
    Namespaced,
}
