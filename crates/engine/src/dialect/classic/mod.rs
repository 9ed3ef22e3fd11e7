//! `kyverno.io` policies into rules.

pub mod autogen;
mod broken;
pub mod cleanup;
mod compiler;
mod conditions;
mod context;
pub mod exception;
mod filters;
mod generate;
mod global;
mod images;
mod mutate;
mod references;
pub mod spec;
#[cfg(test)]
mod tests;
mod validate;

use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::{Value, json};

pub use self::broken::broken;
use self::compiler::Compiler;
pub use self::filters::check_kind;
pub use self::global::check_global_entry;
use self::spec::{ApplyRules, PolicySpec, RuleSpec};
pub use self::validate::check_labels;
use super::{Envelope, each, refuse_if};
use crate::model::{
    Operation, Policy, PolicyId, PolicyKind, RequestParts, Rule, RuleBody, RuleOrigin, Scope,
    WebhookSettings,
};

/// Names end up in label values.
const MAX_NAME: usize = 63;

pub fn compile(document: &Value) -> Result<Policy, FieldError> {
    let Envelope::<PolicySpec> { metadata, spec, .. } = decode(document, &FieldPath::ROOT)?;
    let at = FieldPath::from_keys(&["spec"]);
    let metadata_at = FieldPath::from_keys(&["metadata"]);
    refuse_if(
        metadata.name.len() > MAX_NAME,
        &metadata_at.key("name"),
        "a policy's name must have at most 63 characters",
    )?;
    let id = policy_id(document);
    let namespace = id.namespace();
    if namespace.is_none() && !metadata.namespace.is_empty() {
        let message = "a ClusterPolicy has no namespace";
        let error = FieldError::new(&metadata_at.key("namespace"), message);
        return Err(error.help("use `kind: Policy`"));
    }
    check_settings(&spec, namespace.is_some(), &at)?;

    let rules_at = at.key("rules");
    let resolved = each(&spec.rules, &rules_at, references::resolve)?;
    let mut rules = Vec::new();
    for (index, rule) in resolved.iter().enumerate() {
        let origin = RuleOrigin::Authored { index };
        rules.push(compile_rule(
            rule,
            origin,
            &spec,
            namespace,
            &rules_at.index(index),
        )?);
    }
    for (index, rule) in rules.iter().enumerate() {
        let is_repeated = rules
            .iter()
            .take(index)
            .any(|earlier| earlier.name == rule.name);
        refuse_if(
            is_repeated,
            &rules_at.index(index).key("name"),
            "an earlier rule has this name",
        )?;
    }
    for (original, copy) in autogen::autogen_rules(&resolved, autogen::controllers(document)?) {
        // A policy that an old Kyverno stored has the copies written out.
        if !rules.iter().any(|rule| rule.name == copy.text(&["name"])) {
            let copy = compile_rule(
                &copy,
                RuleOrigin::Autogen { of: original },
                &spec,
                namespace,
                &rules_at.index(original),
            )?;
            rules.push(autogen::for_built_in_controllers(copy));
        }
    }

    Ok(Policy {
        rules,
        admission: spec.admission != Some(false),
        background: spec.background != Some(false),
        applies_one_rule: spec.apply_rules == ApplyRules::One,
        emits_warnings: spec.emit_warning,
        webhook: webhook(&spec),
        ..Policy::new(id, document)
    })
}

fn policy_id(document: &Value) -> PolicyId {
    let kind = match PolicyKind::from_name(document.kind()) {
        Some(kind @ PolicyKind::Classic(_)) => kind,
        _ => PolicyKind::Classic(Scope::Cluster),
    };
    PolicyId::from_document(kind, document)
}

fn check_settings(
    spec: &PolicySpec,
    is_namespaced: bool,
    at: &FieldPath,
) -> Result<(), FieldError> {
    let current = &spec.webhook_configuration;
    let current_at = at.key("webhookConfiguration");
    let is_off = spec.admission == Some(false) && spec.background == Some(false);
    refuse_if(
        is_off,
        &at.key("admission"),
        "with `admission` and `background` both false, the policy would never run",
    )?;
    for (seconds, at) in [
        (
            spec.webhook_timeout_seconds,
            at.key("webhookTimeoutSeconds"),
        ),
        (current.timeout_seconds, current_at.key("timeoutSeconds")),
    ] {
        refuse_if(
            seconds.is_some_and(|seconds| !(1..=30).contains(&seconds)),
            &at,
            "the timeout must be between 1 and 30 seconds",
        )?;
    }
    for (is_twice, field) in [
        (
            spec.webhook_timeout_seconds
                .and(current.timeout_seconds)
                .is_some(),
            "webhookTimeoutSeconds",
        ),
        (
            spec.failure_policy.and(current.failure_policy).is_some(),
            "failurePolicy",
        ),
    ] {
        refuse_if(
            is_twice,
            &at.key(field),
            "`webhookConfiguration` sets this too; remove it here",
        )?;
    }
    each(
        &current.match_conditions,
        &current_at.key("matchConditions"),
        |condition, at| {
            refuse_if(
                condition.name.is_empty() || condition.expression.is_empty(),
                at,
                "`name` and `expression` are required",
            )
        },
    )?;
    let renamed = at.key("generateExistingOnPolicyUpdate");
    refuse_if(
        spec.generate_existing_on_policy_update.is_some(),
        &renamed,
        "this field was removed; use `generateExisting`",
    )?;
    let overrides_at = at.key("validationFailureActionOverrides");
    let has_overrides = !spec.validation_failure_action_overrides.is_empty();
    refuse_if(
        is_namespaced && has_overrides,
        &overrides_at,
        "only a ClusterPolicy can tell namespaces apart",
    )?;
    validate::check_overrides(&spec.validation_failure_action_overrides, &overrides_at)
}

