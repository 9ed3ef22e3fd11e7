//! `matchConstraints`: Kubernetes' way to say which requests count, by the plural names of
//! resources.

use lintel_object::kinds::KindSelector;
use lintel_object::selector::Selector;
use lintel_object::{FieldError, FieldPath, kinds};
use serde::Deserialize;

use crate::dialect::classic::spec::documents;
use crate::dialect::{each, refuse_if};
use crate::model::{Filter, Filters, Operation};

documents! {
    #[derive(Clone, Debug)]
    pub struct Constraints {
        /// One must hold. Only a binding may have none, and then narrows nothing.
        pub resource_rules: Vec<ResourceRule>,
        pub exclude_resource_rules: Vec<ResourceRule>,
        pub namespace_selector: Selector,
        pub object_selector: Selector,
        /// It is for the API server, which converts an object to the version that a webhook asks
        /// for.
        pub match_policy: Option<MatchPolicy>,
    }

    /// In each list, `*` stands for all.
    #[derive(Clone, Debug)]
    pub struct ResourceRule {
        pub api_groups: Vec<String>,
        pub api_versions: Vec<String>,
        /// Each is `plural` or `plural/subresource`.
        pub resources: Vec<String>,
        pub operations: Vec<Operations>,
        pub resource_names: Vec<String>,
        pub scope: ResourceScope,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum MatchPolicy {
    Exact,
    Equivalent,
}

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum ResourceScope {
    #[default]
    #[serde(rename = "*")]
    All,
    Cluster,
    Namespaced,
}

impl ResourceRule {
    pub fn covers(&self, operation: Operation) -> bool {
        let exact = match operation {
            Operation::Connect => Operations::Connect,
            Operation::Create => Operations::Create,
            Operation::Delete => Operations::Delete,
            Operation::Update => Operations::Update,
        };
        self.operations
            .iter()
            .any(|listed| [exact, Operations::All].contains(listed))
    }

    /// Each group, version and resource that it names.
    pub fn each_resource(&self) -> impl Iterator<Item = [&str; 3]> {
        let versions = self
            .api_groups
            .iter()
            .flat_map(|group| self.api_versions.iter().map(move |it| (group, it)));
        versions.flat_map(|(group, version)| {
            self.resources.iter().map(move |it| [&**group, version, it])
        })
    }

    /// Only a cluster knows the kind of a custom resource, so that is any kind of its group.
    fn filter(&self) -> Filter {
        let selector = |[group, version, resource]: [&str; 3]| {
            let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let kind = kinds::by_plural(group, plural).map_or("*", |known| known.kind);
            KindSelector {
                group: group.into(),
                version: version.into(),
                kind: kind.into(),
                subresource: subresource.into(),
            }
        };
        Filter {
            kinds: self.each_resource().map(selector).collect(),
            operations: Operation::ALL
                .into_iter()
                .filter(|operation| self.covers(*operation))
                .collect(),
            ..Filter::default()
        }
    }

    fn check(&self, at: &FieldPath) -> Result<(), FieldError> {
        const MAX_RESOURCES: usize = 10_000;
        let lists = [
            ("apiGroups", &self.api_groups),
            ("apiVersions", &self.api_versions),
            ("resources", &self.resources),
        ];
        let count = lists
            .iter()
            .fold(1_usize, |count, (_, list)| count.saturating_mul(list.len()));
        refuse_if(
            count > MAX_RESOURCES,
            at,
            &format!("a rule can name at most {MAX_RESOURCES} resources"),
        )?;
        let known = |resource: &String| {
            let kind = kinds::built_in()
                .find(|it| self.api_groups == [it.group] && it.kind.eq_ignore_ascii_case(resource));
            kind.map(|it| it.plural())
                .filter(|plural| plural != resource)
        };
        each(
            &self.resources,
            &at.key("resources"),
            |resource, at| match known(resource) {
                Some(plural) => Err(FieldError::unknown(at, "resource", resource, &[&plural])),
                None => Ok(()),
            },
        )
        .map(drop)
    }
}

impl Constraints {
    /// A policy's, which need a resource rule.
    pub fn require(&self, at: &FieldPath) -> Result<(), FieldError> {
        let message =
            "Required value: a matchConstraints with at least one resource rule is required";
        refuse_if(self.resource_rules.is_empty(), at, message)?;
        self.check(at)
    }

    pub fn check(&self, at: &FieldPath) -> Result<(), FieldError> {
        each(
            &self.resource_rules,
            &at.key("resourceRules"),
            ResourceRule::check,
        )?;
        each(
            &self.exclude_resource_rules,
            &at.key("excludeResourceRules"),
            ResourceRule::check,
        )?;
        self.namespace_selector
            .validate(&at.key("namespaceSelector"))?;
        self.object_selector.validate(&at.key("objectSelector"))
    }

    /// For what looks at stored objects, to which no operation is being done.
    pub fn for_any_operation(mut self) -> Self {
        let rules = self
            .resource_rules
            .iter_mut()
            .chain(&mut self.exclude_resource_rules);
        for rule in rules {
            rule.operations = vec![Operations::All];
        }
        self
    }

    /// At least the kinds and operations that it selects, for the index and for lists of stored
    /// objects.
    pub fn filters(&self) -> Filters {
        Filters {
            filters: self
                .resource_rules
                .iter()
                .map(ResourceRule::filter)
                .collect(),
            needs_all: false,
        }
    }
}
