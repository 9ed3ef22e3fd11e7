//! Policies in terms of one cluster's API: which resources and names a rule can match, what a rule
//! sees for a stored object, and which defaults the policy CRDs fill in.
//!
//! The engine does not know the cluster and [`crate::k8s`] does not know policies, so the functions
//! that need both are here.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lintel_engine::dialect::crd_defaults::{self, Defaults};
use lintel_engine::eval::synthetic_request;
use lintel_engine::model::{Operation, Rule};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, glob};
use serde_json::{Value, json};

use crate::k8s::{Cluster, Discovery, Error, Locked, Resource};

impl Discovery {
    /// Returns the kinds that the rules match and that can be listed. Each kind appears once.
    pub fn kinds_matched_by<'a>(&self, rules: impl Iterator<Item = &'a Rule>) -> Vec<Resource> {
        let mut kinds: Vec<Resource> = Vec::new();
        for rule in rules {
            for resource in self.listable_kinds(rule.matches.kinds()) {
                if constraints_allow(rule, &resource)
                    && !kinds.iter().any(|kind| kind.is_same_kind(&resource))
                {
                    kinds.push(resource);
                }
            }
        }
        kinds
    }
}

/// Whether the `matchConstraints` of a CEL rule name `resource`. They name plurals and not kinds,
/// so they can only be checked against discovery. A rule without constraints allows any resource.
fn constraints_allow(rule: &Rule, resource: &Resource) -> bool {
    let Some(constraints) = rule.constraints.first() else {
        return true;
    };
    constraints
        .resource_rules
        .iter()
        .flat_map(|resource_rule| &resource_rule.resources)
        .any(|plural| plural == "*" || plural == "*/*" || *plural == resource.plural)
}

/// Returns the names of all the objects of a resource that a rule can match. The set is empty if
/// the rule can match any name.
pub fn matchable_names(rule: &Rule, resource: &Resource) -> BTreeSet<String> {
    // Under `match.all`, one filter with literal names limits the rule. Otherwise each filter must.
    let one_list_is_enough = rule.matches.needs_all && rule.constraints.is_empty();

    let mut matched = BTreeSet::new();
    for names in name_lists(rule, resource) {
        let is_literal = !names.is_empty() && !names.iter().any(|name| glob::has_wildcard(name));
        if is_literal {
            matched.extend(names.iter().cloned());
        } else if !one_list_is_enough {
            return BTreeSet::new();
        }
    }
    matched
}

/// Returns the list of names from each resource rule or filter that may apply to `resource`.
fn name_lists<'a>(rule: &'a Rule, resource: &Resource) -> Vec<&'a [String]> {
    let mut lists: Vec<&[String]> = Vec::new();
    if let Some(constraints) = rule.constraints.first() {
        for resource_rule in &constraints.resource_rules {
            let mut plurals = resource_rule.resources.iter();
            if plurals.any(|plural| *plural == resource.plural || plural.contains('*')) {
                lists.push(&resource_rule.resource_names);
            }
        }
    } else {
        for filter in &rule.matches.filters {
            let kinds = &filter.kinds;
            if kinds.is_empty() || kinds.iter().any(|kind| kind.matches_kind(resource.gvk())) {
                lists.push(&filter.names);
            }
        }
    }
    lists
}

/// The defaults that were last read from the policy CRDs, by `apiVersion` and kind.
#[derive(Default)]
struct DefaultsCache(Locked<HashMap<(String, String), CachedDefaults>>);

struct CachedDefaults {
    crd_resource_version: String,
    defaults: Arc<Defaults>,
}

impl Cluster {
    /// Builds a synthetic AdmissionRequest for an existing object, with no `userInfo`. Its
    /// `resource` field comes from the discovery cache.
    pub fn synthetic_request(&self, object: &Value, operation: Operation) -> Value {
        let mut request = synthetic_request(object, operation);
        if let Some(resource) = self.discovery().find(Gvk::from_object(object)) {
            let group_version_resource = json!({
                "group": resource.group,
                "version": resource.version,
                "resource": resource.plural,
            });
            request
                .map_mut(&[])
                .insert("resource".into(), group_version_resource);
        }
        request
    }

    /// Returns a stored policy or exception without the fields that lintel does not know and that
    /// only hold the default from its CRD. Returns `None` if it has no such field.
    pub async fn without_unknown_defaults(&self, document: &Value) -> Result<Option<Value>, Error> {
        let Some(unknown_field) = crd_defaults::unknown_field(document) else {
            return Ok(None);
        };
        let defaults = self.crd_defaults(Gvk::from_object(document)).await?;
        Ok(defaults.remove_unknown(document, unknown_field))
    }

    /// Returns the defaults in the current CRD of a kind. The CRD's `resourceVersion` is checked on
    /// every call, because the API server applies new defaults to stored objects immediately.
    async fn crd_defaults(&self, gvk: Gvk<'_>) -> Result<Arc<Defaults>, Error> {
        let Some(resource) = self.find_resource(|discovery| discovery.find(gvk)).await? else {
            return Ok(Arc::default());
        };
        let crd_name = resource.crd_name();
        let cache = self.extension::<DefaultsCache>();
        let key = (gvk.api_version(), gvk.kind.to_owned());

        let metadata = self.crd_metadata(&crd_name).await?;
        if let Some(cached) = cache.0.lock().get(&key)
            && cached.crd_resource_version == metadata.resource_version()
        {
            return Ok(cached.defaults.clone());
        }

        let crd = self.crd(&crd_name).await?;
        let defaults = Arc::new(defaults_in_version(&crd, gvk.version));
        let cached = CachedDefaults {
            crd_resource_version: crd.resource_version().into(),
            defaults: defaults.clone(),
        };
        cache.0.lock().insert(key, cached);
        Ok(defaults)
    }
}

fn defaults_in_version(crd: &Value, name: &str) -> Defaults {
    crd.list(&["spec", "versions"])
        .iter()
        .find(|version| version.text(&["name"]) == name)
        .map(|version| Defaults::from_schema(version.at(&["schema", "openAPIV3Schema"])))
        .unwrap_or_default()
}
