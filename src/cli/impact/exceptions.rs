//! Finds the exceptions that have expired or have no effect.

use std::collections::HashMap;
use std::ptr;

use jiff::Timestamp;
use lintel_engine::eval::{Finding, Passed, Skipped, Verdict};
use lintel_engine::model::{CelException, Exception, ExceptionApi, ExceptionId, PolicySet};
use lintel_manifest::Location;
use serde::Serialize;

use super::PolicyVersion;
use crate::cli::offline::ObjectResult;

/// An exception that could be deleted.
#[derive(Serialize)]
pub struct StaleException {
    pub exception: String,
    pub expired: bool,
    pub reason: String,
    pub at: Option<Location>,
}

/// An exception that applied to an object.
pub struct ExceptionUse {
    pub id: ExceptionId,
    /// Whether the rule would have treated the object differently without exceptions.
    pub has_effect: bool,
}

/// Finds the exceptions that applied to an object. `evaluate_without_exceptions` is only called if
/// there are any.
pub fn find_uses<'a>(
    result: &ObjectResult,
    set: &PolicySet,
    evaluate_without_exceptions: impl FnOnce() -> ObjectResult<'a>,
) -> Vec<ExceptionUse> {
    let excepted: Vec<_> = result
        .findings
        .iter()
        .map(|finding| (finding, applied_exceptions(finding, set)))
        .filter(|(_, keys)| !keys.is_empty())
        .collect();
    if excepted.is_empty() {
        return Vec::new();
    }

    let baseline = evaluate_without_exceptions();
    let mut uses = Vec::new();
    for (finding, keys) in excepted {
        let unexcepted = baseline
            .findings
            .iter()
            .find(|other| ptr::eq(other.rule, finding.rule));
        let has_effect = unexcepted
            .is_some_and(|other| affects_object(other) && other.verdict != finding.verdict);
        // If a failure is the same without exceptions, there is no sign that any of them applied.
        if finding.is_failure_or_error() && !has_effect {
            continue;
        }
        for key in keys {
            let id = ExceptionId::for_policy(finding.policy, &key);
            uses.push(ExceptionUse { id, has_effect });
        }
    }
    uses
}

/// The keys of the exceptions that applied, or may have applied, to a finding.
fn applied_exceptions(finding: &Finding, set: &PolicySet) -> Vec<String> {
    let keys_where = |is_candidate: fn(&Exception) -> bool| {
        set.exceptions
            .iter()
            .filter(|exception| is_candidate(exception))
            .filter(|exception| exception.names(finding.policy, finding.rule))
            .map(|exception| exception.key.clone())
            .collect()
    };
    match &finding.verdict {
        Verdict::Skip(Skipped::Exceptions(keys)) | Verdict::Pass(Passed::Excepted(keys)) => {
            keys.clone()
        }
        // A CEL policy reads an exception's allowed images and values itself, so its finding does
        // not name the exception.
        Verdict::Pass(_) if finding.policy.semantics().exceptions == ExceptionApi::Cel => {
            keys_where(|exception| {
                exception
                    .allowance
                    .as_ref()
                    .is_some_and(CelException::has_lists)
            })
        }
        // A Pod Security exception may have removed part of a failure, which does not name it.
        Verdict::Fail(_) => keys_where(|exception| !exception.pod_security.is_empty()),
        _ => Vec::new(),
    }
}

/// Whether a finding fails, deletes or mutates the object, or writes another one.
fn affects_object(finding: &Finding) -> bool {
    finding.is_failure_or_error()
        || finding.deletes()
        || !finding.writes.is_empty()
        || matches!(
            finding.verdict,
            Verdict::Pass(Passed::Mutated(_) | Passed::Repaired(_))
        )
}

/// `uses` has each exception that applied to any object, and whether it ever had an effect.
pub(super) fn find_stale(
    policies: &PolicyVersion,
    uses: &HashMap<ExceptionId, bool>,
    now: Timestamp,
) -> Vec<StaleException> {
    let mut stale = Vec::new();
    for exception in &policies.set.exceptions {
        let id = exception.id();
        let expired_at = exception.expires.filter(|expiry| *expiry <= now);
        let reason = if let Some(expiry) = expired_at {
            format!("it expired at {expiry}")
        } else if !names_existing_rule(exception, &policies.set) {
            "it names no rule that exists".into()
        } else {
            match uses.get(&id) {
                None => "it applies to none of the objects".into(),
                Some(false) => "the objects that it applies to would pass without it".into(),
                Some(true) => continue,
            }
        };
        stale.push(StaleException {
            exception: exception.key.clone(),
            expired: expired_at.is_some(),
            reason,
            at: policies.sources.exception(&id).location(),
        });
    }
    stale
}

fn names_existing_rule(exception: &Exception, set: &PolicySet) -> bool {
    set.policies().iter().any(|policy| {
        policy
            .rules
            .iter()
            .any(|rule| exception.names(policy, rule))
    })
}
