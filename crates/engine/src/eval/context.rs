//! The value of one context entry, under the trust rules for lookups.

use std::sync::Arc;

use lintel_expr::Error;
use lintel_expr::jmespath::{Query, Variables};
use lintel_expr::lookup::{Lookup, ServiceCall};
use lintel_expr::memory::footprint;
use lintel_expr::secrets::Secrecy;
use lintel_expr::variables::{Template, Text, query_failed, within_depth};
use lintel_object::{Fields, ObjectId};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use super::scope::Scope;
use crate::model::{ContextEntry, ContextSource};

/// `None` leaves the name undefined, or to a test's values.
pub fn load(entry: &ContextEntry, scope: &Scope) -> Result<Option<Arc<Value>>, Error> {
    let name = &entry.name;
    let value = match &entry.source {
        ContextSource::Variable(value) => variable(entry, value.as_ref(), scope)?,
        _ if scope.run.overrides.get(name).is_some() => return Ok(None),
        ContextSource::ImageRegistry => {
            return Err(Error::invalid(format!(
                "lintel does not support `imageRegistry`; in a test, give `{name}` as a value"
            )));
        }
        _ if scope.cx().offline => return Ok(None),
        _ => {
            return looked_up(entry, scope)
                .map(Some)
                .map_err(|error| error.during(format!("failed to load context entry {name}")));
        }
    };
    Ok(Some(within_depth(value)?.into()))
}

/// `None` for a fault of the expression itself. What is needed or over budget still goes up.
pub fn unless_faulty<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    result.map(Some).or_else(|error| {
        if error.is_local() {
            Ok(None)
        } else {
            Err(error)
        }
    })
}

fn variable(entry: &ContextEntry, value: Option<&Template>, scope: &Scope) -> Result<Value, Error> {
    let name = &entry.name;
    let unresolved = |error: Error| {
        error.during(format!(
            "failed to substitute variables in context entry {name}"
        ))
    };
    let value = value
        .map(|value| value.render_owned(scope))
        .transpose()
        .map_err(unresolved)?;
    let found = match queried(entry, value.as_ref(), scope)? {
        None => value.unwrap_or_default(),
        Some(Ok(found)) if !found.is_null() || value.is_some() => found,
        Some(Err(error)) if entry.default.is_none() || !error.is_local() => return Err(error),
        Some(_) => entry
            .default
            .as_ref()
            .map_or(Ok(Value::Null), |default| default.render_owned(scope))
            .map_err(unresolved)?,
    };
    if found.is_null() {
        return Err(Error::invalid(format!(
            "failed to add context entry for variable {name} since it evaluated to nil; give it a `default`"
        )));
    }
    Ok(found)
}

/// What the entry's `jmesPath`, if it has one, makes of `document`, or else of the variables. The
/// inner error is one of evaluation, which a default covers.
fn queried(
    entry: &ContextEntry,
    document: Option<&Value>,
    scope: &Scope,
) -> Result<Option<Result<Value, Error>>, Error> {
    let (Some(then), name) = (&entry.then, &entry.name) else {
        return Ok(None);
    };
    let run = |query: &Query| {
        let found = document.map_or_else(
            || query.evaluate(scope),
            |document| query.search(document, scope.runtime()),
        );
        let failed = |error| {
            query_failed(error).during(format!(
                "failed to apply jmespath {} to variable {name}",
                then.written
            ))
        };
        found
            .and_then(|found| found.into_owned(scope.runtime()))
            .map_err(failed)
    };
    let result = then.with_query(scope, run).map_err(|error| {
        error.during(format!(
            "failed to substitute variables in context entry {name}"
        ))
    })?;
    result.map(Some).ok_or_else(|| {
        Error::invalid(format!(
            "jmespath value must be a string {name} {}: <nil>",
            then.written
        ))
    })
}

/// Also notes whether the answer holds a Secret.
pub fn look_up<'a>(lookup: Lookup, scope: &Scope<'a>) -> Result<&'a Arc<Value>, Error> {
    let runtime = &scope.run.runtime;
    let is_made_from_secrets = runtime.cx.lookups.is_secret(&lookup);
    let found = runtime.look_up(lookup)?;
    runtime.secrets.note_if(is_made_from_secrets);
    if let Some(tracer) = scope
        .tracer()
        .filter(|_| is_made_from_secrets || Secrecy::of(found) != Secrecy::None)
    {
        tracer.note_secret();
    }
    Ok(found)
}

/// As in Kyverno, an entry gives only these two fields.
fn config_map(id: ObjectId, scope: &Scope) -> Result<Arc<Value>, Error> {
    scope.confine(&id.namespace, "the ConfigMap")?;
    if let Some(known) = scope.run.config_maps.borrow().get(&id) {
        return Ok(known.clone());
    }
    let found = look_up(Lookup::Object(id.clone()), scope)?;
    if found.is_null() {
        return Err(Error::invalid(format!("{id} does not exist")));
    }
    let [data, metadata] = ["data", "metadata"].map(|field| found.at(&[field]));
    scope
        .runtime()
        .keep(footprint(data) + footprint(metadata))?;
    let value = Arc::new(json!({"data": data, "metadata": metadata}));
    scope.run.config_maps.borrow_mut().insert(id, value.clone());
    Ok(value)
}

