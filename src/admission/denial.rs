//! What findings mean for the reply, and its words: Kyverno's, and then every violation.

use lintel_engine::eval::{Finding, Passed, Request, Verdict};
use lintel_engine::model::{FailurePolicy, Phase, RuleBody};
use lintel_object::{Fields, yaml};
use serde_json::Value;

use super::review::Reply;
use crate::config::settings::Settings;

pub fn reply(findings: &[Finding], request: &Request, settings: &Settings) -> Reply {
    let (blocking, others): (Vec<_>, Vec<_>) = findings
        .iter()
        .partition(|finding| blocks(finding, settings));
    let (in_cel, blocking): (Vec<_>, Vec<_>) = blocking
        .into_iter()
        .partition(|it| it.policy.dialect.is_cel());
    let denial = blocking.first().map(|first| match first.rule.phase() {
        Phase::Mutate => {
            let policy = &first.policy.name;
let rule = &first.rule.name;
            format!(
                "mutation policy {policy} error: failed to apply policy {policy} rules [{rule}: {}]",
                first.message()
            )
        }
        _ if settings.features.replaces_kyverno => blocked(&blocking, request),
        _ => blocked(&blocking, request) + &violations(&blocking),
    });
    let parts: Vec<_> = denial
        .into_iter()
        .chain(in_cel.into_iter().map(sentence))
        .collect();
    let denial = (!parts.is_empty()).then(|| parts.join("; "));
    // A denial says all there is to say.
    let warnings = others
        .into_iter()
        .filter(|_| denial.is_none())
        .flat_map(warnings)
        .collect();
    Reply {
        denial,
        warnings,
        patch: None,
    }
}

/// Each rule is judged by its own action.
fn blocks(finding: &Finding, settings: &Settings) -> bool {
    match finding.verdict {
        Verdict::Fail(_) => finding.enforces,
        Verdict::Error(_) => {
            finding.enforces && settings.failure_policy(finding.policy) == FailurePolicy::Fail
        }
        Verdict::Pass(_) | Verdict::Skip(_) => false,
    }
}

/// How the kinds that are written in CEL word a denial or a warning.
fn sentence(finding: &Finding) -> String {
    let outcome = if matches!(finding.verdict, Verdict::Error(_)) {
        "error"
    } else {
        "failed"
    };
    format!(
        "Policy {} {outcome}: {}",
        finding.policy.name,
        finding.message()
    )
}

fn blocked(findings: &[&Finding], request: &Request) -> String {
    let mut messages = Value::Null;
    for finding in findings {
        // Policies of two kinds may share their name and that of a rule, and neither message may be
        // lost.
        let is_taken = !messages
            .at(&[&finding.policy.name, &finding.rule.name])
            .is_null();
        let policy = if is_taken {
            &finding.policy.key
        } else {
            &finding.policy.name
        };
        messages
            .map_mut(&[policy])
            .insert(finding.rule.name.clone(), finding.message().into());
    }
    let namespace = if request.is_namespace() {
        ""
    } else {
        request.namespace()
    };
    let kind = Some(request.subject().kind())
        .filter(|kind| !kind.is_empty())
        .unwrap_or(request.kind.kind);
    format!(
        "\n\nresource {kind}/{namespace}/{} was blocked due to the following policies \n\n{}",
        request.name(),
        yaml::write(&messages)
    )
}

fn violations(findings: &[&Finding]) -> String {
    let section = |finding: &&Finding| {
        let lines: String = finding
            .reasons()
            .iter()
            .map(|reason| format!("  - {reason}\n"))
            .collect();
        (!lines.is_empty())
            .then(|| format!("{}/{}:\n{lines}", finding.policy.name, finding.rule.name))
    };
    let sections: String = findings.iter().filter_map(section).collect();
    if sections.is_empty() {
        sections
    } else {
        format!("\nwhat to change\n\n{sections}")
    }
}

fn warnings(finding: &Finding) -> Vec<String> {
    let is_told = match finding.verdict {
        // It would have denied, but for `failurePolicy: Ignore`.
        Verdict::Error(_) => finding.enforces || finding.policy.emits_warnings,
        Verdict::Fail(_) | Verdict::Pass(Passed::Mutated(_) | Passed::Repaired(_)) => {
            finding.policy.emits_warnings
        }
        Verdict::Pass(_) | Verdict::Skip(_) => false,
    };
    let heading = || {
        format!(
            "policy {}.{}: {}",
            finding.policy.name,
            finding.rule.name,
            finding.message()
        )
    };
    match &finding.rule.body {
        _ if !is_told => Vec::new(),
        _ if finding.policy.dialect.is_cel() && finding.is_failure_or_error() => {
            vec![sentence(finding)]
        }
        _ if finding.policy.dialect.is_cel() => Vec::new(),
        RuleBody::Configure(_) if !finding.reasons().is_empty() => finding
            .reasons()
            .iter()
            .map(|reason| format!("{}: {reason}", heading()))
            .collect(),
        _ => vec![heading()],
    }
}
