//! Kyverno's libraries that reach outside the request: `resource`, `http`, `globalContext` and
//! `generator`. The [`Host`] decides whether each call is allowed.

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, json, kinds};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Call, EvalResult, Function, Opaque, Val, function, ok};
use crate::Error;
use crate::cel::Host;
use crate::lookup::{Lookup, ServiceCall, global_entry_id};

pub const ALL: &[Function] = &[
    function("resource.get", 2..=4, resource_get),
    function("resource.list", 1..=4, resource_list),
    function("resource.post", 2..=4, resource_post),
    function("resource.toGVR", 2..=2, to_gvr),
    function("http.get", 1..=2, |call| {
        http_request(call, Client::Default, Method::Get)
    }),
    function("http.post", 2..=3, |call| {
        http_request(call, Client::Default, Method::Post)
    }),
    function("http.client", 1..=1, http_client),
    function(".get", 1..=2, |call| {
        http_request(call, Client::Receiver, Method::Get)
    }),
    function(".post", 2..=3, |call| {
        http_request(call, Client::Receiver, Method::Post)
    }),
    function("generator.apply", 1..=2, generate),
];

/// The functions that only cluster-scoped policies may call.
pub const CLUSTER_WIDE: &[Function] = &[function("globalContext.get", 1..=2, global_context_get)];

/// The policy's namespace, or an empty string for a cluster-scoped policy.
fn policy_namespace<'a>(call: &Call<'_, 'a>) -> &'a str {
    call.host().policy_namespace().unwrap_or_default()
}

/// The API collection that the leading arguments of a `resource` call name.
struct Collection<'c> {
    api_version: &'c str,
    plural: &'c str,
    /// The part of the plural after a slash, such as `scale`.
    subresource: Option<&'c str>,
    namespace: &'c str,
    /// The index of the first argument after those.
    next_argument: usize,
}

impl<'c> Collection<'c> {
    /// Reads `apiVersion, plural` or a GVR, and then the namespace, which namespaced policies omit.
    ///
    /// `trailing_strings` is how many string arguments the function takes after the namespace. It
    /// tells whether the namespace is present.
    fn from_arguments<'a: 'c>(call: &Call<'c, 'a>, trailing_strings: usize) -> Result<Self, Error> {
        let (api_version, plural, mut next_argument) = match call.opaque(0) {
            Ok(Opaque::Resource {
                api_version,
                plural,
            }) => (api_version.as_str(), plural.as_str(), 1),
            _ => (call.text(0)?, call.text(1)?, 2),
        };

        let (plural, subresource) = match plural.split_once('/') {
            Some((plural, subresource)) => (plural, Some(subresource)),
            None => (plural, None),
        };

        let remaining = call.values.iter().skip(next_argument);
        let strings = remaining
            .take_while(|value| matches!(value, Val::Text(_)))
            .count();
        let mut namespace = policy_namespace(call);
        if strings > trailing_strings {
            namespace = call.text(next_argument)?;
            next_argument += 1;
        }
        Ok(Self {
            api_version,
            plural,
            subresource,
            namespace,
            next_argument,
        })
    }

    /// The URL path of the collection, or of the object `name` in it.
    fn path(&self, name: Option<&str>, call: &Call) -> Result<String, Error> {
        let Gvk { group, version, .. } = Gvk::new(self.api_version, "");
        let mut path = String::new();
        let mut push = |segment| push_segment(&mut path, segment, call);

        if group.is_empty() {
            push("api")?;
        } else {
            push("apis")?;
            push(group)?;
        }
        push(version)?;
        if !self.namespace.is_empty() {
            push("namespaces")?;
            push(self.namespace)?;
        }
        push(self.plural)?;
        if let Some(name) = name {
            push(name)?;
        }
        match (self.subresource, name) {
            (Some(subresource), Some(_)) => push(subresource)?,
            (Some(_), None) => return Err(call.error("a subresource cannot be listed")),
            (None, _) => {}
        }
        Ok(path)
    }

