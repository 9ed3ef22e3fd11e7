//! The webhooks that do not depend on any policy: those that validate policies, the ttl label and
//! changes to generated objects.

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use lintel_engine::dialect::{self, KYVERNO_GROUPS, cel, classic};
use lintel_engine::model::{FailurePolicy, Phase, PolicyKind};
use lintel_object::ttl;
use serde_json::{Value, json};

use super::ConfigBuilder;
use super::webhook::{RequestFilters, WebhookSpec, match_condition, strings};
use crate::admission::server;

const POLICY_EXCEPTIONS: &str = "policyexceptions";
const GLOBAL_CONTEXT_ENTRIES: &str = "globalcontextentries";
const FINALIZER_POLICIES: &str = "finalizerpolicies";
/// DELETE is not among them, so a policy can be removed even while lintel is down.
const WRITES: [&str; 2] = ["CREATE", "UPDATE"];

const CEL_POLICY: &str = "cel-policy";
const POLICY: &str = "policy";
const CLEANUP: &str = "cleanup";
const CONFIGURATION_POLICY: &str = "configuration-policy";

/// A webhook configuration that validates documents when they are applied. They are divided among
/// configurations as in Kyverno.
struct ValidatedResources {
    /// The part of the configuration's name that tells it from the others.
    purpose: &'static str,
    group: &'static str,
    plurals: Vec<&'static str>,
}

/// Returns the purpose of the configuration that validates a kind, if lintel validates it.
fn validation_purpose(kind: PolicyKind) -> Option<&'static str> {
    match kind {
        PolicyKind::Classic(_) => Some(POLICY),
        PolicyKind::Cleanup(_) => Some(CLEANUP),
        PolicyKind::Validating(_)
        | PolicyKind::ImageValidating(_)
        | PolicyKind::Mutating(_)
        | PolicyKind::Generating(_)
        | PolicyKind::Deleting(_) => Some(CEL_POLICY),
        PolicyKind::Configuration(_) => Some(CONFIGURATION_POLICY),
        PolicyKind::NativeValidating(_) | PolicyKind::NativeMutating(_) => None,
    }
}

fn policy_plurals(purpose: &str) -> Vec<&'static str> {
    let mut plurals: Vec<_> = PolicyKind::all()
        .filter(|kind| validation_purpose(*kind) == Some(purpose))
        .map(PolicyKind::plural)
        .collect();
    // Stored configurations have the namespaced cleanup kind first.
    if purpose == CLEANUP {
        plurals.reverse();
    }
    plurals
}

fn validated_resources() -> [ValidatedResources; 8] {
    let resources = |purpose, group, plurals| ValidatedResources {
        purpose,
        group,
        plurals,
    };
    let policies = |purpose, group| resources(purpose, group, policy_plurals(purpose));
    [
        resources("cel-exception", cel::GROUP, vec![POLICY_EXCEPTIONS]),
        policies(CEL_POLICY, cel::GROUP),
        resources("exception", classic::GROUP, vec![POLICY_EXCEPTIONS]),
        resources(
            "global-context",
            classic::GROUP,
            vec![GLOBAL_CONTEXT_ENTRIES],
        ),
        policies(POLICY, classic::GROUP),
        policies(CLEANUP, classic::GROUP),
        resources("finalizer-policy", "lintel.dev", vec![FINALIZER_POLICIES]),
        policies(CONFIGURATION_POLICY, "policy.open-cluster-management.io"),
    ]
}

/// Returns the resources in Kyverno's two API groups that lintel supports, as `plural.group`.
fn supported_resources() -> Vec<String> {
    let lists = [
        (classic::GROUP, policy_plurals(POLICY)),
        (
            classic::GROUP,
            vec![POLICY_EXCEPTIONS, GLOBAL_CONTEXT_ENTRIES],
        ),
        (classic::GROUP, policy_plurals(CLEANUP)),
        (cel::GROUP, policy_plurals(CEL_POLICY)),
        (cel::GROUP, vec![POLICY_EXCEPTIONS]),
    ];
    let mut supported = Vec::new();
    for (group, plurals) in lists {
        supported.extend(plurals.iter().map(|plural| format!("{plural}.{group}")));
    }
    supported
}

/// Returns a rule for all versions and both scopes.
fn rule(groups: &[&str], plurals: &[&str], operations: &[&str]) -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(strings(groups)),
        api_versions: Some(strings(&["*"])),
        resources: Some(strings(plurals)),
        operations: Some(strings(operations)),
        scope: None,
    }
}

