//! Checks Kyverno's flags and ConfigMap, and the native admission policies that it generated.

use lintel_engine::dialect::native;
use lintel_engine::model::images::keys;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::{BACKGROUND_CONTROLLER, CONTROLLERS, Preflight, Severity, Topic};
use crate::config::settings::{Features, Settings};
use crate::images::ImageSettings;

/// A flag of Kyverno's controllers.
struct KyvernoFlag {
    name: &'static str,
    default: &'static str,
    /// The value in lintel's chart that has the same effect, if there is one.
    chart_value: Option<&'static str>,
}

const fn supported(
    name: &'static str,
    default: &'static str,
    chart_value: &'static str,
) -> KyvernoFlag {
    KyvernoFlag {
        name,
        default,
        chart_value: Some(chart_value),
    }
}

const fn unsupported(name: &'static str, default: &'static str) -> KyvernoFlag {
    KyvernoFlag {
        name,
        default,
        chart_value: None,
    }
}

const FLAGS: [KyvernoFlag; 36] = [
    supported(
        "admissionReports",
        "true",
        "features.admissionReports.enabled",
    ),
    supported("backgroundScan", "true", "features.backgroundScan.enabled"),
    supported(
        "backgroundScanInterval",
        "1h",
        "features.backgroundScan.backgroundScanInterval",
    ),
    supported(
        "enablePolicyException",
        "false",
        "features.policyExceptions.enabled",
    ),
    supported(
        "exceptionNamespace",
        "",
        "features.policyExceptions.namespace",
    ),
    supported(
        "forceFailurePolicyIgnore",
        "false",
        "features.forceFailurePolicyIgnore.enabled",
    ),
    supported(
        "omitEvents",
        "PolicyApplied,PolicySkipped",
        "features.omitEvents.eventTypes",
    ),
    supported("openreportsEnabled", "false", "openreports.enabled"),
    supported("policyReports", "true", "features.policyReports.enabled"),
    supported(
        "protectManagedResources",
        "false",
        "features.protectManagedResources.enabled",
    ),
    supported(
        "skipResourceFilters",
        "true",
        "features.backgroundScan.skipResourceFilters",
    ),
    supported(
        "allowHTTPInNamespacedPolicies",
        "false",
        "serviceCalls.fromPolicies",
    ),
    supported(
        "apiCallTimeout",
        "30s",
        "features.globalContext.apiCallTimeout",
    ),
    supported(
        "excludeBootstrapResources",
        "false",
        "features.excludeBootstrapResources.enabled",
    ),
    supported("httpAllowlist", "", "serviceCalls.httpAllowlist"),
    supported("httpBlocklist", "", "serviceCalls.httpBlocklist"),
    supported(
        "enableTracing",
        "false",
        "admissionController.tracing.enabled",
    ),
    supported("tracingAddress", "", "admissionController.tracing.address"),
    supported("tracingCreds", "", "admissionController.tracing.creds"),
    supported("tracingPort", "4317", "admissionController.tracing.port"),
    supported("imagePullSecrets", "", "existingImagePullSecrets"),
    supported(
        "allowInsecureRegistry",
        "false",
        "features.registryClient.allowInsecure",
    ),
    supported(
        "registryCredentialHelpers",
        "default,google,amazon,azure,github",
        "features.registryClient.credentialHelpers",
    ),
    supported(
        "imageVerifyCacheEnabled",
        "true",
        "features.imageVerifyCache.enabled",
    ),
    supported(
        "imageVerifyCacheMaxSize",
        "1000",
        "features.imageVerifyCache.maxSize",
    ),
    supported(
        "imageVerifyCacheTTLDuration",
        "60m",
        "features.imageVerifyCache.ttl",
    ),
    supported("enableTuf", "false", "features.tuf.enabled"),
    supported("tufMirror", "", "features.tuf.mirror"),
    supported("tufRoot", "", "features.tuf.root"),
    supported("tufRootRaw", "", "features.tuf.rootRaw"),
    unsupported("allowedResults", "pass,fail,error,warn,skip"),
    unsupported("autoUpdateWebhooks", "true"),
    unsupported("dumpPayload", "false"),
    unsupported(
        "enableReporting",
        "validate,mutate,mutateExisting,imageVerify,generate",
    ),
    unsupported("otelConfig", "prometheus"),
    unsupported("webhookTimeout", "10"),
];

