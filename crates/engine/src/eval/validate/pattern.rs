//! `validate.pattern` and `validate.anyPattern`.

use lintel_compare::pattern::{self, Outcome, Pattern};
use lintel_compare::{Difference, Disclosure};
use lintel_expr::Error;
use lintel_expr::secrets::{HIDDEN, Tracked};
use lintel_expr::variables::Text;
use lintel_object::Address;
use serde_json::Value;

use super::{fail, make_paths_absolute};
use crate::eval::retained::{self, MAX_DIFFERENCES};
use crate::eval::scope::Scope;
use crate::eval::{Passed, Skipped, Verdict};
use crate::model::PatternSource;

/// The field that the patterns come from. Messages about `anyPattern` name an index.
#[derive(Clone, Copy)]
pub enum PatternField {
    Pattern,
    AnyPattern,
}

/// Passes if one of the patterns matches `actual`.
pub fn evaluate(
    field: PatternField,
    sources: &[PatternSource],
    message: &Text,
    actual: &Value,
    scope: &Scope,
) -> Result<Verdict, Error> {
    let patterns = Patterns::render(sources, scope)?;
    if let Some(tracer) = scope.tracer() {
        for pattern in patterns.iter() {
            let mut unmet = pattern.unmet_anchors(actual);
            let bases = vec![Address::of(actual); unmet.len()];
            make_paths_absolute(&mut unmet, &bases, scope);
            tracer.record_unmet_anchors(unmet);
        }
    }

    let matching = patterns
        .iter()
        .position(|pattern| pattern.check(actual) == Outcome::Pass);
    match (matching, field) {
        (Some(_), PatternField::Pattern) => Ok(Verdict::Pass(Passed::Check)),
        (Some(index), PatternField::AnyPattern) => Ok(Verdict::Pass(Passed::AnyPattern(index))),
        (None, _) => explain_mismatch(field, &patterns, message, actual, scope),
    }
}

/// The patterns of a check, with their variables substituted.
struct Patterns<'a> {
    sources: &'a [PatternSource],
    /// One pattern for each source that has variables, in order.
    rendered: Vec<Pattern>,
    /// Whether a variable was derived from a Secret.
    is_secret: bool,
}

impl<'a> Patterns<'a> {
    /// All patterns are rendered before any is tried, so a bad variable is an error even if an
    /// earlier pattern matches.
    fn render(sources: &'a [PatternSource], scope: &Scope) -> Result<Self, Error> {
        let Tracked { value, is_secret } = scope.runtime().secrets.track(|| {
            let mut rendered = Vec::new();
            for source in sources {
                if let PatternSource::Variable(template) = source {
                    rendered.push(Pattern::compile(&template.render_owned(scope)?));
                }
            }
            Ok(rendered)
        });
        let rendered =
            value.map_err(|error: Error| error.during("variable substitution failed"))?;
        Ok(Self {
            sources,
            rendered,
            is_secret,
        })
    }

    fn iter(&self) -> impl Iterator<Item = &Pattern> {
        let mut rendered = self.rendered.iter();
        self.sources.iter().filter_map(move |source| match source {
            PatternSource::Fixed(pattern) => Some(pattern),
            PatternSource::Variable(_) => rendered.next(),
        })
    }
}

/// The verdict when no pattern matches. It is a skip if conditional anchors ruled out every
/// pattern, and otherwise a failure.
fn explain_mismatch(
    field: PatternField,
    patterns: &Patterns,
    message: &Text,
    actual: &Value,
    scope: &Scope,
) -> Result<Verdict, Error> {
    let rule = &scope.rule().name;
    // A path consists of the pattern's keys and the element's names, and both can come from a
    // Secret.
    let is_path_secret = patterns.is_secret || scope.is_element_secret();

    let mut locations = Vec::new();
    // Only the differences of the alternative that came closest are reported.
    let mut closest = None::<Vec<Difference>>;
    for (index, pattern) in patterns.iter().enumerate() {
        let differences = pattern.differences(actual);
        if differences.is_empty() {
            continue;
        }
        let path = if is_path_secret {
            HIDDEN.into()
        } else {
            pattern::failure_path(&differences)
        };
        scope.runtime().spend_on_text(path.len())?;
        locations.push(match field {
            PatternField::Pattern => format!("rule {rule} failed at path {path}"),
            PatternField::AnyPattern => format!("rule {rule}[{index}] failed at path {path}"),
        });
        if closest
            .as_ref()
            .is_none_or(|closest| differences.len() < closest.len())
        {
            closest = Some(differences);
        }
    }

    let Some(mut differences) = closest else {
        return Ok(Verdict::Skip(Skipped::Anchor(unmet_anchors(
            patterns, actual, scope,
        ))));
    };
    if is_path_secret {
        differences.clear();
    }
    let message = failure_message(message, locations.join(" "), scope)?;
    Ok(fail(message, differences, scope))
}

/// The anchors that do not hold, or none if their values may not be shown.
fn unmet_anchors(patterns: &Patterns, actual: &Value, scope: &Scope) -> Vec<Difference> {
    if scope.disclosure() != Disclosure::All {
        return Vec::new();
    }
    patterns
        .iter()
        .flat_map(|pattern| pattern.unmet_anchors(actual))
        .take(MAX_DIFFERENCES)
        .map(retained::truncate_values)
        .collect()
}

/// Kyverno's message for a failed pattern: the rule's own message, and then where it failed.
fn failure_message(template: &Text, locations: String, scope: &Scope) -> Result<String, Error> {
    let message = match template.render_message(scope) {
        Ok(message) if message.is_empty() => locations,
        Ok(message) if message.ends_with('.') => format!("{message} {locations}"),
        Ok(message) => format!("{message}. {locations}"),
        Err(error) if error.is_local() => {
            let rule = &scope.rule().name;
            format!("variables substitution error in rule {rule} execution error: {locations}")
        }
        Err(error) => return Err(error),
    };
    Ok(format!("validation error: {message}"))
}
