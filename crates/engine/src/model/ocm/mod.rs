//! Open Cluster Management's ConfigurationPolicy, compiled.
//!
//! ```text
//! Rule --> the rule's body (admission.rs) --.
//!                                           v
//! Policy -------------------------> ConfigurationPolicy --> Templates (templates.rs)
//!                                           '--> NamespaceFilter (namespaces.rs)
//! ```
//!
//! Unlike the rest of the model, these types can hold errors. Upstream reports most mistakes in the
//! policy's status and still evaluates the other templates, so each error is kept in the field that
//! it is about.

mod admission;
mod namespaces;
mod templates;

use std::time::Duration;

use lintel_expr::gotemplate::GoTemplate;
use lintel_object::FieldError;
use serde::Deserialize;

pub use self::admission::{AdmissionRule, DriftAction};
pub use self::namespaces::{NamespaceFilter, Terminating};
pub use self::templates::{
    MetadataField, NamedObject, ObjectTemplate, RecordDiff, Recreate, Templates,
};

/// A compiled ConfigurationPolicy.
#[derive(Debug)]
pub struct ConfigurationPolicy {
    pub name: String,
    /// The [digest](super::digest) of its document.
    pub digest: u64,
    /// Whether `remediationAction` is `enforce`.
    pub enforces: bool,
    /// Whether the annotation `lintel.dev/admission` is `enforce` too.
    pub(crate) enforces_at_admission: bool,
    pub pruning: Pruning,
    pub intervals: ByState<Interval>,
    /// Each `customMessage` that is set, or its syntax error.
    pub custom_messages: ByState<Option<Result<GoTemplate, String>>>,
    pub namespaces: Result<NamespaceFilter, FieldError>,
    pub templates: Templates,
    pub error: Option<PolicyError>,
}

/// An error that prevents the evaluation of the whole policy, as its status condition reports it.
#[derive(Debug)]
pub struct PolicyError {
    pub reason: &'static str,
    pub message: String,
}

/// An `evaluationInterval`: when a policy is re-evaluated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interval {
    /// When an object that the policy read changes.
    Watch,
    Every(Duration),
    Never,
}

/// The `pruneObjectBehavior`: which objects are deleted once the policy stops targeting them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Pruning {
    #[default]
    None,
    DeleteIfCreated,
    DeleteAll,
}

/// A setting that has one value for each compliance state.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound = "T: Default + Deserialize<'de>")]
pub struct ByState<T> {
    pub(crate) compliant: T,
    pub(crate) noncompliant: T,
}

impl<T> ByState<T> {
    /// Returns the value for a state. An unknown state counts as noncompliant.
    pub fn for_state(&self, is_compliant: bool) -> &T {
        if is_compliant {
            &self.compliant
        } else {
            &self.noncompliant
        }
    }

    pub(crate) fn map<U>(self, convert: impl Fn(T) -> U) -> ByState<U> {
        ByState {
            compliant: convert(self.compliant),
            noncompliant: convert(self.noncompliant),
        }
    }
}
