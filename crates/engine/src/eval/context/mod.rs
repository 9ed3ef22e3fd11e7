//! Loads the value of one `context` entry.
//!
//! A `variable` is computed from other variables. Every other source is a lookup, which lintel
//! makes with its own permissions, so a namespaced policy is kept to its namespace here. `url.rs`
//! builds the URLs of API and service calls. The result then passes through the entry's `jmesPath`.

mod url;

use std::sync::Arc;

use lintel_expr::jmespath::Query;
use lintel_expr::lookup::{Lookup, LookupError, ServiceCall};
use lintel_expr::memory::footprint;
use lintel_expr::secrets::Secrecy;
use lintel_expr::variables::{Expression, Template, Text, prefix_missing_key};
use lintel_expr::{Error, within_depth};
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::images::metadata;
use super::scope::Scope;
use crate::model::images::Credentials;
use crate::model::{ContextEntry, ContextSource};

/// Returns `None` for a lookup that is not made, because it has an override or there is no cluster.
pub fn load(entry: &ContextEntry, scope: &Scope) -> Result<Option<Arc<Value>>, Error> {
    let name = &entry.name;
    match &entry.source {
        ContextSource::Variable(template) => {
            let value = load_variable(entry, template.as_ref(), scope)?;
            Ok(Some(within_depth(value)?.into()))
        }
        _ if scope.run.overrides.get(name).is_some() => Ok(None),
        ContextSource::ImageRegistry {
            reference,
            credentials,
        } => load_image_data(entry, reference, credentials, scope)
            .map(Some)
            .map_err(|error| error.during(format!("failed to load context entry {name}"))),
        _ if scope.cx().offline && !scope.cx().has_stand_ins => Ok(None),
        // The text is Kyverno's, which its users compare to the letter.
        ContextSource::Global(_) => load_lookup(entry, scope).map_err(|error| {
            error.during(format!(
                "failed to marshal APICall data for context entry {name}"
            ))
        }),
        _ => load_lookup(entry, scope)
            .map_err(|error| error.during(format!("failed to load context entry {name}"))),
    }
}

/// Returns the answer to a lookup, and records whether it holds data from a Secret.
pub fn look_up<'a>(lookup: Lookup, scope: &Scope<'a>) -> Result<&'a Arc<Value>, Error> {
    let runtime = scope.runtime();
    let is_derived_from_secrets = runtime.cx.lookups.is_secret(&lookup);
    let answer = runtime.look_up(lookup)?;
    runtime.secrets.record_read_if(is_derived_from_secrets);
    if let Some(tracer) = scope.tracer()
        && (is_derived_from_secrets || Secrecy::from_value(answer) != Secrecy::None)
    {
        tracer.mark_confidential();
    }
    Ok(answer)
}

fn load_variable(
    entry: &ContextEntry,
    template: Option<&Template>,
    scope: &Scope,
) -> Result<Value, Error> {
    let render = |template: Option<&Template>| {
        template
            .map(|template| template.render_owned(scope))
            .transpose()
            .map_err(|error| substitution_error(entry, error))
    };

    let input = render(template)?;
    let value = match &entry.jmes_path {
        None => input.unwrap_or_default(),
        Some(jmes_path) => match apply_jmes_path(entry, jmes_path, input.as_ref(), scope)? {
            Ok(value) if !value.is_null() || input.is_some() => value,
            Err(error) if entry.default.is_none() || !error.is_local() => return Err(error),
            // The query failed, or found nothing among the other variables.
            Ok(_) | Err(_) => render(entry.default.as_ref())?.unwrap_or_default(),
        },
    };

    if value.is_null() {
        let name = &entry.name;
        return Err(Error::invalid(format!(
            "failed to add context entry for variable {name} since it evaluated to nil; \
             give it a `default`"
        )));
    }
    Ok(value)
}

fn substitution_error(entry: &ContextEntry, error: Error) -> Error {
    let name = &entry.name;
    error.during(format!(
        "failed to substitute variables in context entry {name}"
    ))
}

/// Evaluates the entry's `jmesPath` on `input`, or without one on the scope's variables.
///
/// The outer error means that the query could not be built from its variables. The inner error
/// comes from evaluating the query, and the `default` of a `variable` may replace it.
fn apply_jmes_path(
    entry: &ContextEntry,
    jmes_path: &Expression,
    input: Option<&Value>,
    scope: &Scope,
) -> Result<Result<Value, Error>, Error> {
    let name = &entry.name;
    let source = &jmes_path.source;
    let evaluate = |query: &Query| {
        let result = match input {
            Some(input) => query.search(input, scope.runtime()),
            None => query.evaluate(scope),
        };
        result
            .and_then(|value| value.into_owned(scope.runtime()))
            .map_err(|error| {
                prefix_missing_key(error).during(format!(
                    "failed to apply jmespath {source} to variable {name}"
                ))
            })
    };

    jmes_path
        .with_query(scope, evaluate)
        .map_err(|error| substitution_error(entry, error))?
        .ok_or_else(|| {
            Error::invalid(format!(
                "jmespath value must be a string {name} {source}: <nil>"
            ))
        })
}

