//! Recognises the documents that hold policy, among all that a user's files may contain.

use lintel_expr::lookup::GLOBAL_ENTRY_KIND;
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields, closest};
use serde_json::Value;

use super::native::{self, Binding};
use super::{cel, classic, compile_exception, compile_policy, unsupported};
use crate::model::{Dialect, Exception, ExceptionApi, Policy, PolicyKind};

pub const KYVERNO_GROUPS: [&str; 2] = [classic::GROUP, cel::GROUP];
pub const EXCEPTION_KIND: &str = "PolicyException";
/// The suffixes of the kinds in Kyverno's API groups that hold no policy.
pub const NOT_POLICIES: [&str; 2] = ["Report", "Request"];

/// Kinds that hold policy, but that [`compile`] rejects if it has not recognised them: they belong
/// to another API group.
const REJECTED_KINDS: [&str; 4] = [
    "CleanupPolicy",
    "ClusterCleanupPolicy",
    "Policy",
    EXCEPTION_KIND,
];

/// A compiled document.
pub enum Document {
    Policy(Box<Policy>),
    Exception(Exception),
    Binding(Binding),
}

/// Compiles any document. It is `None` if the document is not meant as a policy.
///
/// A near miss, such as a misspelled kind or version, is an error. Ignoring it would leave the
/// policy silently unenforced.
pub fn compile(document: &Value) -> Result<Option<Document>, FieldError> {
    let kind = DocumentKind::recognise(Gvk::from_object(document));
    let Some(kind) = kind.filter(|kind| kind.api_versions().contains(&document.api_version()))
    else {
        reject_near_miss(document, kind)?;
        return Ok(None);
    };
    let compiled = match kind {
        DocumentKind::Policy(kind) => Document::Policy(compile_policy(kind, document)?.into()),
        DocumentKind::Exception(_) => Document::Exception(compile_exception(document)?),
        DocumentKind::Binding(kind) => Document::Binding(Binding::compile(kind, document)?),
    };
    Ok(Some(compiled))
}

/// The kinds of one of Kyverno's API groups that lintel runs. It is empty for any other group.
pub fn supported_kinds(group: &str) -> impl Iterator<Item = &'static str> {
    let others: &[&str] = match group {
        classic::GROUP => &[EXCEPTION_KIND, GLOBAL_ENTRY_KIND],
        cel::GROUP => &[EXCEPTION_KIND],
        _ => &[],
    };
    PolicyKind::all()
        .filter(move |kind| KYVERNO_GROUPS.contains(&group) && kind.group() == group)
        .map(PolicyKind::name)
        .chain(others.iter().copied())
}

/// Whether a kind in one of Kyverno's API groups holds policy that lintel does not run. This
/// includes kinds that a later Kyverno may add.
pub fn is_unsupported(group: &str, kind: &str) -> bool {
    KYVERNO_GROUPS.contains(&group)
        && !supported_kinds(group).any(|supported| supported == kind)
        && !NOT_POLICIES.iter().any(|suffix| kind.ends_with(suffix))
}

/// Rejects a document whose kind [is unsupported](is_unsupported).
pub fn check_supported(document: &Value) -> Result<(), FieldError> {
    let gvk = Gvk::from_object(document);
    if is_unsupported(gvk.group, gvk.kind) {
        return Err(unsupported_kind(gvk));
    }
    Ok(())
}

fn unsupported_kind(gvk: Gvk) -> FieldError {
    let at = FieldPath::from_keys(&["kind"]);
    unsupported(&at, &format!("{} of {}", gvk.kind, gvk.group))
}

/// A kind of document that [`compile`] accepts.
#[derive(Clone, Copy)]
enum DocumentKind {
    Policy(PolicyKind),
    Exception(ExceptionApi),
    /// A binding for policies of this kind.
    Binding(PolicyKind),
}

