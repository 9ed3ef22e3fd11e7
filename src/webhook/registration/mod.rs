//! The webhook configurations that make the API server call lintel, for just what its policies name.

mod rules;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::rules::Rules;
use super::server;
use crate::cluster::{Catalog, Cluster, Error};
use crate::object::ObjectId;
use crate::policy::{FailurePolicy, Phase, Policy, PolicySet};

const DEFAULT_TIMEOUT_SECONDS: i64 = 10;

pub struct Registration {
    /// What the configurations and webhooks are named after.
    pub release: String,
    /// lintel's own. Like the system's, it is left out, so that a broken policy cannot block its own repair.
    pub namespace: String,
    pub url: String,
}

impl Registration {
    fn id(&self, phase: Phase) -> ObjectId {
        let (kind, word) = if phase == Phase::Mutate { ("Mutating", "mutating") } else { ("Validating", "validating") };
        let name = format!("{}-resource-{word}-webhook-cfg", self.release);
        ObjectId::new("admissionregistration.k8s.io/v1", &format!("{kind}WebhookConfiguration"), "", &name)
    }

    pub fn configurations(&self, set: &PolicySet, catalog: &Catalog, ca_bundle: &str) -> [Value; 2] {
        [Phase::Mutate, Phase::Validate].map(|phase| {
            let mut groups = BTreeMap::<_, Vec<&Policy>>::new();
            for policy in set.policies().iter().filter(|policy| policy.admission) {
                let own = (!policy.webhook.match_conditions.is_empty()).then_some(policy.key.as_str());
                groups.entry((own, policy.webhook.failure_policy)).or_default().push(policy);
            }
            let webhook =
                |(&group, policies): (_, &Vec<&Policy>)| self.webhook(phase, group, policies, catalog, ca_bundle);
            let id = self.id(phase);
            json!({
                "apiVersion": id.api_version,
                "kind": id.kind,
                "metadata": {"name": id.name, "labels": {"app.kubernetes.io/managed-by": "lintel"}},
                "webhooks": Vec::from_iter(groups.iter().filter_map(webhook)),
            })
        })
    }

    /// `None` if the policies have no rule for it.
    fn webhook(
        &self,
        phase: Phase,
        (own, failure_policy): (Option<&str>, FailurePolicy),
        policies: &[&Policy],
        catalog: &Catalog,
        ca_bundle: &str,
    ) -> Option<Value> {
        let rules = Some(Rules::of(policies, phase, catalog).listed()).filter(|rules| !rules.is_empty())?;
        let mut path = server::path(phase, Some(failure_policy));
        let (verb, mode) = path.trim_start_matches('/').split_once('/')?;
        let mut name = format!("{verb}.{}.svc-{mode}", self.release);
        if let Some(key) = own {
            name += &format!("-finegrained-{}", key.replace('/', "-"));
            path += &format!("/finegrained/{key}");
        }
        let timeouts = policies.iter().filter_map(|policy| policy.webhook.timeout_seconds);
        let mut webhook = json!({
            "name": name,
            "clientConfig": {"url": format!("{}{path}", self.url.trim_end_matches('/')), "caBundle": BASE64_STANDARD.encode(ca_bundle)},
            "rules": rules,
            "failurePolicy": format!("{failure_policy:?}"),
            "matchPolicy": "Equivalent",
            "matchConditions": Vec::from_iter(policies.iter().flat_map(|policy| &policy.webhook.match_conditions)),
            "namespaceSelector": {"matchExpressions": [
                {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", self.namespace]},
            ]},
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": timeouts.fold(DEFAULT_TIMEOUT_SECONDS, i64::max),
            "admissionReviewVersions": ["v1"],
        });
        if phase == Phase::Mutate {
            webhook.as_object_mut()?.insert("reinvocationPolicy".into(), "IfNeeded".into());
        }
        Some(webhook)
    }

    /// Brings the configurations in line with the policies and the kinds that are served now.
    pub async fn register(&self, cluster: &Cluster, set: &PolicySet, ca_bundle: &str) -> Result<(), Error> {
        for configuration in self.configurations(set, &*cluster.discover().await?, ca_bundle) {
            cluster.apply(&configuration).await?;
        }
        Ok(())
    }

    pub async fn unregister(&self, cluster: &Cluster) -> Result<(), Error> {
        for phase in [Phase::Mutate, Phase::Validate] {
            cluster.delete(&self.id(phase), Value::Null).await?;
        }
        Ok(())
    }
}
