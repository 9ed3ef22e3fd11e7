//! Renders one webhook, with the selectors and match conditions that webhooks have in common.

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhook, RuleWithOperations, ServiceReference, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use lintel_engine::model::{FailurePolicy, Phase, Policy};
use lintel_object::selector::NAMESPACE_NAME_LABEL;
use lintel_object::{Fields, json};
use serde::Serialize;
use serde_json::{Value, json};

use super::{ConfigBuilder, Endpoint};
use crate::admission::policy_sync;

pub const DEFAULT_TIMEOUT_SECONDS: i64 = 10;
/// The longest that a hanging lintel in shadow mode can delay a request.
const SHADOW_TIMEOUT_SECONDS: i64 = 2;
/// The API groups of lintel's own access reviews, events and reports. It needs some of these
/// requests in order to start.
const BOOKKEEPING_GROUPS: [&str; 5] = [
    "authentication.k8s.io",
    "authorization.k8s.io",
    "events.k8s.io",
    "openreports.io",
    "wgpolicyk8s.io",
];

/// The API groups of Nodes and CertificateSigningRequests, which a node needs to join a cluster.
const BOOTSTRAP_GROUPS: [&str; 2] = ["", "certificates.k8s.io"];
const IS_NOT_BOOTSTRAP: &str = "!([request.resource.group, request.resource.resource] in \
    [['', 'nodes'], ['certificates.k8s.io', 'certificatesigningrequests']])";

/// The parts in which webhooks differ.
pub struct WebhookSpec {
    pub name: String,
    pub path: String,
    /// The declared failure policy. A pause or a flag may override it.
    pub failure_policy: FailurePolicy,
    pub rules: Option<Vec<RuleWithOperations>>,
    pub filters: RequestFilters,
    pub timeout_seconds: i64,
    /// Whether the API server calls the webhook again after another one has changed the object.
    pub is_reinvoked: bool,
}

impl WebhookSpec {
    /// Returns a webhook with the default timeout, and with no rules or filters yet.
    pub fn new(name: String, path: &str, failure_policy: FailurePolicy) -> Self {
        Self {
            name,
            path: path.into(),
            failure_policy,
            rules: None,
            filters: RequestFilters::default(),
            timeout_seconds: DEFAULT_TIMEOUT_SECONDS,
            is_reinvoked: false,
        }
    }
}

/// The fields of a webhook that can hold text from a policy or from the settings.
///
/// They stay JSON and reach the API server unchanged. If one is malformed, the API server refuses
/// it, and `dry_run.rs` finds the one policy to leave out.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestFilters {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_policy: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_selector: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_conditions: Option<Vec<Value>>,
}

/// Returns the word for a phase in webhook names.
pub fn phase_name(phase: Phase) -> &'static str {
    if phase == Phase::Mutate {
        "mutate"
    } else {
        "validate"
    }
}

/// Returns the ending for a failure policy in webhook names.
pub fn failure_policy_suffix(failure_policy: FailurePolicy) -> &'static str {
    match failure_policy {
        FailurePolicy::Ignore => "-ignore",
        FailurePolicy::Fail => "-fail",
    }
}

/// Returns one of lintel's own match conditions.
pub fn match_condition(name: &str, expression: String) -> Value {
    json!(MatchCondition {
        name: format!("lintel.dev/{name}"),
        expression
    })
}

pub fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| (*item).to_owned()).collect()
}

fn namespace_requirement(operator: &str, namespaces: &[&str]) -> Value {
    json!(LabelSelectorRequirement {
        key: NAMESPACE_NAME_LABEL.into(),
        operator: operator.into(),
        values: Some(strings(namespaces)),
    })
}

/// Replaces the `matchExpressions` of a label selector.
pub fn set_requirements(selector: &mut Value, requirements: Vec<Value>) {
    selector
        .map_mut(&[])
        .insert("matchExpressions".into(), requirements.into());
}

/// Whether any rule covers one of the API groups.
fn covers_any_group(rules: &[RuleWithOperations], groups: &[&str]) -> bool {
    rules
        .iter()
        .flat_map(|rule| rule.api_groups.iter().flatten())
        .any(|group| group == "*" || groups.contains(&group.as_str()))
}

