//! The result of one rule for one request.
//!
//! A verdict holds the reason for a pass or a skip as an enum. Its text is only built when a caller
//! asks for [`Finding::message`].

use std::time::Duration;

use lintel_compare::{Difference, Disclosure, Expected};
use lintel_object::json;
use serde_json::Value;

use crate::model::{ExceptionApi, FailurePolicy, Phase, Policy, Rule};

/// The result of one rule for one request.
#[derive(Debug)]
pub struct Finding<'p> {
    pub policy: &'p Policy,
    pub rule: &'p Rule,
    pub phase: Phase,
    pub verdict: Verdict,
    /// Whether a failure denies the request. Under `failurePolicy: Fail`, an error then does too.
    pub enforces: bool,
    pub writes: Vec<Write>,
    /// The rule's `reportProperties`, or its audit annotations.
    pub properties: Vec<(String, String)>,
    /// What the requester is told even if the policy emits no warnings.
    pub warnings: Vec<String>,
    /// Whether the rule read a value of a Secret. If so, its writes may hold data derived from it.
    pub has_read_secret: bool,
    /// How long the rule took to evaluate.
    pub duration: Duration,
}

/// How a rule ended, with the reason.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Pass(Passed),
    Fail(Failure),
    Skip(Skipped),
    Error(String),
}

/// The `result` of a finding, as reports, metrics and test files name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
    /// A failure of a policy that is not scored.
    Warn,
    Error,
    Skip,
}

/// The reason why a rule passed.
#[derive(Debug, PartialEq)]
pub enum Passed {
    /// The object complies with a `pattern`, `deny` or `assert`, or with an object template.
    Check,
    /// The `anyPattern` entry at this index matched.
    AnyPattern(usize),
    /// No element of a `foreach` failed, and at least one passed.
    ForEach,
    PodSecurity,
    /// All expressions of a `validate.cel` are true.
    Expressions,
    /// A pass with this fixed message, which matches the upstream engine's.
    WithMessage(&'static str),
    /// A `verifyImages` rule verified or pinned images. This holds the message.
    Verified(String),
    /// A rule for images made its changes and verified nothing. Its result comes in the next phase.
    Pinned,
    /// The exceptions with these keys exempt the request, and ask for `reportResult: pass`.
    Excepted(Vec<String>),
    /// A DeletingPolicy selected the object for deletion.
    Deleted,
    /// The rule changed an object. This holds the message.
    Mutated(String),
    /// A ConfigurationPolicy repaired these differences.
    Repaired(Vec<Difference>),
    /// The request triggers a generate or mutate-existing rule, whose writes were not computed.
    Triggered,
    /// A generate rule computed its writes.
    Planned,
}

/// The details of a violation.
#[derive(Debug, PartialEq)]
pub struct Failure {
    /// The texts match Kyverno's. An `assert` has one for each mismatch, and other checks have one.
    pub messages: Vec<String>,
    pub differences: Vec<Difference>,
    /// Which values of `differences` may be shown.
    pub disclosure: Disclosure,
    /// Extra properties for the result in a PolicyReport.
    pub properties: Vec<(&'static str, String)>,
}

/// The reason why a rule was skipped.
#[derive(Debug, PartialEq)]
pub enum Skipped {
    /// The preconditions do not hold. This holds their messages, and may be empty.
    Preconditions(String),
    /// CEL match conditions do not hold. This holds the dialect's message.
    Conditions(&'static str),
    /// These conditional anchors do not hold. The list is empty if their values may not be shown.
    Anchor(Vec<Difference>),
    /// The exceptions with these keys exempt the request.
    Exceptions(Vec<String>),
    /// `skipImageReferences` has every image of the rule. This holds the message.
    Images(String),
    /// The old object violated the rule too.
    ExistingViolation,
    /// A mutation changed nothing.
    Unchanged,
}

/// The desired state of one object, according to a generate or mutate-existing rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub kind: WriteKind,
    pub object: Value,
    /// The audit annotations of a MutatingPolicy, for this target.
    pub properties: Vec<(String, String)>,
}

/// The action that a [`Write`] needs.
#[derive(Clone, Debug, PartialEq)]
pub enum WriteKind {
    /// Create or synchronize a downstream resource.
    Generate,
    /// Update a target, through `subresource` unless that is empty.
    Update {
        api_version: String,
        kind: String,
        subresource: String,
    },
    /// The target needs no change.
    None,
}

impl Status {
    pub const ALL: [Self; 5] = [Self::Pass, Self::Fail, Self::Warn, Self::Error, Self::Skip];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Warn => "warn",
            Self::Error => "error",
            Self::Skip => "skip",
        }
    }
}

impl Verdict {
    pub fn status(&self) -> Status {
        match self {
            Self::Pass(_) => Status::Pass,
            Self::Fail(_) => Status::Fail,
            Self::Skip(_) => Status::Skip,
            Self::Error(_) => Status::Error,
        }
    }
}

impl Failure {
    /// A failure with one message, and no differences or properties.
    pub(crate) fn new(message: String, disclosure: Disclosure) -> Self {
        Self {
            messages: vec![message],
            differences: Vec::new(),
            disclosure,
            properties: Vec::new(),
        }
    }
}

impl Write {
    pub(super) fn generate(object: Value) -> Self {
        Self {
            kind: WriteKind::Generate,
            object,
            properties: Vec::new(),
        }
    }
}

