//! The webhook configurations that make the API server call lintel, for just what its policies
//! name.

pub mod cel;
mod classic;
pub mod dry_run;
mod plan;
mod registrar;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_engine::dialect;
use lintel_engine::model::{FailurePolicy, Phase, Policy, PolicySet};
use lintel_object::kinds::plural_of;
use lintel_object::{Fields, ObjectId, json, ttl};
use serde_json::{Value, json};

use self::dry_run::DryRuns;
pub use self::registrar::{LeftOut, Registrar};
pub use self::rules::names_version;
use crate::admission::{policy_sync, server};
use crate::config::installation::{Installation, new_managed_object};
use crate::config::settings::{Pause, Settings};
use crate::k8s::{Cluster, Discovery, Error};
use crate::policies::Stored;

const DEFAULT_TIMEOUT_SECONDS: i64 = 10;
/// The most that a shadow which hangs can add to a write.
const SHADOW_TIMEOUT_SECONDS: i64 = 2;
/// Managed clouds add terms on these labels to every webhook, and put them back if they are
/// removed.
const CLOUD_LABELS: [&str; 2] = ["kubernetes.azure.com/managedby", "control-plane"];

/// What is judged when it is applied, by the configuration that Kyverno has for it.
const VETTED: [(&str, &str, &[&str], FailurePolicy); 8] = [
    (
        "cel-exception",
        "policies.kyverno.io",
        &["policyexceptions"],
        FailurePolicy::Fail,
    ),
    (
        "cel-policy",
        "policies.kyverno.io",
        &CEL_POLICIES,
        FailurePolicy::Fail,
    ),
    (
        "exception",
        "kyverno.io",
        &["policyexceptions"],
        FailurePolicy::Fail,
    ),
    (
        "global-context",
        "kyverno.io",
        &["globalcontextentries"],
        FailurePolicy::Fail,
    ),
    (
        "policy",
        "kyverno.io",
        &["clusterpolicies", "policies"],
        FailurePolicy::Fail,
    ),
    (
        "cleanup",
        "kyverno.io",
        &["cleanuppolicies", "clustercleanuppolicies"],
        FailurePolicy::Fail,
    ),
    (
        "finalizer-policy",
        "lintel.dev",
        &["finalizerpolicies"],
        FailurePolicy::Fail,
    ),
    // Its finalizer must be removable while lintel is down, and its status tells of any fault.
    (
        "configuration-policy",
        "policy.open-cluster-management.io",
        &["configurationpolicies"],
        FailurePolicy::Ignore,
    ),
];
const CEL_POLICIES: [&str; 8] = [
    "validatingpolicies",
    "mutatingpolicies",
    "generatingpolicies",
    "deletingpolicies",
    "namespacedvalidatingpolicies",
    "namespacedmutatingpolicies",
    "namespacedgeneratingpolicies",
    "namespaceddeletingpolicies",
];
/// lintel's own requests in these groups are its bookkeeping, and it needs some of them in order to
/// start.
const BOOKKEEPING: [&str; 5] = [
    "authentication.k8s.io",
    "authorization.k8s.io",
    "events.k8s.io",
    "openreports.io",
    "wgpolicyk8s.io",
];

/// How the API server reaches lintel.
#[derive(Clone)]
pub enum Endpoint {
    Url(String),
    /// A port of the chart's Service.
    Service(u16),
}

/// Everything that the configurations follow from.
pub struct Wanted<'a> {
    pub installation: &'a Installation,
    pub endpoint: &'a Endpoint,
    pub set: &'a PolicySet,
    /// The policies of the set that come from the cluster, by UID.
    pub stored: HashMap<&'a str, &'a Stored>,
    pub settings: &'a Settings,
    pub discovery: &'a Discovery,
    pub ca_bundle: &'a str,
    /// Who the API server takes lintel for.
    pub username: &'a str,
    /// An owner reference, or null.
    pub owner: &'a Value,
    /// Whether policies come from the cluster, and so are judged when they are applied.
    pub vets_policies: bool,
}

impl<'a> Wanted<'a> {
    fn policies(&self) -> impl Iterator<Item = &'a Policy> + use<'a> {
        self.set
            .policies()
            .iter()
            .map(|policy| &**policy)
            .filter(|policy| policy.admission)
    }