impl ConfigBuilder<'_> {
    /// Returns a webhook as JSON, for either kind of configuration.
    pub(super) fn render(&self, mut spec: WebhookSpec) -> Value {
        let (failure_policy, timeout_seconds) = if self.settings.features.is_shadow {
            (FailurePolicy::Ignore, SHADOW_TIMEOUT_SECONDS)
        } else {
            let failure_policy = self.settings.effective_failure_policy(spec.failure_policy);
            (failure_policy, spec.timeout_seconds)
        };

        if self.settings.features.excludes_bootstrap_resources
            && failure_policy == FailurePolicy::Fail
            && covers_any_group(spec.rules.as_deref().unwrap_or_default(), &BOOTSTRAP_GROUPS)
        {
            let conditions = spec.filters.match_conditions.get_or_insert_default();
            conditions.push(match_condition("not-bootstrap", IS_NOT_BOOTSTRAP.into()));
        }

        // A ValidatingWebhook has the same fields except for `reinvocationPolicy`.
        let mut webhook = json!(MutatingWebhook {
            name: spec.name,
            client_config: self.client_config(&spec.path),
            failure_policy: Some(format!("{failure_policy:?}")),
            match_policy: Some("Equivalent".into()),
            side_effects: "NoneOnDryRun".into(),
            timeout_seconds: i32::try_from(timeout_seconds).ok(),
            admission_review_versions: strings(&["v1"]),
            reinvocation_policy: spec.is_reinvoked.then(|| "IfNeeded".into()),
            rules: spec.rules,
            ..MutatingWebhook::default()
        });
        json::overlay(&mut webhook, &json!(spec.filters));
        webhook
    }

    fn client_config(&self, path: &str) -> WebhookClientConfig {
        let mut config = WebhookClientConfig {
            ca_bundle: Some(ByteString(self.ca_bundle.into())),
            ..WebhookClientConfig::default()
        };
        match self.endpoint {
            Endpoint::Url(url) => config.url = Some(format!("{}{path}", url.trim_end_matches('/'))),
            Endpoint::Service(port) => {
                config.service = Some(ServiceReference {
                    namespace: self.installation.namespace.clone(),
                    name: self.installation.service_name(),
                    port: Some(i32::from(*port)),
                    path: Some(path.into()),
                });
            }
        }
        config
    }

    pub(super) fn webhook_name(&self, prefix: &str, suffix: &str) -> String {
        format!("{prefix}.{}.svc{suffix}", self.installation.release)
    }

    /// Returns the path prefix that names the newest of the policies. A replica does not answer on
    /// that path until it has loaded that version. Policies from files need no prefix.
    pub(super) fn version_prefix(&self, policies: &[&Policy]) -> String {
        policies
            .iter()
            .filter_map(|policy| self.stored.get(policy.uid.as_str()))
            .max_by_key(|stored| stored.compiled_at)
            .map(|newest| policy_sync::prefix(newest))
            .unwrap_or_default()
    }

    /// Returns the `namespaceSelector` for a cluster-wide webhook.
    ///
    /// It always excludes lintel's own namespace, so that no policy can block lintel's repair. It
    /// also excludes `kube-system`, unless the settings have a selector of their own.
    pub(super) fn namespace_selector(&self) -> Value {
        let mut selector = match self.settings.webhook_selectors.get("namespaceSelector") {
            Some(configured) => configured.clone(),
            None => json!({"matchExpressions": [namespace_requirement("NotIn", &["kube-system"])]}),
        };
        let mut requirements = selector.list(&["matchExpressions"]).to_vec();
        let not_own = namespace_requirement("NotIn", &[&self.installation.namespace]);
        if !requirements.contains(&not_own) {
            requirements.push(not_own);
        }
        set_requirements(&mut selector, requirements);
        selector
    }

    /// Returns [`Self::namespace_selector`], limited to `namespaces` unless that is empty.
    pub(super) fn namespace_selector_for(&self, namespaces: &[&str]) -> Value {
        let mut selector = self.namespace_selector();
        if !namespaces.is_empty() {
            let mut requirements = selector.list(&["matchExpressions"]).to_vec();
            requirements.push(namespace_requirement("In", namespaces));
            set_requirements(&mut selector, requirements);
        }
        selector
    }

    /// Returns the `objectSelector` from the settings, or null.
    pub(super) fn object_selector(&self) -> Value {
        let configured = self.settings.webhook_selectors.get("objectSelector");
        configured.cloned().unwrap_or_default()
    }

    /// Returns the match conditions that keep `rules` from blocking lintel's own start or
    /// uninstallation while it is down.
    pub(super) fn self_exemptions(&self, rules: &[RuleWithOperations]) -> Vec<Value> {
        let mut conditions = Vec::new();
        let mut exempt = |name, groups: &[&str], test: String| {
            if covers_any_group(rules, groups) {
                let groups = json!(groups);
                let expression = format!("!(request.resource.group in {groups} && {test})");
                conditions.push(match_condition(name, expression));
            }
        };

        let username = json!(self.username);
        let is_own_request = format!("request.userInfo.?username.orValue('') == {username}");
        exempt("not-bookkeeping", &BOOKKEEPING_GROUPS, is_own_request);

        let role_prefix = json!(format!("{}:", self.installation.release));
        let deletes_own_role = format!(
            "request.operation == 'DELETE' && request.?name.orValue('').startsWith({role_prefix}) \
             && request.resource.resource.startsWith('cluster')"
        );
        exempt(
            "not-uninstall",
            &["rbac.authorization.k8s.io"],
            deletes_own_role,
        );

        conditions
    }
}
