//! Kyverno's libraries that reach outside the request. The host holds each to the trust rules.

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, json, kinds};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Call, Evaluated, Function, Opaque, Val, function, kyverno, made};
use crate::Error;
use crate::lookup::{Lookup, ServiceCall};

pub const ALL: &[Function] = &[
    function("resource.Get", 2..=4, get),
    function("resource.List", 1..=4, list),
    function("resource.Post", 2..=4, post),
    function("resource.ToGVR", 2..=2, |call| {
        let api_version = call.text(0)?.to_owned();
        let kind = call.text(1)?.to_owned();
        let lookup = Lookup::Kind {
            api_version: api_version.clone(),
            kind,
        };
        match call
            .host()
            .look_up(lookup, call.host().home().unwrap_or_default())?
            .text(&["plural"])
        {
            "" => Err(call.failed("the cluster does not serve this kind")),
            plural => made(Opaque::Resource(api_version, plural.into())),
        }
    }),
    function("image.GetMetadata", 1..=1, |call| {
        made(call.host().look_up(
            Lookup::Image(call.text(0)?.into()),
            call.host().home().unwrap_or_default(),
        )?)
    }),
    function("http.Get", 1..=2, |call| send(call, 0, false)),
    function("http.Post", 2..=3, |call| send(call, 0, true)),
    function("http.Client", 1..=1, |call| {
        made(Opaque::HttpClient(call.text(0)?.into()))
    }),
    function(".Get", 1..=2, |call| send(call, 1, false)),
    function(".Post", 2..=3, |call| send(call, 1, true)),
    function("generator.Apply", 1..=2, generate),
];

pub const CLUSTER_WIDE: &[Function] = &[function("globalContext.Get", 1..=2, global)];

/// Where the leading arguments of a call point.
struct Collection<'c> {
    api_version: &'c str,
    plural: &'c str,
    namespace: &'c str,
    /// The position of the first argument after them.
    next: usize,
}

impl<'c> Collection<'c> {
    /// A namespaced policy leaves the namespace out. `trailing` strings follow it.
    fn of<'a: 'c>(call: &Call<'c, 'a>, trailing: usize) -> Result<Self, Error> {
        let (api_version, plural, next) = match call.opaque(0) {
            Ok(Opaque::Resource(api_version, plural)) => (api_version.as_str(), plural.as_str(), 1),
            _ => (call.text(0)?, call.text(1)?, 2),
        };
        let texts = call
            .values
            .iter()
            .skip(next)
            .take_while(|value| matches!(value, Val::Text(_)))
            .count();
        Ok(if texts > trailing {
            Self {
                api_version,
                plural,
                namespace: call.text(next)?,
                next: next + 1,
            }
        } else {
            Self {
                api_version,
                plural,
                namespace: call.host().home().unwrap_or_default(),
                next,
            }
        })
    }

    fn path(&self, name: Option<&str>, call: &Call) -> Result<String, Error> {
        let Gvk { group, version, .. } = Gvk::new(self.api_version, "");
        let root = if group.is_empty() {
            vec!["api", version]
        } else {
            vec!["apis", group, version]
        };
        let scope = ["namespaces", self.namespace]
            .into_iter()
            .filter(|_| !self.namespace.is_empty());
        let segment = |text: &str| match text {
            "" | "." | ".." => Err(call.failed("a name is empty or all dots")),
            _ if text.contains(['/', '%']) => Err(call.failed("a name cannot hold `/` or `%`")),
            _ => Ok(format!("/{}", encoded(text))),
        };
        root.into_iter()
            .chain(scope)
            .chain([self.plural])
            .chain(name)
            .map(segment)
            .collect()
    }

    fn ask<'a>(&self, lookup: Lookup, call: &Call<'_, 'a>) -> Result<&'a Value, Error> {
        call.host()
            .look_up(lookup, self.namespace)
            .map_err(|error| error.during(call.function.name))
    }
}

fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn get<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let collection = Collection::of(call, 1)?;
    let Collection {
        api_version,
        plural,
        namespace,
        next,
    } = &collection;
    let name = call.text(*next)?;
    let path = collection.path(Some(name), call)?;
    // An object that is asked for by its kind may come from a watch.
    let known = kinds::by_plural(Gvk::new(api_version, "").group, plural);
    let lookup = match known.filter(|known| known.namespaced != namespace.is_empty()) {
        Some(known) => Lookup::Object(ObjectId::new(api_version, known.kind, namespace, name)),
        None => Lookup::Api { path, body: None },
    };
    match collection.ask(lookup, call)? {
        Value::Null => Err(call.failed(format_args!("{plural} {name:?} not found"))),
        found => made(found),
    }
}

