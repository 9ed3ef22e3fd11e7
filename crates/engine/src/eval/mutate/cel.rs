//! CEL mutations, in a MutatingPolicy or a MutatingAdmissionPolicy.
//!
//! Each mutation gives an apply configuration or a JSON Patch, and sees the result of the mutations
//! before it. When autogen applies a policy for Pods to a controller, the controller is presented
//! as a Pod, and the patched parts are put back into its Pod template.

use std::borrow::Cow;
use std::fmt::Display;

use lintel_compare::json_patch::{Operation, Verb};
use lintel_compare::merge::{Schema, apply_configuration};
use lintel_expr::lookup::Lookup;
use lintel_expr::{Error, within_depth};
use lintel_object::decode::decode;
use lintel_object::kinds::{Gvk, pod_template_path};
use lintel_object::{FieldPath, Fields, json};
use serde_json::{Value, json};

use crate::eval::cel::{self, Inputs, parameters};
use crate::eval::scope::Scope;
use crate::eval::{Effects, Passed, RuleResult, Verdict};
use crate::model::cel::{Mutations, PatchType, Program};

const POD: Gvk = Gvk {
    group: "",
    version: "v1",
    kind: "Pod",
};

/// The parts of a Pod that a Pod template holds, each as its parent's path and its field name.
const TEMPLATE_PARTS: [(&[&str], &str); 3] = [
    (&[], "spec"),
    (&["metadata"], "labels"),
    (&["metadata"], "annotations"),
];

/// Mutates the request's object, and leaves the result in `effects`. Unlike a classic rule, this
/// passes even if it changes nothing.
pub fn evaluate(program: &Program<Mutations>, scope: &Scope, effects: &mut Effects) -> RuleResult {
    let original = scope.request.object;
    let Some(object) = mutate(program, original, scope)? else {
        return Ok(Some(cel::unmatched_verdict(scope)));
    };
    if json::equal(&object, original) {
        return Ok(Some(unchanged_verdict(scope)));
    }
    effects.patched = Some(object);
    Ok(Some(changed_verdict(scope)))
}

pub fn changed_verdict(scope: &Scope) -> Verdict {
    Verdict::Pass(Passed::Mutated(
        scope.policy().semantics().cel.mutated.into(),
    ))
}

pub fn unchanged_verdict(scope: &Scope) -> Verdict {
    Verdict::Pass(Passed::WithMessage(scope.policy().semantics().cel.mutated))
}

/// Mutates `object` in place, if the match conditions hold for it.
pub fn apply(program: &Program<Mutations>, object: &mut Value, scope: &Scope) -> Result<(), Error> {
    if let Some(mutated) = mutate(program, object, scope)? {
        *object = mutated;
    }
    Ok(())
}

/// Returns the mutated object, or `None` if the match conditions do not hold.
fn mutate(
    program: &Program<Mutations>,
    original: &Value,
    scope: &Scope,
) -> Result<Option<Value>, Error> {
    run_mutations(program, original, scope)
        .and_then(|mutated| mutated.map(within_depth).transpose())
        .map_err(|error| error.during("failed to evaluate policy"))
}

fn run_mutations(
    program: &Program<Mutations>,
    original: &Value,
    scope: &Scope,
) -> Result<Option<Value>, Error> {
    let runtime = scope.runtime();
    let template_path = if program.body.is_for_template {
        pod_template_path(original.kind())
    } else {
        None
    };
    let old_object = match scope.request.old_object {
        old if program.uses.old_object && !old.is_null() => expression_view(old, template_path),
        old => Cow::Borrowed(old),
    };

    let mut object = Cow::Borrowed(original);
    let mut has_parameters = false;
    let mut has_matched = false;
    for parameter in parameters::resolve(program, scope)? {
        has_parameters = true;
        for (index, (patch_type, expression)) in program.body.steps.iter().enumerate() {
            let patch = {
                let current = expression_view(&object, template_path);
                let mut inputs = Inputs::new(scope, &[]);
                inputs.object = &current;
                inputs.old_object = &old_object;
                inputs.parameters = &parameter;
                let activation = inputs.activate(&program.variables);
                if index == 0
                    && !cel::match_conditions_hold(&program.conditions, &activation, scope)?
                {
                    break;
                }
                activation.evaluate_json(expression)?
            };
            has_matched = true;

            // Each mutation replaces the previous copy, so the copies do not add up in memory.
            runtime.transient(|| runtime.spend_on(&object))?;
            object = match template_path {
                Some(path) if !is_written_for_controller(&patch, path) => {
                    let pod = Cow::Owned(template_to_pod(&object, path));
                    let pod = apply_patch(pod, POD, patch_type, &patch, scope)?;
                    Cow::Owned(pod_to_template(object.into_owned(), path, pod.into_owned()))
                }
                _ => apply_patch(
                    object,
                    Gvk::from_object(original),
                    patch_type,
                    &patch,
                    scope,
                )?,
            };
        }
    }

    if has_parameters && !has_matched {
        return Ok(None);
    }
    Ok(Some(object.into_owned()))
}

