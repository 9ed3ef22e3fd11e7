//! Compiles one entry of `spec.rules`.

use lintel_compare::merge::Extent;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use super::compiler::Compiler;
use super::spec::{PolicySpec, RuleSpec};
use super::{MAX_NAME_BYTES, context, filters};
use crate::dialect::refuse_if;
use crate::model::{Analysis, Check, Operation, Rule, RuleBody, RuleOrigin};

/// `namespace` is that of a namespaced Policy.
pub fn compile_rule(
    raw: &Value,
    origin: RuleOrigin,
    policy: &PolicySpec,
    namespace: Option<&str>,
    at: &FieldPath,
) -> Result<Rule, FieldError> {
    let spec: RuleSpec = decode(raw, at)?;
    validate_fields(&spec, raw, at)?;

    let compiler = Compiler::for_rule(raw, policy, namespace);
    let body = compile_body(&compiler, &spec, raw, policy, at)?;
    refuse_if(
        policy.admission == Some(false)
            && matches!(body, RuleBody::Mutate(_) | RuleBody::Generate(_)),
        at,
        "with `admission: false` a policy can only validate",
    )?;

    let (matches, excludes) = compiler.match_and_exclude(&spec, default_operations(&body), at)?;
    filters::check_wildcard(&matches, raw, &compiler, at)?;

    let guard_compiler = match body {
        RuleBody::MutateExisting(_) => compiler.without_target(),
        _ => compiler.clone(),
    };
    let guard = guard_compiler.guard(&spec.context, &spec.preconditions, at)?;
    let image_extractors =
        context::image_extractors(&spec.image_extractors, &at.key("imageExtractors"))?;
    let mut report_properties = Vec::new();
    for (key, text) in &spec.report_properties {
        let text = compiler.text(text, at.key("reportProperties").key(key))?;
        report_properties.push((key.clone(), text));
    }

    let analysis = Analysis::of_rule(&guard, &body, &report_properties);
    Ok(Rule {
        matches,
        excludes,
        reads: analysis.parts,
        selection: analysis.object.selection,
        changes: changed_parts(&body),
        guard,
        image_extractors,
        report_properties,
        has_lookups: compiler.has_lookups(),
        skip_background_requests: spec.skip_background_requests != Some(false),
        ..Rule::new(spec.name, origin, body)
    })
}

fn changed_parts(body: &RuleBody) -> Extent {
    let RuleBody::Mutate(patch) = body else {
        return Extent::Whole;
    };
    let extent = patch.extent();
    // The kind decides how lists are merged, which an extent takes to be the same throughout.
    if extent.reaches(&["kind"]) || extent.reaches(&["apiVersion"]) {
        return Extent::Whole;
    }
    extent
}

fn validate_fields(spec: &RuleSpec, raw: &Value, at: &FieldPath) -> Result<(), FieldError> {
    refuse_if(
        !(1..=MAX_NAME_BYTES).contains(&spec.name.len()),
        &at.key("name"),
        "a rule needs a name of at most 63 characters",
    )?;

    let has_cel = spec
        .validate
        .as_ref()
        .is_some_and(|validate| validate.cel.is_some());
    refuse_if(
        !spec.cel_preconditions.is_empty() && !has_cel,
        &at.key("celPreconditions"),
        "celPrecondition can only be used with validate.cel",
    )?;

    let has_assert = !raw.at(&["validate", "assert"]).is_null();
    for entry in &spec.context {
        if has_assert && entry.name.contains(['-', '.', ' ']) {
            let message = format!(
                "context entry name {} is invalid, it must be a single word when the validation \
                 rule uses `assert`",
                entry.name
            );
            return Err(FieldError::new(at, message));
        }
    }
    Ok(())
}

fn compile_body(
    compiler: &Compiler,
    spec: &RuleSpec,
    raw: &Value,
    policy: &PolicySpec,
    at: &FieldPath,
) -> Result<RuleBody, FieldError> {
    if !spec.verify_images.is_empty() {
        refuse_if(
            spec.validate.is_some() || spec.mutate.is_some() || spec.generate.is_some(),
            at,
            "`verifyImages` needs a rule of its own",
        )?;
        let validation = compiler.verify_images(spec, policy, &at.key("verifyImages"))?;
        return Ok(RuleBody::Validate(validation));
    }

    match (&spec.validate, &spec.mutate, &spec.generate) {
        (Some(validate), None, None) => compiler
            .validation(
                validate,
                &spec.cel_preconditions,
                policy,
                &at.key("validate"),
            )
            .map(RuleBody::Validate),
        (None, Some(mutate), None) if mutate.targets.is_empty() => {
            let at = at.key("mutate");
            refuse_if(
                mutate.mutate_existing_on_policy_update == Some(true),
                &at.key("mutateExistingOnPolicyUpdate"),
                "this needs `targets` to say what is to be mutated",
            )?;
            compiler.mutation(mutate, &at).map(RuleBody::Mutate)
        }
        (None, Some(mutate), None) => compiler
            .mutate_existing(mutate, policy, &at.key("mutate"))
            .map(RuleBody::MutateExisting),
        (None, None, Some(generate)) => compiler
            .generation(generate, raw, policy, &at.key("generate"))
            .map(RuleBody::Generate),
        _ => Err(FieldError::new(
            at,
            "a rule needs exactly one of `validate`, `mutate` and `generate`",
        )),
    }
}

/// The operations that a filter matches if it lists none.
fn default_operations(body: &RuleBody) -> &'static [Operation] {
    use Operation::{Connect, Create, Update};
    match body {
        RuleBody::Validate(validation) if matches!(validation.check, Check::Images(_)) => {
            &[Create, Update]
        }
        RuleBody::Validate(_) => &Operation::ALL,
        RuleBody::Mutate(_) => &[Create, Update],
        _ => &[Connect, Create, Update],
    }
}