fn load_lookup(entry: &ContextEntry, scope: &Scope) -> Result<Option<Arc<Value>>, Error> {
    // An error in building the lookup returns at once. `default` only covers a failed lookup.
    let Some(lookup) = build_lookup(&entry.source, scope)? else {
        return Ok(None);
    };
    if scope.cx().offline && has_no_stand_in(&lookup, scope) {
        return Ok(None);
    }
    if let Lookup::Object(id) = lookup {
        return load_config_map(id, scope).map(Some);
    }

    let answer = match (look_up(lookup, scope), &entry.default) {
        (Err(error), Some(default)) if error.is_local() => {
            return Ok(Some(default.render_owned(scope)?.into()));
        }
        (answer, _) => answer?,
    };
    let Some(jmes_path) = &entry.jmes_path else {
        return Ok(Some(answer.clone()));
    };
    let value = apply_jmes_path(entry, jmes_path, Some(answer), scope)??;
    Ok(Some(within_depth(value)?.into()))
}

fn load_image_data(
    entry: &ContextEntry,
    reference: &Text,
    credentials: &Credentials,
    scope: &Scope,
) -> Result<Arc<Value>, Error> {
    let data = metadata::for_context(&reference.render(scope)?, credentials, scope)?;
    let value = match &entry.jmes_path {
        Some(jmes_path) => apply_jmes_path(entry, jmes_path, Some(&data), scope)??,
        None => data,
    };
    Ok(within_depth(value)?.into())
}

fn has_no_stand_in(lookup: &Lookup, scope: &Scope) -> bool {
    match scope.cx().lookups.get(lookup.clone()) {
        Ok(Ok(answer)) => answer.is_null(),
        Ok(Err(error)) => matches!(error, LookupError::NeedsFlag(_)),
        Err(_pending) => false,
    }
}

/// Returns `None` for a source that needs no lookup.
fn build_lookup(source: &ContextSource, scope: &Scope) -> Result<Option<Lookup>, Error> {
    Ok(Some(match source {
        ContextSource::ConfigMap { namespace, name } => {
            let namespace = namespace.render(scope)?;
            scope.check_namespace(&namespace, "the ConfigMap")?;
            Lookup::Object(ObjectId::new(
                "v1",
                "ConfigMap",
                &namespace,
                &name.render(scope)?,
            ))
        }
        ContextSource::Api { path, body } => {
            let path = url::render(path, scope)?;
            let namespace = url::namespace_of_api_path(&path)?.unwrap_or_default();
            scope.check_namespace(&namespace, "the API path")?;
            let body = render_body(body.as_ref(), scope)?;
            Lookup::Api { path, body }
        }
        ContextSource::Service {
            url,
            body,
            headers,
            ca_bundle,
        } => {
            if !scope.cx().config.policies_may_call && !scope.cx().offline {
                scope.check_namespace("", "a service")?;
            }
            Lookup::Service(ServiceCall {
                headers: render_headers(headers, scope)?,
                url: url::render(url, scope)?,
                body: render_body(body.as_ref(), scope)?,
                ca_bundle: ca_bundle.render(scope)?,
                may_send_token: scope.run.policy.namespace.is_none(),
            })
        }
        ContextSource::Global(name) => Lookup::Global(name.render(scope)?),
        ContextSource::Variable(_) | ContextSource::ImageRegistry { .. } => return Ok(None),
    }))
}

/// As in Kyverno, the entry has only the ConfigMap's `data` and `metadata`.
fn load_config_map(id: ObjectId, scope: &Scope) -> Result<Arc<Value>, Error> {
    if let Some(cached) = scope.run.config_maps.borrow().get(&id) {
        return Ok(cached.clone());
    }

    let config_map = look_up(Lookup::Object(id.clone()), scope)?;
    if config_map.is_null() {
        return Err(Error::invalid(format!("{id} does not exist")));
    }
    let data = config_map.at(&["data"]);
    let metadata = config_map.at(&["metadata"]);
    scope
        .runtime()
        .keep(footprint(data) + footprint(metadata))?;

    let value = Arc::new(json!({"data": data, "metadata": metadata}));
    scope.run.config_maps.borrow_mut().insert(id, value.clone());
    Ok(value)
}

fn render_body(body: Option<&Template>, scope: &Scope) -> Result<Option<String>, Error> {
    match body {
        Some(body) => Ok(Some(body.render(scope)?.to_string())),
        None => Ok(None),
    }
}

/// A token from a Secret in a header does not make the service's answer secret, so reads of Secrets
/// here are not attributed to the entry.
fn render_headers(
    headers: &[(String, Text)],
    scope: &Scope,
) -> Result<Vec<(String, String)>, Error> {
    scope.runtime().secrets.untracked(|| {
        headers
            .iter()
            .map(|(key, value)| Ok((key.clone(), value.render(scope)?)))
            .collect()
    })
}
