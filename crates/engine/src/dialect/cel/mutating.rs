//! MutatingPolicy and NamespacedMutatingPolicy.

use lintel_compare::merge::Atomics;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use super::builder::Builder;
use super::spec::{Mode, MutatingSpec};
use super::{
    ADMISSION_INPUTS, PAYLOAD_INPUTS, autogen, builder_for, constrained_rule, webhook_settings,
};
use crate::dialect::{refuse_if, spec_of};
use crate::model::cel::{Mutations, TargetSource, Targets};
use crate::model::constraints::{Constraints, GroupVersionResource, Operations, ResourceRule};
use crate::model::{MutateExisting, Patch, Policy, Rule, RuleBody, RuleOrigin};

pub(super) const RULE_NAME: &str = "mutate";

pub fn compile(policy: &mut Policy, document: &Value) -> Result<(), FieldError> {
    let spec: MutatingSpec = spec_of(document)?;
    let at = &FieldPath::from_keys(&["spec"]);
    let evaluation = &spec.evaluation;
    refuse_if(
        evaluation.mode.is_for_another_server(),
        &at.key("evaluation").key("mode"),
        "only a ValidatingPolicy can have this mode",
    )?;

    let is_for_kubernetes = evaluation.mode == Mode::Kubernetes;
    policy.is_for_json_payloads = !is_for_kubernetes;
    policy.admission = is_for_kubernetes && !evaluation.admission.is_off();
    policy.background = is_for_kubernetes && !evaluation.background.is_off();
    policy.webhook = webhook_settings(&spec.webhook_configuration, spec.failure_policy, at)?;
    if !is_for_kubernetes {
        let rule = mutate_rule(
            policy,
            &spec,
            RULE_NAME.into(),
            RuleOrigin::Spec,
            Vec::new(),
        )?;
        policy.rules.push(rule);
        return Ok(());
    }

    spec.match_constraints
        .require(&at.key("matchConstraints"))?;
    let mutates_existing = evaluation.mutate_existing.is_on();
    if !policy.admission && !mutates_existing {
        let message = "at least one of `admission` and `mutateExisting` must be enabled";
        policy.apply_error = Some(FieldError::new(&at.key("evaluation"), message));
    }

    let targets = &spec.target_match_constraints;
    let has_own_targets = !targets.expression.is_empty() || !targets.resource_rules.is_empty();
    if !has_own_targets {
        add_admission_rules(policy, &spec, document.at(&["spec"]))?;
    }
    if mutates_existing {
        let rule = mutate_existing_rule(policy, &spec, Cause::Request)?;
        policy.rules.push(rule);
        policy.sweep_rule = Some(mutate_existing_rule(policy, &spec, Cause::Sweep)?);
    } else if has_own_targets {
        // The policy changes nothing, but its mistakes are still reported.
        mutate_existing_rule(policy, &spec, Cause::Request)?;
    }
    Ok(())
}

fn add_admission_rules(
    policy: &mut Policy,
    spec: &MutatingSpec,
    raw_spec: &Value,
) -> Result<(), FieldError> {
    let constraints = vec![spec.match_constraints.clone()];
    let rule = mutate_rule(
        policy,
        spec,
        RULE_NAME.into(),
        RuleOrigin::Spec,
        constraints,
    )?;
    policy.rules.push(rule);

    for group in autogen::controller_groups(raw_spec) {
        let at = FieldPath::from_keys(&["spec"]);
        let constraints = vec![decode(&group.match_constraints(raw_spec), &at)?];
        let name = group.rule_name(RULE_NAME);
        let rule = mutate_rule(policy, spec, name, autogen::ORIGIN, constraints)?;
        policy.rules.push(rule);
    }
    Ok(())
}

fn mutate_rule(
    policy: &Policy,
    spec: &MutatingSpec,
    name: String,
    origin: RuleOrigin,
    constraints: Vec<Constraints>,
) -> Result<Rule, FieldError> {
    let at = FieldPath::from_keys(&["spec"]);
    let mut builder = start_program(policy, spec, &at)?;
    let mut mutations = compile_mutations(spec, &mut builder)?;
    mutations.is_for_template = origin == autogen::ORIGIN;

    let body = RuleBody::Mutate(Patch::Cel(builder.finish(mutations)));
    let mut rule = constrained_rule(name, origin, constraints, body);
    rule.skip_background_requests = spec.evaluation.skip_background_requests != Some(false);
    Ok(rule)
}

/// What makes a policy change existing objects.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Request,
    /// The policy is new or has changed, or an hour has passed.
    Sweep,
}

