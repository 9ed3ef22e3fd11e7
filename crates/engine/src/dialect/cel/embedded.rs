//! The CEL inside a `kyverno.io` policy: `validate.cel`, `celPreconditions` and its webhook's
//! `matchConditions`.

use lintel_object::{FieldError, FieldPath};

use super::program::Builder;
use super::spec::{Named, RuleSpec};
use super::{Predicate, Program, Validations};
use crate::dialect::{native, refuse_if};

/// `validate_at` is the place of the rule's `validate`, and `message` is written there.
pub fn embedded(
    spec: &RuleSpec,
    preconditions: &[Named],
    message: &str,
    validate_at: &FieldPath,
) -> Result<Box<Program<Validations>>, FieldError> {
    let at = validate_at.key("cel");
    refuse_if(
        spec.param_kind.is_some() != spec.param_ref.is_some(),
        &at,
        "`paramKind` and `paramRef` go together",
    )?;
    if let Some((kind, reference)) = spec.param_kind.as_ref().zip(spec.param_ref.as_ref()) {
        let is_partial = kind.api_version.is_empty() || kind.kind.is_empty();
        refuse_if(
            is_partial,
            &at.key("paramKind"),
            "`apiVersion` and `kind` are required",
        )?;
        reference.check(&at.key("paramRef"))?;
        let is_open = reference.parameter_not_found_action.is_none();
        refuse_if(
            is_open,
            &at.key("paramRef"),
            "`parameterNotFoundAction` is required",
        )?;
    }
    let mut builder = Builder::new(native::environment(), &at);
    builder
        .variables(&spec.variables)?
        .conditions(preconditions, &validate_at.parent().key("celPreconditions"))?;
    builder.parameters(spec.param_kind.as_ref(), spec.param_ref.as_ref());
    let mut checks =
        builder.validations(("expressions", &spec.expressions), &spec.audit_annotations)?;
    for it in checks
        .validations
        .iter_mut()
        .filter(|it| it.message.is_empty())
    {
        it.message = message.into();
    }
    // Kyverno reports none of them for such a rule.
    checks.annotations.clear();
    Ok(builder.finish(checks))
}

/// `None` if they read what only a request has. The API server is the judge of whether they
/// compile.
pub fn for_scans(conditions: &[Named]) -> Option<Vec<Predicate>> {
    let at = FieldPath::from_keys(&["spec", "webhookConfiguration", "matchConditions"]);
    let mut builder = Builder::new(native::environment(), &at);
    builder.conditions(conditions, &at).ok()?;
    let Program {
        conditions, uses, ..
    } = *builder.finish(());
    (!uses.user && !uses.old_object).then_some(conditions)
}
