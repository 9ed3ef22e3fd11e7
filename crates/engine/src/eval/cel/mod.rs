//! Rules that are written in CEL.

pub mod constraints;
pub mod delete;
pub mod existing;
pub mod generate;
mod host;
pub mod mutate;
mod parameters;
pub mod validate;

use lintel_expr::Error;
use lintel_expr::cel::Activation;
use lintel_expr::lookup::Need;

use self::host::Inputs;
use super::scope::{RuleRun, Scope};
use super::{Engine, Request};
use crate::dialect::cel::{Allowance, Predicate};
use crate::model::{Dialect, FailurePolicy, Policy, Rule};
use crate::trace::{Site, Topic};

/// Kyverno's words for a test that cannot be evaluated.
fn failed(test: &Predicate, error: Error, scope: &Scope) -> Error {
    match scope.run.policy.dialect {
        Dialect::Cel => error,
        _ => error.during(format_args!(
            "expression '{}' resulted in error",
            test.expression.source
        )),
    }
}

fn holds<'a>(
    test: &'a Predicate,
    topic: Topic,
    activation: &Activation<'_, 'a>,
    scope: &Scope,
) -> Result<bool, Error> {
    let truth = activation.truth(&test.expression);
    if let Some(tracer) = scope.tracer() {
        let text = test
            .expression
            .source
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        tracer.note(
            topic,
            Some(truth == Ok(true)),
            Site::Condition(test.at.clone()),
            text,
        );
    }
    truth.map_err(|error| failed(test, error, scope))
}

/// A false one decides, even beside one that is in error.
fn all_hold<'a>(
    tests: &'a [Predicate],
    activation: &Activation<'_, 'a>,
    scope: &Scope,
) -> Result<bool, Error> {
    let mut first_error = None;
    for test in tests {
        match holds(test, Topic::Condition, activation, scope) {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            Err(error) if error.is_local() => drop(first_error.get_or_insert(error)),
            Err(error) => return Err(error),
        }
    }
    first_error.map_or(Ok(true), Err)
}

/// Whether match conditions let a rule go on. Under `failurePolicy: Ignore`, an error in them is no
/// match.
fn is_matched<'a>(
    conditions: &'a [Predicate],
    activation: &Activation<'_, 'a>,
    scope: &Scope,
) -> Result<bool, Error> {
    let policy = scope.run.policy;
    let forgives = policy.dialect != Dialect::Classic
        && policy.webhook.failure_policy == FailurePolicy::Ignore;
    all_hold(conditions, activation, scope).or_else(|error| {
        if forgives && error.is_local() {
            Ok(false)
        } else {
            Err(error)
        }
    })
}

/// Kyverno's words for match conditions that do not hold.
fn unmatched(scope: &Scope) -> super::Verdict {
    super::Verdict::Skip(super::Skipped::Conditions(match scope.run.policy.dialect {
        Dialect::Cel => "skip",
        Dialect::Native => "match conditions aren't met",
        _ => "cel preconditions not met",
    }))
}

impl Engine<'_, '_> {
    /// Whether the API server would not have called the policy for this. A condition in error hides
    /// no object.
    pub(crate) fn is_passed_over(
        self,
        policy: &Policy,
        rule: &Rule,
        request: &Request,
    ) -> Result<bool, Need> {
        let Some(conditions) = policy
            .webhook
            .scan_conditions
            .as_ref()
            .filter(|it| !it.is_empty())
        else {
            return Ok(false);
        };
        let run = RuleRun::new(policy, rule, self.cx);
        let scope = Scope::root(&run, *request, &[]);
        match all_hold(conditions, &Inputs::new(&scope, &[]).activate(&[]), &scope) {
            Err(Error::Need(need)) => Err(need),
            held => Ok(held == Ok(false)),
        }
    }
}

/// Whether an exception is about the request.
pub fn allows(allowance: &Allowance, scope: &Scope) -> Result<bool, Error> {
    let inputs = Inputs::new(scope, &[]);
    all_hold(&allowance.conditions, &inputs.activate(&[]), scope)
}
