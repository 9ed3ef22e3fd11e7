//! CEL validations, in `validate.cel`, a ValidatingPolicy or a ValidatingAdmissionPolicy.
//!
//! The first validation that is not true decides the result. Messages and errors match those of the
//! dialect's upstream evaluator.

use lintel_expr::Error;
use lintel_expr::cel::Activation;
use lintel_expr::secrets::HIDDEN;

use crate::eval::cel::{self, Inputs, parameters};
use crate::eval::errors::ignore_local_error;
use crate::eval::scope::Scope;
use crate::eval::{Failure, Passed, Verdict};
use crate::model::cel::{CelValidation, Program, Validations};
use crate::model::{CelEvaluator, Exception};
use crate::trace::Topic;

/// Kubernetes' limit for the result of a `messageExpression`.
const MAX_MESSAGE_BYTES: usize = 5 << 10;

/// The result of the validations for one value of `params`.
enum Outcome {
    /// The match conditions do not hold.
    Unmatched,
    Passed,
    Failed(String),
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
                Outcome::Failed(scope.runtime().secrets.redact_rule_error(error).to_string())
            }
            Err(error) if semantics.evaluator == CelEvaluator::Kyverno => {
                return Err(error.during("failed to load context"));
            }
            Err(error) => return Err(error),
        };
        match outcome {
            Outcome::Unmatched => has_unmatched = true,
            Outcome::Passed => has_passed = true,
            Outcome::Failed(message) => {
                return Ok(Verdict::Fail(Failure::new(message, scope.disclosure())));
            }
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
    scope: &Scope,
) -> Result<Outcome, Error> {
    if !cel::match_conditions_hold(&program.conditions, activation, scope)? {
        return Ok(Outcome::Unmatched);
    }
    for (index, validation) in program.body.validations.iter().enumerate() {
        if cel::evaluate_predicate(&validation.predicate, Topic::Validation, activation, scope)? {
            continue;
        }
        record_audit_annotations(&program.body, activation, scope)?;
        let message = match scope.policy().semantics().cel.evaluator {
            CelEvaluator::Kyverno => kyverno_message(index, validation, activation)?,
            CelEvaluator::Kubernetes => kubernetes_message(validation, activation)?,
        };
        return Ok(Outcome::Failed(message));
    }
    Ok(Outcome::Passed)
}

/// An annotation that cannot be evaluated is left out. It must not turn the failure into an error,
/// which `failurePolicy: Ignore` would admit.
fn record_audit_annotations<'a>(
    validations: &'a Validations,
    activation: &Activation<'_, 'a>,
    scope: &Scope,
) -> Result<(), Error> {
    for (key, expression) in &validations.annotations {
        let Some(text) = ignore_local_error(activation.evaluate_message(expression))? else {
            continue;
        };
        let text = text.unwrap_or_else(|| HIDDEN.into());
        if !text.is_empty() {
            scope
                .run
                .audit_annotations
                .borrow_mut()
                .push((key.clone(), text));
        }
    }
    Ok(())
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
