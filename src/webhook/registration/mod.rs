//! The webhook configurations that make the API server call lintel, for just what its policies name.

pub mod cel;
mod rules;

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::rules::Rules;
use super::server;
use crate::cluster::installation::{Installation, blank};
use crate::cluster::settings::{Pause, Settings};
use crate::cluster::{Catalog, Cluster, Error, Put};
use crate::object::{Fields, ObjectId, json, ttl};
use crate::policy::{Dialect, FailurePolicy, Phase, Policy, PolicySet};

const DEFAULT_TIMEOUT_SECONDS: i64 = 10;
/// The most that a shadow which hangs can add to a write.
const SHADOW_TIMEOUT_SECONDS: i64 = 2;
/// Managed clouds add terms on these labels to every webhook, and put them back if they are removed.
const CLOUD_LABELS: [&str; 2] = ["kubernetes.azure.com/managedby", "control-plane"];

/// What is judged when it is applied, by the configuration that Kyverno has for it.
const VETTED: [(&str, &str, &[&str], FailurePolicy); 8] = [
    ("cel-exception", "policies.kyverno.io", &["policyexceptions"], FailurePolicy::Fail),
    ("cel-policy", "policies.kyverno.io", &CEL_POLICIES, FailurePolicy::Fail),
    ("exception", "kyverno.io", &["policyexceptions"], FailurePolicy::Fail),
    ("global-context", "kyverno.io", &["globalcontextentries"], FailurePolicy::Fail),
    ("policy", "kyverno.io", &["clusterpolicies", "policies"], FailurePolicy::Fail),
    ("cleanup", "kyverno.io", &["cleanuppolicies", "clustercleanuppolicies"], FailurePolicy::Fail),
    ("finalizer-policy", "lintel.dev", &["finalizerpolicies"], FailurePolicy::Fail),
    // Its finalizer must be removable while lintel is down, and its status tells of any fault.
    ("configuration-policy", "policy.open-cluster-management.io", &["configurationpolicies"], FailurePolicy::Ignore),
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
/// lintel's own requests in these groups are its bookkeeping, and it needs some of them in order to start.
const BOOKKEEPING: [&str; 5] =
    ["authentication.k8s.io", "authorization.k8s.io", "events.k8s.io", "openreports.io", "wgpolicyk8s.io"];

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
    pub settings: &'a Settings,
    pub catalog: &'a Catalog,
    pub ca_bundle: &'a str,
    pub trials: &'a cel::Trials,
    /// Who the API server takes lintel for.
    pub username: &'a str,
    /// An owner reference, or null.
    pub owner: &'a Value,
    /// Whether policies come from the cluster, and so are judged when they are applied.
    pub vets_policies: bool,
}

