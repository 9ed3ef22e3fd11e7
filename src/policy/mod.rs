//! Each dialect's documents, and their compilation into the rules that the engine runs.
//!
//! Whatever can be refused is refused here, with its place in the document.

pub mod cel;
pub mod configuration;
pub mod defaults;
pub mod finalizer;
pub mod kyverno;
mod moves;
mod reads;
mod rule;
pub mod schedule;
mod selection;
mod set;
pub mod size;

use serde::Deserialize;
use serde_json::Value;

pub use self::kyverno::exception::Exception;
pub use self::moves::Moves;
pub use self::reads::RequestParts;
pub use self::rule::*;
pub use self::selection::{Filter, Filters, Operation, Subject};
pub use self::set::{Phase, PolicySet};
use crate::object::kinds::Gvk;
use crate::object::{FieldError, FieldPath, Fields, ObjectId, closest, json};

#[derive(Debug)]
pub struct Policy {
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
    pub judges_payloads: bool,
    /// Stop after the first rule that passes or fails.
    pub applies_one_rule: bool,
    pub emits_warnings: bool,
    pub webhook: Webhook,
    pub report: Report,
    /// The whole of a ConfigurationPolicy. Its `rules` are only its part in admission.
    pub configuration: Option<std::sync::Arc<configuration::ConfigurationPolicy>>,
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
    /// `name`, or `namespace/name`, as reports and tests know it.
    pub fn title(&self) -> String {
        self.key.replacen(&format!("{}:", self.kind), "", 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// `kyverno.io`.
    Kyverno,
    Configuration,
    /// `policies.kyverno.io`.
    Cel,
    /// Kubernetes' own admission policies.
    Native,
}

impl Dialect {
    /// Whether a policy is one whole to its author, with no named rules.
    pub fn is_cel(self) -> bool {
        matches!(self, Self::Cel | Self::Native)
    }
}

/// How the API server is to call lintel for a policy.
#[derive(Debug, Default)]
pub struct Webhook {
    pub failure_policy: FailurePolicy,
    pub timeout_seconds: Option<i64>,
    /// CEL conditions that the API server evaluates. A policy that has some gets a webhook of its
    /// own.
    pub match_conditions: Vec<Value>,
    /// The same for a scan, if a stored object is all that they need.
    pub scan_conditions: Option<Vec<cel::Test>>,
    /// For a kind in CEL: its `matchConstraints` and `matchConditions` as written, which the API
    /// server may check first.
    pub narrowing: Value,
}

impl Webhook {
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
pub struct Report {
    pub category: String,
    pub severity: String,
    /// Failures count as warnings.
    pub unscored: bool,
    /// Its results go into no report in a cluster.
    pub is_off: bool,
    /// It notes its mutations on the objects themselves.
    pub records_mutations: bool,
}

const NO_REPORTS: &str = "reports.kyverno.io/disabled";

impl Report {
    pub fn of(document: &Value) -> Self {
        let annotation = |key: &str| {
            document
                .at(&["metadata", "annotations"])
                .get(key)
                .map(json::printed)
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
            is_off: document.labels().get(NO_REPORTS).is_some(),
            records_mutations: annotation("lintel.dev/record-mutations")
                .is_some_and(|it| it == "true"),
        }
    }
}

pub enum Document {
    Policy(Policy),
    Exception(Exception),
    Binding(cel::native::Binding),
}

/// Kinds that hold policy, and that lintel cannot run.
const UNSUPPORTED: [&str; 6] = [
    "CleanupPolicy",
    "ClusterCleanupPolicy",
    "ImageValidatingPolicy",
    "NamespacedImageValidatingPolicy",
    "Policy",
    "PolicyException",
];
const SUPPORTED: [(&str, &[&str]); 4] = [
    ("ClusterPolicy", &["kyverno.io/v1", "kyverno.io/v2beta1"]),
    ("Policy", &["kyverno.io/v1", "kyverno.io/v2beta1"]),
    (
        "PolicyException",
        &["kyverno.io/v2", "kyverno.io/v2beta1", "kyverno.io/v2alpha1"],
    ),
    (
        "ConfigurationPolicy",
        &["policy.open-cluster-management.io/v1"],
    ),
];
const CEL_VERSIONS: &[&str] = &[
    "policies.kyverno.io/v1",
    "policies.kyverno.io/v1beta1",
    "policies.kyverno.io/v1alpha1",
];
const NATIVE_VERSIONS: &[&str] = &[
    "admissionregistration.k8s.io/v1",
    "admissionregistration.k8s.io/v1beta1",
    "admissionregistration.k8s.io/v1alpha1",
];
/// The kinds of `policies.kyverno.io`.
pub const CEL_KINDS: [&str; 9] = [
    "ValidatingPolicy",
    "MutatingPolicy",
    "GeneratingPolicy",
    "DeletingPolicy",
    "NamespacedValidatingPolicy",
    "NamespacedMutatingPolicy",
    "NamespacedGeneratingPolicy",
    "NamespacedDeletingPolicy",
    "PolicyException",
];
pub const NATIVE_KINDS: [&str; 4] = [
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
];

/// The kinds of `kyverno.io` that lintel runs.
pub const CLASSIC_KINDS: [&str; 6] = [
    "ClusterPolicy",
    "Policy",
    "PolicyException",
    "GlobalContextEntry",
    "CleanupPolicy",
    "ClusterCleanupPolicy",
];
/// How the names of Kyverno's kinds end that hold no policy.
pub const NOT_POLICIES: [&str; 2] = ["Report", "Request"];

/// Whether a kind is one of Kyverno's that holds policy, today's or a later one, and that lintel
/// does not run.
pub fn is_unsupported(group: &str, kind: &str) -> bool {
    let supported: &[&str] = match group {
        "kyverno.io" => &CLASSIC_KINDS,
        cel::GROUP => &CEL_KINDS,
        _ => return false,
    };
    !supported.contains(&kind) && !NOT_POLICIES.iter().any(|ending| kind.ends_with(ending))
}

/// Refuses a document of such a kind.
pub fn check_supported(document: &Value) -> Result<(), FieldError> {
    let Gvk { group, kind, .. } = Gvk::of(document);
    match is_unsupported(group, kind) {
        true => Err(unsupported(
            &FieldPath::of(&["kind"]),
            &format!("{kind} of {group}"),
        )),
        false => Ok(()),
    }
}

/// `None` for a document that is not meant as a policy. A near miss is an error, not something to
/// pass over.
pub fn compile(document: &Value) -> Result<Option<Document>, FieldError> {
    let (api_version, kind) = (document.api_version(), document.kind());
    let (group, at) = (Gvk::of(document).group, FieldPath::of(&["kind"]));
    let versions = match SUPPORTED.iter().find(|(known, _)| *known == kind) {
        older if CEL_KINDS.contains(&kind) && (older.is_none() || group == cel::GROUP) => {
            CEL_VERSIONS
        }
        None if NATIVE_KINDS.contains(&kind) => NATIVE_VERSIONS,
        older => older.map_or(&[][..], |(_, versions)| versions),
    };
    if versions.contains(&api_version) {
        return Ok(Some(match kind {
            "PolicyException" if group == cel::GROUP => {
                Document::Exception(cel::exception(document)?)
            }
            _ if group == cel::GROUP => Document::Policy(cel::compile(document)?),
            _ if kind.ends_with("Binding") => {
                Document::Binding(cel::native::Binding::compile(document)?)
            }
            _ if NATIVE_KINDS.contains(&kind) => {
                Document::Policy(cel::native::compile(document, &[])?)
            }
            "PolicyException" => Document::Exception(Exception::compile(document)?),
            "ConfigurationPolicy" => Document::Policy(configuration::compile(document)?),
            _ => Document::Policy(kyverno::compile(document)?),
        }));
    }
    let kinds = [
        &SUPPORTED.map(|(kind, _)| kind)[..],
        &CEL_KINDS,
        &NATIVE_KINDS,
    ]
    .concat();
    let is_policy_group = [
        "kyverno.io",
        "policies.kyverno.io",
        "admissionregistration.k8s.io",
        "policy.open-cluster-management.io",
    ]
    .contains(&group);
    if closest(api_version, versions.iter().copied()).is_some()
        || is_policy_group && [CEL_VERSIONS, NATIVE_VERSIONS].contains(&versions)
        || api_version.is_empty() && !versions.is_empty()
    {
        Err(FieldError::unknown(
            &FieldPath::of(&["apiVersion"]),
            "apiVersion",
            api_version,
            versions,
        ))
    } else if is_policy_group && UNSUPPORTED.contains(&kind) {
        Err(unsupported(&at, &format!("{kind} of {group}")))
    } else if is_policy_group && (kind.is_empty() || closest(kind, kinds.iter().copied()).is_some())
    {
        Err(FieldError::unknown(&at, "kind", kind, &kinds))
    } else {
        check_supported(document).map(|()| None)
    }
}

/// For a document that is known to be a policy of Kyverno's, in either dialect.
pub fn compile_kyvernos(document: &Value) -> Result<Policy, FieldError> {
    if Gvk::of(document).group == cel::GROUP {
        cel::compile(document)
    } else {
        kyverno::compile(document)
    }
}

pub fn compile_exception(document: &Value) -> Result<Exception, FieldError> {
    if Gvk::of(document).group == cel::GROUP {
        cel::exception(document)
    } else {
        Exception::compile(document)
    }
}

/// What stands in for a stored policy of Kyverno's that does not compile.
pub fn broken(document: &Value, fault: &FieldError) -> Policy {
    if Gvk::of(document).group == cel::GROUP {
        cel::broken(document, fault)
    } else {
        kyverno::broken(document, fault)
    }
}

pub fn digest(document: &Value) -> u64 {
    crate::object::digest((
        document.at(&["spec"]),
        document.at(&["metadata", "annotations"]),
        document.labels().get(NO_REPORTS),
    ))
}

fn unsupported(at: &FieldPath, what: &str) -> FieldError {
    FieldError::new(at, format!("lintel does not support {what}"))
        .help("leave this policy out, or run it with its own engine")
}

/// Fails with `message` at `at` if `is_wrong`.
fn refuse_if(is_wrong: bool, at: &FieldPath, message: &str) -> Result<(), FieldError> {
    if is_wrong {
        Err(FieldError::new(at, message))
    } else {
        Ok(())
    }
}

/// Compiles each item of the list at `at`.
fn each<'a, S, T>(
    specs: &'a [S],
    at: &FieldPath,
    compile: impl Fn(&'a S, &FieldPath) -> Result<T, FieldError>,
) -> Result<Vec<T>, FieldError> {
    specs
        .iter()
        .enumerate()
        .map(|(index, spec)| compile(spec, &at.index(index)))
        .collect()
}

/// What every policy document has around its `spec`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Envelope<S> {
    #[serde(rename = "apiVersion")]
    _api_version: String,
    #[serde(rename = "kind")]
    _kind: String,
    metadata: Metadata,
    spec: S,
    #[serde(rename = "status")]
    _status: Option<Value>,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    #[serde(default)]
    namespace: String,
}
