//! A GeneratingPolicy, whose expressions and templates give the objects to generate.

use lintel_expr::Error;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::downstream;
use crate::eval::cel::{self, Generated, Inputs};
use crate::eval::scope::Scope;
use crate::eval::{Mode, Passed, RuleResult, Verdict, Write, objects};
use crate::model::Exception;
use crate::model::cel::{Generator, Generators, Program};

const SUCCESS: Verdict = Verdict::Pass(Passed::WithMessage("policy evaluated successfully"));
const MAX_LABEL_VALUE_BYTES: usize = 63;

pub fn evaluate(
    program: &Program<Generators>,
    mode: Mode,
    exceptions: &[&Exception],
    scope: &Scope,
    writes: &mut Vec<Write>,
) -> RuleResult {
    let inputs = Inputs::new(scope, exceptions);
    let activation = inputs.activate(&program.variables);
    let policy_error = |error: Error| error.during("failed to evaluate policy");

    if !cel::all_hold(&program.conditions, &activation, scope).map_err(policy_error)? {
        // There is no result, but the controller must be able to tell conditions from constraints.
        return Ok(match mode {
            Mode::Trigger => Some(cel::unmatched_verdict(scope)),
            Mode::Plan => None,
        });
    }
    if mode == Mode::Trigger {
        return Ok(Some(Verdict::Pass(Passed::Triggered)));
    }

    for step in &program.body.steps {
        let result = match step {
            // It is evaluated for its calls to `generator.apply`, and not for its result.
            Generator::Expression(expression) => activation.evaluate_bool(expression).map(drop),
            Generator::Template(template) => template.generate(&activation),
        };
        result.map_err(policy_error)?;
    }

    // If one object is refused, none is written.
    let mut planned = Vec::new();
    for generated in inputs.generated.take() {
        if let Some(object) = to_downstream(generated, scope)? {
            planned.push(Write::generate(object));
        }
    }
    cel::record_audit_annotations(&program.body.annotations, &activation, scope)?;
    writes.append(&mut planned);
    Ok(Some(SUCCESS))
}

/// Returns `None` for a stored object that would be cloned onto itself.
fn to_downstream(generated: Generated, scope: &Scope) -> Result<Option<Value>, Error> {
    let Generated {
        namespace,
        mut object,
    } = generated;
    let source_id = ObjectId::from_object(&object);
    let namespace = if objects::is_cluster_scoped(&source_id) {
        String::new()
    } else {
        namespace
    };
    let id = ObjectId {
        namespace,
        ..source_id.clone()
    };
    scope.check_namespace(&id.namespace, &id.to_string())?;

    // The garbage collector treats an owner in another namespace as absent.
    if !source_id.namespace.is_empty() && source_id.namespace != id.namespace {
        object.remove_at(&["metadata"], "ownerReferences");
    }

    // Only an object that was read from the cluster has a `resourceVersion`.
    let mut object = if object.resource_version().is_empty() {
        downstream::from_data(object, &id, scope)
    } else if id == source_id {
        return Ok(None);
    } else {
        downstream::from_source(&object, &id, scope)
    };

    downstream::set_label(&mut object, "policy-kind", scope.policy().id.kind().name());
    // The API server would reject an invalid label value. The UID label still identifies the
    // trigger.
    let trigger_name = scope.request.name();
    if fits_in_label(trigger_name) {
        downstream::set_label(&mut object, "trigger-name", trigger_name);
    }
    Ok(Some(object))
}

fn fits_in_label(name: &str) -> bool {
    name.len() <= MAX_LABEL_VALUE_BYTES
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
