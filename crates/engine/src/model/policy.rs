//! A compiled policy, and the settings that all of its rules share.

use std::sync::Arc;

use lintel_expr::variables::Text;
use lintel_object::kinds::KindSelector;
use lintel_object::{FieldError, Fields, glob, json};
use serde::Deserialize;
use serde_json::Value;

use super::cel::Predicate;
use super::ocm::ConfigurationPolicy;
use super::{Phase, PolicyId, Rule, Semantics};

const REPORTS_DISABLED_LABEL: &str = "reports.kyverno.io/disabled";
const SEVERITIES: [&str; 5] = ["critical", "high", "medium", "low", "info"];

/// A policy of any kind, compiled.
#[derive(Debug)]
pub struct Policy {
    pub id: PolicyId,
    /// The `apiVersion` of its document.
    pub api_version: String,
    /// The namespace that it is confined to. A ConfigurationPolicy is stored in a namespace, but is
    /// confined to none.
    pub namespace: Option<String>,
    /// Empty for a policy from a file.
    pub uid: String,
    /// Whether this is a placeholder for a stored policy that does not compile. Its rules then give
    /// errors, so that `failurePolicy` decides.
    pub is_broken: bool,
    /// See [`digest`].
    pub digest: u64,
    pub rules: Vec<Rule>,
    /// The rule with which a MutatingPolicy changes existing objects when it is created or changed.
    /// No request triggers it, so it is not among `rules`.
    pub sweep_rule: Option<Rule>,
    /// Why Kyverno would refuse the policy when it is applied, although lintel can run it. It is no
    /// compile error, so that such a policy stays in force if it is already stored.
    pub apply_error: Option<FieldError>,
    /// What its author should hear about when the policy loads.
    pub warnings: Vec<FieldError>,
    /// Whether it is evaluated at admission.
    pub admission: bool,
    /// Whether it is evaluated in background scans.
    pub background: bool,
    /// Whether it validates arbitrary JSON instead of Kubernetes objects.
    pub is_for_json_payloads: bool,
    /// `applyRules: One`: evaluation stops after the first rule that passes or fails.
    pub applies_one_rule: bool,
    /// Whether its results are also returned as admission warnings.
    pub emits_warnings: bool,
    pub webhook: WebhookSettings,
    pub report: ReportSettings,
    /// The rest of a ConfigurationPolicy, whose `rules` cover only admission.
    pub configuration: Option<Arc<ConfigurationPolicy>>,
}

impl Policy {
    /// A policy with no rules yet, and every setting at its default.
    pub(crate) fn new(id: PolicyId, document: &Value) -> Self {
        Self {
            api_version: document.api_version().into(),
            namespace: id.namespace().map(str::to_owned),
            uid: document.uid().into(),
            is_broken: false,
            digest: digest(document),
            rules: Vec::new(),
            sweep_rule: None,
            apply_error: None,
            warnings: Vec::new(),
            admission: true,
            background: true,
            is_for_json_payloads: false,
            applies_one_rule: false,
            emits_warnings: false,
            webhook: WebhookSettings::default(),
            report: ReportSettings::from_document(document),
            configuration: None,
            id,
        }
    }

    pub fn semantics(&self) -> &'static Semantics {
        self.id.kind().dialect().semantics()
    }

    pub fn rules_with_sweep_rule(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().chain(&self.sweep_rule)
    }

    pub fn rule(&self, name: &str) -> Option<&Rule> {
        self.rules_with_sweep_rule().find(|rule| rule.name == name)
    }

    /// Whether one of its validate rules can deny a request.
    pub fn enforces(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.phase() == Phase::Validate && rule.may_deny())
    }

    /// Whether its validate rules can change the admission response. If not, they can be evaluated
    /// after the response has been sent.
    pub fn affects_response(&self) -> bool {
        self.emits_warnings || self.enforces()
    }

    /// The only namespace that a rule's `namespace` field can evaluate to. The result is empty if
    /// it can be any namespace.
    pub fn literal_namespace(&self, field: &Text) -> String {
        if let Some(namespace) = &self.namespace {
            return namespace.clone();
        }
        let pattern = field.with_placeholders("*");
        if glob::has_wildcard(&pattern) {
            String::new()
        } else {
            pattern
        }
    }

    /// The kinds whose objects it may change.
    pub fn mutated_kinds(&self) -> Vec<KindSelector> {
        self.rules.iter().flat_map(Rule::mutated_kinds).collect()
    }
}

/// A hash of the parts of a policy's document that affect its behaviour. A change of the status or
/// of other labels leaves it the same.
pub fn digest(document: &Value) -> u64 {
    lintel_object::digest((
        document.at(&["spec"]),
        document.at(&["metadata", "annotations"]),
        document.labels().get(REPORTS_DISABLED_LABEL),
    ))
}

/// How the API server should call lintel for a policy.
#[derive(Debug, Default)]
pub struct WebhookSettings {
    pub failure_policy: FailurePolicy,
    pub timeout_seconds: Option<i64>,
    /// CEL conditions that the API server evaluates. A policy that has any gets its own webhook.
    pub match_conditions: Vec<Value>,
    /// The match conditions, compiled for background scans. `None` if they read something that only
    /// an admission request has.
    pub scan_conditions: Option<Vec<Predicate>>,
    /// The fields of a `policies.kyverno.io` policy's `spec` that say which requests it needs, as
    /// written. They go into its webhook, so that the API server sends fewer requests.
    pub narrowing: Value,
}

impl WebhookSettings {
    /// Which of the two shared webhooks serves the policy, or `None` if it has its own.
    ///
    /// A pause does not change the answer, so no policy has to move between webhooks when the pause
    /// ends.
    pub fn shared(&self) -> Option<FailurePolicy> {
        if self.match_conditions.is_empty() {
            Some(self.failure_policy)
        } else {
            None
        }
    }
}

/// Whether a rule's error denies the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum FailurePolicy {
    Ignore,
    #[default]
    Fail,
}

/// How a policy's results are reported, from its annotations and labels.
#[derive(Debug, Default)]
pub struct ReportSettings {
    pub category: String,
    pub severity: String,
    /// Whether failures are reported as warnings.
    pub unscored: bool,
    /// Whether its results are left out of the cluster's PolicyReports.
    pub is_disabled: bool,
    /// Whether it records its mutations in an annotation of the mutated object.
    pub records_mutations: bool,
}

impl ReportSettings {
    pub(crate) fn from_document(document: &Value) -> Self {
        let annotations = document.at(&["metadata", "annotations"]);
        let annotation = |key: &str| match annotations.get(key) {
            Some(value) => json::format_like_go(value).into_owned(),
            None => String::new(),
        };

        let mut severity = annotation("policies.kyverno.io/severity");
        if !SEVERITIES.contains(&severity.as_str()) {
            severity.clear();
        }
        Self {
            category: annotation("policies.kyverno.io/category"),
            severity,
            unscored: annotation("policies.kyverno.io/scored") == "false",
            is_disabled: document.labels().get(REPORTS_DISABLED_LABEL).is_some(),
            records_mutations: annotation("lintel.dev/record-mutations") == "true",
        }
    }
}
