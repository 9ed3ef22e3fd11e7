//! Asking the API server what someone may do.

use std::collections::BTreeSet;

use lintel_engine::model::Rule;
use lintel_object::{Fields, glob};
use serde_json::{Value, json};

use super::{Cluster, Error, Resource};

/// Whether a rule of RBAC covers every object of a resource.
pub fn grants(rule: &Value, right: [&str; 3]) -> bool {
    rule.list(&["resourceNames"]).is_empty() && grants_on_some(rule, right)
}

/// Whether it covers the object of this name.
pub fn grants_on(rule: &Value, right: [&str; 3], name: &str) -> bool {
    let names = rule.list(&["resourceNames"]);
    (names.is_empty() || names.iter().any(|it| it == name)) && grants_on_some(rule, right)
}

/// Whether it covers all objects of the resource, or some by their names.
pub fn grants_on_some(rule: &Value, [verb, group, resource]: [&str; 3]) -> bool {
    let lists = |field, word: &str| rule.list(&[field]).iter().any(|it| it == word || it == "*");
    lists("verbs", verb) && lists("apiGroups", group) && lists("resources", resource)
}

/// The names of all the objects of a kind that a rule can match. Empty if it can match any name.
pub fn names_matched(rule: &Rule, kind: &Resource) -> BTreeSet<String> {
    let mut lists = Vec::new();
    if let Some(constraints) = rule.constraints.first() {
        for it in &constraints.resource_rules {
            if it
                .resources
                .iter()
                .any(|plural| *plural == kind.plural || plural.contains('*'))
            {
                lists.push(&it.resource_names);
            }
        }
    } else {
        for filter in &rule.matches.filters {
            if filter.kinds.is_empty()
                || filter
                    .kinds
                    .iter()
                    .any(|selector| selector.names_kind(kind.gvk()))
            {
                lists.push(&filter.names);
            }
        }
    }
    let is_literal = |names: &&Vec<String>| {
        !names.is_empty() && !names.iter().any(|name| glob::has_wildcard(name))
    };
    let is_one_enough = rule.matches.needs_all && rule.constraints.is_empty();
    if !is_one_enough && !lists.iter().all(is_literal) {
        return BTreeSet::new();
    }
    lists
        .into_iter()
        .filter(is_literal)
        .flatten()
        .cloned()
        .collect()
}

impl Cluster {
    /// `attributes` are those of a SubjectAccessReview. Without a `user`, it asks about lintel
    /// itself.
    pub async fn allows(&self, user: Option<&Value>, attributes: Value) -> Result<bool, Error> {
        let mut spec = json!({"resourceAttributes": attributes});
        let fields = [
            ("user", "username"),
            ("groups", "groups"),
            ("uid", "uid"),
            ("extra", "extra"),
        ];
        let of = |user: &Value| fields.map(|(field, key)| (field.into(), user.at(&[key]).clone()));
        spec.map_mut(&[]).extend(user.into_iter().flat_map(of));
        let kind = if user.is_some() {
            "SubjectAccessReview"
        } else {
            "SelfSubjectAccessReview"
        };
        let review = self
            .create(&json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec}))
            .await?;
        Ok(review.at(&["status", "allowed"]) == true)
    }

    /// The rules of RBAC that hold for lintel in every namespace.
    pub async fn own_rules(&self) -> Result<Vec<Value>, Error> {
        // No namespace has this name, so only cluster-wide rules come back.
        let spec = json!({"namespace": "*"});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": spec});
        Ok(self
            .create(&review)
            .await?
            .list(&["status", "resourceRules"])
            .to_vec())
    }
}
