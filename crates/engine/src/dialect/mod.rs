//! Each dialect's documents, and their compilation into the model.

pub mod cel;
pub mod classic;
pub mod crd_defaults;
pub mod finalizer;
pub mod native;
pub mod ocm;
pub mod size;

use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields, closest};
use serde::Deserialize;
use serde_json::Value;

use crate::model::{Exception, NO_REPORTS, Policy};

pub enum Document {
    Policy(Policy),
    Exception(Exception),
    Binding(native::Binding),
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
    let Gvk { group, kind, .. } = Gvk::from_object(document);
    if is_unsupported(group, kind) {
        Err(unsupported(
            &FieldPath::from_keys(&["kind"]),
            &format!("{kind} of {group}"),
        ))
    } else {
        Ok(())
    }
}

/// `None` for a document that is not meant as a policy. A near miss is an error, not something to
/// pass over.
pub fn compile(document: &Value) -> Result<Option<Document>, FieldError> {
    let api_version = document.api_version();
    let kind = document.kind();
    let group = Gvk::from_object(document).group;
    let at = FieldPath::from_keys(&["kind"]);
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
                Document::Binding(native::Binding::compile(document)?)
            }
            _ if NATIVE_KINDS.contains(&kind) => Document::Policy(native::compile(document, &[])?),
            "PolicyException" => Document::Exception(Exception::compile(document)?),
            "ConfigurationPolicy" => Document::Policy(ocm::compile(document)?),
            _ => Document::Policy(classic::compile(document)?),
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
            &FieldPath::from_keys(&["apiVersion"]),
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
pub fn compile_kyverno_policy(document: &Value) -> Result<Policy, FieldError> {
    if Gvk::from_object(document).group == cel::GROUP {
        cel::compile(document)
    } else {
        classic::compile(document)
    }
}

pub fn compile_exception(document: &Value) -> Result<Exception, FieldError> {
    if Gvk::from_object(document).group == cel::GROUP {
        cel::exception(document)
    } else {
        Exception::compile(document)
    }
}

/// What stands in for a stored policy of Kyverno's that does not compile.
pub fn broken(document: &Value, fault: &FieldError) -> Policy {
    if Gvk::from_object(document).group == cel::GROUP {
        cel::broken(document, fault)
    } else {
        classic::broken(document, fault)
    }
}

pub fn digest(document: &Value) -> u64 {
    lintel_object::digest((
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
