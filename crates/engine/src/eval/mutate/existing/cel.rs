//! A MutatingPolicy with `mutateExisting`, whose `targetMatchConstraints` select stored objects.

use std::borrow::Cow;
use std::sync::Arc;

use lintel_expr::Error;
use lintel_expr::cel::Expression;
use lintel_expr::lookup::Lookup;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, kinds};
use serde_json::Value;

use super::{unchanged_write, update_write};
use crate::eval::cel::{self, Inputs, constraints};
use crate::eval::context::look_up;
use crate::eval::scope::Scope;
use crate::eval::{
    PartialErrors, Request, RuleResult, Skipped, Verdict, Write, WriteKind, exceptions, mutate,
};
use crate::model::Exception;
use crate::model::cel::{Mutations, Program, Targets};
use crate::model::constraints::{Constraints, GroupVersionResource};

/// Adds one write for each target. Match conditions and exceptions are evaluated against each
/// target, and not against the trigger.
pub fn evaluate(
    program: &Program<Mutations>,
    all_exceptions: &[Arc<Exception>],
    scope: &Scope,
    writes: &mut Vec<Write>,
) -> RuleResult {
    let mut errors = PartialErrors::default();
    let targets = match &program.body.targets {
        Some(Targets::Matching(constraints)) => list_targets(constraints, scope, &mut errors)?,
        Some(Targets::Expression(expression)) => compute_targets(program, expression, scope)?,
        None => Vec::new(),
    };
    for target in targets {
        let result = scope
            .runtime()
            .transient(|| patch_target(program, all_exceptions, &target, scope));
        if let Some(write) = errors.record(result)? {
            writes.push(write);
        }
    }
    errors.finish()?;

    let verdict = if writes.is_empty() {
        Verdict::Skip(Skipped::Unchanged)
    } else if writes.iter().all(|write| write.kind == WriteKind::None) {
        mutate::cel::unchanged_verdict(scope)
    } else {
        mutate::cel::changed_verdict(scope)
    };
    Ok(Some(verdict))
}

fn patch_target(
    program: &Program<Mutations>,
    all_exceptions: &[Arc<Exception>],
    target: &Value,
    scope: &Scope,
) -> Result<Write, Error> {
    let mut request = Request::for_existing(target);
    request.tracer = scope.request.tracer;
    if let Some(tracer) = request.tracer
        && target.is_secret()
    {
        tracer.mark_confidential();
    }

    let id = ObjectId::from_object(target);
    let target_scope = Scope::root(scope.run, request, &[]);
    target_scope.check_namespace(&id.namespace, &id.to_string())?;
    if !exceptions::find_applicable(all_exceptions, &target_scope)?.is_empty() {
        return Ok(unchanged_write(target, scope));
    }

    let patched = mutate::patch_copy(target, &target_scope, |object| {
        mutate::cel::apply(program, object, &target_scope)
    })?;
    match patched {
        Some(patched) => update_write(&id, target, patched, scope),
        None => Ok(unchanged_write(target, scope)),
    }
}

/// The targets that `targetMatchConstraints.expression` gives.
fn compute_targets<'a>(
    program: &Program<Mutations>,
    expression: &Expression,
    scope: &Scope,
) -> Result<Vec<Cow<'a, Value>>, Error> {
    let mut result = Inputs::new(scope, &[])
        .activate(&program.variables)
        .evaluate_json(expression)?;
    let targets = match result.get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        _ => vec![result],
    };
    if !targets.iter().all(cel::has_identity) {
        return Err(Error::invalid(
            "`targetMatchConstraints.expression` must give an object, or a list with `items`",
        ));
    }
    Ok(targets.into_iter().map(Cow::Owned).collect())
}

/// A resource to list. Its parts were checked to be plain words when the policy was compiled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Resource<'a> {
    group: &'a str,
    version: &'a str,
    plural: &'a str,
}

/// The stored objects that the constraints select.
fn list_targets<'a>(
    constraints: &Constraints,
    scope: &Scope<'a>,
    errors: &mut PartialErrors,
) -> Result<Vec<Cow<'a, Value>>, Error> {
    let mut resources = Vec::new();
    for rule in &constraints.resource_rules {
        for GroupVersionResource {
            group,
            version,
            resource: plural,
        } in rule.combinations()
        {
            if version != "*" {
                resources.push(Resource {
                    group,
                    version,
                    plural,
                });
                continue;
            }
            let versions = errors.record(resolve_any_version(group, plural, scope))?;
            for version in versions.unwrap_or_default() {
                resources.push(Resource {
                    group,
                    version,
                    plural,
                });
            }
        }
    }
    resources.sort_unstable();
    resources.dedup();

    let mut targets = Vec::new();
    for resource in resources {
        for object in errors
            .record(list_objects(resource, scope))?
            .unwrap_or_default()
        {
            let mut request = Request::for_existing(object);
            request.known_plural = resource.plural;
            let is_match =
                constraints::all_match(std::slice::from_ref(constraints), &request, scope.cx());
            if errors.record(is_match)? == Some(true) {
                targets.push(Cow::Borrowed(object));
            }
        }
    }
    Ok(targets)
}

/// The versions to list for `apiVersions: ["*"]`.
///
/// A cluster serves every object in every version, so one version is enough. In files, each object
/// has only the version that it was written in, so all versions are listed.
fn resolve_any_version<'a>(
    group: &str,
    plural: &str,
    scope: &Scope<'a>,
) -> Result<Vec<&'a str>, Error> {
    if group.is_empty() {
        return Ok(vec!["v1"]);
    }
    let discover = |path| look_up(Lookup::Api { path, body: None }, scope);
    let versions = discover(format!("/apis/{group}"))?
        .list(&["versions"])
        .iter()
        .map(|served| served.text(&["version"]));
    if scope.cx().offline {
        return Ok(versions.collect());
    }

    // Discovery lists the preferred version first, but that version may lack the resource.
    for version in versions {
        let resources = discover(format!("/apis/{group}/{version}"))?.list(&["resources"]);
        if resources
            .iter()
            .any(|resource| resource.text(&["name"]) == plural)
        {
            return Ok(vec![version]);
        }
    }
    Ok(Vec::new())
}

/// Lists a resource in the policy's namespace, or everywhere for a cluster-wide policy.
fn list_objects<'a>(resource: Resource, scope: &Scope<'a>) -> Result<&'a [Value], Error> {
    let Resource {
        group,
        version,
        plural,
    } = resource;
    let api_version = Gvk {
        group,
        version,
        kind: "",
    }
    .api_version();
    let namespace = scope.policy().namespace.as_deref();

    if let Some(known) = kinds::by_plural(group, plural) {
        let lookup = Lookup::List {
            api_version,
            kind: known.kind.into(),
            namespace: namespace.unwrap_or_default().into(),
        };
        return Ok(look_up(lookup, scope)?.list(&[]));
    }

    let root = if group.is_empty() { "api" } else { "apis" };
    let path = match namespace {
        Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{api_version}/{plural}"),
    };
    Ok(look_up(Lookup::Api { path, body: None }, scope)?.list(&["items"]))
}
