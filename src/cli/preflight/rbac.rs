//! Compares the RBAC permissions that the policies need with those that lintel would have. The
//! switch removes the roles and bindings of Kyverno's chart, so they are not counted.

use std::collections::BTreeMap;

use lintel_engine::model::Policy;
use lintel_object::{Fields, ObjectId, yaml};
use serde_json::{Value, json};

use super::{BACKGROUND_CONTROLLER, CONTROLLERS, Preflight, Severity, Topic};
use crate::k8s::access_review::ResourceVerb;
use crate::permissions::{ANY, Permission, used_by};

const RBAC_API_VERSION: &str = "rbac.authorization.k8s.io/v1";
const CHART_VALUES: &str = include_str!("../../../charts/lintel/values.yaml");

/// An RBAC rule that would apply to lintel.
struct Grant {
    /// The namespace in which the rule applies, or empty for the whole cluster.
    namespace: String,
    rule: Value,
}

impl Preflight {
    /// Reports the permissions that each policy needs and lintel would lack.
    pub(super) async fn check_permissions<'a>(
        &mut self,
        policies: impl Iterator<Item = &'a Policy>,
    ) -> anyhow::Result<()> {
        let grants = self.collect_grants().await?;
        let discovery = self.cluster.discovery();
        for policy in policies {
            let mut missing_verbs = BTreeMap::<_, Vec<_>>::new();
            let rules = policy.rules.iter();
            for permission in rules.flat_map(|rule| used_by(policy, rule, &discovery)) {
                if permission.resource == ANY || is_granted(&permission, &grants) {
                    continue;
                }
                let verbs = missing_verbs
                    .entry(permission.describe_resource())
                    .or_default();
                if !verbs.contains(&permission.verb) {
                    verbs.push(permission.verb);
                }
            }

            for (object, verbs) in missing_verbs {
                // Without `watch`, the policy still works, only more slowly.
                let severity = if verbs == ["watch"] {
                    Severity::Note
                } else {
                    Severity::Blocker
                };
                let subject = format!("policy {}", policy.id);
                let message = format!(
                    "it needs {} on {object}; add that to the chart's rbac values",
                    verbs.join(", ")
                );
                self.add_finding(Topic::Permission, severity, subject, message);
            }
        }
        Ok(())
    }

    /// Collects the rules that lintel would get from its chart, from aggregated ClusterRoles and
    /// from bindings to its ServiceAccount. It also reports bindings to Kyverno's other accounts.
    async fn collect_grants(&mut self) -> anyhow::Result<Vec<Grant>> {
        let mut grants = chart_grants(&self.namespace)?;

        let roles = self.list_outside_release(&["ClusterRole", "Role"]).await?;
        for role in roles.iter().filter(|role| role.kind() == "ClusterRole") {
            // lintel's chart binds the built-in `view` role.
            if role.name() == "view" || self.is_aggregated(role) {
                grants.extend(role_grants(role, ""));
            }
        }

        let own_account = self.service_account(BACKGROUND_CONTROLLER);
        let binding_kinds = ["ClusterRoleBinding", "RoleBinding"];
        for binding in self.list_outside_release(&binding_kinds).await? {
            let accounts: Vec<_> = binding
                .list(&["subjects"])
                .iter()
                .filter(|subject| subject.text(&["namespace"]) == self.namespace)
                .map(|subject| subject.text(&["name"]))
                .collect();
            self.check_account_references(&ObjectId::from_object(&binding), &accounts.join(" "));
            if accounts.contains(&own_account.as_str()) {
                for role in roles.iter().filter(|role| refers_to(&binding, role)) {
                    grants.extend(role_grants(role, binding.namespace()));
                }
            }
        }
        Ok(grants)
    }

    /// Lists the RBAC objects of some kinds that do not belong to Kyverno's Helm release.
    async fn list_outside_release(&self, kinds: &[&str]) -> anyhow::Result<Vec<Value>> {
        let mut objects = Vec::new();
        for kind in kinds {
            objects.extend(self.list(RBAC_API_VERSION, kind, "").await?);
        }
        objects.retain(|object| !self.belongs_to_release(object));
        Ok(objects)
    }

    fn belongs_to_release(&self, object: &Value) -> bool {
        let annotations = object.at(&["metadata", "annotations"]);
        annotations.text(&["meta.helm.sh/release-name"]) == self.release
            && annotations.text(&["meta.helm.sh/release-namespace"]) == self.namespace
    }

    /// Whether a ClusterRole has the labels that aggregate it into the role of a Kyverno
    /// controller, and so into lintel's.
    fn is_aggregated(&self, role: &Value) -> bool {
        let label = |key: &str| role.labels().text(&[key]);
        CONTROLLERS.into_iter().any(|controller| {
            let component = format!("{controller}-controller");
            let has_aggregation_label =
                label(&format!("rbac.kyverno.io/aggregate-to-{component}")) == "true";
            let has_app_labels = label("app.kubernetes.io/component") == component
                && label("app.kubernetes.io/instance") == self.release
                && label("app.kubernetes.io/part-of") == "kyverno";
            has_aggregation_label || has_app_labels
        })
    }
}

/// What lintel's chart grants by default: its own Secrets, and `rbac.writable`.
fn chart_grants(own_namespace: &str) -> anyhow::Result<Vec<Grant>> {
    let values = yaml::parse(CHART_VALUES)?;
    let mut grants = vec![Grant {
        namespace: own_namespace.into(),
        rule: json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}),
    }];
    for entry in values.list(&["rbac", "writable"]) {
        let rule = json!({
            "apiGroups": entry.at(&["apiGroups"]),
            "resources": entry.at(&["resources"]),
            "verbs": ["*"],
        });
        grants.push(Grant {
            namespace: String::new(),
            rule,
        });
    }
    Ok(grants)
}

fn role_grants(role: &Value, namespace: &str) -> impl Iterator<Item = Grant> {
    role.list(&["rules"]).iter().map(move |rule| Grant {
        namespace: namespace.into(),
        rule: rule.clone(),
    })
}

fn refers_to(binding: &Value, role: &Value) -> bool {
    binding.text(&["roleRef", "kind"]) == role.kind()
        && binding.text(&["roleRef", "name"]) == role.name()
        && (role.namespace().is_empty() || role.namespace() == binding.namespace())
}

fn is_granted(permission: &Permission, grants: &[Grant]) -> bool {
    let needed = ResourceVerb {
        verb: permission.verb,
        group: &permission.group,
        resource: &permission.resource,
    };
    let rules = || {
        grants
            .iter()
            .filter(|grant| grant.namespace.is_empty() || grant.namespace == permission.namespace)
            .map(|grant| &grant.rule)
    };
    if permission.names.is_empty() {
        return rules().any(|rule| needed.is_granted_on_all(rule));
    }
    permission
        .names
        .iter()
        .all(|name| rules().any(|rule| needed.is_granted_on(rule, name)))
}
