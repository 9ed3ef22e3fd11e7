//! A GeneratingPolicy's objects, marked as those of a generate rule are.

use lintel_expr::Error;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::host::Inputs;
use super::{all_hold, unmatched};
use crate::dialect::cel::{Predicate, Program};
use crate::eval::generate::{addressed, clone_of, label};
use crate::eval::scope::Scope;
use crate::eval::{Passed, RuleResult, Verdict, Write, WriteKind, targets};
use crate::model::Exception;

const DONE: Verdict = Verdict::Pass(Passed::Said("policy evaluated successfully"));
const MAX_LABEL: usize = 63;

/// Without `writes`, it only says whether it is triggered.
pub fn run(
    program: &Program<Vec<Predicate>>,
    exceptions: &[&Exception],
    scope: &Scope,
    writes: Option<&mut Vec<Write>>,
) -> RuleResult {
    let inputs = Inputs::new(scope, exceptions);
    let activation = inputs.activate(&program.variables);
    let failed = |error: Error| error.during("failed to evaluate policy");
    if !all_hold(&program.conditions, &activation, scope).map_err(failed)? {
        // Tests that were written for Kyverno expect a pass. A worker must know that the trigger no
        // longer matches.
        return Ok(Some(if scope.cx().offline {
            DONE
        } else {
            unmatched(scope)
        }));
    }
    let Some(writes) = writes else {
        return Ok(Some(Verdict::Pass(Passed::Triggered)));
    };
    program
        .body
        .iter()
        .try_for_each(|step| activation.truth(&step.expression).map(drop))
        .map_err(failed)?;
    let objects = inputs
        .generated
        .take()
        .into_iter()
        .map(|(namespace, object)| marked(namespace, object, scope));
    let objects: Vec<_> = objects.collect::<Result<_, _>>()?;
    writes.extend(objects.into_iter().flatten().map(|object| Write {
        change: WriteKind::Generate,
        object,
    }));
    Ok(Some(DONE))
}

/// `None` for a stored object that would be its own copy.
fn marked(namespace: String, object: Value, scope: &Scope) -> Result<Option<Value>, Error> {
    let source = ObjectId::from_object(&object);
    let is_clone = !object.resource_version().is_empty();
    let id = ObjectId {
        namespace: if targets::is_global(&source) {
            String::new()
        } else {
            namespace
        },
        ..source.clone()
    };
    scope.confine(&id.namespace, &id.to_string())?;
    let mut object = match is_clone {
        true if id == source => return Ok(None),
        true => clone_of(&object, &id, scope),
        false => addressed(object, &id, scope),
    };
    label(&mut object, "policy-kind", &scope.run.policy.kind);
    // A name that is no label's value would have the object refused. The trigger's UID names it
    // too.
    let trigger = scope.request.name();
    if trigger.len() <= MAX_LABEL
        && trigger
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    {
        label(&mut object, "trigger-name", trigger);
    }
    Ok(Some(object))
}
