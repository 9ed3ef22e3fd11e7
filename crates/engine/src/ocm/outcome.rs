//! What was found for one target, step by step, in upstream's terms.

use std::collections::BTreeSet;

use lintel_expr::lookup::Lookup;
use lintel_object::ObjectId;

use super::write::Job;

/// What is kept of one part.
#[derive(Debug, Default)]
pub struct Entry {
    pub reads: BTreeSet<Lookup>,
    /// The list that its children are picked from. A change to one item of it concerns only the
    /// child of that name.
    pub picks_from: Option<Lookup>,
    pub state: State,
}

#[derive(Debug, Default)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is judged")]
pub enum State {
    /// It only has children.
    #[default]
    Parent,
    /// A template whose kind is served.
    Served(Served),
    /// By `skipObject`.
    Skipped,
    /// A `mustnothave` selects it, but its body does not match.
    Spared(ObjectId),
    Judged(Outcome),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Served {
    pub plural: String,
    pub is_namespaced: bool,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// Its name is empty for a template that names nothing, and its kind if no target was reached.
    pub id: ObjectId,
    /// The objects that match a template which names nothing.
    pub matches: Vec<String>,
    /// The last is how things stand. Those before it are still to be told: a repair first reports
    /// the violation.
    pub steps: Vec<Note>,
    /// Of the object, if it exists and should.
    pub uid: Option<String>,
    pub diff: String,
    pub diff_to_log: String,
    pub matches_after_dry_run: bool,
    pub trouble: Option<RetryClass>,
    pub job: Option<Job>,
    /// The policy has just made the object: out of nothing if this is empty, or else in place of
    /// this uid.
    pub succeeds: Option<String>,
}

/// Why a part could not be judged or repaired, which says when to try it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RetryClass {
    /// At once, with fresh facts: the object has changed since it was read, or is still being
    /// deleted.
    Stale,
    /// With back-off: a write or a dry run was refused.
    Refused,
    /// With back-off: a read failed.
    Read,
    /// With back-off, or when something that it read changes.
    Template,
    /// Once the CRD may have been installed.
    UnknownKind,
    /// When the policy is edited.
    Selector,
    /// When the policy is edited, or something that it read changes.
    Invalid,
}

/// In the order in which a message tells them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    AsSpecified,
    Created,
    Updated,
    Deleted,
    Missing,
    Mismatch,
    Absent,
    Present,
    /// A violation with its own words.
    Other {
        reason: &'static str,
        message: String,
    },
}

impl Note {
    pub fn is_compliant(&self) -> bool {
        matches!(
            self,
            Self::AsSpecified | Self::Created | Self::Updated | Self::Deleted | Self::Absent
        )
    }

    /// The reason of a related object, that of a condition, and what the message says.
    pub fn words(&self) -> (&'static str, &'static str, &str) {
        const LACKS: &str = "K8s does not have a `must have` object";
        let twice = |reason, phrase| (reason, reason, phrase);
        match self {
            Self::AsSpecified => (
                "Resource found as expected",
                "K8s `must have` object already exists",
                "found as specified",
            ),
            Self::Created => twice("K8s creation success", "was created successfully"),
            Self::Updated => twice("K8s update success", "was updated successfully"),
            Self::Deleted => twice("K8s deletion success", "was deleted successfully"),
            Self::Missing => ("Resource not found but should exist", LACKS, "not found"),
            Self::Mismatch => (
                "Resource found but does not match",
                LACKS,
                "found but not as specified",
            ),
            Self::Absent => (
                "Resource not found as expected",
                "K8s `must not have` object already missing",
                "missing as expected",
            ),
            Self::Present => (
                "Resource found but should not exist",
                "K8s has a `must not have` object",
                "found",
            ),
            Self::Other { reason, message } => (reason, reason, message),
        }
    }

    pub fn update_error(message: String) -> Self {
        Self::Other {
            reason: "K8s update template error",
            message,
        }
    }
}

impl Outcome {
    pub fn of(id: &ObjectId, note: Note) -> Self {
        Self {
            id: id.clone(),
            steps: vec![note],
            ..Self::default()
        }
    }

    /// No target was reached, so nothing is known of any.
    pub fn fault(trouble: RetryClass, reason: &'static str, message: impl Into<String>) -> Self {
        let steps = vec![Note::Other {
            reason,
            message: message.into(),
        }];
        Self {
            steps,
            trouble: Some(trouble),
            ..Self::default()
        }
    }

    pub fn is_fault(&self) -> bool {
        self.id.kind.is_empty()
    }
}

impl Entry {
    pub fn outcome(&self) -> Option<&Outcome> {
        if let State::Judged(outcome) = &self.state {
            Some(outcome)
        } else {
            None
        }
    }

    pub fn outcome_mut(&mut self) -> Option<&mut Outcome> {
        if let State::Judged(outcome) = &mut self.state {
            Some(outcome)
        } else {
            None
        }
    }
}
