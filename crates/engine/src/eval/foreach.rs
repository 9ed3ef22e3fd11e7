//! The parts of `foreach` that validate, mutate and generate rules share.

use std::borrow::Cow;

use lintel_expr::Error;
use lintel_expr::jmespath::Variables;
use lintel_expr::variables::prefix_missing_key;
use serde_json::Value;

use super::conditions;
use super::scope::{Binding, Scope};
use crate::model::ForEach;
use crate::trace::{Site, Topic};

/// One element of a `foreach` list.
pub struct Element<'a> {
    /// Its position in the list, counting the nulls that are skipped.
    pub index: usize,
    pub value: Cow<'a, Value>,
}

/// Evaluates the loop's `list`, and returns the elements that are not null, in the loop's order. A
/// value that is not a list counts as one element.
pub fn elements<'a, B>(
    foreach: &'a ForEach<B>,
    scope: &'a Scope,
) -> Result<Vec<Element<'a>>, Error> {
    let items = foreach
        .list
        .evaluate(scope)
        .map(|list| list.into_items().unwrap_or_else(|single| vec![single]));
    if let Some(tracer) = scope.tracer() {
        let count = items
            .iter()
            .flatten()
            .filter(|item| !item.is_null())
            .count();
        let plural = if count == 1 { "" } else { "s" };
        let text = format!("{} has {count} element{plural}", foreach.list.source());
        tracer.record(Topic::Loop, None, Site::Rule, text);
    }
    let items = items?;
    scope.runtime().spend(items.len())?;

    let mut elements = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        if !item.is_null() {
            let value = item.into_json(scope.runtime())?;
            elements.push(Element { index, value });
        }
    }
    if foreach.is_descending {
        elements.reverse();
    }
    Ok(elements)
}

/// Adds the loop's `list` expression to an error from [`elements`].
pub fn list_error<B>(foreach: &ForEach<B>, error: Error) -> Error {
    prefix_missing_key(error).during(format!("failed to evaluate list {}", foreach.list.source()))
}

/// Calls `body` in a scope that has the element and the loop's `context`. Returns `None` if the
/// loop's preconditions do not hold for the element.
pub fn with_element<B, T>(
    foreach: &ForEach<B>,
    element: &Element,
    scope: &Scope,
    body: impl FnOnce(&Scope) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    let element_scope = element_scope(foreach, element, scope);
    if !conditions::evaluate_preconditions(&foreach.guard.preconditions, &element_scope)? {
        return Ok(None);
    }
    body(&element_scope).map(Some)
}

/// Returns a scope that has the element and the loop's `context`.
pub fn element_scope<'a, B>(
    foreach: &'a ForEach<B>,
    element: &'a Element,
    scope: &'a Scope,
) -> Scope<'a> {
    let binding = Binding::Element {
        value: &element.value,
        index: element.index,
        is_secret: scope.exposes_secret(&foreach.list),
    };
    scope.child(binding, &foreach.guard.context)
}
