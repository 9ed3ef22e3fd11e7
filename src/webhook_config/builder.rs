//! Assembles the webhook configurations from their webhooks.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use lintel_engine::model::{Phase, Policy, PolicySet};
use lintel_object::ObjectId;
use serde_json::{Value, json};

use super::dry_run::DryRuns;
use super::plan::LeftOut;
use crate::config::installation::Installation;
use crate::config::settings::{Pause, Settings};
use crate::k8s::{Discovery, object_meta};
use crate::policies::Stored;

/// The address at which the API server reaches lintel.
#[derive(Clone)]
pub enum Endpoint {
    Url(String),
    /// A port of the chart's Service.
    Service(u16),
}

/// All inputs of the webhook configurations.
pub struct ConfigBuilder<'a> {
    pub installation: &'a Installation,
    pub endpoint: &'a Endpoint,
    pub set: &'a PolicySet,
    /// The policies of the set that come from the cluster, by UID.
    pub stored: HashMap<&'a str, &'a Stored>,
    pub settings: &'a Settings,
    pub discovery: &'a Discovery,
    pub ca_bundle: &'a str,
    /// The user that lintel authenticates as.
    pub username: &'a str,
    /// An owner reference, if any.
    pub owner: Option<&'a OwnerReference>,
    /// Whether policies come from the cluster, and so are validated when they are applied.
    pub validates_policies: bool,
}

impl<'a> ConfigBuilder<'a> {
    /// Returns the policies that take part in admission.
    pub(super) fn policies(&self) -> impl Iterator<Item = &'a Policy> + use<'a> {
        self.set
            .policies()
            .iter()
            .map(|policy| &**policy)
            .filter(|policy| policy.admission)
    }

    /// Returns the configurations that should exist, and the policies that got no webhook.
    pub(super) fn configurations(&self, dry_runs: &DryRuns) -> (Vec<Value>, LeftOut) {
        let features = &self.settings.features;
        let mutating = self.plan(Phase::Mutate, dry_runs);
        let mut validating = self.plan(Phase::Validate, dry_runs);

        let mut left_out = mutating.left_out;
        left_out.extend(validating.left_out);
        if self.settings.pause == Some(Pause::Off) {
            return (Vec::new(), left_out);
        }

        if features.protects_generated {
            validating.webhooks.push(self.protection_webhook());
        }
        let mut configurations = vec![
            self.mutating_config("resource", mutating.webhooks),
            self.validating_config("resource", validating.webhooks),
        ];
        if self.validates_policies && !features.is_shadow {
            configurations.extend(self.policy_validation_configs());
        }
        if self.validates_policies && features.honours_ttl {
            configurations.push(self.validating_config("ttl", vec![self.ttl_webhook()]));
        }
        if features.replaces_kyverno {
            // Tools for Kyverno look for these two by name. lintel needs no webhooks in them.
            configurations.push(self.mutating_config("policy", Vec::new()));
            configurations.push(self.mutating_config("verify", Vec::new()));
        }
        (configurations, left_out)
    }

    fn mutating_config(&self, purpose: &str, webhooks: Vec<Value>) -> Value {
        self.configuration(
            &self.installation.mutating_webhook_config(purpose),
            webhooks,
        )
    }

    pub(super) fn validating_config(&self, purpose: &str, webhooks: Vec<Value>) -> Value {
        self.configuration(
            &self.installation.validating_webhook_config(purpose),
            webhooks,
        )
    }

    fn configuration(&self, id: &ObjectId, webhooks: Vec<Value>) -> Value {
        let mut metadata = object_meta::managed_by_lintel(id, self.owner);
        metadata.annotations = Some(self.settings.webhook_annotations.clone());

        let labels = metadata.labels.get_or_insert_default();
        labels.extend(self.settings.webhook_labels.clone());
        // Kyverno deletes every configuration with this label when it is uninstalled, so the label
        // must be absent while the two run side by side.
        if self.settings.features.replaces_kyverno {
            labels.insert("webhook.kyverno.io/managed-by".into(), "kyverno".into());
        }

        json!({
            "apiVersion": id.api_version,
            "kind": id.kind,
            "metadata": metadata,
            "webhooks": webhooks,
        })
    }
}
