//! Mutations: apply configurations and JSON patches, each on what those before it have left.

use std::borrow::Cow;

use lintel_compare::json_patch::{Operation, Verb};
use lintel_compare::merge::{Schema, apply_configuration};
use lintel_expr::Error;
use lintel_expr::lookup::Lookup;
use lintel_expr::variables::within_depth;
use lintel_object::decode::decode;
use lintel_object::kinds::{Gvk, pod_template_path};
use lintel_object::{FieldPath, Fields, json};
use serde_json::{Value, json};

use super::host::Inputs;
use super::{is_matched, parameters, unmatched};
use crate::dialect::cel::spec::PatchType;
use crate::dialect::cel::{Mutations, Program};
use crate::eval::scope::Scope;
use crate::eval::{Effects, Passed, RuleResult, Verdict};
use crate::model::Dialect;

const POD: Gvk = Gvk {
    group: "",
    version: "v1",
    kind: "Pod",
};
/// The parts of a Pod that its controller's template holds.
const TEMPLATED: [(&[&str], &str); 3] = [
    (&[], "spec"),
    (&["metadata"], "labels"),
    (&["metadata"], "annotations"),
];

pub fn run(program: &Program<Mutations>, scope: &Scope, effects: &mut Effects) -> RuleResult {
    let found = scope.request.object;
    let Some(object) = patched(program, found, scope)? else {
        return Ok(Some(unmatched(scope)));
    };
    effects.patched = Some(object).filter(|object| !json::equal(object, found));
    Ok(Some(verdict(effects.patched.is_some(), scope)))
}

/// It passes even if it has changed nothing.
pub fn verdict(has_changed: bool, scope: &Scope) -> Verdict {
    let words = if scope.run.policy.dialect == Dialect::Cel {
        "success"
    } else {
        "mutation is successfully applied"
    };
    Verdict::Pass(if has_changed {
        Passed::Mutated(words.into())
    } else {
        Passed::Said(words)
    })
}

/// `None` if the match conditions do not hold.
pub fn patched(
    program: &Program<Mutations>,
    found: &Value,
    scope: &Scope,
) -> Result<Option<Value>, Error> {
    let patched = mutated(program, found, scope);
    patched
        .and_then(|it| it.map(within_depth).transpose())
        .map_err(|error| error.during("failed to evaluate policy"))
}

fn mutated(
    program: &Program<Mutations>,
    found: &Value,
    scope: &Scope,
) -> Result<Option<Value>, Error> {
    let template = pod_template_path(found.kind()).filter(|_| program.body.is_for_template);
    let old = match scope.request.old_object {
        old if program.uses.old_object && !old.is_null() => view(old, template),
        old => Cow::Borrowed(old),
    };
    let mut object = Cow::Borrowed(found);
    let mut has_run = false;
    let mut has_matched = false;
    for parameter in parameters::of(program, scope)? {
        has_run = true;
        for (index, (patch_type, expression)) in program.body.steps.iter().enumerate() {
            let patch = {
                let current = view(&object, template);
                let mut inputs = Inputs::new(scope, &[]);
                (inputs.object, inputs.old_object, inputs.parameters) =
                    (&current, &old, &parameter);
                let activation = inputs.activate(&program.variables);
                if index == 0 && !is_matched(&program.conditions, &activation, scope)? {
                    break;
                }
                activation.json(expression)?
            };
            has_matched = true;
            // Each step replaces the copy that the one before has made.
            scope
                .run
                .runtime
                .transient(|| scope.run.runtime.spend_on(&object))?;
            object = match template.filter(|template| !is_for_controller(&patch, template)) {
                Some(template) => {
                    let pod = apply(
                        Cow::Owned(as_pod(&object, template)),
                        POD,
                        patch_type,
                        &patch,
                        scope,
                    )?;
                    Cow::Owned(with_template(
                        object.into_owned(),
                        template,
                        pod.into_owned(),
                    ))
                }
                None => apply(object, Gvk::from_object(found), patch_type, &patch, scope)?,
            };
        }
    }
    Ok((has_matched || !has_run).then(|| object.into_owned()))
}

