//! GeneratingPolicy and NamespacedGeneratingPolicy.

use lintel_expr::cel::Template;
use lintel_object::{FieldError, FieldPath};
use serde_json::Value;

use super::builder::Builder;
use super::spec::{GenerateSpec, GeneratingSpec, Interpolation};
use super::{ADMISSION_INPUTS, builder_for, constrained_rule, webhook_settings};
use crate::dialect::{refuse_if, spec_of};
use crate::model::cel::{Generator, Generators};
use crate::model::{
    FailurePolicy, Generation, OnRuleDelete, Operation, Outputs, Policy, RuleBody, RuleOrigin,
};

pub fn compile(policy: &mut Policy, document: &Value) -> Result<(), FieldError> {
    let spec: GeneratingSpec = spec_of(document)?;
    let at = &FieldPath::from_keys(&["spec"]);
    refuse_if(
        policy.id.name().len() > 63,
        &FieldPath::from_keys(&["metadata", "name"]),
        "the name goes into a label, so it must have at most 63 characters",
    )?;
    let generate_at = at.key("generate");
    refuse_if(spec.generate.is_empty(), &generate_at, "Required value")?;
    spec.match_constraints
        .require(&at.key("matchConstraints"))?;

    let mut builder = builder_for(policy, ADMISSION_INPUTS, at);
    builder.environment.has_generator = true;
    builder.add_variables(&spec.variables)?;
    builder.add_conditions(&spec.match_conditions, &at.key("matchConditions"))?;
    let mut steps = Vec::new();
    for (index, entry) in spec.generate.iter().enumerate() {
        steps.push(compile_generator(
            entry,
            &mut builder,
            &generate_at.index(index),
        )?);
    }
    let annotations = builder.compile_annotations(&spec.audit_annotations)?;

    let evaluation = &spec.evaluation;
    let mut resource_rules = spec.match_constraints.resource_rules.iter();
    let generation = Generation {
        outputs: Outputs::Cel(builder.finish(Generators { steps, annotations })),
        synchronize: evaluation.synchronize.is_on(),
        generate_existing: evaluation.generate_existing.is_on(),
        uses_server_side_apply: spec.use_server_side_apply,
        on_rule_delete: if evaluation.orphan_downstream_on_policy_delete.is_on() {
            OnRuleDelete::Orphan
        } else {
            OnRuleDelete::DeleteAllButClones
        },
        follows_deletion: !resource_rules.any(|rule| rule.covers(Operation::Delete)),
        // The policy's text does not say what it generates, so no edit counts as a new target.
        target: String::new(),
    };

    policy.admission = !evaluation.admission.is_off();
    policy.background = false;
    policy.webhook = webhook_settings(&spec.webhook_configuration, FailurePolicy::Ignore, at)?;
    let mut rule = constrained_rule(
        "generate".into(),
        RuleOrigin::Spec,
        vec![spec.match_constraints],
        RuleBody::Generate(generation),
    );
    rule.skip_background_requests = evaluation.skip_background_requests != Some(false);
    policy.rules.push(rule);
    Ok(())
}

fn compile_generator(
    entry: &GenerateSpec,
    builder: &mut Builder,
    at: &FieldPath,
) -> Result<Generator, FieldError> {
    refuse_if(
        entry.expression.is_empty() == entry.template.is_none(),
        at,
        "set exactly one of `expression` and `template`",
    )?;
    let Some(template) = &entry.template else {
        let expression = builder.compile(&entry.expression, &at.key("expression"))?;
        return Ok(Generator::Expression(expression));
    };

    let environment = match template.interpolate {
        Interpolation::None => None,
        Interpolation::Cel => Some(&mut builder.environment),
    };
    let at = at.key("template").key("value");
    Template::compile(&template.value, environment, &at).map(Generator::Template)
}