    fn configurations(&self, trials: &DryRuns) -> (Vec<Value>, LeftOut) {
        let installation = self.installation;
        let features = &self.settings.features;
        let mutating = self.plan(Phase::Mutate, trials);
        let mut validating = self.plan(Phase::Validate, trials);
        validating
            .webhooks
            .extend(features.protects_generated.then(|| self.protection()));
        let mut all = vec![
            (installation.webhooks("resource", true), mutating.webhooks),
            (
                installation.webhooks("resource", false),
                validating.webhooks,
            ),
        ];
        let service = installation.service_name();
        let vetted = VETTED
            .iter()
            .filter(|_| self.vets_policies && !features.is_shadow);
        all.extend(vetted.map(|(purpose, group, resources, failure_policy)| {
            let name = if matches!(*purpose, "policy" | "cel-policy") {
                "validate-policy"
            } else {
                &service
            };
            let mut webhooks = vec![self.vetting(name, group, resources, *failure_policy)];
            webhooks.extend((*purpose == "cel-policy").then(|| self.unsupported_kinds()));
            (installation.webhooks(purpose, false), webhooks)
        }));
        all.extend(
            (self.vets_policies && features.honours_ttl)
                .then(|| (installation.webhooks("ttl", false), vec![self.ttl()])),
        );
        if features.replaces_kyverno {
            // Tools look for these names. lintel has nothing for them to do.
            all.extend(
                ["policy", "verify"]
                    .map(|purpose| (installation.webhooks(purpose, true), Vec::new())),
            );
        }
        let configuration = |(id, webhooks): (ObjectId, Vec<Value>)| {
            let mut object = new_managed_object(&id, self.owner);
            let metadata = json!({"labels": self.settings.webhook_labels, "annotations": self.settings.webhook_annotations});
            json::overlay(
                &mut object,
                &json!({"metadata": metadata, "webhooks": webhooks}),
            );
            // Only here: a departing Kyverno deletes whatever carries this label.
            object.map_mut(&["metadata", "labels"]).extend(
                features
                    .replaces_kyverno
                    .then(|| ("webhook.kyverno.io/managed-by".into(), "kyverno".into())),
            );
            object
        };
        let all = all
            .into_iter()
            .filter(|_| self.settings.pause != Some(Pause::Off))
            .map(configuration)
            .collect();
        (
            all,
            mutating
                .left_out
                .into_iter()
                .chain(validating.left_out)
                .collect(),
        )
    }

    fn name(&self, purpose: &str, suffix: &str) -> String {
        format!("{purpose}.{}.svc{suffix}", self.installation.release)
    }

    /// The start of a path, which keeps a replica from answering before it holds these policies.
    fn holding(&self, policies: &[&Policy]) -> String {
        let stored = policies
            .iter()
            .filter_map(|policy| self.stored.get(policy.uid.as_str()));
        stored
            .max_by_key(|it| it.compiled_at)
            .map(|newest| policy_sync::prefix(newest))
            .unwrap_or_default()
    }

