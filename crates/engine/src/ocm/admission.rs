//! A ConfigurationPolicy at admission: stop drift at the door, and only the drift that this request
//! brings.

use std::borrow::Cow;

use lintel_compare::compliance::{Compliance, Template, repair};
use lintel_compare::{Difference, Disclosure};
use lintel_expr::Error;
use lintel_expr::gotemplate::Trace;
use lintel_object::{Fields, ObjectId, Step};
use serde_json::Value;

use crate::dialect::ocm::{Configuration, ConfigurationPolicy, Given, ObjectTemplate, Response};
use crate::eval::scope::Scope;
use crate::eval::{
    Effects, Failure, PartialErrors, Passed, Request, RuleResult, Skipped, Verdict, matching,
};

pub(crate) fn run(
    configuration: &Configuration,
    scope: &Scope,
    effects: &mut Effects,
) -> RuleResult {
    let Request {
        object,
        old_object,
        subresource,
        ..
    } = scope.request;
    if !subresource.is_empty() || removes_a_finalizer(object, old_object) {
        return Ok(None);
    }
    let mut door = Door {
        policy: &configuration.policy,
        scope,
        trace: Trace::default(),
    };
    let drift = door.drift(configuration);
    // That a request is denied or patched would tell the requester what a Secret holds.
    let is_sensitive = door.trace.is_sensitive;
    effects.enforces &= !is_sensitive;
    let Some(Drift {
        mut differences,
        is_forbidden,
        is_excused,
    }) = drift?
    else {
        return Ok(None);
    };
    if differences.is_empty() {
        return Ok(Some(if is_excused {
            Verdict::Skip(Skipped::ExistingViolation)
        } else {
            Verdict::Pass(Passed::Check)
        }));
    }
    if configuration.repairs() && !is_sensitive {
        effects.patched = Some(repaired(object, &differences));
        return Ok(Some(Verdict::Pass(Passed::Repaired(differences))));
    }
    if is_forbidden || is_sensitive {
        differences.clear();
    }
    let message = format!(
        "{} {}",
        ObjectId::from_object(object),
        if is_forbidden {
            "must not exist"
        } else {
            "is not as specified"
        }
    );
    let disclosure = match scope.disclosure() {
        Disclosure::All if !door.trace.reads.is_empty() => Disclosure::ActualOnly,
        disclosure => disclosure,
    };
    Ok(Some(Verdict::Fail(Failure {
        messages: vec![message],
        differences,
        disclosure,
        properties: Vec::new(),
    })))
}

#[derive(Default)]
struct Drift {
    differences: Vec<Difference>,
    is_forbidden: bool,
    /// Some differences were left out, as the old object had them too.
    is_excused: bool,
}

struct Door<'a> {
    policy: &'a ConfigurationPolicy,
    scope: &'a Scope<'a>,
    trace: Trace,
}

