//! A MutatingPolicy with `mutateExisting`, whose `targetMatchConstraints` select stored objects.

use std::borrow::Cow;
use std::sync::Arc;

use lintel_expr::Error;
use lintel_expr::cel::Expression;
use lintel_expr::lookup::Lookup;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, json, kinds};
use serde_json::Value;

use super::{unchanged_write, update_write};
use crate::eval::cel::{self, Inputs, constraints};
use crate::eval::context::look_up;
use crate::eval::errors::ignore_local_error;
use crate::eval::mutate::cel::Mutator;
use crate::eval::scope::Scope;
use crate::eval::{
    Mode, PartialErrors, Passed, Request, RuleResult, Skipped, Verdict, Write, WriteKind,
    exceptions, mutate,
};
use crate::model::Exception;
use crate::model::cel::{Mutations, Program, TargetSource, Targets};
use crate::model::constraints::{Constraints, GroupVersionResource, ResourceRule};

/// Adds one write for each target. `matchConditions` are evaluated for the trigger, and
/// `targetMatchConditions` and exceptions for each target.
pub fn evaluate(
    program: &Program<Mutations>,
    mode: Mode,
    all_exceptions: &[Arc<Exception>],
    scope: &Scope,
    writes: &mut Vec<Write>,
) -> RuleResult {
    let Some(targets) = &program.body.targets else {
        return Ok(None);
    };
    let inputs = Inputs::new(scope, &[]);
    let is_match = cel::all_hold(
        &program.conditions,
        &inputs.activate(&program.variables),
        scope,
    );
    if unless_inapplicable(is_match, scope)? != Some(true) {
        return Ok(Some(cel::unmatched_verdict(scope)));
    }

    let patcher = Patcher {
        program,
        targets,
        all_exceptions,
        scope,
    };
    match (&targets.source, mode) {
        (TargetSource::Trigger, _) => patcher.evaluate_trigger(mode, writes),
        (_, Mode::Trigger) => Ok(Some(Verdict::Pass(Passed::Triggered))),
        (_, Mode::Plan) => patcher.evaluate_all(writes),
    }
}

/// Returns `None` for an error that only shows that the expression was written for other objects.
/// A failed lookup stays an error, so that the work is retried.
fn unless_inapplicable<T>(result: Result<T, Error>, scope: &Scope) -> Result<Option<T>, Error> {
    if scope.runtime().failed_lookups() > 0 {
        result.map(Some)
    } else {
        ignore_local_error(result)
    }
}

/// A rule whose trigger has matched.
struct Patcher<'a> {
    program: &'a Program<Mutations>,
    targets: &'a Targets,
    all_exceptions: &'a [Arc<Exception>],
    scope: &'a Scope<'a>,
}

impl<'a> Patcher<'a> {
    /// In a sweep, each target is its own trigger. It counts as one only if it would change.
    fn evaluate_trigger(&self, mode: Mode, writes: &mut Vec<Write>) -> RuleResult {
        let Self { program, scope, .. } = *self;
        let result = self.patch(&scope.request);
        // The made-up request may lack what the expressions expect of a real trigger.
        let uses = &program.uses;
        let write = if uses.request_object || uses.old_object || uses.user {
            unless_inapplicable(result, scope)?
        } else {
            Some(result?)
        };

        let Some(write) = write.filter(|write| write.kind != WriteKind::None) else {
            return Ok(Some(Verdict::Skip(Skipped::Unchanged)));
        };
        if mode == Mode::Plan {
            writes.push(write);
        }
        Ok(Some(mutate::cel::changed_verdict(scope)))
    }

