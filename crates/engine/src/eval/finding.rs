//! What one rule made of one request. A rule that passes builds no message until someone asks for
//! it.

use std::time::Duration;

use lintel_compare::{Difference, Disclosure, Expected};
use lintel_object::json;
use serde_json::Value;

use crate::model::{FailurePolicy, Policy, Rule};

#[derive(Debug)]
pub struct Finding<'p> {
    pub policy: &'p Policy,
    pub rule: &'p Rule,
    pub verdict: Verdict,
    /// Whether a failure denies the request, and under `failurePolicy: Fail` an error too.
    pub enforces: bool,
    pub writes: Vec<Write>,
    /// The rule's `reportProperties`, or its audit annotations.
    pub properties: Vec<(String, String)>,
    /// Whether the rule read a value of a Secret, so that its writes may hold something that is
    /// derived from one.
    pub has_read_secret: bool,
    pub took: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Pass(Passed),
    Fail(Failure),
    Skip(Skipped),
    Error(String),
}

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

#[derive(Debug, PartialEq)]
pub enum Passed {
    Check,
    Alternative(usize),
    EveryElement,
    PodSecurity,
    Expressions,
    /// With Kyverno's words.
    Said(&'static str),
    /// Exceptions lifted the rule, and ask for a pass.
    Excepted(Vec<String>),
    /// A DeletingPolicy wants the object gone.
    Deleted,
    /// With the message.
    Mutated(String),
    /// A ConfigurationPolicy made these differences good.
    Repaired(Vec<Difference>),
    Triggered,
    Planned,
}

#[derive(Debug, PartialEq)]
pub struct Failure {
    /// In Kyverno's words. An assertion has one for each mismatch, and any other check has one.
    pub messages: Vec<String>,
    pub differences: Vec<Difference>,
    pub disclosure: Disclosure,
    /// For a report.
    pub properties: Vec<(&'static str, String)>,
}

#[derive(Debug, PartialEq)]
pub enum Skipped {
    /// With the messages of the conditions.
    Preconditions(String),
    /// Conditions in CEL, with the words of the dialect.
    Conditions(&'static str),
    /// With the anchors that did not hold, where their values may be shown.
    Anchor(Vec<Difference>),
    Exceptions(Vec<String>),
    ExistingViolation,
    Unchanged,
}

/// An object as a generate or mutate-existing rule wants it.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub change: WriteKind,
    pub object: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WriteKind {
    Generate,
    /// Through this subresource, unless it is empty.
    Update {
        api_version: String,
        kind: String,
        subresource: String,
    },
    /// A target that is as wanted already.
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

impl Finding<'_> {
    /// The status in reports and metrics.
    pub fn status(&self) -> Status {
        match self.verdict.status() {
            Status::Fail if self.policy.report.unscored => Status::Warn,
            status => status,
        }
    }

    /// Whether it has the request refused, unless the operator's settings override its
    /// `failurePolicy`.
    pub fn denies(&self) -> bool {
        let counts = match self.verdict {
            Verdict::Error(_) => self.policy.webhook.failure_policy == FailurePolicy::Fail,
            _ => matches!(self.verdict, Verdict::Fail(_)),
        };
        counts && self.enforces && self.policy.admission
    }

    pub fn deletes(&self) -> bool {
        self.verdict == Verdict::Pass(Passed::Deleted)
    }

    /// Whether it is a failure or an error.
    pub fn is_failure_or_error(&self) -> bool {
        matches!(self.verdict, Verdict::Fail(_) | Verdict::Error(_))
    }

    pub fn message(&self) -> String {
        let rule = &self.rule.name;
        match &self.verdict {
            Verdict::Pass(Passed::Check) => format!("validation rule '{rule}' passed."),
            Verdict::Pass(Passed::Alternative(index)) => {
                format!("validation rule '{rule}' anyPattern[{index}] passed.")
            }
            Verdict::Pass(Passed::EveryElement) => "rule passed".into(),
            Verdict::Pass(Passed::PodSecurity | Passed::Expressions) => {
                format!("Validation rule '{rule}' passed.")
            }
            Verdict::Pass(Passed::Said(words)) | Verdict::Skip(Skipped::Conditions(words)) => {
                (*words).into()
            }
            Verdict::Pass(Passed::Deleted) => "the object is to be deleted".into(),
            Verdict::Pass(Passed::Excepted(keys)) => {
                format!(
                    "rule is passed due to policy exception: {}",
                    keys.join(", ")
                )
            }
            Verdict::Skip(Skipped::Exceptions(keys)) if self.policy.dialect.is_cel() => {
                format!(
                    "rule is skipped due to policy exception: {}",
                    keys.join(", ")
                )
            }
            Verdict::Pass(Passed::Repaired(_)) => "patched into compliance".into(),
            Verdict::Pass(Passed::Triggered | Passed::Planned) => String::new(),
            Verdict::Pass(Passed::Mutated(message)) | Verdict::Error(message) => message.clone(),
            Verdict::Fail(failure) => failure.messages.join("; "),
            Verdict::Skip(Skipped::Preconditions(why)) if why.is_empty() => {
                "preconditions not met".into()
            }
            Verdict::Skip(Skipped::Preconditions(why)) => format!("preconditions not met; {why}"),
            Verdict::Skip(Skipped::Anchor(unmet)) if unmet.is_empty() => {
                "conditional anchor mismatch: the pattern does not apply".into()
            }
            Verdict::Skip(Skipped::Anchor(unmet)) => unmet
                .iter()
                .map(anchor_mismatch)
                .collect::<Vec<_>>()
                .join("; "),
            // Kyverno has no space here, and people's tests compare the text.
            Verdict::Skip(Skipped::Exceptions(keys)) => {
                format!(
                    "rule is skipped due to policy exceptions{}",
                    keys.join(", ")
                )
            }
            Verdict::Skip(Skipped::ExistingViolation) => {
                "skipping the rule evaluation as pre-existing violations are allowed".into()
            }
            Verdict::Skip(Skipped::Unchanged) => "no patches applied".into(),
        }
    }

    /// A line for each difference, with only the values that may be shown.
    pub fn reasons(&self) -> Vec<String> {
        self.differences()
            .into_iter()
            .map(|(_, line)| line)
            .collect()
    }

    /// Each difference with its line of [`Self::reasons`].
    pub fn differences(&self) -> Vec<(&Difference, String)> {
        let (differences, disclosure) = match &self.verdict {
            Verdict::Fail(failure) => (&failure.differences, failure.disclosure),
            Verdict::Pass(Passed::Repaired(differences)) => (differences, Disclosure::All),
            _ => return Vec::new(),
        };
        let mut lines: Vec<(_, String)> = Vec::new();
        for (difference, line) in differences.iter().map(|it| (it, it.describe(disclosure))) {
            if !lines.iter().any(|(_, earlier)| *earlier == line) {
                lines.push((difference, line));
            }
        }
        lines
    }
}

fn anchor_mismatch(
    Difference {
        path,
        expected: wanted,
        actual: found,
    }: &Difference,
) -> String {
    let cause = match (wanted, found) {
        (Expected::Value(wanted), Some(found)) => {
            let [found, wanted] = [found, wanted].map(json::format_like_go);
            format!(
                "resource value '{found:.200}' does not match '{wanted}' at path {}",
                path.to_kyverno_path()
            )
        }
        (_, None) => "conditional anchor key doesn't exist in the resource".into(),
        _ => format!(
            "the resource does not match at path {}",
            path.to_kyverno_path()
        ),
    };
    format!("conditional anchor mismatch: {cause}")
}
