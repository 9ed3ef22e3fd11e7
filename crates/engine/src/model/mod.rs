//! Each dialect's documents, and their compilation into the rules that the engine runs.
//!
//! Whatever can be refused is refused here, with its place in the document.

mod id;
mod kind;
mod reads;
mod rule;
pub mod schedule;
mod selection;
mod semantics;
mod set;

use lintel_object::{Fields, ObjectId, json};
use serde::Deserialize;
use serde_json::Value;

pub use self::id::PolicyId;
pub use self::kind::{PolicyKind, Scope};
pub use self::reads::RequestParts;
pub use self::rule::*;
pub use self::selection::{Filter, Filters, Operation, Subject};
pub use self::semantics::*;
pub use self::set::{Phase, PolicySet};
pub use crate::dialect::classic::exception::Exception;
use crate::dialect::{cel, ocm};

#[derive(Debug)]
pub struct Policy {
    pub id: PolicyId,
    /// Of its document.
    pub api_version: String,
    pub kind: String,
    pub dialect: Dialect,
    pub name: String,
    /// The namespace that it is confined to.
    pub namespace: Option<String>,
    /// `name`, or `namespace/name`. Outside `kyverno.io`, the kind and a colon come before the
    /// name, so no two policies in a set share a key.
    pub key: String,
    /// Empty for a policy from a file.
    pub uid: String,
    /// It stands in for a stored policy that does not compile.
    pub is_broken: bool,
    /// Differs between two versions of a policy that may behave differently.
    pub digest: u64,
    pub rules: Vec<Rule>,
    pub admission: bool,
    pub background: bool,
    /// It is for JSON of any shape, and for no Kubernetes object.
    pub is_for_json_payloads: bool,
    /// Stop after the first rule that passes or fails.
    pub applies_one_rule: bool,
    pub emits_warnings: bool,
    pub webhook: WebhookSettings,
    pub report: ReportSettings,
    /// The whole of a ConfigurationPolicy. Its `rules` are only its part in admission.
    pub configuration: Option<std::sync::Arc<ocm::ConfigurationPolicy>>,
}

/// Where the stored policy of Kyverno's with this key is.
pub fn id_of(key: &str) -> ObjectId {
    let (namespace, rest) = key.split_once('/').unwrap_or(("", key));
    match rest.split_once(':') {
        Some((kind, name)) => ObjectId::new(cel::STORED_VERSION, kind, namespace, name),
        None => ObjectId::new(
            "kyverno.io/v1",
            if namespace.is_empty() {
                "ClusterPolicy"
            } else {
                "Policy"
            },
            namespace,
            rest,
        ),
    }
}

impl Policy {
    /// A policy with no rules yet, and every setting at its default.
    pub(crate) fn new(id: PolicyId, document: &Value) -> Self {
        Self {
            api_version: document.api_version().into(),
            kind: id.kind().name().into(),
            dialect: id.kind().dialect(),
            name: id.name().into(),
            namespace: id.namespace().map(str::to_owned),
            key: id.storage_key().into(),
            uid: document.uid().into(),
            is_broken: false,
            digest: crate::dialect::digest(document),
            rules: Vec::new(),
            admission: true,
            background: true,
            is_for_json_payloads: false,
            applies_one_rule: false,
            emits_warnings: false,
            webhook: WebhookSettings::default(),
            report: ReportSettings::of(document),
            configuration: None,
            id,
        }
    }

    pub fn semantics(&self) -> &'static Semantics {
        self.id.kind().dialect().semantics()
    }

    /// `name`, or `namespace/name`, as reports and tests know it.
    pub fn title(&self) -> String {
        self.key.replacen(&format!("{}:", self.kind), "", 1)
    }
}

impl Dialect {
    /// Whether a policy is one whole to its author, with no named rules.
    pub fn is_cel(self) -> bool {
        matches!(self, Self::Cel | Self::Native)
    }
}

/// How the API server is to call lintel for a policy.
#[derive(Debug, Default)]
pub struct WebhookSettings {
    pub failure_policy: FailurePolicy,
    pub timeout_seconds: Option<i64>,
    /// CEL conditions that the API server evaluates. A policy that has some gets a webhook of its
    /// own.
    pub match_conditions: Vec<Value>,
    /// The same for a scan, if a stored object is all that they need.
    pub scan_conditions: Option<Vec<cel::Predicate>>,
    /// For a kind in CEL: its `matchConstraints` and `matchConditions` as written, which the API
    /// server may check first.
    pub narrowing: Value,
}

impl WebhookSettings {
    /// Which of the two shared webhooks calls the policy, if one does. A pause has no say in this,
    /// so that no policy is between two webhooks when it ends.
    pub fn shared(&self) -> Option<FailurePolicy> {
        self.match_conditions
            .is_empty()
            .then_some(self.failure_policy)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum FailurePolicy {
    Ignore,
    #[default]
    Fail,
}

/// What a report says about a policy's results.
#[derive(Debug, Default)]
pub struct ReportSettings {
    pub category: String,
    pub severity: String,
    /// Failures count as warnings.
    pub unscored: bool,
    /// Its results go into no report in a cluster.
    pub is_disabled: bool,
    /// It notes its mutations on the objects themselves.
    pub records_mutations: bool,
}

pub(crate) const NO_REPORTS: &str = "reports.kyverno.io/disabled";

impl ReportSettings {
    pub fn of(document: &Value) -> Self {
        let annotation = |key: &str| {
            document
                .at(&["metadata", "annotations"])
                .get(key)
                .map(json::format_like_go)
        };
        let kyvernos = |name: &str| {
            annotation(&format!("policies.kyverno.io/{name}"))
                .unwrap_or_default()
                .into_owned()
        };
        let is_known = |severity: &String| {
            ["critical", "high", "medium", "low", "info"].contains(&severity.as_str())
        };
        Self {
            category: kyvernos("category"),
            severity: Some(kyvernos("severity"))
                .filter(is_known)
                .unwrap_or_default(),
            unscored: kyvernos("scored") == "false",
            is_disabled: document.labels().get(NO_REPORTS).is_some(),
            records_mutations: annotation("lintel.dev/record-mutations")
                .is_some_and(|it| it == "true"),
        }
    }
}