impl Finding<'_> {
    pub(super) const INDEX_PROPERTY: &'static str = "cel.validationIndex";

    /// The place in a ValidatingPolicy's `validations` of the one that failed.
    pub fn validation_index(&self) -> Option<usize> {
        let (_, index) = self
            .properties
            .iter()
            .find(|(key, _)| key == Self::INDEX_PROPERTY)?;
        index.parse().ok()
    }

    /// The status in reports and metrics, where a failure of an unscored policy is a warning.
    pub fn status(&self) -> Status {
        match self.verdict.status() {
            Status::Fail if self.policy.report.unscored => Status::Warn,
            status => status,
        }
    }

    /// Whether the finding denies the request. The operator's settings may still override the
    /// policy's `failurePolicy`.
    pub fn denies(&self) -> bool {
        let is_blocking = match self.verdict {
            Verdict::Fail(_) => true,
            Verdict::Error(_) => self.policy.webhook.failure_policy == FailurePolicy::Fail,
            Verdict::Pass(_) | Verdict::Skip(_) => false,
        };
        is_blocking && self.enforces && self.policy.admission
    }

    /// Whether a DeletingPolicy selected the object for deletion.
    pub fn deletes(&self) -> bool {
        self.verdict == Verdict::Pass(Passed::Deleted)
    }

    pub fn is_failure_or_error(&self) -> bool {
        matches!(self.verdict, Verdict::Fail(_) | Verdict::Error(_))
    }

    pub fn message(&self) -> String {
        match &self.verdict {
            Verdict::Pass(passed) => pass_message(passed, &self.rule.name),
            Verdict::Fail(failure) => failure.messages.join("; "),
            Verdict::Skip(skipped) => skip_message(skipped, self.policy),
            Verdict::Error(message) => message.clone(),
        }
    }

    /// One line for each difference, with only the values that may be shown.
    pub fn reasons(&self) -> Vec<String> {
        self.differences()
            .into_iter()
            .map(|(_, line)| line)
            .collect()
    }

    /// Each difference with its line of [`Self::reasons`]. Repeated lines are left out.
    pub fn differences(&self) -> Vec<(&Difference, String)> {
        let (differences, disclosure) = match &self.verdict {
            Verdict::Fail(failure) => (&failure.differences, failure.disclosure),
            Verdict::Pass(Passed::Repaired(differences)) => (differences, Disclosure::All),
            _ => return Vec::new(),
        };

        let mut described: Vec<(_, String)> = Vec::new();
        for difference in differences {
            let line = difference.describe(disclosure);
            if !described.iter().any(|(_, earlier)| *earlier == line) {
                described.push((difference, line));
            }
        }
        described
    }
}

fn pass_message(passed: &Passed, rule: &str) -> String {
    match passed {
        Passed::Check => format!("validation rule '{rule}' passed."),
        Passed::AnyPattern(index) => {
            format!("validation rule '{rule}' anyPattern[{index}] passed.")
        }
        Passed::ForEach => "rule passed".into(),
        Passed::PodSecurity | Passed::Expressions => format!("Validation rule '{rule}' passed."),
        Passed::WithMessage(message) => (*message).into(),
        Passed::Excepted(keys) => {
            format!(
                "rule is passed due to policy exception: {}",
                keys.join(", ")
            )
        }
        Passed::Deleted => "the object is to be deleted".into(),
        Passed::Mutated(message) | Passed::Verified(message) => message.clone(),
        Passed::Repaired(_) => "patched into compliance".into(),
        Passed::Pinned | Passed::Triggered | Passed::Planned => String::new(),
    }
}

fn skip_message(skipped: &Skipped, policy: &Policy) -> String {
    match skipped {
        Skipped::Preconditions(why) if why.is_empty() => "preconditions not met".into(),
        Skipped::Preconditions(why) => format!("preconditions not met; {why}"),
        Skipped::Conditions(message) => (*message).into(),
        Skipped::Anchor(unmet) if unmet.is_empty() => {
            "conditional anchor mismatch: the pattern does not apply".into()
        }
        Skipped::Anchor(unmet) => {
            let messages: Vec<_> = unmet.iter().map(anchor_message).collect();
            messages.join("; ")
        }
        Skipped::Exceptions(keys) => {
            let keys = keys.join(", ");
            match policy.semantics().exceptions {
                // Kyverno has no space before the keys, and users' tests compare the text.
                ExceptionApi::Classic => format!("rule is skipped due to policy exceptions{keys}"),
                ExceptionApi::Cel => format!("rule is skipped due to policy exception: {keys}"),
            }
        }
        Skipped::Images(message) => message.clone(),
        Skipped::ExistingViolation => {
            "skipping the rule evaluation as pre-existing violations are allowed".into()
        }
        Skipped::Unchanged => "no patches applied".into(),
    }
}

fn anchor_message(anchor: &Difference) -> String {
    let path = anchor.path.to_kyverno_path();
    let cause = match (&anchor.expected, &anchor.actual) {
        (Expected::Value(expected), Some(actual)) => {
            let actual = json::format_like_go(actual);
            let expected = json::format_like_go(expected);
            format!("resource value '{actual:.200}' does not match '{expected}' at path {path}")
        }
        (_, Some(_)) => format!("the resource does not match at path {path}"),
        (_, None) => "conditional anchor key doesn't exist in the resource".into(),
    };
    format!("conditional anchor mismatch: {cause}")
}