fn list<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let collection = Collection::of(call, 0)?;
    let mut terms = Vec::new();
    for (key, value) in strings(call, collection.next)? {
        if [&key, &value].iter().any(|it| {
            !it.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        }) {
            return Err(call.failed("a label holds only letters, digits and `-_./`"));
        }
        terms.push(format!("{key}={value}"));
    }
    let query = if terms.is_empty() {
        String::new()
    } else {
        format!("?labelSelector={}", encoded(&terms.join(",")))
    };
    let found = collection.ask(
        Lookup::Api {
            path: collection.path(None, call)? + &query,
            body: None,
        },
        call,
    )?;
    // The items of a built-in kind's list do not say what they are.
    let kind = found.kind().strip_suffix("List").unwrap_or_default();
    let fields = |object: &'a Value| {
        object
            .entries(&[])
            .map(|(key, value)| (key.as_str(), Val::from(value)))
    };
    let typed = |item: &'a Value| match item.kind() {
        "" => Val::record(fields(item).chain([
            ("apiVersion", found.api_version().into()),
            ("kind", kind.into()),
        ])),
        _ => item.into(),
    };
    call.meter().spend(found.list(&["items"]).len())?;
    Ok(Val::record(fields(found).chain([(
        "items",
        Val::list(found.list(&["items"]).iter().map(typed)),
    )])))
}

fn post<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let collection = Collection::of(call, 0)?;
    let body = Some(call.json(collection.next)?.to_string());
    made(collection.ask(
        Lookup::Api {
            path: collection.path(None, call)?,
            body,
        },
        call,
    )?)
}

/// An argument that is a map of strings, or is left out.
fn strings(call: &Call, at: usize) -> Result<Vec<(String, String)>, Error> {
    match call.given(at, Call::json)? {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::Object(map)) => Ok(map
            .iter()
            .map(|(key, it)| (key.clone(), json::text(it).into()))
            .collect()),
        Some(_) => Err(call.misapplied()),
    }
}

/// The URL is the argument at `first`, and before it may be a client.
fn send<'a>(call: &Call<'_, 'a>, first: usize, has_body: bool) -> Evaluated<'a> {
    let ca_bundle = match (first > 0).then(|| call.opaque(0)).transpose()? {
        None => String::new(),
        Some(Opaque::HttpClient(certificates)) => certificates.clone(),
        Some(_) => return Err(call.misapplied()),
    };
    let request = ServiceCall {
        url: call.text(first)?.into(),
        body: has_body
            .then(|| call.json(first + 1))
            .transpose()?
            .map(|body| body.to_string()),
        headers: strings(call, first + 1 + usize::from(has_body))?,
        ca_bundle,
    };
    kyverno::decoded(call, call.host().look_up(Lookup::Service(request), "")?)
}

/// Null only for an entry that is known not to exist. Any other failure is an error.
fn global<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let entry = call.text(0)?;
    let name = match call.given(1, Call::text)? {
        None | Some("") => entry.into(),
        Some(projection) => format!("{entry}.{projection}"),
    };
    let error = match call.host().look_up(Lookup::Global(name), "") {
        Err(error) if error.is_local() => error,
        found => return made(found?),
    };
    let id = ObjectId::new("kyverno.io/v2", "GlobalContextEntry", "", entry);
    if call.host().look_up(Lookup::Object(id), "")?.is_null() {
        Ok(Val::Null)
    } else {
        Err(error)
    }
}

fn generate<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let (namespace, objects) = match (call.values, call.host().home()) {
        ([_], Some(home)) => (home, call.json(0)?),
        _ => (call.text(0)?, call.json(1)?),
    };
    let Value::Array(objects) = objects else {
        return Err(call.misapplied());
    };
    for mut object in objects {
        let items = object
            .get_mut("items")
            .and_then(Value::as_array_mut)
            .map(std::mem::take);
        items
            .unwrap_or_else(|| vec![object])
            .into_iter()
            .try_for_each(|it| call.host().generate(namespace, it))?;
    }
    made(true)
}
