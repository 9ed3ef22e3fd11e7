//! Finds the objects that `paramKind` and `paramRef` select, which expressions read as `params`.

use std::borrow::Cow;

use lintel_expr::Error;
use lintel_expr::lookup::Lookup;
use lintel_object::{Fields, NULL, ObjectId};
use serde_json::{Value, json};

use super::constraints::is_cluster_scoped;
use crate::eval::context::look_up;
use crate::eval::scope::Scope;
use crate::model::cel::{NotFoundAction, ParameterKind, Parameters, Program};

/// The values of `params`. A program is evaluated once for each.
pub enum ParameterValues<'a> {
    /// One value, which is gone once it has been read. This common case needs no allocation.
    Single(Option<Cow<'a, Value>>),
    Objects(std::vec::IntoIter<&'a Value>),
}

impl<'a> Iterator for ParameterValues<'a> {
    type Item = Cow<'a, Value>;

    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Single(value) => value.take(),
            Self::Objects(objects) => objects.next().map(Cow::Borrowed),
        }
    }
}

/// A program without a `paramRef` gets a single null.
pub fn resolve<'a, T>(
    program: &Program<T>,
    scope: &Scope<'a>,
) -> Result<ParameterValues<'a>, Error> {
    let Some(parameters) = &program.parameters else {
        return Ok(ParameterValues::Single(Some(Cow::Borrowed(&NULL))));
    };
    let objects = find_objects(parameters, scope)
        .map_err(|error| error.during("error in parameterized resource"))?;

    // Kyverno's command line passes all the objects that a selector finds to a native policy as one
    // list, and users' tests rely on that.
    if program.uses.parameter_list && parameters.reference.selector.is_some() && scope.cx().offline
    {
        let list = json!({"items": objects});
        return Ok(ParameterValues::Single(Some(Cow::Owned(list))));
    }
    Ok(ParameterValues::Objects(objects.into_iter()))
}

fn find_objects<'a>(parameters: &Parameters, scope: &Scope<'a>) -> Result<Vec<&'a Value>, Error> {
    let Parameters { kind, reference } = parameters;
    let namespace = resolve_namespace(parameters, scope)?;
    scope.check_namespace(namespace, "the parameter")?;

    let objects = if reference.selector.is_some() || scope.cx().offline {
        list_objects(parameters, namespace, scope)?
    } else {
        let id = ObjectId::new(&kind.api_version, &kind.kind, namespace, &reference.name);
        match &**look_up(Lookup::Object(id), scope)? {
            Value::Null => Vec::new(),
            object => vec![object],
        }
    };
    if objects.is_empty() && reference.parameter_not_found_action != Some(NotFoundAction::Allow) {
        return Err(Error::invalid("no params found"));
    }
    Ok(objects)
}

/// The namespace to search: that of `paramRef`, or else that of the request. It is empty for a
/// cluster-scoped `paramKind`.
fn resolve_namespace<'a>(parameters: &'a Parameters, scope: &Scope<'a>) -> Result<&'a str, Error> {
    let is_offline = scope.cx().offline;
    let explicit = parameters.reference.namespace.as_str();

    // Without a cluster there is no discovery, so every kind counts as namespaced.
    if !is_offline && !is_namespaced(&parameters.kind, scope)? {
        if !explicit.is_empty() {
            return Err(Error::invalid(
                "paramRef.namespace must not be provided for a cluster-scoped `paramKind`",
            ));
        }
        return Ok("");
    }

    if !explicit.is_empty() {
        Ok(explicit)
    } else if !is_cluster_scoped(&scope.request) {
        Ok(scope.request.namespace())
    } else if is_offline {
        Ok("")
    } else {
        Err(Error::invalid(
            "can't use namespaced paramRef to match cluster-scoped resources",
        ))
    }
}

fn is_namespaced(parameter_kind: &ParameterKind, scope: &Scope) -> Result<bool, Error> {
    let ParameterKind { api_version, kind } = parameter_kind;
    let lookup = Lookup::Kind {
        api_version: api_version.clone(),
        kind: kind.clone(),
    };
    let resource = look_up(lookup, scope)?;
    resource.at(&["namespaced"]).as_bool().ok_or_else(|| {
        Error::invalid(format!(
            "the cluster does not serve {kind} of {api_version}"
        ))
    })
}

/// The objects that match the selector of `paramRef`, or without a selector its name.
///
/// An object in a file may have no namespace, or another one. So without a cluster all namespaces
/// are listed, and objects from other namespaces are used if `namespace` has none.
fn list_objects<'a>(
    parameters: &Parameters,
    namespace: &str,
    scope: &Scope<'a>,
) -> Result<Vec<&'a Value>, Error> {
    let Parameters { kind, reference } = parameters;
    let listed_namespace = if scope.cx().offline { "" } else { namespace };
    let lookup = Lookup::List {
        api_version: kind.api_version.clone(),
        kind: kind.kind.clone(),
        namespace: listed_namespace.into(),
    };

    let (in_namespace, elsewhere): (Vec<_>, Vec<_>) = look_up(lookup, scope)?
        .list(&[])
        .iter()
        .filter(|object| match &reference.selector {
            Some(selector) => selector.matches(object.labels()),
            None => object.name() == reference.name,
        })
        .partition(|object| object.namespace() == namespace);
    if in_namespace.is_empty() {
        Ok(elsewhere)
    } else {
        Ok(in_namespace)
    }
}
