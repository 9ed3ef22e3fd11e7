//! The CEL inside a `kyverno.io` policy: `validate.cel`, `celPreconditions`, and the
//! `matchConditions` of its webhook.

use lintel_object::{FieldError, FieldPath};

use super::builder::Builder;
use super::spec::{Named, RuleSpec};
use crate::dialect::{native, refuse_if};
use crate::model::cel::{Predicate, Program, Validations};

/// Compiles `validate.cel`. The rule's `message` serves each expression that has none of its own.
pub fn embedded(
    spec: &RuleSpec,
    preconditions: &[Named],
    message: &str,
    validate_at: &FieldPath,
) -> Result<Box<Program<Validations>>, FieldError> {
    let at = validate_at.key("cel");
    validate_parameters(spec, &at)?;

    let mut builder = Builder::new(native::environment(), &at);
    builder.add_variables(&spec.variables)?;
    builder.add_conditions(preconditions, &validate_at.parent().key("celPreconditions"))?;
    builder.set_parameters(spec.param_kind.as_ref(), spec.param_ref.as_ref());
    let mut body =
        builder.compile_validations("expressions", &spec.expressions, &spec.audit_annotations)?;

    for validation in &mut body.validations {
        if validation.message.is_empty() {
            validation.message = message.into();
        }
    }
    // Kyverno compiles the audit annotations of such a rule, but does not report them.
    body.annotations.clear();
    Ok(builder.finish(body))
}

fn validate_parameters(spec: &RuleSpec, at: &FieldPath) -> Result<(), FieldError> {
    let (kind, reference) = match (&spec.param_kind, &spec.param_ref) {
        (Some(kind), Some(reference)) => (kind, reference),
        (None, None) => return Ok(()),
        _ => {
            return Err(FieldError::new(
                at,
                "`paramKind` and `paramRef` go together",
            ));
        }
    };
    refuse_if(
        kind.api_version.is_empty() || kind.kind.is_empty(),
        &at.key("paramKind"),
        "`apiVersion` and `kind` are required",
    )?;
    reference.validate(&at.key("paramRef"))?;
    refuse_if(
        reference.parameter_not_found_action.is_none(),
        &at.key("paramRef"),
        "`parameterNotFoundAction` is required",
    )
}

/// Compiles a webhook's match conditions for background scans.
///
/// It returns `None` if they read the requester or the old object, or if lintel cannot compile
/// them. That is no error, because at admission the API server evaluates them.
pub fn for_scans(conditions: &[Named]) -> Option<Vec<Predicate>> {
    let at = FieldPath::from_keys(&["spec", "webhookConfiguration", "matchConditions"]);
    let mut builder = Builder::new(native::environment(), &at);
    builder.add_conditions(conditions, &at).ok()?;
    let program = builder.finish(());
    if program.uses.user || program.uses.old_object {
        return None;
    }
    Some(program.conditions)
}
