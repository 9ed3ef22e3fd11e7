//! `validate`.

use lintel_compare::pattern::Pattern;
use lintel_expr::assertion::Assertion;
use lintel_expr::variables::Template;
use lintel_object::{Anchor, FieldError, FieldPath, Fields, glob};
use serde_json::Value;

use super::compiler::{Compiler, RawForEach};
use super::pod_security;
use super::spec::{DenySpec, PolicySpec, ValidateLoopSpec, ValidateSpec};
use crate::dialect::cel::spec::Named;
use crate::dialect::{cel, each, refuse_if};
use crate::model::{ActionOverride, Check, FailureAction, ForEach, PatternSource, Validation};

/// The checks that both `validate` and an entry of its `foreach` can have.
struct RawChecks<'a> {
    pattern: Option<&'a Value>,
    any_pattern: Option<&'a [Value]>,
    deny: Option<&'a DenySpec>,
    foreach: &'a [ValidateLoopSpec],
}

impl Compiler<'_> {
    pub fn validation(
        &self,
        spec: &ValidateSpec,
        cel_preconditions: &[Named],
        policy: &PolicySpec,
        at: &FieldPath,
    ) -> Result<Validation, FieldError> {
        let checks = self.rule_checks(spec, cel_preconditions, at)?;
        refuse_if(
            checks.len() > 1,
            at,
            "only one of pattern, anyPattern, deny, foreach, cel can be specified",
        )?;
        let overrides_at = at.key("failureActionOverrides");
        check_overrides(&spec.failure_action_overrides, &overrides_at)?;
        let choices = "`pattern`, `anyPattern`, `deny`, `foreach`, `podSecurity`, `assert`, `cel` \
                       and `manifests`";
        let check = exactly_one(checks, at, choices)?;

        // With `cel`, the message is part of the program, and `{{ }}` in it is not substituted.
        let has_cel = spec.cel.is_some();
        let message = if has_cel { "" } else { &spec.message };
        Ok(Validation {
            check,
            message: self.text(message, at.key("message"))?,
            action: spec
                .failure_action
                .unwrap_or(policy.validation_failure_action),
            overrides: action_overrides(spec, policy),
            allows_existing_violations: spec.allow_existing_violations != Some(false)
                && !has_cel
                && spec.manifests.is_none(),
        })
    }

    /// Compiles every check that is set. A valid rule has exactly one.
    fn rule_checks(
        &self,
        spec: &ValidateSpec,
        cel_preconditions: &[Named],
        at: &FieldPath,
    ) -> Result<Vec<Check>, FieldError> {
        let raw = RawChecks {
            pattern: spec.pattern.as_ref(),
            any_pattern: spec.any_pattern.as_deref(),
            deny: spec.deny.as_ref(),
            foreach: &spec.foreach,
        };
        let mut checks = self.shared_checks(raw, at)?;
        if let Some(standard) = &spec.pod_security {
            let standard = pod_security::compile(standard, &at.key("podSecurity"))?;
            checks.push(Check::PodSecurity(standard));
        }
        if let Some(tree) = &spec.assert
            && tree.entries(&[]).next().is_some()
        {
            checks.push(Check::Assert(Assertion::compile(tree, &at.key("assert"))?));
        }
        if let Some(cel) = &spec.cel {
            let program = cel::embedded(cel, cel_preconditions, &spec.message, at)?;
            checks.push(Check::Cel(program));
        }
        if let Some(manifests) = &spec.manifests {
            let verification = self.manifests(manifests, &at.key("manifests"))?;
            checks.push(Check::Manifests(verification.into()));
        }
        Ok(checks)
    }

    fn shared_checks(&self, raw: RawChecks, at: &FieldPath) -> Result<Vec<Check>, FieldError> {
        let mut checks = Vec::new();
        if let Some(pattern) = raw.pattern {
            checks.push(Check::Pattern(self.pattern(pattern, &at.key("pattern"))?));
        }
        if let Some(patterns) = raw.any_pattern {
            let patterns = each(patterns, &at.key("anyPattern"), |pattern, at| {
                self.pattern(pattern, at)
            })?;
            checks.push(Check::AnyPattern(patterns));
        }
        if let Some(deny) = raw.deny {
            let at = at.key("deny").key("conditions");
            checks.push(Check::Deny(self.conditions(&deny.conditions, &at)?));
        }
        if !raw.foreach.is_empty() {
            let entries = each(raw.foreach, &at.key("foreach"), |entry, at| {
                self.validate_foreach(entry, at)
            })?;
            checks.push(Check::ForEach(entries));
        }
        Ok(checks)
    }

    fn validate_foreach(
        &self,
        spec: &ValidateLoopSpec,
        at: &FieldPath,
    ) -> Result<ForEach<Check>, FieldError> {
        let raw = RawForEach {
            list: &spec.list,
            context: &spec.context,
            preconditions: &spec.preconditions,
        };
        let raw_checks = RawChecks {
            pattern: spec.pattern.as_ref(),
            any_pattern: spec.any_pattern.as_deref(),
            deny: spec.deny.as_ref(),
            foreach: &spec.foreach,
        };
        let mut entry = self.foreach_entry(raw, at, |inner| {
            let checks = inner.shared_checks(raw_checks, at)?;
            exactly_one(checks, at, "`pattern`, `anyPattern`, `deny` and `foreach`")
        })?;
        entry.element_scope = spec.element_scope;
        Ok(entry)
    }

    fn pattern(&self, raw: &Value, at: &FieldPath) -> Result<PatternSource, FieldError> {
        check_anchors(raw, at)?;
        check_labels(raw, at)?;
        let subject = if self.is_in_loop {
            "element"
        } else {
            "request.object"
        };
        let template = self.with_site(at.clone(), |site| {
            Template::compile(raw, &site.with_subject(subject))
        })?;
        Ok(match template.as_literal() {
            Some(literal) => PatternSource::Fixed(Pattern::compile(literal)),
            None => PatternSource::Variable(template),
        })
    }
}

