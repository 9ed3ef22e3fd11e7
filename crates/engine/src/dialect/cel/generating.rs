//! GeneratingPolicy and NamespacedGeneratingPolicy.

use lintel_object::{FieldError, FieldPath};
use serde_json::Value;

use super::spec::GeneratingSpec;
use super::{ADMISSION_INPUTS, builder_for, constrained_rule, webhook_settings};
use crate::dialect::{refuse_if, spec_of};
use crate::model::{FailurePolicy, Generation, Operation, Outputs, Policy, RuleBody, RuleOrigin};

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
    builder.add_variables(&spec.variables)?;
    builder.add_conditions(&spec.match_conditions, &at.key("matchConditions"))?;
    builder.environment.has_generator = true;
    let mut steps = Vec::new();
    for (index, entry) in spec.generate.iter().enumerate() {
        steps.push(builder.compile_predicate(&entry.expression, generate_at.index(index))?);
    }

    let evaluation = &spec.evaluation;
    let mut resource_rules = spec.match_constraints.resource_rules.iter();
    let generation = Generation {
        outputs: Outputs::Cel(builder.finish(steps)),
        synchronize: evaluation.synchronize.is_on(),
        generate_existing: evaluation.generate_existing.is_on(),
        uses_server_side_apply: false,
        orphan_on_policy_delete: evaluation.orphan_downstream_on_policy_delete.is_on(),
        follows_deletion: !resource_rules.any(|rule| rule.covers(Operation::Delete)),
        // The policy's text does not say what it generates, so no edit counts as a new target.
        target: String::new(),
    };

    policy.admission = !evaluation.admission.is_off();
    policy.background = false;
    policy.webhook = webhook_settings(&spec.webhook_configuration, FailurePolicy::Ignore, at)?;
    policy.rules.push(constrained_rule(
        "generate".into(),
        RuleOrigin::Spec,
        vec![spec.match_constraints],
        RuleBody::Generate(generation),
    ));
    Ok(())
}
