//! Blocks of `any` and `all` conditions, as in `preconditions` and `deny`.

use std::borrow::Cow;

use lintel_compare::operator::Operator;
use lintel_compare::{Difference, Expected};
use lintel_expr::Error;
use lintel_expr::jmespath::Variables;
use lintel_object::{FieldPath, Fields, Step};
use serde_json::Value;

use super::Skipped;
use super::errors::ignore_local_error;
use super::retained::{self, MAX_DIFFERENCES};
use super::scope::Scope;
use crate::model::{Condition, Conditions};
use crate::trace::{Site, Topic, Tracer};

/// Whether a block holds. `any` is evaluated before `all`, and both short-circuit.
pub fn evaluate(conditions: &Conditions, scope: &Scope) -> Result<bool, Error> {
    if let Some(any) = &conditions.any
        && first_true(any, scope)?.is_none()
    {
        return Ok(false);
    }
    Ok(first_false(&conditions.all, scope)?.is_none())
}

/// Like [`evaluate`], with an error that names the preconditions.
pub fn evaluate_preconditions(preconditions: &Conditions, scope: &Scope) -> Result<bool, Error> {
    evaluate(preconditions, scope).map_err(|error| error.during("failed to evaluate preconditions"))
}

/// Returns the reason to skip the rule, or `None` if the preconditions hold.
pub fn check_preconditions(
    preconditions: &Conditions,
    scope: &Scope,
) -> Result<Option<Skipped>, Error> {
    if evaluate_preconditions(preconditions, scope)? {
        return Ok(None);
    }
    // `unmet` evaluates the conditions a second time, so it is skipped if none has a message.
    let mut conditions = preconditions.any.iter().flatten().chain(&preconditions.all);
    let messages = if conditions.all(|condition| condition.message.as_literal() == Some("")) {
        Vec::new()
    } else {
        render_messages(&unmet(preconditions, scope)?, scope)?
    };
    Ok(Some(Skipped::Preconditions(messages.join("; "))))
}

/// Says why a block that is known to be false is so: in the messages of its conditions, or else by
/// their places in the policy.
pub fn describe_unmet(conditions: &Conditions, scope: &Scope) -> Result<String, Error> {
    let unmet = unmet(conditions, scope)?;
    let mut messages = render_messages(&unmet, scope)?;
    if messages.is_empty() {
        let places = unmet.iter().map(|condition| &condition.at);
        messages.extend(places.map(|at| format!("{at} does not hold")));
    }
    Ok(messages.join("; "))
}

/// Evaluates a false block again, to find the conditions that made it so.
fn unmet<'c>(conditions: &'c Conditions, scope: &Scope) -> Result<Vec<&'c Condition>, Error> {
    Ok(match &conditions.any {
        Some(any) if first_true(any, scope)?.is_none() => any.iter().collect(),
        _ => first_false(&conditions.all, scope)?.into_iter().collect(),
    })
}

/// The reasons why a block of conditions is true.
pub struct Explanation {
    /// The messages of the conditions that made it true.
    pub messages: Vec<String>,
    /// The values that those conditions compared.
    pub differences: Vec<Difference>,
}

/// Explains a block that is known to be true.
pub fn explain(conditions: &Conditions, scope: &Scope) -> Result<Explanation, Error> {
    let first_of_any = first_true(conditions.any.as_deref().unwrap_or_default(), scope)?;
    let deciding: Vec<_> = first_of_any.into_iter().chain(&conditions.all).collect();

    let messages = render_messages(&deciding, scope)?;
    let differences = deciding
        .iter()
        .take(MAX_DIFFERENCES)
        .map(|condition| {
            scope
                .runtime()
                .transient(|| to_difference(condition, scope))
        })
        .collect::<Result<_, Error>>()?;
    Ok(Explanation {
        messages,
        differences,
    })
}

fn first_true<'c>(
    conditions: &'c [Condition],
    scope: &Scope,
) -> Result<Option<&'c Condition>, Error> {
    for condition in conditions {
        if is_true(condition, scope)? {
            return Ok(Some(condition));
        }
    }
    Ok(None)
}

fn first_false<'c>(
    conditions: &'c [Condition],
    scope: &Scope,
) -> Result<Option<&'c Condition>, Error> {
    for condition in conditions {
        if !is_true(condition, scope)? {
            return Ok(Some(condition));
        }
    }
    Ok(None)
}

fn is_true(condition: &Condition, scope: &Scope) -> Result<bool, Error> {
    scope.runtime().transient(|| {
        let operands = Operands::render(condition, scope)?;
        scope
            .runtime()
            .work(Operator::cost(&operands.key, &operands.value))?;
        let holds = condition.operator.evaluate(&operands.key, &operands.value);
        if let Some(tracer) = scope.tracer() {
            let text = describe(condition, &operands, tracer, scope);
            let site = Site::Condition(condition.at.clone());
            tracer.record(topic(condition), Some(holds), site, text);
        }
        Ok(holds)
    })
}

/// The `key` and `value` of a condition, with their variables substituted.
struct Operands<'a> {
    key: Cow<'a, Value>,
    value: Cow<'a, Value>,
}

impl<'a> Operands<'a> {
    fn render(condition: &'a Condition, scope: &'a Scope) -> Result<Self, Error> {
        let key = condition
            .key
            .render(scope)
            .map_err(|error| error.during("failed to substitute variables in condition key"))?;
        let value = condition
            .value
            .render(scope)
            .map_err(|error| error.during("failed to substitute variables in condition value"))?;
        Ok(Self { key, value })
    }
}

fn to_difference(condition: &Condition, scope: &Scope) -> Result<Difference, Error> {
    let Operands { key, value } = Operands::render(condition, scope)?;
    let actual = condition.operator.matching_items(&key, &value);
    Ok(retained::truncate_values(Difference {
        path: FieldPath::ROOT,
        expected: Expected::Not(condition.operator, value.into_owned()),
        actual: Some(actual),
    }))
}

/// Leaves out messages that are empty or cannot be rendered.
fn render_messages(conditions: &[&Condition], scope: &Scope) -> Result<Vec<String>, Error> {
    let mut messages = Vec::new();
    for condition in conditions {
        if let Some(message) = ignore_local_error(condition.message.render_message(scope))?
            && !message.is_empty()
        {
            messages.push(message);
        }
    }
    Ok(messages)
}

fn topic(condition: &Condition) -> Topic {
    let is_under = |key: &str| condition.at.steps().contains(&Step::Key(key.into()));
    if is_under("deny") {
        Topic::Deny
    } else if is_under("preconditions") {
        Topic::Precondition
    } else {
        Topic::Condition
    }
}

/// The condition as a trace shows it.
fn describe(condition: &Condition, operands: &Operands, tracer: &Tracer, scope: &Scope) -> String {
    let key = tracer.format_value(&operands.key);
    let value = tracer.format_value(&operands.value);
    let operator = condition.operator;
    match element_label(tracer, scope) {
        Some(element) => format!("{key} {operator:?} {value}, for element {element}"),
        None => format!("{key} {operator:?} {value}"),
    }
}

/// The name of the current `foreach` element, or its index if it has no name that may be shown.
fn element_label(tracer: &Tracer, scope: &Scope) -> Option<String> {
    let element = scope.get("element")?;
    let index = scope.get("elementIndex")?;
    let name = element.json().map_or("", |element| element.text(&["name"]));
    if name.is_empty() || tracer.is_confidential() {
        Some(index.json().map(Value::to_string).unwrap_or_default())
    } else {
        Some(name.to_owned())
    }
}