    fn webhook(
        &self,
        name: String,
        path: &str,
        failure_policy: FailurePolicy,
        rest: Value,
    ) -> Value {
        let namespace = &self.installation.namespace;
        let mut webhook = json!({
            "name": name,
            "clientConfig": match self.endpoint {
                Endpoint::Url(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
                Endpoint::Service(port) => json!({"service": {"namespace": namespace, "name": self.installation.service_name(), "port": port, "path": path}}),
            },
            "failurePolicy": format!("{:?}", self.settings.effective_failure_policy(failure_policy)),
            "matchPolicy": "Equivalent",
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": DEFAULT_TIMEOUT_SECONDS,
            "admissionReviewVersions": ["v1"],
        });
        webhook.map_mut(&["clientConfig"]).insert(
            "caBundle".into(),
            BASE64_STANDARD.encode(self.ca_bundle).into(),
        );
        json::overlay(&mut webhook, &rest);
        if self.settings.features.is_shadow {
            json::overlay(
                &mut webhook,
                &json!({"failurePolicy": "Ignore", "timeoutSeconds": SHADOW_TIMEOUT_SECONDS}),
            );
        }
        webhook
    }

    /// lintel's own namespace is always left out, so that no policy can block its repair. So is the
    /// system's, unless the operator has written a selector.
    fn namespace_selector(&self) -> Value {
        let not_in = |name: &str| json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [name]});
        let mut selector = self
            .settings
            .webhook_selectors
            .get("namespaceSelector")
            .cloned()
            .unwrap_or_else(|| json!({"matchExpressions": [not_in("kube-system")]}));
        let mut terms = selector.list(&["matchExpressions"]).to_vec();
        let own = not_in(&self.installation.namespace);
        terms.extend((!terms.contains(&own)).then_some(own));
        selector
            .map_mut(&[])
            .insert("matchExpressions".into(), terms.into());
        selector
    }

    /// The same, confined to some namespaces unless there are none.
    fn namespace_selector_for(&self, namespaces: &[&str]) -> Value {
        let mut selector = self.namespace_selector();
        if !namespaces.is_empty() {
            let mut terms = selector.list(&["matchExpressions"]).to_vec();
            terms.push(json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}));
            selector
                .map_mut(&[])
                .insert("matchExpressions".into(), terms.into());
        }
        selector
    }

    /// What the settings alone put into a webhook.
    fn without_policies(&self) -> Value {
        let rest = json!({
            "matchConditions": self.settings.match_conditions,
            "namespaceSelector": self.namespace_selector(),
            "objectSelector": self.settings.webhook_selectors.get("objectSelector"),
        });
        self.webhook(
            self.name("validate", ""),
            &server::path(Phase::Validate, None),
            FailurePolicy::Fail,
            rest,
        )
    }

    /// Match conditions, where `rules` would otherwise let a lintel that is down block its own
    /// start or removal.
    fn way_out(&self, rules: &[Value]) -> Vec<Value> {
        let user = json!(self.username);
        let roles = json!(format!("{}:", self.installation.release));
        let is_removal = format!(
            "request.operation == 'DELETE' && request.?name.orValue('').startsWith({roles})"
        );
        let spared = [
            (
                "bookkeeping",
                &BOOKKEEPING[..],
                format!("request.userInfo.?username.orValue('') == {user}"),
            ),
            (
                "uninstall",
                &["rbac.authorization.k8s.io"],
                is_removal + " && request.resource.resource.startsWith('cluster')",
            ),
        ];
        let condition = |(name, groups, test): (&str, &[&str], String)| {
            let mut named = rules
                .iter()
                .flat_map(|rule| rule.list(&["apiGroups"]))
                .map(|group| group.text(&[]));
            let expression = format!("!(request.resource.group in {} && {test})", json!(groups));
            let is_needed = named.any(|group| group == "*" || groups.contains(&group));
            is_needed.then(
                || json!({"name": format!("lintel.dev/not-{name}"), "expression": expression}),
            )
        };
        spared.into_iter().filter_map(condition).collect()
    }

    /// DELETE is left out, so a policy can be removed even while lintel is down.
    fn vetting(
        &self,
        name: &str,
        group: &str,
        resources: &[&str],
        failure_policy: FailurePolicy,
    ) -> Value {
        let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": ["CREATE", "UPDATE"]});
        self.webhook(
            self.name(name, ""),
            server::POLICY_PATH,
            failure_policy,
            json!({"rules": [rule]}),
        )
    }

    /// For Kyverno's policy kinds that lintel does not run, whenever their CRDs come.
    fn unsupported_kinds(&self) -> Value {
        let groups = [
            ("kyverno.io", &dialect::CLASSIC_KINDS[..]),
            (dialect::cel::GROUP, &dialect::CEL_KINDS),
        ];
        let mut supported = Vec::new();
        for (group, kinds) in groups {
            supported.extend(
                kinds
                    .iter()
                    .map(|kind| format!("{}.{group}", plural_of(kind))),
            );
        }
        let mut tests = vec![format!(
            "request.resource.resource + '.' + request.resource.group in {}",
            json!(supported)
        )];
        tests.extend(
            dialect::NOT_POLICIES.map(|ending| format!("request.kind.kind.endsWith('{ending}')")),
        );
        let rest = json!({
            "rules": [{"apiGroups": groups.map(|(group, _)| group), "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE", "UPDATE"]}],
            "matchConditions": [{"name": "lintel.dev/unsupported", "expression": format!("!({})", tests.join(" || "))}],
        });
        self.webhook(
            self.name("validate-kind", ""),
            server::POLICY_PATH,
            FailurePolicy::Fail,
            rest,
        )
    }

    /// It only warns.
    fn ttl(&self) -> Value {
        let rest = json!({
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE", "UPDATE"]}],
            "namespaceSelector": self.namespace_selector(),
            "objectSelector": {"matchExpressions": [{"key": ttl::LABEL, "operator": "Exists"}]},
        });
        self.webhook(
            self.name("verify-ttl", ""),
            server::TTL_PATH,
            FailurePolicy::Ignore,
            rest,
        )
    }

    fn protection(&self) -> Value {
        let rest = json!({
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["DELETE", "UPDATE"]}],
            "namespaceSelector": self.namespace_selector(),
            "objectSelector": {"matchLabels": {"app.kubernetes.io/managed-by": "kyverno"}},
        });
        self.webhook(
            self.name("protect", ""),
            server::PROTECT_PATH,
            FailurePolicy::Fail,
            rest,
        )
    }
}

pub async fn unregister(installation: &Installation, cluster: &Cluster) -> Result<(), Error> {
    for id in installation.all_webhook_configs() {
        cluster.delete_without_preconditions(&id).await?;
    }
    Ok(())
}
