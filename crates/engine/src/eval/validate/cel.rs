//! CEL validations, in `validate.cel`, a ValidatingPolicy or a ValidatingAdmissionPolicy.
//!
//! The first validation that is not true decides the result. Messages and errors match those of the
//! dialect's upstream evaluator.

use lintel_compare::{Difference, Disclosure, Expected};
use lintel_expr::Error;
use lintel_expr::cel::{Activation, ComputedKeys, Wanted};
use lintel_expr::secrets::HIDDEN;

use super::fail;
use crate::eval::cel::{self, Inputs, parameters};
use crate::eval::errors::ignore_local_error;
use crate::eval::scope::Scope;
use crate::eval::{Finding, Passed, Verdict};
use crate::model::cel::{CelValidation, Predicate, Program, Validations};
use crate::model::{CelEvaluator, Check, Exception};
use crate::trace::Topic;

/// Kubernetes' limit for the result of a `messageExpression`.
const MAX_MESSAGE_BYTES: usize = 5 << 10;

/// The result of the validations for one value of `params`.
pub enum Outcome {
    /// The match conditions do not hold.
    Unmatched,
    Passed,
    Failed(String, Vec<Difference>),
}

pub fn evaluate(
    program: &Program<Validations>,
    exceptions: &[&Exception],
    scope: &Scope,
) -> Result<Verdict, Error> {
    let semantics = &scope.policy().semantics().cel;
    let mut has_unmatched = false;
    let mut has_passed = false;
    for parameter in parameters::resolve(program, scope)? {
        let mut inputs = Inputs::new(scope, exceptions);
        inputs.parameters = &parameter;
        let activation = inputs.activate(&program.variables);

        let outcome = match validate(program, &activation, scope) {
            Ok(outcome) => outcome,
            // For `validate.cel`, Kyverno ignores `failurePolicy` and reports a failure.
            Err(error) if error.is_local() && !semantics.errors_follow_failure_policy => {
                let error = scope.runtime().secrets.redact_rule_error(error);
                Outcome::Failed(error.to_string(), Vec::new())
            }
            Err(error) => return Err(error),
        };
        match outcome {
            Outcome::Unmatched => has_unmatched = true,
            Outcome::Passed => has_passed = true,
            Outcome::Failed(message, differences) => return Ok(fail(message, differences, scope)),
        }
    }

    // A rule that found no parameters, and allows that, passes.
    if has_unmatched && !has_passed {
        return Ok(cel::unmatched_verdict(scope));
    }
    Ok(Verdict::Pass(match semantics.passed {
        Some(message) => Passed::WithMessage(message),
        None => Passed::Expressions,
    }))
}

fn validate<'a>(
    program: &'a Program<Validations>,
    activation: &Activation<'_, 'a>,
    scope: &Scope<'a>,
) -> Result<Outcome, Error> {
    let is_match = cel::match_conditions_hold(&program.conditions, activation, scope);
    if !is_match.map_err(|error| prefixed("failed to load context", error, scope))? {
        return Ok(Outcome::Unmatched);
    }
    check_validations(&program.body, activation, scope)
}

fn is_kyverno(scope: &Scope) -> bool {
    scope.policy().semantics().cel.evaluator == CelEvaluator::Kyverno
}

fn prefixed(prefix: &str, error: Error, scope: &Scope) -> Error {
    if is_kyverno(scope) {
        error.during(prefix)
    } else {
        error
    }
}

/// Evaluates the validations of a program whose match conditions hold.
pub fn check_validations<'a>(
    body: &'a Validations,
    activation: &Activation<'_, 'a>,
    scope: &Scope<'a>,
) -> Result<Outcome, Error> {
    let is_kyverno = is_kyverno(scope);
    let annotations = &body.annotations;
    for (index, validation) in body.validations.iter().enumerate() {
        let predicate = &validation.predicate;
        let result = cel::evaluate_predicate(predicate, Topic::Validation, activation, scope);
        if result == Ok(false) {
            cel::record_audit_annotations(annotations, activation, scope)?;
        }
        if is_kyverno && result != Ok(true) {
            record_index(index, scope);
        }
        if result.map_err(|error| prefixed("error", error, scope))? {
            continue;
        }

        let message = if is_kyverno {
            kyverno_message(index, validation, activation)?
        } else {
            kubernetes_message(validation, activation)?
        };
        let differences = explain(predicate, activation, scope);
        return Ok(Outcome::Failed(message, differences));
    }

    if is_kyverno {
        cel::record_audit_annotations(annotations, activation, scope)?;
    }
    Ok(Outcome::Passed)
}

