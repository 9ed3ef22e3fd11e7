//! The objects that `params` stands for.

use std::borrow::Cow;

use lintel_expr::Error;
use lintel_expr::lookup::Lookup;
use lintel_object::{Fields, NULL, ObjectId};
use serde_json::{Value, json};

use super::constraints::is_cluster_scoped;
use crate::dialect::cel::spec::{NotFoundAction, ParameterKind, ParameterReference};
use crate::dialect::cel::{Parameters, Program};
use crate::eval::context::look_up;
use crate::eval::scope::Scope;

/// The program runs once for each. Without a reference, that is once, for null.
pub fn of<'a, T>(
    program: &Program<T>,
    scope: &Scope<'a>,
) -> Result<impl Iterator<Item = Cow<'a, Value>> + use<'a, T>, Error> {
    let Some(parameters) = &program.parameters else {
        return Ok(Some(Cow::Borrowed(&NULL)).into_iter().chain(Vec::new()));
    };
    let found =
        find(parameters, scope).map_err(|error| error.during("error in parameterized resource"))?;
    // Kyverno's command line hands a native policy all that a selector finds at once, and tests
    // rely on that.
    if program.uses.parameter_list && parameters.reference.selector.is_some() && scope.cx().offline
    {
        return Ok(Some(Cow::Owned(json!({"items": found})))
            .into_iter()
            .chain(Vec::new()));
    }
    Ok(None
        .into_iter()
        .chain(found.into_iter().map(Cow::Borrowed).collect::<Vec<_>>()))
}

fn find<'a>(
    Parameters { kind, reference }: &Parameters,
    scope: &Scope<'a>,
) -> Result<Vec<&'a Value>, Error> {
    let ParameterKind { api_version, kind } = kind.clone();
    let ParameterReference { name, selector, .. } = reference;
    let is_offline = scope.cx().offline;
    let own = if is_cluster_scoped(&scope.request) {
        ""
    } else {
        scope.request.namespace()
    };
    let written = Some(reference.namespace.as_str()).filter(|it| !it.is_empty());
    let served = || {
        look_up(
            Lookup::Kind {
                api_version: api_version.clone(),
                kind: kind.clone(),
            },
            scope,
        )
    };
    let is_namespaced = if is_offline {
        Some(true)
    } else {
        served()?.at(&["namespaced"]).as_bool()
    };
    let namespace = match (is_namespaced, written) {
        (None, _) => {
            return Err(Error::invalid(format!(
                "the cluster does not serve {kind} of {api_version}"
            )));
        }
        (Some(true), None) if own.is_empty() && !is_offline => {
            return Err(Error::invalid(
                "can't use namespaced paramRef to match cluster-scoped resources",
            ));
        }
        (Some(true), written) => written.unwrap_or(own),
        (Some(false), None) => "",
        (Some(false), Some(_)) => {
            return Err(Error::invalid(
                "paramRef.namespace must not be provided for a cluster-scoped `paramKind`",
            ));
        }
    };
    scope.confine(namespace, "the parameter")?;
    let found: Vec<_> = if selector.is_none() && !is_offline {
        let found = look_up(
            Lookup::Object(ObjectId::new(&api_version, &kind, namespace, name)),
            scope,
        )?;
        Some(&**found)
            .into_iter()
            .filter(|found| !found.is_null())
            .collect()
    } else {
        let within = if is_offline { "" } else { namespace };
        let all = look_up(
            Lookup::List {
                api_version,
                kind,
                namespace: within.into(),
            },
            scope,
        )?
        .list(&[])
        .iter();
        let is_meant = |it: &&Value| {
            selector
                .as_ref()
                .map_or(it.name() == name, |labels| labels.matches(it.labels()))
        };
        // A file need not say where its object would be, so those from elsewhere stand in if none
        // is from there.
        let (near, far): (Vec<_>, Vec<_>) = all
            .filter(is_meant)
            .partition(|it| it.namespace() == namespace);
        if near.is_empty() { far } else { near }
    };
    if found.is_empty() && reference.parameter_not_found_action != Some(NotFoundAction::Allow) {
        return Err(Error::invalid("no params found"));
    }
    Ok(found)
}
