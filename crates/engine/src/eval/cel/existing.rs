//! `mutateExisting`: the stored objects that a trigger has a MutatingPolicy change.

use std::borrow::Cow;
use std::sync::Arc;

use lintel_expr::Error;
use lintel_expr::lookup::Lookup;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, kinds};
use serde_json::Value;

use super::host::Inputs;
use super::{constraints, mutate};
use crate::dialect::cel::{Constraints, Mutations, Program, Targets};
use crate::eval::context::look_up;
use crate::eval::scope::Scope;
use crate::eval::{
    PartialErrors, Request, RuleResult, Skipped, Verdict, Write, WriteKind, exceptions, targets,
};
use crate::model::{Exception, Patch};

/// Match conditions and exceptions are about each target, and not about the trigger.
pub fn run(
    (patch, program): (&Patch, &Program<Mutations>),
    all_exceptions: &[Arc<Exception>],
    scope: &Scope,
    writes: &mut Vec<Write>,
) -> RuleResult {
    let mut errors = PartialErrors::default();
    for target in find(program, scope, &mut errors)? {
        let id = ObjectId::from_object(&target);
        let mut request = Request::about(&target);
        request.tracer = scope.request.tracer;
        if let Some(tracer) = request.tracer.filter(|_| target.is_secret()) {
            tracer.note_secret();
        }
        let update = || {
            let inner = Scope::root(scope.run, request, &[]);
            inner.confine(&id.namespace, &id.to_string())?;
            let is_wanted = exceptions::applying(all_exceptions, &inner)?.is_empty();
            let patched = is_wanted
                .then(|| crate::eval::mutate::patched(patch, &target, false, &inner))
                .transpose()?;
            targets::write(&id, &target, scope, patched.flatten())
        };
        writes.extend(errors.note(scope.run.runtime.transient(update))?);
    }
    errors.finish()?;
    let has_changed = writes.iter().any(|write| write.change != WriteKind::None);
    Ok(Some(if writes.is_empty() {
        Verdict::Skip(Skipped::Unchanged)
    } else {
        mutate::verdict(has_changed, scope)
    }))
}

fn find<'a>(
    program: &Program<Mutations>,
    scope: &Scope<'a>,
    errors: &mut PartialErrors,
) -> Result<Vec<Cow<'a, Value>>, Error> {
    let constraints = match &program.body.targets {
        None => return Ok(Vec::new()),
        Some(Targets::Matching(constraints)) => constraints,
        Some(Targets::Expression(expression)) => {
            let mut found = Inputs::new(scope, &[])
                .activate(&program.variables)
                .json(expression)?;
            let items = found
                .get_mut("items")
                .and_then(Value::as_array_mut)
                .map(std::mem::take);
            let objects = items.unwrap_or_else(|| vec![found]);
            if objects
                .iter()
                .any(|it| [it.api_version(), it.kind(), it.name()].contains(&""))
            {
                return Err(Error::invalid(
                    "`targetMatchConstraints.expression` must give an object, or a list with `items`",
                ));
            }
            return Ok(objects.into_iter().map(Cow::Owned).collect());
        }
    };
    let mut resources = Vec::new();
    for [group, version, plural] in constraints
        .resource_rules
        .iter()
        .flat_map(|rule| rule.each_resource())
    {
        let versions = match version {
            "*" => errors
                .note(versions_to_list(group, plural, scope))?
                .unwrap_or_default(),
            _ => vec![version],
        };
        resources.extend(versions.into_iter().map(|version| [group, version, plural]));
    }
    resources.sort_unstable();
    resources.dedup();
    let mut found = Vec::new();
    for resource in resources {
        for object in errors.note(stored(resource, scope))?.unwrap_or_default() {
            let is_selected = errors.note(is_selected(constraints, resource, object, scope))?;
            found.extend((is_selected == Some(true)).then_some(Cow::Borrowed(object)));
        }
    }
    Ok(found)
}

fn is_selected(
    constraints: &Constraints,
    [.., plural]: [&str; 3],
    object: &Value,
    scope: &Scope,
) -> Result<bool, Error> {
    let mut request = Request::about(object);
    request.known_plural = plural;
    constraints::select(std::slice::from_ref(constraints), &request, scope.cx())
}

/// What `*` stands for. A cluster serves every object in each version, so the preferred one is
/// enough. Files hold each object in a version of its own.
fn versions_to_list<'a>(
    group: &str,
    plural: &str,
    scope: &Scope<'a>,
) -> Result<Vec<&'a str>, Error> {
    if group.is_empty() {
        return Ok(vec!["v1"]);
    }
    let discover = |path| look_up(Lookup::Api { path, body: None }, scope);
    let mut versions = Vec::new();
    // Discovery lists the preferred version first, but that need not have every resource of the
    // group.
    for served in discover(format!("/apis/{group}"))?.list(&["versions"]) {
        let version = served.text(&["version"]);
        if scope.cx().offline {
            versions.push(version);
        } else if discover(format!("/apis/{group}/{version}"))?
            .list(&["resources"])
            .iter()
            .any(|it| it.text(&["name"]) == plural)
        {
            return Ok(vec![version]);
        }
    }
    Ok(versions)
}

/// The parts were checked to be plain words when the policy was compiled.
fn stored<'a>(
    [group, version, plural]: [&str; 3],
    scope: &Scope<'a>,
) -> Result<&'a [Value], Error> {
    let api_version = Gvk {
        group,
        version,
        kind: "",
    }
    .api_version();
    let home = scope.run.policy.namespace.as_ref();
    if let Some(known) = kinds::by_plural(group, plural) {
        let lookup = Lookup::List {
            api_version,
            kind: known.kind.into(),
            namespace: home.cloned().unwrap_or_default(),
        };
        return look_up(lookup, scope).map(|found| found.list(&[]));
    }
    let within = home
        .map(|home| format!("namespaces/{home}/"))
        .unwrap_or_default();
    let path = format!(
        "/{}/{api_version}/{within}{plural}",
        if group.is_empty() { "api" } else { "apis" }
    );
    look_up(Lookup::Api { path, body: None }, scope).map(|found| found.list(&["items"]))
}