impl Preflight {
    /// The command line's settings, with the pull Secrets that Kyverno has.
    pub(super) async fn image_settings(&self) -> anyhow::Result<ImageSettings> {
        let deployments = self.list("apps/v1", "Deployment", &self.namespace).await?;
        let list = flag_value(&deployments, "imagePullSecrets").unwrap_or_default();
        let names = list.split(',').map(str::trim);
        Ok(ImageSettings {
            namespace: self.namespace.clone(),
            pull_secrets: names
                .filter_map(|name| keys::secret_name(name, None).ok())
                .collect(),
            allows_insecure: flag_value(&deployments, "allowInsecureRegistry") == Some("true"),
            ..ImageSettings::for_command_line()?
        })
    }

    /// Reports each flag of Kyverno's that is not at its default, and errors in its ConfigMap.
    /// Returns the settings that lintel would have once the operator has followed the advice.
    pub(super) async fn check_settings(&mut self, config_map: &Value) -> anyhow::Result<Settings> {
        let deployments = self.list("apps/v1", "Deployment", &self.namespace).await?;
        for flag in FLAGS {
            let Some(value) = flag_value(&deployments, flag.name) else {
                continue;
            };
            if sorted_items(value) == sorted_items(flag.default) {
                continue;
            }
            let advice = match flag.chart_value {
                Some(chart_value) => format!("set {chart_value} to the same"),
                None => "lintel has no such setting".into(),
            };
            let subject = format!("--{}={value}", flag.name);
            self.add_finding(Topic::Setting, Severity::Note, subject, advice);
        }

        let mut features = Features::default();
        if flag_value(&deployments, "enablePolicyException") == Some("true") {
            features.exception_namespace = flag_value(&deployments, "exceptionNamespace")
                .filter(|namespace| !namespace.is_empty())
                .map(str::to_owned);
        }

        let id = ObjectId::from_object(config_map);
        let (settings, errors) = Settings::from_config_maps(features, config_map, &Value::Null);
        for error in errors {
            self.add_finding(Topic::Setting, Severity::Note, &id, error);
        }
        for key in ["excludeUsernames", "matchConditions"] {
            self.check_account_references(&id, config_map.text(&["data", key]));
        }
        Ok(settings)
    }

    /// Reports each of Kyverno's ServiceAccounts that `text` mentions, unless it also mentions the
    /// one that lintel runs as.
    pub(super) fn check_account_references(&mut self, subject: &ObjectId, text: &str) {
        let own_account = self.service_account(BACKGROUND_CONTROLLER);
        if text.contains(&own_account) {
            return;
        }
        for controller in CONTROLLERS {
            let account = self.service_account(controller);
            if text.contains(&account) {
                let message =
                    format!("it names {account}, but lintel does everything as {own_account}");
                self.add_finding(Topic::Account, Severity::Note, subject, message);
            }
        }
    }

    pub(super) async fn check_generated_native_policies(&mut self) -> anyhow::Result<()> {
        let advice = "it would no longer follow its policy; \
                      delete it and its binding once lintel runs";
        let any_version = "admissionregistration.k8s.io/*";
        for kind in native::kinds() {
            for policy in self.list(any_version, kind.name(), "").await? {
                if policy.labels().text(&["app.kubernetes.io/managed-by"]) == "kyverno" {
                    let id = ObjectId::from_object(&policy);
                    self.add_finding(Topic::NativePolicy, Severity::Note, id, advice);
                }
            }
        }
        Ok(())
    }
}

/// The value of a flag in the first container that has it. A flag without `=` is `true`.
fn flag_value<'a>(deployments: &'a [Value], name: &str) -> Option<&'a str> {
    deployments
        .iter()
        .flat_map(|deployment| deployment.list(&["spec", "template", "spec", "containers"]))
        .flat_map(|container| container.list(&["args"]))
        .find_map(|argument| {
            let argument = argument.text(&[]).trim_start_matches('-');
            let (flag, value) = argument.split_once('=').unwrap_or((argument, "true"));
            (flag == name).then_some(value)
        })
}

/// Splits a comma-separated list, for a comparison that ignores the order.
fn sorted_items(list: &str) -> Vec<&str> {
    let mut items: Vec<_> = list.split(',').collect();
    items.sort_unstable();
    items
}
