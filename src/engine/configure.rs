//! A ConfigurationPolicy at admission: stop drift at the door, and only the drift that this request brings.

use serde_json::Value;

use super::scope::Scope;
use super::{Effects, Failure, Judged, Passed, Request, Skipped, Verdict, matching};
use crate::compare::Difference;
use crate::compare::compliance::{Compliance, repair};
use crate::expr::Error;
use crate::expr::jmespath::Variables;
use crate::object::{Fields, ObjectId, Step};
use crate::policy::configuration::Configuration;

pub fn run(configuration: &Configuration, scope: &Scope, effects: &mut Effects) -> Judged {
    let Request { object, old_object, subresource, .. } = scope.request;
    if !subresource.is_empty() || removes_a_finalizer(object, old_object) || !is_about(configuration, object, scope)? {
        return Ok(None);
    }
    scope.runtime().spend_on(object)?;
    let differences_of = |object| configuration.template.differences(object).map_err(Error::Invalid);
    let mut differences = differences_of(object)?;
    if differences.is_empty() {
        return Ok(Some(Verdict::Pass(Passed::Check)));
    }
    if (configuration.repairs() || configuration.denies())
        && !old_object.is_null()
        && is_about(configuration, old_object, scope)?
    {
        let before = differences_of(old_object)?;
        differences.retain(|difference| !before.iter().any(|old| is_same_drift(old, difference)));
    }
    if differences.is_empty() {
        return Ok(Some(Verdict::Skip(Skipped::ExistingViolation)));
    }
    if configuration.repairs() {
        let mut repaired = object.clone();
        differences.iter().for_each(|difference| repair(&mut repaired, difference));
        effects.patched = Some(repaired);
        return Ok(Some(Verdict::Pass(Passed::Repaired(differences))));
    }
    let id = ObjectId::of(object);
    let (message, differences) = match configuration.template.compliance {
        Compliance::MustNotHave => (format!("{id} must not exist"), Vec::new()),
        _ => (format!("{id} is not as specified"), differences),
    };
    Ok(Some(Verdict::Fail(Failure { messages: vec![message], differences, disclosure: scope.disclosure() })))
}

/// Standing in the way of that would leave the object, and its namespace, stuck for good.
fn removes_a_finalizer(object: &Value, old_object: &Value) -> bool {
    let keys = ["metadata", "finalizers"];
    old_object.list(&keys).iter().any(|finalizer| !object.list(&keys).contains(finalizer))
}

fn is_about(configuration: &Configuration, object: &Value, scope: &Scope) -> Result<bool, Error> {
    let (definition, request) = (&configuration.template.definition, &scope.request);
    let is_selected = match definition.name().trim() {
        "" => configuration.selector.as_ref().is_some_and(|selector| selector.matches(object.labels())),
        name => name == object.name(),
    };
    let namespaces = &configuration.namespaces;
    Ok(is_selected
        && match (request.namespace(), definition.namespace().trim()) {
            (found, _) if found.is_empty() || request.is_namespace() => true,
            (found, "") => {
                namespaces.allows(found)
                    && namespaces
                        .labels
                        .as_ref()
                        .map_or(Ok(true), |labels| matching::namespace_matches(labels, request, scope.facts()))?
            }
            (found, wanted) => found == wanted,
        })
}

/// Positions do not count, as a request may move list items without changing them.
fn is_same_drift(old: &Difference, new: &Difference) -> bool {
    let is_same_step = |steps| match steps {
        (Step::Item { name: old, .. }, Step::Item { name: new, .. }) => old == new,
        (old, new) => old == new,
    };
    let (old_steps, new_steps) = (old.path.steps(), new.path.steps());
    (&old.wanted, &old.found, old_steps.len()) == (&new.wanted, &new.found, new_steps.len())
        && old_steps.iter().cloned().zip(new_steps.iter().cloned()).all(is_same_step)
}