fn apply_patch<'v>(
    mut object: Cow<'v, Value>,
    kind: Gvk,
    patch_type: &PatchType,
    patch: &Value,
    scope: &Scope,
) -> Result<Cow<'v, Value>, Error> {
    match patch_type {
        PatchType::JsonPatch => apply_json_patch(object, patch, scope),
        PatchType::ApplyConfiguration => {
            let schema = find_schema(kind, scope)?;
            let schema = schema.as_ref().copied().map_err(String::as_str);
            apply_configuration(object.to_mut(), patch, schema).map_err(Error::Invalid)?;
            Ok(object)
        }
    }
}

/// The inner error says why the schema is unknown. That only matters to a patch that has a list.
fn find_schema<'a>(kind: Gvk, scope: &Scope<'a>) -> Result<Result<Schema<'a>, String>, Error> {
    if let Some(schema) = Schema::built_in(kind) {
        return Ok(Ok(schema));
    }
    let lookup = Lookup::Schema {
        api_version: kind.api_version(),
        kind: kind.kind.into(),
    };
    match scope.runtime().look_up(lookup) {
        Ok(reduced) => Ok(Ok(Schema::from_reduced(reduced))),
        Err(need @ Error::Need(_)) => Err(need),
        Err(error) => Ok(Err(error.to_string())),
    }
}

/// If a `test` operation fails, the whole patch is discarded without an error.
fn apply_json_patch<'v>(
    original: Cow<'v, Value>,
    patch: &Value,
    scope: &Scope,
) -> Result<Cow<'v, Value>, Error> {
    let operations: Vec<Operation> = decode(patch, &FieldPath::ROOT).map_err(json_patch_error)?;
    let mut object = original.as_ref().clone();
    for operation in operations {
        let verb = operation.op;
        // Each `copy` can double the size of the object.
        if verb == Verb::Copy {
            scope.runtime().spend_on(&object)?;
        }
        match operation.apply_like_kustomize(&mut object) {
            Ok(()) => {}
            Err(_) if verb == Verb::Test => return Ok(original),
            Err(error) => return Err(json_patch_error(error)),
        }
    }
    Ok(Cow::Owned(object))
}

fn json_patch_error(cause: impl Display) -> Error {
    Error::invalid(format!("JSON Patch: {cause}"))
}

/// The object as expressions see it. A controller looks like a Pod, but also keeps its template,
/// for policies that handle each kind themselves.
fn expression_view<'v>(object: &'v Value, template_path: Option<&[&str]>) -> Cow<'v, Value> {
    let Some(path @ [spec, field, ..]) = template_path else {
        return Cow::Borrowed(object);
    };
    let mut pod = template_to_pod(object, path);
    pod.map_mut(&[spec])
        .insert((*field).into(), object.at(&[spec, field]).clone());
    Cow::Owned(pod)
}

/// Whether a patch addresses the controller's template field, such as `spec.template`. A Pod has no
/// such field, so the patch must be meant for the controller itself.
fn is_written_for_controller(patch: &Value, template_path: &[&str]) -> bool {
    let [spec, field, ..] = *template_path else {
        return false;
    };
    let addresses_template = |operation: &Value| {
        let segments = operation.text(&["path"]).split('/').skip(1);
        segments.take(2).eq([spec, field])
    };
    patch.list(&[]).iter().any(addresses_template) || !patch.at(&[spec, field]).is_null()
}

/// Returns the controller with the spec, labels and annotations of its Pod template in place of its
/// own. Its kind, name and namespace stay.
fn template_to_pod(controller: &Value, template_path: &[&str]) -> Value {
    let mut pod = json!({
        "apiVersion": controller.api_version(),
        "kind": controller.kind(),
        "metadata": controller.at(&["metadata"]),
    });
    for (parent, field) in TEMPLATE_PARTS {
        pod.remove_at(parent, field);
        if let Some(part) = controller.at(template_path).at(parent).get(field) {
            pod.map_mut(parent).insert(field.into(), part.clone());
        }
    }
    pod
}

/// The reverse of [`template_to_pod`]: moves the Pod's parts into the controller's template.
fn pod_to_template(mut controller: Value, template_path: &[&str], mut pod: Value) -> Value {
    for (parent, field) in TEMPLATE_PARTS {
        let parent_in_controller = [template_path, parent].concat();
        match pod.remove_at(parent, field) {
            Some(part) => controller
                .map_mut(&parent_in_controller)
                .insert(field.into(), part),
            None => controller.remove_at(&parent_in_controller, field),
        };
    }
    controller
}
