//! Validate rules.
//!
//! This file resolves the rule's failure action, and passes its check to the file for that check:
//! `pattern.rs`, `deny.rs`, `pod_security.rs`, `assert.rs` or `cel.rs`, or to the folder `images`.
//! `foreach.rs` calls back here for each element. If an UPDATE fails, the old object is checked too,
//! so that an existing violation does not block it.

mod assert;
pub mod cel;
mod deny;
mod foreach;
mod pattern;
mod pod_security;

use lintel_compare::Difference;
use lintel_expr::{Error, EvalContext};
use lintel_object::{Address, FieldPath, glob};
use serde_json::Value;

use self::pattern::PatternField;
use super::errors::ignore_local_error;
use super::scope::{RuleRun, Scope};
use super::{
    Effects, Failure, Request, RuleResult, Skipped, Verdict, conditions, images, matching, retained,
};
use crate::model::{
    ActionOverride, Check, Exception, FailureAction, Operation, PolicySet, Validation,
};
use crate::trace::{Site, Topic};

/// Whether the failure action for this request is `Enforce`. The first override that applies wins.
pub fn is_enforced(
    validation: &Validation,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    for action_override in &validation.overrides {
        if !override_applies(action_override, request, cx)? {
            continue;
        }
        let action = action_override.action;
        if let Some(tracer) = request.tracer {
            let namespace = request.namespace();
            let text = format!("an override makes it {action:?} in namespace {namespace}");
            tracer.record(Topic::Action, None, Site::Rule, text);
        }
        return Ok(action == FailureAction::Enforce);
    }
    Ok(validation.action == FailureAction::Enforce)
}

fn override_applies(
    action_override: &ActionOverride,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    let is_namespace_listed = match action_override.namespaces.as_deref() {
        None => true,
        // An empty list names no namespace, so only a selector can make the override apply.
        Some([]) => action_override.namespace_selector.is_some(),
        Some(patterns) => glob::any_matches(patterns, request.namespace()),
    };
    if !is_namespace_listed {
        return Ok(false);
    }
    match &action_override.namespace_selector {
        Some(selector) => matching::namespace_matches(selector, request, cx),
        None => Ok(true),
    }
}

/// `effects.enforces` must already hold the result of [`is_enforced`].
pub fn evaluate(
    validation: &Validation,
    set: &PolicySet,
    exceptions: &[&Exception],
    scope: &Scope,
    effects: &Effects,
) -> RuleResult {
    let validator = Validator {
        validation,
        set,
        exceptions,
    };
    let mut verdict = validator.check(&validation.check, None, scope)?;

    // As in Kyverno, the rule's own action must be `Enforce`. An override is not enough.
    let allows_existing_violation = validation.allows_existing_violations
        && validation.action == FailureAction::Enforce
        && effects.enforces;
    // If the old object cannot be evaluated, the new failure stands.
    if allows_existing_violation
        && scope.request.operation == Operation::Update
        && matches!(verdict, Some(Verdict::Fail(_)))
        && ignore_local_error(validator.old_object_fails(scope))? == Some(true)
    {
        verdict = Some(Verdict::Skip(Skipped::ExistingViolation));
    }
    Ok(verdict)
}

/// A validate rule with the exceptions that apply to the request.
struct Validator<'a> {
    validation: &'a Validation,
    set: &'a PolicySet,
    exceptions: &'a [&'a Exception],
}

impl Validator<'_> {
    /// Evaluates the rule's check, or a check inside a `foreach`. Patterns are matched against
    /// `element` if there is one, and otherwise against the request's object. In a `foreach`, the
    /// paths of a failure are still relative.
    fn check(&self, check: &Check, element: Option<&Value>, scope: &Scope) -> RuleResult {
        let message = &self.validation.message;
        let actual = element.unwrap_or(scope.request.object);
        let verdict = match check {
            Check::Deny(conditions) => deny::evaluate(conditions, message, scope)?,
            Check::ForEach(loops) => return foreach::evaluate(self, loops, scope),
            Check::Assert(assertion) => assert::evaluate(assertion, scope)?,
            Check::Cel(program) => cel::evaluate(program, self.exceptions, scope)?,
            Check::ImagesInCel(program) => return images::cel::validate(program, self.set, scope),

            // The remaining checks need an object, and a DELETE has none.
            _ if scope.request.is_deletion() && element.is_none() => return Ok(None),
            Check::Images(entries) => return images::classic::validate(entries, scope),
            Check::Manifests(verification) => images::manifests::evaluate(verification, scope)?,
            Check::Pattern(source) => {
                let sources = std::slice::from_ref(source);
                pattern::evaluate(PatternField::Pattern, sources, message, actual, scope)?
            }
            Check::AnyPattern(sources) => {
                pattern::evaluate(PatternField::AnyPattern, sources, message, actual, scope)?
            }
            Check::PodSecurity(standard) => {
                pod_security::evaluate(standard, self.exceptions, scope)?
            }
        };
        Ok(Some(verdict))
    }

    /// Whether creating the old object would fail this rule. This is a separate run of the rule,
    /// with its own variables and budget.
    fn old_object_fails(&self, scope: &Scope) -> Result<bool, Error> {
        let rule = scope.rule();
        let request = scope.request.creating_old_object();
        let run = RuleRun::new(scope.policy(), rule, scope.cx());
        let old_scope = Scope::root(&run, request, &rule.guard.context);

        if !applies(&old_scope)? {
            return Ok(false);
        }
        let verdict = self.check(&self.validation.check, None, &old_scope)?;
        Ok(matches!(verdict, Some(Verdict::Fail(_))))
    }
}

/// Whether the rule would apply to a request that creates the old object.
pub fn applies_to_old_object(scope: &Scope) -> Result<bool, Error> {
    let rule = scope.rule();
    let run = RuleRun::new(scope.policy(), rule, scope.cx());
    let request = scope.request.creating_old_object();
    let result = applies(&Scope::root(&run, request, &rule.guard.context));
    Ok(ignore_local_error(result)? == Some(true))
}

fn applies(scope: &Scope) -> Result<bool, Error> {
    let rule = scope.rule();
    Ok(
        matching::is_matched_and_not_excluded(rule, &scope.request, scope.cx())?
            && conditions::evaluate(&rule.guard.preconditions, scope)?,
    )
}

pub fn fail(message: String, differences: Vec<Difference>, scope: &Scope) -> Verdict {
    Verdict::Fail(Failure {
        differences: differences
            .into_iter()
            .map(retained::truncate_values)
            .collect(),
        ..Failure::new(message, scope.disclosure())
    })
}

/// Turns relative paths into paths that start at the request's object. `bases` has, for each
/// difference, the value at which its path starts. A path stays as it is if that value is not part
/// of the object.
fn make_paths_absolute(differences: &mut [Difference], bases: &[Address], scope: &Scope) {
    let paths = FieldPath::find(scope.request.subject(), bases);
    for (difference, base) in differences.iter_mut().zip(bases) {
        if let Some(prefix) = paths.get(base) {
            difference.path = prefix.join(&difference.path);
        }
    }
}
