//! A rule for images runs in both webhooks. The command line shows one result and one trace for it.

use std::ptr;

use lintel_engine::eval::{Finding, Status};
use lintel_engine::model::Phase;
use lintel_engine::trace::Trace;

/// Keeps the worse of a rule's two findings. Of two equal ones, the first says more.
pub fn merge_findings(findings: &mut Vec<Finding>) {
    if !findings.iter().any(is_from_mutating_webhook) {
        return;
    }
    let mut merged: Vec<Finding> = Vec::new();
    for finding in findings.drain(..) {
        let mut earlier = merged
            .iter_mut()
            .filter(|first| is_from_mutating_webhook(first));
        match earlier.find(|first| ptr::eq(first.rule, finding.rule)) {
            Some(first) if severity(&finding) > severity(first) => *first = finding,
            Some(_) => {}
            None => merged.push(finding),
        }
    }
    *findings = merged;
}

fn is_from_mutating_webhook(finding: &Finding) -> bool {
    finding.phase == Phase::VerifyImages
}

/// A failure ranks above an error, because it denies under every `failurePolicy`.
fn severity(finding: &Finding) -> u8 {
    match finding.verdict.status() {
        Status::Pass | Status::Skip => 0,
        Status::Error => 1,
        Status::Fail | Status::Warn => 2,
    }
}

/// Adds a trace, or adds its new notes to the earlier trace of the same rule.
pub fn add_trace(traces: &mut Vec<Trace>, trace: Trace) {
    let is_same_rule =
        |first: &&mut Trace| first.rule == trace.rule && first.policy == trace.policy;
    let Some(first) = traces.iter_mut().find(is_same_rule) else {
        return traces.push(trace);
    };
    first.is_confidential |= trace.is_confidential;
    for note in trace.notes {
        if !first.notes.contains(&note) {
            first.notes.push(note);
        }
    }
}
