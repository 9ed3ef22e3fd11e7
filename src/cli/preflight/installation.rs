//! How Kyverno is set up, and what it has made for the API server.

use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::{ACCOUNTS, KEPT_ACCOUNT, Preflight, Topic};
use crate::config::settings::{Features, Settings};

/// Kyverno's flags, each with its default, and the value of lintel's chart that does the same, if
/// there is one.
const FLAGS: [(&str, &str, &str); 19] = [
    (
        "admissionReports",
        "true",
        "features.admissionReports.enabled",
    ),
    ("backgroundScan", "true", "features.backgroundScan.enabled"),
    (
        "backgroundScanInterval",
        "1h",
        "features.backgroundScan.backgroundScanInterval",
    ),
    (
        "enablePolicyException",
        "false",
        "features.policyExceptions.enabled",
    ),
    (
        "exceptionNamespace",
        "",
        "features.policyExceptions.namespace",
    ),
    (
        "forceFailurePolicyIgnore",
        "false",
        "features.forceFailurePolicyIgnore.enabled",
    ),
    (
        "omitEvents",
        "PolicyApplied,PolicySkipped",
        "features.omitEvents.eventTypes",
    ),
    ("openreportsEnabled", "false", "openreports.enabled"),
    ("policyReports", "true", "features.policyReports.enabled"),
    (
        "protectManagedResources",
        "false",
        "features.protectManagedResources.enabled",
    ),
    (
        "skipResourceFilters",
        "true",
        "features.backgroundScan.skipResourceFilters",
    ),
    ("allowedResults", "pass,fail,error,warn,skip", ""),
    ("autoUpdateWebhooks", "true", ""),
    ("dumpPayload", "false", ""),
    (
        "enableReporting",
        "validate,mutate,mutateExisting,imageVerify,generate",
        "",
    ),
    ("enableTracing", "false", ""),
    ("imagePullSecrets", "", ""),
    ("otelConfig", "prometheus", ""),
    ("webhookTimeout", "10", ""),
];

fn words(list: &str) -> Vec<&str> {
    let mut words: Vec<_> = list.split(',').collect();
    words.sort_unstable();
    words
}

impl Preflight {
    /// Gives the settings that lintel would have, with the values that this tells the operator to
    /// set.
    pub(super) async fn settings(&mut self, config_map: &Value) -> anyhow::Result<Settings> {
        let deployments = self.all("apps/v1", "Deployment", &self.namespace).await?;
        let containers = deployments
            .iter()
            .flat_map(|it| it.list(&["spec", "template", "spec", "containers"]));
        let arguments = containers
            .flat_map(|container| container.list(&["args"]))
            .map(|it| it.text(&[]).trim_start_matches('-'));
        let given: Vec<_> = arguments
            .map(|argument| argument.split_once('=').unwrap_or((argument, "true")))
            .collect();
        let flag = |name: &str| {
            given
                .iter()
                .find(|(flag, _)| *flag == name)
                .map(|(_, value)| *value)
        };
        for (name, default, value) in FLAGS {
            let Some(written) = flag(name).filter(|written| words(written) != words(default))
            else {
                continue;
            };
            let advice = if value.is_empty() {
                "lintel has no such setting".into()
            } else {
                format!("set {value} to the same")
            };
            self.note(Topic::Setting, false, format!("--{name}={written}"), advice);
        }

        let exception_namespace = flag("exceptionNamespace")
            .filter(|it| !it.is_empty() && flag("enablePolicyException") == Some("true"));
        let features = Features {
            exception_namespace: exception_namespace.map(str::to_owned),
            ..Features::default()
        };
        let (settings, faults) = Settings::from_config_maps(features, config_map, &Value::Null);
        for fault in faults.iter() {
            self.note(
                Topic::Setting,
                false,
                ObjectId::from_object(config_map),
                fault,
            );
        }
        self.note_accounts(
            ObjectId::from_object(config_map),
            config_map.text(&["data", "excludeUsernames"]),
        );
        self.note_accounts(
            ObjectId::from_object(config_map),
            config_map.text(&["data", "matchConditions"]),
        );
        Ok(settings)
    }

    /// For text that tells requesters apart.
    pub(super) fn note_accounts(&mut self, subject: ObjectId, text: &str) {
        let kept = self.account(KEPT_ACCOUNT);
        let named = ACCOUNTS
            .map(|it| self.account(it))
            .into_iter()
            .filter(|account| text.contains(account));
        for account in named.filter(|_| !text.contains(&kept)) {
            self.note(
                Topic::Account,
                false,
                &subject,
                format!("it names {account}, but lintel does everything as {kept}"),
            );
        }
    }

    pub(super) async fn native_policies(&mut self) -> anyhow::Result<()> {
        for kind in ["ValidatingAdmissionPolicy", "MutatingAdmissionPolicy"] {
            for policy in self.all("admissionregistration.k8s.io/*", kind, "").await? {
                if policy.labels().text(&["app.kubernetes.io/managed-by"]) == "kyverno" {
                    let advice = "it would no longer follow its policy; delete it and its binding once lintel runs";
                    self.note(
                        Topic::NativePolicy,
                        false,
                        ObjectId::from_object(&policy),
                        advice,
                    );
                }
            }
        }
        Ok(())
    }
}