fn looked_up(entry: &ContextEntry, scope: &Scope) -> Result<Arc<Value>, Error> {
    let look_up = |lookup| look_up(lookup, scope);
    let body = |body: &Option<Template>| {
        body.as_ref()
            .map(|body| Ok::<_, Error>(body.render(scope)?.to_string()))
            .transpose()
    };
    let reply = match &entry.source {
        ContextSource::ConfigMap { namespace, name } => {
            return config_map(
                ObjectId::new(
                    "v1",
                    "ConfigMap",
                    &namespace.render(scope)?,
                    &name.render(scope)?,
                ),
                scope,
            );
        }
        ContextSource::Api { path, body: data } => {
            let path = url(path, scope)?;
            scope.confine(
                namespace_of(&path)?.unwrap_or_default().as_str(),
                "the API path",
            )?;
            look_up(Lookup::Api {
                path,
                body: body(data)?,
            })
            .cloned()
        }
        ContextSource::Service {
            url: address,
            body: data,
            headers,
            ca_bundle,
        } => {
            if !scope.cx().config.policies_may_call {
                scope.confine("", "a service")?;
            }
            // A token that a Secret holds does not make the service's answer secret.
            let header = |(key, value): &(String, Text)| Ok((key.clone(), value.render(scope)?));
            let headers = scope
                .runtime()
                .secrets
                .apart(|| headers.iter().map(header).collect::<Result<_, Error>>())?;
            let call = ServiceCall {
                url: url(address, scope)?,
                body: body(data)?,
                headers,
                ca_bundle: ca_bundle.render(scope)?,
            };
            look_up(Lookup::Service(call)).cloned()
        }
        ContextSource::Global(name) => look_up(Lookup::Global(name.render(scope)?)).cloned(),
        ContextSource::Variable(_) | ContextSource::ImageRegistry => Ok(Arc::default()),
    };
    match (reply, &entry.default) {
        (Err(error), Some(default)) if error.is_local() => Ok(default.render_owned(scope)?.into()),
        (reply, _) => {
            let reply = reply?;
            queried(entry, Some(&reply), scope)?
                .map_or(Ok(reply), |found| Ok(within_depth(found?)?.into()))
        }
    }
}

/// Fills in a URL so that a value stays within its part: in the path it starts no query, and in the
/// query no other parameter. It keeps `/` and `=`, as in `apps/v1` and `app=shop`. A URL that is
/// all one variable is taken as it is.
fn url(text: &Text, scope: &Scope) -> Result<String, Error> {
    const NEVER_BARE: &AsciiSet = &CONTROLS
        .add(b' ')
        .add(b'"')
        .add(b'#')
        .add(b'<')
        .add(b'>')
        .add(b'`')
        .add(b'\\')
        .add(b'^');
    const IN_PATH: &AsciiSet = &NEVER_BARE.add(b'%').add(b'?').add(b'@');
    const IN_QUERY: &AsciiSet = &NEVER_BARE.add(b'%').add(b'&').add(b'+').add(b';');
    let filled = text.render_with(scope, |url, value| match url.as_str() {
        "" => *url += value,
        _ if ends_in_selector_value(url) => {
            let escaped = value
                .replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=");
            url.extend(utf8_percent_encode(&escaped, IN_QUERY));
        }
        _ => url.extend(utf8_percent_encode(
            value,
            if url.contains('?') { IN_QUERY } else { IN_PATH },
        )),
    })?;
    Ok(utf8_percent_encode(filled.trim(), NEVER_BARE).to_string())
}

/// There, a `,` would start another requirement, and so narrow what a rule counts.
fn ends_in_selector_value(url: &str) -> bool {
    let Some((_, query)) = url.split_once('?') else {
        return false;
    };
    let parameter = query
        .rsplit('&')
        .next()
        .and_then(|last| last.split_once('='));
    parameter.is_some_and(|(name, selector)| {
        let selector = percent_decode_str(selector).decode_utf8_lossy();
        name.ends_with("Selector")
            && selector
                .rsplit(',')
                .next()
                .is_some_and(|requirement| requirement.contains('='))
    })
}

/// The namespace that an API path lies in. A path that steps back up is refused, as it could end
/// anywhere.
fn namespace_of(path: &str) -> Result<Option<String>, Error> {
    let decoded =
        percent_decode_str(path.split_once('?').map_or(path, |(path, _)| path)).decode_utf8_lossy();
    let segments: Vec<_> = decoded
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect();
    if segments
        .iter()
        .any(|segment| matches!(*segment, "." | ".."))
    {
        return Err(Error::invalid("an API path cannot hold `.` or `..`"));
    }
    Ok(match *segments.as_slice() {
        ["api", _, "namespaces", namespace, _, ..]
        | ["apis", _, _, "namespaces", namespace, _, ..] => Some(namespace.into()),
        _ => None,
    })
}
