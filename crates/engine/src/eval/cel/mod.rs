//! The parts that all CEL rules share. Each rule type has its own `cel.rs` in its folder.
//!
//! `constraints.rs` decides whether `matchConstraints` select a request. `parameters.rs` then finds
//! the values of `params`. For each value, `host.rs` provides the inputs of the expressions, and
//! this file evaluates the match conditions.

pub mod constraints;
mod host;
pub mod parameters;

use lintel_expr::Error;
use lintel_expr::cel::Activation;
use lintel_expr::lookup::Need;
use lintel_expr::secrets::HIDDEN;
use lintel_object::Fields;
use serde_json::Value;

pub use self::host::{Generated, Inputs};
use super::errors::ignore_local_error;
use super::scope::{RuleRun, Scope};
use super::{Engine, Request, Skipped, Verdict};
use crate::model::cel::{AuditAnnotation, Predicate};
use crate::model::{CelEvaluator, CelException, FailurePolicy, Policy, Rule};
use crate::trace::{Site, Topic};

/// Evaluates one boolean expression. The text of an error matches the upstream evaluator's.
pub fn evaluate_predicate<'a>(
    predicate: &'a Predicate,
    topic: Topic,
    activation: &Activation<'_, 'a>,
    scope: &Scope,
) -> Result<bool, Error> {
    let source = &predicate.expression.source;
    let result = activation.evaluate_bool(&predicate.expression);
    if let Some(tracer) = scope.tracer() {
        let words: Vec<_> = source.split_whitespace().collect();
        let site = Site::Condition(predicate.at.clone());
        tracer.record(topic, Some(result == Ok(true)), site, words.join(" "));
    }

    result.map_err(|error| match scope.policy().semantics().cel.evaluator {
        CelEvaluator::Kyverno => error,
        CelEvaluator::Kubernetes => {
            error.during(format_args!("expression '{source}' resulted in error"))
        }
    })
}

/// Whether all conditions are true. A false condition wins over an error in another.
pub fn all_hold<'a>(
    conditions: &'a [Predicate],
    activation: &Activation<'_, 'a>,
    scope: &Scope,
) -> Result<bool, Error> {
    let mut first_error = None;
    for condition in conditions {
        match evaluate_predicate(condition, Topic::Condition, activation, scope) {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            Err(error) if error.is_local() => {
                first_error.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
    }
    match first_error {
        Some(error) => Err(error),
        None => Ok(true),
    }
}

/// Like [`all_hold`], except that an error counts as no match under `failurePolicy: Ignore`.
pub fn match_conditions_hold<'a>(
    conditions: &'a [Predicate],
    activation: &Activation<'_, 'a>,
    scope: &Scope,
) -> Result<bool, Error> {
    let policy = scope.policy();
    let ignores_errors = policy.semantics().cel.errors_follow_failure_policy
        && policy.webhook.failure_policy == FailurePolicy::Ignore;
    match all_hold(conditions, activation, scope) {
        Err(error) if ignores_errors && error.is_local() => Ok(false),
        result => result,
    }
}

/// Adds the annotations to the properties of the rule's result, except for the empty ones.
///
/// One that cannot be evaluated is left out. It must not turn a failure into an error, which
/// `failurePolicy: Ignore` would admit.
pub fn record_audit_annotations<'a>(
    annotations: &'a [AuditAnnotation],
    activation: &Activation<'_, 'a>,
    scope: &Scope,
) -> Result<(), Error> {
    for AuditAnnotation { key, value } in annotations {
        let Some(text) = ignore_local_error(activation.evaluate_message(value))? else {
            continue;
        };
        let text = text.unwrap_or_else(|| HIDDEN.into());
        if !text.is_empty() {
            let mut recorded = scope.run.audit_annotations.borrow_mut();
            recorded.push((key.clone(), text));
        }
    }
    Ok(())
}

/// The verdict of a rule whose match conditions do not hold.
pub fn unmatched_verdict(scope: &Scope) -> Verdict {
    Verdict::Skip(Skipped::Conditions(
        scope.policy().semantics().cel.unmatched,
    ))
}

/// Whether the match conditions of a PolicyException hold for the request.
pub fn exception_matches(allowance: &CelException, scope: &Scope) -> Result<bool, Error> {
    let inputs = Inputs::new(scope, &[]);
    all_hold(&allowance.conditions, &inputs.activate(&[]), scope)
}

/// Whether the result of an expression has an `apiVersion`, a `kind` and a name.
pub fn has_identity(object: &Value) -> bool {
    !object.api_version().is_empty() && !object.kind().is_empty() && !object.name().is_empty()
}

impl Engine<'_, '_> {
    /// Whether the `matchConditions` of the policy's webhook would keep the API server from sending
    /// this request. A condition with an error excludes nothing.
    pub(crate) fn is_excluded_by_webhook(
        self,
        policy: &Policy,
        rule: &Rule,
        request: &Request,
    ) -> Result<bool, Need> {
        let conditions = policy
            .webhook
            .scan_conditions
            .as_deref()
            .unwrap_or_default();
        if conditions.is_empty() {
            return Ok(false);
        }

        let run = RuleRun::new(policy, rule, self.cx);
        let scope = Scope::root(&run, *request, &[]);
        let inputs = Inputs::new(&scope, &[]);
        match all_hold(conditions, &inputs.activate(&[]), &scope) {
            Ok(holds) => Ok(!holds),
            Err(Error::Need(need)) => Err(need),
            Err(_) => Ok(false),
        }
    }
}