    fn evaluate_all(&self, writes: &mut Vec<Write>) -> RuleResult {
        let scope = self.scope;
        let constraints = &self.targets.constraints;
        let mut errors = PartialErrors::default();
        let candidates = match &self.targets.source {
            TargetSource::Expression(expression) => self.compute_targets(expression)?,
            TargetSource::List | TargetSource::Trigger => {
                list_targets(constraints, scope, &mut errors)?
            }
        };

        for Candidate { object, plural } in &candidates {
            let mut target = Request::for_existing(object);
            target.known_plural = plural;
            let is_match =
                constraints::all_match(std::slice::from_ref(constraints), &target, scope.cx());
            if errors.record(is_match)? != Some(true) {
                continue;
            }
            target.tracer = scope.request.tracer;
            writes.extend(errors.record(scope.runtime().transient(|| self.patch(&target)))?);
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

    fn patch(&self, target: &Request) -> Result<Write, Error> {
        let scope = self.scope;
        let original = target.object;
        if let Some(tracer) = target.tracer
            && original.is_secret()
        {
            tracer.mark_confidential();
        }

        let mut id = ObjectId::from_object(original);
        let target_scope = Scope::root(scope.run, *target, &[]);
        target_scope.check_namespace(&id.namespace, &id.to_string())?;
        let exceptions = exceptions::find_applicable(self.all_exceptions, &target_scope)?;
        if exceptions::exempt_whole_rule(&exceptions, scope.rule()) {
            return Ok(unchanged_write(original, scope));
        }

        let mutator = Mutator {
            program: self.program,
            conditions: &self.targets.conditions,
            exceptions: &exceptions,
            request: scope.request,
            scope: &target_scope,
        };
        let patched = mutator.mutate(original)?;
        let properties = scope.run.audit_annotations.take();
        let Some(patched) = patched.filter(|patched| !json::equal(patched, original)) else {
            return Ok(unchanged_write(original, scope));
        };

        if let Some(subresource) = self.subresource_of(target) {
            id.kind = format!("{}/{subresource}", id.kind);
        }
        let write = update_write(&id, original, patched, scope)?;
        Ok(Write {
            properties,
            ..write
        })
    }

    /// The subresource that a target is written through, if a target rule names one.
    fn subresource_of(&self, target: &Request) -> Option<&'a str> {
        let plural = target.plural();
        let rules = self.targets.subresource_rules.iter();
        rules
            .flat_map(ResourceRule::combinations)
            .filter(|named| named.group == "*" || named.group == target.kind.group)
            .find_map(|named| named.resource.strip_prefix(&*plural)?.strip_prefix('/'))
    }

    /// The targets that `targetMatchConstraints.expression` gives.
    fn compute_targets(&self, expression: &Expression) -> Result<Vec<Candidate<'a>>, Error> {
        let mut inputs = Inputs::new(self.scope, &[]);
        inputs.object = self.scope.request.subject();
        let mut result = inputs
            .activate(&self.program.variables)
            .evaluate_json(expression)?;
        // `resource.get` gives null for an object that does not exist.
        if result.is_null() {
            return Ok(Vec::new());
        }
        let targets = match result.get_mut("items") {
            Some(Value::Array(items)) => std::mem::take(items),
            _ => vec![result],
        };
        if !targets.iter().all(cel::has_identity) {
            return Err(Error::invalid(
                "`targetMatchConstraints.expression` must give an object, or a list with `items`",
            ));
        }
        let candidates = targets.into_iter().map(|object| Candidate {
            object: Cow::Owned(object),
            plural: "",
        });
        Ok(candidates.collect())
    }
}

/// An object that is a target if it matches the constraints.
struct Candidate<'a> {
    object: Cow<'a, Value>,
    /// Empty if it is unknown.
    plural: &'a str,
}

/// A resource to list. Its parts were checked to be plain words when the policy was compiled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Resource<'a> {
    group: &'a str,
    version: &'a str,
    plural: &'a str,
}

/// The stored objects of the resources that the constraints name.
fn list_targets<'a>(
    constraints: &'a Constraints,
    scope: &Scope<'a>,
    errors: &mut PartialErrors,
) -> Result<Vec<Candidate<'a>>, Error> {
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
            targets.push(Candidate {
                object: Cow::Borrowed(object),
                plural: resource.plural,
            });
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