    fn fetch<'a>(&self, lookup: Lookup, call: &Call<'_, 'a>) -> Result<&'a Value, Error> {
        call.host()
            .look_up(lookup, self.namespace)
            .map_err(|error| error.during(call.function.name))
    }
}

/// Appends one segment to a URL path. Rejects text that could change the structure of the path.
fn push_segment(path: &mut String, segment: &str, call: &Call) -> Result<(), Error> {
    if matches!(segment, "" | "." | "..") {
        return Err(call.error("a name is empty or all dots"));
    }
    if segment.contains(['/', '%']) {
        return Err(call.error("a name cannot hold `/` or `%`"));
    }
    path.push('/');
    path.push_str(&percent_encode(segment));
    Ok(())
}

fn percent_encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Returns null if the object does not exist.
fn resource_get<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let collection = Collection::from_arguments(call, 1)?;
    let Collection {
        api_version,
        plural,
        subresource,
        namespace,
        next_argument,
    } = collection;
    let name = call.text(next_argument)?;
    let path = collection.path(Some(name), call)?;

    // A lookup by kind is preferred, because it may be answered from a watch.
    let has_namespace = !namespace.is_empty();
    let lookup = match kinds::by_plural(Gvk::new(api_version, "").group, plural) {
        Some(known) if known.namespaced == has_namespace && subresource.is_none() => {
            Lookup::Object(ObjectId::new(api_version, known.kind, namespace, name))
        }
        _ => Lookup::ObjectAt(path),
    };
    ok(collection.fetch(lookup, call)?)
}

fn resource_list<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let collection = Collection::from_arguments(call, 0)?;
    let query = label_selector_query(call, collection.next_argument)?;
    let path = collection.path(None, call)? + &query;
    let list = collection.fetch(Lookup::Api { path, body: None }, call)?;

    let items = list.list(&["items"]);
    call.meter().spend(items.len())?;
    let items = Val::list(items.iter().map(|item| with_type_meta(item, list)));
    Ok(Val::record(fields(list).chain([("items", items)])))
}

/// Builds `?labelSelector=...` from an optional argument with labels, or returns an empty string.
fn label_selector_query(call: &Call, index: usize) -> Result<String, Error> {
    let is_label_text = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    };

    let mut requirements = Vec::new();
    for (key, value) in string_map_argument(call, index)? {
        if !is_label_text(&key) || !is_label_text(&value) {
            return Err(call.error("a label holds only letters, digits and `-_./`"));
        }
        requirements.push(format!("{key}={value}"));
    }

    if requirements.is_empty() {
        return Ok(String::new());
    }
    Ok(format!(
        "?labelSelector={}",
        percent_encode(&requirements.join(","))
    ))
}

/// Adds `apiVersion` and `kind` to an item of `list`. Lists of built-in kinds leave them out.
fn with_type_meta<'a>(item: &'a Value, list: &'a Value) -> Val<'a> {
    if !item.kind().is_empty() {
        return item.into();
    }
    let kind = list.kind().strip_suffix("List").unwrap_or_default();
    let type_meta = [
        ("apiVersion", list.api_version().into()),
        ("kind", kind.into()),
    ];
    Val::record(fields(item).chain(type_meta))
}

fn fields(object: &Value) -> impl Iterator<Item = (&str, Val<'_>)> {
    object
        .entries(&[])
        .map(|(key, value)| (key.as_str(), Val::from(value)))
}

fn resource_post<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let collection = Collection::from_arguments(call, 0)?;
    let object = call.json(collection.next_argument)?;
    // A subresource belongs to the object that the body names.
    let name = collection.subresource.map(|_| object.name());
    let path = collection.path(name, call)?;
    let body = Some(object.to_string());
    ok(collection.fetch(Lookup::Api { path, body }, call)?)
}

