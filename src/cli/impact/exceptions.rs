//! Exceptions that have expired, or that lift nothing.

use std::collections::HashMap;

use jiff::Timestamp;
use lintel_engine::dialect::cel::Allowance;
use lintel_engine::dialect::classic::exception::ExceptionId;
use lintel_engine::eval::{Finding, Passed, Skipped, Verdict};
use lintel_engine::model::{Exception, PolicySet};
use lintel_manifest::{Location, PolicySources};
use serde::Serialize;

use crate::cli::offline::ObjectResult;

#[derive(Serialize)]
pub struct Stale {
    pub exception: String,
    pub expired: bool,
    pub reason: String,
    pub at: Option<Location>,
}

/// The exceptions that applied to an object, and whether each made a difference. `unexcepted`
/// judges it without any.
pub fn uses<'a>(
    judgement: &ObjectResult,
    set: &PolicySet,
    unexcepted: impl FnOnce() -> ObjectResult<'a>,
) -> Vec<(ExceptionId, bool)> {
    let applied = |finding: &Finding| match &finding.verdict {
        Verdict::Skip(Skipped::Exceptions(keys)) | Verdict::Pass(Passed::Excepted(keys)) => {
            keys.clone()
        }
        // One with images or values is read by the policy, which does not name it either.
        Verdict::Pass(_) if finding.policy.dialect.is_cel() => {
            let lists = set
                .exceptions
                .iter()
                .filter(|it| it.allowance.as_ref().is_some_and(Allowance::has_lists));
            lists
                .filter(|it| it.names(finding.policy, finding.rule))
                .map(|it| it.key.clone())
                .collect()
        }
        // One with exclusions may have lifted a part of a failure, which does not name it.
        Verdict::Fail(_) => {
            let partial = set
                .exceptions
                .iter()
                .filter(|it| !it.pod_security.is_empty());
            partial
                .filter(|it| it.names(finding.policy, finding.rule))
                .map(|it| it.key.clone())
                .collect()
        }
        _ => Vec::new(),
    };
    let excepted: Vec<_> = judgement
        .findings
        .iter()
        .map(|it| (it, applied(it)))
        .filter(|(_, keys)| !keys.is_empty())
        .collect();
    if excepted.is_empty() {
        return Vec::new();
    }
    let bare = unexcepted();
    let mut uses = Vec::new();
    for (finding, keys) in excepted {
        let without = bare
            .findings
            .iter()
            .find(|it| std::ptr::eq(it.rule, finding.rule));
        let acts = |it: &Finding| {
            it.is_failure_or_error()
                || it.deletes()
                || !it.writes.is_empty()
                || matches!(
                    it.verdict,
                    Verdict::Pass(Passed::Mutated(_) | Passed::Repaired(_))
                )
        };
        let lifts = without.is_some_and(|it| acts(it) && it.verdict != finding.verdict);
        if lifts || !finding.is_failure_or_error() {
            uses.extend(
                keys.iter()
                    .map(|key| (ExceptionId::for_policy(finding.policy, key), lifts)),
            );
        }
    }
    uses
}

pub fn stale(
    set: &PolicySet,
    written: &PolicySources,
    uses: &HashMap<ExceptionId, bool>,
    now: Timestamp,
) -> Vec<Stale> {
    let check = |exception: &Exception| {
        let expiry = exception.expires.filter(|expiry| *expiry <= now);
        let names_a_rule = set
            .policies()
            .iter()
            .any(|it| it.rules.iter().any(|rule| exception.names(it, rule)));
        let reason = match (expiry, uses.get(&exception.id())) {
            (Some(expiry), _) => format!("it expired at {expiry}"),
            _ if !names_a_rule => "it names no rule that exists".into(),
            (_, None) => "it applies to none of the objects".into(),
            (_, Some(false)) => "the objects that it applies to would pass without it".into(),
            (_, Some(true)) => return None,
        };
        let at = written.exception(&exception.id()).place();
        Some(Stale {
            exception: exception.key.clone(),
            expired: expiry.is_some(),
            reason,
            at,
        })
    };
    set.exceptions
        .iter()
        .filter_map(|exception| check(exception))
        .collect()
}
