//! Validations. The first that is not true gives the result, in the words of its dialect.

use lintel_expr::Error;
use lintel_expr::cel::Activation;
use lintel_expr::secrets::HIDDEN;

use super::host::Inputs;
use super::{holds, is_matched, parameters, unmatched};
use crate::dialect::cel::{CelValidation, Program, Validations};
use crate::eval::context::unless_faulty;
use crate::eval::scope::Scope;
use crate::eval::{Failure, Passed, Verdict};
use crate::model::{Dialect, Exception};
use crate::trace::Topic;

/// In bytes, as in Kubernetes.
const MAX_MESSAGE: usize = 5 << 10;

pub fn run(
    program: &Program<Validations>,
    exceptions: &[&Exception],
    scope: &Scope,
) -> Result<Verdict, Error> {
    let dialect = scope.run.policy.dialect;
    let mut has_run = false;
    let mut has_matched = false;
    for parameter in parameters::of(program, scope)? {
        let mut inputs = Inputs::new(scope, exceptions);
        inputs.parameters = &parameter;
        let activation = inputs.activate(&program.variables);
        let judged = is_matched(&program.conditions, &activation, scope).and_then(|is_matched| {
            (has_run, has_matched) = (true, has_matched || is_matched);
            if is_matched {
                first_failure(&program.body, &activation, scope)
            } else {
                Ok(None)
            }
        });
        let message = match judged {
            Ok(None) => continue,
            Ok(Some(message)) => message,
            // For such a rule, Kyverno pays no heed to `failurePolicy`.
            Err(error) if error.is_local() && dialect == Dialect::Classic => scope
                .run
                .runtime
                .secrets
                .screen_rule_error(error)
                .to_string(),
            Err(error) if dialect == Dialect::Cel => {
                return Err(error.during("failed to load context"));
            }
            Err(error) => return Err(error),
        };
        let messages = vec![message];
        let disclosure = scope.disclosure();
        return Ok(Verdict::Fail(Failure {
            messages,
            differences: Vec::new(),
            disclosure,
            properties: Vec::new(),
        }));
    }
    Ok(match dialect {
        _ if has_run && !has_matched => unmatched(scope),
        Dialect::Cel => Verdict::Pass(Passed::Said("success")),
        Dialect::Native => Verdict::Pass(Passed::Said("")),
        _ => Verdict::Pass(Passed::Expressions),
    })
}

fn first_failure<'a>(
    checks: &'a Validations,
    activation: &Activation<'_, 'a>,
    scope: &Scope,
) -> Result<Option<String>, Error> {
    for (index, demand) in checks.validations.iter().enumerate() {
        if holds(&demand.predicate, Topic::Validation, activation, scope)? {
            continue;
        }
        // An annotation that cannot be evaluated must not turn a denial into an error, which may be
        // ignored.
        for (key, expression) in &checks.annotations {
            let text = unless_faulty(activation.message(expression))?
                .map(|text| text.unwrap_or_else(|| HIDDEN.into()));
            let text = text.filter(|text| !text.is_empty());
            scope
                .run
                .annotations
                .borrow_mut()
                .extend(text.map(|text| (key.clone(), text)));
        }
        return message(index, demand, activation, scope.run.policy.dialect).map(Some);
    }
    Ok(None)
}

fn message<'a>(
    index: usize,
    demand: &'a CelValidation,
    activation: &Activation<'_, 'a>,
    dialect: Dialect,
) -> Result<String, Error> {
    let fixed = || {
        if demand.message.is_empty() {
            HIDDEN.into()
        } else {
            demand.message.clone()
        }
    };
    let compute = |expression| Ok(activation.message(expression)?.unwrap_or_else(fixed));
    let computed: Result<_, Error> = demand.message_expression.as_ref().map(compute).transpose();
    if dialect == Dialect::Cel {
        return match computed.map(|text| text.unwrap_or_else(|| demand.message.clone())) {
            Ok(text) if text.is_empty() => {
                Ok(format!("CEL expression validation failed at index {index}"))
            }
            Err(error) if error.is_local() => {
                Ok(format!("failed to evaluate message expression: {error}"))
            }
            other => other,
        };
    }
    let computed = unless_faulty(computed)?.flatten().unwrap_or_default();
    let usable =
        Some(computed.trim()).filter(|text| !text.contains('\n') && text.len() <= MAX_MESSAGE);
    let text = usable
        .into_iter()
        .chain([demand.message.trim()])
        .find(|text| !text.is_empty());
    Ok(text.map_or_else(
        || {
            format!(
                "failed expression: {}",
                demand.predicate.expression.source.trim()
            )
        },
        str::to_owned,
    ))
}
