//! What decided each rule, written down while it runs. A request without a tracer pays a null
//! check for this.

pub mod filter_terms;

use std::sync::{Mutex, PoisonError};

use lintel_compare::{Difference, Disclosure};
use lintel_object::FieldPath;
use lintel_object::json::abbreviate;
use serde_json::Value;

use crate::model::{Policy, Rule};

/// A loop over a long list would bury the rest.
const MAX_NOTES: usize = 100;

/// It is behind a lock only because requests cross threads.
#[derive(Default)]
pub struct Tracer(Mutex<Vec<Trace>>);

/// One rule's turn.
#[derive(Debug, Default)]
pub struct Trace {
    pub policy: String,
    pub rule: String,
    pub notes: Vec<Note>,
    /// How many notes were over the limit.
    pub omitted: usize,
    /// The object before and after the rule, if it changed it.
    pub change: Option<(Value, Value)>,
    /// Whether the rule has seen a Secret, so that any value of it may be part of one.
    pub is_confidential: bool,
    /// The exception that is being tried.
    exception: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Note {
    pub topic: Topic,
    /// `None` for what is no test.
    pub holds: Option<bool>,
    pub text: String,
    pub site: Site,
    /// The exception that it is about, in which `site` then is.
    pub exception: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Match,
    Exclude,
    Variable,
    Precondition,
    Deny,
    /// Of an exception, or in CEL.
    Condition,
    Validation,
    Expiry,
    Anchor,
    Loop,
    Action,
}

/// What in the policy a note is about.
#[derive(Debug, PartialEq)]
pub enum Site {
    Rule,
    /// A filter of `match` or `exclude`, and the field of it that decided.
    Filter(usize, &'static str),
    Condition(FieldPath),
    /// The field of a pattern that this is about.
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
        }
    }
}

impl Tracer {
    pub fn into_traces(self) -> Vec<Trace> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin(&self, policy: &Policy, rule: &Rule, is_confidential: bool) {
        let trace = Trace {
            policy: policy.key.clone(),
            rule: rule.name.clone(),
            is_confidential,
            ..Trace::default()
        };
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(trace);
    }

    fn current<T>(&self, act: impl FnOnce(&mut Trace) -> T) -> Option<T> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .last_mut()
            .map(act)
    }

    /// A test that is made again, to word a message, is noted once.
    pub(super) fn note(&self, topic: Topic, holds: Option<bool>, site: Site, text: String) {
        self.current(|trace| {
            let note = Note {
                topic,
                holds,
                text,
                site,
                exception: trace.exception.clone(),
            };
            match trace.notes.contains(&note) {
                true => {}
                false if trace.notes.len() < MAX_NOTES => trace.notes.push(note),
                false => trace.omitted += 1,
            }
        });
    }

    pub(super) fn try_exception(&self, key: Option<&str>) {
        self.current(|trace| trace.exception = key.map(str::to_owned));
    }

    pub(super) fn note_change(&self, before: &Value, after: &Value) {
        self.current(|trace| trace.change = Some((before.clone(), after.clone())));
    }

    pub(super) fn note_secret(&self) {
        self.current(|trace| trace.is_confidential = true);
    }

    pub(super) fn is_confidential(&self) -> bool {
        self.current(|trace| trace.is_confidential).unwrap_or(true)
    }

    pub(super) fn show(&self, value: &Value) -> String {
        if self.is_confidential() {
            "a hidden value".into()
        } else {
            abbreviate(value)
        }
    }

    pub(super) fn note_anchors(&self, unmet: Vec<Difference>) {
        let disclosure = if self.is_confidential() {
            Disclosure::Nothing
        } else {
            Disclosure::All
        };
        for anchor in unmet {
            let text = anchor.describe(disclosure);
            self.note(
                Topic::Anchor,
                Some(false),
                Site::Anchor(anchor.into()),
                text,
            );
        }
    }
}
