//! Records why each rule decided as it did, for `lintel explain`.
//!
//! The caller sets a [`Tracer`] on the request. The evaluator starts a [`Trace`] for each rule, and
//! adds a [`Note`] for each filter, condition and variable that it evaluates. `filter_terms.rs`
//! writes the text for `match` and `exclude` filters. For a request without a tracer, all this
//! costs is a check for `None`.

pub mod filter_terms;

use std::sync::{Mutex, MutexGuard, PoisonError};

use lintel_compare::{Difference, Disclosure};
use lintel_object::json::abbreviate;
use lintel_object::{FieldPath, Fields};
use serde_json::Value;

use crate::model::{Policy, PolicyId, Rule};

/// Without a limit, a loop over a long list would bury the other notes.
const MAX_NOTES_PER_RULE: usize = 100;

/// A collector of traces. It has a lock only because a request must be able to cross threads.
#[derive(Default)]
pub struct Tracer(Mutex<Vec<Trace>>);

/// The record of one evaluation of one rule.
#[derive(Debug)]
pub struct Trace {
    pub policy: PolicyId,
    pub rule: String,
    pub notes: Vec<Note>,
    /// How many notes were dropped because of the limit.
    pub omitted: usize,
    /// The object before and after the rule, if the rule changed it.
    pub change: Option<(Value, Value)>,
    /// Whether the rule has seen a Secret. If so, any of its values may come from that Secret.
    pub is_confidential: bool,
    /// The key of the exception that is being evaluated.
    current_exception: Option<String>,
}

/// One step in the evaluation of a rule.
#[derive(Debug, PartialEq)]
pub struct Note {
    pub topic: Topic,
    /// The result of a test, or `None` if the step is not a test.
    pub holds: Option<bool>,
    pub text: String,
    pub site: Site,
    /// The key of the exception that the step belongs to. `site` is then a place in that exception.
    pub exception: Option<String>,
}

/// The kind of step that a note describes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Match,
    Exclude,
    Variable,
    Precondition,
    Deny,
    /// A condition of an exception, or a CEL match condition.
    Condition,
    Validation,
    Expiry,
    Anchor,
    Loop,
    Action,
    Image,
}

/// The place in the policy that a note refers to.
#[derive(Debug, PartialEq)]
pub enum Site {
    Rule,
    /// The index of a filter in `match` or `exclude`, and its field that did not match. The field
    /// is empty if the filter matched.
    Filter(usize, &'static str),
    Condition(FieldPath),
    /// An anchor of a pattern that does not hold.
    Anchor(Box<Difference>),
}

impl Topic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Match => "match",
            Self::Exclude => "exclude",
            Self::Variable => "variable",
            Self::Precondition => "precondition",
            Self::Deny => "deny condition",
            Self::Condition => "condition",
            Self::Validation => "validation",
            Self::Expiry => "expiry",
            Self::Anchor => "anchor",
            Self::Loop => "foreach",
            Self::Action => "action",
            Self::Image => "image",
        }
    }
}

impl Tracer {
    pub fn into_traces(self) -> Vec<Trace> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Trace>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update_current(&self, update: impl FnOnce(&mut Trace)) {
        if let Some(trace) = self.lock().last_mut() {
            update(trace);
        }
    }

    /// Starts the trace that the other methods add to. `subject` is the request's object.
    pub(crate) fn begin_rule(&self, policy: &Policy, rule: &Rule, subject: &Value) {
        self.lock().push(Trace {
            policy: policy.id.clone(),
            rule: rule.name.clone(),
            is_confidential: subject.is_secret(),
            notes: Vec::new(),
            omitted: 0,
            change: None,
            current_exception: None,
        });
    }

    /// Notes belong to this exception until [`Self::end_exception`].
    pub(crate) fn begin_exception(&self, key: &str) {
        self.update_current(|trace| trace.current_exception = Some(key.to_owned()));
    }

    pub(crate) fn end_exception(&self) {
        self.update_current(|trace| trace.current_exception = None);
    }

    /// Adds a note, unless the trace has an equal one. Conditions are evaluated a second time to
    /// build a message, and should appear only once.
    pub(crate) fn record(&self, topic: Topic, holds: Option<bool>, site: Site, text: String) {
        self.update_current(|trace| {
            let exception = trace.current_exception.clone();
            let note = Note {
                topic,
                holds,
                text,
                site,
                exception,
            };
            if trace.notes.contains(&note) {
                return;
            }
            if trace.notes.len() < MAX_NOTES_PER_RULE {
                trace.notes.push(note);
            } else {
                trace.omitted += 1;
            }
        });
    }

    pub(crate) fn record_unmet_anchors(&self, anchors: Vec<Difference>) {
        let disclosure = if self.is_confidential() {
            Disclosure::Nothing
        } else {
            Disclosure::All
        };
        for anchor in anchors {
            let text = anchor.describe(disclosure);
            self.record(
                Topic::Anchor,
                Some(false),
                Site::Anchor(anchor.into()),
                text,
            );
        }
    }

    pub(crate) fn record_change(&self, before: &Value, after: &Value) {
        self.update_current(|trace| trace.change = Some((before.clone(), after.clone())));
    }

    /// Hides values in the rest of the current trace, because the rule has seen a Secret.
    pub(crate) fn mark_confidential(&self) {
        self.update_current(|trace| trace.is_confidential = true);
    }

    pub(crate) fn is_confidential(&self) -> bool {
        self.lock().last().is_none_or(|trace| trace.is_confidential)
    }

    /// A short form of `value` for a note, or a placeholder if the trace is confidential.
    pub(crate) fn format_value(&self, value: &Value) -> String {
        if self.is_confidential() {
            "a hidden value".into()
        } else {
            abbreviate(value)
        }
    }
}