impl Door<'_> {
    /// `None` if no template is about the object.
    fn drift(&mut self, configuration: &Configuration) -> Result<Option<Drift>, Error> {
        let policy = self.policy;
        let request = self.scope.request;
        let response = configuration.response;
        if let Some(obstacle) = &policy.obstacle {
            return Err(Error::invalid(&obstacle.message));
        }
        let templates = match policy
            .templates
            .render(&self.scope.run.runtime, &mut self.trace)
        {
            // Raw text has a rule that warns beside this one, and that tells of it.
            Err(error) if error.is_local() && response != Response::Warn => return Ok(None),
            rendered => rendered.map_err(|error| self.discreet(error))?,
        };
        let own: Vec<_> = match configuration.index {
            Some(index) => templates.get(index).into_iter().collect(),
            None => templates
                .iter()
                .filter(|it| it.gvk() == request.kind && policy.response(it) == response)
                .collect(),
        };
        let mut all = None::<Drift>;
        let mut errors = PartialErrors::default();
        let mut object = Cow::Borrowed(request.object);
        for template in own {
            let Some(Some(found)) = errors.note(self.new_drift(template, &object, response))?
            else {
                continue;
            };
            // The next template's positions in lists count the items that this one adds.
            if response == Response::Repair && configuration.index.is_none() {
                object = Cow::Owned(repaired(&object, &found.differences));
            }
            let all = all.get_or_insert_default();
            all.is_forbidden |= found.is_forbidden && !found.differences.is_empty();
            all.is_excused |= found.is_excused;
            all.differences.extend(found.differences);
        }
        errors.finish().map(|()| all)
    }

    fn new_drift(
        &mut self,
        template: &ObjectTemplate,
        object: &Value,
        response: Response,
    ) -> Result<Option<Drift>, Error> {
        let Some(mut differences) = self.differences(template, object)? else {
            return Ok(None);
        };
        let old_object = self.scope.request.old_object;
        let count = differences.len();
        if count > 0 && response != Response::Warn && !old_object.is_null() {
            // If the template cannot be rendered for the old object, that one did not comply
            // either.
            let before = match self.differences(template, old_object) {
                Err(error) if error.is_local() => differences.clone(),
                before => before?.unwrap_or_default(),
            };
            differences
                .retain(|difference| !before.iter().any(|old| is_same_drift(old, difference)));
        }
        let is_forbidden = template.written.compliance == Compliance::MustNotHave;
        Ok(Some(Drift {
            is_excused: differences.len() < count,
            differences,
            is_forbidden,
        }))
    }

    /// `None` if the template is not about `object`.
    fn differences(
        &mut self,
        template: &ObjectTemplate,
        object: &Value,
    ) -> Result<Option<Vec<Difference>>, Error> {
        let request = &self.scope.request;
        let runtime = &self.scope.run.runtime;
        let is_selected = match (&template.name, &template.selector) {
            (Given::Literal(name), _) => name == object.name(),
            (_, Some(selector)) => selector
                .as_ref()
                .is_ok_and(|selector| selector.matches(object.labels())),
            (name, None) => *name == Given::Templated,
        };
        let namespace =
            Some(request.namespace()).filter(|name| !name.is_empty() && !request.is_namespace());
        let is_free = template.namespace == Given::Templated
            && self
                .policy
                .namespaces
                .as_ref()
                .is_ok_and(|it| it.is_empty());
        if !is_selected
            || !is_free
                && !namespace.map_or(Ok(true), |namespace| self.covers(template, namespace))?
        {
            return Ok(None);
        }
        runtime.walk(object)?;
        let is_named = template.name.literal().is_some() || template.selector.is_some();
        self.trace.is_skipped = false;
        let known = is_named.then(|| (object.name(), object));
        let rendered = template.render(
            namespace.filter(|_| !is_free),
            known,
            runtime,
            &mut self.trace,
        );
        let Some(wanted) = rendered.map_err(|error| self.discreet(error))? else {
            return Ok(None);
        };
        let agrees = |rendered: &str, found, may_be_empty| {
            rendered.trim() == found || may_be_empty && rendered.trim().is_empty()
        };
        let is_about = agrees(wanted.definition.name(), object.name(), is_named)
            && namespace
                .is_none_or(|namespace| agrees(wanted.definition.namespace(), namespace, !is_free));
        if !is_about {
            return Ok(None);
        }
        let differences = match wanted.compliance {
            // With a templated name, whatever is selected offends, and the body does not count.
            Compliance::MustNotHave if template.name == Given::Templated => Template {
                definition: object.clone(),
                ..*wanted
            }
            .differences(object),
            _ => wanted.differences(object),
        };
        differences
            .map(Some)
            .map_err(|message| self.discreet(Error::Invalid(message)))
    }

    fn covers(&self, template: &ObjectTemplate, namespace: &str) -> Result<bool, Error> {
        match (template.namespace.literal(), &self.policy.namespaces) {
            (Some(literal), _) => Ok(literal == namespace),
            (None, Ok(namespaces)) if namespaces.allows(namespace) => {
                namespaces.labels.as_ref().map_or(Ok(true), |labels| {
                    matching::namespace_matches(labels, &self.scope.request, self.scope.cx())
                })
            }
            _ => Ok(false),
        }
    }

    /// A template's error quotes the policy and what it looked up, which the requester may have no
    /// right to read.
    fn discreet(&self, error: Error) -> Error {
        if error.is_local() && !self.scope.cx().offline {
            return Error::invalid(
                "the object template cannot be evaluated; `lintel dryrun --from-cluster` shows why",
            );
        }
        error
    }
}

fn repaired(object: &Value, differences: &[Difference]) -> Value {
    let mut repaired = object.clone();
    for difference in differences.iter() {
        repair(&mut repaired, difference);
    }
    repaired
}

/// Standing in the way of that would leave the object, and its namespace, stuck for good.
fn removes_a_finalizer(object: &Value, old_object: &Value) -> bool {
    let keys = ["metadata", "finalizers"];
    old_object
        .list(&keys)
        .iter()
        .any(|finalizer| !object.list(&keys).contains(finalizer))
}

/// Positions do not count, as a request may move list items without changing them.
fn is_same_drift(old: &Difference, new: &Difference) -> bool {
    let is_same_step = |steps| match steps {
        (Step::Item { name: old, .. }, Step::Item { name: new, .. }) => old == new,
        (old, new) => old == new,
    };
    let old_steps = old.path.steps();
    let new_steps = new.path.steps();
    (&old.expected, &old.actual, old_steps.len()) == (&new.expected, &new.actual, new_steps.len())
        && old_steps
            .iter()
            .cloned()
            .zip(new_steps.iter().cloned())
            .all(is_same_step)
}
