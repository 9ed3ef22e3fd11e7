//! The result of evaluating one part of a policy, with upstream's reasons and phrases.

use lintel_expr::lookup::Lookup;
use lintel_object::ObjectId;

use super::write::PlannedWrite;

/// The stored result of one [`Part`](super::Part).
#[derive(Debug, Default)]
pub struct Entry {
    /// The lookups that the result depends on. Most parts have only one, and a `BTreeSet` would
    /// allocate a kilobyte for it.
    pub reads: Vec<Lookup>,
    /// The list from which the part's children were selected. A change to one of its items affects
    /// only the child of that name.
    pub child_list: Option<Lookup>,
    pub state: State,
}

impl Entry {
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.state {
            State::Evaluated(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub fn outcome_mut(&mut self) -> Option<&mut Outcome> {
        match &mut self.state {
            State::Evaluated(outcome) => Some(outcome),
            _ => None,
        }
    }
}

/// How the evaluation of a part ended.
#[derive(Debug, Default)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is evaluated")]
pub enum State {
    /// The results are in the part's children.
    #[default]
    Parent,
    /// The part is a template whose kind the API server serves. The results are in its children.
    Served(ApiResource),
    /// The template called `skipObject`.
    Skipped,
    /// The selector of a `mustnothave` template matches this object, but the definition does not.
    NotForbidden(ObjectId),
    Evaluated(Outcome),
}

/// The discovery data of a template's kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiResource {
    pub plural: String,
    pub is_namespaced: bool,
}

/// The result for one target, or the error that prevented a part from reaching its targets.
#[derive(Debug, Default)]
pub struct Outcome {
    /// `None` after such an error. The name is empty for an unnamed template, which is one with
    /// neither a name nor a selector.
    pub target: Option<ObjectId>,
    /// The names of the objects that match an unnamed template.
    pub matching_names: Vec<String>,
    /// The last step is the current state. Earlier steps have yet to be published: enforcement
    /// reports the violation first, and then the result of the write.
    pub steps: Vec<Observation>,
    /// The object's UID, if the object exists and the template requires that.
    pub uid: Option<String>,
    /// The diff for the status.
    pub diff: String,
    pub diff_to_log: String,
    /// Whether the object seemed to differ, but a dry-run update changed nothing.
    pub matches_after_dry_run: bool,
    pub retry: Option<RetryClass>,
    pub(super) planned_write: Option<PlannedWrite>,
    /// Set if the plan's write created the object.
    pub creation: Option<Creation>,
}

impl Outcome {
    pub fn new(target: &ObjectId, observation: Observation) -> Self {
        Self {
            target: Some(target.clone()),
            steps: vec![observation],
            ..Self::default()
        }
    }

    /// An error that leaves the part's targets unknown.
    pub fn error(retry: RetryClass, reason: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            steps: vec![Observation::Other { reason, message }],
            retry: Some(retry),
            ..Self::default()
        }
    }
}

/// How a write created an object.
#[derive(Debug)]
pub enum Creation {
    New,
    /// `recreateOption` deleted another object of the same name first.
    Replacement {
        old_uid: String,
    },
}

/// The reason why a part could not be evaluated or enforced, which decides when it is retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RetryClass {
    /// The object changed after it was read, or is still being deleted. Retried at once, with fresh
    /// reads.
    Stale,
    /// A write or a dry run was rejected. Retried with backoff.
    Refused,
    /// A read failed. Retried with backoff.
    Read,
    /// A Go template failed. Retried with backoff, and when an object that it read changes.
    Template,
    /// The kind is not served. Retried periodically, as its CRD may be installed later.
    UnknownKind,
    /// A selector is invalid. Retried when the policy is edited.
    Selector,
    /// The policy is invalid. Retried when it is edited, and when an object that it read changes.
    Invalid,
}

/// A target's state, or the result of a write to it. A message lists them in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Observation {
    AsSpecified,
    Created,
    Updated,
    Deleted,
    /// A required object does not exist.
    Missing,
    Mismatch,
    /// A forbidden object does not exist.
    Absent,
    /// A forbidden object exists.
    Present,
    /// Any other violation, with its complete message.
    Other {
        reason: &'static str,
        message: String,
    },
}

impl Observation {
    pub fn update_error(message: String) -> Self {
        Self::Other {
            reason: "K8s update template error",
            message,
        }
    }

    pub fn is_compliant(&self) -> bool {
        matches!(
            self,
            Self::AsSpecified | Self::Created | Self::Updated | Self::Deleted | Self::Absent
        )
    }

    /// The `reason` of an entry in `status.relatedObjects`.
    pub fn object_reason(&self) -> &'static str {
        match self {
            Self::AsSpecified => "Resource found as expected",
            Self::Created => "K8s creation success",
            Self::Updated => "K8s update success",
            Self::Deleted => "K8s deletion success",
            Self::Missing => "Resource not found but should exist",
            Self::Mismatch => "Resource found but does not match",
            Self::Absent => "Resource not found as expected",
            Self::Present => "Resource found but should not exist",
            Self::Other { reason, .. } => reason,
        }
    }

    /// The `reason` of a template's condition.
    pub fn condition_reason(&self) -> &'static str {
        match self {
            Self::AsSpecified => "K8s `must have` object already exists",
            Self::Missing | Self::Mismatch => "K8s does not have a `must have` object",
            Self::Absent => "K8s `must not have` object already missing",
            Self::Present => "K8s has a `must not have` object",
            Self::Created | Self::Updated | Self::Deleted | Self::Other { .. } => {
                self.object_reason()
            }
        }
    }

    /// The words that follow the objects' names in a condition's message.
    pub fn phrase(&self) -> &str {
        match self {
            Self::AsSpecified => "found as specified",
            Self::Created => "was created successfully",
            Self::Updated => "was updated successfully",
            Self::Deleted => "was deleted successfully",
            Self::Missing => "not found",
            Self::Mismatch => "found but not as specified",
            Self::Absent => "missing as expected",
            Self::Present => "found",
            Self::Other { message, .. } => message,
        }
    }
}
