//! `validate.foreach`.

use lintel_expr::Error;
use lintel_object::{Address, json};
use serde_json::Value;

use super::{Validator, make_paths_absolute};
use crate::eval::errors::is_repeatable;
use crate::eval::foreach::{self, Element};
use crate::eval::retained::MAX_DIFFERENCES;
use crate::eval::scope::Scope;
use crate::eval::{Failure, PartialErrors, Passed, RuleResult, Verdict, conditions};
use crate::model::{Check, ForEach};

/// The verdict of a loop or of one element, before its paths are made absolute.
struct RelativeVerdict {
    verdict: Verdict,
    /// For each difference of a failure, the value at which its path starts.
    bases: Vec<Address>,
}

pub fn evaluate(validator: &Validator, loops: &[ForEach<Check>], scope: &Scope) -> RuleResult {
    let Some(RelativeVerdict { mut verdict, bases }) = check_loops(validator, loops, None, scope)?
    else {
        return Ok(None);
    };
    // This is done after the loops, so that one walk of the object finds every failing element.
    if let Verdict::Fail(failure) = &mut verdict {
        make_paths_absolute(&mut failure.differences, &bases, scope);
    }
    Ok(Some(verdict))
}

/// The first element that fails gives the message. Later elements are still checked, so that one
/// denial lists all their differences. `outer_element` is the element of an enclosing loop.
fn check_loops(
    validator: &Validator,
    loops: &[ForEach<Check>],
    outer_element: Option<&Value>,
    scope: &Scope,
) -> Result<Option<RelativeVerdict>, Error> {
    let mut failure = None::<Failure>;
    let mut bases = Vec::new();
    let mut has_passed = false;
    let mut errors = PartialErrors::default();
    // As in Kyverno, this is the rule's error only if no element of any list is checked.
    let mut list_error = None;
    for foreach in loops {
        let failed_lookups = scope.runtime().failed_lookups();
        let elements = match foreach::elements(foreach, scope) {
            // Policies name optional lists, such as `initContainers`, without a fallback.
            Err(Error::NotFound(_)) => continue,
            Err(error) if is_repeatable(&error, failed_lookups, scope.runtime()) => {
                list_error.get_or_insert(foreach::list_error(foreach, error));
                continue;
            }
            result => result.map_err(|error| foreach::list_error(foreach, error)),
        };
        for element in &errors.record(elements)?.unwrap_or_default() {
            if let Some(failure) = &failure
                && failure.differences.len() >= MAX_DIFFERENCES
            {
                break;
            }
            let result = scope
                .runtime()
                .transient(|| check_element(validator, foreach, element, outer_element, scope))
                .map_err(|error| error.during("validation failure"));
            let Some(checked) = errors.record(result)?.flatten() else {
                continue;
            };
            bases.extend(checked.bases);
            match checked.verdict {
                Verdict::Fail(next) => match &mut failure {
                    Some(first) => first.differences.extend(next.differences),
                    None => failure = Some(next),
                },
                Verdict::Pass(_) => has_passed = true,
                Verdict::Skip(_) | Verdict::Error(_) => {}
            }
        }
    }

    // A pending lookup comes before a failure, and a failure before another element's error.
    match (errors.finish(), failure) {
        (Err(need @ Error::Need(_)), _) => Err(need),
        (_, Some(mut failure)) => {
            for message in &mut failure.messages {
                message.insert_str(0, "validation failure: ");
            }
            let verdict = Verdict::Fail(failure);
            Ok(Some(RelativeVerdict { verdict, bases }))
        }
        (Err(error), None) => Err(error),
        (Ok(()), None) if has_passed => {
            let verdict = Verdict::Pass(Passed::ForEach);
            Ok(Some(RelativeVerdict { verdict, bases }))
        }
        (Ok(()), None) => list_error.map_or(Ok(None), Err),
    }
}

fn check_element(
    validator: &Validator,
    foreach: &ForEach<Check>,
    element: &Element,
    outer_element: Option<&Value>,
    scope: &Scope,
) -> Result<Option<RelativeVerdict>, Error> {
    let value = &*element.value;
    let pattern_subject = match foreach.element_scope {
        Some(true) | None if value.is_object() => Some(value),
        Some(false) | None => outer_element,
        Some(true) => {
            return Err(Error::invalid(format!(
                "`elementScope: true` needs maps, but an element is {}",
                json::type_name(value)
            )));
        }
    };
    let scope = foreach::element_scope(foreach, element, scope);
    let failed_lookups = scope.runtime().failed_lookups();
    match conditions::evaluate_preconditions(&foreach.guard.preconditions, &scope) {
        Ok(true) => {}
        Ok(false) => return Ok(None),
        // Policies select elements by a field that only some of them have.
        Err(error) if is_repeatable(&error, failed_lookups, scope.runtime()) => return Ok(None),
        Err(error) => return Err(error),
    }

    let base = match &foreach.body {
        Check::ForEach(loops) => return check_loops(validator, loops, pattern_subject, &scope),
        Check::Deny(_) => value,
        _ => pattern_subject.unwrap_or(scope.request.object),
    };
    let verdict = validator.check(&foreach.body, pattern_subject, &scope)?;
    Ok(verdict.map(|verdict| {
        let bases = match &verdict {
            Verdict::Fail(failure) => vec![Address::of(base); failure.differences.len()],
            _ => Vec::new(),
        };
        RelativeVerdict { verdict, bases }
    }))
}
