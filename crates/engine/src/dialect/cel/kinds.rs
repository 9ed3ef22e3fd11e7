//! ValidatingPolicy, MutatingPolicy, GeneratingPolicy and DeletingPolicy, and their namespaced
//! forms.

use lintel_expr::cel::Input::{Exceptions, Namespace, Object, OldObject, Request};
use lintel_expr::cel::{Environment, Input, Libraries};
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use super::program::Builder;
use super::spec::{
    DeletingSpec, GeneratingSpec, Mode, MutatingSpec, TargetSpec, ValidatingSpec, ValidationAction,
    WebhookSpec,
};
use super::{Constraints, Deletion, Mutations, Targets, autogen, blank, rule, spec_of, validation};
use crate::dialect::crd_defaults::Defaults;
use crate::dialect::{crd_defaults, each, refuse_if, unsupported};
use crate::model::{
    FailurePolicy, Generation, MutateExisting, Operation, Outputs, Patch, Policy, PolicyKind, Rule,
    RuleBody, RuleOrigin, Scope, WebhookSettings,
};

const AT_ADMISSION: &[Input] = &[Object, OldObject, Request, Namespace, Exceptions];

pub fn compile(document: &Value) -> Result<Policy, FieldError> {
    compile_as_written(document).or_else(|fault| {
        let has_defaults = document.kind().ends_with("MutatingPolicy")
            || document.kind().ends_with("GeneratingPolicy");
        if !has_defaults || !crd_defaults::is_unknown_field(&fault) {
            return Err(fault);
        }
        compile_as_written(
            &Defaults::of_evaluation()
                .without(document, &fault.path)
                .ok_or(fault)?,
        )
    })
}

fn compile_as_written(document: &Value) -> Result<Policy, FieldError> {
    let policy = blank(document, PolicyKind::Deleting(Scope::Cluster));
    let at = FieldPath::from_keys(&["spec"]);
    let mut policy = match document.kind().trim_start_matches("Namespaced") {
        "ValidatingPolicy" => validating(policy, document, &at),
        "MutatingPolicy" => mutating(policy, document, &at),
        "GeneratingPolicy" => generating(policy, spec_of(document)?, &at),
        _ => deleting(policy, spec_of(document)?, &at),
    }?;
    let conditions = super::portable_conditions(document);
    policy.webhook.narrowing = serde_json::json!({"matchConstraints": document.at(&["spec", "matchConstraints"]), "matchConditions": conditions});
    Ok(policy)
}

fn builder<'a>(policy: &Policy, inputs: &'static [Input], at: &'a FieldPath) -> Builder<'a> {
    let libraries = if policy.namespace.is_some() {
        Libraries::Kyverno
    } else {
        Libraries::ClusterWide
    };
    Builder::new(Environment::new(inputs, libraries), at)
}

fn webhook(
    spec: &WebhookSpec,
    failure_policy: FailurePolicy,
    at: &FieldPath,
) -> Result<WebhookSettings, FieldError> {
    refuse_if(
        spec.timeout_seconds
            .is_some_and(|seconds| !(1..=30).contains(&seconds)),
        &at.key("webhookConfiguration").key("timeoutSeconds"),
        "the timeout must be between 1 and 30 seconds",
    )?;
    Ok(WebhookSettings {
        failure_policy,
        timeout_seconds: spec.timeout_seconds,
        ..WebhookSettings::default()
    })
}

