//! The rights that the policies use, against those that lintel would have once Kyverno's chart is
//! gone.

use std::collections::BTreeMap;

use lintel_engine::model::Policy;
use lintel_object::{Fields, ObjectId, yaml};
use serde_json::{Value, json};

use super::{ACCOUNTS, KEPT_ACCOUNT, Preflight, Topic};
use crate::admission::policy_validation::rbac::used_by;
use crate::k8s::access_review::{grants, grants_on};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A rule of RBAC, and the one namespace in which it holds, if that is not empty.
type Grant = (String, Value);

impl Preflight {
    pub(super) async fn rbac<'a>(
        &mut self,
        policies: impl Iterator<Item = &'a Policy>,
    ) -> anyhow::Result<()> {
        let held = self.grants().await?;
        let discovery = self.cluster.discovery();
        for policy in policies {
            let mut lacks = BTreeMap::<_, Vec<_>>::new();
            for right in policy
                .rules
                .iter()
                .flat_map(|rule| used_by(policy, rule, &discovery))
                .filter(|it| it.resource != "*")
            {
                let wanted = [right.verb, &right.group, &right.resource];
                let rules = held
                    .iter()
                    .filter(|(namespace, _)| namespace.is_empty() || *namespace == right.namespace);
                let rules = rules.map(|(_, rule)| rule);
                let is_held = if right.names.is_empty() {
                    rules.clone().any(|rule| grants(rule, wanted))
                } else {
                    right
                        .names
                        .iter()
                        .all(|name| rules.clone().any(|rule| grants_on(rule, wanted, name)))
                };
                let verbs = lacks.entry(right.object()).or_default();
                verbs.extend((!is_held && !verbs.contains(&right.verb)).then_some(right.verb));
            }
            for (object, verbs) in lacks.into_iter().filter(|(_, verbs)| !verbs.is_empty()) {
                let message = format!(
                    "it needs {} on {object}; add that to the chart's rbac values",
                    verbs.join(", ")
                );
                // Without a watch it only takes longer.
                self.note(
                    Topic::Right,
                    verbs != ["watch"],
                    format!("policy {}", policy.key),
                    message,
                );
            }
        }
        Ok(())
    }

    async fn grants(&mut self) -> anyhow::Result<Vec<Grant>> {
        let values = yaml::parse(include_str!("../../../charts/lintel/values.yaml"))?;
        let writable = values.list(&["rbac", "writable"]).iter();
        let writable = writable
            .map(|it| json!({"apiGroups": it.at(&["apiGroups"]), "resources": it.at(&["resources"]), "verbs": ["*"]}));
        let mut held: Vec<_> = writable.map(|rule| (String::new(), rule)).collect();
        let mut add = |role: &Value, namespace: &str| {
            held.extend(
                role.list(&["rules"])
                    .iter()
                    .map(|it| (namespace.into(), it.clone())),
            )
        };

        let mut roles = [
            self.all(RBAC, "ClusterRole", "").await?,
            self.all(RBAC, "Role", "").await?,
        ]
        .concat();
        roles.retain(|role| !self.is_of_release(role));
        for role in roles.iter().filter(|role| role.kind() == "ClusterRole") {
            let label = |key: &str| role.labels().text(&[key]);
            let is_aggregated = |controller: &&str| {
                let scheme = ["component", "instance", "part-of"]
                    .map(|key| label(&format!("app.kubernetes.io/{key}")));
                label(&format!(
                    "rbac.kyverno.io/aggregate-to-{controller}-controller"
                )) == "true"
                    || scheme
                        == [
                            &format!("{controller}-controller"),
                            &self.release,
                            "kyverno",
                        ]
            };
            if role.name() == "view" || ACCOUNTS.iter().any(is_aggregated) {
                add(role, "");
            }
        }

        let mut bindings = [
            self.all(RBAC, "ClusterRoleBinding", "").await?,
            self.all(RBAC, "RoleBinding", "").await?,
        ]
        .concat();
        bindings.retain(|binding| !self.is_of_release(binding));
        for binding in bindings {
            let subjects = binding
                .list(&["subjects"])
                .iter()
                .filter(|it| it.text(&["namespace"]) == self.namespace);
            let accounts: Vec<_> = subjects.map(|subject| subject.text(&["name"])).collect();
            self.note_accounts(ObjectId::from_object(&binding), &accounts.join(" "));
            let is_bound = |role: &&Value| {
                [role.kind(), role.name()]
                    == [
                        binding.text(&["roleRef", "kind"]),
                        binding.text(&["roleRef", "name"]),
                    ]
                    && ["", binding.namespace()].contains(&role.namespace())
            };
            if accounts.contains(&self.account(KEPT_ACCOUNT).as_str()) {
                for role in roles.iter().filter(is_bound) {
                    add(role, binding.namespace());
                }
            }
        }
        Ok(held)
    }
}