impl Wanted<'_> {
    fn configurations(&self) -> Vec<Value> {
        let (installation, features) = (self.installation, &self.settings.features);
        let mut validating = self.resource_webhooks(Phase::Validate);
        validating.extend(features.protects_generated.then(|| self.protection()));
        let mut all = vec![
            (installation.webhooks("resource", true), self.resource_webhooks(Phase::Mutate)),
            (installation.webhooks("resource", false), validating),
        ];
        let (service, vetted) =
            (installation.service(), VETTED.iter().filter(|_| self.vets_policies && !features.is_shadow));
        all.extend(vetted.map(|(purpose, group, resources, failure_policy)| {
            let name = if matches!(*purpose, "policy" | "cel-policy") { "validate-policy" } else { &service };
            (installation.webhooks(purpose, false), vec![self.vetting(name, group, resources, *failure_policy)])
        }));
        all.extend(
            (self.vets_policies && features.expires).then(|| (installation.webhooks("ttl", false), vec![self.ttl()])),
        );
        if features.is_in_kyvernos_place {
            // Tools look for these names. lintel has nothing for them to do.
            all.extend(["policy", "verify"].map(|purpose| (installation.webhooks(purpose, true), Vec::new())));
        }
        let configuration = |(id, webhooks): (ObjectId, Vec<Value>)| {
            let mut object = blank(&id, self.owner);
            let metadata =
                json!({"labels": self.settings.webhook_labels, "annotations": self.settings.webhook_annotations});
            json::overlay(&mut object, &json!({"metadata": metadata, "webhooks": webhooks}));
            // Only here: a departing Kyverno deletes whatever carries this label.
            object.map_mut(&["metadata", "labels"]).extend(
                features.is_in_kyvernos_place.then(|| ("webhook.kyverno.io/managed-by".into(), "kyverno".into())),
            );
            object
        };
        all.into_iter().filter(|_| self.settings.pause != Some(Pause::Off)).map(configuration).collect()
    }

    fn webhook(&self, name: &str, path: &str, failure_policy: FailurePolicy, rest: Value) -> Value {
        let Installation { release, namespace } = self.installation;
        let (name, suffix) = name.split_once(' ').unwrap_or((name, ""));
        let mut webhook = json!({
            "name": format!("{name}.{release}.svc{suffix}"),
            "clientConfig": match self.endpoint {
                Endpoint::Url(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
                Endpoint::Service(port) => json!({"service": {"namespace": namespace, "name": self.installation.service(), "port": port, "path": path}}),
            },
            "failurePolicy": format!("{:?}", self.settings.failure_policy_or(failure_policy)),
            "matchPolicy": "Equivalent",
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": DEFAULT_TIMEOUT_SECONDS,
            "admissionReviewVersions": ["v1"],
        });
        webhook.map_mut(&["clientConfig"]).insert("caBundle".into(), BASE64_STANDARD.encode(self.ca_bundle).into());
        json::overlay(&mut webhook, &rest);
        if self.settings.features.is_shadow {
            json::overlay(&mut webhook, &json!({"failurePolicy": "Ignore", "timeoutSeconds": SHADOW_TIMEOUT_SECONDS}));
        }
        webhook
    }

    /// lintel's own namespace is always left out, so that no policy can block its repair. So is the system's,
    /// unless the operator has written a selector.
    fn namespace_selector(&self) -> Value {
        let not_in = |name: &str| json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [name]});
        let mut selector = self
            .settings
            .selectors
            .get("namespaceSelector")
            .cloned()
            .unwrap_or_else(|| json!({"matchExpressions": [not_in("kube-system")]}));
        let (mut terms, own) = (selector.list(&["matchExpressions"]).to_vec(), not_in(&self.installation.namespace));
        terms.extend((!terms.contains(&own)).then_some(own));
        selector.map_mut(&[]).insert("matchExpressions".into(), terms.into());
        selector
    }

    /// One for each failure policy, and one for each policy with match conditions.
    fn resource_webhooks(&self, phase: Phase) -> Vec<Value> {
        let mut groups = BTreeMap::<_, Vec<&Policy>>::new();
        for policy in self.set.policies().iter().filter(|policy| policy.admission && policy.dialect != Dialect::Cel) {
            let own = (!policy.webhook.match_conditions.is_empty()).then_some(policy.key.as_str());
            groups.entry((own, policy.webhook.failure_policy)).or_default().push(policy);
        }
        let webhook = |((own, failure_policy), policies): ((Option<&str>, _), Vec<&Policy>)| {
            let rules = Some(Rules::of(&policies, phase, self.catalog).listed()).filter(|rules| !rules.is_empty())?;
            let path = server::path(phase, Some(failure_policy))
                + &own.map(|key| format!("/finegrained/{key}")).unwrap_or_default();
            let name = path.trim_start_matches('/').replacen('/', " -", 1).replace('/', "-");
            let conditions = policies.first().filter(|_| own.is_some()).map(|it| &it.webhook.match_conditions);
            let mut conditions = conditions.unwrap_or(&self.settings.match_conditions).clone();
            conditions.extend(self.way_out(&rules));
            let mut rest = json!({
                "rules": rules,
                "matchConditions": conditions,
                "namespaceSelector": self.namespace_selector(),
                "objectSelector": self.settings.selectors.get("objectSelector"),
                "timeoutSeconds": policies.iter().filter_map(|it| it.webhook.timeout_seconds).fold(DEFAULT_TIMEOUT_SECONDS, i64::max),
            });
            rest.map_mut(&[])
                .extend((phase == Phase::Mutate).then(|| ("reinvocationPolicy".into(), "IfNeeded".into())));
            Some(self.webhook(&name, &path, failure_policy, rest))
        };
        groups.into_iter().filter_map(webhook).chain(self.cel_webhooks(phase)).collect()
    }

    /// Match conditions, where `rules` would otherwise let a lintel that is down block its own start or removal.
    fn way_out(&self, rules: &[Value]) -> Vec<Value> {
        let (user, roles) = (json!(self.username), json!(format!("{}:", self.installation.release)));
        let is_removal = format!("request.operation == 'DELETE' && request.?name.orValue('').startsWith({roles})");
        let spared = [
            ("bookkeeping", &BOOKKEEPING[..], format!("request.userInfo.?username.orValue('') == {user}")),
            (
                "uninstall",
                &["rbac.authorization.k8s.io"],
                is_removal + " && request.resource.resource.startsWith('cluster')",
            ),
        ];
        let condition = |(name, groups, test): (&str, &[&str], String)| {
            let mut named = rules.iter().flat_map(|rule| rule.list(&["apiGroups"])).map(|group| group.text(&[]));
            let expression = format!("!(request.resource.group in {} && {test})", json!(groups));
            let is_needed = named.any(|group| group == "*" || groups.contains(&group));
            is_needed.then(|| json!({"name": format!("lintel.dev/not-{name}"), "expression": expression}))
        };
        spared.into_iter().filter_map(condition).collect()
    }

    /// DELETE is left out, so a policy can be removed even while lintel is down.
    fn vetting(&self, name: &str, group: &str, resources: &[&str], failure_policy: FailurePolicy) -> Value {
        let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": ["CREATE", "UPDATE"]});
        self.webhook(name, server::POLICY_PATH, failure_policy, json!({"rules": [rule]}))
    }

    /// It only warns.
    fn ttl(&self) -> Value {
        let rest = json!({
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE", "UPDATE"]}],
            "namespaceSelector": self.namespace_selector(),
            "objectSelector": {"matchExpressions": [{"key": ttl::LABEL, "operator": "Exists"}]},
        });
        self.webhook("verify-ttl", server::TTL_PATH, FailurePolicy::Ignore, rest)
    }

    fn protection(&self) -> Value {
        let rest = json!({
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["DELETE", "UPDATE"]}],
            "namespaceSelector": self.namespace_selector(),
            "objectSelector": {"matchLabels": {"app.kubernetes.io/managed-by": "kyverno"}},
        });
        self.webhook("protect", server::PROTECT_PATH, FailurePolicy::Fail, rest)
    }
}