fn apply<'v>(
    mut object: Cow<'v, Value>,
    kind: Gvk,
    patch_type: &PatchType,
    patch: &Value,
    scope: &Scope,
) -> Result<Cow<'v, Value>, Error> {
    match patch_type {
        PatchType::JsonPatch => json_patched(object, patch, scope),
        PatchType::ApplyConfiguration => {
            let schema = schema_of(kind, scope)?;
            apply_configuration(
                object.to_mut(),
                patch,
                schema.as_ref().copied().map_err(String::as_str),
            )
            .map_err(Error::Invalid)?;
            Ok(object)
        }
    }
}

/// Or the reason why it is unknown, which matters only to a patch that has a list.
fn schema_of<'a>(kind: Gvk, scope: &Scope<'a>) -> Result<Result<Schema<'a>, String>, Error> {
    if let Some(schema) = Schema::built_in(kind) {
        return Ok(Ok(schema));
    }
    match scope.run.runtime.look_up(Lookup::Schema {
        api_version: kind.api_version(),
        kind: kind.kind.into(),
    }) {
        Ok(reduced) => Ok(Ok(Schema::from_reduced(reduced))),
        Err(need @ Error::Need(_)) => Err(need),
        Err(error) => Ok(Err(error.to_string())),
    }
}

/// What expressions see as `object`. A controller reads as a Pod, and keeps its template for
/// policies that tell kinds apart themselves.
fn view<'v>(object: &'v Value, template: Option<&[&str]>) -> Cow<'v, Value> {
    let Some(template @ [spec, field, ..]) = template else {
        return Cow::Borrowed(object);
    };
    let mut pod = as_pod(object, template);
    pod.map_mut(&[spec])
        .insert((*field).into(), object.at(&[spec, field]).clone());
    Cow::Owned(pod)
}

/// Whether a patch names the way to the Pod template itself. No Pod has such a field.
fn is_for_controller(patch: &Value, template: &[&str]) -> bool {
    let [spec, field, ..] = *template else {
        return false;
    };
    let leads_there = |operation: &Value| {
        operation
            .text(&["path"])
            .split('/')
            .skip(1)
            .take(2)
            .eq([spec, field])
    };
    patch.list(&[]).iter().any(leads_there) || !patch.at(&[spec, field]).is_null()
}

/// A `test` that fails undoes this patch, and is no error.
fn json_patched<'v>(
    before: Cow<'v, Value>,
    patch: &Value,
    scope: &Scope,
) -> Result<Cow<'v, Value>, Error> {
    let failed = |error: &dyn std::fmt::Display| Error::invalid(format!("JSON Patch: {error}"));
    let mut object = before.as_ref().clone();
    for operation in
        decode::<Vec<Operation>>(patch, &FieldPath::ROOT).map_err(|error| failed(&error))?
    {
        let verb = operation.op;
        if verb == Verb::Copy {
            scope.run.runtime.spend_on(&object)?;
        }
        match operation.apply_like_kustomize(&mut object) {
            Ok(()) => {}
            Err(_) if verb == Verb::Test => return Ok(before),
            Err(error) => return Err(failed(&error)),
        }
    }
    Ok(Cow::Owned(object))
}

/// A controller with the parts of its template in place of its own. Its name and namespace stay.
fn as_pod(controller: &Value, template: &[&str]) -> Value {
    let metadata = controller.at(&["metadata"]);
    let mut pod = json!({"apiVersion": controller.api_version(), "kind": controller.kind(), "metadata": metadata});
    for (parent, field) in TEMPLATED {
        pod.remove_at(parent, field);
        if let Some(part) = controller.at(template).at(parent).get(field) {
            pod.map_mut(parent).insert(field.into(), part.clone());
        }
    }
    pod
}

fn with_template(mut controller: Value, template: &[&str], mut pod: Value) -> Value {
    for (parent, field) in TEMPLATED {
        let place = [template, parent].concat();
        match pod.remove_at(parent, field) {
            Some(part) => controller.map_mut(&place).insert(field.into(), part),
            None => controller.remove_at(&place, field),
        };
    }
    controller
}
