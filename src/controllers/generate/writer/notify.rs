//! The logs, metrics, events and reports about the writer's work.
//!
//! A policy from a file has no UID and no object, so it causes no events.

use lintel_engine::eval::{Finding, Request, Write, WriteKind};
use lintel_engine::model::ReportsOn;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::{Attempt, RuleFailures, RuleRun};
use crate::controllers::Context;
use crate::events::{
    Event, POLICY_APPLIED, POLICY_ERROR, RESOURCE_GENERATED, RESOURCE_MUTATED, reference_to,
    reference_to_policy,
};
use crate::reports::Reporter;

/// The kind of write, as logs and metrics name it.
#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Create,
    Update,
}

impl Verb {
    fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
        }
    }
}

/// Logs and counts a write. It emits an event on the policy, and on the object if that is new.
pub fn object_written(context: &Context, run: &RuleRun, verb: Verb, object: &Value) {
    let RuleRun { policy, rule, .. } = run;
    tracing::info!(
        policy = policy.id.storage_key(),
        rule = rule.name,
        object = %ObjectId::from_object(object),
        verb = verb.as_str(),
        "wrote an object"
    );
    context
        .metrics
        .count_write(policy.id.storage_key(), verb.as_str());
    if policy.uid.is_empty() {
        return;
    }

    let component = rule.body.rule_type();
    let object_reference = reference_to(object);
    let (action, note) = match rule.generation() {
        Some(_) => (RESOURCE_GENERATED, "resource generated"),
        None => (RESOURCE_MUTATED, "resource mutated"),
    };
    let on_policy = Event {
        reason: POLICY_APPLIED,
        action,
        regarding: &reference_to_policy(policy),
        related: Some(&object_reference),
        note: note.into(),
    };
    context.emit(component, &on_policy);

    if verb == Verb::Create {
        let on_object = Event {
            reason: POLICY_APPLIED,
            action: "None",
            regarding: &object_reference,
            related: None,
            note: format!(
                "Created {} {} as a result of applying policy {}/{}",
                object.kind(),
                object.name(),
                policy.id.name(),
                rule.name
            ),
        };
        context.emit(component, &on_object);
    }
}

/// Counts a rule that failed or was stopped. It emits events on the policy and on the trigger,
/// unless the rule's previous events had the same message.
pub fn rule_failed(
    context: &Context,
    run: &RuleRun,
    attempt: &Attempt,
    message: &str,
    failures: &mut RuleFailures,
) {
    let RuleRun { policy, rule, .. } = run;
    context.metrics.count_policy_failure(&policy.id);

    let previous = failures.reported.insert(rule.name.clone(), message.into());
    if previous.as_deref() != Some(message) && !policy.uid.is_empty() {
        let emit = |regarding, related| {
            let event = Event {
                reason: POLICY_ERROR,
                action: "None",
                regarding,
                related: Some(related),
                note: format!("policy {}/{} error: {message}", policy.id.name(), rule.name),
            };
            context.emit(rule.body.rule_type(), &event);
        };
        let policy_reference = reference_to_policy(policy);
        let trigger_reference = reference_to(run.request.subject());
        emit(&policy_reference, &trigger_reference);
        if run.concerns_trigger(attempt) {
            emit(&trigger_reference, &policy_reference);
        }
    }

    // The worker pool logs failures, but a stop is not returned to it as an error.
    if attempt.failures.is_empty() {
        tracing::warn!(
            policy = policy.id.storage_key(),
            rule = rule.name,
            reason = message,
            "stopped a rule that triggers itself"
        );
    }
}

/// Adds a rule's findings to the trigger's report, or for a MutatingPolicy, to the reports of the
/// targets that it changed.
pub fn report_findings(context: &Context, run: &RuleRun, findings: &mut [Finding]) {
    let Some(reporter) = &context.reporter else {
        return;
    };
    let reports_on = match run.rule.generation() {
        Some(_) => ReportsOn::Trigger,
        None => run.policy.semantics().mutate_existing_reports_on,
    };
    match reports_on {
        ReportsOn::Trigger => reporter.queue_trigger_results(&run.request, findings),
        ReportsOn::Targets => {
            for finding in findings {
                for write in std::mem::take(&mut finding.writes) {
                    if write.kind != WriteKind::None {
                        report_target(reporter, finding, write);
                    }
                }
            }
        }
    }
}

/// A target's result has only its own write and audit annotations.
fn report_target(reporter: &Reporter, finding: &mut Finding, mut write: Write) {
    finding.properties = std::mem::take(&mut write.properties);
    finding.writes = vec![write];
    for write in &finding.writes {
        let target = Request::for_existing(&write.object);
        reporter.queue_trigger_results(&target, std::slice::from_ref(finding));
    }
}