/// Adds the index of the validation that decided the result, unless an annotation has that key.
fn record_index(index: usize, scope: &Scope) {
    let mut properties = scope.run.audit_annotations.borrow_mut();
    if !properties
        .iter()
        .any(|(key, _)| key == Finding::INDEX_PROPERTY)
    {
        properties.push((Finding::INDEX_PROPERTY.into(), index.to_string()));
    }
}

/// The fields of the object because of which a validation is false.
fn explain<'a>(
    predicate: &'a Predicate,
    activation: &Activation<'_, 'a>,
    scope: &Scope<'a>,
) -> Vec<Difference> {
    let has_parameters =
        matches!(scope.rule().check(), Some(Check::Cel(program)) if program.parameters.is_some());
    let computed_keys = if scope.disclosure() == Disclosure::All && !has_parameters {
        ComputedKeys::Shown
    } else {
        ComputedKeys::Hidden
    };
    let mut differences = Vec::new();
    for seen in activation.explain(
        &predicate.expression,
        scope.request.subject(),
        computed_keys,
    ) {
        let expected = match seen.wanted {
            Wanted::Unknown => Expected::Unknown,
            Wanted::Present => Expected::Present,
            Wanted::Absent => Expected::Absent,
            Wanted::Described(requirement) => Expected::Described(requirement),
        };
        differences.push(Difference::new(seen.path, expected, seen.value));
    }
    differences
}

/// The result of `messageExpression`, or `None` if the validation has none. A result that is
/// derived from a Secret is replaced with `message`, or else with a placeholder.
fn evaluate_message_expression<'a>(
    validation: &'a CelValidation,
    activation: &Activation<'_, 'a>,
) -> Result<Option<String>, Error> {
    let Some(expression) = &validation.message_expression else {
        return Ok(None);
    };
    let message = match activation.evaluate_message(expression)? {
        Some(message) => message,
        None if validation.message.is_empty() => HIDDEN.into(),
        None => validation.message.clone(),
    };
    Ok(Some(message))
}

/// Kyverno uses `message` only if there is no `messageExpression`, and reports an error in that.
fn kyverno_message<'a>(
    index: usize,
    validation: &'a CelValidation,
    activation: &Activation<'_, 'a>,
) -> Result<String, Error> {
    let message = match evaluate_message_expression(validation, activation) {
        Ok(Some(message)) => message,
        Ok(None) => validation.message.clone(),
        Err(error) if error.is_local() => format!("failed to evaluate message expression: {error}"),
        Err(error) => return Err(error),
    };
    if message.is_empty() {
        return Ok(format!("CEL expression validation failed at index {index}"));
    }
    Ok(message)
}

/// Kubernetes falls back from `messageExpression` to `message`, and then to the expression's
/// source.
fn kubernetes_message<'a>(
    validation: &'a CelValidation,
    activation: &Activation<'_, 'a>,
) -> Result<String, Error> {
    let computed = ignore_local_error(evaluate_message_expression(validation, activation))?;
    let computed = computed.flatten().unwrap_or_default();
    let computed = computed.trim();
    if !computed.is_empty() && !computed.contains('\n') && computed.len() <= MAX_MESSAGE_BYTES {
        return Ok(computed.to_owned());
    }

    match validation.message.trim() {
        "" => {
            let source = validation.predicate.expression.source.trim();
            Ok(format!("failed expression: {source}"))
        }
        message => Ok(message.to_owned()),
    }
}
