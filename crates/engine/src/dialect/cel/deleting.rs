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
    spec.match_constraints
        .require(&at.key("matchConstraints"))?;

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
        vec![spec.match_constraints.for_any_operation()],
        RuleBody::Delete(program),
    ));
    Ok(())
}
