//! Mutate rules.
//!
//! This file applies `patchStrategicMerge`, `patchesJson6902` and `foreach` to a copy of an object,
//! and `cel.rs` applies CEL mutations. `existing/` finds the stored targets of a mutate-existing
//! rule, and patches each one with the same code. `spares.rs` provides the copies.

mod cel;
pub mod existing;
pub mod spares;

use std::borrow::Cow;
use std::fmt::Display;

use lintel_compare::json_patch::{Operation, Verb};
use lintel_compare::merge::{RepeatedMerge, unmet_anchors};
use lintel_expr::memory::footprint;
use lintel_expr::variables::Template;
use lintel_expr::{Error, within_depth};
use lintel_object::decode::decode;
use lintel_object::{FieldPath, Fields};
use serde_json::Value;

use self::spares::Draft;
use super::scope::Scope;
use super::{Effects, PartialErrors, Passed, RuleResult, Skipped, Verdict, foreach};
use crate::model::{Exception, ForEach, Patch};

/// Mutates the request's object, and leaves the result in `effects`.
pub fn evaluate(
    patch: &Patch,
    exceptions: &[&Exception],
    scope: &Scope,
    effects: &mut Effects,
) -> RuleResult {
    let original = scope.request.object;
    effects.patched = match patch {
        Patch::Cel(program) => return cel::evaluate(program, exceptions, scope, effects),
        _ if scope.request.is_deletion() => return Ok(None),
        Patch::ForEach(loops) => patch_copy(original, &mut effects.draft, scope, |object| {
            apply_request_loops(loops, object, scope)
        })?,
        Patch::Merge(_) | Patch::Json(_) => {
            patch_copy(original, &mut effects.draft, scope, |object| {
                apply(patch, object, scope)
            })?
        }
    };
    Ok(Some(verdict(effects.patched.as_ref())))
}

/// A pass that names the patched object, or a skip if nothing changed.
fn verdict(patched: Option<&Value>) -> Verdict {
    let Some(object) = patched else {
        return Verdict::Skip(Skipped::Unchanged);
    };
    let kind = object.kind();
    let name = object.name();
    let message = match object.namespace() {
        "" => format!("mutated {kind}/{name}"),
        namespace => format!("mutated {kind}/{name} in namespace {namespace}"),
    };
    Verdict::Pass(Passed::Mutated(message))
}

/// Calls `change` on a copy of `original`. Returns the copy, or if it is still equal leaves it in
/// `draft`.
fn patch_copy(
    original: &Value,
    draft: &mut Draft,
    scope: &Scope,
    change: impl FnOnce(&mut RepeatedMerge) -> Result<(), Error>,
) -> Result<Option<Value>, Error> {
    let runtime = scope.runtime();
    let mut object = match draft.object.take() {
        Some(copy) => copy,
        None => runtime.spend_on(original).map(|()| original.clone())?,
    };
    change(&mut RepeatedMerge::new(&mut object))?;

    let extent = &scope.rule().changes;
    let mut growth = None::<usize>;
    extent.visit_changes(original, &object, &mut |old, new| {
        let [old_bytes, new_bytes] = [old, new].map(|part| part.map_or(0, footprint));
        *growth.get_or_insert(0) += new_bytes.saturating_sub(old_bytes);
    });
    let Some(growth) = growth else {
        // The two may still differ in the form of a number.
        extent.copy(&mut object, original);
        draft.object = Some(object);
        return Ok(None);
    };
    draft.added_bytes += growth;
    runtime.allocate(draft.added_bytes)?;
    Ok(Some(object))
}

fn apply(patch: &Patch, object: &mut RepeatedMerge, scope: &Scope) -> Result<(), Error> {
    match patch {
        Patch::Merge(template) => apply_strategic_merge(template, object, scope),
        Patch::Json(template) => apply_json_patch(template, object.object_mut(), scope),
        Patch::ForEach(loops) => {
            for foreach in loops {
                apply_loop(foreach, object, scope)?;
            }
            Ok(())
        }
        // `cel.rs` and `existing/cel.rs` evaluate these, and no classic rule can contain one.
        Patch::Cel(_) => Err(Error::invalid(
            "a CEL mutation cannot be part of another patch",
        )),
    }
}

fn apply_strategic_merge(
    template: &Template,
    object: &mut RepeatedMerge,
    scope: &Scope,
) -> Result<(), Error> {
    // A merge gives nothing deeper than the object or the patch.
    let patch = match template.render(scope).map_err(substitution_error)? {
        Cow::Owned(rendered) => Cow::Owned(within_depth(rendered)?),
        borrowed => borrowed,
    };
    scope.runtime().spend_on(&patch)?;
    if let Some(tracer) = scope.tracer() {
        tracer.record_unmet_anchors(unmet_anchors(object.object(), &patch));
    }
    object
        .merge(&patch)
        .map_err(|error| Error::invalid(format!("failed to apply patchStrategicMerge: {error}")))
}

fn apply_json_patch(template: &Template, object: &mut Value, scope: &Scope) -> Result<(), Error> {
    let patch = template.render_owned(scope).map_err(substitution_error)?;
    let operations: Option<Vec<Operation>> =
        decode(&patch, &FieldPath::ROOT).map_err(json_patch_error)?;
    for operation in operations.unwrap_or_default() {
        // Each `copy` can double the size of the object.
        if operation.op == Verb::Copy {
            scope.runtime().spend_on(object)?;
        }
        operation.apply(object).map_err(json_patch_error)?;
    }
    Ok(())
}

/// Applies the top-level `foreach` entries to a copy of the request's object. In each entry,
/// `request.object` includes the changes of the entries before it.
fn apply_request_loops(
    loops: &[ForEach<Patch>],
    object: &mut RepeatedMerge,
    scope: &Scope,
) -> Result<(), Error> {
    for (position, foreach) in loops.iter().enumerate() {
        let snapshot = (position > 0).then(|| object.object().clone());
        let request_object = snapshot.as_ref().unwrap_or(scope.request.object);
        apply_loop(foreach, object, &scope.with_object(request_object))?;
    }
    Ok(())
}

fn apply_loop(
    foreach: &ForEach<Patch>,
    object: &mut RepeatedMerge,
    scope: &Scope,
) -> Result<(), Error> {
    let elements =
        foreach::elements(foreach, scope).map_err(|error| foreach::list_error(foreach, error))?;
    let mut errors = PartialErrors::default();
    for element in elements {
        let result = foreach::with_element(foreach, &element, scope, |element_scope| {
            apply(&foreach.body, object, element_scope)
        });
        errors.record(result)?;
    }
    errors.finish()
}

fn substitution_error(error: Error) -> Error {
    error.during("variable substitution failed")
}

fn json_patch_error(cause: impl Display) -> Error {
    Error::invalid(format!("failed to apply patchesJson6902: {cause}"))
}