/// The rule's own overrides, followed by the policy's. If the rule has its own `failureAction`, the
/// policy's overrides can relax it to Audit, but not raise it to Enforce.
fn action_overrides(spec: &ValidateSpec, policy: &PolicySpec) -> Vec<ActionOverride> {
    let mut overrides = spec.failure_action_overrides.clone();
    for inherited in &policy.validation_failure_action_overrides {
        let mut inherited = inherited.clone();
        if inherited.action == FailureAction::Enforce
            && let Some(own_action) = spec.failure_action
        {
            inherited.action = own_action;
        }
        overrides.push(inherited);
    }
    overrides
}

/// The only item of `compiled`. Otherwise it fails, and names the `choices`.
pub fn exactly_one<T>(compiled: Vec<T>, at: &FieldPath, choices: &str) -> Result<T, FieldError> {
    match <[T; 1]>::try_from(compiled) {
        Ok([only]) => Ok(only),
        Err(_) => Err(FieldError::new(at, format!("set exactly one of {choices}"))),
    }
}

fn check_anchors(pattern: &Value, at: &FieldPath) -> Result<(), FieldError> {
    each(pattern.list(&[]), at, check_anchors)?;
    for (key, value) in pattern.entries(&[]) {
        let (anchor, _) = Anchor::split(key);
        let at = at.key(key);
        refuse_if(
            anchor == Some(Anchor::AddIfAbsent),
            &at,
            "`+()` adds a field, so it belongs in a `mutate` rule",
        )?;
        refuse_if(
            anchor == Some(Anchor::Existence) && value.list(&[]).is_empty(),
            &at,
            "`^()` needs a list of patterns",
        )?;
        check_anchors(value, &at)?;
    }
    Ok(())
}

/// Rejects a label or annotation whose value is a bool or a number. The API server accepts only
/// strings there, so such a pattern could never match, and such a patch could never be stored.
pub fn check_labels(object: &Value, at: &FieldPath) -> Result<(), FieldError> {
    for field in ["labels", "annotations"] {
        for (key, value) in object.entries(&["metadata", field]) {
            if value.is_boolean() || value.is_number() {
                let at = at.key("metadata").key(field).key(key);
                let error = FieldError::new(&at, format!("the values of {field} are strings"));
                return Err(error.help("put it in quotes"));
            }
        }
    }
    Ok(())
}

pub fn check_overrides(overrides: &[ActionOverride], at: &FieldPath) -> Result<(), FieldError> {
    for (index, current) in overrides.iter().enumerate() {
        let at = at.index(index);
        if let Some(selector) = &current.namespace_selector {
            selector.validate(&at.key("namespaceSelector"))?;
        }
        let mut earlier = overrides.iter().take(index);
        refuse_if(
            earlier.any(|earlier| are_in_conflict(earlier, current)),
            &at,
            "an earlier override gives these namespaces another action",
        )?;
    }
    Ok(())
}

/// Whether two overrides give different actions to a namespace that both name.
fn are_in_conflict(a: &ActionOverride, b: &ActionOverride) -> bool {
    if a.action == b.action || a.namespace_selector != b.namespace_selector {
        return false;
    }
    a.namespaces.iter().flatten().any(|in_a| {
        let mut names = b.namespaces.iter().flatten();
        names.any(|in_b| glob::matches(in_a, in_b) || glob::matches(in_b, in_a))
    })
}
