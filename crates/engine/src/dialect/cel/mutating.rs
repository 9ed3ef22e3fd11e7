//! MutatingPolicy and NamespacedMutatingPolicy.

use lintel_expr::cel::Input;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use super::builder::Builder;
use super::spec::{Mode, MutatingSpec};
use super::{autogen, builder_for, constrained_rule, webhook_settings};
use crate::dialect::{refuse_if, spec_of, unsupported};
use crate::model::cel::Targets;
use crate::model::constraints::{Constraints, GroupVersionResource};
use crate::model::{MutateExisting, Patch, Policy, Rule, RuleBody, RuleOrigin};

pub(super) const RULE_NAME: &str = "mutate";

const INPUTS: &[Input] = &[
    Input::Object,
    Input::OldObject,
    Input::Request,
    Input::Namespace,
];

pub fn compile(policy: &mut Policy, document: &Value) -> Result<(), FieldError> {
    let spec: MutatingSpec = spec_of(document)?;
    let at = &FieldPath::from_keys(&["spec"]);
    if spec.evaluation.mode == Mode::Json {
        let at = at.key("evaluation").key("mode");
        return Err(unsupported(&at, "mutating a JSON payload"));
    }
    spec.match_constraints
        .require(&at.key("matchConstraints"))?;
    policy.admission = !spec.evaluation.admission.is_off();
    policy.background = !spec.evaluation.background.is_off();
    policy.webhook = webhook_settings(&spec.webhook_configuration, spec.failure_policy, at)?;

    let mutates_existing = spec.evaluation.mutate_existing.is_on();
    let targets = &spec.target_match_constraints;
    let has_own_targets = !targets.expression.is_empty() || !targets.resource_rules.is_empty();
    let request_is_only_trigger = mutates_existing && has_own_targets;

    if !request_is_only_trigger {
        let constraints = spec.match_constraints.clone();
        let rule = admission_rule(
            policy,
            &spec,
            RULE_NAME.into(),
            RuleOrigin::Spec,
            constraints,
        )?;
        policy.rules.push(rule);

        let raw_spec = document.at(&["spec"]);
        for group in autogen::controller_groups(raw_spec) {
            let constraints = decode(&group.match_constraints(raw_spec), at)?;
            let name = group.rule_name(RULE_NAME);
            let rule = admission_rule(policy, &spec, name, autogen::ORIGIN, constraints)?;
            policy.rules.push(rule);
        }
    }
    if mutates_existing {
        let rule = mutate_existing_rule(policy, &spec)?;
        policy.rules.push(rule);
    }
    Ok(())
}

fn admission_rule(
    policy: &Policy,
    spec: &MutatingSpec,
    name: String,
    origin: RuleOrigin,
    constraints: Constraints,
) -> Result<Rule, FieldError> {
    let at = FieldPath::from_keys(&["spec"]);
    let mut builder = start_program(policy, spec, &at)?;
    let mut mutations = builder.compile_mutations(&spec.mutations)?;
    mutations.is_for_template = origin == autogen::ORIGIN;
    let body = RuleBody::Mutate(Patch::Cel(builder.finish(mutations)));
    Ok(constrained_rule(name, origin, vec![constraints], body))
}

fn mutate_existing_rule(policy: &Policy, spec: &MutatingSpec) -> Result<Rule, FieldError> {
    let at = FieldPath::from_keys(&["spec"]);
    let mut builder = start_program(policy, spec, &at)?;
    let targets = compile_targets(spec, &mut builder, &at)?;
    let mut mutations = builder.compile_mutations(&spec.mutations)?;
    mutations.targets = Some(targets);

    let body = RuleBody::MutateExisting(MutateExisting {
        targets: Vec::new(),
        patch: Patch::Cel(builder.finish(mutations)),
        runs_on_policy_update: false,
    });
    let constraints = vec![spec.match_constraints.clone()];
    let name = "mutate-existing".into();
    Ok(constrained_rule(name, RuleOrigin::Spec, constraints, body))
}

fn start_program<'a>(
    policy: &Policy,
    spec: &MutatingSpec,
    at: &'a FieldPath,
) -> Result<Builder<'a>, FieldError> {
    let mut builder = builder_for(policy, INPUTS, at);
    builder.add_variables(&spec.variables)?;
    builder.add_conditions(&spec.match_conditions, &at.key("matchConditions"))?;
    Ok(builder)
}

/// Without `targetMatchConstraints`, the targets are the objects that `matchConstraints` select.
fn compile_targets(
    spec: &MutatingSpec,
    builder: &mut Builder,
    at: &FieldPath,
) -> Result<Targets, FieldError> {
    let targets = &spec.target_match_constraints;
    let targets_at = at.key("targetMatchConstraints");
    if !targets.expression.is_empty() {
        let expression = builder.compile(&targets.expression, &targets_at.key("expression"))?;
        return Ok(Targets::Expression(expression));
    }

    let (constraints, at) = if targets.resource_rules.is_empty() {
        (spec.match_constraints.clone(), at.key("matchConstraints"))
    } else {
        (targets.constraints(), targets_at)
    };
    constraints.validate(&at)?;
    for (index, rule) in constraints.resource_rules.iter().enumerate() {
        let can_be_listed = rule.combinations().all(
            |GroupVersionResource {
                 group,
                 version,
                 resource,
             }| {
                is_literal(group) && is_literal(resource) && (version == "*" || is_literal(version))
            },
        );
        refuse_if(
            !can_be_listed,
            &at.key("resourceRules").index(index),
            "stored objects are listed by group and resource; use no `*` or subresource in those",
        )?;
    }
    builder.environment.uses.lookups = true;
    Ok(Targets::Matching(constraints.for_any_operation()))
}

/// Whether a name can be one segment of an API path as it is.
fn is_literal(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '-';
    !name.starts_with('.') && name.chars().all(is_allowed)
}