fn validating(mut policy: Policy, document: &Value, at: &FieldPath) -> Result<Policy, FieldError> {
    let (spec, written): (ValidatingSpec, _) = (spec_of(document)?, document.at(&["spec"]));
    policy.is_for_json_payloads = spec.evaluation.mode == Mode::Json;
    if !policy.is_for_json_payloads {
        spec.match_constraints
            .require(&at.key("matchConstraints"))?;
    }
    policy.admission = !spec.evaluation.admission.is_off() && !policy.is_for_json_payloads;
    policy.background = !spec.evaluation.background.is_off() && !policy.is_for_json_payloads;
    policy.emits_warnings = spec.validation_actions.contains(&ValidationAction::Warn);
    policy.webhook = webhook(&spec.webhook_configuration, spec.failure_policy, at)?;
    let families = autogen::controller_groups(written).into_iter();
    let copies: Vec<_> = families
        .map(|it| (it.prefix, decode(&it.validating(written), at)))
        .collect();
    for (prefix, spec) in [("", Ok(spec))].into_iter().chain(copies) {
        let spec = spec?;
        let inputs = if policy.is_for_json_payloads {
            &[Object, Exceptions]
        } else {
            AT_ADMISSION
        };
        let mut builder = builder(&policy, inputs, at);
        builder
            .conditions(&spec.match_conditions, &at.key("matchConditions"))?
            .variables(&spec.variables)?;
        let checks =
            builder.validations(("validations", &spec.validations), &spec.audit_annotations)?;
        let program = builder.finish(checks);
        let constraints = if policy.is_for_json_payloads {
            Vec::new()
        } else {
            vec![spec.match_constraints]
        };
        let uses = program.uses.clone();
        let body = validation(program, &spec.validation_actions);
        policy.rules.push(rule(
            format!("{prefix}validate"),
            super::origin(prefix),
            constraints,
            uses,
            body,
        ));
    }
    Ok(policy)
}

fn mutating(mut policy: Policy, document: &Value, at: &FieldPath) -> Result<Policy, FieldError> {
    let (spec, written): (MutatingSpec, _) = (spec_of(document)?, document.at(&["spec"]));
    if spec.evaluation.mode == Mode::Json {
        return Err(unsupported(
            &at.key("evaluation").key("mode"),
            "mutating a JSON payload",
        ));
    }
    spec.match_constraints
        .require(&at.key("matchConstraints"))?;
    policy.admission = !spec.evaluation.admission.is_off();
    policy.background = !spec.evaluation.background.is_off();
    policy.webhook = webhook(&spec.webhook_configuration, spec.failure_policy, at)?;
    let target = &spec.target_match_constraints;
    let mutates_existing = spec.evaluation.mutate_existing.is_on();
    let compile = |name: String,
                   constraints: Constraints,
                   is_for_template,
                   is_for_stored: bool|
     -> Result<Rule, FieldError> {
        let mut builder = builder(&policy, &[Object, OldObject, Request, Namespace], at);
        builder
            .variables(&spec.variables)?
            .conditions(&spec.match_conditions, &at.key("matchConditions"))?;
        let targets = is_for_stored
            .then(|| targets(target, &constraints, &mut builder, at))
            .transpose()?;
        let mutations = Mutations {
            is_for_template,
            targets,
            ..builder.mutations(&spec.mutations)?
        };
        let uses = builder.environment.uses.clone();
        let patch = Patch::Cel(builder.finish(mutations));
        let body = if is_for_stored {
            RuleBody::MutateExisting(MutateExisting {
                targets: Vec::new(),
                patch,
                runs_on_policy_update: false,
            })
        } else {
            RuleBody::Mutate(patch)
        };
        let origin = if is_for_template {
            RuleOrigin::Autogen { of: 0 }
        } else {
            RuleOrigin::Spec
        };
        Ok(rule(name, origin, vec![constraints], uses, body))
    };
    let mut rules = Vec::new();
    // With targets of its own, the request is only the trigger.
    if !mutates_existing || target.expression.is_empty() && target.resource_rules.is_empty() {
        rules.push(compile(
            "mutate".into(),
            spec.match_constraints.clone(),
            false,
            false,
        )?);
        for family in autogen::controller_groups(written) {
            let constraints = decode(family.retargeted(written).at(&["matchConstraints"]), at)?;
            rules.push(compile(
                format!("{}mutate", family.prefix),
                constraints,
                true,
                false,
            )?);
        }
    }
    if mutates_existing {
        rules.push(compile(
            "mutate-existing".into(),
            spec.match_constraints.clone(),
            false,
            true,
        )?);
    }
    Ok(Policy { rules, ..policy })
}