/// Writes the configurations, and only when they differ from what it last wrote.
#[derive(Default)]
pub struct Registrar {
    /// By name: what was sent, and the `resourceVersion` that came of it. Defaults, and whatever else the API
    /// server made of it, then never look like an edit.
    written: HashMap<String, (Value, String)>,
}

impl Registrar {
    /// `stored` holds at least the configurations of this installation.
    pub async fn register(&mut self, wanted: &Wanted<'_>, stored: &[&Value], cluster: &Cluster) -> Result<(), Error> {
        let configurations = wanted.configurations();
        for id in wanted.installation.all_webhooks() {
            let found = stored.iter().find(|it| ObjectId::of(it) == id);
            match configurations.iter().find(|it| it.name() == id.name) {
                None if found.is_some() => cluster.delete_own(&id).await?,
                Some(wanted) if !found.is_some_and(|found| self.is_as_written(wanted, found)) => {
                    self.write(&id, wanted, cluster).await?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_as_written(&self, wanted: &Value, found: &Value) -> bool {
        self.written
            .get(wanted.name())
            .is_some_and(|(sent, version)| sent == wanted && version == found.resource_version())
    }

    async fn write(&mut self, id: &ObjectId, wanted: &Value, cluster: &Cluster) -> Result<(), Error> {
        // The watch may be behind, even on lintel's own last write.
        let stored = match cluster.get(id).await? {
            Some(found) if self.is_as_written(wanted, &found) => found,
            Some(found) => cluster.replace(id, &over(wanted, &found)).await?,
            None => cluster.create(wanted).await?,
        };
        self.written.insert(id.name.clone(), (wanted.clone(), stored.resource_version().into()));
        Ok(())
    }
}

/// `wanted`, keeping the labels and annotations of others, and the selectors that a cloud has injected.
fn over(wanted: &Value, found: &Value) -> Value {
    let mut merged = found.clone();
    json::overlay(&mut merged, wanted);
    for webhook in merged.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        let keys = ["namespaceSelector", "matchExpressions"];
        let before = found
            .list(&["webhooks"])
            .iter()
            .filter(|it| it.get("name") == webhook.get("name"))
            .flat_map(|it| it.list(&keys));
        let injected =
            before.filter(|term| CLOUD_LABELS.contains(&term.text(&["key"])) && !webhook.list(&keys).contains(term));
        let terms: Value = webhook.list(&keys).iter().chain(injected).cloned().collect();
        webhook.map_mut(&["namespaceSelector"]).insert("matchExpressions".into(), terms);
    }
    merged
}

/// Asks the API server whether it would take a webhook with these fields.
pub async fn try_webhook(fields: &Value, cluster: &Cluster) -> Result<(), Error> {
    let mut webhook = json!({
        "name": "trial.lintel.dev",
        "clientConfig": {"service": {"namespace": "default", "name": "trial"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    json::overlay(&mut webhook, fields);
    let trial = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"generateName": "lintel-trial-"},
        "webhooks": [webhook],
    });
    cluster.put(Put::Create, &ObjectId::of(&trial), &trial, true).await.map(drop)
}

pub async fn unregister(installation: &Installation, cluster: &Cluster) -> Result<(), Error> {
    for id in installation.all_webhooks() {
        cluster.delete_own(&id).await?;
    }
    Ok(())
}