/// A sweep evaluates stored objects as updates by nobody. They are the triggers if an expression
/// gives the targets, and otherwise the targets themselves.
fn mutate_existing_rule(
    policy: &Policy,
    spec: &MutatingSpec,
    cause: Cause,
) -> Result<Rule, FieldError> {
    let at = FieldPath::from_keys(&["spec"]);
    let mut builder = start_program(policy, spec, &at)?;
    let mut targets = compile_targets(spec, &mut builder, &at)?;

    let mut constraints = spec.match_constraints.clone();
    if cause == Cause::Sweep {
        if matches!(targets.source, TargetSource::List) {
            targets.source = TargetSource::Trigger;
            constraints = targets.constraints.clone();
        }
        constraints = constraints.for_operations(Operations::Update);
    }
    let mut mutations = compile_mutations(spec, &mut builder)?;
    mutations.targets = Some(targets);

    let body = RuleBody::MutateExisting(MutateExisting {
        targets: Vec::new(),
        patch: Patch::Cel(builder.finish(mutations)),
        runs_on_policy_update: cause == Cause::Sweep,
    });
    let name = match cause {
        Cause::Request => "mutate-existing",
        Cause::Sweep => "mutate-existing-sweep",
    };
    let mut rule = constrained_rule(name.into(), RuleOrigin::Spec, vec![constraints], body);
    rule.skip_background_requests = spec.evaluation.skip_background_requests != Some(false);
    if cause == Cause::Sweep {
        // The made-up request is all that this rule ever gets, so it waits for no real one.
        rule.reads.user = false;
        rule.reads.old_object = false;
    }
    Ok(rule)
}

fn start_program<'a>(
    policy: &Policy,
    spec: &MutatingSpec,
    at: &'a FieldPath,
) -> Result<Builder<'a>, FieldError> {
    let inputs = if policy.is_for_json_payloads {
        PAYLOAD_INPUTS
    } else {
        ADMISSION_INPUTS
    };
    let mut builder = builder_for(policy, inputs, at);
    builder.add_variables(&spec.variables)?;
    builder.add_conditions(&spec.match_conditions, &at.key("matchConditions"))?;
    Ok(builder)
}

fn compile_mutations(spec: &MutatingSpec, builder: &mut Builder) -> Result<Mutations, FieldError> {
    let mut mutations = builder.compile_mutations(&spec.mutations)?;
    mutations.annotations = builder.compile_annotations(&spec.audit_annotations)?;
    // A payload has no schema by which its lists could be merged.
    if spec.evaluation.use_server_side_apply || spec.evaluation.mode == Mode::Json {
        mutations.atomics = Atomics::Replace;
    }
    Ok(mutations)
}

/// Without `targetMatchConstraints`, the targets are the objects that `matchConstraints` select.
fn compile_targets(
    spec: &MutatingSpec,
    builder: &mut Builder,
    at: &FieldPath,
) -> Result<Targets, FieldError> {
    let own = &spec.target_match_constraints;
    let own_at = at.key("targetMatchConstraints");
    let (mut constraints, constraints_at) =
        if own.expression.is_empty() && own.resource_rules.is_empty() {
            (spec.match_constraints.clone(), at.key("matchConstraints"))
        } else {
            (own.constraints(), own_at.clone())
        };
    constraints.validate(&constraints_at)?;
    let subresource_rules = take_subresources(&mut constraints.resource_rules, &constraints_at)?;

    let source = if own.expression.is_empty() {
        require_listable(&constraints, &constraints_at)?;
        builder.environment.uses.lookups = true;
        TargetSource::List
    } else {
        // Beside an expression, the rules only name subresources.
        constraints.resource_rules.clear();
        TargetSource::Expression(builder.compile(&own.expression, &own_at.key("expression"))?)
    };

    let mut conditions = Vec::new();
    for (index, condition) in spec.target_match_conditions.iter().enumerate() {
        let at = at.key("targetMatchConditions").index(index);
        conditions.push(builder.compile_predicate(&condition.expression, at)?);
    }
    Ok(Targets {
        source,
        constraints: constraints.for_any_operation(),
        conditions,
        subresource_rules,
    })
}

/// Replaces each subresource in the rules with its parent. Returns the rules that had one, with
/// only their subresources.
fn take_subresources(
    rules: &mut [ResourceRule],
    at: &FieldPath,
) -> Result<Vec<ResourceRule>, FieldError> {
    let mut subresource_rules = Vec::new();
    for (index, rule) in rules.iter_mut().enumerate() {
        let mut subresources = rule.clone();
        subresources.resources.retain(|name| name.contains('/'));
        let is_named = |name: &String| name.splitn(2, '/').all(is_literal);
        refuse_if(
            !subresources.resources.iter().all(is_named),
            &at.key("resourceRules").index(index),
            "a target's subresource must be named in full, as in `pods/resize`",
        )?;
        if !subresources.resources.is_empty() {
            subresource_rules.push(subresources);
        }
        for name in &mut rule.resources {
            name.truncate(name.find('/').unwrap_or(name.len()));
        }
    }
    Ok(subresource_rules)
}

fn require_listable(constraints: &Constraints, at: &FieldPath) -> Result<(), FieldError> {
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
            "stored objects are listed by group and resource; use no `*` in those",
        )?;
    }
    Ok(())
}

/// Whether a name can be one segment of an API path as it is.
fn is_literal(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '-';
    !name.starts_with('.') && name.chars().all(is_allowed)
}