impl DocumentKind {
    /// Goes by the kind's name, so that a wrong `apiVersion` can be reported as such.
    fn recognise(gvk: Gvk) -> Option<Self> {
        if gvk.kind == EXCEPTION_KIND {
            let api = match gvk.group {
                cel::GROUP => ExceptionApi::Cel,
                _ => ExceptionApi::Classic,
            };
            return Some(Self::Exception(api));
        }
        if let Some(kind) = native::bound_kind(gvk.kind) {
            return Some(Self::Binding(kind));
        }
        PolicyKind::from_name(gvk.kind).map(Self::Policy)
    }

    fn dialect(self) -> Dialect {
        match self {
            Self::Policy(kind) | Self::Binding(kind) => kind.dialect(),
            Self::Exception(ExceptionApi::Classic) => Dialect::Classic,
            Self::Exception(ExceptionApi::Cel) => Dialect::Cel,
        }
    }

    fn api_versions(self) -> &'static [&'static str] {
        match (self.dialect(), self) {
            (Dialect::Classic, Self::Exception(_) | Self::Policy(PolicyKind::Cleanup(_))) => {
                &["kyverno.io/v2", "kyverno.io/v2beta1", "kyverno.io/v2alpha1"]
            }
            (Dialect::Classic, _) => &["kyverno.io/v1", "kyverno.io/v2beta1"],
            (Dialect::Cel, _) => &[
                "policies.kyverno.io/v1",
                "policies.kyverno.io/v1beta1",
                "policies.kyverno.io/v1alpha1",
            ],
            (Dialect::Native, _) => &[
                "admissionregistration.k8s.io/v1",
                "admissionregistration.k8s.io/v1beta1",
                "admissionregistration.k8s.io/v1alpha1",
            ],
            (Dialect::Ocm, _) => &["policy.open-cluster-management.io/v1"],
        }
    }
}

/// Fails if a document that cannot be compiled looks as if it was meant as a policy. `recognised`
/// is its kind, if only the `apiVersion` is wrong.
fn reject_near_miss(document: &Value, recognised: Option<DocumentKind>) -> Result<(), FieldError> {
    let api_version = document.api_version();
    let gvk = Gvk::from_object(document);
    let is_policy_group = PolicyKind::all().any(|kind| kind.group() == gvk.group);

    if let Some(kind) = recognised {
        let versions = kind.api_versions();
        // Other projects have kinds named Policy or ClusterPolicy too, but none with these names.
        let has_unique_name = matches!(kind.dialect(), Dialect::Cel | Dialect::Native);
        if api_version.is_empty()
            || closest(api_version, versions.iter().copied()).is_some()
            || is_policy_group && has_unique_name
        {
            let at = FieldPath::from_keys(&["apiVersion"]);
            return Err(FieldError::unknown(
                &at,
                "apiVersion",
                api_version,
                versions,
            ));
        }
    }
    if !is_policy_group {
        return Ok(());
    }

    if REJECTED_KINDS.contains(&gvk.kind) {
        return Err(unsupported_kind(gvk));
    }
    let known = accepted_kind_names();
    if gvk.kind.is_empty() || closest(gvk.kind, known.iter().map(String::as_str)).is_some() {
        let known: Vec<_> = known.iter().map(String::as_str).collect();
        let at = FieldPath::from_keys(&["kind"]);
        return Err(FieldError::unknown(&at, "kind", gvk.kind, &known));
    }
    check_supported(document)
}

/// The kinds to suggest for a misspelled one.
fn accepted_kind_names() -> Vec<String> {
    let mut names = Vec::new();
    for dialect in [
        Dialect::Classic,
        Dialect::Ocm,
        Dialect::Cel,
        Dialect::Native,
    ] {
        for kind in PolicyKind::all().filter(|kind| kind.dialect() == dialect) {
            names.push(kind.name().to_owned());
            if dialect == Dialect::Native {
                names.push(native::binding_kind(kind));
            }
        }
        if matches!(dialect, Dialect::Classic | Dialect::Cel) {
            names.push(EXCEPTION_KIND.to_owned());
        }
    }
    names
}