fn targets(
    spec: &TargetSpec,
    own: &Constraints,
    builder: &mut Builder,
    at: &FieldPath,
) -> Result<Targets, FieldError> {
    let target_at = at.key("targetMatchConstraints");
    if !spec.expression.is_empty() {
        return builder
            .environment
            .compile(&spec.expression, &target_at.key("expression"))
            .map(Targets::Expression);
    }
    let given = Constraints {
        resource_rules: spec.resource_rules.clone(),
        exclude_resource_rules: spec.exclude_resource_rules.clone(),
        namespace_selector: spec.namespace_selector.clone(),
        object_selector: spec.object_selector.clone(),
        match_policy: spec.match_policy,
    };
    let (constraints, at) = if spec.resource_rules.is_empty() {
        (own.clone(), at.key("matchConstraints"))
    } else {
        (given, target_at)
    };
    constraints.check(&at)?;
    each(
        &constraints.resource_rules,
        &at.key("resourceRules"),
        |rule, at| {
            let is_word = |part: &str| {
                !part.starts_with('.')
                    && part
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
            };
            let can_be_listed = |[group, version, plural]: [&str; 3]| {
                is_word(group) && is_word(plural) && (version == "*" || is_word(version))
            };
            let message = "stored objects are listed by group and resource; use no `*` or subresource in those";
            refuse_if(!rule.each_resource().all(can_be_listed), at, message)
        },
    )?;
    builder.environment.uses.lookups = true;
    Ok(Targets::Matching(constraints.for_any_operation()))
}

fn generating(
    mut policy: Policy,
    spec: GeneratingSpec,
    at: &FieldPath,
) -> Result<Policy, FieldError> {
    let message = "the name goes into a label, so it must have at most 63 characters";
    refuse_if(
        policy.name.len() > 63,
        &FieldPath::from_keys(&["metadata", "name"]),
        message,
    )?;
    refuse_if(
        spec.generate.is_empty(),
        &at.key("generate"),
        "Required value",
    )?;
    spec.match_constraints
        .require(&at.key("matchConstraints"))?;
    let mut builder = builder(&policy, AT_ADMISSION, at);
    builder
        .variables(&spec.variables)?
        .conditions(&spec.match_conditions, &at.key("matchConditions"))?;
    builder.environment.generates = true;
    let steps = spec
        .generate
        .iter()
        .enumerate()
        .map(|(index, it)| builder.predicate(&it.expression, at.key("generate").index(index)));
    let steps = steps.collect::<Result<_, _>>()?;
    let uses = builder.environment.uses.clone();
    let switches = &spec.evaluation;
    let generation = Generation {
        outputs: Outputs::Cel(builder.finish(steps)),
        synchronize: switches.synchronize.is_on(),
        generate_existing: switches.generate_existing.is_on(),
        uses_server_side_apply: false,
        orphan_on_policy_delete: switches.orphan_downstream_on_policy_delete.is_on(),
        follows_deletion: !spec
            .match_constraints
            .resource_rules
            .iter()
            .any(|rule| rule.covers(Operation::Delete)),
        // Its text does not tell where it writes, so all that it made stays its own.
        target: String::new(),
    };
    (policy.admission, policy.background) = (!switches.admission.is_off(), false);
    policy.webhook = webhook(&spec.webhook_configuration, FailurePolicy::Ignore, at)?;
    policy.rules.push(rule(
        "generate".into(),
        RuleOrigin::Spec,
        vec![spec.match_constraints],
        uses,
        RuleBody::Generate(generation),
    ));
    Ok(policy)
}

fn deleting(policy: Policy, spec: DeletingSpec, at: &FieldPath) -> Result<Policy, FieldError> {
    refuse_if(
        spec.schedule.trim().is_empty(),
        &at.key("schedule"),
        "Required value",
    )?;
    spec.match_constraints
        .require(&at.key("matchConstraints"))?;
    let mut builder = builder(&policy, &[Object, Namespace], at);
    builder
        .variables(&spec.variables)?
        .conditions(&spec.conditions, &at.key("conditions"))?;
    let program = builder.finish(Deletion {
        schedule: spec.schedule,
        propagation: spec.deletion_propagation_policy,
    });
    let constraints = vec![spec.match_constraints.for_any_operation()];
    let rules = vec![rule(
        "delete".into(),
        RuleOrigin::Spec,
        constraints,
        program.uses.clone(),
        RuleBody::Delete(program),
    )];
    Ok(Policy {
        rules,
        admission: false,
        background: false,
        ..policy
    })
}