fn webhook(spec: &PolicySpec) -> WebhookSettings {
    let current = &spec.webhook_configuration;
    WebhookSettings {
        failure_policy: current
            .failure_policy
            .or(spec.failure_policy)
            .unwrap_or_default(),
        timeout_seconds: current.timeout_seconds.or(spec.webhook_timeout_seconds),
        match_conditions: current
            .match_conditions
            .iter()
            .map(|it| json!({"name": it.name, "expression": it.expression}))
            .collect(),
        scan_conditions: super::cel::for_scans(&current.match_conditions),
        narrowing: Value::Null,
    }
}

fn compile_rule(
    written: &Value,
    origin: RuleOrigin,
    policy: &PolicySpec,
    namespace: Option<&str>,
    at: &FieldPath,
) -> Result<Rule, FieldError> {
    use Operation::{Connect, Create, Update};
    let spec: RuleSpec = decode(written, at)?;
    refuse_if(
        !(1..=MAX_NAME).contains(&spec.name.len()),
        &at.key("name"),
        "a rule needs a name of at most 63 characters",
    )?;
    refuse_if(
        !spec.cel_preconditions.is_empty()
            && spec
                .validate
                .as_ref()
                .is_none_or(|validate| validate.cel.is_none()),
        &at.key("celPreconditions"),
        "celPrecondition can only be used with validate.cel",
    )?;
    if let Some(entry) = spec.context.iter().find(|it| {
        it.name.contains(['-', '.', ' ']) && !written.at(&["validate", "assert"]).is_null()
    }) {
        let message = format!(
            "context entry name {} is invalid, it must be a single word when the validation rule uses `assert`",
            entry.name
        );
        return Err(FieldError::new(at, message));
    }
    let compiler = Compiler::for_rule(written, policy, namespace);
    let (body, operations): (_, &[_]) = match (&spec.validate, &spec.mutate, &spec.generate) {
        (None, None, None) if !spec.verify_images.is_empty() => (
            RuleBody::Validate(images::validation(
                &spec.verify_images,
                policy,
                &at.key("verifyImages"),
            )?),
            &[Create, Update],
        ),
        _ if !spec.verify_images.is_empty() => {
            return Err(FieldError::new(
                at,
                "`verifyImages` needs a rule of its own",
            ));
        }
        (Some(validate), None, None) => (
            RuleBody::Validate(compiler.validation(
                validate,
                &spec.cel_preconditions,
                policy,
                &at.key("validate"),
            )?),
            &Operation::ALL,
        ),
        (None, Some(mutate), None) if mutate.targets.is_empty() => {
            let field = "mutateExistingOnPolicyUpdate";
            let message = "this needs `targets` to say what is to be mutated";
            refuse_if(
                written.at(&["mutate", field]) == true,
                &at.key("mutate").key(field),
                message,
            )?;
            (
                RuleBody::Mutate(compiler.mutation(mutate, &at.key("mutate"))?),
                &[Create, Update],
            )
        }
        (None, Some(mutate), None) => (
            RuleBody::MutateExisting(compiler.mutate_existing(
                mutate,
                policy,
                &at.key("mutate"),
            )?),
            &[Connect, Create, Update],
        ),
        (None, None, Some(generate)) => (
            RuleBody::Generate(compiler.generation(
                generate,
                written,
                policy,
                &at.key("generate"),
            )?),
            &[Connect, Create, Update],
        ),
        _ => {
            return Err(FieldError::new(
                at,
                "a rule needs exactly one of `validate`, `mutate` and `generate`",
            ));
        }
    };
    let needs_admission = matches!(body, RuleBody::Mutate(_) | RuleBody::Generate(_))
        && policy.admission == Some(false);
    refuse_if(
        needs_admission,
        at,
        "with `admission: false` a policy can only validate",
    )?;
    let (matches, excludes) = compiler.selection(&spec, operations, at)?;
    filters::check_wildcard(&matches, written, compiler.runs_in_background(), at)?;
    let property = |(key, text): (&String, &String)| {
        Ok((
            key.clone(),
            compiler.text(text, at.key("reportProperties").key(key))?,
        ))
    };
    let has_targets = matches!(body, RuleBody::MutateExisting(_));
    let guard =
        compiler
            .before_targets(has_targets)
            .guard(&spec.context, &spec.preconditions, at)?;
    let image_extractors =
        context::image_extractors(&spec.image_extractors, &at.key("imageExtractors"))?;
    let report_properties = spec
        .report_properties
        .iter()
        .map(property)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(Rule {
        constraints: Vec::new(),
        reads: RequestParts::read_by(&guard, &body, &report_properties),
        guard,
        image_extractors,
        report_properties,
        has_lookups: compiler.has_lookups(),
        skip_background_requests: spec.skip_background_requests != Some(false),
        name: spec.name,
        origin,
        matches,
        excludes,
        body,
    })
}
