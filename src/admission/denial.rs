//! Turns the findings of rules into a denial or warnings.
//!
//! A denial starts with the text that Kyverno would send, and then lists every violation.

use lintel_engine::eval::{Finding, Passed, Request, Verdict};
use lintel_engine::model::{DenialStyle, FailurePolicy, Phase, RuleBody};
use lintel_object::{Fields, yaml};
use serde_json::Value;

use super::review::Reply;
use crate::config::settings::Settings;

/// Returns a denial if any finding blocks the request, and otherwise the warnings.
pub fn reply(findings: &[Finding], request: &Request, settings: &Settings) -> Reply {
    let (by_rule, by_policy): (Vec<_>, Vec<_>) = findings
        .iter()
        .filter(|finding| is_blocking(finding, settings))
        .partition(|finding| finding.policy.semantics().denial_style == DenialStyle::ByRule);

    let mut denials = Vec::new();
    if let Some(denial) = denial_by_rule(&by_rule, request) {
        denials.push(denial);
    }
    denials.extend(by_policy.iter().copied().map(policy_sentence));
    if !denials.is_empty() {
        let mut denial = denials.join("; ");
        if !settings.features.replaces_kyverno {
            add_violations(&mut denial, &[by_rule, by_policy].concat());
        }
        return Reply::deny(denial);
    }

    Reply {
        warnings: findings.iter().flat_map(warnings).collect(),
        ..Reply::default()
    }
}

pub fn is_denied(findings: &[Finding], settings: &Settings) -> bool {
    findings
        .iter()
        .any(|finding| is_blocking(finding, settings))
}

/// Whether a finding denies the request. That depends on the action of its own rule.
fn is_blocking(finding: &Finding, settings: &Settings) -> bool {
    match finding.verdict {
        Verdict::Fail(_) => finding.enforces,
        Verdict::Error(_) => {
            finding.enforces && settings.failure_policy(finding.policy) == FailurePolicy::Fail
        }
        Verdict::Pass(_) | Verdict::Skip(_) => false,
    }
}

/// Words a denial or a warning in the style of [`DenialStyle::ByPolicy`].
fn policy_sentence(finding: &Finding) -> String {
    let outcome = match finding.verdict {
        Verdict::Error(_) => "error",
        _ => "failed",
    };
    let policy = finding.policy.id.name();
    format!("Policy {policy} {outcome}: {}", finding.message())
}

/// Words one denial for all the blocking findings in the style of [`DenialStyle::ByRule`].
fn denial_by_rule(findings: &[&Finding], request: &Request) -> Option<String> {
    let first = findings.first()?;
    if first.rule.phase() == Phase::Mutate {
        return Some(mutation_error(first));
    }
    Some(blocked_message(findings, request))
}

fn mutation_error(finding: &Finding) -> String {
    let policy = finding.policy.id.name();
    let rule = &finding.rule.name;
    format!(
        "mutation policy {policy} error: failed to apply policy {policy} rules [{rule}: {}]",
        finding.message()
    )
}

/// Returns Kyverno's denial: a heading, and a YAML map of the messages by policy and rule.
fn blocked_message(findings: &[&Finding], request: &Request) -> String {
    let mut messages = Value::Null;
    for finding in findings {
        let id = &finding.policy.id;
        let rule = &finding.rule.name;
        // Policies of two kinds can have the same name and rule name. The second one is listed
        // under its longer key, so that neither message is lost.
        let policy = if messages.at(&[id.name(), rule]).is_null() {
            id.name()
        } else {
            id.storage_key()
        };
        messages
            .map_mut(&[policy])
            .insert(rule.clone(), finding.message().into());
    }

    let namespace = if request.is_namespace() {
        ""
    } else {
        request.namespace()
    };
    let kind = match request.subject().kind() {
        "" => request.kind.kind,
        kind => kind,
    };
    format!(
        "\n\nresource {kind}/{namespace}/{} was blocked due to the following policies \n\n{}",
        request.name(),
        yaml::write(&messages)
    )
}

/// Adds the "what to change" section, if any finding lists violations.
fn add_violations(denial: &mut String, findings: &[&Finding]) {
    let mut sections = String::new();
    for finding in findings {
        let reasons = finding.reasons();
        if reasons.is_empty() {
            continue;
        }
        let policy = finding.policy.id.name();
        match finding.policy.semantics().denial_style {
            DenialStyle::ByRule => sections.extend([policy, "/", &finding.rule.name, ":\n"]),
            DenialStyle::ByPolicy => sections.extend([policy, ":\n"]),
        }
        for reason in &reasons {
            sections.extend(["  - ", reason, "\n"]);
        }
    }
    if sections.is_empty() {
        return;
    }
    if !denial.ends_with('\n') {
        denial.push('\n');
    }
    denial.extend(["\nwhat to change\n\n", &sections]);
}

/// Returns the warnings for a finding that does not block the request.
fn warnings(finding: &Finding) -> Vec<String> {
    if !should_warn(finding) {
        return Vec::new();
    }
    match finding.policy.semantics().denial_style {
        DenialStyle::ByPolicy if finding.is_failure_or_error() => vec![policy_sentence(finding)],
        DenialStyle::ByPolicy => Vec::new(),
        DenialStyle::ByRule => rule_warnings(finding),
    }
}

fn should_warn(finding: &Finding) -> bool {
    match finding.verdict {
        // An enforcing rule gets here only because of `failurePolicy: Ignore`. It always warns.
        Verdict::Error(_) => finding.enforces || finding.policy.emits_warnings,
        Verdict::Fail(_) | Verdict::Pass(Passed::Mutated(_) | Passed::Repaired(_)) => {
            finding.policy.emits_warnings
        }
        Verdict::Pass(_) | Verdict::Skip(_) => false,
    }
}

/// Returns one warning for the rule, or for a ConfigurationPolicy one for each violation.
fn rule_warnings(finding: &Finding) -> Vec<String> {
    let policy = finding.policy.id.name();
    let heading = format!(
        "policy {policy}.{}: {}",
        finding.rule.name,
        finding.message()
    );
    if let RuleBody::Configure(_) = finding.rule.body {
        let reasons = finding.reasons();
        if !reasons.is_empty() {
            return reasons
                .iter()
                .map(|reason| format!("{heading}: {reason}"))
                .collect();
        }
    }
    vec![heading]
}