fn to_gvr<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let api_version = call.text(0)?.to_owned();
    let kind = call.text(1)?.to_owned();
    let lookup = Lookup::Kind {
        api_version: api_version.clone(),
        kind,
    };

    let discovered = call.host().look_up(lookup, policy_namespace(call))?;
    match discovered.text(&["plural"]) {
        "" => Err(call.error("the cluster does not serve this kind")),
        plural => ok(Opaque::Resource {
            api_version,
            plural: plural.into(),
        }),
    }
}

/// Reads an optional argument that is a map of strings.
fn string_map_argument(call: &Call, index: usize) -> Result<Vec<(String, String)>, Error> {
    match call.optional(index, Call::json)? {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::Object(map)) => Ok(map
            .iter()
            .map(|(key, value)| (key.clone(), json::text(value).into()))
            .collect()),
        Some(_) => Err(call.no_overload()),
    }
}

fn http_client<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let ca_bundle = call.text(0)?.into();
    ok(Opaque::HttpClient { ca_bundle })
}

/// The HTTP client that a request uses.
enum Client {
    Default,
    /// The result of `http.client(caBundle)`, which is the receiver of the method.
    Receiver,
}

enum Method {
    Get,
    Post,
}

/// The arguments are the URL, the body of a POST, and optional headers.
fn http_request<'a>(call: &Call<'_, 'a>, client: Client, method: Method) -> EvalResult<'a> {
    let (ca_bundle, url_index) = match client {
        Client::Default => (String::new(), 0),
        Client::Receiver => match call.opaque(0)? {
            Opaque::HttpClient { ca_bundle } => (ca_bundle.clone(), 1),
            _ => return Err(call.no_overload()),
        },
    };
    let url = call.text(url_index)?.into();
    let (body, headers_index) = match method {
        Method::Get => (None, url_index + 1),
        Method::Post => (Some(call.json(url_index + 1)?.to_string()), url_index + 2),
    };
    let headers = string_map_argument(call, headers_index)?;

    let request = ServiceCall {
        url,
        body,
        headers,
        ca_bundle,
        may_send_token: false,
    };
    let response = call.host().look_up(Lookup::Http(request), "")?;
    call.copy_go_json(response)
}

/// Returns null only if the GlobalContextEntry does not exist. Any other failure is an error.
fn global_context_get<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let entry = call.text(0)?;
    let name = match call.optional(1, Call::text)? {
        None | Some("") => entry.into(),
        Some(projection) => format!("{entry}.{projection}"),
    };
    let error = match call.host().look_up(Lookup::Global(name), "") {
        Ok(data) => return ok(data),
        Err(error) if error.is_local() => error,
        Err(error) => return Err(error),
    };

    let id = global_entry_id(entry);
    if call.host().look_up(Lookup::Object(id), "")?.is_null() {
        Ok(Val::Null)
    } else {
        Err(error)
    }
}

/// `generator.apply(namespace, objects)`. A namespaced policy may omit the namespace.
fn generate<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let (namespace, objects) = match (call.values, call.host().policy_namespace()) {
        ([_], Some(namespace)) => (namespace, call.json(0)?),
        _ => (call.text(0)?, call.json(1)?),
    };
    let Value::Array(objects) = objects else {
        return Err(call.no_overload());
    };
    generate_all(call.host(), namespace, objects)?;
    ok(true)
}

/// Passes each object to the host, to be generated in `namespace`.
pub fn generate_all(host: &dyn Host, namespace: &str, objects: Vec<Value>) -> Result<(), Error> {
    for mut object in objects {
        // A list, such as the result of `resource.list`, generates each of its items.
        if let Some(Value::Array(items)) = object.get_mut("items") {
            for item in std::mem::take(items) {
                host.generate(namespace, item)?;
            }
        } else {
            host.generate(namespace, object)?;
        }
    }
    Ok(())
}
