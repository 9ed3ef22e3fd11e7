//! Preconditions, deny conditions and the lists that loops run over.

use std::borrow::Cow;

use lintel_compare::operator::Operator;
use lintel_compare::{Difference, Expected};
use lintel_expr::Error;
use lintel_expr::jmespath::Variables;
use lintel_expr::variables::query_failed;
use lintel_object::{FieldPath, Fields, Step};
use serde_json::Value;

use super::Skipped;
use super::context::unless_faulty;
use super::retained::{self, MAX_DIFFERENCES};
use super::scope::{Binding, Scope};
use crate::model::{Condition, Conditions, ForEach};
use crate::trace::{Site, Topic, Tracer};

/// `any` goes first, and both stop as soon as the answer is known.
pub fn hold(conditions: &Conditions, scope: &Scope) -> Result<bool, Error> {
    if let Some(any) = &conditions.any
        && first_that_is(true, any, scope)?.is_none()
    {
        return Ok(false);
    }
    Ok(first_that_is(false, &conditions.all, scope)?.is_none())
}

fn first_that_is<'c>(
    wanted: bool,
    conditions: &'c [Condition],
    scope: &Scope,
) -> Result<Option<&'c Condition>, Error> {
    for condition in conditions {
        if scope.runtime().transient(|| holds(condition, scope))? == wanted {
            return Ok(Some(condition));
        }
    }
    Ok(None)
}

fn holds(condition: &Condition, scope: &Scope) -> Result<bool, Error> {
    let (key, value) = operands(condition, scope)?;
    scope.runtime().work(Operator::cost(&key, &value))?;
    let holds = condition.operator.evaluate(&key, &value);
    if let Some(tracer) = scope.tracer() {
        note(tracer, condition, [&key, &value], holds, scope);
    }
    Ok(holds)
}

fn note(tracer: &Tracer, condition: &Condition, operands: [&Value; 2], holds: bool, scope: &Scope) {
    let is_under = |key: &str| condition.at.steps().contains(&Step::Key(key.into()));
    let topic = if is_under("deny") {
        Topic::Deny
    } else if is_under("preconditions") {
        Topic::Precondition
    } else {
        Topic::Condition
    };
    let [key, value] = operands.map(|operand| tracer.show(operand));
    let element = match (scope.get("element"), scope.get("elementIndex")) {
        (Some(element), Some(index)) => {
            let name = element
                .json()
                .map(|it| it.text(&["name"]))
                .filter(|it| !it.is_empty() && !tracer.is_confidential());
            format!(
                ", for element {}",
                name.map_or_else(
                    || index.json().map(Value::to_string).unwrap_or_default(),
                    str::to_owned
                )
            )
        }
        _ => String::new(),
    };
    let text = format!("{key} {:?} {value}{element}", condition.operator);
    tracer.note(
        topic,
        Some(holds),
        Site::Condition(condition.at.clone()),
        text,
    );
}

fn operands<'a>(
    condition: &'a Condition,
    scope: &'a Scope,
) -> Result<(Cow<'a, Value>, Cow<'a, Value>), Error> {
    let key = condition
        .key
        .render(scope)
        .map_err(|error| error.during("failed to substitute variables in condition key"))?;
    let value = condition
        .value
        .render(scope)
        .map_err(|error| error.during("failed to substitute variables in condition value"))?;
    Ok((key, value))
}

/// Why preconditions keep a rule from running, if they do.
pub fn unmet(preconditions: &Conditions, scope: &Scope) -> Result<Option<Skipped>, Error> {
    if hold(preconditions, scope)
        .map_err(|error| error.during("failed to evaluate preconditions"))?
    {
        return Ok(None);
    }
    let any = preconditions.any.as_deref().unwrap_or_default();
    let is_any_unmet = preconditions.any.is_some() && first_that_is(true, any, scope)?.is_none();
    let culprits = if is_any_unmet {
        any.iter().collect()
    } else {
        Vec::from_iter(first_that_is(false, &preconditions.all, scope)?)
    };
    Ok(Some(Skipped::Preconditions(
        messages(&culprits, scope)?.join("; "),
    )))
}

/// The messages of the conditions that made a block true, and what each found.
pub fn explain(
    conditions: &Conditions,
    scope: &Scope,
) -> Result<(Vec<String>, Vec<Difference>), Error> {
    let any = first_that_is(true, conditions.any.as_deref().unwrap_or_default(), scope)?;
    let held: Vec<_> = any.into_iter().chain(&conditions.all).collect();
    let difference = |condition: &Condition| {
        let (key, value) = operands(condition, scope)?;
        let found = condition.operator.matching_items(&key, &value);
        let wanted = Expected::Not(condition.operator, value.into_owned());
        Ok(retained::abridge(Difference {
            path: FieldPath::ROOT,
            expected: wanted,
            actual: Some(found),
        }))
    };
    let differences = held
        .iter()
        .take(MAX_DIFFERENCES)
        .map(|it| scope.runtime().transient(|| difference(it)));
    Ok((
        messages(&held, scope)?,
        differences.collect::<Result<_, Error>>()?,
    ))
}

fn messages(conditions: &[&Condition], scope: &Scope) -> Result<Vec<String>, Error> {
    let rendered = conditions
        .iter()
        .map(|condition| unless_faulty(condition.message.render_message(scope)))
        .collect::<Result<Vec<_>, _>>()?;
    Ok(rendered
        .into_iter()
        .flatten()
        .filter(|message| !message.is_empty())
        .collect())
}

/// The elements of a loop that are not null, with their positions, in the loop's order. Anything
/// but a list is one element.
pub fn elements<'a, B>(
    each: &'a ForEach<B>,
    scope: &'a Scope,
) -> Result<Vec<(usize, Cow<'a, Value>)>, Error> {
    let items = each
        .list
        .evaluate(scope)
        .map(|list| list.into_items().unwrap_or_else(|single| vec![single]));
    if let Some(tracer) = scope.tracer() {
        let count = items
            .iter()
            .flatten()
            .filter(|item| !item.is_null())
            .count();
        let text = format!(
            "{} has {count} element{}",
            each.list.source(),
            if count == 1 { "" } else { "s" }
        );
        tracer.note(Topic::Loop, None, Site::Rule, text);
    }
    let items = items?;
    scope.runtime().spend(items.len())?;
    let present = items
        .into_iter()
        .enumerate()
        .filter(|(_, item)| !item.is_null());
    let mut elements = present
        .map(|(index, item)| Ok((index, item.into_json(scope.runtime())?)))
        .collect::<Result<Vec<_>, Error>>()?;
    if each.is_descending {
        elements.reverse();
    }
    Ok(elements)
}

pub fn list_failed<B>(each: &ForEach<B>, error: Error) -> Error {
    query_failed(error).during(format!("failed to evaluate list {}", each.list.source()))
}

/// Runs `body` with one element and the loop's context, if the loop's preconditions hold for it.
pub fn with_element<B, T>(
    each: &ForEach<B>,
    (index, value): (usize, &Value),
    scope: &Scope,
    body: impl FnOnce(&Scope) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    let is_secret = scope.exposes_secret(&each.list);
    let inner = scope.child(
        Binding::Element {
            value,
            index,
            is_secret,
        },
        &each.guard.context,
    );
    let is_wanted = hold(&each.guard.preconditions, &inner)
        .map_err(|error| error.during("failed to evaluate preconditions"))?;
    is_wanted.then(|| body(&inner)).transpose()
}
