//! Generate rules, which compute the downstream resources for a trigger.
//!
//! This file handles `data`, `clone`, `cloneList` and `foreach`, and `cel.rs` handles a
//! GeneratingPolicy. `downstream.rs` gives each resulting object its name and Kyverno's labels. A
//! controller applies the writes.

mod cel;
mod downstream;

use lintel_expr::variables::{Template, Text};
use lintel_expr::{Error, within_depth};
use lintel_object::{ObjectId, json};

use super::scope::Scope;
use super::{Mode, PartialErrors, Passed, RuleResult, Verdict, Write, foreach, objects};
use crate::model::{Content, Exception, ForEach, Generation, Output, Outputs};

pub fn evaluate(
    generation: &Generation,
    mode: Mode,
    exceptions: &[&Exception],
    scope: &Scope,
    writes: &mut Vec<Write>,
) -> RuleResult {
    match &generation.outputs {
        Outputs::Cel(program) => return cel::evaluate(program, mode, exceptions, scope, writes),
        _ if mode == Mode::Trigger => return Ok(Some(Verdict::Pass(Passed::Triggered))),
        Outputs::One(output) => writes.extend(plan_output(output, scope)?),
        Outputs::ForEach(loops) => plan_loops(loops, scope, writes)?,
    }
    Ok(Some(Verdict::Pass(Passed::Planned)))
}

/// If one element has an error, the writes of the other elements are still added.
fn plan_loops(
    loops: &[ForEach<Output>],
    scope: &Scope,
    writes: &mut Vec<Write>,
) -> Result<(), Error> {
    let mut errors = PartialErrors::default();
    for foreach in loops {
        let elements =
            foreach::elements(foreach, scope).map_err(|error| foreach::list_error(foreach, error));
        for element in errors.record(elements)?.unwrap_or_default() {
            let result = foreach::with_element(foreach, &element, scope, |element_scope| {
                plan_output(&foreach.body, element_scope)
            });
            if let Some(planned) = errors.record(result)?.flatten() {
                writes.extend(planned);
            }
        }
    }
    errors.finish()
}

fn plan_output(output: &Output, scope: &Scope) -> Result<Vec<Write>, Error> {
    let id = objects::render_id(&output.address, scope)?;
    match &output.content {
        Content::Data(data) => plan_data(data, &id, scope),
        Content::Clone { namespace, name } => {
            let source_id = ObjectId {
                namespace: render_source_namespace(namespace, scope)?,
                name: name.render(scope)?,
                ..id.clone()
            };
            plan_clone(&source_id, &id, scope)
        }
        Content::CloneList {
            namespace,
            kinds,
            selector,
        } => {
            let source_namespace = render_source_namespace(namespace, scope)?;
            plan_clone_list(
                kinds,
                selector.as_ref(),
                &source_namespace,
                &id.namespace,
                scope,
            )
        }
    }
}

/// For a namespaced policy, the namespace defaults to the policy's own, and any other is an error.
fn render_source_namespace(template: &Text, scope: &Scope) -> Result<String, Error> {
    let mut namespace = template.render(scope)?;
    if namespace.is_empty()
        && let Some(own) = &scope.policy().namespace
    {
        namespace.clone_from(own);
    }
    scope.check_namespace(&namespace, "the source")?;
    Ok(namespace)
}

fn plan_data(data: &Template, id: &ObjectId, scope: &Scope) -> Result<Vec<Write>, Error> {
    let data = within_depth(data.render_owned(scope)?)?;
    if !data.is_object() {
        return Err(Error::invalid(format!(
            "`data` must be a map, but is {}",
            json::type_name(&data)
        )));
    }
    Ok(vec![Write::generate(downstream::from_data(
        data, id, scope,
    ))])
}

/// An object is never cloned onto itself.
fn plan_clone(source_id: &ObjectId, id: &ObjectId, scope: &Scope) -> Result<Vec<Write>, Error> {
    if source_id == id {
        return Ok(Vec::new());
    }
    let source = objects::get(source_id, scope)
        .map_err(|error| error.during("failed to read the source"))?;
    scope.runtime().spend_on(source)?;
    Ok(vec![Write::generate(downstream::from_source(
        source, id, scope,
    ))])
}

fn plan_clone_list(
    kinds: &[Text],
    selector: Option<&Template>,
    source_namespace: &str,
    target_namespace: &str,
    scope: &Scope,
) -> Result<Vec<Write>, Error> {
    if source_namespace == target_namespace {
        return Ok(Vec::new());
    }

    let mut writes = Vec::new();
    for kind in kinds {
        let qualified_kind = kind.render(scope)?;
        let (api_version, kind) = qualified_kind
            .rsplit_once('/')
            .unwrap_or(("", &qualified_kind));
        let sources = ObjectId::collection(api_version, kind, source_namespace);
        for source in objects::list(&sources, selector, scope)? {
            scope.runtime().spend_on(source)?;
            let id = ObjectId {
                namespace: target_namespace.into(),
                ..ObjectId::from_object(source)
            };
            writes.push(Write::generate(downstream::from_source(source, &id, scope)));
        }
    }
    Ok(writes)
}
