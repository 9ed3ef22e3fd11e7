//! Asking the API server what someone may do.

use serde_json::{Value, json};

use super::{Cluster, Error, Resource};
use crate::object::Fields;

/// Whether a rule of RBAC covers every object of a resource.
pub fn grants(rule: &Value, [verb, group, resource]: [&str; 3]) -> bool {
    let lists = |field, word: &str| rule.list(&[field]).iter().any(|it| it == word || it == "*");
    rule.list(&["resourceNames"]).is_empty()
        && lists("verbs", verb)
        && lists("apiGroups", group)
        && lists("resources", resource)
}

impl Cluster {
    /// `attributes` are those of a SubjectAccessReview. Without a `user`, it asks about lintel itself.
    pub async fn allows(&self, user: Option<&Value>, attributes: Value) -> Result<bool, Error> {
        let mut spec = json!({"resourceAttributes": attributes});
        let fields = [("user", "username"), ("groups", "groups"), ("uid", "uid"), ("extra", "extra")];
        let of = |user: &Value| fields.map(|(field, key)| (field.into(), user.at(&[key]).clone()));
        spec.map_mut(&[]).extend(user.into_iter().flat_map(of));
        let kind = if user.is_some() { "SubjectAccessReview" } else { "SelfSubjectAccessReview" };
        let review = self.create(&json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec})).await?;
        Ok(review.at(&["status", "allowed"]) == true)
    }

    /// The rules of RBAC that hold for lintel in every namespace.
    pub async fn own_rules(&self) -> Result<Vec<Value>, Error> {
        // No namespace has this name, so only cluster-wide rules come back.
        let spec = json!({"namespace": "*"});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": spec});
        Ok(self.create(&review).await?.list(&["status", "resourceRules"]).to_vec())
    }

    /// The kinds on which they give it all of `verbs`, each in its preferred version.
    pub async fn kinds_open_to(&self, verbs: &[&str]) -> Result<Vec<Resource>, Error> {
        let (rules, mut kinds) = (self.own_rules().await?, Vec::<Resource>::new());
        for kind in self.catalog().0.iter().filter(|it| it.can_watch) {
            let is_held = |verb: &&str| rules.iter().any(|rule| grants(rule, [verb, &kind.group, &kind.plural]));
            if verbs.iter().all(is_held) && !kinds.iter().any(|it| it.group == kind.group && it.kind == kind.kind) {
                kinds.push(kind.clone());
            }
        }
        Ok(kinds)
    }
}
