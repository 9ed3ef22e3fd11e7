//! ValidatingPolicy and NamespacedValidatingPolicy.

use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use super::spec::{Mode, ValidatingSpec, ValidationAction};
use super::{
    ADMISSION_INPUTS, PAYLOAD_INPUTS, autogen, builder_for, constrained_rule, validate_body,
    webhook_settings,
};
use crate::dialect::spec_of;
use crate::model::{Check, Policy, Rule, RuleOrigin};

pub(super) const RULE_NAME: &str = "validate";

pub fn compile(policy: &mut Policy, document: &Value) -> Result<(), FieldError> {
    let spec: ValidatingSpec = spec_of(document)?;
    let at = &FieldPath::from_keys(&["spec"]);

    let is_for_kubernetes = spec.evaluation.mode == Mode::Kubernetes;
    if is_for_kubernetes {
        spec.match_constraints
            .require(&at.key("matchConstraints"))?;
    }
    policy.is_for_json_payloads = !is_for_kubernetes;
    policy.admission = is_for_kubernetes && !spec.evaluation.admission.is_off();
    policy.background = is_for_kubernetes && !spec.evaluation.background.is_off();
    policy.emits_warnings = spec.validation_actions.contains(&ValidationAction::Warn);
    policy.webhook = webhook_settings(&spec.webhook_configuration, spec.failure_policy, at)?;

    let rule = compile_rule(policy, RULE_NAME.into(), RuleOrigin::Spec, spec, at)?;
    policy.rules.push(rule);

    let raw_spec = document.at(&["spec"]);
    for group in autogen::controller_groups(raw_spec) {
        let spec = decode(&group.validating_spec(raw_spec), at)?;
        let name = group.rule_name(RULE_NAME);
        let rule = compile_rule(policy, name, autogen::ORIGIN, spec, at)?;
        policy.rules.push(rule);
    }
    Ok(())
}

fn compile_rule(
    policy: &Policy,
    name: String,
    origin: RuleOrigin,
    spec: ValidatingSpec,
    at: &FieldPath,
) -> Result<Rule, FieldError> {
    let (inputs, constraints) = if policy.is_for_json_payloads {
        (PAYLOAD_INPUTS, Vec::new())
    } else {
        (ADMISSION_INPUTS, vec![spec.match_constraints])
    };

    let mut builder = builder_for(policy, inputs, at);
    // In this kind, match conditions cannot use the variables.
    builder.add_conditions(&spec.match_conditions, &at.key("matchConditions"))?;
    builder.add_variables(&spec.variables)?;
    let validations =
        builder.compile_validations("validations", &spec.validations, &spec.audit_annotations)?;

    let body = validate_body(
        Check::Cel(builder.finish(validations)),
        &spec.validation_actions,
    );
    Ok(constrained_rule(name, origin, constraints, body))
}
