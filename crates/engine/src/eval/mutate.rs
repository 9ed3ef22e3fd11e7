//! Mutate rules.

use lintel_compare::json_patch::{Operation, Verb};
use lintel_compare::merge::{strategic_merge, unmet_anchors};
use lintel_expr::Error;
use lintel_expr::jmespath::Variables;
use lintel_expr::variables::within_depth;
use lintel_object::decode::decode;
use lintel_object::{FieldPath, Fields, json};
use serde_json::Value;

use super::scope::Scope;
use super::{Effects, PartialErrors, Passed, RuleResult, Skipped, Verdict, cel, conditions};
use crate::model::{ForEach, Patch};

pub fn run(patch: &Patch, scope: &Scope, effects: &mut Effects) -> RuleResult {
    if scope.is_deletion() {
        return Ok(None);
    }
    if let Patch::Cel(program) = patch {
        return cel::mutate::run(program, scope, effects);
    }
    let found = scope.request.object;
    effects.patched = patched(patch, found, true, scope)?;
    Ok(Some(verdict(effects.patched.as_ref())))
}

pub fn verdict(patched: Option<&Value>) -> Verdict {
    let Some(object) = patched else {
        return Verdict::Skip(Skipped::Unchanged);
    };
    Verdict::Pass(Passed::Mutated(match object.namespace() {
        "" => format!("mutated {}/{}", object.kind(), object.name()),
        namespace => format!(
            "mutated {}/{} in namespace {namespace}",
            object.kind(),
            object.name()
        ),
    }))
}

/// `None` if the patch changes nothing. `is_request` says that `found` is `request.object`, which
/// each entry of a `foreach` then sees as the entries before have left it.
pub fn patched(
    patch: &Patch,
    found: &Value,
    is_request: bool,
    scope: &Scope,
) -> Result<Option<Value>, Error> {
    scope.runtime().spend_on(found)?;
    let mut object = found.clone();
    match patch {
        Patch::ForEach(loops) if is_request => {
            for (position, each) in loops.iter().enumerate() {
                let so_far = (position > 0).then(|| object.clone());
                apply_loop(
                    each,
                    &mut object,
                    &scope.with_object(so_far.as_ref().unwrap_or(found)),
                )?;
            }
        }
        _ => apply(patch, &mut object, scope)?,
    }
    if json::equal(&object, found) {
        Ok(None)
    } else {
        within_depth(object).map(Some)
    }
}

fn apply(patch: &Patch, object: &mut Value, scope: &Scope) -> Result<(), Error> {
    let unresolved = |error: Error| error.during("variable substitution failed");
    match patch {
        Patch::Merge(template) => {
            let patch = template.render(scope).map_err(unresolved)?;
            scope.runtime().spend_on(&patch)?;
            if let Some(tracer) = scope.tracer() {
                tracer.note_anchors(unmet_anchors(object, &patch));
            }
            strategic_merge(object, &patch).map_err(|error| {
                Error::invalid(format!("failed to apply patchStrategicMerge: {error}"))
            })
        }
        Patch::Json(template) => {
            let failed = |error: &dyn std::fmt::Display| {
                Error::invalid(format!("failed to apply patchesJson6902: {error}"))
            };
            let written = template.render_owned(scope).map_err(unresolved)?;
            for operation in decode::<Option<Vec<Operation>>>(&written, &FieldPath::ROOT)
                .map_err(|error| failed(&error))?
                .unwrap_or_default()
            {
                if operation.op == Verb::Copy {
                    scope.runtime().spend_on(object)?;
                }
                operation.apply(object).map_err(|error| failed(&error))?;
            }
            Ok(())
        }
        Patch::ForEach(loops) => loops
            .iter()
            .try_for_each(|each| apply_loop(each, object, scope)),
        Patch::Cel(program) => {
            *object =
                cel::mutate::patched(program, object, scope)?.unwrap_or_else(|| object.take());
            Ok(())
        }
    }
}

fn apply_loop(each: &ForEach<Patch>, object: &mut Value, scope: &Scope) -> Result<(), Error> {
    let mut errors = PartialErrors::default();
    for (index, element) in
        conditions::elements(each, scope).map_err(|error| conditions::list_failed(each, error))?
    {
        errors.note(conditions::with_element(
            each,
            (index, &element),
            scope,
            |inner| apply(&each.body, object, inner),
        ))?;
    }
    errors.finish()
}
