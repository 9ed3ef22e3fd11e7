//! DeletingPolicy and NamespacedDeletingPolicy.

use lintel_expr::cel::Input;
use lintel_object::{FieldError, FieldPath};
use serde_json::Value;

use super::spec::DeletingSpec;
use super::{builder_for, constrained_rule};
use crate::dialect::{refuse_if, spec_of};
use crate::model::cel::Deletion;
use crate::model::{Policy, RuleBody, RuleOrigin};

pub fn compile(policy: &mut Policy, document: &Value) -> Result<(), FieldError> {
    let spec: DeletingSpec = spec_of(document)?;
    let at = &FieldPath::from_keys(&["spec"]);
    refuse_if(
        spec.schedule.trim().is_empty(),
        &at.key("schedule"),
        "Required value",
    )?;
    // Without resource rules it deletes nothing, but the command line can try it on a payload.
    let constraints_at = at.key("matchConstraints");
    let mut constraints = Vec::new();
    if spec.match_constraints.resource_rules.is_empty() {
        policy.is_for_json_payloads = true;
        policy.apply_error = spec.match_constraints.require(&constraints_at).err();
    } else {
        spec.match_constraints.validate(&constraints_at)?;
        constraints.push(spec.match_constraints.for_any_operation());
    }

    let mut builder = builder_for(policy, &[Input::Object, Input::Namespace], at);
    builder.add_variables(&spec.variables)?;
    builder.add_conditions(&spec.conditions, &at.key("conditions"))?;
    let program = builder.finish(Deletion {
        schedule: spec.schedule,
        propagation: spec.deletion_propagation_policy,
    });

    policy.admission = false;
    policy.background = false;
    policy.rules.push(constrained_rule(
        "delete".into(),
        RuleOrigin::Spec,
        constraints,
        RuleBody::Delete(program),
    ));
    Ok(())
}
