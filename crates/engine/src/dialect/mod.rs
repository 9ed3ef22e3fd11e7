//! The front ends, which compile each dialect's documents into the [model](crate::model).
//!
//! ```text
//!                                      .--> classic/   kyverno.io
//! document --> document.rs ------------+--> cel/       policies.kyverno.io
//!              (which kind is this?)   +--> native.rs  admissionregistration.k8s.io
//!                                      '--> ocm/       policy.open-cluster-management.io
//! ```
//!
//! A front end decodes the document into the structs of its `spec.rs`, validates it, and builds
//! rules. Every error has the path of the field that caused it. `decoding.rs` has what they share.
//!
//! `finalizer.rs` compiles FinalizerPolicies, which have no rules. `crd_defaults.rs` removes fields
//! that a newer CRD filled in, and `size.rs` estimates a policy's memory before it is compiled.

pub mod cel;
pub mod classic;
pub mod crd_defaults;
mod decoding;
mod document;
pub mod finalizer;
pub mod native;
pub mod ocm;
pub mod size;

pub use lintel_expr::lookup::GLOBAL_ENTRY_KIND;
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, Fields};
use serde_json::Value;

use self::decoding::{Envelope, each, spec_of, unsupported};
pub(crate) use self::decoding::{documents, refuse_if};
pub use self::document::{
    Document, EXCEPTION_KIND, KYVERNO_GROUPS, NOT_POLICIES, check_supported, compile,
    is_unsupported, supported_kinds,
};
use crate::model::{Exception, Policy, PolicyKind};

/// Compiles a document of a known policy kind.
pub fn compile_policy(kind: PolicyKind, document: &Value) -> Result<Policy, FieldError> {
    match kind {
        PolicyKind::Classic(_) => classic::compile(document),
        PolicyKind::Cleanup(_) => Ok(classic::cleanup::compile(document)?.policy),
        PolicyKind::Validating(_) => cel::compile(kind, document, cel::validating::compile),
        PolicyKind::ImageValidating(_) => {
            cel::compile(kind, document, cel::image_validating::compile)
        }
        PolicyKind::Mutating(_) => cel::compile(kind, document, cel::mutating::compile),
        PolicyKind::Generating(_) => cel::compile(kind, document, cel::generating::compile),
        PolicyKind::Deleting(_) => cel::compile(kind, document, cel::deleting::compile),
        PolicyKind::NativeValidating(_) | PolicyKind::NativeMutating(_) => {
            native::compile(kind, document, &[])
        }
        PolicyKind::Configuration(_) => ocm::compile(document),
    }
}

/// Compiles a stored policy of `policies.kyverno.io`, or else a ClusterPolicy or Policy.
pub fn compile_kyverno_policy(document: &Value) -> Result<Policy, FieldError> {
    match cel_kind(document) {
        Some(kind) => compile_policy(kind, document),
        None => classic::compile(document),
    }
}

/// The placeholder for a document that [`compile_kyverno_policy`] rejects. It gives an error for
/// each request that the policy might have denied or mutated.
pub fn broken(document: &Value, error: &FieldError) -> Policy {
    match cel_kind(document) {
        Some(kind) => cel::broken(kind, document, error),
        None => classic::broken(document, error),
    }
}

/// Compiles a PolicyException of either API group.
pub fn compile_exception(document: &Value) -> Result<Exception, FieldError> {
    if Gvk::from_object(document).group == cel::GROUP {
        cel::compile_exception(document)
    } else {
        classic::exception::compile(document)
    }
}

fn cel_kind(document: &Value) -> Option<PolicyKind> {
    let gvk = Gvk::new(document.api_version(), document.kind());
    PolicyKind::from_gvk(gvk).filter(|kind| kind.group() == cel::GROUP)
}