impl ConfigBuilder<'_> {
    pub(super) fn policy_validation_configs(&self) -> Vec<Value> {
        let mut configurations = Vec::new();
        for resources in validated_resources() {
            let mut webhooks = vec![self.validation_webhook(&resources)];
            if resources.purpose == CEL_POLICY {
                webhooks.push(self.unsupported_kinds_webhook());
            }
            configurations.push(self.validating_config(resources.purpose, webhooks));
        }
        configurations
    }

    fn validation_webhook(&self, resources: &ValidatedResources) -> Value {
        let name = match resources.purpose {
            POLICY | CEL_POLICY => self.webhook_name("validate-policy", ""),
            _ => self.webhook_name(&self.installation.service_name(), ""),
        };
        let failure_policy = match resources.purpose {
            // The finalizer of a ConfigurationPolicy must be removable while lintel is down, and
            // the policy's status reports any error in it.
            CONFIGURATION_POLICY => FailurePolicy::Ignore,
            _ => FailurePolicy::Fail,
        };
        self.render(WebhookSpec {
            rules: Some(vec![rule(&[resources.group], &resources.plurals, &WRITES)]),
            ..WebhookSpec::new(name, server::POLICY_PATH, failure_policy)
        })
    }

    /// Returns the webhook that refuses the Kyverno policy kinds that lintel does not run. It uses
    /// a wildcard, so it also covers CRDs that are installed later.
    fn unsupported_kinds_webhook(&self) -> Value {
        let supported = json!(supported_resources());
        let mut exemptions = vec![format!(
            "request.resource.resource + '.' + request.resource.group in {supported}"
        )];
        for ending in dialect::NOT_POLICIES {
            exemptions.push(format!("request.kind.kind.endsWith('{ending}')"));
        }
        let condition = match_condition("unsupported", format!("!({})", exemptions.join(" || ")));

        let name = self.webhook_name("validate-kind", "");
        self.render(WebhookSpec {
            rules: Some(vec![rule(&KYVERNO_GROUPS, &["*"], &WRITES)]),
            filters: RequestFilters {
                match_conditions: Some(vec![condition]),
                ..RequestFilters::default()
            },
            ..WebhookSpec::new(name, server::POLICY_PATH, FailurePolicy::Fail)
        })
    }

    /// Returns the webhook that warns about an invalid ttl label. It denies nothing.
    pub(super) fn ttl_webhook(&self) -> Value {
        let has_label = LabelSelector {
            match_expressions: Some(vec![LabelSelectorRequirement {
                key: ttl::LABEL.into(),
                operator: "Exists".into(),
                values: None,
            }]),
            match_labels: None,
        };
        let name = self.webhook_name("verify-ttl", "");
        self.render(WebhookSpec {
            rules: Some(vec![rule(&["*"], &["*"], &WRITES)]),
            filters: self.label_filters(&has_label),
            ..WebhookSpec::new(name, server::TTL_PATH, FailurePolicy::Ignore)
        })
    }

    /// Returns the webhook that keeps users from changing or deleting generated objects.
    pub(super) fn protection_webhook(&self) -> Value {
        let is_generated = LabelSelector {
            match_expressions: None,
            match_labels: Some([("app.kubernetes.io/managed-by".into(), "kyverno".into())].into()),
        };
        let name = self.webhook_name("protect", "");
        self.render(WebhookSpec {
            rules: Some(vec![rule(&["*"], &["*"], &["DELETE", "UPDATE"])]),
            filters: self.label_filters(&is_generated),
            ..WebhookSpec::new(name, server::PROTECT_PATH, FailurePolicy::Fail)
        })
    }

    fn label_filters(&self, object_selector: &LabelSelector) -> RequestFilters {
        RequestFilters {
            namespace_selector: Some(self.namespace_selector()),
            object_selector: Some(json!(object_selector)),
            ..RequestFilters::default()
        }
    }

    /// Returns a webhook with only the filters from the settings, to test those in a dry run.
    pub(super) fn settings_only_webhook(&self) -> Value {
        let name = self.webhook_name("validate", "");
        let path = server::shared_path(Phase::Validate, None);
        self.render(WebhookSpec {
            filters: RequestFilters {
                match_policy: None,
                namespace_selector: Some(self.namespace_selector()),
                object_selector: Some(self.object_selector()),
                match_conditions: Some(self.settings.match_conditions.clone()),
            },
            ..WebhookSpec::new(name, &path, FailurePolicy::Fail)
        })
    }
}
